"""The unadjusted ratios, coefficient table, key and score table of a fitted regression model."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook.model_selection.score_bands import tabulate_score_bands
from riskbook.models.coefficients import tabulate_coefficients
from riskbook.models.effect_summary import summarize_effects
from riskbook.models.equation_export import export_equation
from riskbook.models.equation_model import EquationModel
from riskbook.models.points import PointsCard
from riskbook.models.sampling import Sample
from riskbook.models.unadjusted import summarize_associations
from riskbook.plotting.associations import plot_associations
from riskbook.plotting.nomogram import plot_nomogram
from riskbook.reporting.sections.coefficients import format_coefficients, tabulate_coding
from riskbook.reporting.sections.equation import create_example_patient

PREDICTORS = ["age", "marker", "sex", "stage"]
LABELS = "{age: {name: Age, unit: years}, marker: Marker, sex: {name: Sex, levels: {0: female}}, stage: Stage}"
SURVIVAL = {"outcome": "status", "event": 1, "time": "years", "horizon": 5}
DESIGNS = {
    "logistic": {},
    "weighted_clustered": {"id": "cluster", "repeats": "all", "weights": "w"},
    "cox": SURVIVAL | {"non_event": "[0, 2]"},
    "cox_entry_weighted": SURVIVAL | {"non_event": "[0, 2]", "entry": "start", "weights": "w"},
    "fine_gray": SURVIVAL | {"competing": 2},
}
# The ratio and 95% limits for stage III versus I, which has missing values, and for sex, from R: glm, or coxph with
# Efron's ties (after finegray for a competing event). Weighted, clustered and Fine-Gray fits have a robust variance.
R_RATIOS = {
    "logistic": [2.74219, 1.58244, 4.75190, 1.01073, 0.67945, 1.50354],
    "weighted_clustered": [2.73380, 1.47048, 5.08247, 0.95820, 0.60037, 1.52928],
    "cox": [2.41878, 1.67153, 3.50007, 1.59119, 1.19564, 2.11759],
    "cox_entry_weighted": [2.29041, 1.55576, 3.37197, 1.57532, 1.15716, 2.14458],
    "fine_gray": [2.41693, 1.68081, 3.47544, 1.50003, 1.12898, 1.99303],
}


def simulate_table(row_count=400):
    generator = np.random.default_rng(5)
    age, sex = generator.integers(30, 80, row_count), generator.integers(2, size=row_count)
    marker, stage = generator.lognormal(size=row_count).round(2), generator.choice(3, row_count, p=[0.5, 0.3, 0.2])
    linear = 0.04 * (age - 55) + 0.6 * sex + 0.5 * stage + 0.5 * np.log(marker) - 1
    times = generator.exponential(size=(3, row_count)) / [[0.06], [0.2], [0.05]]
    times[1] /= np.exp(linear)
    years = times.min(axis=0).round(4) + 0.001
    return pd.DataFrame(
        {
            "patient": np.arange(row_count),
            "cluster": np.arange(row_count) // 2,
            "age": age,
            "marker": marker,
            "sex": sex,
            "stage": np.where(np.arange(row_count) % 9 == 0, None, np.array(["I", "II", "III"])[stage]),
            "y": (generator.random(row_count) < expit(linear)).astype(int),
            "status": times.argmin(axis=0),
            "years": years,
            "start": (np.minimum(years, 4) * generator.uniform(0, 0.5, row_count)).round(4),
            "w": generator.choice([1, 2, 4], row_count),
        }
    )


@pytest.fixture
def fit_design(study_directory):
    def fit_model(design, **options):
        keys = {"predictors": f"[{', '.join(PREDICTORS)}]", "labels": LABELS, "book": "model"} | DESIGNS[design]
        cohort = study_directory.load_cohort(simulate_table(), **keys)
        return cohort, Sample.from_cohort(cohort).fit_clone(EquationModel(keep=PREDICTORS, imputations=2, **options))

    return fit_model


@pytest.mark.parametrize("design", DESIGNS)
def test_unadjusted_ratios_match_r(fit_design, design):
    cohort, model = fit_design(design, reference={"sex": 0})
    ratios = summarize_associations(model, cohort)
    pd.testing.assert_frame_equal(ratios.iloc[:, :5], summarize_effects(model, cohort))
    rows = ratios.set_index("step").loc[["III versus I", "1 versus female"]]
    np.testing.assert_allclose(rows.filter(like="unadjusted").to_numpy().ravel(), R_RATIOS[design], rtol=1e-4)
    assert list(rows["n"]) == [355, 400]


def test_interaction_and_indicator_contrasts_equal_the_crude_odds_ratios(fit_design):
    cohort, model = fit_design("logistic", interactions=[("sex", "stage")], reference={"sex": 0})
    table, ratios = simulate_table(), summarize_associations(model, cohort).set_index("step")["unadjusted"]
    odds = table.groupby(["stage", "sex"])["y"].mean().pipe(lambda risk: risk / (1 - risk))
    assert ratios["III versus I, if Sex is female"] == pytest.approx(odds["III", 0] / odds["I", 0], rel=1e-3)

    cohort, model = fit_design("logistic", missing_data="indicator")
    ratios = summarize_associations(model, cohort)
    odds = table.fillna("none").groupby("stage")["y"].mean().pipe(lambda risk: risk / (1 - risk))
    row = ratios.set_index("step").loc["not recorded versus I"]
    assert row["unadjusted"] == pytest.approx(odds["none"] / odds["I"], rel=1e-3) and row["n"] == 400
    [axis] = plot_associations(ratios, "odds ratio").axes
    plotted = {line.get_label(): line.get_xdata() for line in axis.lines}
    np.testing.assert_array_equal([plotted["Unadjusted"], plotted["Adjusted"]], ratios[["unadjusted", "estimate"]].T)


def compute_risk_from_table(shown, values):
    """Compute a risk from the printed text alone. `values` has each label's number, level name, or None if missing."""
    variables, linear, survival = {"max": max, "ln": np.log}, 0.0, None
    for label, term, coefficient in shown.map(lambda text: text.replace("−", "-")).itertuples(index=False):
        is_missing = any(values.get(name, 0) is None for name in label.split(" × "))
        if label == "Baseline survival":
            survival = float(coefficient)
        elif is_missing or term == "not recorded":
            linear += float(coefficient) if is_missing and term == "not recorded" else 0
        elif definition := re.fullmatch(r"(x\d) = (.+), with the value limited to \[(.+), (.+)\]", term):
            name, formula, low, high = definition.groups()
            variables[name] = eval(formula, variables | {"value": np.clip(values[label], float(low), float(high))})
        elif isinstance(values.get(label), str):
            linear += float(coefficient) * (term.removesuffix(" (reference)") == values[label])
        else:
            formula = re.sub(r"\[(.+?): (.+?)\]", lambda match: str(values[match[1]] == match[2]), term or "1")
            linear += float(coefficient) * eval(formula.replace("³", "**3").replace("×", "*"), variables)
    return expit(linear) if survival is None else 1 - survival ** np.exp(linear)


