import os
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from riskbook.compute.keys import Keyed, serialize_argument
from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Task
from riskbook.compute.workers import DEVICE_VARIABLE, create_local_executor, execute_serially
from riskbook.models.steps import ColumnKindTransformer
from riskbook.replication.design import Design
from riskbook.replication.fitting import fit_candidates


@dataclass(frozen=True)
class Numbers(Keyed):
    values: np.ndarray


def compute_scaled_sum(data, factor):
    return data.values.sum() * factor


def create_tasks():
    return [Task(compute_scaled_sum, Numbers(np.arange(4)), (factor,)) for factor in (1, 2, 3, 2)]


def test_interrupted_run_repeats_only_unfinished_tasks(tmp_path):
    def execute_until_interrupt(tasks):
        results = execute_serially(tasks)
        yield next(results)
        yield next(results)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        FitStore(tmp_path, execute_until_interrupt).run(create_tasks())
    resumed = FitStore(tmp_path)
    assert resumed.run(create_tasks()) == [6, 12, 18, 12]
    assert (resumed.computed, resumed.done) == (1, 4)


def test_progress_is_reported_before_the_first_fit_finishes():
    reports = []
    store = FitStore(report=lambda store: reports.append((store.done, store.planned)))
    store.run(create_tasks()[:2])
    store.run(create_tasks()[2:])
    assert reports == [(0, 2), (1, 2), (2, 2), (2, 4), (3, 4), (4, 4)]


def test_truncated_result_is_recomputed(tmp_path):
    FitStore(tmp_path).run(create_tasks())
    (tmp_path / create_tasks()[0].key).write_bytes(b"")
    assert FitStore(tmp_path).run(create_tasks()) == [6, 12, 18, 12]


def test_key_depends_on_nested_parameters_and_notebook_code():
    assert serialize_argument(ColumnKindTransformer(StandardScaler())) == serialize_argument(
        ColumnKindTransformer(StandardScaler())
    )
    assert serialize_argument(ColumnKindTransformer(StandardScaler())) != serialize_argument(
        ColumnKindTransformer(StandardScaler(with_mean=False))
    )
    assert serialize_argument(FunctionTransformer(lambda X: X + 1)) != serialize_argument(
        FunctionTransformer(lambda X: X + 2)
    )


def test_key_ignores_memory_layout():
    values = np.arange(6.0).reshape(2, 3)
    assert Numbers(values).key == Numbers(np.asfortranarray(values)).key != Numbers(values.reshape(3, 2)).key


@pytest.mark.slow
def test_each_gpu_has_one_process_that_runs_only_gpu_tasks(monkeypatch):
    def get_pid_and_device(data, number):
        return os.getpid(), os.environ.get(DEVICE_VARIABLE)

    monkeypatch.setattr("riskbook.compute.workers.list_gpus", lambda: ["cuda:0", "cuda:1"])
    tasks = [Task(get_pid_and_device, Keyed(), (number,), uses_gpu=number < 6) for number in range(9)]
    results = FitStore(workers=create_local_executor(2)).run(tasks)
    assert sorted(device for _, device in set(results[:6])) == ["cuda:0", "cuda:1"]
    assert {device for _, device in results[6:]} == {None}


def test_failure_details_go_to_stderr_and_not_to_the_reason(capsys):
    design = Design(np.zeros((4, 1)), np.array([0, 1, 0, 1]), np.zeros((1, 1)), np.zeros(0), ("number_0",))
    [failure] = FitStore().run([Task(fit_candidates, design, ("logistic", [{"C": "MARKER"}], 0))])
    assert "MARKER" not in failure.reason and "MARKER" in capsys.readouterr().err
