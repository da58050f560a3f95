"""The TRIPOD+AI items and PROBAST+AI analysis questions, paraphrased, and their completion from a run."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from riskbook.config.questions import REPORTING_QUESTIONS
from riskbook.reporting.formatting import AUTHOR_PLACEHOLDER
from riskbook.reporting.statements import Statements
from riskbook.runner.book import KeyLocation


class ChecklistItem(NamedTuple):
    """A checklist item, completed from the statements under `statement_keys` and the answer to `question_key`.

    `statement_keys` is space-separated, and a key that ends in `?` is optional. The item links to the heading that
    states `location_key`, or else its first statement key. A statement under `alternative_key` replaces the answer.
    An item that `is_development` does not apply to an external validation.
    """

    number: str
    name: str
    statement_keys: str = ""
    question_key: str = ""
    location_key: str = ""
    alternative_key: str = ""
    is_development: bool = False

    @property
    def required_keys(self) -> list[str]:
        return [key for key in self.statement_keys.split() if not key.endswith("?")]


NOT_APPLICABLE = "Not applicable"
TRIPOD = [
    ChecklistItem(
        "1",
        "A title that names the model, population and outcome",
        "title",
        question_key="title_check",
        location_key="abstract",
    ),
    ChecklistItem("2", "Abstract", "abstract_form", location_key="abstract"),
    ChecklistItem("3a", "Clinical background", question_key="background"),
    ChecklistItem("3b", "Intended population and use", question_key="intended_use"),
    ChecklistItem("3c", "Known inequalities", question_key="inequalities"),
    ChecklistItem("4", "Aims", question_key="objectives"),
    ChecklistItem("5a", "Origin of the data", question_key="data_source", location_key="methods"),
    ChecklistItem("5b", "Period covered", question_key="dates", location_key="methods"),
    ChecklistItem("6a", "Setting and centres", question_key="setting", location_key="methods"),
    ChecklistItem("6b", "Who was eligible", "rows", question_key="eligibility", location_key="figure participant_flow"),
    ChecklistItem("6c", "Treatments given", question_key="treatments", location_key="methods"),
    ChecklistItem(
        "7", "Cleaning and checks", "checks", question_key="data_preparation", location_key="table variables"
    ),
    ChecklistItem("8a", "What the outcome is", "outcome", question_key="outcome_definition", location_key="methods"),
    ChecklistItem("8b", "Who assessed the outcome", question_key="outcome_assessors", location_key="methods"),
    ChecklistItem("8c", "Blinding of the outcome", question_key="outcome_blinding", location_key="methods"),
    ChecklistItem(
        "9a", "How predictors were chosen", "predictors", question_key="predictor_choice", location_key="methods"
    ),
    ChecklistItem(
        "9b", "What the predictors are", question_key="predictor_definitions", location_key="table variables"
    ),
    ChecklistItem("9c", "Who assessed the predictors", question_key="predictor_assessors", location_key="methods"),
    ChecklistItem("10", "Why this many patients", "sample_size", question_key="study_size"),
    ChecklistItem("11", "Missing data", "missing"),
    ChecklistItem("12a", "How the data were partitioned", "split"),
    ChecklistItem("12b", "How predictors entered the models", "encoding", location_key="building"),
    ChecklistItem("12c", "Building and internal validation", "building nested"),
    ChecklistItem("12d", "Allowing for centres", "clusters", location_key="subgroups"),
    ChecklistItem("12e", "How performance was measured", "measures", location_key="performance"),
    ChecklistItem("12f", "How a model was updated", "updating"),
    ChecklistItem("12g", "How risks were computed", "computing", location_key="output"),
    ChecklistItem("13", "Imbalance between the outcomes", "imbalance"),
    ChecklistItem("14", "Fairness", "subgroups", question_key="fairness"),
    ChecklistItem("15", "What the model gives, and its threshold", "output"),
    ChecklistItem(
        "16",
        "How development and test data differ",
        "one_table split",
        question_key="cohort_differences",
        location_key="by_split",
    ),
    ChecklistItem("17", "Ethics and consent", question_key="ethics"),
    ChecklistItem("18a", "Funders", question_key="funding"),
    ChecklistItem("18b", "Competing interests", question_key="conflicts"),
    ChecklistItem("18c", "Protocol", question_key="protocol"),
    ChecklistItem("18d", "Registration", question_key="registration"),
    ChecklistItem("18e", "Access to the data", question_key="data_sharing"),
    ChecklistItem("18f", "Access to the code", "software", question_key="code_sharing", location_key="methods"),
    ChecklistItem("19", "Patients' and the public's part", question_key="public_involvement"),
    ChecklistItem(
        "20a",
        "Flow of participants",
        "flow results.follow_up?",
        "participant_flow",
        "figure participant_flow",
        "earlier_flow",
    ),
    ChecklistItem("20b", "Who the participants were", "table_one"),
    ChecklistItem(
        "20c", "Validation data beside development data", "by_split", "cohort_differences", alternative_key="by_split"
    ),
    ChecklistItem("21", "Numbers in each analysis", "split test_size"),
    ChecklistItem("22", "The model in full", "specification", question_key="model_access", location_key="output"),
    ChecklistItem("23a", "Performance, with intervals and by subgroup", "performance subgroups"),
    ChecklistItem("23b", "Variation between centres", "clusters results.centres?", location_key="subgroups"),
    ChecklistItem("24", "Results of updating", "updating_results"),
    ChecklistItem("25", "Interpretation", question_key="interpretation"),
    ChecklistItem("26", "Limitations", question_key="limitations"),
    ChecklistItem("27a", "Poor or absent inputs in use", "poor_input", location_key="output"),
    ChecklistItem("27b", "What users must do and know", question_key="user_expertise"),
    ChecklistItem("27c", "Further research", question_key="next_steps"),
]
# The keys of the results, tables and figures that report an item, in addition to its statements and its question.
TRIPOD_MANUSCRIPT_KEYS = {
    "2": ["abstract"],
    "9b": ["table variables"],
    "20a": ["results.cohort", "figure participant_flow"],
    "20b": ["results.cohort", "table table_one", "table case_mix"],
    "20c": ["table characteristics_by_split", "table case_mix"],
    "21": ["results.cohort", "figure participant_flow"],
    "22": ["table equation", "table risk_model_members", "table points_card"],
    "23a": [
        *("results.performance", "results.risk_model", "results.subgroups"),
        *("table performance", "table risk_model_performance", "table subgroups"),
    ],
    "23b": ["figure centres", "table centres"],
    "24": ["results.updating", "table recalibration"],
}
_PROBAST_DEVELOPMENT = [
    ChecklistItem("Development 4.1", "Enough patients for development", "development_size"),
    ChecklistItem("Development 4.2", "Sound handling of numbers and categories", "encoding", location_key="building"),
    ChecklistItem("Development 4.3", "Sound handling of missing data and censoring", "missing no_time"),
    ChecklistItem("Development 4.4", "Recalibration after any rebalancing", "imbalance"),
    ChecklistItem("Development 4.5", "Guards against overfitting", "building nested", location_key="results.stability"),
]
PROBAST = [
    *(item._replace(is_development=True) for item in _PROBAST_DEVELOPMENT),
    ChecklistItem("Evaluation 4.1", "More than apparent performance", "not_apparent", location_key="performance"),
    ChecklistItem("Evaluation 4.2", "Enough patients for evaluation", "test_size", location_key="performance"),
    ChecklistItem(
        "Evaluation 4.3", "Sound handling of missing data and censoring", "gaps_scored no_time", location_key="missing"
    ),
    ChecklistItem("Evaluation 4.4", "Scored at the natural event rate", "as_they_came"),
    ChecklistItem("Evaluation 4.5", "No leak across a split", "no_leak repeats"),
    ChecklistItem("Evaluation 4.6", "Every step repeated in resampling", "nested by_hand", location_key="performance"),
    ChecklistItem("Evaluation 4.7", "Discrimination, calibration and usefulness", "performance benefit"),
]
CHECKLISTS = {"TRIPOD+AI": TRIPOD, "PROBAST+AI": PROBAST}


def fill_checklist(
    checklist: str | Sequence[ChecklistItem],
    statements: Statements,
    answers: dict[str, str],
    locations: dict[str, KeyLocation],
) -> pd.DataFrame:
    """Complete a reporting checklist from a run's statements and the authors' answers.

    Parameters
    ----------
    checklist : {"TRIPOD+AI", "PROBAST+AI"} or sequence of ChecklistItem
        The items to complete.
    statements : Statements
        The result of `chapter.read("stated")`.
    answers : dict
        The `reporting` section of the study file.
    locations : dict
        The book's `key_locations`.

    Returns
    -------
    DataFrame
        For each `item`, its `topic`, `status`, `report`, unanswered question (`still_needed`) and section (`where`),
        a `link` to that section, and whether it `is_complete`.
    """
    rows = []
    for item in CHECKLISTS[checklist] if isinstance(checklist, str) else checklist:
        keys = [
            key.rstrip("?")
            for key in item.statement_keys.split()
            if key in item.required_keys or key[:-1] in statements
        ]
        needs_author = bool(item.question_key) and not statements.get(item.alternative_key)
        is_unanswered = needs_author and item.question_key not in answers
        texts = [statements.join_sentences(*keys), answers.get(item.question_key, "")]
        if item.is_development and "developed_elsewhere" in statements:
            keys, texts = [], [statements.join_sentences("developed_elsewhere")]
        notebook, heading = locations.get(item.location_key or "".join(keys[:1]), ("", "")) if any(texts) else ("", "")
        is_complete = not is_unanswered and set(keys) <= set(statements)
        if not is_complete:
            status = AUTHOR_PLACEHOLDER
        else:
            status = "From the author" if needs_author else "From the run" if any(texts) else NOT_APPLICABLE
        rows.append(
            {
                "item": item.number,
                "topic": item.name,
                "status": status,
                "report": " ".join(filter(None, texts)),
                "still_needed": f"To add as “{item.question_key}”. {REPORTING_QUESTIONS[item.question_key]}."
                if is_unanswered
                else "",
                "where": heading and f"{int(notebook[:2])}: {heading}",
                "link": heading and f"{notebook}.ipynb#{heading.replace(' ', '-')}",
                "is_complete": is_complete,
            }
        )
    return pd.DataFrame(rows)
