"""Windows and macOS behaviour, simulated on Linux."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import psutil
import pytest
from packaging.requirements import Requirement

from riskbook.cli.run import run_study
from riskbook.compute import startup
from riskbook.errors import UserError
from riskbook.reporting.export.csv_files import encode_csv
from riskbook.runner import progress


def raise_permission_error(*_):
    raise PermissionError(13, "Access is denied")


def test_progress_counts_are_skipped_on_a_sharing_violation(tmp_path, monkeypatch):
    progress.write_counts(path := tmp_path / "progress.json", {"done": 1})
    with monkeypatch.context() as windows:
        windows.setattr(Path, "replace", raise_permission_error)
        windows.setattr(Path, "read_bytes", raise_permission_error)
        progress.write_counts(path, {"done": 2})
        assert progress.read_counts(path)["done"] == 0
    assert progress.read_counts(path) == {"done": 1} and list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_run_tolerates_a_long_temporary_path_and_a_locked_manuscript(
    tmp_path, fixture_book, write_study, monkeypatch, capsys
):
    (long := tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    replace = Path.replace
    with monkeypatch.context() as word:
        word.setattr(
            Path, "replace", lambda old, new: (raise_permission_error if new.suffix == ".docx" else replace)(old, new)
        )
        run_study(study := write_study(tmp_path, "study", 1), out := tmp_path / "out")
    assert "manuscript.docx is open" in capsys.readouterr().out
    assert {"paper.html", "summary.json", "tables.xlsx"} <= {path.name for path in out.iterdir()}
    run_study(study, out)
    assert (out / "manuscript.docx").is_file() and "Nothing to run" in capsys.readouterr().out


@pytest.mark.slow
def test_worker_exits_with_its_parent_even_if_getppid_is_unchanged():
    code = (
        "import sys, time, riskbook.compute.startup as s; s.initialize_worker(int(sys.argv[1])); "
        "print(flush=True); time.sleep(200)"
    )
    with (
        subprocess.Popen(["sleep", "200"]) as parent,
        psutil.Popen([sys.executable, "-c", code, str(parent.pid)], stdout=subprocess.PIPE) as worker,
    ):
        worker.stdout.readline()
        assert worker.poll() is None
        parent.kill()
        assert worker.wait(100) == 1


@pytest.mark.slow
@pytest.mark.parametrize("code_page", ["cp1251", "cp932"])
def test_output_is_escaped_for_a_legacy_code_page(riskbook, code_page):
    command = riskbook("check", "alnm", env=os.environ | {"PYTHONIOENCODING": code_page}).assert_success()
    assert r"R\xb2" in command.out


def test_csv_has_a_byte_order_mark():
    assert encode_csv(pd.DataFrame({"나이": [1]})) == "\ufeff나이\n1\n".encode()


def test_missing_openmp_on_macos_raises_with_the_install_command(monkeypatch):
    def raise_load_error(_):
        raise OSError("Library not loaded: @rpath/libomp.dylib")

    monkeypatch.setattr(startup, "import_module", raise_load_error)
    with monkeypatch.context() as mac, pytest.raises(UserError, match="brew install libomp"):
        mac.setattr(sys, "platform", "darwin")
        startup.require_openmp()


@pytest.mark.parametrize(("machine", "is_installed"), [("x86_64", False), ("arm64", True)])
def test_torch_is_omitted_only_on_an_intel_mac(machine, is_installed):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    mac, requirements = (
        {"sys_platform": "darwin", "platform_machine": machine},
        project["optional-dependencies"]["tabpfn"],
    )
    installed = {item.name for item in map(Requirement, requirements) if not item.marker or item.marker.evaluate(mac)}
    assert ("torch" in installed, "tabpfn" in installed) == (is_installed, is_installed)
