from types import SimpleNamespace

import pytest

from riskbook.cli.jobs import Job, warn_if_long
from riskbook.config.study import load_study
from riskbook.runner import forecast
from riskbook.runner.forecast import Forecast, format_duration
from riskbook.runner.run_directory import RunDirectory

A, B, C = (("", name) for name in "abc")


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(forecast, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def test_concurrent_chapters_share_elapsed_time(clock):
    estimate = Forecast({A: 100, B: 100, C: 400})
    estimate.start_chapter(A), estimate.start_chapter(B)
    clock.seconds = 60
    assert estimate.estimate_remaining_seconds() == pytest.approx(540)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_finished_chapter_rescales_the_estimate_unless_its_fits_were_cached(clock, factor):
    fitted, stored = Forecast({A: 3000, B: 1000}), Forecast({A: 3000, B: 1000})
    fitted.start_chapter(A), stored.start_chapter(A)
    clock.seconds = 3000 * factor
    fitted.finish_chapter(A, is_representative=True), stored.finish_chapter(A)
    assert (fitted.estimate_remaining_seconds(), stored.estimate_remaining_seconds()) == pytest.approx(
        (1000 * factor, 1000), rel=0.02
    )


def test_overrunning_chapter_has_positive_remaining_time(clock):
    estimate = Forecast({A: 10})
    estimate.start_chapter(A)
    clock.seconds = 1000
    assert estimate.estimate_remaining_seconds() > 10
    estimate.finish_chapter(A)
    assert estimate.estimate_remaining_seconds() is None


def test_durations_are_rounded():
    assert [*map(format_duration, [1, 44, 56, 700, 9000])] == [
        "10 seconds",
        "40 seconds",
        "1 minute",
        "12 minutes",
        "2.5 hours",
    ]


def test_only_a_long_run_is_announced_and_a_nested_grid_adds_time(tmp_path, capsys):
    def estimate_run(**overrides):
        job = Job(load_study("lymphedema"), RunDirectory(tmp_path), overrides)
        warn_if_long(seconds := sum(job.validate_and_estimate(cores=2)[0].values()), [job])
        return seconds, "Expect about" in capsys.readouterr().out

    (plain, plain_is_announced), (nested, nested_is_announced) = (
        estimate_run(nested_grid=False),
        estimate_run(budget="paper"),
    )
    assert nested > 3 * estimate_run(budget="paper", nested_grid=False)[0] > 3 * plain
    assert nested_is_announced and not plain_is_announced
