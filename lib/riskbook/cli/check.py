"""`riskbook check`: load and audit a study's cohort without fitting a model."""

import json
from typing import Any

import pandas as pd

from riskbook.checks.audit import Audit, audit_cohort
from riskbook.cohort.cohort import Cohort
from riskbook.cohort.columns import get_column_kind
from riskbook.cohort.labels import POPULATION_TEMPLATE
from riskbook.cohort.missing_labels import draft_missing_labels
from riskbook.config.settings import Settings, resolve_settings
from riskbook.config.study import COMPENDIUM, Study, load_study
from riskbook.datasets.loading import load_cohort
from riskbook.model_selection.existing_models import compute_comparator_risks
from riskbook.model_selection.specification import validate_specification
from riskbook.model_selection.strategies import ValidationStrategy
from riskbook.models.sampling import make_splits
from riskbook.yaml_writer import format_yaml

MAX_REQUESTED_LABELS = 30


def check_study(study_path: str, as_json: bool, book: str | None = None) -> None:
    study = load_study(study_path, book)
    settings = resolve_settings(study.settings)
    cohort = load_cohort(study)
    check_study_feasibility(study, cohort, settings)
    if as_json:
        print(json.dumps(summarize_cohort(cohort), indent=2))
    else:
        print(format_report(study, cohort, audit_cohort(study, cohort, settings.expected_auc, settings.missing_data)))


def check_study_feasibility(study: Study, cohort: Cohort, settings: Settings) -> None:
    """Raise, before any fit, the UserError that `study.book` would raise for its splits, predictors or comparators."""
    if study.book == COMPENDIUM:
        make_splits(cohort, settings)
    else:
        validate_specification(study, cohort, ValidationStrategy.from_cohort(cohort, settings), settings)
    compute_comparator_risks(cohort, study)


def summarize_cohort(cohort: Cohort) -> dict[str, Any]:
    """Return a JSON-serialisable summary of `cohort` that is independent of the file's format and row order."""

    def describe_column(column: pd.Series) -> dict[str, Any]:
        description = {"kind": get_column_kind(column), "missing": int(column.isna().sum())}
        if column.dtype == float:
            # Round to 12 significant digits, so that the mean does not depend on the order of summation.
            return description | {"mean": float(f"{column.mean():.12g}")}
        return description | {"levels": list(column.cat.categories)}

    return {
        "rows": len(cohort.outcome),
        "events": int(cohort.outcome.sum()),
        "patients": None if cohort.ids is None else int(cohort.patient.max() + 1),
        "predictors": {name: describe_column(column) for name, column in cohort.predictors.items()},
        "unusable": cohort.unusable,
    }


def format_report(study: Study, cohort: Cohort, audit_result: Audit) -> str:
    row_count, event_count = len(cohort.outcome), cohort.outcome.sum()
    missingness = audit_result.missingness.set_index("Predictor")
    predictors = audit_result.kinds.set_index("Predictor")
    predictors.insert(
        1, "AUC", audit_result.univariable_aucs.set_index("Predictor")["AUC"].map("{:.2f}".format, na_action="ignore")
    )
    for outcome_class in ("Non-events", "Events"):
        predictors[f"in {outcome_class.lower()}"] = missingness[outcome_class].map("{:.0%}".format)
    predictors["Range"] = [_format_range(column) for _, column in cohort.predictors.items()]
    predictors["Values"] = predictors.pop("Values")
    header = (
        f"{study.title}\n{row_count:,} {cohort.unit}, {event_count:,} ({event_count / row_count:.1%}) with the event "
        f"({cohort.class_names[1]}), {len(predictors):,} predictors"
    )
    if follow_up := cohort.follow_up:
        for horizon in follow_up.horizons:
            status_counts = follow_up.at_horizon(horizon).get_states(cohort.competing_name).value_counts()
            header += f"\nAt {'the horizon' if horizon == follow_up.horizon else horizon}: " + ", ".join(
                f"{status[0].lower()}{status[1:]} {count:,}" for status, count in status_counts.items()
            )
    if cohort.held_out is not None:
        header += f"\nHeld out: {cohort.held_out.sum():,}, {cohort.outcome[cohort.held_out].sum():,} with the event"
    sections = [header, _format_table(audit_result.flow), _format_table(predictors.reset_index())]
    if len(audit_result.blank_outcome):
        sections.append(_format_table(audit_result.blank_outcome))
    findings = "\n".join(f"- {finding}" for finding in audit_result.findings.values() if finding)
    sections += [findings, format_label_request(cohort), *audit_result.terminal_warnings]
    return "\n\n".join([*filter(None, sections), "Nothing stops this study from running."])


def format_label_request(cohort: Cohort) -> str:
    """Return the YAML for the population, outcome name, units and codes that the study lacks, or "" if it has them."""
    lines = []
    if not cohort.study.reporting.get("population"):
        lines += ["reporting:", *(f"  {key}: {text}" for key, text in POPULATION_TEMPLATE.items())]
    if labels := list(draft_missing_labels(cohort).items()):
        lines += ["labels:", *(f"  {format_yaml(name)}: {format_yaml(x)}" for name, x in labels[:MAX_REQUESTED_LABELS])]
    if len(labels) > MAX_REQUESTED_LABELS:
        lines.append(f"  # and {len(labels) - MAX_REQUESTED_LABELS:,} more")
    if not lines or cohort.study.simulated:
        return ""
    request = (
        "The paper needs these descriptions, and highlights each that is missing. Merge the lines into the study file,\n"
        "and replace the capitals. Units (or count, points, ratio) and codes matter only for predictors in the final model."
    )
    return "\n    ".join([request, *lines])


def _format_range(column: pd.Series) -> str:
    """Format the minimum and maximum of a numeric `column`. Each is one patient's value, so the paper omits them."""
    return f"{column.min():.7g} to {column.max():.7g}" if column.dtype == float and column.count() else ""


def _format_table(table: pd.DataFrame) -> str:
    """Format `table` as left-aligned plain text. No cell is interpreted as markup."""
    cells = table.astype(str).fillna("")
    rows = [list(cells.columns), *cells.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
