"""The real tabpfn package on a tiny untrained checkpoint. This tests the code path, not the predictions."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pandas as pd
import pytest

from riskbook.compute.tabpfn_checkpoints import CHECKPOINTS

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("tabpfn"), reason="tabpfn is not installed")]

# These run in a subprocess, because torch beside LightGBM crashes on macOS.
SAVE_TINY_CHECKPOINT = """
import dataclasses, sys, torch
from tabpfn.architectures.tabpfn_v2 import TabPFNV2Config, get_architecture
torch.manual_seed(0)
config = TabPFNV2Config(emsize=16, nlayers=1, nhead=1, max_num_classes=10, num_buckets=0)
model = get_architecture(config)
for weights in model.parameters():
    torch.nn.init.normal_(weights, std=0.3)
torch.save({"state_dict": model.state_dict(), "config": dataclasses.asdict(config)}, sys.argv[1])
"""
PRINT_DEFAULT_CHECKPOINTS = """
import json, sys
from tabpfn.model_loading import ModelSource
sources = {v: getattr(ModelSource, "get_classifier_" + v.replace(".", "_"))() for v in sys.argv[2:]}
print(json.dumps({v: [source.repo_id, source.default_filename] for v, source in sources.items()}))
"""
COMPARE_WITH_THE_PACKAGE = """
import os, sys, numpy as np, torch
from tabpfn.model_loading import get_cache_dir
from tabpfn.settings import settings
from riskbook.compute import tabpfn_checkpoints
from riskbook.replication import design
from riskbook.replication import tabpfn_fits
rng = np.random.default_rng(0)
candidate = {"checkpoint": tabpfn_checkpoints.Checkpoint("tiny", sys.argv[1]), "members": 1}
X = np.column_stack([rng.normal(size=80), rng.integers(3, size=80)])
made, build = [], tabpfn_fits.create_tabpfn_classifier
tabpfn_fits.create_tabpfn_classifier = lambda *given: made.append(build(*given)) or made[-1]
rows = [design.Design(X, np.arange(80) % 2, query, np.zeros(0), ("number_0", "ordinal_1")) for query in (X, X[:1])]
batch, alone = (next(tabpfn_fits.predict_tabpfn(one, [candidate], 0)).risk for one in rows)
assert abs(batch[0] - alone[0]) < 1e-5
assert (made[0].categorical_features_indices, made[0].inference_precision) == ([1], torch.float32)
# 1,062 rows with missing values exceed the package's default limit on a CPU.
large = np.column_stack([np.where(np.arange(1062) % 9, rng.normal(size=1062), np.nan), rng.integers(3, size=1062)])
large_design = design.Design(large, np.arange(1062) % 2, large[:5], np.zeros(0), ("number_0", "ordinal_1"))
assert np.isfinite(next(tabpfn_fits.predict_tabpfn(large_design, [candidate], 0)).risk).all()
settings.tabpfn.model_cache_dir = None
del os.environ["TABPFN_MODEL_CACHE_DIR"]
os.environ["APPDATA"] = "roaming"
for sys.platform in ("linux", "darwin", "win32"):
    for os.environ["XDG_CACHE_HOME"] in ("", "elsewhere"):
        assert tabpfn_checkpoints.get_cache_directory() == get_cache_dir(), sys.platform
"""


@pytest.fixture(scope="module")
def package_checks(tmp_path_factory):
    """The tiny checkpoint's path, and the finished subprocess that saved it and ran the scripts above."""
    path = tmp_path_factory.mktemp("checkpoint") / "tiny-v2.ckpt"
    code = SAVE_TINY_CHECKPOINT + PRINT_DEFAULT_CHECKPOINTS + COMPARE_WITH_THE_PACKAGE
    return path, subprocess.run([sys.executable, "-c", code, path, *CHECKPOINTS], capture_output=True, text=True)


def test_checkpoint_names_match_the_package(package_checks):
    expected = json.loads(package_checks[1].stdout.splitlines()[0])
    assert {version: list(names) for version, names in CHECKPOINTS.items()} == expected


def test_precision_categories_row_limit_and_cache_directory_match_the_package(package_checks):
    assert package_checks[1].returncode == 0, package_checks[1].stderr


def test_missing_weights_are_reported_and_new_weights_fill_in_the_results(
    tmp_path, package_checks, write_study, call_main, monkeypatch
):
    monkeypatch.setenv("TABPFN_MODEL_CACHE_DIR", str(tmp_path))
    study, out = write_study(tmp_path, "study", 1), tmp_path / "out"
    settings = ["--set", "models=[logistic, tabpfn]", "--set", "pipelines=[none, simple, custom]"]

    def run_study(*options):
        call_main("run", study, "--out", out, *settings, *options).assert_success()
        return pd.read_csv(out / "tables" / "test_performance.csv").query("model == 'tabpfn'").set_index("pipeline")

    assert run_study("--only", "08")["status"].eq("not run: the TabPFN v2 weights could not be downloaded").all()
    assert "weights could not be downloaded" in (out / "paper.html").read_text()
    assert not (out / "figures" / "tabpfn_roc.png").exists()

    shutil.copy(package_checks[0], tmp_path / CHECKPOINTS["v2"][1])
    cells = run_study()
    assert list(cells.loc[["none", "custom"], "status"]) == ["ok", "ok"]
    assert cells.loc[["none", "custom"], "auc"].between(0, 1).all()
    assert "tabpfn_pipelines" in cells.loc["simple", "status"]
    assert (out / "figures" / "tabpfn_roc.png").is_file()
    assert json.loads((out / "summary.json").read_text())["claims"]["tabpfn_leads"] != "not tested"
    assert str(tmp_path) not in (out / "paper.html").read_text() + (out / "summary.json").read_text()
