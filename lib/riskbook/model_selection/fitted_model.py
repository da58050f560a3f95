"""A final model that scores raw tables, and its validation in another cohort."""

from __future__ import annotations  # so that `inspect.signature` works without matplotlib imported

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from riskbook.checks import input_validation
from riskbook.cohort.cohort import Cohort
from riskbook.cohort.follow_up import Horizon
from riskbook.cohort.merging import merge_patient_rows
from riskbook.cohort.new_data import NewTable, can_provide_column
from riskbook.cohort.transforms import apply_recodes, derive_columns
from riskbook.compute.store import FitStore
from riskbook.config.settings import resolve_settings
from riskbook.config.study import Study
from riskbook.errors import InvalidValueError, UserError, require_type
from riskbook.io.table import Table, encode_booleans, make_missing_column_error
from riskbook.metrics.decision_rule import DecisionRule
from riskbook.metrics.predictions import SET_COLUMNS, get_risk_column, list_further_horizons
from riskbook.metrics.scores import compute_event_rate
from riskbook.model_selection.adapter import ClassifierAdapter, adapt_estimator
from riskbook.model_selection.comparators import combine_rules, require_same_horizon
from riskbook.model_selection.cross_validation import CachedEstimator
from riskbook.model_selection.evaluation import require_both_outcomes
from riskbook.model_selection.external_validation import ExternalCohort, ScoredCohort
from riskbook.model_selection.outcome_checks import check_outcome_definition
from riskbook.model_selection.overlap import Overlap
from riskbook.model_selection.result import ValidationResult
from riskbook.model_selection.strategies import assign_population_weights, group_centres, require_class_counts
from riskbook.models.effect_summary import summarize_effects
from riskbook.models.equation_export import export_equation
from riskbook.models.equation_model import EquationModel
from riskbook.models.prediction_notes import IMPUTED_NOTE, compute_note_masks, summarize_notes
from riskbook.models.sampling import MIN_PATIENTS_PER_CLASS, Sample
from riskbook.models.stored_model import StoredModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextmanager
def _suggest_trusted() -> Iterator[None]:
    """Replace a `UserError`'s `--accept` fix, which only the commands offer, with the `trusted` key."""
    try:
        yield
    except UserError as error:
        fixes = [fix for fix in error.fixes if not isinstance(fix, input_validation.AcceptFix)]
        raise UserError(error.cause, "If the values are right, list the column under trusted.", *fixes) from None


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A final model, with the rules by which its study read the data. `fit_model` and `load_model` return one.

    Attributes
    ----------
    estimator : classifier or None
        The fitted scikit-learn estimator. It is None for a loaded model.
    cohort : Cohort or None
        The development cohort, so a pickle of this object holds patient data. It is None for a loaded model.

    Examples
    --------
    >>> import riskbook
    >>> from riskbook.cohort.simulate import simulate_cohort
    >>> model = riskbook.fit_model(riskbook.EquationModel(max_predictors=2), simulate_cohort("lymphedema", 200, seed=1))
    >>> list(model.summarize_effects())
    ['predictor', 'step', 'estimate', 'low', 'high']
    """

    stored: StoredModel
    estimator: Any = None
    cohort: Cohort | None = None

    def __repr__(self) -> str:
        return (
            f"<FittedModel of '{self.stored.description.classes[1]}' from {', '.join(self.stored.schema.predictors)}>"
        )

    @property
    def study(self) -> Study:
        """The model's rules for reading a table."""
        keys = self.stored.description.study
        # An equation file may have a `horizon` without naming a `time` column, which a Study does not allow.
        keys = keys if keys.get("time") else keys | {"horizon": None}
        return Study(**keys, path=Path("model"), data=Path("table"))

    def predict_risk(
        self, table: pd.DataFrame, *, horizon: float | None = None, trusted: Collection[str] = ()
    ) -> pd.Series:
        """Predict the risk of the event, by any horizon, from raw columns.

        Parameters
        ----------
        table : DataFrame
            Columns as the study's table had them. They are recoded, derived and checked as by `riskbook predict`.
            The outcome is not needed.
        horizon : float, optional
            One of the horizons that an `EquationModel` was fitted for. The default is the primary one.
        trusted : collection of str
            Columns whose values are right although they look unlike those in development.

        Returns
        -------
        Series
            The risk on the index of `table`, or NaN for a row that cannot be scored. If the study merges a patient's
            rows, one of them has the risk.

        Warns
        -----
        UserWarning
            For each kind of doubtful input, such as an unseen level or a value outside the training range.
        """
        if horizon is not None and horizon not in (horizons := self.stored.horizons):
            raise InvalidValueError(f"`horizon` is {horizon!r}, and the model's horizons are {horizons}.")
        column = "risk" if horizon is None or horizon == self.stored.horizons[0] else get_risk_column(horizon)
        return self._score_frame(table, trusted, self.stored.score_validated_input, [column])[column].rename("risk")

    def predict_interval(self, table: pd.DataFrame, *, trusted: Collection[str] = ()) -> pd.DataFrame:
        """Return the `low` and `high` ends of each row's 95% interval, at the primary horizon if there are several.

        `table` and `trusted` are as for `predict_risk`. The interval allows for the estimation of the coefficients,
        for the predictors that selection dropped, and for any missing values. Only an `EquationModel`, or an equation
        file with an `interval`, has one.
        """
        if not ((equation := self.stored.description.equation) and equation.interval):
            raise InvalidValueError(
                "This model has no interval.", "Use an EquationModel, or an equation file that has the key `interval`."
            )
        return self._score_frame(table, trusted, self.stored.predict_interval, ["low", "high"])

    def _score_frame(
        self, table: pd.DataFrame, trusted: Collection[str], score: Callable[..., Any], columns: list[str]
    ) -> pd.DataFrame:
        """Validate `table`, and return the `columns` of `score(validated_input, row_numbers)` on its index."""
        require_type("table", table, pd.DataFrame)
        if not len(table):
            return pd.DataFrame(index=table.index, columns=columns, dtype=float)
        text_columns = [name for name, column in self.stored.schema.columns.items() if not column.is_number]
        cells = Table.from_frame(encode_booleans(table, skipped=text_columns))
        validated, rows = self._validate_table(cells, self.study, trusted)
        with _suggest_trusted():
            shifted = self.stored.describe_missingness_shifts(validated.X[validated.scorable])
            input_validation.check_missingness_shift(shifted, trusted)
        self._warn_of_notes(validated, rows, stacklevel=4)
        return score(validated, rows.cells.index)[columns].reindex(cells.cells.index).set_axis(table.index)

    def _warn_of_notes(self, validated: input_validation.ValidatedInput, table: Table, stacklevel: int = 3) -> None:
        """Warn once for each kind of note that `riskbook predict` would print, except imputation."""
        masks = compute_note_masks(validated, table, self.study, self.stored.description.conventions.visit_columns)
        del masks[IMPUTED_NOTE]
        for message in summarize_notes(masks):
            warnings.warn(message, stacklevel=stacklevel)

    def score_table(
        self, table: Table, study: Study, trusted: Collection[str], row_numbers: pd.Index | None = None
    ) -> pd.DataFrame:
        """Return the scores of the scorable rows among `row_numbers`. The model's rules override those of `study`."""
        validated, rows = self._validate_table(table, study, trusted, row_numbers)
        return self.stored.score_validated_input(validated, rows.cells.index)

    def _validate_table(
        self, table: Table, study: Study, trusted: Collection[str], row_numbers: pd.Index | None = None
    ) -> tuple[input_validation.ValidatedInput, Table]:
        """Return the model's validated input, and the transformed rows that it comes from."""
        model_study, predictors = self.study, list(self.stored.schema.predictors)
        combined = combine_rules(model_study, study, table)
        table = table.apply_study(combined).mark_verbatim(self.stored.description.conventions.verbatim)
        for name in (name for name in predictors if not can_provide_column(table, combined, name)):
            missing_columns = [
                source
                for source in combined.list_source_columns([name])
                if source not in (*table.names, *combined.derive)
            ]
            raise make_missing_column_error([*missing_columns, name][0], "The model", table.names)
        table = apply_recodes(table, combined)
        if study.repeats == "merge" and study.id and can_provide_column(table, combined, study.id):
            table = merge_patient_rows(table, combined, check_outcome=False)
        table = table if row_numbers is None else replace(table, cells=table.cells.loc[row_numbers])
        table = derive_columns(table, combined, predictors)
        overrides = {name: text for name, text in combined.derive.items() if text != model_study.derive.get(name)}
        new = NewTable(combined, table, {"derive": overrides, "labels": study.labels})
        with _suggest_trusted():
            return input_validation.validate_input(table, new, self.stored.development, trusted), table

    def _get_equation_and_cohort(self) -> tuple[EquationModel, Cohort]:
        if not (isinstance(self.estimator, EquationModel) and self.cohort):
            kind = "a loaded model" if self.estimator is None else f"a {type(self.estimator).__name__}"
            raise InvalidValueError(f"Effects need an EquationModel that `fit_model` fitted, and this is {kind}.")
        return self.estimator, self.cohort

    def summarize_effects(self) -> pd.DataFrame:
        """Return the odds ratios or hazard ratios of an `EquationModel`.

        Returns
        -------
        DataFrame
            For each `predictor` and `step`, the shrunken ratio (`estimate`, `low`, `high`). A number's step is from
            its lower quartile to its upper, and a level's is from the reference level. A curve that turns has several
            steps from its median, and an interacting predictor has its steps at each value of the other. The 95%
            intervals follow Rubin's rules, and do not allow for the selection of predictors.
        """
        return summarize_effects(*self._get_equation_and_cohort())

    def plot_effects(self) -> Figure | None:
        """Plot the ratio along each of the leading predictors of an `EquationModel`. Return None if it has none."""
        from riskbook.plotting.effects import plot_effects

        return plot_effects(*self._get_equation_and_cohort())

    def plot_nomogram(self) -> Figure | None:
        """Plot the nomogram of an `EquationModel`. Return None if it has no predictor, or more than 30."""
        from riskbook.plotting.nomogram import plot_nomogram

        model, cohort = self._get_equation_and_cohort()
        return plot_nomogram(model, cohort, cohort.study)


