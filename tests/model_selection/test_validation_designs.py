import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook.cli.validate import run_validation
from riskbook.config.settings import Settings
from riskbook.config.study import load_study
from riskbook.datasets.loading import load_study_cohort
from riskbook.errors import UserError
from riskbook.model_selection.external_validation import read_external_cohort
from riskbook.model_selection.outcome_checks import check_time_unit
from riskbook.model_selection.overlap import find_overlap
from riskbook.model_selection.strategies import ValidationStrategy
from riskbook.plotting.nomogram import CHARACTER_WIDTH, assign_tiers
from riskbook.plotting.participant_flow import plot_participant_flow
from riskbook.runner.stored_models import load_run_model

HEADER = "horizon: 5\ntime_unit: years\npredictors: [a, b]\nstudy: {outcome: status, event: relapse, time: fu}\n"
SURVIVAL = "exp(-0.4 * exp(0.7 * a + 0.5 * b))"


@pytest.fixture
def survival_table(generator, tmp_path):
    table = pd.DataFrame({"a": generator.normal(size=900).round(2), "b": generator.integers(2, size=900)})
    times = np.array(
        [generator.exponential(12.5 / np.exp(0.7 * table["a"] + 0.5 * table["b"])), generator.uniform(0, 14, 900)]
    )
    (tmp_path / "equation.yaml").write_text(f"{HEADER}risk: 1 - {SURVIVAL}\n")
    status = np.where(times.argmin(axis=0), "well", "relapse")
    return table.assign(fu=times.min(axis=0).round(3), status=status, site=np.resize(list("ABC"), 900))


def read_cohort(directory, table, keys=""):
    table.to_csv(directory / "cohort.csv", index=False)
    (directory / "cohort.yaml").write_text(f"data: cohort.csv\n{keys}\n")
    model = load_run_model(directory / "equation.yaml")
    cohort = read_external_cohort(directory / "cohort.yaml", model, {})
    check_time_unit(model, cohort)
    return cohort


@pytest.mark.parametrize(("unit", "factor"), [("months", 12), ("days", 365.25)])
def test_times_in_another_unit_are_an_error_until_it_is_stated(survival_table, tmp_path, unit, factor):
    expected, scaled = (
        read_cohort(tmp_path, survival_table).sample.y,
        survival_table.assign(fu=survival_table["fu"] * factor),
    )
    with pytest.raises(UserError, match=r"units? of 'fu'"):
        read_cohort(tmp_path, scaled)
    assert list(read_cohort(tmp_path, scaled, f"labels: {{fu: {{unit: {unit}}}}}").sample.y) == list(expected)


def test_a_survival_formula_is_named_as_a_possible_cause(survival_table, tmp_path):
    survival_table.to_csv(tmp_path / "cohort.csv", index=False)
    (tmp_path / "equation.yaml").write_text(f"{HEADER}risk: {SURVIVAL}\n")
    with pytest.raises(UserError, match="may give survival, not risk"):
        run_validation(tmp_path / "equation.yaml", tmp_path / "cohort.csv", tmp_path / "out")


def test_a_misspelt_competing_event_is_never_censored(survival_table, tmp_path):
    (tmp_path / "equation.yaml").write_text(
        f"{HEADER.replace('time: fu', 'time: fu, competing: died')}risk: 1 - {SURVIVAL}\n"
    )
    survival_table["status"] = survival_table["status"].mask(survival_table.index % 5 == 0, "dead")
    with pytest.raises(UserError, match="holds 'dead', 'well'"):
        read_cohort(tmp_path, survival_table)
    assert read_cohort(tmp_path, survival_table, "recode: {status: {died: [dead]}}").follow_up.competing.sum() == 180


def test_a_centre_without_follow_up_to_the_horizon_is_not_scored(survival_table, tmp_path):
    is_truncated = (survival_table["site"] == "C") & (survival_table["fu"] > 2)
    survival_table.loc[is_truncated, ["fu", "status"]] = 2, "well"
    cohort = read_cohort(tmp_path, survival_table, "centre: site")
    assert cohort.flow[-1] == ("Leaving out centres with no follow-up to the horizon", 600)
    assert cohort.sample.event_rate == pytest.approx(cohort.scores["risk"].mean(), abs=0.05)
    keys = "outcome: status\nevent: relapse\ntime: fu\nhorizon: 5\npredictors: [a, b]\ncentre: site\n"
    (tmp_path / "study.yaml").write_text(f"data: cohort.csv\n{keys}")
    strategy = ValidationStrategy.from_cohort(load_study_cohort(load_study(tmp_path)), Settings())
    assert [len(split.train) for split in strategy.splits] == [
        600,
        600,
    ] and "the other 1 had no follow-up" in strategy.description


