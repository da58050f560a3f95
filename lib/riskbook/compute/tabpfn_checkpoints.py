"""Locating TabPFN's weights without importing torch, prompting, or blocking on the network."""

import os
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from riskbook.errors import UserError
from riskbook.files import compute_digest, get_package_versions

# Only v2 is fetched here. The others are for non-commercial use, and TabPFN's own login records that this is accepted.
CHECKPOINTS = {
    "v2": ("Prior-Labs/TabPFN-v2-clf", "tabpfn-v2-classifier-finetuned-zk73skhh.ckpt"),
    "v2.5": ("Prior-Labs/tabpfn_2_5", "tabpfn-v2.5-classifier-v2.5_default.ckpt"),
    "v2.6": ("Prior-Labs/tabpfn_2_6", "tabpfn-v2.6-classifier-v2.6_default.ckpt"),
    "v3": ("Prior-Labs/tabpfn_3", "tabpfn-v3-classifier-v3_default.ckpt"),
}


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file. If `path` is None, `identity` is the reason that none is available."""

    identity: str
    path: str | None = field(default=None, repr=False)


def get_cache_directory() -> Path:
    """Return the tabpfn package's cache directory, without importing the package, which imports torch."""
    if directory := os.environ.get("TABPFN_MODEL_CACHE_DIR"):
        return Path(directory)
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "tabpfn"
    variable = "APPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable, "").strip() or Path.home() / ".cache") / "tabpfn"


def _get_checkpoint_path(setting: str) -> Path:
    if setting not in CHECKPOINTS:
        return Path(setting).expanduser().absolute()
    return get_cache_directory() / CHECKPOINTS[setting][1]


def find_checkpoint(setting: str) -> Checkpoint:
    """Return the local checkpoint for `setting`, the value of `tabpfn_weights`: a version or a path."""
    path, installed = _get_checkpoint_path(setting), get_package_versions(["tabpfn", "torch"])
    if setting not in CHECKPOINTS and not path.is_file():
        raise UserError(
            f"`tabpfn_weights` is '{setting}', which is neither a file nor one of {', '.join(CHECKPOINTS)}."
        )
    if "tabpfn" not in installed:
        return Checkpoint("the tabpfn package is not installed")
    if not path.is_file():
        reason = "could not be downloaded" if setting == "v2" else "must first be fetched through TabPFN's own login"
        return Checkpoint(f"the TabPFN {setting} weights {reason}")
    packages = ", ".join(f"{name} {version}" for name, version in installed.items())
    return Checkpoint(f"{path.name} ({compute_digest(path.read_bytes())[:12]}), {packages}", str(path))


def fetch_checkpoint(setting: str, timeout: float) -> None:
    """Download the v2 weights if they are absent and the hub responds within `timeout` seconds."""
    path = _get_checkpoint_path(setting)
    if setting != "v2" or path.is_file() or not get_package_versions(["tabpfn"]):
        return
    responded = threading.Event()

    def probe_hub() -> None:
        # Any error has the same result: `find_checkpoint` reports that the weights could not be downloaded.
        with suppress(Exception):
            from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

            if not constants.HF_HUB_OFFLINE:
                get_hf_file_metadata(hf_hub_url(*CHECKPOINTS[setting]), timeout=timeout)
                responded.set()

    # A thread, because the request's timeout does not cover DNS resolution.
    thread = threading.Thread(target=probe_hub, daemon=True)
    thread.start()
    thread.join(timeout)
    if responded.is_set():
        from huggingface_hub import hf_hub_download

        with suppress(Exception):
            hf_hub_download(*CHECKPOINTS[setting], local_dir=path.parent)
