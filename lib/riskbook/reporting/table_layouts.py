"""The layouts that `chapter.table` can apply. Each formats a table of values as a table of strings."""

from collections.abc import Callable

import pandas as pd

from riskbook.number_format import format_percent
from riskbook.reporting.formatting import format_decision_curves, format_estimates, format_table


def format_threshold_metrics(table: pd.DataFrame) -> pd.DataFrame:
    percentages = table["cut_off"].map(format_percent)
    return format_estimates(table.assign(cut_off=percentages).rename(columns={"cut_off": "Threshold"}))


def format_tests(table: pd.DataFrame) -> pd.DataFrame:
    """Format `table`, whose last column is a p-value."""
    p_values = table.iloc[:, -1].map(lambda p: f"{p:.2g}" if p >= 0.001 else "< 0.001", na_action="ignore")
    return format_table(table.assign(**{table.columns[-1]: p_values}), digits=2)


def format_tripod_table(table: pd.DataFrame) -> pd.DataFrame:
    report = (table["report"] + "\n" + table["still_needed"]).str.strip()
    return pd.DataFrame(
        {
            "Item": table["item"] + ". " + table["topic"],
            "Status": table["status"],
            "Report": report,
            "Chapter": table["where"],
        }
    )


def format_probast_table(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"Question": table["topic"] + "?\n" + table["item"], "Evidence": table["report"], "Chapter": table["where"]}
    )


TABLE_LAYOUTS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "default": format_table,
    "estimates": format_estimates,
    "net_benefit": format_decision_curves,
    "threshold_metrics": format_threshold_metrics,
    "pooled_metrics": format_tests,
    "tests": format_tests,
    "tripod": format_tripod_table,
    "probast": format_probast_table,
}