@pytest.mark.parametrize("design, missing_data", [("logistic", "indicator"), ("fine_gray", "multiple_imputation")])
def test_coefficient_table_reproduces_the_worked_example(fit_design, design, missing_data):
    cohort, model = fit_design(design, missing_data=missing_data, interactions=[("age", "sex"), ("marker", "stage")])
    shown = format_coefficients(tabulate_coefficients(model, cohort))
    assert shown["Term"].str.contains("ln(value", regex=False).any()
    equation = export_equation(model.equation_, cohort, smoke_run=False, threshold=None, provenance=[], limits=[])
    others = cohort.predictors.head(30)
    patients = pd.concat(
        [create_example_patient(equation, cohort), others if design == "logistic" else others.dropna()]
    )
    for patient, expected in zip(patients.itertuples(), model.predict_risk(patients[PREDICTORS]), strict=True):
        values = {"Age (years)": patient.age, "Marker": patient.marker, "Sex": "1" if patient.sex else "female"}
        values["Stage"] = None if pd.isna(patient.stage) else patient.stage
        assert compute_risk_from_table(shown, values) == pytest.approx(expected, abs=1e-9)

    key = tabulate_coding(model, cohort, equation).set_index(["column", "value"])["meaning_or_unit"]
    assert key.to_dict() == {
        ("age", "a number"): "years",
        ("marker", "a number"): "[Author: unit of Marker]",
        ("sex", "0"): "female",
        ("sex", "1"): "[Author: meaning of code 1]",
        **{("stage", level): level for level in ("I", "II", "III")},
    }
    assert "[Author" not in equation.as_text()


@pytest.mark.parametrize("design", ["logistic", "fine_gray"])
def test_score_bands_cover_the_cohort_without_small_counts(fit_design, design):
    cohort, model = fit_design(design)
    card = Sample.from_cohort(cohort).fit_clone(PointsCard(model))
    bands, totals = tabulate_score_bands(card, cohort), pd.Series(card.compute_totals(cohort.predictors))
    assert len(bands) > 4 and bands["n"].sum() == 400
    for band in bands.itertuples():
        limits = list(map(int, band.score.split(" to ")))
        is_in_band = totals.between(limits[0], limits[-1]).to_numpy()
        assert (band.n, band.events) == (is_in_band.sum(), cohort.outcome[is_in_band].sum())
        assert not {band.events, band.n - band.events} & {1, 2, 3, 4}
        assert band.predicted == pytest.approx(card.predict_proba(cohort.predictors[is_in_band])[:, 1].mean())
    crude = bands["events"] / bands["n"]
    if design == "logistic":
        np.testing.assert_allclose(bands["observed"], crude)
    else:  # censoring makes the crude proportion too low
        assert (bands["observed"] >= crude - 1e-12).all() and bands["observed"].mean() > crude.mean() + 0.01


def test_nomogram_labels_both_ends_of_the_risk_and_of_every_curve(fit_design):
    cohort, model = fit_design("logistic", linear=["age", "marker"])
    [axis] = plot_nomogram(model, cohort, cohort.study).axes
    texts = {text.get_text() for text in axis.texts}
    assert min(text.get_fontsize() for text in axis.texts) >= 8
    age, marker = (model.effects_[name].term.shape for name in ("age", "marker"))
    assert {f"{limit:g}" for limit in (age.low, age.high, marker.low, marker.high)} <= texts
    extremes = {"age": [age.low, age.high], "marker": [marker.low, marker.high], "sex": [0, 1], "stage": ["I", "III"]}
    risks = [float(text[:-1]) / 100 for text in texts if text.endswith("%")]
    assert [min(risks), max(risks)] == pytest.approx(model.predict_risk(pd.DataFrame(extremes)), abs=1e-3)
