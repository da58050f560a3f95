import gc
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings as hypothesis_settings
from imblearn.pipeline import Pipeline
from imblearn.under_sampling import TomekLinks
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.cohort.simulate import simulate_cohort
from riskbook.compute.startup import GC_THRESHOLD
from riskbook.models.encoding import OneHot
from riskbook.models.sampling import Sample, assign_folds
from riskbook.models.steps import ColumnKindTransformer
from riskbook.replication.balancing import DeleteIncompleteNonEvents, MixedSMOTE

pytest_plugins = ["cohort_fixtures", "run_fixtures"]

# No test reaches a model hub, or finds weights that happen to be on this machine.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["TABPFN_MODEL_CACHE_DIR"] = str(Path(__file__).parent / "no-weights")
# The tests run side by side, so a run keeps to one process unless it is given --jobs.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
gc.set_threshold(GC_THRESHOLD)

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sample():
    """400 simulated patients with gaps, categories and ordered levels."""
    return Sample.from_cohort(simulate_cohort("lymphedema", 400, seed=1))


@pytest.fixture(scope="session")
def fold(sample):
    return assign_folds(sample.y, sample.patient, 3, seed=0)


@pytest.fixture
def generator():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def pipelines():
    impute = ("impute", ColumnKindTransformer(SimpleImputer(), SimpleImputer(strategy="most_frequent")))
    scale, one_hot = ("scale", ColumnKindTransformer(StandardScaler())), ("one_hot", OneHot())
    balance, clean = ("balance", MixedSMOTE(random_state=0)), ("clean", TomekLinks(sampling_strategy="all"))
    return {
        "none": Pipeline([one_hot]),
        "simple": Pipeline([impute, one_hot]),
        "simple_norm": Pipeline([impute, scale, one_hot]),
        "simple_norm_balance": Pipeline([impute, scale, balance, one_hot, clean]),
        "custom": Pipeline([("delete", DeleteIncompleteNonEvents()), impute, one_hot]),
    }


@pytest.fixture(scope="session")
def real_cohorts():
    path = Path(__file__).parents[2] / "shared" / "cohorts"
    if not path.is_dir():
        pytest.skip("the public cohorts are not beside the repository")
    return path


@pytest.fixture(scope="session")
def followed():
    """Simulated patients with a time to event: their sample to a horizon of 5, and their true risks by then."""

    def simulate_sample(patients, seed, competing=0.0, censoring=0.12, whole=False):
        generator = np.random.default_rng(seed)
        X = pd.DataFrame({"a": generator.normal(size=patients), "b": generator.integers(2, size=patients) * 1.0})
        hazard = 0.08 * np.exp(0.7 * X["a"] + 0.5 * X["b"]).to_numpy()
        times = generator.exponential(size=(3, patients)) / np.maximum(
            [hazard, *np.outer([competing, censoring], hazard**0)], 1e-12
        )
        time = np.ceil(times.min(axis=0)) if whole else times.min(axis=0)
        follow_up = FollowUp(time, times.argmin(axis=0) == 0, times.argmin(axis=0) == 1, Horizon(5))
        risk = hazard / (hazard + competing) * -np.expm1(-5 * (hazard + competing))
        return Sample(X, follow_up.outcome, np.arange(patients), follow_up.truncate_to_horizon()), risk

    return simulate_sample


@pytest.fixture(scope="session")
def load_calculator():
    """Return a function from typed text, by column, to a calculator's `risk` or `error` and its `readings`."""
    import quickjs

    def load_script(page):
        context = quickjs.Context()
        context.eval(page[page.index("const model =") : page.index("const byId")])

        def assess_patient(typed):
            result = f"assessPatient(new Map({json.dumps(list(typed.items()))}))"
            return json.loads(
                context.eval(f"JSON.stringify({result}, (_, v) => v instanceof Map ? Object.fromEntries(v) : v)")
            )

        return assess_patient

    return load_script


@pytest.fixture(scope="session")
def load_risk_function():
    """The risk that a calculator's own script gives for one patient's inputs."""
    import quickjs

    def load_script(page):
        script, context = page[page.index("const model =") : page.index("const byId")], quickjs.Context()
        context.eval(script + "function risk(given) { return evaluate(model.formulas, given).get(model.risk); }")

        def compute_risk(patient):
            given = [[name, np.nan if pd.isna(value) else value] for name, value in patient.items()]
            return context.eval(f"Number(risk({json.dumps(given)}))")

        return compute_risk

    return load_script
