"""The public Python API, on simulated tables whose true risks are known."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import Pipeline
from imblearn.under_sampling import RandomUnderSampler
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import KFold, LeaveOneGroupOut, RepeatedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import riskbook
from riskbook.config.settings import resolve_settings
from riskbook.errors import UserError
from riskbook.model_selection.strategies import ValidationStrategy

STUDY_KEYS = {"id": "patient", "outcome": "status", "event": "dead", "predictors": ["age", "sex"]}
DESIGN_KEYS = {"binary": {}, "survival": {"time": "years", "horizon": 5}}


def simulate_table(design, row_count=1500, seed=0):
    """Return a table on a text index, and each row's true risk."""
    generator = np.random.default_rng(seed)
    age, is_male = generator.normal(60, 10, row_count).round(3), generator.random(row_count) < 0.5
    hazard = 0.08 * np.exp(0.07 * (age - 60) + 0.5 * is_male)
    event_time, censoring_time = generator.exponential(1 / hazard), generator.exponential(7, row_count)
    if design == "binary":
        risk = expit(-1 + 0.08 * (age - 60) + 0.7 * is_male)
        is_event = generator.random(row_count) < risk
    else:
        risk, is_event = -np.expm1(-5 * hazard), event_time < censoring_time
    columns = {
        "patient": [f"P{seed}-{number}" for number in range(row_count)],
        "age": age,
        "sex": np.where(is_male, "male", "female"),
        "hospital": generator.choice(["North", "South", "West"], row_count),
        "years": np.minimum(event_time, censoring_time).round(4) + 0.001,
        "status": np.where(is_event, "dead", "alive"),
    }
    return pd.DataFrame(columns, index=[f"row {number}" for number in range(row_count)]), risk


def load_table(table, design="binary", **keys):
    return riskbook.load_cohort(table, **STUDY_KEYS | DESIGN_KEYS[design] | {"settings": {"bootstraps": 100}} | keys)


def make_classifier(final_step=None):
    encoder = OneHotEncoder(drop="first"), make_column_selector(dtype_include="category")
    transformer = make_column_transformer(encoder, remainder=StandardScaler())
    return make_pipeline(transformer, LogisticRegression() if final_step is None else final_step)


@pytest.mark.parametrize("name", riskbook.__all__)
def test_docstring_examples_pass(name):
    public = getattr(riskbook, name)
    assert ">>>" in public.__doc__
    for example in doctest.DocTestFinder().find(public, name):
        assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("design", DESIGN_KEYS)
@pytest.mark.parametrize("estimator", [riskbook.EquationModel(max_predictors=6), make_classifier()])
@pytest.mark.filterwarnings("ignore:Noted in . rows. outside the training range")
def test_workflow_recovers_the_true_risks_without_writing_files(design, estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, true_risk = simulate_table(design)
    cohort = load_table(table, design)
    result = riskbook.cross_validate_risk(estimator, cohort)
    assert result.predictions["id"].to_dict() == table["patient"].to_dict()
    assert np.abs(result.predictions["risk"] - true_risk).mean() < 0.04
    metrics = result.compute_metrics()
    for metric, ideal in {"slope": 1, "observed_over_expected": 1, "intercept": 0}.items():
        assert metrics.loc[metric, "low"] < ideal < metrics.loc[metric, "high"]
    assert ("harrell_c" in metrics.index) == (design == "survival")
    assert result.compute_net_benefit([0.5])["gain_low"].item() > 0
    assert result.compute_subgroup_metrics("sex").set_index("level")["n"].to_dict() == dict(table["sex"].value_counts())
    assert result.compute_risk_groups()["observed"].is_monotonic_increasing
    assert result.compute_threshold_metrics()["sensitivity"].dropna().iloc[[0, -1]].is_monotonic_decreasing
    for plot in (result.plot_calibration, result.plot_roc, result.plot_decision_curve):
        axis = Figure().subplots()
        assert plot(ax=axis) is axis.figure and axis.lines and plot().axes

    model = pickle.loads(pickle.dumps(riskbook.fit_model(estimator, cohort)))
    new_table, new_risk = simulate_table(design, seed=1)
    predicted = model.predict_risk(new_table[["sex", "age"]])
    assert predicted.index.equals(new_table.index) and np.abs(predicted - new_risk).mean() < 0.04
    external = riskbook.validate_model(model, load_table(new_table, design))
    np.testing.assert_array_equal(external.predictions["risk"], predicted)
    assert external.independence == "independent"
    follow_up = {"time": new_table["years"], "horizon": 5} if design == "survival" else {}
    oracle = riskbook.evaluate_predictions(new_table["status"] == "dead", new_risk, bootstraps=100, **follow_up)
    differences = riskbook.compare_models({"fitted": external, "true": oracle})["estimate"]
    assert differences.abs().max() < 0.01
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("design", "log_ratio"), [("binary", 0.7), ("survival", 0.5)])
def test_effects_recover_the_true_ratio(design, log_ratio):
    model = riskbook.fit_model(riskbook.EquationModel(), load_table(simulate_table(design)[0], design))
    effect = model.summarize_effects().set_index("predictor").loc["sex"]
    expected = np.exp(log_ratio if effect["step"] == "male versus female" else -log_ratio)
    assert effect["low"] < expected < effect["high"]
    assert len(model.plot_effects().axes) == 2 and model.plot_nomogram().axes


