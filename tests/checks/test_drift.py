"""Level and unit checks on tables that an equation file scores."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from riskbook.config.study import load_study
from riskbook.datasets.loading import load_cohort
from riskbook.errors import UserError
from riskbook.formula.parser import parse_formula
from riskbook.formula.rewriting import format_formula
from riskbook.model_selection.existing_models import compute_comparator_risks
from riskbook.reporting.export.calculator import render_calculator

SEX_EQUATION = 'predictors: [age, sex]\nrisk: age / 1000 + 0.1 * (sex == "male")\n'


@pytest.fixture
def score(tmp_path, read_predictions):
    def score_table(equation, table, keys="", **options):
        if equation:
            (tmp_path / "equation.yaml").write_text(equation)
        (tmp_path / "new.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        (tmp_path / "new.yaml").write_text(f"data: new.csv\n{keys}")
        return read_predictions(tmp_path / "equation.yaml", tmp_path / ("new.yaml" if keys else "new.csv"), **options)

    return score_table


@pytest.fixture
def develop(tmp_path, store_equation, generator):
    table = pd.DataFrame({"id": [f"P{row}" for row in range(400)], "crp": generator.lognormal(1, 1, 400).round(2)})
    table["site"], table["age"] = generator.choice(list("abc"), 400), generator.integers(40, 80, 400)
    table["y"] = (generator.random(400) < expit(np.log(table["crp"]) + (table["site"] == "b") - 2)) * 1
    table.to_csv(tmp_path / "cohort.csv", index=False)

    def develop_model(keys):
        (tmp_path / "study.yaml").write_text(f"data: cohort.csv\noutcome: y\nid: id\n{keys}\n")
        return table, store_equation(tmp_path)

    return develop_model


@pytest.mark.parametrize("values", [["M", "F"], ["M"], ["1", "2"], ["0"], ["Herr", "Frau"], ["male", "female", "m"]])
def test_a_level_that_a_formula_cannot_match_is_an_error(score, values):
    with pytest.raises(UserError, match=r"(?s)'sex' holds.*compares it with 'male'.*recode"):
        score(SEX_EQUATION, pd.DataFrame({"age": 50, "sex": values}))


def test_unlisted_reference_level_is_accepted(score):
    assert list(score(SEX_EQUATION, "age,sex\n50,female\n")["risk"]) == [0.05]
    assert list(score(SEX_EQUATION, "age,sex\n50,M\n50,F\n", "recode: {sex: {male: [M]}}")["risk"]) == [0.15, 0.05]
    stages = score('predictors: [stage]\nrisk: 0.1 + 0.1 * (stage == "III")\n', "stage\nI\nII\nIII\n")
    assert list(stages["risk"]) == [0.1, 0.1, 0.2]


@pytest.mark.parametrize(("levels", "test"), [("[a, b]", '== "b"'), ("[1, 3]", "== 3")])
def test_user_equation_gives_no_risk_for_unlisted_level(score, levels, test):
    equation = f"predictors: {{x: {{levels: {levels}}}}}\nrisk: 0.3 if missing(x) else 0.1 + 0.1 * (x {test})\n"
    result = score(equation, f"id,x\n1,{levels[1]}\n2,{levels[4]}\n3,2\n")
    assert list(result["risk"].fillna(-1)) == [0.1, 0.2, -1] and result["notes"][2].startswith("no risk")


@pytest.mark.parametrize("keys", ["predictors: [crp, site]", "predictors: [crp, at_b]\nderive: {at_b: site == 'b'}"])
def test_fitted_equation_treats_unseen_level_as_missing(develop, score, read_predictions, tmp_path, keys):
    develop(keys)
    by_file = score("", "crp,site\n3,a\n3,b\n3,c\n3,\n3,new\n")
    for result in (by_file, read_predictions(tmp_path / "run", tmp_path / "new.csv")):
        assert result["risk"][4] == result["risk"][3] and result["risk"][4] not in list(result["risk"][:3])
        assert "unseen level: site (new)" in result["notes"][4]


@pytest.mark.parametrize("braces", ["{typical: 1}", "{typical: 1, range: [0, 200]}"])
def test_median_far_from_typical_raises(score, generator, braces):
    equation = f"predictors: {{creatinine: {braces}}}\nrisk: logistic(log(creatinine))\n"
    table = pd.DataFrame({"creatinine": generator.lognormal(0, 0.4, 40)})
    assert score(equation, table * 1.8)["risk"].notna().all()
    with pytest.raises(UserError, match=r"'creatinine' has a median of .* against 1 "):
        score(equation, table * 88.4)


def test_frequent_in_range_value_is_not_a_missing_code(score):
    equation = "predictors: {saturation: {range: [70, 100]}}\nrisk: 1 - saturation / 100\n"
    assert score(equation, pd.DataFrame({"saturation": [98, 99, 95] * 10}))["risk"].notna().all()
    with pytest.raises(UserError, match="is 999 in 10 of 30 rows"):
        score(equation, pd.DataFrame({"saturation": [98, 999, 95] * 10}))


def test_unit_mismatch_raises(score):
    equation = "predictors: {x: {unit: µmol/L}}\nrisk: x / 1000\n"
    assert score(equation, "x\n80\n", "labels: {x: {unit: umol/l}}")["risk"][0] == 0.08
    with pytest.raises(UserError, match="labelled as mg/dL"):
        score(equation, "x\n1\n", "labels: {x: {unit: mg/dL}}")


def test_a_table_of_one_column_is_scored(score):
    equation = "predictors: [marker]\nrisk: marker / 10\n"
    assert list(score(equation, "marker\n1\n2.5\n")["risk"]) == [0.1, 0.25]
    assert list(score(equation, "Marker\r\n1\r\n2,5\r\n")["risk"]) == [0.1, 0.25]
    with pytest.raises(UserError, match="only one column"):
        score(equation, "id marker\n1 2\n")


def test_a_replaced_column_is_checked_before_its_formula(develop, score):
    table, stored = develop("predictors: [crp, age, site]\nderive: {crp: log(crp)}")
    coded, blank = (score("", table.assign(crp=table["crp"].mask(table.index == 0, value))) for value in (9999, np.nan))
    assert coded["risk"][0] == blank["risk"][0]
    with pytest.raises(UserError, match=r"(?s)--accept crp\..*derive: \{crp: log\(crp \* FACTOR\)\}"):
        score("", table.assign(crp=table["crp"] * 100))
    converted = score("", table.assign(crp=table["crp"] * 100), "derive: {crp: log(crp / 100)}")
    np.testing.assert_allclose(converted["risk"], stored.risks, atol=1e-9)


def test_a_replaced_column_needs_all_its_sources(develop, score):
    table, _ = develop("predictors: [crp]\nderive: {crp: crp / 2 if site == 'a' else crp}")
    with pytest.raises(UserError, match="lacks 'site'"):
        score("", table.drop(columns="site"))


def test_formula_with_patient_id_is_redacted_and_required(develop, score):
    table, stored = develop("predictors: [crp, age]\nderive: {age: 71 if id == 'P17' else age}")
    assert "P17" not in stored.equation.as_text()
    with pytest.raises(UserError, match=r"changed 'age' by a formula.*--accept age"):
        score("", table)
    corrected = table.assign(age=table["age"].mask(table["id"] == "P17", 71))
    np.testing.assert_allclose(score("", corrected, accepted=["age"])["risk"], stored.risks, atol=1e-9)


def test_equation_file_omits_rare_outcome_values_and_codes(tmp_path, develop, store_equation, score):
    table, _ = develop("predictors: [crp, age]")
    table["y"], table.loc[5, "crp"] = table["y"].map({0: "alive", 1: "dead"}).mask(table.index == 0, "MARKER"), 4242.5
    table.to_csv(tmp_path / "cohort.csv", index=False)
    keys = "predictors: [crp, age]\nevent: [dead, MARKER]\nmissing: {crp: [4242.5]}\n"
    (tmp_path / "study.yaml").write_text(f"data: cohort.csv\noutcome: y\n{keys}")
    text = store_equation(tmp_path).equation.as_text()
    assert "MARKER" not in text and "4242.5" not in text and np.isnan(score("", table)["risk"][5])


def test_the_file_and_the_calculator_keep_eligibility_and_a_positive_range(develop, score, load_calculator):
    _, stored = develop("predictors: [crp, age]\nexclude_rows: {age: {below: 42}}")
    notes = score("", "crp,age\n3,41\n0,60\n")["notes"]
    assert "eligibility: age" in notes[0] and "outside the training range: crp" in notes[1]
    readings = load_calculator(render_calculator(stored.equation))({"crp": "0", "age": "41"})["readings"]
    assert "below 42" in readings["age"]["warning"] and "outside the range" in readings["crp"]["warning"]


def test_compare_with_applies_an_equations_own_rules_to_the_raw_table(develop, score, tmp_path):
    table, _ = develop("predictors: [age]")
    rules = "study: {recode: {site: {a: [a, c]}}, missing: {age: [40]}, derive: {crp: sqrt(crp)}}\n"
    equation = (
        rules + 'predictors: {site: {levels: [a, b]}, age: , crp: }\nrisk: (crp + age + 9 * (site == "a")) / 200\n'
    )
    expected = score(equation, table)["risk"]
    keys = "predictors: all\nrecode: {site: {x: [c]}}\nderive: {crp: log(crp)}\ncompare_with: equation.yaml\n"
    (tmp_path / "study.yaml").write_text(f"data: cohort.csv\noutcome: y\nid: id\n{keys}")
    study = load_study(tmp_path)
    assert 0 < expected.isna().sum() < 30
    np.testing.assert_allclose(compute_comparator_risks(load_cohort(study), study).iloc[:, 0], expected, atol=1e-9)


def extend_formula(parts):
    operators = st.sampled_from(["+", "-", "*", "/", "**", "<", "==", "and", "or", "if x else"])
    wrappers = st.sampled_from(["-({})", "not ({})", "log({})", "min(1, {})"])
    return st.builds("({}) {} ({})".format, parts, operators, parts) | st.builds(str.format, wrappers, parts)


@given(st.recursive(st.sampled_from(["2.5", "a", "`b c`", 's == "x ""y"', "1 < a <= 3"]), extend_formula, max_leaves=6))
def test_a_printed_formula_parses_to_the_same_tree(text):
    assert parse_formula(format_formula(parse_formula(text))) == parse_formula(text)