def test_the_flow_diagram_counts_censored_patients_separately(survival_table, tmp_path):
    sample, is_early = read_cohort(tmp_path, survival_table).sample, survival_table["fu"] < 5
    figure = plot_participant_flow([("Rows", 900)], {"Analysed": sample.known_outcome})
    counts = f"{(~is_early).sum()} without,\n{(is_early & (survival_table['status'] == 'well')).sum()} censored"
    assert any(counts in text.get_text() for text in figure.axes[0].texts)


def test_every_level_of_a_nomogram_has_a_non_overlapping_label(generator):
    ticks = assign_tiers(
        pd.DataFrame({"at": generator.uniform(0, 30, 25), "text": "adenocarcinoma", "is_required": True})
    )
    distances = ticks.sort_values("at").groupby("tier")["at"].diff().dropna()
    assert len(ticks) == 25 and (distances > CHARACTER_WIDTH * len("adenocarcinoma")).all()


@pytest.fixture(scope="module", params=["id: id\n", ""], ids=["with_ids", "without_ids"])
def two_sites(request, tmp_path_factory, store_equation):
    generator, directory = np.random.default_rng(0), tmp_path_factory.mktemp("two_sites")
    table = pd.DataFrame({"id": [f"P{row}" for row in range(600)], "age": generator.integers(40, 80, 600)})
    table["y"], table["site"] = (
        (generator.random(600) < expit((table["age"] - 65) / 8)) * 1,
        np.resize(list("AAB"), 600),
    )
    table.to_csv(directory / "cohort.csv", index=False)
    keys = f"data: cohort.csv\noutcome: y\n{request.param}predictors: [age]\nexclude_rows: {{site: [B]}}\n"
    (directory / "study.yaml").write_text(keys)
    store_equation(directory)
    return directory


@pytest.mark.parametrize(("rule", "shared_count"), [("[A]", 0), ("[B]", 400), ("[]", 400)])
def test_rows_of_the_development_file_are_matched_exactly(two_sites, rule, shared_count):
    (two_sites / "other.yaml").write_text(f"data: cohort.csv\nexclude_rows: {{site: {rule}}}\n")
    model = load_run_model(two_sites / "run")
    assert find_overlap(model, read_external_cohort(two_sites / "other.yaml", model, {})).row_count == shared_count


def test_an_inherited_rule_that_leaves_no_rows_is_named(two_sites, tmp_path):
    pd.read_csv(two_sites / "cohort.csv").query("site == 'B'").to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(UserError, match=r"(?s)exclude_rows leaves no rows.*exclude_rows: \{site: \[\]\}.*a study file"):
        run_validation(two_sites / "run", tmp_path / "b.csv", tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize("two_sites", ["id: id\n"], indirect=True)
@pytest.mark.parametrize("rule", ["[A]", "[B]"])
def test_the_paper_reports_whether_the_cohorts_overlap(two_sites, tmp_path, rule):
    (tmp_path / "other.yaml").write_text(f"data: {two_sites}/cohort.csv\nexclude_rows: {{site: {rule}}}\n")
    run_validation(two_sites / "run", tmp_path / "other.yaml", tmp_path / "out")
    tripod, probast = (
        pd.read_csv(tmp_path / "out" / "tables" / f"{name}_ai.csv", index_col="item") for name in ("tripod", "probast")
    )
    paper, is_independent = (
        re.sub(r"(?s)<details.*?</details>", "", (tmp_path / "out" / "paper.html").read_text()),
        rule == "[A]",
    )
    assert ("not an external validation" not in paper) == is_independent and "No chapter gives" not in paper
    assert ("none was used in development" in tripod.loc["16", "report"]) == is_independent
    assert ("was not fitted to" in probast.loc["Evaluation 4.1", "report"]) == is_independent
    assert probast.loc["Development 4.1", "report"].startswith("Not assessed") and re.match(
        "No update is recommended|.* changed the cross-validated log loss", tripod.loc["24", "report"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("update", ["none", "intercept", "refit"])
def test_a_stacks_validation_stores_the_chosen_update(stored_model_project, read_predictions, tmp_path, update):
    table = stored_model_project.draw(500, 8)
    table.to_csv(tmp_path / "cohort.csv", index=False)
    (tmp_path / "cohort.yaml").write_text(f"data: cohort.csv\nsettings: {{update: {update}, budget: smoke}}\n")
    run_validation(stored_model_project.run, tmp_path / "cohort.yaml", tmp_path / "out")
    original, stored = (
        read_predictions(path, tmp_path / "cohort.csv")["risk"] for path in (stored_model_project.run, tmp_path / "out")
    )
    if update == "none":
        assert list(stored) == list(original)
    elif update == "intercept":
        assert np.ptp(np.log(stored / (1 - stored)) - np.log(original / (1 - original))) < 1e-6
        assert stored.mean() == pytest.approx((table["outcome"] == "yes").mean(), abs=1e-4)
    else:
        assert list(stored) == list(
            read_predictions(tmp_path / "out" / "model" / "equation.yaml", tmp_path / "cohort.csv")["risk"]
        )
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["missing_or_stale"] == []
