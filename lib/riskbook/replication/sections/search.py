"""The text, tables and figures that describe a hyperparameter search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from riskbook.config.search_spaces import SEARCH_SPACES
from riskbook.config.settings import BOOSTERS, FORESTS
from riskbook.display_names import get_display_name, get_inline_name
from riskbook.models.steps import is_resampler
from riskbook.number_format import format_number
from riskbook.plotting.curves import plot_reliability_curves
from riskbook.replication.plots import plot_differences, plot_overfitting, plot_threshold_metrics
from riskbook.replication.racing import CHEAP_MODELS, MAX_SHORT_SEARCH_CANDIDATES, plan_rungs
from riskbook.replication.sentences import (
    describe_candidate_count,
    describe_pipelines,
    describe_step,
    describe_unevaluated_pairs,
    format_pair,
)
from riskbook.replication.tuning import PAIR, Tuning
from riskbook.reporting.formatting import format_parameters, format_table
from riskbook.reporting.sentences import describe_difference, describe_differences, format_draws, format_list
from riskbook.text import pluralize_noun


def describe_racing_exceptions(candidates: pd.DataFrame) -> str:
    """Name the models in `candidates` that keep more candidates than the rungs allow."""
    counts = candidates.groupby(PAIR, sort=False).size()
    models = counts[counts > MAX_SHORT_SEARCH_CANDIDATES].index.unique("model")
    clauses = []
    if cheap_models := [get_inline_name(model) for model in CHEAP_MODELS if model in models]:
        clauses.append(f"no candidate is dropped for {format_list(cheap_models)}")
    if models.isin(FORESTS).any():
        clauses.append("every forest with the leader's max_features is a finalist")
    return f"In a search this long, {', and '.join(clauses)}." if clauses else ""


def describe_tree_cap(models: set[str], max_trees: int | None) -> str:
    """Name the kinds among `models` to which `max_trees` applied."""
    kinds = [kind for kind, names in {"forests": FORESTS, "boosters": BOOSTERS}.items() if models & set(names)]
    if not (max_trees and kinds):
        return ""
    return f"{format_list(kinds).capitalize()} were capped at {pluralize_noun(max_trees, 'tree')}."


@dataclass(frozen=True)
class SearchReport:
    """Sentences, tables and figures that describe a search. They name only what it evaluated.

    Parameters
    ----------
    tuning : Tuning
        From `tune_hyperparameters`.
    """

    tuning: Tuning

    describe_difference = staticmethod(describe_difference)
    describe_differences = staticmethod(describe_differences)
    format_table = staticmethod(format_table)
    plot_differences = staticmethod(plot_differences)
    plot_threshold_metrics = staticmethod(plot_threshold_metrics)

    @property
    def selected_label(self) -> str:
        """The selected pair, as a phrase."""
        return format_pair(self.tuning.get_best_candidate().pair)

    def format_pipelines(self, names: Sequence[str]) -> str:
        """List the display names of those of `names` that the search included."""
        searched = {pipeline for pipeline, _ in self.tuning.statuses}
        return format_list(get_display_name(name) for name in names if name in searched)

    def format_balancing_caption(self) -> str:
        """Return the caption of `GridScores.plot_metrics`, which names the steps only if both variants were evaluated."""
        has_both = self.tuning.get_evaluated_pipelines().keys() >= {"missforest", "missforest_norm_balance"}
        scope = "with and without z-scores and SMOTE-Tomek" if has_both else "of the evaluated pipelines"
        return f"Out-of-fold performance {scope}, and 95% intervals."

    def format_grid_size(self) -> str:
        """Count the evaluated pipelines and models, and name the models."""
        pipelines = pluralize_noun(len(self.tuning.get_evaluated_pipelines()), "pipeline")
        models = dict.fromkeys(get_inline_name(model) for _, model in self.tuning.best_candidates)
        return f"{pipelines} across {pluralize_noun(len(models), 'model')} ({format_list(models)})"

    def describe_pipelines(self) -> list[str]:
        """Return a sentence for each evaluated pipeline."""
        return describe_pipelines(self.tuning)

    def describe_unevaluated_pairs(self) -> str:
        """List the pairs that have no result, with the reasons."""
        return describe_unevaluated_pairs(self.tuning.summarize_pairs())

    def describe_schedule(self, settings: Mapping[str, Any], fold_count: int) -> list[str]:
        """Describe how many candidates ran on how many folds, given the search's `settings`."""
        search, candidates = settings["search"], self.tuning.summarize_candidates()
        stages = format_list(
            f"{pluralize_noun(rung.candidates, 'candidate')} through {pluralize_noun(rung.folds, 'fold')}"
            for rung in plan_rungs(search, settings["candidates"], fold_count)
        )
        pairs = pluralize_noun(len(self.tuning.best_candidates), "pair")
        return [
            f"This run's search was {search}: for each pair it took up to {stages}.",
            describe_racing_exceptions(candidates) if search == "racing" else "",
            f"That came to {candidates['folds'].sum():,} candidate-folds over {pairs}.",
        ]

    def describe_method(self, settings: Mapping[str, Any], fold_count: int) -> list[str]:
        """Describe the search and its selection criterion, for the Methods."""
        return [
            f"Each pair tried {describe_candidate_count(self.tuning, 'random candidate')} by {settings['search']} search "
            f"over {fold_count} folds, and one pair was selected by out-of-fold F1 at its best threshold.",
            describe_tree_cap({model for _, model in self.tuning.best_candidates}, settings["max_trees"]),
        ]

    def summarize_method(self, settings: Mapping[str, Any], fold_count: int) -> str:
        """Describe the search in one sentence, for the abstract."""
        pair_count = len(self.tuning.best_candidates)
        return (
            f"We tuned {pluralize_noun(pair_count, 'pair')} of pipeline and model by {settings['search']} "
            f"search over {fold_count} folds, and selected one by F1."
        )

    def describe_imputation(self) -> list[str]:
        """Describe the `impute` steps of the evaluated pipelines."""
        imputers = [pipeline.named_steps.get("impute") for pipeline in self.tuning.get_evaluated_pipelines().values()]
        methods = dict.fromkeys(describe_step(imputer) if imputer else "no imputation" for imputer in imputers)
        scope = "Their imputers were fitted within each fold, without the outcome as an input."
        return [f"For missing values, the pipelines had: {'; '.join(methods)}.", scope if any(imputers) else ""]

    def describe_resampling(self) -> str:
        """Describe the steps of the evaluated pipelines that add or delete rows."""
        steps = [step for pipeline in self.tuning.get_evaluated_pipelines().values() for _, step in pipeline.steps]
        if methods := dict.fromkeys(describe_step(step) for step in steps if is_resampler(step)):
            return f"Some pipelines used {format_list(methods)}, on training data only."
        return "No pipeline in the grid resampled or deleted observations."

    @staticmethod
    def describe_overfitting(differences: pd.Series) -> str:
        """Describe the range of `differences`, each model's median training F1 minus out-of-fold F1."""
        labels = [
            f"{format_number(value)} for {get_inline_name(name)}" for name, value in differences.sort_values().items()
        ]
        return f"The median optimism in F1 ran from {labels[0]} to {labels[-1]}."

    def describe_selection(self, cross_fitted_f1: pd.DataFrame, ranking: pd.DataFrame) -> str:
        """Describe the selected pair, from the draws `cross_fitted_f1` and the `ranking` of `tabulate_ranking`."""
        selected = self.tuning.get_best_candidate()
        return (
            f"The selected pair is {self.selected_label}, with a score of {selected.score:.3f} and a cross-fitted F1 of "
            f"{format_draws(cross_fitted_f1[selected.pair], digits=3)}. Over all pairs, the score averaged "
            f"{ranking['tuning_f1'].mean():.3f} and the cross-fitted F1 {ranking['cross_fitted_f1'].mean():.3f}."
        )

    def describe_fold_mean_selection(self, row: pd.Series) -> str:
        """Describe the pair in `row`, a row of `Tuning.summarize_folds`, as an alternative selection."""
        pair = row["pipeline"], row["model"]
        label = "the same pair" if pair == self.tuning.get_best_candidate().pair else format_pair(pair)
        return (
            f"The mean of the folds would select {label}. Its F1 varied between folds with an SD of {row['f1_sd']:.3f}, "
            f"and its accuracy with one of {row['accuracy_sd']:.3f}."
        )

    @staticmethod
    def describe_filtered_rows(table: pd.DataFrame, metric_label: str) -> str:
        """Describe the column means of `table`, from `GridScores.compare_filtered_rows`."""
        if table.empty:
            return "No model was evaluated with the filter, so there is nothing to compare."
        filtered, unfiltered, reference = table[["on_filtered_rows", "on_all_rows", "our_method"]].mean()
        return (
            f"Over {pluralize_noun(len(table), 'model')}, the mean {metric_label} is {filtered:.2f} on the filtered "
            f"patients and {unfiltered:.2f} when the same decisions are scored on all patients. With our thresholds it "
            f"is {reference:.2f}."
        )

    @staticmethod
    def tabulate_spaces(settings: Mapping[str, Any]) -> pd.DataFrame:
        """Tabulate the search space of each tunable model in `settings`."""
        records = []
        for model in filter(SEARCH_SPACES.get, settings["models"]):
            space = SEARCH_SPACES[model] | settings["spaces"].get(model, {})
            if settings["max_trees"] and "n_estimators" in space:
                space["trees capped at"] = settings["max_trees"]
            records.append({"model": model, "space": format_parameters(space)})
        return pd.DataFrame(records)

    def tabulate_ranking(self, cross_fitted_f1: pd.DataFrame) -> pd.DataFrame:
        """Tabulate each pair's selected candidate by descending score, with its estimate in `cross_fitted_f1`."""
        return pd.DataFrame(
            {
                "pipeline": best.pipeline,
                "model": best.model,
                "training_f1": best.training_f1,
                "tuning_f1": best.score,
                "cross_fitted_f1": cross_fitted_f1[pair].iloc[0],
                "threshold": best.threshold,
                "settings": format_parameters(best.candidate),
            }
            for pair, best in self.tuning.best_candidates.items()
        ).sort_values("tuning_f1", ascending=False, kind="stable")

    def plot_overfitting(self) -> Figure:
        """Plot each candidate's training F1 against its out-of-fold F1."""
        return plot_overfitting(self.tuning.summarize_candidates())

    @staticmethod
    def plot_recalibration(original: pd.DataFrame, recalibrated: pd.DataFrame) -> Figure | None:
        """Plot the calibration of one pair's `original` and `recalibrated` predictions."""
        return plot_reliability_curves({"": {"as_fitted": original, "recalibrated": recalibrated}})

    @staticmethod
    def plot_recalibration_by_pipeline(
        original: pd.DataFrame, recalibrated: pd.DataFrame, model: str
    ) -> tuple[Figure | None, str]:
        """Return a figure of the calibration of `model` under each pipeline, before and after, and its caption."""
        panels = {
            title: dict(list(rows[rows["model"] == model].groupby("pipeline")))
            for title, rows in {"As fitted": original, "Recalibrated": recalibrated}.items()
        }
        caption = f"Out-of-fold calibration of {get_inline_name(model)}, in groups of equal size, with 95% intervals."
        return plot_reliability_curves(panels), caption
