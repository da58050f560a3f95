"""Input validation of new tables, through both `predict` and `validate`."""

import json
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook.cli.predict import predict_to_file
from riskbook.cli.validate import run_validation
from riskbook.errors import UserError
from riskbook.model_selection.external_validation import read_external_cohort

STUDY = """
data: cohort.csv
outcome: died
id: patient
predictors: [age, diabetes, bilirubin, grams, sex, gene, nodes, bmi, carrier, smokes]
recode: {sex: {female: [F, woman], male: [M, man]}}
derive: {bmi: kg / (cm / 100) ** 2, carrier: gene != "aa", smokes: tobacco == "yes"}
"""


def simulate_table(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"patient": [f"P{row}" for row in range(rows)], "age": rng.integers(30, 86, rows)}
        | {"diabetes": (rng.random(rows) < 0.1) * 1, "bilirubin": rng.lognormal(0, 1.4, rows).round(1) + 0.1}
        | {"grams": rng.integers(700, 4500, rows), "sex": rng.choice(["F", "M", "woman"], rows)}
        | {
            "gene": rng.choice(["AA", "Aa", "aa"], rows),
            "kg": rng.integers(50, 110, rows),
            "cm": rng.integers(150, 195, rows),
        }
    )
    table["tobacco"] = rng.choice(["yes", "no"], rows)
    table["died"] = (rng.random(rows) < expit((table["age"] - 70) / 12 + table["diabetes"])) * 1
    # Nodes are counted more often in those who will die.
    return table.assign(
        nodes=np.where(rng.random(rows) < 0.35 + 0.4 * table["died"], rng.integers(30, size=rows), np.nan)
    )


@pytest.fixture(scope="module")
def fitted_run(tmp_path_factory, store_model):
    directory = tmp_path_factory.mktemp("made")
    simulate_table(500, 0).to_csv(directory / "cohort.csv", index=False)
    (directory / "study.yaml").write_text(STUDY)
    model, risks = store_model(directory)
    return SimpleNamespace(run=directory / "run", model=model, risks=risks, directory=directory)


