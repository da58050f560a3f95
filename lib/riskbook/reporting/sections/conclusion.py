"""The conclusion of a validation, and the structured abstract."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskbook.metrics.scores import count_patients_by_outcome
from riskbook.model_selection.result import ValidationResult
from riskbook.number_format import format_number, format_percent
from riskbook.reporting.export.word_counts import MAX_ABSTRACT_WORDS
from riskbook.reporting.findings import (
    Finding,
    describe_calibration_verdict,
    describe_centre_harm,
    describe_centre_miscalibration,
    describe_heterogeneity,
    describe_prediction_interval,
    format_main_range,
)
from riskbook.reporting.page import Page
from riskbook.reporting.sections.validation import describe_overall_auc, describe_small_class
from riskbook.reporting.sentences import Estimate, format_list
from riskbook.reporting.statements import Statements, Text, drop_intervals_to_fit

MIN_PRECISE_CLASS_COUNT = 100
MAX_ABSTRACT_LIMITATIONS = 3
POPULATION_PLACEHOLDER_WORDS = 15


def _format_primary_horizon(result: ValidationResult) -> str:
    """Return a phrase such as " at 5 years" if `result` has several horizons, and otherwise ""."""
    return f" at {horizons[0]}" if len(horizons := result.horizons) > 1 else ""


def _describe_calibration(calibration: Finding, centres: Finding | None) -> str:
    """Return the calibration verdict. A favourable or imprecise average must not hide miscalibrated centres."""
    if centres is None or not centres.details.get("mean_errors") or calibration.is_adverse:
        return describe_calibration_verdict(calibration)
    slope, ratio = format_number(calibration.estimate), format_number(calibration.details["ratio"])
    scope = "pooled" if calibration.population == "all_centres" else "overall"
    return f"calibration differed by centre ({scope} slope {slope}, O/E ratio {ratio})"


def _describe_utility(findings: dict[str, Finding]) -> str:
    useful_ranges, by_centre = findings["net_benefit"].details["better"], findings.get("centre_net_benefit")
    if not useful_ranges:
        return "It was not shown to improve decisions."
    clause = f"could inform decisions at thresholds of {format_main_range(useful_ranges)}"
    if by_centre is not None and by_centre.is_adverse:
        return f"Overall it {clause}, but {describe_centre_harm(by_centre)}."
    return f"It {clause}."


def _describe_conclusion(result: ValidationResult, findings: dict[str, Finding], is_external: bool) -> list[str]:
    auc = format_number(result.compute_metrics().loc["auc", "estimate"]) + _format_primary_horizon(result)
    centres = findings.get("transportability")
    if is_external:
        opening = f"In the validation cohort, the model's AUC was {auc}"
    elif result.is_pooled:
        opening = f"In centres that were left out of its development, the model's pooled AUC was {auc}"
    else:
        opening = f"On internal{'-external' * result.is_internal_external} validation, the model's AUC was {auc}"
    if (null_comparison := findings["null_model"]).details["auc_direction"] == "higher":
        opening += f", and {_describe_calibration(findings['calibration'], centres)}"
    if null_comparison.is_adverse:
        return [f"{opening}.", null_comparison.brief]
    return [
        f"{opening}.",
        describe_heterogeneity(centres) if centres is not None else "",
        describe_centre_miscalibration(centres) if centres is not None else "",
        _describe_utility(findings),
    ]


def report_conclusion(
    chapter: Page, result: ValidationResult, findings: Sequence[Finding], is_external: bool = False
) -> None:
    """Report the conclusion of a validation, and state its results for the abstract and the checklists.

    Parameters
    ----------
    chapter : Chapter
        The chapter to write to.
    result : ValidationResult
        The model's predictions.
    findings : sequence of Finding
        Those of `assess_performance` and `assess_net_benefit`, and any others on this model.
    is_external : bool
        Whether the model was developed in another study.
    """
    by_kind = {finding.kind: finding for finding in findings}
    chapter.say(*_describe_conclusion(result, by_kind, is_external), key="conclusion")
    chapter.state("performance", *(finding for finding in findings if finding.is_limitation))

    metrics, benefit = result.compute_metrics(), by_kind["net_benefit"]
    slope, ratio = (Estimate.from_bounds(metrics.loc[name]) for name in ("slope", "observed_over_expected"))
    sensitivity, specificity = metrics["estimate"].reindex(["sensitivity", "specificity"])
    centres, subgroups = by_kind.get("transportability"), by_kind.get("subgroups")
    chapter.state(
        "abstract.results",
        describe_overall_auc(result, by_kind["null_model"], _format_primary_horizon(result)),
        describe_prediction_interval(centres) if centres is not None else "",
        t"The calibration slope was {slope}, and the observed/expected (O/E) ratio {ratio}.",
        (replace(benefit, population="all_centres") if result.is_internal_external else benefit).brief,
        ""
        if np.isnan([sensitivity, specificity]).any()
        else f"At {format_percent(result.threshold)}, sensitivity was {sensitivity:.0%} and specificity "
        f"{specificity:.0%}.",
        subgroups.brief if subgroups is not None and subgroups.is_adverse else "",
        *(
            t"At {horizon}, the AUC was {Estimate.from_bounds(result.at_horizon(horizon).compute_metrics().loc['auc'])}."
            for horizon in result.horizons[1:]
        ),
    )
    is_small = min(count_patients_by_outcome(result.rows)) < MIN_PRECISE_CLASS_COUNT
    if is_small and not is_external:  # `ExternalCohortReport` states its own
        chapter.state("cautions", describe_small_class(result))
    # After cross-validation of a useful model, the conclusion already calls for external validation.
    is_called_for = bool(result.outer_folds) and not by_kind["null_model"].is_adverse
    chapter.state(
        "abstract.limitations",
        "" if is_external or is_called_for else "the lack of external validation",
        "imprecise estimates" if is_small else "",
    )


def build_abstract(stated: Statements, population: str = "") -> dict[str, str]:
    """Return the text under each heading of a structured abstract of at most 350 words.

    Statements under `abstract.question` open the Results, and those under `conclusion.question` the Conclusions. Those
    under `abstract.limitations` are noun phrases, which form its last sentence.

    Parameters
    ----------
    stated : Statements
        The result of `chapter.read("stated")`.
    population : str
        The author's description of the patients. Without it, words are reserved for its placeholder.
    """

    def get_optional_sentences(key: str) -> Sequence[Text]:
        return stated.get_sentences(key) if key in stated else []

    population, limitations = population.rstrip("."), stated.get("abstract.limitations", [])
    population_lead = "We studied" if population[:1].islower() else "Participants:"  # a capital may be a proper noun
    sections: dict[str, Sequence[Text]] = {
        "Objective": stated.get_sentences("abstract.aim"),
        "Methods": [
            f"{population_lead} {population}." if population else "",
            *stated.get_sentences("abstract.cohort"),
            *stated.get_sentences("abstract.methods"),
        ],
        "Results": [*get_optional_sentences("abstract.question"), *stated.get_sentences("abstract.results")],
        "Conclusions": [
            *get_optional_sentences("conclusion.question"),
            *stated.get_sentences("conclusion"),
            f"The study is limited by {format_list(limitations[:MAX_ABSTRACT_LIMITATIONS])}." if limitations else "",
        ],
    }
    max_words, results = MAX_ABSTRACT_WORDS - (0 if population else POPULATION_PLACEHOLDER_WORDS), sections["Results"]
    # If omitting intervals is not enough, the last results go, since the study's own question comes first.
    for count in range(len(results), 0, -1):
        abstract = drop_intervals_to_fit(sections | {"Results": results[:count]}, max_words)
        if sum(len(text.split()) + 1 for text in abstract.values()) <= max_words:
            return abstract
    return drop_intervals_to_fit(sections, max_words)
