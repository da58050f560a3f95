from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from riskbook.cli.init import draft_study_file
from riskbook.config.study import load_study
from riskbook.datasets.loading import load_cohort
from riskbook.errors import UserError

SOURCE_DIRECTORY = Path(__file__).parents[3] / "shared" / "cohorts" / "sources"


@pytest.fixture
def table():
    rng, row_count = np.random.default_rng(0), 200
    y = rng.integers(2, size=row_count)
    return pd.DataFrame(
        {
            "noise": rng.random(row_count),
            "strong": rng.normal(y).round(2),
            "ward": rng.integers(1, 5, row_count),
            "y": y,
        }
    )


def write_draft(directory, table, outcome="y", csv_options=None, **options):
    table.to_csv(directory / "t.csv", index=False, **csv_options or {})
    draft_study_file(directory / "t.csv", outcome, None, **options)
    return directory / "study.yaml"


def edit_and_load(path, *replacements):
    text = path.read_text(encoding="utf-8")
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text, encoding="utf-8")
    return load_cohort(load_study(path))


def test_draft_loads_unedited_and_excludes_dates_and_leaking_columns(tmp_path, table):
    table = table.assign(
        **{"Patient ID": [f"MARKER{n // 2}" for n in range(200)]},
        seen=pd.date_range("2020-01-01", periods=200),
        treated=table["y"] * 3,
        note=["MARKER"] + [""] * 199,
    )
    path = write_draft(tmp_path, table)
    study = load_study(path)
    assert (study.id, study.repeats, study.predictors[0]) == ("Patient ID", "all", "strong")
    assert set(load_cohort(study).predictors) == {"strong", "noise", "ward", "note"}
    assert "MARKER" not in path.read_text()


def test_draft_suggests_categorical_columns_and_missing_value_codes(tmp_path, table):
    table.loc[:3, "strong"] = 999
    cohort = edit_and_load(write_draft(tmp_path, table), ("# - ward", "- ward"), ("# strong: [999]", "strong: [999]"))
    assert list(cohort.predictors["ward"].cat.categories) == ["1", "2", "3", "4"]
    assert cohort.predictors["strong"].isna().sum() == 4


def test_ambiguous_event_must_be_specified(tmp_path, table, capsys):
    path = write_draft(tmp_path, table.assign(y=2 - table["y"]))
    assert "Fill in `event`" in capsys.readouterr().out
    with pytest.raises(UserError, match="does not name the event"):
        edit_and_load(path)
    np.testing.assert_array_equal(edit_and_load(path, ("event: ", "event: 1")).outcome, table["y"])


def test_column_names_with_yaml_syntax_round_trip(tmp_path, table):
    names = ["a: b", "#1", "null", "[x]", "=1+1", "<b>", "it's", "Yaş", "- a", "*", "two\nlines", "1.0", "? x"]
    path = write_draft(tmp_path, table.assign(**dict.fromkeys(names, table["ward"])))
    cohort = edit_and_load(path, ("  # - ", "  - "))
    assert set(cohort.predictors.select_dtypes("category")) == {"ward", *(n.replace("\n", " ") for n in names)}


@pytest.mark.parametrize("outcome", ["4", "last", "column_4"])
def test_headerless_file_accepts_outcome_by_position(tmp_path, table, outcome):
    cohort = edit_and_load(write_draft(tmp_path, table, outcome, csv_options={"header": False}))
    np.testing.assert_array_equal(cohort.outcome, table["y"])


def test_headerless_file_accepts_column_names_in_the_draft(tmp_path, table):
    cohort = edit_and_load(write_draft(tmp_path, table, csv_options={"header": False}), ("- column_4", "- y"))
    np.testing.assert_array_equal(cohort.outcome, table["y"])


def test_reader_options_are_suggested_and_saved(tmp_path, table):
    csv_options = {"encoding": "utf-16", "sep": "\t"}
    with pytest.raises(UserError, match=r"--encoding utf-16$"):
        write_draft(tmp_path, table, csv_options=csv_options)
    path = write_draft(
        tmp_path,
        table,
        csv_options=csv_options,
        reader_options={"encoding": "utf-16", "separator": "\t", "header": "1"},
    )
    assert len(edit_and_load(path).outcome) == 200


