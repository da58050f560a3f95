"""The text, tables and figures that report SHAP values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from riskbook.cohort.cohort import Cohort
from riskbook.number_format import format_number
from riskbook.plotting.style import BLUE, GREY, ORANGE, create_panels, get_short_labels, truncate_labels
from riskbook.replication.explanation import Explanation, convert_to_numeric, find_related_predictor, get_higher_level
from riskbook.replication.sentences import format_pair
from riskbook.replication.tuning import Pair
from riskbook.reporting.page import Page
from riskbook.reporting.sentences import format_list
from riskbook.text import pluralize_noun

MAX_SHOWN_PREDICTORS = 12
MAX_DEPENDENCE_PANELS = 6
MAX_SHOWN_LEVELS = 6
MARKER_STYLE = {"s": 7, "linewidths": 0, "rasterized": True}


def _compute_swarm_offsets(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return vertical offsets within ±0.38 that separate the `values` in each bin."""
    index_in_bin = pd.Series(values).groupby(np.digitize(values, edges)).cumcount().to_numpy()
    offsets = np.ceil(index_in_bin / 2) * (-1) ** index_in_bin
    return 0.38 * offsets / max(np.abs(offsets).max(), 4)


def _set_level_ticks(axis: Any, column: pd.Series, cohort: Cohort) -> pd.Series:
    """Give `axis` a tick for each frequent level of `column`, and return each row's tick position."""
    frequent = column.value_counts().head(MAX_SHOWN_LEVELS).index
    levels = [level for level in column.astype("category").cat.categories if level in frequent]
    labels = truncate_labels((cohort.get_level_label(str(column.name), level) for level in levels), 14)
    rotation = {"rotation": 30, "ha": "right"} if len("".join(labels)) > 18 else {}
    axis.set_xticks(range(len(levels)), labels, **rotation)
    return column.astype(object).map({level: index for index, level in enumerate(levels)}).astype(float)


