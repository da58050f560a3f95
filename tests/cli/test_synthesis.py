"""One run of the synthesis, on shareable files with known effects."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

pytestmark = pytest.mark.slow

SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "books" / "snapshot" / "compendium"
COHORT_COUNT = 9
MISSING_FRACTIONS = np.array([0, 1, 2, 3, 4, 2, 0, 4, 2]) / 10


def make_contrasts(effects, above=0, below=np.inf, converse=False, cohort_count=8, error=0.004):
    noise = stats.norm.ppf(np.arange(0.5, cohort_count) / cohort_count) * error
    rows = [
        {"contrast": f"c{index}", "cohort": cohort, "estimate": effect + noise[cohort]}
        for index, effect in enumerate(effects)
        for cohort in range(cohort_count)
    ]
    return pd.DataFrame(rows).assign(error=error, target=0, above=above, below=below, converse=converse, overlap=0.2)


def make_trend(slope):
    """Return a contrast in five cohorts that is linear in their proportion of missing values."""
    return make_contrasts([0], cohort_count=5).assign(estimate=0.1 + slope * MISSING_FRACTIONS[:5])


EQUIVALENCE = {"above": -0.05, "below": 0.05}
# The first six names have a minimal important difference of 0.02 in the synthesis.
VERDICT_CASES = {
    "tabpfn_leads": (make_contrasts([0.1, 0.05]), "holds"),
    "tabpfn_imputation": (make_contrasts([0.1, -0.05]), "reversed"),
    "mice_between": (make_contrasts([0.1, 0]), "no gain worth having"),
    "missforest_helps": (make_contrasts([0.01]), "no gain worth having"),
    "balancing_helps": (make_contrasts([0], error=0.1), "not distinguishable"),
    "ccirm_best": (make_contrasts([0.1, 0.1]).iloc[:9], "not distinguishable"),
    "ccirm_auc": (make_contrasts([0.1], cohort_count=1), "one cohort only"),
    "ccirm_sensitivity": (make_contrasts([0], error=0), "not tested"),
    "forests_stable": (make_contrasts([0, 0.01], **EQUIVALENCE), "holds"),
    "boosters_stable": (make_contrasts([0, 0.1], **EQUIVALENCE), "reversed"),
    "below_margin": (make_contrasts([0, -0.1], **EQUIVALENCE), "reversed"),
    "imprecise": (make_contrasts([0], error=0.2, **EQUIVALENCE), "not distinguishable"),
    "linear_sensitive": (make_contrasts([0, -0.1], converse=True, **EQUIVALENCE), "holds"),
    "insensitive": (make_contrasts([0, 0], converse=True, **EQUIVALENCE), "reversed"),
    "coverage_holds": (make_contrasts([0.9], above=-0.02).assign(target=0.9), "holds"),
    "undercoverage": (make_contrasts([0.85], above=-0.02).assign(target=0.9), "reversed"),
}
TREND_CASES = {
    "custom_best": (make_trend(0.2), "higher"),
    "specificity": (make_trend(-0.2), "lower"),
    "constant": (make_trend(0), "not distinguishable"),
}
# The first four cohorts' own verdicts on `custom_best`, by seed. All others are "not tested".
SEED_VERDICTS = {
    (0, 1): "holds",
    (0, 2): "holds",
    (1, 1): "holds",
    (1, 2): "reversed",
    (2, 1): "holds",
    (2, 2): "not distinguishable",
    (3, 1): "holds",
}


def write_run(directory, cohort, seed, simulated=False):
    """Write the summary and tables of one run. KNN has the highest F1 and the lowest AUC."""
    (table_directory := directory / "tables").mkdir(parents=True)
    title = "made up" if simulated else f"=${cohort}$"
    summary = {
        **{"title": title, "simulated": simulated, "data_hash": title, "budget": "quick", "missing_or_stale": []},
        **{"rows": 500, "events": 100, "missing_share": MISSING_FRACTIONS[cohort]},
        "settings": {"02_splits": {"seed": seed}},
        "selected": {"pipeline": "simple", "model": "svm" if (cohort, seed) == (0, 2) else "knn"},
    }
    (directory / "summary.json").write_text(json.dumps(summary))

    claims = []
    for name, (contrasts, _) in (TREND_CASES | VERDICT_CASES).items():
        verdict = SEED_VERDICTS.get((cohort, seed), "not tested") if name == "custom_best" else "not tested"
        claims.append({"name": name, "source": "A study", "claim": name, "test": "F1", "verdict": verdict})
        rows = contrasts[contrasts["cohort"] == cohort].drop(columns="cohort")
        if len(rows) and (seed == 1 or name in TREND_CASES):
            (rows.assign(estimate=-5) if simulated else rows).to_csv(table_directory / f"claim_{name}.csv", index=False)
    pd.DataFrame(claims).to_csv(table_directory / "claims.csv", index=False)

    levels = {"pipeline": ["simple", "custom"], "model": ["knn", "svm", "logistic", "xgboost"]}
    scores = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    noise, is_knn = np.random.default_rng([cohort, seed]).normal(0, 0.1, len(scores)), scores["model"] == "knn"
    scores.assign(f1=noise + is_knn, auc=noise - is_knn).to_csv(table_directory / "test_performance.csv", index=False)


@pytest.fixture(scope="module")
def synthesis_run(tmp_path_factory, call_main):
    directory = tmp_path_factory.mktemp("synthesis")
    sources = [directory / f"<i>{cohort}" for cohort in range(COHORT_COUNT)]
    for cohort, source in enumerate(sources):
        for seed in (1, 2):
            write_run(source / f"seed-{seed}", cohort, seed)
    write_run(directory / "made_up", 0, 1, simulated=True)
    arguments = ["batch", *sources, directory / "made_up", "--out", out := directory / "out"]
    call_main(*arguments).assert_success()
    tables = {path.stem: pd.read_csv(path) for path in out.glob("tables/*.csv")}
    return SimpleNamespace(out=out, arguments=arguments, tables=tables, paper=(out / "paper.html").read_text())


def test_shareable_results_are_pooled_and_simulated_ones_are_excluded(synthesis_run, call_main):
    out, paper = synthesis_run.out, synthesis_run.paper
    row = synthesis_run.tables["pooled_claims"].iloc[0]
    assert list(row.index[:6]) == ["claim", "cohorts", "estimate", "low", "high", "verdict"]
    assert (row["cohorts"], row["estimate"], row["verdict"]) == (5, pytest.approx(0.14), "holds")
    assert "Held: “custom_best” [" in paper and "+0.140 (95% CI" in paper
    assert "made_up is simulated" in paper
    assert "<i>0" not in paper and str(out.parent) not in paper + (out / "summary.json").read_text()
    assert "Nothing to run" in call_main(*synthesis_run.arguments).out and "stale" not in call_main("status", out).out
    assert "holds another study" in call_main("run", "alnm", "--out", out).err


@pytest.mark.parametrize("name", VERDICT_CASES)
def test_pooled_verdict_follows_the_effects(synthesis_run, name):
    assert synthesis_run.tables["pooled_claims"].set_index("name").loc[name, "verdict"] == VERDICT_CASES[name][1]


def test_exactly_the_superiority_claims_have_a_minimal_important_difference(synthesis_run):
    names = set(pd.read_csv(SNAPSHOT_DIRECTORY / "claims.csv")["name"])
    pooled = synthesis_run.tables["pooled_claims"].dropna(subset="worth_having")
    assert set(pooled["name"]) == names - {"forests_stable", "boosters_stable", "linear_sensitive", "coverage_holds"}


def test_trends_have_the_direction_of_the_slope(synthesis_run):
    trends = synthesis_run.tables["trends"].set_index("claim").loc[list(TREND_CASES)]
    assert list(trends["finding"]) == [direction for _, direction in TREND_CASES.values()]
    assert list(trends["estimate"]) == pytest.approx([0.02, -0.02, 0])
    assert "“custom_best” rose with the proportion of missing values, by +0.020 (95% CI" in synthesis_run.paper
    assert "“specificity” fell with the proportion of missing values" in synthesis_run.paper


def test_ranks_identify_the_best_and_the_worst_model(synthesis_run):
    ranks = synthesis_run.tables["model_ranks"].set_index("model")[["f1", "auc"]]
    assert list(ranks.loc["knn"]) == [1, 4] and list(ranks.mean()) == pytest.approx([2.5, 2.5])
    assert "By F1, KNN (mean rank 1.0) ranked better" in synthesis_run.paper
    assert "KNN (mean rank 4.0) ranked worse" in synthesis_run.paper
    assert "no pipeline was shown" in synthesis_run.paper


def test_differences_between_seeds_are_counted(synthesis_run):
    assert "model differed between seeds in 1 of 9 cohorts" in synthesis_run.paper
    assert "in 2 of 3 cases, and went from one side to the other in 1" in synthesis_run.paper
