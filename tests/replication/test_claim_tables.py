"""Each claim's table of contrasts, recomputed from point estimates with an independent statement of its criterion."""

import runpy
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import matplotlib
import numpy as np
import pandas as pd
import pytest

from riskbook.config.settings import BOOSTERS, FORESTS, MODELS, PIPELINES
from riskbook.metrics.intervals import Bootstrap, Scores
from riskbook.runner.book import Book

# The tables of the compendium's smoke run, which tests/books compares with this directory.
SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "books" / "snapshot" / "compendium"
PAIR = ["pipeline", "model"]
MICE_PIPELINES = ["simple", "mice_filtered", "custom"]
CCIRM_MODELS = ["ccirm", "svm", "random_forest", "xgboost"]
EQUIVALENCE_MODELS = {
    "linear_sensitive": ("logistic", "knn", "svm"),
    "forests_stable": FORESTS,
    "boosters_stable": BOOSTERS,
}


def compute_expected_estimates(grid, mice, ccirm):
    """Return each claim's contrasts. `mice` is indexed by pipeline, `ccirm` by model, and `grid` by both."""
    f1 = grid["f1"].unstack("pipeline").reindex(list(MODELS))
    other_pipelines = [name for name in PIPELINES if name != "custom"]
    expected = {
        "custom_best": [(f1["custom"] - f1[name]).mean() for name in other_pipelines],
        "tabpfn_leads": (f1.loc["tabpfn"] - f1.drop("tabpfn"))[["none", "custom"]].mean(axis=1),
        "tabpfn_imputation": [f1.loc["tabpfn", "none"] - f1.loc["tabpfn", "missforest"]],
        "mice_between": np.diff(mice.loc[MICE_PIPELINES, "f1"]),
        "specificity": [(grid["specificity"] - grid["sensitivity"]).mean()],
        "missforest_helps": [(f1["missforest"] - f1["simple"]).mean()],
        "balancing_helps": [(f1["missforest_norm_balance"] - f1["missforest_norm"]).mean()],
    }
    for name, models in EQUIVALENCE_MODELS.items():
        differences = f1[other_pipelines].sub(f1["missforest"], axis=0).loc[list(models)].mean()
        expected[name] = differences[differences != 0]
    for name, metric in {"ccirm_best": "accuracy", "ccirm_auc": "auc", "ccirm_sensitivity": "sensitivity"}.items():
        if metric in ccirm:
            expected[name] = ccirm.loc["ccirm", metric] - ccirm[metric].drop("ccirm")
    return {name: sorted(pd.Series(values).dropna()) for name, values in expected.items()}


def read_snapshot(name):
    return pd.read_csv(SNAPSHOT_DIRECTORY / f"{name}.csv")


def simulate_predictions(generator, pipelines, models):
    rows = pd.DataFrame({"row": range(200), "patient": range(200), "outcome": np.arange(200) % 2, "threshold": 0.5})
    return pd.concat(
        rows.assign(pipeline=pipeline, model=model, risk=generator.random(200))
        for pipeline in pipelines
        for model in models
    )


def run_claims_chapter(grid, mice, ccirm):
    """Run the chapter on the given predictions, and return its tables by name."""
    coverage = pd.DataFrame({"estimate": 0.9, "low": 0.85, "high": 0.95}, ["coverage_event"])
    artifacts = {
        "held_out": SimpleNamespace(get_predictions=lambda split: grid),
        "mice": mice,
        "ccirm": {"predictions": ccirm, "coverage": coverage, "alpha": 0.1},
    }
    chapter = Mock(read=artifacts.get, bootstrap=Bootstrap(20, seed=0))
    with patch("riskbook.reporting.opening.open_interactive_chapter", return_value=chapter), matplotlib.rc_context():
        runpy.run_path(Book().find_notebook("15").path)
    return {call.args[0]: call.args[1] for call in chapter.table.call_args_list}


def test_contrasts_of_the_smoke_run_match_its_performance_tables():
    expected = compute_expected_estimates(
        read_snapshot("test_performance").set_index(PAIR),
        read_snapshot("mice").query("scored_on == 'Test rows'").set_index("pipeline"),
        read_snapshot("ccirm_performance").set_index("model"),
    )
    assert {name for name, estimates in expected.items() if not estimates} == {"tabpfn_leads", "tabpfn_imputation"}
    for name in filter(expected.get, expected):
        assert sorted(read_snapshot(f"claim_{name}")["estimate"]) == pytest.approx(expected[name], abs=2e-4), name
    coverage = read_snapshot("conformal_repeated").set_index("metric").loc[["coverage_event", "coverage_non_event"]]
    assert list(read_snapshot("claim_coverage_holds")["estimate"]) == list(coverage["ours"])


def test_margins_of_the_smoke_run():
    expected_margins = dict.fromkeys(EQUIVALENCE_MODELS, (0, -0.05, 0.05)) | {"coverage_holds": (0.9, -0.02, np.inf)}
    for name in read_snapshot("claims").dropna(subset="contrast")["name"]:
        row = read_snapshot(f"claim_{name}").iloc[0]
        assert tuple(row[["target", "above", "below"]]) == expected_margins.get(name, (0, 0, np.inf)), name
        assert row["converse"] == (name == "linear_sensitive"), name


def test_contrasts_of_a_complete_grid_match_its_point_estimates(generator):
    """The smoke run has only four of the nine models."""
    grid = simulate_predictions(generator, PIPELINES, MODELS)
    mice = simulate_predictions(generator, MICE_PIPELINES, ["lightgbm"])
    ccirm = simulate_predictions(generator, ["ccirm"], CCIRM_MODELS)
    expected = compute_expected_estimates(
        *(
            Scores(predictions, Bootstrap(2, seed=0), by).summarize().set_index(by)
            for predictions, by in [(grid, PAIR), (mice, "pipeline"), (ccirm, "model")]
        )
    )
    assert {*expected, "coverage_holds"} == set(read_snapshot("claims")["name"])
    tables = run_claims_chapter(grid, mice, ccirm)
    for name, estimates in expected.items():
        assert sorted(tables[f"claim_{name}"]["estimate"]) == pytest.approx(estimates, abs=1e-6), name

    is_custom = grid["pipeline"] == "custom"
    grid.loc[is_custom, "risk"] = grid.loc[grid["pipeline"] == "missforest", "risk"].to_numpy()
    assert "claim_custom_best" not in run_claims_chapter(grid, mice, ccirm)
