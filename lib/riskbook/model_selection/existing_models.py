"""Score a cohort with the existing scores and equations under `compare_with`, and pair them with a model's risks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.follow_up import Horizon
from riskbook.config.study import Study, validate_keys
from riskbook.errors import UserError
from riskbook.model_selection.comparators import require_same_horizon
from riskbook.model_selection.comparisons import align_predictions, compare_existing_scores, orient_score
from riskbook.model_selection.cross_validation import IndexSplit
from riskbook.model_selection.fitted_model import FittedModel
from riskbook.model_selection.paired_comparison import PairedComparison
from riskbook.model_selection.result import ValidationResult
from riskbook.model_selection.score_recalibration import recalibrate_score
from riskbook.model_selection.strategies import ValidationStrategy
from riskbook.models.equation import Equation, read_equation
from riskbook.models.stored_model import StoredModel


def score_cohort(stored_model: StoredModel, cohort: Cohort) -> np.ndarray:
    """Return the risk of each row of `cohort`, or NaN where the model gives none, from its raw table as `predict` does.

    The model's own `missing`, `recode` and `derive` apply, and the cohort's where the model has none. Raises UserError
    if the horizons differ, or a column is absent or inconsistent with development and is not `trusted`.
    """
    if cohort.table is None:
        raise UserError("The cohort has no raw table to score.", "Load it again with `load_cohort`.")
    require_same_horizon(stored_model.description.horizon, Horizon.from_study(cohort.study))
    scores = FittedModel(stored_model).score_table(cohort.table, cohort.study, cohort.study.trusted, cohort.row_numbers)
    return scores["risk"].reindex(cohort.row_numbers).to_numpy()


def compute_comparator_risks(cohort: Cohort, study: Study) -> pd.DataFrame:
    """Return a column of risks for each formula and equation file under `compare_with`, with NaN where it gives none."""
    risks = pd.DataFrame(index=cohort.predictors.index)
    score_labels = [cohort.get_label(name) for name in study.score_columns]

    def add_risks(title: str, equation: Equation, source: str) -> None:
        if title in (*risks, *score_labels):
            raise UserError(f"Two entries of `compare_with` would both be shown as '{title}'.", "Rename one.")
        try:
            risks[title] = score_cohort(StoredModel.from_equation(equation), cohort)
        except UserError as error:
            raise UserError(f"{source}: {error.cause}", *error.fixes) from None

    for formula in study.score_formulas:
        source = f"compare_with, under '{formula.name}'"
        keys = {"title": formula.name, "predictors": formula.columns, "risk": formula.risk}
        add_risks(formula.name, validate_keys(Equation, keys, source), source)
    for path in study.score_files.values():
        equation = read_equation(path)
        require_same_horizon(equation.prediction_horizon, Horizon.from_study(study), subject=path.name)
        titles = [equation.title] * ("title" in equation.model_fields_set) + [path.stem]
        unused_titles = (title for title in titles if title not in (*risks, *score_labels))
        add_risks(next(unused_titles, path.name), equation, path.name)
    return risks


class ExistingModels:
    """The score columns, formulas and equation files under `compare_with`, for comparison with a validated model.

    Parameters
    ----------
    result : ValidationResult
        The model's predictions for `cohort`.
    cohort : Cohort
        From `load_cohort`.
    study : Study
        The study that lists the formulas and equation files.

    Attributes
    ----------
    risks : DataFrame
        A column for each formula and equation file, with NaN for a row that it cannot score.
    """

    def __init__(self, result: ValidationResult, cohort: Cohort, study: Study) -> None:
        self.result, self.cohort = result, cohort
        self.risks = compute_comparator_risks(cohort, study)

    def compare_auc(self, splits: Sequence[IndexSplit]) -> pd.DataFrame:
        """Compare the model's AUC with each score's and equation's. A score is oriented on the training `splits`."""
        return compare_existing_scores(self.result.rows, self.cohort, splits, self.result.bootstrap, self.risks)

    def pair_with_model(self, strategy: ValidationStrategy) -> list[PairedComparison]:
        """Pair each with the model on the rows that both score. A score is recalibrated in each split of `strategy`."""
        comparisons = []
        for name, column in self.cohort.compare_with.items():
            risk, ranks = recalibrate_score(column, strategy), orient_score(column, self.cohort, strategy.splits)
            comparisons.append(self._pair_risks(self.cohort.get_label(name), risk.where(ranks.notna()), ranks))
        return comparisons + [self._pair_risks(name, risk) for name, risk in self.risks.items()]

    def _pair_risks(self, name: str, risk: pd.Series, ranks: pd.Series | None = None) -> PairedComparison:
        rows, comparator_rows = align_predictions(self.result.rows, risk)
        score_rows = None if ranks is None else rows.assign(risk=rows["row"].map(ranks))
        is_subset = len(rows) < len(self.result.rows)
        return PairedComparison(name, rows, comparator_rows, self.result.bootstrap, score_rows, is_subset)
