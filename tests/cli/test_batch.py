"""`riskbook batch`: on runs of the fixture book, and on results received as shareable files."""

import json
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from riskbook.cli.batch import run_batch
from riskbook.errors import UserError
from riskbook.runner.book import Book


def write_summary(directory, title):
    """Write the shareable files of a finished run that has no tables, and return `directory`."""
    (directory / "tables").mkdir(parents=True)
    identity = {"title": title, "simulated": False, "data_hash": title, "budget": "quick", "missing_or_stale": []}
    statistics = {"rows": 500, "events": 100, "missing_share": 0.1, "settings": {"02_splits": {"seed": 1}}}
    (directory / "summary.json").write_text(json.dumps(identity | statistics))
    return directory


@pytest.mark.slow
def test_batch_resumes_after_a_kill_and_a_failure_and_skips_finished_runs(
    tmp_path, fixture_book, write_study, call_main, hash_published_files
):
    first, out = write_study(tmp_path, "first", 1), tmp_path / "out"
    (tmp_path / "other" / "notebooks").mkdir(parents=True)
    broken = write_study(tmp_path / "other", "broken", 2)
    (edited_path := tmp_path / "other" / "notebooks" / "01_mine.py").write_text(
        Book().find_notebook("01").render_source() + "1 / 0\n"
    )
    arguments, run = ["batch", broken, first, "--out", out], out / "runs" / "first" / "seed-42"
    with subprocess.Popen([sys.executable, "-m", "riskbook", *arguments], stderr=subprocess.DEVNULL) as killed:
        while not (run / "private" / "stamps" / "01.json").exists():
            assert killed.poll() is None
            time.sleep(0.02)
        for process in [*psutil.Process(killed.pid).children(), killed]:
            process.kill()

    command = call_main(*arguments)
    assert command.code == 2 and "1 run of 2 failed: 'broken, seed 42'" in command.err and "ZeroDivision" in command.err
    assert "broken, seed 42 failed" in (out / "paper.html").read_text()
    assert "one cohort only" in json.loads((out / "summary.json").read_text())["claims"].values()

    edited_path.unlink()
    shutil.copy(first, broken)
    shutil.copy(tmp_path / "first.csv", tmp_path / "other")
    command = call_main(*arguments).assert_success()
    assert "1 to do" in command.out and "first, seed" not in command.out
    # The same table, run without interruption under another name.
    assert (
        hash_published_files(run / "tables")
        == hash_published_files(out / "runs" / "broken" / "seed-42" / "tables")
        != {}
    )
    assert "come from one table" in (out / "paper.html").read_text()
    assert "Nothing to run" in call_main(*arguments).assert_success().out


@pytest.mark.parametrize(
    ("extra_keys", "message"),
    [("exclude: [nothing]\n", "because of .*bad.yaml.*nothing"), ("predicters: all\n", "Did you mean")],
)
def test_invalid_study_raises_before_any_fitting(tmp_path, write_study, extra_keys, message):
    with pytest.raises(UserError, match=message):
        run_batch([write_study(tmp_path, "good", 1), write_study(tmp_path, "bad", 2, extra_keys)], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_duplicate_cohorts_and_shared_directories_raise(tmp_path, write_study):
    (tmp_path / "other").mkdir()
    study, same_name = write_study(tmp_path, "one", 1), write_study(tmp_path / "other", "One", 2)
    results = [write_summary(tmp_path / name, "The same") for name in "ab"]
    for sources, message in [
        ([study, study], "same table"),
        (results, "same table"),
        ([study, same_name], "share a directory"),
    ]:
        with pytest.raises(UserError, match=message):
            run_batch(sources, tmp_path / "out")
    (results[0] / "summary.json").write_text("{")
    with pytest.raises(UserError, match="damaged"):
        run_batch(results, tmp_path / "out")


def test_unfinished_runs_are_listed_if_nothing_can_be_pooled(tmp_path, capsys):
    summary = write_summary(tmp_path / "sent", "A cohort") / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"missing_or_stale": ["15_claims"]}))
    run_batch([summary.parent], tmp_path / "out")
    assert "no synthesis was written. sent, seed 1 is unfinished." in capsys.readouterr().out