@dataclass(frozen=True)
class ShapReport:
    """Writes findings on SHAP values to a chapter, and formats their tables and figures.

    Parameters
    ----------
    chapter : Chapter
        Receives the text.
    cohort : Cohort
        Gives the labels of predictors and their levels.
    explanations : dict of (str, str) to Explanation
        The results of `ShapExplainer.explain_pair`, by pipeline and model.
    top_count : int, default=5
        The number of predictors to report for each model.
    min_correlation : float, default=0.5
        The absolute rank correlation of a predictor with its SHAP values above which its direction is reported.
    """

    chapter: Page
    cohort: Cohort
    explanations: dict[Pair, Explanation]
    top_count: int = 5
    min_correlation: float = 0.5

    format_pair = staticmethod(format_pair)

    def _format_predictor_label(self, explanation: Explanation, name: str) -> str:
        """Return the label of the predictor `name`, with its higher level if it has exactly two unordered ones."""
        level = get_higher_level(explanation.X[name])
        return self.cohort.get_label(name) + (f": {self.cohort.get_level_label(name, level)}" if level else "")

    def plot_summary(self, pair: Pair) -> Figure:
        """Plot the top predictors' mean absolute SHAP values for `pair`, beside a beeswarm of every explained row."""
        explanation = self.explanations[pair]
        importance = explanation.compute_importance().head(MAX_SHOWN_PREDICTORS)
        colormap = sns.blend_palette([BLUE, "#b58fc4", ORANGE], as_cmap=True).with_extremes(bad="0.7")
        figure, (bar_axis, swarm_axis) = create_panels(
            2, 1.2 + 0.27 * len(importance), sharey=True, width_ratios=[1, 2]
        )
        bar_axis.barh(range(len(importance)), importance, color=BLUE, height=0.6)
        labels = [self._format_predictor_label(explanation, name) for name in importance.index]
        bar_axis.set_yticks(range(len(importance)), truncate_labels(labels, 38))
        bar_axis.set(xlabel="Mean |SHAP|", ylim=(len(importance) - 0.4, -0.6))
        swarm_axis.axvline(0, color="0.8", linewidth=0.8, zorder=0)
        edges = np.histogram_bin_edges(explanation.values[importance.index], 80)
        for index, name in enumerate(importance.index):
            values, rank = (
                explanation.values[name].to_numpy(),
                convert_to_numeric(explanation.X[name]).rank(method="dense"),
            )
            colors = colormap(np.ma.masked_invalid((rank - 1) / max(rank.max() - 1, 1)))
            swarm_axis.scatter(values, index + _compute_swarm_offsets(values, edges), c=colors, **MARKER_STYLE)
        swarm_axis.set_xlabel(f"SHAP value ({explanation.scale})")
        colorbar = figure.colorbar(
            ScalarMappable(cmap=colormap), ax=swarm_axis, aspect=40, ticks=[0, 1], label="Predictor's value"
        )
        colorbar.set_ticklabels(["Low", "High"])
        return figure

    def plot_dependence(self, pair: Pair) -> Figure:
        """Plot the top predictors of `pair` against their SHAP values, with missing values at the left."""
        explanation = self.explanations[pair]
        names, generator = explanation.compute_importance().index[:MAX_DEPENDENCE_PANELS], np.random.default_rng(0)
        figure, axes = create_panels(len(names), 2.4, across=3, sharey=True)
        for axis, name in zip(axes, names, strict=True):
            x, values, is_missing = explanation.X[name], explanation.values[name], explanation.X[name].isna()
            if isinstance(x.dtype, pd.CategoricalDtype) or x.nunique() <= 2:
                x = _set_level_ticks(axis, x, self.cohort) + generator.uniform(-0.15, 0.15, len(x))
            axis.scatter(x, values, color=BLUE, alpha=0.6, **MARKER_STYLE)
            if is_missing.any():
                missing_x = x.min() - ((x.max() - x.min()) or 1) * generator.uniform(0.1, 0.18, is_missing.sum())
                ticks = [tick for tick in axis.get_xticks() if x.min() - 0.2 <= tick <= x.max() + 0.2]
                axis.scatter(missing_x, values[is_missing], color="0.6", alpha=0.6, **MARKER_STYLE)
                axis.set_xticks(ticks)
            axis.axhline(0, color="0.8", linewidth=0.8, zorder=0)
            axis.set_xlabel(get_short_labels(names, self.cohort.get_label, 32)[name])
        figure.supylabel(f"SHAP value ({explanation.scale})", size="medium")
        return figure

    def plot_fold_ranks(self, pairs: list[Pair]) -> Figure | None:
        """Plot the median and range of each top predictor's rank across folds, in a panel for each of `pairs`."""
        if not pairs:
            return None
        figure, axes = create_panels(len(pairs), 3.4, width=min(7.5, 5 * len(pairs)))
        for axis, pair in zip(axes, pairs, strict=True):
            ranks = self.explanations[pair].compute_fold_ranks().head(MAX_SHOWN_PREDICTORS)
            axis.hlines(range(len(ranks)), ranks.min(axis=1), ranks.max(axis=1), color=GREY)
            axis.plot(ranks.median(axis=1).to_numpy(), range(len(ranks)), "o", color=BLUE)
            axis.set_yticks(range(len(ranks)), truncate_labels(map(self.cohort.get_label, ranks.index), 26))
            axis.set(xlabel="Rank within a fold", ylim=(len(ranks) - 0.5, -0.5))
            axis.set_title(format_pair(pair), loc="right", size="small")
            axis.xaxis.get_major_locator().set_params(integer=True)
        return figure

    def tabulate_importance(self, missing_rates: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return each predictor's missing rate and proportion of each model's importance, and the top rows as text."""
        columns = {
            f"Share: {format_pair(pair)}": explanation.compute_importance_proportions()
            for pair, explanation in self.explanations.items()
        }
        headers = dict(zip(columns, (f"Importance: {format_pair(pair)}" for pair in self.explanations), strict=True))
        table = pd.concat(columns, axis=1)
        table.insert(0, "Missing", missing_rates)
        table = table.rename(index=self.cohort.get_label).rename_axis("Predictor")
        return table.reset_index(), table.head(MAX_SHOWN_PREDICTORS).map("{:.1%}".format).rename(
            columns=headers
        ).reset_index()

    def show_top_predictors(self, pair: Pair) -> None:
        """Report the top predictors of `pair`, the direction of each one's effect, and the additivity error."""
        explanation, get_label = self.explanations[pair], self.cohort.get_label
        importance = explanation.compute_importance()
        names = importance[importance > 0].index[: self.top_count]
        correlations = explanation.compute_rank_correlations()[names]
        sentences = [f"For {format_pair(pair)}, the leading predictors were {format_list(map(get_label, names))}."]
        for verb, sign in {"raised": 1, "lowered": -1}.items():
            phrases = [
                f"“{self._format_predictor_label(explanation, name)}”"
                if get_higher_level(explanation.X[name])
                else f"higher values of {get_label(name)}"
                for name in names[sign * correlations > self.min_correlation]
            ]
            sentences.append(f"The risk was {verb} by {format_list(phrases)}." if phrases else "")
        self.chapter.say(
            *sentences,
            f"Over {pluralize_noun(len(explanation.output), 'explained observation')}, the SHAP values added up to the "
            "model's "
            f"{explanation.scale} with a largest error of {explanation.compute_additivity_error():.1g}.",
        )

    def show_stability(self, stable_counts: dict[Pair, int], correlations: dict[Pair, float]) -> None:
        """Report how many predictors were among the top in every fold, and the mean rank correlation between folds."""
        sentences = [
            f"For {format_pair(pair)}, {count} of the top {min(self.top_count, self.explanations[pair].X.shape[1])} "
            "stayed there in every fold, and the mean rank correlation between two folds was "
            f"{format_number(correlations[pair])}."
            for pair, count in stable_counts.items()
        ]
        self.chapter.say(*sentences)

    def show_rank_difference(self, pairs: list[Pair], X: pd.DataFrame, min_mutual_information: float) -> None:
        """Report the top predictor whose rank differs most between two `pairs`, and any related column of `X`.

        A column is related if its adjusted mutual information with that predictor exceeds `min_mutual_information`.
        """
        proportions = pd.DataFrame(
            {format_pair(pair): self.explanations[pair].compute_importance_proportions() for pair in pairs}
        )
        ranks = proportions.fillna(0).rank(ascending=False, method="min").astype(int)
        differences = (ranks.max(axis=1) - ranks.min(axis=1))[ranks.min(axis=1) <= self.top_count]
        if differences.max() <= 2:
            return self.chapter.say("The two models ranked each one's leading predictors within two ranks.")
        name, get_label = str(differences.idxmax()), self.cohort.get_label
        model_ranks = format_list(f"{rank} for {model}" for model, rank in ranks.loc[name].items())
        sentence = f"The two models differ most on {get_label(name)}, whose rank is {model_ranks}."
        if (related := find_related_predictor(X, name, min_mutual_information)) is None:
            return self.chapter.say(sentence, "No other predictor says much the same, so do not rely on either rank.")
        individual, combined = (
            format_list(map("{:.0%}".format, proportions.loc[names].sum())) for names in ([name], [name, related])
        )
        self.chapter.say(
            sentence,
            f"It overlaps with {get_label(related)}, so read the two as one.",
            f"Its proportion of the importance is {individual}, and theirs together {combined}.",
        )

    def show_deletion_effect(
        self, importances: list[float], effects: list[float], is_incomplete: pd.Series, min_missing_rate: float
    ) -> None:
        """Report the incomplete predictors' importance and imputation effect, each with and then without deletion."""
        self.chapter.say(
            f"Predictors missing in at least {min_missing_rate:.0%} of patients ({is_incomplete.sum()} of "
            f"{len(is_incomplete)}) take {importances[0]:.0%} of CatBoost's importance with the deletion and "
            f"{importances[1]:.0%} without.",
            f"In those columns an imputed value adds, on average, {format_number(effects[0], signed=True)} to the log "
            f"odds against a recorded one with the deletion, and {format_number(effects[1], signed=True)} without.",
        )

    def show_recovery(
        self, pair: Pair, is_recovered: np.ndarray, correlation: float, null_predictors: pd.Index
    ) -> None:
        """Report which top predictors of `pair` are among the true top, and its `null_predictors`, which have no effect."""
        top_count = len(is_recovered)
        self.chapter.say(
            f"For {format_pair(pair)}, {is_recovered.sum()} of the {top_count} strongest true predictors are in the "
            "top "
            f"{top_count}, and importance has a rank correlation of {format_number(correlation)} with the truth.",
            f"Predictors in its top {top_count} that have no true effect: "
            f"{format_list(map(self.cohort.get_label, null_predictors))}.",
        )
