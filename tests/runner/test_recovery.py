"""Interrupted runs and Dask runs of the fixture book, compared with an uninterrupted local run."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest

from riskbook.compute.cluster import DaskExecutor
from riskbook.compute.keys import Keyed
from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Task
from riskbook.compute.workers import execute_serially
from riskbook.errors import UserError
from riskbook.replication.design import Design
from riskbook.replication.fitting import fit_candidates

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

SLOW_TASKS = {"FIXTURE_TASK_SECONDS": "0.15"}


def enable_sigint():
    """Undo the SIG_IGN for SIGINT that a shell's background jobs pass on to their children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def start_run(arguments, *options):
    """Start the command with tasks slow enough to be interrupted."""
    return subprocess.Popen(
        [sys.executable, "-m", "riskbook", *arguments, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=enable_sigint,
        env=os.environ | SLOW_TASKS,
    )


def list_fits(out):
    """Map each cached fit to its mtime, which changes if it is recomputed."""
    return {path.name: path.stat().st_mtime_ns for path in (out / "private" / "fits").glob("[!.]*")}


def read_tables(out):
    return {path.name: path.read_bytes() for path in (out / "tables").iterdir()}


def wait_until(condition, run=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline and (run is None or run.poll() is None)
        time.sleep(0.005)


@pytest.fixture(scope="module")
def arguments(tmp_path_factory, fixture_book, write_study):
    """The command's arguments, up to the value of --out."""
    return ["run", write_study(tmp_path_factory.mktemp("study"), "study", 1), "--only", "02", "--out"]


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, arguments, call_main):
    out = tmp_path_factory.mktemp("reference")
    call_main(*arguments, out).assert_success()
    return out


def test_only_unfinished_fits_are_repeated_after_sigint_and_sigkill(reference_run, tmp_path, arguments, call_main):
    cached_fits = {}
    # Killing only the command comes last, because its orphaned kernel may live long enough to finish every fit.
    for fit_count, method in zip([3, 10, 18], ["ctrl-c", "kill everything", "kill the command"], strict=True):
        run = start_run(arguments, tmp_path, "--jobs", "2")
        min_fit_count = max(fit_count, len(cached_fits) + 1)
        wait_until(lambda min_fit_count=min_fit_count: len(list_fits(tmp_path)) >= min_fit_count, run)
        descendants = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT if method == "ctrl-c" else signal.SIGKILL)
        for process in descendants if method == "kill everything" else []:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        _, error = run.communicate()
        if method == "ctrl-c":
            assert run.returncode == 130 and "Traceback" not in error
        wait_until(lambda descendants=descendants: not any(map(is_alive, descendants)))
        assert cached_fits.items() <= list_fits(tmp_path).items()
        cached_fits |= list_fits(tmp_path)
    call_main(*arguments, tmp_path).assert_success()
    assert (
        cached_fits.items() <= list_fits(tmp_path).items()
        and list_fits(tmp_path).keys() == list_fits(reference_run).keys()
    )
    assert read_tables(tmp_path) == read_tables(reference_run) and not list(tmp_path.rglob("*.partial"))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_failed_write_loses_no_cached_fit(reference_run, tmp_path, arguments, call_main):
    resource = pytest.importorskip("resource")
    run = start_run(arguments, tmp_path, "--jobs", "1")
    wait_until(lambda: len(list_fits(tmp_path)) >= 5, run)
    for process in psutil.Process(run.pid).children(recursive=True):
        process.rlimit(resource.RLIMIT_FSIZE, (20, 20))
    _, error = run.communicate()
    assert run.returncode == 2 and "free disk space" in error and "Traceback" not in error
    cached_fits = list_fits(tmp_path)
    call_main(*arguments, tmp_path).assert_success()
    assert cached_fits.items() <= list_fits(tmp_path).items() and read_tables(tmp_path) == read_tables(reference_run)


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture
def cluster(tmp_path_factory, fixture_book):
    """A scheduler and two workers, each a process with its own working directory."""
    port = find_free_port()
    address, options = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    options += ["--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *options],
            cwd=tmp_path_factory.mktemp("dask"),
            stderr=subprocess.DEVNULL,
            env=os.environ | SLOW_TASKS,
        )
        for command in commands
    ]
    try:
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, *processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_run_with_a_killed_worker_gives_the_local_tables(reference_run, tmp_path, arguments, cluster):
    address, _, worker, _ = cluster
    run = start_run(arguments, tmp_path, "--scheduler", address)
    wait_until(lambda: len(list_fits(tmp_path)) >= 12, run)
    worker.kill()
    cached_fits = list_fits(tmp_path)
    output, error = run.communicate()
    assert run.returncode == 0 and "2 Dask workers" in output, error
    assert cached_fits.items() <= list_fits(tmp_path).items() and read_tables(tmp_path) == read_tables(reference_run)


def test_dask_uploads_data_once_and_reports_a_mismatched_or_lost_cluster(cluster, monkeypatch):
    @dataclass(frozen=True)
    class Numbers(Keyed):
        values: np.ndarray

    def compute_total(data, factor):
        return factor * data.values.sum(), os.getpid()

    def count_uploads(dask_scheduler):
        return len({entry[0] for entry in dask_scheduler.transition_log if str(entry[0]).startswith("rows")})

    address, scheduler, *workers = cluster
    remote, data = DaskExecutor(address, execute_serially), Numbers(np.arange(4))
    store = FitStore(workers=remote)
    for factors in ([1, 2, 3], [4, 5]):
        totals, pids = zip(*store.run([Task(compute_total, data, (factor,)) for factor in factors]), strict=True)
        assert list(totals) == [6 * factor for factor in factors] and set(pids) <= {worker.pid for worker in workers}
    assert remote.client.run_on_scheduler(count_uploads) == 1
    assert store.run([Task(compute_total, data, (6,), needs_files=True)]) == [(36, os.getpid())]

    X = np.random.default_rng(0).normal(size=(60, 2))
    design = Design(X, (X[:, 0] > 0) * 1, X[:5], np.zeros(0), ("number_0", "number_1"))
    model_tasks = [Task(fit_candidates, design, ("logistic", [{"C": 1.0}], 0))]
    np.testing.assert_array_equal(store.run(model_tasks)[0].risks, FitStore().run(model_tasks)[0].risks)

    with monkeypatch.context() as patched, pytest.raises(UserError, match="other versions"):
        patched.setattr("riskbook.compute.cluster.hash_fitting_code", lambda: "newer")
        store.run([Task(compute_total, data, (7,))])
    scheduler.kill()
    with pytest.raises(UserError, match="was lost"):
        store.run([Task(compute_total, data, (8,))])
    remote.client.close()


def test_unreachable_scheduler_is_reported_before_any_work(tmp_path, arguments, call_main):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        command = call_main(*arguments, tmp_path / "out", "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}")
    assert command.code == 2 and "No Dask scheduler answered" in command.err and command.err.count("\n") == 1
    assert not (tmp_path / "out").exists()