def fit_model(estimator: Any, cohort: Cohort, *, fit_cache: FitStore | None = None) -> FittedModel:
    """Fit a final model to the whole cohort.

    Parameters
    ----------
    estimator : classifier
        As for `cross_validate_risk`. It is cloned, and not changed.
    cohort : Cohort
        From `load_cohort`.
    fit_cache : FitStore, optional
        Where the fit is run and cached. By default nothing is written to disk.

    Returns
    -------
    FittedModel

    Examples
    --------
    >>> import pandas as pd, riskbook
    >>> table = pd.DataFrame({"age": [50, 60, 70, 80] * 30, "died": [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1] * 10})
    >>> model = riskbook.fit_model(riskbook.EquationModel(), riskbook.load_cohort(table, outcome="died", repeats="none"))
    >>> model.predict_risk(pd.DataFrame({"age": [55, 75]})).is_monotonic_increasing
    True
    """
    require_type("cohort", cohort, Cohort, "Pass the table to `load_cohort` first.")
    study, sample = cohort.study, Sample.from_cohort(cohort)
    require_class_counts(sample, "The cohort has", MIN_PATIENTS_PER_CLASS, "It is too small to fit a model to.")
    fitted = CachedEstimator(adapt_estimator(estimator, cohort.prevalence), fit_cache or FitStore()).fit(sample)
    rule = DecisionRule(threshold=resolve_settings(study.settings).threshold)
    is_equation = isinstance(fitted, EquationModel)
    scorer = export_equation(fitted.equation_, cohort, threshold=rule.threshold) if is_equation else fitted
    stored = StoredModel.from_cohort("risk_model", scorer, sample, rule, study, cohort, pd.DataFrame(), "")
    return FittedModel(stored, fitted.estimator_ if isinstance(fitted, ClassifierAdapter) else fitted, cohort)