def test_centres_are_left_out_by_default_and_keep_their_names():
    table, _ = simulate_table("binary", 600)
    cohort = load_table(table, centre="hospital")
    result = riskbook.cross_validate_risk(make_classifier(), cohort)
    assert result.is_internal_external and list(result.predictions["centre"]) == list(table["hospital"])
    assert list(result.compute_centre_metrics()["centre"]) == ["North", "South", "West"]
    assert result.compute_metrics().loc["auc", "estimate"] == result.compute_pooled_metrics().loc["auc", "estimate"]
    by_splitter = riskbook.cross_validate_risk(make_classifier(), cohort, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(by_splitter.predictions["risk"], result.predictions["risk"])


@pytest.mark.parametrize("cv", [3, KFold(3, shuffle=True, random_state=0)])
def test_no_patient_is_on_both_sides_of_a_split(cv):
    table = pd.concat([simulate_table("binary", 200, seed)[0] for seed in (0, 1)], ignore_index=True)
    cohort = load_table(table.assign(patient=[f"P{row % 200}" for row in table.index]), repeats="all")
    splits = ValidationStrategy.from_splitter(cv, cohort, resolve_settings()).splits
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(400))
    assert not any(set(cohort.patient[train]) & set(cohort.patient[test]) for train, test in splits)


@pytest.mark.parametrize("estimator", [riskbook.EquationModel(), make_classifier()])
def test_case_control_risks_are_calibrated_to_the_prevalence(estimator):
    result = riskbook.cross_validate_risk(estimator, load_table(simulate_table("binary")[0], prevalence=0.05), cv=2)
    assert result.compute_metrics().loc["observed_over_expected", "estimate"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("estimator", "cv", "message"),
    [
        (make_classifier(KNeighborsClassifier()), 2, "KNeighborsClassifier.fit does not take `sample_weight`"),
        (StandardScaler(), 2, "must be a classifier instance"),
        (make_classifier(), 1, "`cv` must be at least 2"),
        (make_classifier(), RepeatedKFold(n_splits=2, n_repeats=2), "at most one test set"),
    ],
)
def test_invalid_estimator_or_cv_raises(estimator, cv, message):
    with pytest.raises(ValueError, match=message):
        riskbook.cross_validate_risk(estimator, load_table(simulate_table("survival", 300)[0], "survival"), cv=cv)


def test_loaded_equation_applies_its_formulas_and_requires_its_columns(tmp_path):
    (path := tmp_path / "equation.yaml").write_text(
        "predictors: {age: {}, sex: {levels: [female, male]}}\n"
        "risk: logistic(-1 + 0.08 * (age - 60) + 0.7 * (sex == 'male'))"
    )
    model, (table, true_risk) = riskbook.load_model(path), simulate_table("binary", 300)
    result = riskbook.validate_model(model, load_table(table, predictors=["age"]))
    np.testing.assert_allclose(result.predictions["risk"], true_risk)
    with pytest.raises(UserError, match="sex"):
        model.predict_risk(table[["age"]])
    with pytest.raises(ValueError, match="this is a loaded model"):
        model.summarize_effects()


def test_validation_on_development_rows_warns():
    cohort = load_table(simulate_table("binary", 300)[0])
    with pytest.warns(UserWarning, match="300 rows match development rows"):
        result = riskbook.validate_model(riskbook.fit_model(make_classifier(), cohort), cohort)
    assert result.independence == "overlapping"


def test_evaluate_predictions_and_compare_models_match_scikit_learn():
    table, risk = simulate_table("binary")
    outcome, by_sex = table["status"] == "dead", np.where(table["sex"] == "male", 0.43, 0.29)
    full = riskbook.evaluate_predictions(outcome, risk, subgroups=table[["sex", "age"]], bootstraps=100)
    assert full.predictions.index.equals(table.index) and full.compute_subgroup_metrics()["subgroup"].nunique() == 2
    assert full.compute_metrics().loc["brier", "estimate"] == pytest.approx(brier_score_loss(outcome, risk))
    difference = riskbook.compare_models({"full": full, "sex": riskbook.evaluate_predictions(outcome, by_sex)})
    assert difference.loc["auc", "estimate"] == pytest.approx(
        roc_auc_score(outcome, risk) - roc_auc_score(outcome, by_sex)
    )
    assert list(difference["finding"]) == ["higher", "lower", "lower"]
    with pytest.raises(ValueError, match="needs the same rows"):
        riskbook.compare_models({"full": full, "reversed": riskbook.evaluate_predictions(outcome[::-1], risk[::-1])})