def test_variable_labels_are_copied_to_the_draft(tmp_path, table):
    pyreadstat.write_sav(table, tmp_path / "t.sav", column_labels={"strong": "Marker: serum"})
    draft_study_file(tmp_path / "t.sav", "y", tmp_path / "out")
    assert edit_and_load(tmp_path / "out" / "study.yaml").get_label("strong") == "Marker: serum"


def test_invalid_outcome_or_event_raises_and_writes_nothing(tmp_path, table):
    with pytest.raises(UserError, match="Did you mean 'y'"):
        write_draft(tmp_path, table, "Y")
    with pytest.raises(UserError, match="holds '0', '1'"):
        write_draft(tmp_path, table, event="yes")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_init_writes_only_the_study_file_and_never_overwrites_it(tmp_path, table):
    write_draft(tmp_path, table)
    assert not (tmp_path / "notebooks").exists()
    with pytest.raises(UserError, match="exists already"):
        write_draft(tmp_path, table)


@pytest.mark.skipif(not SOURCE_DIRECTORY.is_dir(), reason="the public cohorts are not beside the repository")
@pytest.mark.slow
def test_snubh_draft_loads_after_excluding_the_leaking_column(tmp_path):
    draft_study_file(SOURCE_DIRECTORY / "Lymph-dataset.xlsx", "le", tmp_path)
    with pytest.raises(UserError, match="'int' gives the outcome away"):
        edit_and_load(tmp_path / "study.yaml")
    cohort = edit_and_load(tmp_path / "study.yaml", ("  - int ", "  # - int "))
    assert (len(cohort.outcome), (np.bincount(cohort.patient) > 1).sum()) == (2706, 454)


def test_suspected_leak_must_be_trusted_or_excluded(tmp_path, table, capsys):
    path = write_draft(tmp_path, table.assign(marker=table["y"] * 3 + table["strong"] - table["noise"]))
    assert "Decide on 'marker'" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"(?s)trusted: \[marker\].*exclude: \[marker\]"):
        edit_and_load(path)
    assert "marker" in edit_and_load(path, ("# trusted: [marker]", "trusted: [marker]")).predictors


def test_id_inference_prefers_patient_id_to_row_number(tmp_path, table):
    visits = table.iloc[np.arange(300) // 3].assign(
        Aktenzeichen=np.arange(300) // 3 + 1, pulse=np.arange(300) % 37 + 60
    )
    visits.drop(columns="strong").reset_index(drop=True).to_csv(tmp_path / "t.csv")
    draft_study_file(tmp_path / "t.csv", "y", None)
    cohort = edit_and_load(tmp_path / "study.yaml")
    assert cohort.patient.max() + 1 == 100 and set(cohort.predictors) == {"noise", "ward", "pulse"}


def test_measurement_with_id_like_name_is_a_predictor(tmp_path, table):
    study = load_study(write_draft(tmp_path, table.assign(patient_id=range(200), PT=(12 + table["strong"]).round(1))))
    assert study.id == "patient_id" and "PT" in study.predictors


def test_long_format_table_requires_repeats_merge(tmp_path, table):
    table = table.assign(record=range(200))
    path = write_draft(tmp_path, pd.concat([table.drop(columns="y"), table[["record", "y"]]]).sort_values("record"))
    with pytest.raises(UserError, match=r"repeats: merge$"):
        edit_and_load(path)
    cohort = edit_and_load(path, ("# repeats: merge", "repeats: merge"))
    assert cohort.predictors.shape == (200, 3) and not cohort.predictors.isna().any(axis=None)


@pytest.mark.slow
def test_draft_and_action_items_are_short_for_a_wide_table(tmp_path, table, capsys):
    rng = np.random.default_rng(1)
    extra_columns = {f"snp {n}": rng.integers(3, size=200) for n in range(160)} | {f"flat, {n}": 1 for n in range(40)}
    path = write_draft(tmp_path, pd.concat([table, pd.DataFrame(extra_columns)], axis=1))
    assert len(capsys.readouterr().out.splitlines()) < 10 and len(path.read_text().splitlines()) < 70
    assert edit_and_load(path).predictors.shape == (200, 163)