def validate_model(model: FittedModel, cohort: Cohort) -> ValidationResult:
    """Validate a model externally, unchanged, in another cohort.

    The cohort's raw rows are scored as by `riskbook predict`. Its own study defines the outcome and who is eligible.
    A warning counts any rows that are left out because they cannot be scored, or that match development rows.

    Parameters
    ----------
    model : FittedModel
        From `fit_model` or `load_model`.
    cohort : Cohort
        From `load_cohort`, with the model's horizon if it has one.

    Returns
    -------
    ValidationResult

    Raises
    ------
    UserError
        As `riskbook validate` does, if the risks suggest that the outcome is coded in reverse, or that `time` is in
        another unit than the model's. List a column under the cohort's `trusted` to skip its check.

    Examples
    --------
    >>> import riskbook
    >>> from riskbook.cohort.simulate import simulate_cohort
    >>> model = riskbook.fit_model(riskbook.EquationModel(max_predictors=2), simulate_cohort("lymphedema", 200, seed=1))
    >>> result = riskbook.validate_model(model, simulate_cohort("lymphedema", 200, seed=2))
    >>> list(result.compute_metrics())
    ['estimate', 'low', 'high']
    """
    require_type("model", model, FittedModel, "Pass what `fit_model` or `load_model` returns.")
    require_type("cohort", cohort, Cohort, "Pass the table to `load_cohort` first.")
    stored, study, settings = model.stored, cohort.study, resolve_settings(cohort.study.settings)
    require_same_horizon(stored.description.horizon, Horizon.from_study(study))
    assert cohort.table and cohort.row_numbers is not None
    validated, rows = model._validate_table(cohort.table, study, study.trusted, cohort.row_numbers)
    model._warn_of_notes(validated, rows)
    scores = stored.score_validated_input(validated, rows.cells.index).reindex(cohort.row_numbers)
    is_scored = scores["risk"].notna().to_numpy() & (cohort.follow_up.is_evaluable if cohort.follow_up else True)
    if not is_scored.all():
        warnings.warn(
            f"{(~is_scored).sum():,} of {len(scores):,} rows cannot be evaluated and are left out.", stacklevel=2
        )
    sample = Sample.from_cohort(cohort)[is_scored]
    require_both_outcomes(sample.to_predictions_frame())
    scored_cohort = ScoredCohort(
        NewTable(study, cohort.table, study.model_dump(exclude_defaults=True)),
        sample,
        scores[is_scored].infer_objects().reset_index(drop=True),
        cohort.follow_up[is_scored] if cohort.follow_up else None,
        study.trusted,
        weights=sample.sampling_weight,
    )
    with _suggest_trusted():
        check_outcome_definition(stored, scored_cohort)
    predictors = list(stored.schema.predictors)
    is_comparable = stored.can_match_rows and set(predictors) <= set(sample.X)
    if match_count := stored.count_development_rows(sample.X[predictors]) if is_comparable else None:
        warnings.warn(f"{match_count:,} rows match development rows, so performance may be optimistic.", stacklevel=2)
    create_result = partial(ValidationResult.from_cohort, cohort, strategy="externally")
    overlap = Overlap(match_count, is_exact=False)
    return _evaluate_scores(stored, scored_cohort, overlap, settings.threshold, create_result).apply_settings(settings)