def test_evaluate_predictions_corrects_for_censoring():
    table, risk = simulate_table("survival", 4000)
    result = riskbook.evaluate_predictions(
        table["status"] == "dead", risk, time=table["years"], horizon=5, bootstraps=100
    )
    assert result.predictions["outcome"].mean() < 0.8 * risk.mean()
    assert result.compute_metrics().loc["observed_over_expected", "estimate"] == pytest.approx(1, abs=0.06)
    assert len(result.plot_cumulative_incidence().axes) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": [0, 2]}, "`outcome` must be 0 or 1"),
        ({"outcome": ["alive", "dead"]}, "`outcome` must be numeric"),
        ({"outcome": [1, 1]}, "needs both outcomes"),
        ({"risk": [20, 80]}, "`risk` must be between 0 and 1"),
        ({"risk": [0.2, np.nan]}, "`risk` is missing in 1 of 2 rows"),
        ({"risk": [[0.8, 0.2], [0.3, 0.7]]}, r"`risk` must have shape \(2,\)"),
        ({"outcome": pd.Series([0, 1]), "risk": pd.Series([0.2, 0.7], [1, 0])}, "different indexes"),
        ({"time": [1, 2]}, "`time` and `horizon` must be given together"),
        ({"time": [1, 2], "horizon": 5}, "within follow-up"),
    ],
)
def test_invalid_predictions_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        riskbook.evaluate_predictions(**{"outcome": [0, 1], "risk": [0.2, 0.7]} | arguments)


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_boolean_predictors_are_scored_as_they_were_fitted(dtype):
    table, _ = simulate_table("binary", 400)
    table["male"] = (table["sex"] == "male").astype(dtype)
    cohort = load_table(table, predictors=["age", "male"])
    model = riskbook.fit_model(riskbook.EquationModel(keep=["male"]), cohort)
    np.testing.assert_allclose(model.predict_risk(table), model.estimator.predict_risk(cohort.predictors))


def test_unseen_levels_and_values_out_of_range_warn():
    table, _ = simulate_table("binary", 400)
    model = riskbook.fit_model(riskbook.EquationModel(keep=["sex"]), load_table(table))
    with pytest.warns(UserWarning, match=r"1 row: outside the training range \('age'\)"):
        model.predict_risk(pd.DataFrame({"age": [60, 105], "sex": "male"}))
    external, _ = simulate_table("binary", 400, seed=1)
    external["age"] = external["age"].clip(45, 75)
    external.iloc[:20, external.columns.get_loc("sex")] = "other"
    with pytest.warns(UserWarning, match=r"20 rows: unseen level \('sex'\)"):
        riskbook.validate_model(model, load_table(external))


def test_follow_up_time_is_not_a_default_predictor():
    table = simulate_table("survival", 400)[0][["age", "years", "status"]]
    with pytest.raises(UserError, match="'years' looks like follow-up time"):
        riskbook.load_cohort(table, outcome="status", event="dead")
    cohort = riskbook.load_cohort(table, outcome="status", event="dead", trusted=["years"])
    assert repr(cohort) == f"<Cohort: 400 records, {cohort.outcome.sum()} events, 2 predictors>"


def test_invalid_arguments_raise_user_errors():
    table, _ = simulate_table("survival", 400)
    cohort = load_table(table, "survival")
    for function in (riskbook.fit_model, riskbook.cross_validate_risk):
        with pytest.raises(UserError, match="`pos_label` is 0"):
            function(riskbook.EquationModel(pos_label=0), cohort)
        with pytest.raises(UserError, match="`cohort` must be a Cohort, and it is a DataFrame"):
            function(riskbook.EquationModel(), table)
    with pytest.raises(UserError, match="'undersample' cannot add or remove rows"):
        riskbook.fit_model(Pipeline([("undersample", RandomUnderSampler()), *make_classifier().steps]), cohort)
    with pytest.raises(UserError, match="`results` must be a Mapping"):
        riskbook.compare_models([1, 2])


def test_roc_curves_on_one_axis_have_distinct_names_and_colors():
    axis = Figure().subplots()
    for name in ("full", "baseline"):
        riskbook.evaluate_predictions([0, 1] * 20, np.linspace(0.1, 0.9, 40)).plot_roc(axis, name)
    lines, labels = axis.get_legend_handles_labels()
    assert [label.split(",")[0] for label in labels] == ["full", "baseline"]
    assert lines[0].get_color() != lines[1].get_color()
    assert "ax" in inspect.signature(riskbook.ValidationResult.plot_roc).parameters
