"""The text, tables and figures that describe a grid's performance on the test rows."""

from collections.abc import Iterable, Sequence
from string.templatelib import Template

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from riskbook.display_names import get_display_name
from riskbook.models.sampling import Sample
from riskbook.number_format import format_estimate, format_number
from riskbook.plotting.curves import draw_diagonal
from riskbook.plotting.style import BLUE, create_panels
from riskbook.replication.sections.search import SearchReport
from riskbook.replication.sentences import format_pair
from riskbook.replication.tables import sort_models
from riskbook.reporting.formatting import NOT_EVALUATED, format_table
from riskbook.reporting.sentences import Estimate, format_list
from riskbook.reporting.verdicts import describe_discrimination
from riskbook.text import pluralize_noun


class HeldOutReport(SearchReport):
    """Sentences, tables and figures that describe refitted pairs on the test rows.

    Parameters
    ----------
    tuning : Tuning
        From `refit_best_candidates`.
    """

    def describe_performance(self, metrics: pd.DataFrame, test: Sample, unit: str) -> str:
        """Describe the selected pair's `metrics` on `test`, whose rows are counted in `unit`."""
        return (
            f"On {len(test):,} held-out {unit} with {test.y.sum():,} events, {self.selected_label} had an AUC of "
            f"{format_estimate(metrics.loc['auc'])} and an F1 of {format_estimate(metrics.loc['f1'])}."
        )

    def summarize_performance(self, metrics: pd.DataFrame) -> Template:
        """Describe the selected pair's `metrics`, for the abstract."""
        auc, f1 = describe_discrimination(metrics.loc["auc"]), Estimate.from_bounds(metrics.loc["f1"])
        return t"The selected pair, {self.selected_label}, had an F1 of {f1} and an AUC (C-statistic) of {auc}."

    def describe_selection_bias(self, f1: pd.Series, bias: float) -> str:
        """Describe the highest of the pairs' `f1`, and the `bias` of selecting it."""
        return (
            f"The highest F1 in the table is {f1.max():.3f}, for {format_pair(f1.idxmax())}; the selected pair has "
            f"{f1[self.tuning.get_best_candidate().pair]:.3f}. Selecting the best of {pluralize_noun(len(f1), 'pair')} "
            f"gave an optimism of {format_number(bias, digits=3)} on average."
        )

    @staticmethod
    def describe_superior_pairs(labels: Iterable[str]) -> str:
        """List the `labels` of the pairs whose F1 exceeded the selected pair's."""
        return f"Pairs with a higher F1 than the selected one, under simultaneous intervals: {format_list(labels)}."

    @staticmethod
    def pivot_pairs(table: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
        """Format the `table` of `GridScores.tabulate_pairs` with models and `metrics` as rows, and pipelines as columns."""
        records = []
        for model in sort_models(table[table["status"] == "ok"]):
            rows = table[table["model"] == model]
            for metric in metrics:
                cells = format_table(rows[[metric, f"{metric}_low", f"{metric}_high"]], 2).iloc[:, 0]
                labels = {"Model": get_display_name(model), "Metric": get_display_name(metric)}
                records.append(labels | dict(zip(rows["pipeline"].map(get_display_name), cells, strict=True)))
        columns = ["Model", "Metric", *map(get_display_name, table["pipeline"].unique())]
        return pd.DataFrame(records, columns=columns).fillna(NOT_EVALUATED)

    @staticmethod
    def plot_true_risk(predictions: pd.DataFrame, true_risk: np.ndarray) -> Figure:
        """Plot one pair's `predictions` against `true_risk`, which has a value for each row of the cohort."""
        figure, [axis] = create_panels(1, 3.8, width=4.4)
        draw_diagonal(axis, "True risk", "Estimated risk")
        axis.plot(true_risk[predictions["row"]], predictions["risk"], ".", color=BLUE, alpha=0.5, rasterized=True)
        return figure
