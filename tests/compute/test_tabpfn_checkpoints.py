import threading

import pytest

from riskbook.compute.tabpfn_checkpoints import CHECKPOINTS, fetch_checkpoint, find_checkpoint
from riskbook.errors import UserError

hub = pytest.importorskip("huggingface_hub")


@pytest.fixture
def online(monkeypatch, tmp_path):
    monkeypatch.setenv("TABPFN_MODEL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hub, "hf_hub_download", lambda repo, name, local_dir: (local_dir / name).write_text(repo))


def test_unresponsive_hub_times_out(online, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda *_, **__: released.wait())
    fetch_checkpoint("v2", timeout=0.1)
    released.set()
    assert find_checkpoint("v2").path is None
    assert "could not be downloaded" in find_checkpoint("v2").identity


def test_weights_are_downloaded_if_the_hub_responds(online, monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda *_, **__: None)
    fetch_checkpoint("v2", timeout=30)
    assert find_checkpoint("v2").path == str(tmp_path / CHECKPOINTS["v2"][1])
    assert str(tmp_path) not in find_checkpoint("v2").identity


def test_missing_checkpoint_path_raises():
    with pytest.raises(UserError, match="neither a file nor one of v2"):
        find_checkpoint("weights.ckpt")