def validate_external_cohort(
    model: StoredModel, cohort: ExternalCohort, overlap: Overlap, threshold: float | None = None
) -> ValidationResult:
    """Validate a model as `validate_model` does, in a cohort that `read_external_cohort` has read and scored.

    Parameters
    ----------
    model : StoredModel
        The model that scored `cohort`.
    cohort : ExternalCohort
        From `read_external_cohort`.
    overlap : Overlap
        From `find_overlap`.
    threshold : float, optional
        A decision threshold that replaces the model's.
    """
    check_outcome_definition(model, cohort)
    centres = None if cohort.centre is None else group_centres(cohort.centre)
    create_result = partial(
        ValidationResult,
        subgroups=cohort.subgroups,
        centres=centres,
        follow_up=cohort.follow_up,
        competing_name=cohort.competing_name,
    )
    return _evaluate_scores(model, cohort, overlap, threshold, create_result)


def _evaluate_scores(
    model: StoredModel,
    cohort: ScoredCohort,
    overlap: Overlap,
    threshold: float | None,
    create_result: Callable[..., ValidationResult],
) -> ValidationResult:
    """Weight the scored rows for the cohort's design, and pair them with the development cohort's null model."""
    # Coverage of prediction sets cannot be measured where outcomes are censored.
    scores = cohort.scores.drop(columns=SET_COLUMNS * bool(cohort.follow_up), errors="ignore")
    if cohort.follow_up and (horizon := model.description.horizon):
        times = {
            time: Horizon(time, horizon.unit).convert_to(cohort.follow_up.horizon.unit).time
            for time in list_further_horizons(scores)
        }
        scores = scores.rename(columns={get_risk_column(old): get_risk_column(new) for old, new in times.items()})
    rows = assign_population_weights(cohort.sample.to_predictions_frame().join(scores), cohort.prevalence)
    rows = rows.assign(threshold=threshold) if threshold else rows
    development_metrics = pd.DataFrame(model.description.performance, dtype=float).T
    return create_result(
        rows,
        rows.assign(risk=model.description.event_rate or compute_event_rate(rows)),
        alpha=model.rule.alpha,
        as_stored=development_metrics if len(development_metrics) else None,
        independence=overlap.independence,
    )
