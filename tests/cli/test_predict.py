import os

import numpy as np
import openpyxl
import pandas as pd
import pytest

from riskbook.cli.predict import predict_to_file
from riskbook.errors import UserError


@pytest.fixture
def predict_table(stored_model_project, tmp_path):
    def run_predict(table, csv_options=None, **options):
        table.to_csv(tmp_path / "new.csv", index=False, **csv_options or {})
        predict_to_file(stored_model_project.run, tmp_path / "new.csv", tmp_path / "risks.csv", **options)
        return pd.read_csv(tmp_path / "risks.csv", keep_default_na=False)

    return run_predict


def test_output_has_the_fitted_risk_and_id_of_each_row(stored_model_project, predict_table):
    result = predict_table(stored_model_project.table)
    assert list(result) == ["patient", "risk", "decision", "prediction_set", "notes"]
    assert list(result["patient"]) == list(stored_model_project.table["patient"])
    np.testing.assert_allclose(result["risk"], stored_model_project.risks, atol=1e-9)
    assert (
        (result["decision"] == "event")
        == (stored_model_project.risks >= stored_model_project.model.description.rule.threshold)
    ).all()


def test_single_row_risk_is_invariant_to_column_order_and_spelling(stored_model_project, predict_table):
    for row in (0, 1, stored_model_project.table.isna().any(axis=1).idxmax()):
        patient = stored_model_project.table.iloc[[row], ::-1].drop(columns=["outcome", "patient"]).assign(extra="x")
        patient["=site"] = patient["=site"].str.upper() + " "
        result = predict_table(
            patient.rename(columns=lambda name: name.upper().replace("_", " ")),
            csv_options={"sep": ";", "decimal": ","},
        )
        assert result["risk"][0] == pytest.approx(stored_model_project.risks[row], abs=1e-9) and result["row"][0] == 2


def test_notes_flag_missing_unseen_out_of_range_and_ineligible_values(stored_model_project, predict_table):
    rows = stored_model_project.table.dropna().head(5).reset_index(drop=True)
    rows.loc[1, "dose"], rows.loc[2, "=site"], rows.loc[3, "dose"], rows.loc[4, "age"] = 999, "west", 50, 5
    assert list(predict_table(rows)["notes"]) == [
        "",
        "imputed: dose",
        "unseen level: =site (west)",
        "outside the training range: dose",
        "outside the training range: age; outside the study's eligibility: age",
    ]


def test_explanation_is_the_risk_difference_from_a_typical_value(stored_model_project, predict_table):
    patient = stored_model_project.table.iloc[[stored_model_project.risks.argmax()]]
    explained = predict_table(patient, explain=True).iloc[0]
    name, remainder = explained["reasons"].split("; ")[0].split(" = ")
    typical, points = remainder.split("(typically ")[1].removesuffix(" points").split("): ")
    reference_risk = predict_table(patient.assign(**{name: typical}))["risk"][0]
    assert float(points) > 1 and 100 * (explained["risk"] - reference_risk) == pytest.approx(float(points), abs=0.05)


@pytest.mark.parametrize(
    ("corrupt_rows", "message"),
    [
        (lambda rows: rows.rename(columns={"dose": "Dosage"}), "lacks 'dose'.*Did you mean 'Dosage'"),
        (lambda rows: rows.assign(dose=["1", "low", "2"]), "'dose' is numeric, but row 3 holds 'low'"),
        (lambda rows: rows.assign(dose=["1", "1,5", "2"]), "--decimal comma"),
        (lambda rows: rows.assign(patient=["a", "b", "Total"]), "looks like a summary"),
        (lambda rows: rows.rename(columns={"dose": "Dose"}).assign(DOSE=1), "lacks 'dose'"),
        (lambda rows: rows.head(0), "no rows"),
    ],
)
def test_invalid_input_raises_and_writes_nothing(stored_model_project, predict_table, tmp_path, corrupt_rows, message):
    with pytest.raises(UserError, match=message):
        predict_table(corrupt_rows(stored_model_project.table.head(3)))
    assert not (tmp_path / "risks.csv").exists()


def test_user_file_or_shareable_directory_as_output_raises(stored_model_project, predict_table, tmp_path):
    predict_table(stored_model_project.table).assign(my_notes="seen").to_csv(tmp_path / "annotated.csv", index=False)
    for name in ("new.csv", "annotated.csv"):
        with pytest.raises(UserError, match="exists and is not an unmodified output"):
            predict_to_file(stored_model_project.run, tmp_path / "new.csv", tmp_path / name)
    (tmp_path / "private").mkdir()
    (tmp_path / "paper.html").touch()
    with pytest.raises(UserError, match="among a run's shareable files"):
        predict_to_file(stored_model_project.run, tmp_path / "new.csv", tmp_path / "tables" / "risks.csv")


@pytest.mark.parametrize(("old", "new"), [("imputed: ", "rang her; imputed: "), (",non-event,", ",event,")])
def test_only_unmodified_predictions_are_overwritten(stored_model_project, predict_table, tmp_path, old, new):
    predict_table(stored_model_project.table)
    assert len(predict_table(stored_model_project.table.head(99))) == 99
    edited_text = (tmp_path / "risks.csv").read_text().replace(old, new, 1)
    (tmp_path / "risks.csv").write_text(edited_text)
    with pytest.raises(UserError, match="Choose another file"):
        predict_table(stored_model_project.table)
    assert (tmp_path / "risks.csv").read_text() == edited_text


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_output_file_has_owner_only_permissions(stored_model_project, predict_table, tmp_path):
    predict_table(stored_model_project.table.head(1))
    assert (tmp_path / "risks.csv").stat().st_mode & 0o077 == 0


def test_ids_are_written_as_text_in_excel(stored_model_project, tmp_path):
    ids = ["007", "=1+1", "{=A1}"]
    stored_model_project.table.head(3).assign(patient=ids).to_csv(tmp_path / "new.csv", index=False)
    predict_to_file(stored_model_project.run, tmp_path / "new.csv", tmp_path / "risks.xlsx")
    _, *rows = openpyxl.load_workbook(tmp_path / "risks.xlsx").active
    assert [(row[0].value, row[0].data_type) for row in rows] == [(text, "s") for text in ids]
    assert [row[1].value for row in rows] == pytest.approx(stored_model_project.risks[:3])
