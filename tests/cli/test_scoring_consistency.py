"""Generated studies, scored by the run's directory, the equation file, the calculator's code and `compare_with`."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit

from riskbook.config.study import load_study
from riskbook.datasets.loading import load_study_cohort
from riskbook.model_selection.existing_models import compute_comparator_risks
from riskbook.models.equation import read_equation
from riskbook.reporting.export.calculator import render_calculator

PATIENT_COUNT = 260
FEATURES = [
    *("recode", "rare_spelling", "numeric_recode", "missing_codes", "rare_level", "ordinal", "rare_binary"),
    *(
        "replaced_column",
        "chained_derive",
        "rare_level_in_formula",
        "derived_level",
        "replaced_text",
        "outlier",
        "corrected_number",
        "time",
    ),
]
MODEL_OPTIONS = ["interactions", "linear", "reference", "indicator", "weights", "entry", "horizons"]
REPEATS = ["none", "all", "merge"]
SEEDS = range(24)


def sample_features(generator):
    return {feature for feature in FEATURES if generator.random() < 0.5}


def simulate_table(generator, features):
    size = PATIENT_COUNT
    table = pd.DataFrame({"id": [f"MARKER-{index}" for index in range(size)], "age": generator.integers(40, 81, size)})
    table["crp"], table["kg"] = generator.lognormal(1, 1, size).round(1) + 0.1, generator.integers(55, 111, size)
    table["cm"], table["dose"] = generator.integers(150, 196, size), generator.integers(1, 41, size)
    levels = {
        "smoker": ["Y", "N", "No"],
        "site": ["north", "south", "west"],
        "stage": ["I", "II", "III"],
        "drug": ["on", "off"],
    }
    table = table.assign(**{name: generator.choice(values, size) for name, values in levels.items()})
    table["flag"] = generator.integers(2, size=size)
    linear_predictor = (
        (table["age"] - 60) / 15 + np.log(table["crp"]) / 2 + (table["smoker"] == "Y") + table["flag"] - 2
    )
    table["status"] = (generator.random(size) < expit(linear_predictor)) * 1
    table["years"] = (generator.exponential(np.where(table["status"], 3, 8)) + 0.01).round(2)
    table["weight"], table["entered"] = 1 + table.index % 3, (table["years"] * (table.index % 4) / 8).round(3)
    rare_values = {
        "rare_spelling": ("smoker", "MARKER pipe"),
        "rare_level": ("site", "MARKER island"),
        "rare_level_in_formula": ("drug", "MARKER trial"),
        "ordinal": ("stage", "IV"),
        "outlier": ("kg", 187),
    }
    for feature in (feature for feature in rare_values if feature in features):
        table.loc[generator.choice(size, generator.integers(1, 5), replace=False), rare_values[feature][0]] = (
            rare_values[feature][1]
        )
    if "rare_binary" in features:
        table["flag"] = (np.arange(size) < generator.integers(2, 9)) * 1
    if "missing_codes" in features:
        table["dose"] = table["dose"].mask(generator.random(size) < 0.1, 0)
        table["site"] = table["site"].mask(generator.random(size) < 0.1, "unknown")
        table["crp"] = table["crp"].mask(generator.random(size) < 0.1)
    return table


def build_study(features, repeats):
    study = {"data": "cohort.csv", "outcome": "status", "id": "id", "repeats": repeats, "recode": {}, "derive": {}}
    study["predictors"] = ["age", "crp", "dose", "smoker", "site", "stage", "flag", "kg"]
    if features & {"recode", "rare_spelling"}:
        study["recode"]["smoker"] = {
            "yes": ["Y", "MARKER pipe" if "rare_spelling" in features else "Yes"],
            "no": ["N", "No"],
        }
    if "numeric_recode" in features:
        study["recode"] |= {"dose": {30: [{"above": 30}], 5: [1, 2]}, "flag": {0: [1], 1: [0]}}
    if "missing_codes" in features:
        study["missing"] = {"dose": [0], "*": ["unknown"]}
    if "ordinal" in features:
        study["ordinal"] = {"stage": ["I", "II", "III", "IV"]}
    if repeats == "merge":
        study["exclude_rows"] = {"visit": ["late"]}
    if {"corrected_number", "outlier"} <= features:
        study["derive"]["kg"] = "87 if kg == 187 else kg"
    if "chained_derive" in features:
        study["derive"] |= {"crp_per_kg": "crp / kg", "cm": "cm / 100", "bmi": "kg / cm ** 2"}
        study["predictors"][-1:] = ["bmi", "crp_per_kg"]
    if "replaced_column" in features:
        study["derive"]["crp"] = "log(crp)"
    if "rare_level_in_formula" in features:
        study["derive"]["age"] = 'age + 7 if drug == "MARKER trial" else age'
    if "derived_level" in features:
        study["derive"]["band"] = '"high" if dose > 20 and site != "north" else "low"'
        study["predictors"].append("band")
    if "replaced_text" in features and "rare_level_in_formula" not in features:
        study["derive"]["drug"] = 'drug == "on"'
        study["predictors"].append("drug")
    return study | ({"time": "years", "horizon": 4} if "time" in features else {})


def sample_model_options(seed):
    generator = np.random.default_rng([seed, 1])
    return {option for option in MODEL_OPTIONS if generator.random() < 0.5}


def add_model_options(study, seed):
    keys = {
        "interactions": {"interactions": [["age", "smoker"], ["dose", "crp"], ["site", "stage"]]},
        "linear": {"linear": ["age", "crp"]},
        "reference": {"reference": {"site": "west", "age": 50}},
        "indicator": {"settings": {"missing_data": "indicator"}},
        "weights": {"weights": "weight"},
        "entry": {"entry": "entered"} if "time" in study else {},
        "horizons": {"horizon": [4, 2, 6]} if "time" in study else {},
    }
    return study | {key: value for option in sample_model_options(seed) for key, value in keys[option].items()}


@pytest.fixture(scope="module", params=SEEDS)
def generated_study(request, tmp_path_factory, store_equation):
    generator, directory = np.random.default_rng(request.param), tmp_path_factory.mktemp("generated")
    features = sample_features(generator)
    table, repeats = simulate_table(generator, features), REPEATS[request.param % 3]
    rows = table
    if repeats == "all":  # the patients with rare values have the most rows
        is_rare = table.astype(str).drop(columns="id").stack().str.contains("MARKER|^187$").groupby(level=0).any()
        rows = table.loc[table.index.repeat(np.where(is_rare, 6, 1 + table.index % 2))]
    elif repeats == "merge":  # if the excluded visit were merged, its values would replace missing ones
        visits = [
            table.drop(columns=["status", "crp"]),
            table[["id"]].assign(crp=40, dose=9),
            table[["id", "status", "crp"]],
        ]
        rows = pd.concat(visit.assign(visit=name) for visit, name in zip(visits, ["first", "late", "lab"], strict=True))
    rows.to_csv(directory / "cohort.csv", index=False)
    study = add_model_options(build_study(features, repeats), request.param)
    (directory / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    stored = store_equation(directory)
    vars(stored).update(directory=directory, study=study, table=table, features=features, generator=generator)
    return stored


def assert_equal_or_no_risk(actual, expected, min_scored_proportion):
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    is_scored = ~np.isnan(actual)
    assert is_scored.mean() >= min_scored_proportion
    np.testing.assert_allclose(actual[is_scored], expected[is_scored], atol=1e-6, rtol=0)


def build_calculator_inputs(row, equation, study):
    """Return the calculator inputs for `row`, with levels recoded. Return None if a level is not among the options."""
    inputs = {}
    for name in equation.inputs:
        predictor = equation.predictors[name].raw or equation.predictors[name]
        text = "" if pd.isna(row[name]) or row[name] == "unknown" else str(row[name])
        if predictor.levels:
            rule = study["recode"].get(name, {})
            text = next((str(new) for new, old in rule.items() if text in map(str, old)), text)
            if text and text not in predictor.levels:
                return None
        inputs[name] = text or np.nan
    return inputs


def test_seeds_cover_every_pair_of_study_options():
    covered_pairs = set()
    for seed in SEEDS:
        features = sample_features(np.random.default_rng(seed))
        covered_pairs.update(combinations([*((name, name in features) for name in FEATURES), REPEATS[seed % 3]], 2))
    feature_pair_count = len(list(combinations(FEATURES, 2)))
    assert len(covered_pairs) == 4 * feature_pair_count + 2 * len(FEATURES) * len(REPEATS)
    option_pairs = {pair for seed in SEEDS for pair in combinations(sorted(sample_model_options(seed)), 2)}
    assert len(option_pairs) == len(list(combinations(MODEL_OPTIONS, 2)))


@pytest.mark.slow
def test_every_scoring_path_reproduces_the_fitted_risks(generated_study, read_predictions):
    directory = generated_study.directory
    assert_equal_or_no_risk(
        read_predictions(directory / "run", directory / "cohort.csv")["risk"], generated_study.risks, 1
    )
    file_predictions = read_predictions(directory / "equation.yaml", directory / "cohort.csv")
    assert_equal_or_no_risk(file_predictions["risk"], generated_study.risks, 0.8)
    assert (
        file_predictions.loc[file_predictions["risk"].isna(), "notes"]
        .str.startswith("no risk, since the model cannot score")
        .all()
    )
    minimal_study = {
        key: generated_study.study[key]
        for key in ("data", "outcome", "id", "repeats", "exclude_rows", "time", "horizon")
        if key in generated_study.study
    }
    for keys in (generated_study.study, minimal_study | {"predictors": ["cm"]}):
        (directory / "comparison.yaml").write_text(
            yaml.safe_dump(keys | {"compare_with": ["equation.yaml"]}, sort_keys=False)
        )
        study = load_study(directory / "comparison.yaml")
        assert_equal_or_no_risk(
            compute_comparator_risks(load_study_cohort(study), study).iloc[:, 0], generated_study.risks, 0.8
        )


@pytest.mark.slow
def test_scoring_paths_agree_on_new_patients(generated_study, read_predictions, load_calculator):
    directory, table = generated_study.directory, simulate_table(generated_study.generator, generated_study.features)
    for row, (name, value) in enumerate(
        [("site", "east"), ("smoker", "ex"), ("drug", "paused"), ("flag", 2), ("age", 999)]
    ):
        table.loc[row, name] = value
    for offset, name in enumerate(["age", "crp", "kg", "smoker", "site", "stage", "drug"], start=5):
        table[name] = table[name].astype(object).mask(table.index == offset)
    for name in ["age", "dose", "site"]:  # any pattern, in which correlated terms are missing together
        table[name] = table[name].mask((table.index > 20) & (generated_study.generator.random(len(table)) < 0.15))
    table.to_csv(directory / "new.csv", index=False)
    expected, from_file = (
        read_predictions(directory / path, directory / "new.csv").filter(regex="^risk")
        for path in ("run", "equation.yaml")
    )
    assert expected.notna().mean().min() > 0.97
    assert not ((expected["risk_low"] > expected["risk"]) | (expected["risk_high"] < expected["risk"])).any()
    assess_patient = load_calculator(render_calculator(read_equation(directory / "equation.yaml")))
    patients = [
        build_calculator_inputs(row, generated_study.equation, generated_study.study)
        for row in table.to_dict("records")
    ]
    results = pd.json_normalize([assess_patient(inputs) if inputs else {} for inputs in patients], max_level=1)
    calculated = results.rename(columns={"interval.low": "risk_low", "interval.high": "risk_high"})
    if generated_study.equation.risk_at:
        calculated["risk_at_2"], calculated["risk_at_6"] = (results["horizonRisks"].str[index] for index in (0, 2))
        assert not ((expected["risk_at_2"] > expected["risk"]) | (expected["risk_at_6"] < expected["risk"])).any()
    for column in expected:
        assert_equal_or_no_risk(from_file[column], expected[column], 0.9)
        assert_equal_or_no_risk(calculated[column], expected[column], 0.85)


@pytest.mark.slow
def test_every_exported_limit_and_level_has_at_least_five_patients(generated_study):
    cohort, equation = generated_study.cohort, generated_study.equation
    assert "MARKER" not in equation.as_text() + render_calculator(equation)
    columns = cohort.predictors.join(cohort.sources)

    def count_patients(rows):
        return len(set(cohort.patient[np.asarray(rows)]))

    for name, low, high in re.findall(r"min\(max\((\w+), (\S+)\), ([^)]+)\)", " ".join(equation.terms.values())):
        assert min(count_patients(columns[name] <= float(low)), count_patients(columns[name] >= float(high))) >= 5
    for name, predictor in equation.all_predictors.items():
        for level in (level for level in predictor.levels if level not in predictor.joined):
            assert count_patients(columns[name] == (float(level) if columns[name].dtype == float else level)) >= 5
    assert equation.predictors["kg"].range[1] <= 115 and "187" not in str(equation.study)
