"""The text and diagrams that describe the training and test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.terminology import Terms
from riskbook.limits import MAX_UNPOOLED_LEVELS
from riskbook.models.sampling import Sample
from riskbook.plotting.participant_flow import plot_participant_flow
from riskbook.plotting.style import BLUE, GREY, create_panels
from riskbook.replication.sentences import get_sampling_unit
from riskbook.reporting.sentences import format_list


@dataclass(frozen=True)
class SplitReport:
    """Sentences and diagrams that describe a cohort's split into training and test rows.

    Parameters
    ----------
    cohort : Cohort
        All rows.
    training, test : Sample
        The two sides of the split.
    terms : Terms
        The study's words for its rows and predictors.
    seed : int
        The seed of a random split.
    """

    cohort: Cohort
    training: Sample
    test: Sample
    terms: Terms
    seed: int

    def _format_criterion(self) -> str:
        return f"as those with {self.terms.held_out}" if self.terms.held_out else f"at random (seed {self.seed})"

    def describe_sizes(self, fold_count: int) -> str:
        """Describe the number of rows and events on each side."""
        event_count = self.test.y.sum()
        return (
            f"{len(self.test):,} {self.terms.unit} with {event_count:,} events were held out {self._format_criterion()}. "
            f"The other {len(self.training):,}, with {self.training.y.sum():,} events, form {fold_count} folds. "
            f"One test event more or less moves sensitivity by {100 / event_count:.1f} points."
        )

    def describe_method(self) -> str:
        """Describe how the test rows were selected."""
        stratification = "" if self.terms.held_out else f", by {get_sampling_unit(self.cohort)} and stratified"
        return (
            f"We held out {self.test.describe_size(self.terms.unit)} {self._format_criterion()}{stratification}, "
            f"which left {self.training.describe_size(self.terms.unit)} for training."
        )

    def describe_subsample(self, subsample: Sample) -> str:
        """Describe the `subsample` that the search uses, or return "" if it has every training row."""
        if len(subsample) == len(self.training):
            return ""
        return (
            f"The search used a stratified subsample of {get_sampling_unit(self.cohort)}s: "
            f"{subsample.describe_size('observations')}, of {len(self.training):,}. The tuned models were refitted on "
            "the whole, up to any model's size limit, with the hyperparameters, rounds and thresholds found there."
        )

    def describe_pooled_levels(self) -> str:
        """Name the predictors whose rare levels are pooled, or return "" if there are none."""
        labels = [
            self.terms.labels[name]
            for name, column in self.training.X.select_dtypes("category").items()
            if not column.cat.ordered and column.nunique() > MAX_UNPOOLED_LEVELS + 1
        ]
        sentence = f"In each fit, levels past the commonest {MAX_UNPOOLED_LEVELS} are pooled in {format_list(labels)}."
        return sentence if labels else ""

    def describe_leakage_prevention(self) -> str:
        """Describe how the test rows are isolated from fitting and selection."""
        return (
            f"Splits go by {get_sampling_unit(self.cohort)}, every step of this run is fitted within its fold, and the "
            "search that selects a pair cannot read the test set."
        )

    def plot_participant_flow(self) -> Figure:
        """Plot the row count after each exclusion, and on each side of the split."""
        outcomes = {"Analysed": self.cohort.outcome, "Training set": self.training.y, "Test set": self.test.y}
        return plot_participant_flow(self.cohort.flow, outcomes)

    @staticmethod
    def plot_workflows(workflows: Mapping[str, Sequence[str]]) -> Figure:
        """Plot each of `workflows` under its title, with a box for each step."""
        figure, axes = create_panels(len(workflows), 1.25, across=1)
        for axis, (title, steps) in zip(axes, workflows.items(), strict=True):
            axis.set(xlim=(0, len(steps)), ylim=(0, 1))
            axis.set_title(title, loc="left", weight="bold")
            axis.axis("off")
            for index, step in enumerate(steps):
                axis.fill_between([index + 0.02, index + 0.86], 0.04, 0.96, facecolor="#e8f1f8", edgecolor=BLUE)
                axis.text(index + 0.44, 0.5, step, ha="center", va="center", size=8)
                if index:
                    axis.annotate(
                        "", (index + 0.02, 0.5), (index - 0.14, 0.5), arrowprops={"arrowstyle": "->", "color": GREY}
                    )
        return figure