@pytest.fixture
def score(fitted_run, tmp_path):
    def score_table(table, keys=None, run=fitted_run.run, **options):
        (tmp_path / "new.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        (tmp_path / "new.yaml").write_text(f"data: new.csv\n{keys}\n")
        predict_to_file(run, tmp_path / ("new.yaml" if keys else "new.csv"), tmp_path / "risks.csv", **options)
        return pd.read_csv(tmp_path / "risks.csv", dtype={"notes": "str"}).fillna({"notes": ""})

    return score_table


def test_recode_and_derive_match_development_for_any_row_count(fitted_run, score):
    table, expected = simulate_table(500, 0), fitted_run.risks
    np.testing.assert_allclose(score(table)["risk"], expected, atol=1e-9)
    np.testing.assert_allclose(
        read_external_cohort(fitted_run.directory / "cohort.csv", fitted_run.model, {}).scores["risk"],
        expected,
        atol=1e-9,
    )
    for row in table.drop_duplicates("gene").index:
        assert score(table.loc[[row]])["risk"][0] == pytest.approx(expected[row], abs=1e-9)
    ready = table.assign(bmi=table.pop("kg") / (table.pop("cm") / 100) ** 2)
    np.testing.assert_allclose(score(ready)["risk"], expected, atol=1e-9)
    with pytest.raises(UserError, match="lacks 'kg', 'cm'"):
        score(table)


DISTORTIONS = {
    "diabetes": (lambda values: values + 1, "recode: {diabetes: {0: 1, 1: 2}}"),
    "age": (lambda values: values * 12, "derive: {age: age / 12}"),
    "bilirubin": (lambda values: values * 8, "derive: {bilirubin: bilirubin / 8}"),
    "cm": (lambda values: values / 100, "derive: {cm: cm * 100}"),
    "tobacco": (lambda values: values.str[0], "recode: {tobacco: {yes: y, no: n}}"),
    "sex": (lambda values: values.replace("M", "Herr"), "recode: {sex: {female: [F, woman], male: Herr}}"),
}


@pytest.mark.parametrize("name", DISTORTIONS)
@pytest.mark.slow
def test_inconsistent_column_raises_in_both_commands_until_fixed(fitted_run, score, tmp_path, name):
    table, (distort, fix) = simulate_table(150, 1), DISTORTIONS[name]
    distorted = table.assign(**{name: distort(table[name])})
    message = rf"(?s)^'{name}' .*--accept {name}.*{fix.split('{')[0]}.{name}"
    with pytest.raises(UserError, match=message):
        score(distorted)
    with pytest.raises(UserError, match=message):
        run_validation(fitted_run.run, tmp_path / "new.csv", tmp_path / "out")
    assert not (tmp_path / "risks.csv").exists() and not (tmp_path / "out").exists()
    assert score(distorted, accepted=[name])["risk"].notna().all()
    fixed = score(distorted, fix)["risk"]
    np.testing.assert_allclose(
        read_external_cohort(tmp_path / "new.yaml", fitted_run.model, {}).scores["risk"], fixed, atol=1e-9
    )
    np.testing.assert_allclose(fixed, score(table)["risk"], atol=1e-3)


def test_rare_missing_codes_are_masked_and_frequent_ones_raise(score):
    table = simulate_table(100, 2)
    few, many = (table.assign(age=table["age"].mask(table.index < rows, 999)) for rows in (2, 25))
    blank = score(table.assign(age=table["age"].mask(table.index < 25)))["risk"]
    assert "taken as a code for unknown: age" in score(few)["notes"][0] and score(few)["risk"][0] == blank[0]
    with pytest.raises(UserError, match=r"(?s)'age' is 999 in 25 of 100 rows.*missing: \{age: \[999\]\}"):
        score(many)
    assert list(score(many, "missing: [999]")["risk"]) == list(blank)


def test_frequent_in_range_codes_and_non_numeric_text_raise(score):
    table = simulate_table(100, 2)
    with pytest.raises(UserError, match="'grams' is 9999 in 20 of 100"):
        score(table.assign(grams=table["grams"].mask(table.index < 20, 9999)))
    with pytest.raises(UserError, match="'grams' is 777 in 20 of 100"):
        score(table.assign(grams=table["grams"].mask(table.index < 20, 777)))
    with pytest.raises(UserError, match=r"(?s)'diabetes' is numeric.*recode: \{diabetes"):
        score(table.assign(diabetes=np.where(table["diabetes"], "yes", "no")))


def test_missing_code_in_source_masks_derived_column(score):
    table = simulate_table(100, 2)
    coded, blank = (score(table.assign(kg=table["kg"].mask(table.index == 0, value))) for value in (999, np.nan))
    assert coded["risk"][0] == blank["risk"][0] and "code for unknown: kg" in coded["notes"][0]


def test_single_row_raises_only_for_implausible_value(score):
    row = simulate_table(500, 0).dropna().head(1)
    assert (
        score(row.assign(age=97, sex="other"))["notes"][0]
        == "unseen level: sex (other); outside the training range: age"
    )
    for name, value in [("diabetes", 2), ("age", 700), ("grams", 3.2)]:
        with pytest.raises(UserError, match=f"^'{name}'"):
            score(row.assign(**{name: value}))


@pytest.mark.slow
def test_samples_from_the_same_population_pass_validation(score):
    for seed, rows in enumerate([1, 2, 3, 5, 8, 13, 21, 55, 300] * 2, start=10):
        assert score(simulate_table(rows, seed))["risk"].count() == rows


def test_mostly_missing_row_gets_a_note_and_no_risk(fitted_run, score, tmp_path):
    text = (
        simulate_table(120, 3).to_csv(index=False)
        + "P900"
        + "," * 11
        + "\nP901,50,0"
        + "," * 8
        + "1,\nWeights are in kg\n"
    )
    result = score(text, explain=True)
    assert list(result["patient"][-3:]) == ["P900", "P901", "Weights are in kg"] and result["risk"].count() == 120
    assert result[["risk", "decision", "prediction_set", "reasons"]][-3:].isna().all(axis=None)
    assert result["notes"][-3:].str.contains("most predictors are blank").all()
    assert [rows for _, rows in read_external_cohort(tmp_path / "new.csv", fitted_run.model, {}).flow] == [
        123,
        121,
        121,
        121,
        120,
    ]
    assert score("\n".join(text.splitlines()[::121]))["risk"].isna().all()


def test_ambiguous_number_is_parsed_independently_of_other_rows(score):
    table = simulate_table(3, 4).assign(grams=[3250, 900, 1100], bilirubin=[2, 1.5, 1.125], nodes=3)
    expected = score(table)["risk"]
    header, *rows = (
        table.astype(object)
        .assign(grams=["3.250", "900", "1.100"], bilirubin=["2", "1.5", "1,125"])
        .to_csv(index=False, sep="\t")
        .splitlines()
    )
    for subset in ([0], [0, 1], [1, 0]):
        assert list(score("\n".join([header, *(rows[row] for row in subset)]))["risk"]) == list(expected[subset])
    assert score("\n".join([header, rows[2]]), options={"decimal": "comma"})["risk"][0] == expected[2]


@pytest.mark.slow
def test_missingness_shift_with_indicators_raises_in_predict_and_is_recalibrated_by_validate(
    fitted_run, store_model, score, tmp_path
):
    complete = simulate_table(400, 5).fillna({"nodes": 10})
    assert score(complete)["risk"].mean() == pytest.approx(complete["died"].mean(), abs=0.05)  # with imputation
    for name in ("cohort.csv", "study.yaml"):
        (tmp_path / name).write_bytes((fitted_run.directory / name).read_bytes())
    store_model(tmp_path, missing_data="indicator")
    score = partial(score, run=tmp_path / "run")
    with pytest.raises(
        UserError, match=r"'nodes' is missing in 0% of these rows, against 5.% .*carried risk.*--accept"
    ):
        score(complete)
    run_validation(tmp_path / "run", tmp_path / "new.csv", tmp_path / "out")
    assert "'nodes' is missing in 0%" in json.loads((tmp_path / "out" / "summary.json").read_text())["warnings"][0]
    assert score(complete, accepted=["nodes"])["risk"].mean() > complete["died"].mean() + 0.08
    assert score(complete, run=tmp_path / "out")["risk"].mean() == pytest.approx(complete["died"].mean(), abs=0.01)
    assert score(simulate_table(400, 5).assign(grams=np.nan))["risk"].notna().all()


def test_predict_and_validate_merge_long_format_tables(tmp_path, store_model, score):
    def convert_to_long_format(table):
        later = table[["patient", "died", "kg"]].assign(kg=70, visit="later")
        return pd.concat(
            [table.drop(columns="died").assign(visit="first"), later, later.assign(visit="extra", nodes=5)]
        )

    convert_to_long_format(simulate_table(200, 0)).to_csv(tmp_path / "cohort.csv", index=False)
    (tmp_path / "study.yaml").write_text(STUDY + "repeats: merge\nexclude_rows: {visit: [extra], kg: {above: 200}}\n")
    (model, _), table = store_model(tmp_path), simulate_table(60, 1)
    flat = score(table, run=tmp_path / "run")
    only_extra = convert_to_long_format(simulate_table(61, 1)).query("visit == 'extra'").tail(1)
    merged = score(pd.concat([convert_to_long_format(table), only_extra]), run=tmp_path / "run")
    pd.testing.assert_frame_equal(merged[:60], flat)
    assert list(merged["patient"][60:]) == ["P60"] and np.isnan(merged["risk"][60])
    np.testing.assert_allclose(
        read_external_cohort(tmp_path / "new.csv", model, {}).scores["risk"], flat["risk"], atol=1e-9
    )
    assert score(convert_to_long_format(table.head(1)), run=tmp_path / "run")["risk"].tolist() == [flat["risk"][0]]
