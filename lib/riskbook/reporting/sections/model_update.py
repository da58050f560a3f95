"""The sentences, tables and files that report the update of a model in an external cohort."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pandas as pd

from riskbook.metrics.intervals import Scores
from riskbook.metrics.performance import compute_performance
from riskbook.model_selection.comparisons import tabulate_models
from riskbook.model_selection.result import ValidationResult
from riskbook.model_selection.updating import CandidateUpdates
from riskbook.models.equation import Equation
from riskbook.models.stored_model import StoredModel
from riskbook.number_format import format_estimate, format_number
from riskbook.reporting import verdicts
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.export.calculator import render_calculator
from riskbook.reporting.findings import Finding
from riskbook.reporting.sections.equation import FORMULA_NOTATION, NOT_VALIDATED_LIMIT, list_formulas
from riskbook.reporting.sentences import describe_difference
from riskbook.reporting.statements import Text
from riskbook.text import pluralize_noun

_UPDATE_NAMES = {
    "as_stored": "no update",
    "new_intercept": "a new intercept",
    "recalibrated": "recalibration",
    "refitted": "a refit",
}
_OBSTACLES = {
    "missing_outcomes": "With so many missing outcomes, an update fitted to the rest could spoil risks that are right.",
    "non_positive_slope": "The model's risks do not rise with the outcome here, so no recalibration can help.",
}
# The entries of an equation file's `limits` that an external validation supersedes, as each release has stored them.
SUPERSEDED_LIMITS = (
    NOT_VALIDATED_LIMIT,
    "This study did not validate it in another cohort.",
    "It has not been validated in another cohort.",
)


@dataclass(frozen=True)
class UpdateReport:
    """The text, tables and files on the comparison of a model's updates, and on the updated model.

    A `report_` method writes to `chapter`, and a `describe_` method returns its text.

    Parameters
    ----------
    chapter : Chapter
        From `open_chapter`, with the settings `bootstraps` and `seed`.
    result : ValidationResult
        The external validation of the unchanged model.
    updates : CandidateUpdates
        From `cross_validate_updates`.
    recommended, selected : str
        The update that the selection rule recommends, and the one that is applied.
    obstacle : {"missing_outcomes", "non_positive_slope"} or None
        The reason, if there is one, that no update is applied.
    """

    chapter: Chapter
    result: ValidationResult
    updates: CandidateUpdates
    recommended: str
    selected: str
    obstacle: Literal["missing_outcomes", "non_positive_slope"] | None

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self.updates.predictions, self.chapter.bootstrap)

    def tabulate_updates(self) -> pd.DataFrame:
        """Return each update's cross-validated AUC, Brier score and log loss."""
        return tabulate_models(self._scores)

    def report_recommendation(self) -> list[str]:
        """Show the recommendation and the selected update's change in log loss, and return those sentences."""
        sentences: list[Text] = [_OBSTACLES[self.obstacle] if self.obstacle else self.assess_recommendation()]
        self.chapter.state("conclusion", sentences[0])
        if self.selected != self.recommended:
            selected = _UPDATE_NAMES[self.selected]
            sentences.append(f"The study file asked for {selected}.")
            if not self.obstacle and self.selected != "as_stored":
                change = self._scores["log_loss"][self.selected] - self._scores["log_loss"]["as_stored"]
                sentences.append(describe_difference(change, "Log loss", f"with {selected}", "without it"))
        self.chapter.say(*sentences, key="results.updating")
        return list(map(str, sentences))

    def assess_recommendation(self) -> Finding:
        """Assess the recommended update or, if there is none, the one with the lowest log loss."""
        is_recommended = self.recommended != "as_stored"
        update = self.recommended if is_recommended else str(self.updates.log_loss.drop("as_stored").idxmin())
        calibration = verdicts.assess_calibration(self.result)
        return verdicts.assess_update(self._scores, update, _UPDATE_NAMES[update], calibration, is_recommended)

    def attach_validation(
        self, model: StoredModel, model_cautions: Sequence[str], validation_cautions: Sequence[str]
    ) -> StoredModel:
        """Return the updated `model` with its performance here and, for an equation, its provenance and limitations.

        `model_cautions` concern the original model, and `validation_cautions` its validation without an update.
        """
        rows, bootstrap = self.updates.predictions[self.selected], self.chapter.bootstrap
        performance = json.loads(compute_performance(rows, bootstrap).to_json(orient="index"))
        model = model.replace_metadata(performance=performance, judged_by="an external cohort")
        if not (equation := model.description.equation):
            return model
        limits = verdicts.summarize_adverse_findings(
            [verdicts.compare_with_null_model(rows, self.result.null_rows, bootstrap)]
        )
        if self.selected == "as_stored":
            limits += [*validation_cautions, *(limit for limit in equation.limits if limit not in SUPERSEDED_LIMITS)]
        else:
            limits += [*model_cautions, "The update was not validated in any further patients."]
        provenance = (
            f"Validated in {len(rows):,} observations with {pluralize_noun(int(rows['outcome'].sum()), 'event')}, and given "
            f"{_UPDATE_NAMES[self.selected]}: its AUC there was "
            f"{format_estimate(self._scores.compute_intervals('auc').loc[self.selected])}."
        )
        changes = {"provenance": [*equation.provenance, provenance], "limits": limits}
        return model.replace_metadata(equation=Equation.model_validate(dict(equation) | changes))

    def render_calculator(self, equation: Equation) -> str:
        """Return the HTML calculator of `equation`."""
        return render_calculator(equation)

    def report_location(self, model: StoredModel) -> None:
        """Show where the updated `model` is stored, and how to use it."""
        subject, calibrator = f"The model with {_UPDATE_NAMES[self.selected]}", self.updates.recalibration
        if model.description.equation:
            self.chapter.say(f"{subject} is in model/equation.yaml and model/calculator.html.")
            self.chapter.say("To adopt it, give riskbook predict that file, or this paper's folder.")
        else:
            self.chapter.say(
                f"{subject} is stored in this paper's folder, for riskbook predict.",
                f"Its log odds are {format_number(calibrator.intercept, 3)} + {calibrator.slope:.3f} × the fitted model's."
                if self.selected == "recalibrated"
                else "",
            )

    def tabulate_equation(self, equation: Equation | None) -> tuple[pd.DataFrame, str]:
        """Return the formulas of `equation`, which are none if it is None, and their caption."""
        formulas = list_formulas(equation) if equation else {}
        table = pd.DataFrame(formulas.items(), columns=["term", "formula"])
        return table, f"The model's equation with {_UPDATE_NAMES[self.selected]}. {FORMULA_NOTATION}"

    def describe_specification(self, equation: Equation | None) -> str:
        return "The equation is printed in full." if equation else "No equation is printed."
