"""`ValidationResult`: a model's predictions for validation patients, and the tables and figures made from them."""

from __future__ import annotations  # so that `inspect.signature` works without matplotlib imported

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.columns import convert_to_subgroups
from riskbook.cohort.follow_up import MIN_AT_RISK, FollowUp, Horizon
from riskbook.cohort.labels import Labels, apply_labels
from riskbook.config.settings import Settings
from riskbook.errors import InvalidValueError, suggest_name
from riskbook.metrics import performance
from riskbook.metrics.censoring import assign_censoring_weights, estimate_median_follow_up
from riskbook.metrics.intervals import Bootstrap, Scores
from riskbook.metrics.predictions import as_predictions, get_risk_column, list_further_horizons
from riskbook.metrics.scores import compute_event_rate, compute_risk_quantiles
from riskbook.metrics.tables import join_intervals
from riskbook.model_selection.strategies import group_centres

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_ROC_CURVES = 8
MAX_CALIBRATION_PANELS = 6


@dataclass(frozen=True, eq=False, repr=False)
class ValidationResult:
    """A model's predictions for validation patients, with their metrics and figures.

    `cross_validate_risk`, `validate_model` and `evaluate_predictions` return one. Every metric allows for the study's
    design: repeated rows of a patient, censoring, competing events, delayed entry, sampling weights, case-control
    sampling and centres. Intervals are 95% intervals.
    Each `plot_` method returns a matplotlib figure.

    Attributes
    ----------
    predictions : DataFrame
        The scored rows, on the cohort's index.
    strategy : str
        How the model was validated, such as "by 5-fold cross-validation".
    independence : {"independent", "overlapping", "unknown"}
        Whether the model was fitted to any of the scored patients.

    Examples
    --------
    >>> import riskbook
    >>> result = riskbook.evaluate_predictions([0, 0, 1, 0, 1, 1] * 10, [0.1, 0.2, 0.3, 0.4, 0.7, 0.9] * 10)
    >>> result
    <ValidationResult: 60 rows, 30 events>
    >>> result.compute_metrics().loc[["auc", "brier"], "estimate"].round(2).tolist()
    [0.89, 0.13]
    """

    rows: pd.DataFrame  # as `as_predictions` reads them; `row` is the position in the cohort
    null_rows: pd.DataFrame  # the same rows under the null model
    # The next five fields have a value for every row of the cohort, scored or not.
    subgroups: dict[str, pd.Series] = field(default_factory=dict)
    centres: pd.Series | None = None  # grouped, if there are many
    follow_up: FollowUp | None = None
    identifiers: pd.DataFrame | None = None  # the user's index, with any `id` and `centre`
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)  # the columns that can define subgroups
    labels: Labels = field(default_factory=dict)
    strategy: str = ""
    outer_folds: int | None = None
    resamples: int = 1000
    seed: int = 42
    threshold_range: tuple[float, float] | None = None
    alpha: float | None = None  # of the prediction sets
    as_stored: pd.DataFrame | None = None  # the metrics in development, for an external validation
    independence: Literal["independent", "overlapping", "unknown"] = "independent"
    competing_name: str = ""  # the competing event's display name

    def __post_init__(self) -> None:
        if missing_count := int(pd.isna(as_predictions(self.rows).risk).sum()):
            raise InvalidValueError(
                f"`risk` is missing in {missing_count:,} of {len(self.rows):,} rows.", "Drop those rows."
            )

    def __repr__(self) -> str:
        size = f"{len(self.rows):,} rows, {self.rows['outcome'].sum():,} events"
        return f"<ValidationResult: {size}{f', validated {self.strategy}' if self.strategy else ''}>"

    @classmethod
    def from_cohort(cls, cohort: Cohort, rows: pd.DataFrame, null_rows: pd.DataFrame, **fields: Any) -> Self:
        """Attach the ids, centres, subgroups and follow-up of `cohort` to the predictions in `rows`."""
        identifiers = {"id": cohort.ids, "centre": cohort.centre}
        return cls(
            rows,
            null_rows,
            subgroups=cohort.get_labelled_subgroups(),
            centres=None if cohort.centre is None else group_centres(cohort.centre),
            follow_up=cohort.follow_up,
            identifiers=pd.DataFrame(
                {name: column.array for name, column in identifiers.items() if column is not None}, cohort.index
            ),
            covariates=pd.DataFrame(dict(cohort.predictors.items()) | dict(cohort.subgroups.items())),
            labels=cohort.labels,
            competing_name=cohort.competing_name,
            **fields,
        )

    def apply_settings(self, settings: Settings) -> Self:
        """Return a copy that uses the `bootstraps`, `seed` and `thresholds` of `settings`."""
        return replace(self, resamples=settings.bootstraps, seed=settings.seed, threshold_range=settings.thresholds)

    @property
    def predictions(self) -> pd.DataFrame:
        """The scored rows on the cohort's index: any `id` and `centre`, then `outcome`, `risk` and any design columns.

        A row that was censored before the horizon has an `outcome` of 0 and a `weight` of 0.
        """
        values = self.rows.drop(columns=["row", "patient", "centre", "stratum", "base_risk"], errors="ignore")
        values = values[["outcome", "risk", *values.columns.drop(["outcome", "risk"])]].dropna(axis=1, how="all")
        if self.identifiers is None:
            return values.set_axis(self.rows["row"].to_numpy())
        return self.identifiers.iloc[self.rows["row"]].assign(**{name: column.array for name, column in values.items()})

    @property
    def horizons(self) -> list[Horizon]:
        """The horizons at which the model gave risks and enough patients were followed, the primary one first."""
        if not self.follow_up:
            return []
        scored = self.follow_up[self.rows["row"].to_numpy()]
        further = [scored.at_horizon(time) for time in list_further_horizons(self.rows)]
        return [
            scored.horizon,
            *(
                item.horizon
                for item in further
                if item.count_at_risk(item.horizon.time) >= MIN_AT_RISK and item.outcome.any()
            ),
        ]

    def at_horizon(self, horizon: Horizon | float) -> Self:
        """Return the result for one of `horizons`. A further horizon's has no decision threshold."""
        time = horizon.time if isinstance(horizon, Horizon) else horizon
        if not self.follow_up or time not in (times := [item.time for item in self.horizons]):
            available = f"the horizons are {times}" if self.follow_up else "the outcome has no follow-up time"
            raise InvalidValueError(f"`horizon` is {time:g}, and {available}.")
        if time == self.follow_up.horizon.time:
            return self
        follow_up = self.follow_up.at_horizon(time)
        scored = follow_up[self.rows["row"].to_numpy()]
        rows = self.rows.filter(["row", "patient", "centre", "sampling_weight"]).reset_index(drop=True)
        rows = rows.assign(outcome=scored.outcome, risk=self.rows[get_risk_column(time)].to_numpy(), threshold=np.nan)
        rows = rows.join(scored.truncate_to_horizon())[scored.is_evaluable].reset_index(drop=True)
        rows = assign_censoring_weights(rows)
        null_rows = rows.assign(risk=compute_event_rate(rows))
        return replace(self, rows=rows, null_rows=null_rows, follow_up=follow_up, as_stored=None)

    @property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.resamples, self.seed, self.outer_folds)

    @property
    def threshold(self) -> float:
        """The decision threshold (the median, if it was tuned in each fold), or NaN if there is none."""
        return float(self.rows["threshold"].dropna().median())

    @property
    def threshold_grid(self) -> np.ndarray:
        """The default thresholds of the decision curve."""
        grid = performance.make_threshold_grid(self.rows, between=self.threshold_range)
        return np.union1d(grid, self.rows["threshold"].dropna())

    @property
    def reference_threshold(self) -> float:
        """The decision threshold or, without one, the round value of `threshold_grid` nearest to the event rate."""
        if not np.isnan(self.threshold):
            return self.threshold
        grid = self.threshold_grid
        candidates = grid[is_round] if (is_round := performance.is_round_threshold(grid)).any() else grid
        return float(candidates[np.abs(candidates - compute_event_rate(self.rows)).argmin()])

    @property
    def is_internal_external(self) -> bool:
        """Whether each centre was scored by a model that was fitted to the other centres."""
        return as_predictions(self.rows).centre is not None

    @property
    def is_case_control(self) -> bool:
        """Whether the rows are weighted to a stated `prevalence`."""
        predictions = as_predictions(self.rows)
        return predictions.weight is not None and predictions.sampling_weight is None and not predictions.is_censored

    @property
    def is_pooled(self) -> bool:
        """Whether `compute_metrics` pools over the centres."""
        return (
            self.is_internal_external and self.centres is not None and len(self.compute_pooled_metrics().dropna()) > 0
        )

    # Several findings and figures need these tables, so their bootstraps run once.
    @cached_property
    def _metrics(self) -> pd.DataFrame:
        return performance.compute_reported_metrics(self.rows, self.centres, self.bootstrap)

    @cached_property
    def _net_benefit(self) -> pd.DataFrame:
        return performance.compute_decision_curves({"the_model": self.rows}, self.bootstrap, self.threshold_grid)

    @cached_property
    def _centre_metrics(self) -> pd.DataFrame:
        return performance.compute_centre_metrics(self.rows, self._get_centres(), self.bootstrap)

    def _get_centres(self) -> pd.Series:
        if self.centres is None:
            raise InvalidValueError("These predictions have no centres.", "Give `centre`.")
        return self.centres

    def _split_by_centre(self, max_count: int) -> dict[str, pd.DataFrame]:
        """Return the rows of the `max_count` largest centres with an estimable AUC, by truncated label."""
        from riskbook.plotting.style import truncate_labels

        largest = self._centre_metrics.dropna(subset="auc").nlargest(max_count, "n")["centre"]
        largest = largest[largest.isin(self._get_centres().cat.categories.astype(str))]
        centre = self._get_centres().iloc[self.rows["row"]].astype(str).to_numpy()
        labels = zip(largest, truncate_labels(largest, 22), strict=True)
        return {label: assign_censoring_weights(self.rows[centre == level]) for level, label in labels}

    def compute_metrics(self) -> pd.DataFrame:
        """Compute discrimination, calibration and overall accuracy.

        After internal-external cross-validation of three or more centres, `auc`, `observed_over_expected`,
        `intercept` and `slope` are pooled over the centres.

        Returns
        -------
        DataFrame
            A row for each metric that applies, with the columns `estimate`, `low` and `high`.
        """
        return self._metrics.copy()

    def tabulate_metrics(self) -> pd.DataFrame:
        """Return `compute_metrics` with a `metric` column, beside any metrics that were stored with the model."""
        if self.as_stored is None:
            return self._metrics.reset_index()
        table = join_intervals({"external": self._metrics, "development": self.as_stored}, "metric")
        return table[table["metric"].isin(self._metrics.index)]

    def compute_observed_risk(self) -> pd.Series:
        """Compute the `estimate`, `low` and `high` of the risk of the event, allowing for censoring."""
        return Scores({"": self.rows}, Bootstrap(self.resamples, self.seed)).compute_intervals("observed").iloc[0]

    def compute_median_follow_up(self) -> float:
        """Compute the median follow-up time by the reverse Kaplan-Meier method, or NaN if it is not reached."""
        follow_up = self._get_follow_up()[self.rows["row"].to_numpy()]
        rows = self.rows.assign(time=follow_up.time, censored=~follow_up.event & ~follow_up.competing)
        return estimate_median_follow_up(rows)

    def _get_follow_up(self) -> FollowUp:
        if self.follow_up is None:
            raise InvalidValueError("These predictions have no follow-up time.", "Give `time` and `horizon`.")
        return self.follow_up

    def compute_net_benefit(self, thresholds: Sequence[float] | None = None) -> pd.DataFrame:
        """Compute the decision curve.

        Parameters
        ----------
        thresholds : sequence of float, optional
            Risk thresholds between 0 and 1. The default is `threshold_grid`.

        Returns
        -------
        DataFrame
            For each `threshold`, the net benefit of `the_model` and of `treat_all`, and the `gain` over the better of
            treating everyone and treating no one. Each has a `_low` and a `_high`; those of `gain` are simultaneous.
        """
        if thresholds is None:
            return self._net_benefit.copy()
        return performance.compute_decision_curves(
            {"the_model": self.rows}, self.bootstrap, _check_thresholds(thresholds)
        )

    def compute_threshold_metrics(self, thresholds: Sequence[float] | None = None) -> pd.DataFrame:
        """Compute the proportion `flagged`, sensitivity, specificity and predictive values at each `cut_off`.

        Parameters
        ----------
        thresholds : sequence of float, optional
            The default is the round values of `threshold_grid`, and the decision threshold.
        """
        grid = self.threshold_grid
        default = grid[performance.is_round_threshold(grid) | (grid == self.threshold)]
        grid = default if thresholds is None else _check_thresholds(thresholds)
        scores = Scores({value: self.rows.assign(threshold=value) for value in grid}, self.bootstrap, by="cut_off")
        table = scores.summarize(["flagged", "sensitivity", "specificity", "precision", "npv"])
        return table.drop(columns=["n", "events"]).rename(columns=lambda name: name.replace("precision", "ppv"))

    def compute_subgroup_metrics(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Compute the AUC, calibration and any sensitivity and specificity in each subgroup.

        Parameters
        ----------
        by : str or sequence of str, optional
            Names of predictors or of the study's `subgroups`. The default is all of the study's `subgroups`.

        Returns
        -------
        DataFrame
            A row for each `subgroup` and `level`. The intervals are not adjusted for multiplicity.
        """
        if by is None:
            return performance.compute_subgroup_metrics(self.rows, self.subgroups, self.bootstrap)
        names = [by] if isinstance(by, str) else list(by)
        for name in (name for name in names if name not in self.covariates):
            raise InvalidValueError(
                f"`by` names '{name}', which is neither a predictor nor a subgroup."
                f"{suggest_name(name, self.covariates.columns)}",
                "List it under `subgroups`.",
            )
        subgroups = apply_labels(convert_to_subgroups(self.covariates[names]), self.labels)
        return performance.compute_subgroup_metrics(self.rows, subgroups, self.bootstrap)

    def compute_subgroup_net_benefit(self, threshold: float | None = None) -> pd.DataFrame:
        """Compute the net benefit of `the_model` and of `treat_all`, and the `gain`, in each of the study's subgroups.

        Parameters
        ----------
        threshold : float, optional
            A risk threshold between 0 and 1. The default is `reference_threshold`.
        """
        [value] = _check_thresholds([self.reference_threshold if threshold is None else threshold])
        return performance.compute_subgroup_net_benefit(self.rows, self.subgroups, self.bootstrap, value)

    def compute_centre_metrics(self) -> pd.DataFrame:
        """Compute the AUC and calibration in each centre."""
        return self._centre_metrics.copy()

    def compute_centre_net_benefit(self, threshold: float | None = None) -> pd.DataFrame:
        """Compute the net benefit of `the_model` and of `treat_all`, and the `gain`, in each centre.

        Parameters
        ----------
        threshold : float, optional
            A risk threshold between 0 and 1. The default is `reference_threshold`.
        """
        [value] = _check_thresholds([self.reference_threshold if threshold is None else threshold])
        return performance.compute_centre_net_benefit(self.rows, self._get_centres(), self.bootstrap, value)

    def compute_pooled_metrics(self) -> pd.DataFrame:
        """Pool the centres' metrics by random effects.

        Returns
        -------
        DataFrame
            For each metric, the mean (`estimate`, `low`, `high`), the prediction interval for a new centre (`new_low`,
            `new_high`), and the `p` for heterogeneity.
        """
        return performance.pool_centre_metrics(self.compute_centre_metrics(), left_out=self.is_internal_external)

    def _split_by_risk(self, edges: Sequence[float] | None) -> dict[str, pd.DataFrame]:
        quartiles = [float(f"{risk:.2g}") for risk in compute_risk_quantiles(self.rows, [0.25, 0.5, 0.75])]
        return performance.split_by_risk(
            self.rows, sorted(set(quartiles if edges is None else _check_thresholds(edges)))
        )

    def compute_risk_groups(self, edges: Sequence[float] | None = None) -> pd.DataFrame:
        """Compute the mean predicted risk and the observed risk in each risk group of five or more patients.

        Parameters
        ----------
        edges : sequence of float, optional
            The risks that divide the groups. The default is the quartiles of the risks, to two significant figures.
        """
        bootstrap = Bootstrap(self.resamples, self.seed)  # an observed risk does not depend on the overlapping fits
        table = pd.concat(
            Scores({name: rows}, bootstrap, by="predicted_risk").summarize(["expected", "observed"])
            for name, rows in self._split_by_risk(edges).items()
        )
        table = table.drop(columns=["expected_low", "expected_high"]).rename(columns={"expected": "mean_risk"})
        return table.reset_index(drop=True)

    def plot_calibration(self, ax: Axes | None = None) -> Figure:
        """Plot the calibration curve with a pointwise band, and without `ax` also the risks by outcome."""
        from riskbook.plotting.performance import plot_calibration

        return plot_calibration(self.rows, self.threshold, ax)

    def plot_roc(self, ax: Axes | None = None, name: str = "The model") -> Figure | None:
        """Plot the ROC curve as `name`, on `ax` if given. After internal-external validation, plot the largest centres'."""
        from riskbook.plotting.curves import plot_roc_curves

        curves = {name: self.rows}
        # One curve over all the rows would credit the model for telling centres apart.
        if self.centres is not None and self.is_internal_external:
            by_centre = self._split_by_centre(MAX_ROC_CURVES)
            curves = by_centre if len(by_centre) > 1 else curves
        return plot_roc_curves(curves, ax, get_label=str)

    def plot_decision_curve(self, thresholds: Sequence[float] | None = None, ax: Axes | None = None) -> Figure:
        """Plot `compute_net_benefit(thresholds)`, on `ax` if given."""
        from riskbook.plotting.performance import plot_decision_curves

        return plot_decision_curves(self.compute_net_benefit(thresholds), ax)

    def plot_cumulative_incidence(self, edges: Sequence[float] | None = None) -> Figure:
        """Plot the cumulative incidence in each group of `compute_risk_groups(edges)`, with the numbers at risk."""
        from riskbook.plotting.performance import plot_cumulative_incidence

        horizon = self._get_follow_up().horizon
        return plot_cumulative_incidence(self._split_by_risk(edges), horizon, self.competing_name)

    def plot_centres(self) -> Figure:
        """Plot each centre's AUC, O/E ratio and calibration slope as a forest plot, with the pooled estimates."""
        from riskbook.plotting.performance import plot_forest

        reference_values = {"auc": 0.5, "observed_over_expected": 1, "slope": 1}
        pooled = self.compute_pooled_metrics().dropna()
        return plot_forest(self._centre_metrics, pooled, reference_values, pooled_label="Random-effects mean")

    def plot_centre_calibration(self) -> Figure | None:
        """Plot the calibration curve in each of the six largest centres. Return None if under two are estimable."""
        from riskbook.plotting.horizons import plot_calibration_panels

        by_centre = self._split_by_centre(MAX_CALIBRATION_PANELS)
        return plot_calibration_panels(by_centre) if len(by_centre) > 1 else None


def _check_thresholds(thresholds: Sequence[float]) -> np.ndarray:
    values = np.unique(np.asarray(thresholds, dtype=float))
    if not (len(values) and ((values > 0) & (values < 1)).all()):
        raise InvalidValueError(f"Risk thresholds must be above 0 and below 1, and they are {values.tolist()}.")
    return values
