"""The cohort: a study's table after its rules, ready for modelling."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.cohort.labels import Labels, apply_labels, format_column_label, format_level_label
from riskbook.cohort.private_rules import PrivateRules
from riskbook.cohort.row_selection import Flow
from riskbook.config.study import Conventions, Study
from riskbook.errors import InvalidValueError
from riskbook.io.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """The selected rows of a study's table. Its frames are indexed by position; `index` has the source's labels.

    Examples
    --------
    >>> import riskbook
    >>> cohort = riskbook.simulate_cohort("alnm", 120)
    >>> len(cohort.predictors), sorted(set(cohort.outcome.tolist()))
    (120, [0, 1])
    """

    study: Study
    index: pd.Index  # each row's label in the source DataFrame, or else its `row_numbers`
    row_numbers: pd.Index  # in the file, or counted from 1 in a DataFrame
    predictors: pd.DataFrame  # floats and Categoricals, under the user's names
    outcome: np.ndarray  # 1 for the event
    patient: np.ndarray  # 0, 1, ... by first appearance
    ids: pd.Series | None
    unit: str  # "patients" or "records"
    held_out: np.ndarray | None  # only when the study splits by site or time
    subgroups: pd.DataFrame  # all Categorical
    compare_with: pd.DataFrame
    flow: Flow
    class_names: tuple[str, str]  # non-event, event
    predicts: str = ""  # the event's name as a noun phrase, without any horizon
    held_out_rule: str = ""  # a description, such as "site C"
    centre: pd.Series | None = None  # Categorical, with display labels as levels
    follow_up: FollowUp | None = None  # with it, `outcome` is the event by the horizon
    prevalence: float | None = None  # in the population, if this is a case-control sample
    weights: np.ndarray | None = None  # positive sampling weights
    competing_name: str = ""  # the competing event's display name, if the study has one
    private_rules: PrivateRules = field(default_factory=PrivateRules)
    table: Table | None = None  # its rows as text, before any rule or merge, for scoring by a stored model
    labels: Labels = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)  # predictors dropped as "empty" or "constant"
    normalized_columns: tuple[str, ...] = ()  # predictors in which several spellings became one level
    changes: list[str] = field(default_factory=list)  # what was recoded, merged, derived or read at a limit
    conventions: Conventions = field(default_factory=Conventions)
    sources: pd.DataFrame = field(default_factory=pd.DataFrame)  # other columns that predictors are derived from
    without_outcome: pd.DataFrame = field(default_factory=pd.DataFrame)  # predictors of rows with no outcome
    without_outcome_patient: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))  # their patient codes
    true_risk: np.ndarray | None = None  # simulated only
    true_drivers: dict[str, float] | None = None  # simulated only: mean absolute contribution to the log odds

    def __repr__(self) -> str:
        """Show only counts, since a notebook saves its outputs and the fields hold patient data."""
        event_count, predictor_count = int(self.outcome.sum()), self.predictors.shape[1]
        return f"<Cohort: {len(self.outcome):,} {self.unit}, {event_count:,} events, {predictor_count:,} predictors>"

    def at_horizon(self, horizon: Horizon | float) -> Cohort:
        """Return the same cohort with `horizon` as primary, and that horizon's outcome, strata and class names."""
        if self.follow_up is None:
            raise InvalidValueError("`at_horizon` needs a cohort with follow-up.", "Give the study a `time`.")
        follow_up = self.follow_up.at_horizon(horizon)
        return replace(
            self,
            study=self.study.replace_horizons([item.time for item in follow_up.horizons]),
            outcome=follow_up.outcome,
            follow_up=follow_up,
            class_names=follow_up.horizon.format_class_names(self.predicts),
        )

    def drop_raw_table(self) -> Cohort:
        """Return a copy to persist: `table` includes excluded columns, so it stays only if `compare_with` needs it."""
        return self if self.study.score_files or self.study.score_formulas else replace(self, table=None)

    def get_label(self, column: str) -> str:
        """Return the display name of `column`, with its unit."""
        return format_column_label(self.labels, column)

    def get_prose_label(self, column: str) -> str:
        """Return the display name of `column` without its unit, unless another column has the same name."""
        names = [label.name or key for key, label in self.labels.items()]
        name = (column in self.labels and self.labels[column].name) or column
        return self.get_label(column) if names.count(name) > 1 else name

    def get_level_label(self, column: str, level: str | float) -> str:
        """Return the display name of `level`, which may be the 0 or 1 of a numeric column."""
        return format_level_label(self.labels, column, level)

    def get_labelled_subgroups(self) -> dict[str, pd.Series]:
        """Return the subgroup columns by display name, with display labels as their levels."""
        return apply_labels(self.subgroups, self.labels)
