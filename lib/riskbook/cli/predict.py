"""`riskbook predict`: predict the risk of each row of a table with a stored model."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from riskbook.checks import input_validation
from riskbook.cohort.merging import encode_patient_column, merge_patient_rows
from riskbook.cohort.new_data import Development, NewTable, can_provide_column, read_new_table
from riskbook.cohort.row_filters import mark_excluded_rows, match_ineligible_rows
from riskbook.cohort.transforms import apply_recodes, derive_columns
from riskbook.errors import UserError
from riskbook.files import compute_digest, write_file_atomically
from riskbook.io.headers import mark_label_rows
from riskbook.io.numbers import map_unique_values
from riskbook.io.table import Table
from riskbook.models import prediction_notes
from riskbook.models.stored_model import StoredModel
from riskbook.reporting.export.csv_files import encode_csv
from riskbook.reporting.export.excel import encode_workbook
from riskbook.runner.stored_models import list_model_warnings, load_run_model
from riskbook.text import pluralize_noun

ENCODERS_BY_SUFFIX = {".csv": encode_csv, ".xlsx": lambda frame: encode_workbook({"predictions": frame})}
MOSTLY_MISSING_NOTE = "no risk, since most predictors are blank"
REQUIRED_VALUE_NOTE = "no risk, since the equation needs a value that is blank"


def predict_to_file(
    model_path: Path,
    data_path: Path,
    output_path: Path,
    model_name: str = "risk_model",
    explain: bool = False,
    options: dict[str, str] | None = None,
    accepted: Collection[str] = (),
) -> None:
    """Score the table at `data_path` with the model at `model_path`, and write a CSV or Excel file.

    `options` are reader options such as `sheet`. `accepted` lists the columns whose input checks are overridden.
    """
    _validate_output_path(output_path)
    model = load_run_model(model_path, model_name)
    description = model.description
    input_validation.check_accepted_names(accepted, list(model.schema.columns))
    new_table = read_new_table(data_path, model.development, options or {}, for_outcome=False)
    table, row_ids = _prepare_rows(new_table, model.development)
    validated = input_validation.validate_input(table, new_table, model.development, accepted)
    input_validation.check_missingness_shift(
        model.describe_missingness_shifts(validated.X[validated.scorable]), accepted
    )

    masks_by_note = prediction_notes.compute_note_masks(
        validated, table, new_table.study, description.conventions.visit_columns
    )
    result = _build_results(
        model, validated, table.cells.index, prediction_notes.format_notes(masks_by_note, validated.columns), explain
    ).reindex(row_ids.index)
    warnings = list_model_warnings(model_path, model)
    result["notes"] = map_unique_values(
        result["notes"].fillna(MOSTLY_MISSING_NOTE),
        lambda notes: notes.map(lambda note: "; ".join(filter(None, [*warnings, note]))),
    )
    if description.horizon:
        result.insert(len(result.filter(regex="^risk(_low|_high)?$").columns), "horizon", str(description.horizon))
    result.insert(0, "id" if row_ids.name in result else row_ids.name, row_ids)
    _write_predictions(output_path, ENCODERS_BY_SUFFIX[output_path.suffix.lower()](result))

    training_text = f", fitted to {pluralize_noun(model.schema.rows, 'row')}" if model.schema.rows else ""
    threshold_text = (
        "" if description.rule.threshold is None else f", predicted at a risk of {description.rule.threshold:g} or more"
    )
    print(f"{description.title}: {model_name} {model.identity}{training_text}.", *warnings.values(), sep="\n")
    print(f"The event is '{description.classes[1]}'{threshold_text}.")
    for summary in prediction_notes.summarize_notes(masks_by_note):
        print(summary)
    if "interval_spans_threshold" in result:
        spanning_count = int((result["interval_spans_threshold"] == "yes").sum())
        print(f"The 95% interval spans the threshold in {pluralize_noun(spanning_count, 'row')}.")
    if label_row_numbers := list(new_table.table.cells.index[mark_label_rows(new_table.table)]):
        print(f"Row {' and '.join(map(str, label_row_numbers))} held labels or units, and is not listed.")
    if mostly_missing_count := len(result) - int((~validated.is_mostly_blank).sum()):
        print(f"{pluralize_noun(mostly_missing_count, 'row')} got {MOSTLY_MISSING_NOTE}.")
    if incomplete_count := int(validated.scorable.sum()) - result["risk"].count():
        print(f"{pluralize_noun(incomplete_count, 'row')} got {REQUIRED_VALUE_NOTE}.")
    print(f"Wrote {pluralize_noun(len(result), 'row')} to {output_path}. For research use only.")


def _prepare_rows(new_table: NewTable, development: Development) -> tuple[Table, pd.Series]:
    """Return the transformed table to score, and the id or row number of every output row, scored or not."""
    study, predictors = new_table.study, development.schema.predictors
    full_table = new_table.table.select_rows(~mark_label_rows(new_table.table))
    is_skipped, full_table = (
        input_validation.mark_single_cell_rows(full_table, study, predictors),
        apply_recodes(full_table, study),
    )
    row_ids = pd.Series(full_table.cells.index, full_table.cells.index, name="row")
    if study.id and can_provide_column(full_table, study, study.id):
        with_ids = (
            derive_columns(full_table.select_rows(~is_skipped), study, [study.id])
            if study.id in study.derive
            else full_table
        )
        row_ids = with_ids.cells[study.id].reindex(row_ids.index)
    if study.repeats == "merge" and row_ids.name == study.id:
        for name in set(development.conventions.visit_columns) & set(study.eligibility_columns) & set(full_table.names):
            is_skipped |= match_ineligible_rows(full_table, study, name)
        table = full_table.select_rows(~is_skipped)
        for name in (name for name in study.eligibility_columns if can_provide_column(table, study, name)):
            table = table.select_rows(~mark_excluded_rows(table, study, name))
        table = merge_patient_rows(table, study, check_outcome=False)
        patient_codes = encode_patient_column(Table(row_ids.fillna("").to_frame()), str(row_ids.name))
        is_unscored_patient = ~patient_codes.isin(patient_codes[table.cells.index]) & ~patient_codes.duplicated()
        row_ids = row_ids[is_unscored_patient | row_ids.index.isin(table.cells.index)]
    else:
        table = full_table.select_rows(~is_skipped)
    return derive_columns(table, study, [*predictors, *study.eligibility_columns]), row_ids


def _build_results(
    model: StoredModel, validated: input_validation.ValidatedInput, index: pd.Index, notes: list[str], explain: bool
) -> pd.DataFrame:
    """Return the output columns for each row whose predictors are not mostly missing."""
    scores = model.score_validated_input(validated, index)
    interval = model.predict_interval(validated, index)
    result = (
        prediction_notes.format_decisions(scores, interval).reindex(index).assign(notes=pd.array(notes, dtype="str"))
    )
    is_incomplete = validated.scorable & result["risk"].isna()
    result["notes"] = result["notes"].mask(
        is_incomplete, result["notes"].str.replace(prediction_notes.IMPUTED_NOTE, REQUIRED_VALUE_NOTE, n=1)
    )
    if explain:
        X = validated.model_input.set_axis(index).loc[scores.index]
        reasons = prediction_notes.explain_risks(
            lambda rows: model.rule.calibrate_risk(model.predict_base_risk(rows)), X, model.schema
        )
        result["reasons"] = pd.Series(reasons, X.index, dtype="str")
    return result[~validated.is_mostly_blank]


def _get_checksum_path(output_path: Path) -> Path:
    """Return the path of the hidden checksum file with which a later run detects edits to `output_path`."""
    return output_path.with_name(f".{output_path.name}.riskbook")


def _validate_output_path(output_path: Path) -> None:
    """Raise UserError if `output_path` has an unsupported suffix, is in a run's public files, or holds user data."""
    if output_path.suffix.lower() not in ENCODERS_BY_SUFFIX:
        raise UserError(f"--out is {output_path}.", "It must name a .csv or .xlsx file.")
    resolved_path = output_path.resolve()
    for directory in resolved_path.parents:
        if (
            (directory / "paper.html").is_file()
            and (directory / "private").is_dir()
            and directory / "private" not in resolved_path.parents
        ):
            raise UserError(
                f"--out is {output_path}, which would put patient-level data among a run's shareable files.",
                f"Choose a file elsewhere, or under {directory / 'private'}.",
            )
    checksum_path = _get_checksum_path(output_path)
    known_checksums = checksum_path.read_bytes().split() if checksum_path.is_file() else []
    if (
        output_path.exists()
        and output_path.stat().st_size
        and compute_digest(output_path.read_bytes()).encode() not in known_checksums
    ):
        raise UserError(
            f"--out is {output_path}, which exists and is not an unmodified output of `riskbook predict`.",
            "Choose another file with --out, or move this one.",
        )


def _write_predictions(output_path: Path, content: bytes) -> None:
    _validate_output_path(output_path)  # again, because the file may have been modified during scoring
    # Record the old and the new checksum, because the process may be killed between the two writes.
    checksums = [
        compute_digest(content),
        *([compute_digest(output_path.read_bytes())] if output_path.is_file() else []),
    ]
    write_file_atomically(_get_checksum_path(output_path), "\n".join(checksums).encode(), private=True)
    write_file_atomically(output_path, content, private=True)
