"""Format tables as HTML and text. User-supplied text is escaped."""

import html
from collections.abc import Sequence
from typing import Any

import pandas as pd

from riskbook.display_names import get_display_name
from riskbook.metrics.performance import is_round_threshold
from riskbook.number_format import format_interval, format_number, format_percent

NOT_EVALUATED = "–"
AUTHOR_PLACEHOLDER = "Left to the author"
_IDENTIFIER_COLUMNS = ("pipeline", "reference", "model", "metric", "recipe", "imputer", "part")


def render_html_table(shown: pd.DataFrame, links: Sequence[str] = (), linked: int = -1) -> str:
    """Render the strings in `shown`. A cell's second line is its interval, and a repeated first cell is left blank."""

    def render_cell(text: str, link: str) -> str:
        first, _, second = html.escape(text).partition("\n")
        class_attribute = ' class="prose"' if max(len(first), len(second)) > 28 else ""
        first = f"<mark>{first}</mark>" if first == AUTHOR_PLACEHOLDER else first
        first = f'<a href="{html.escape(link)}">{first}</a>' if link else first
        return f"<td{class_attribute}>{first}{f'<br><small>{second}</small>' if second else ''}</td>"

    rows, previous_label, is_grouped = [], None, False
    for (first, *others), link in zip(shown.astype(str).to_numpy(), [*links] or [""] * len(shown), strict=True):
        is_group_start = first not in (previous_label, "")
        texts, urls = [first if is_group_start else "", *others], [""] * shown.shape[1]
        urls[linked], previous_label, is_grouped = link, first or previous_label, is_grouped or not is_group_start
        cells = "".join(map(render_cell, texts, urls, strict=True))
        rows.append(f"<tr{' class=starts' if is_group_start else ''}>{cells}</tr>")
    header = "".join(f"<th>{html.escape(str(name))}</th>" for name in shown.columns)
    # In a `grouped` table, the first two columns together identify a row.
    return (
        f'<div class="scrolls" tabindex="0"><table{" class=grouped" if is_grouped else ""}>'
        f"<thead><tr>{header}</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def _format_cell(value: Any, digits: int) -> str:
    if pd.isna(value):
        return NOT_EVALUATED
    if isinstance(value, float):
        return format_number(value, digits)
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)


def format_table(frame: pd.DataFrame, digits: int = 3) -> pd.DataFrame:
    """Return `frame` as strings under display names, with each interval on a second line of its estimate's cell."""
    frame, shown = frame.rename(columns={"low": "estimate_low", "high": "estimate_high"}), {}
    for name in frame.columns:
        if name.endswith(("_low", "_high", "_finding")) and name.rpartition("_")[0] in frame:
            continue
        texts = [_format_cell(value, digits) for value in frame[name].astype(object)]
        if name in _IDENTIFIER_COLUMNS:
            texts = list(map(get_display_name, texts))
        if f"{name}_finding" in frame:
            findings = frame[f"{name}_finding"].where(frame[f"{name}_finding"].isin(["higher", "lower"]), "")
            texts = [f"{text} ({finding})" if finding else text for text, finding in zip(texts, findings, strict=True)]
        if f"{name}_low" in frame:
            ends = zip(texts, frame[f"{name}_low"], frame[f"{name}_high"], strict=True)
            texts = [t if pd.isna(low) else f"{t}\n{format_interval(low, high, digits)}" for t, low, high in ends]
        # Our column names are lower-case identifiers; any other heading is already meant for the reader.
        shown[get_display_name(name) if name.isidentifier() and name.islower() else name] = texts
    return pd.DataFrame(shown)


def format_estimates(table: pd.DataFrame) -> pd.DataFrame:
    """Format `table` to two decimals, with "not estimable" for missing values."""
    return format_table(table, 2).replace(NOT_EVALUATED, "not estimable")


def format_decision_curves(curves: pd.DataFrame) -> pd.DataFrame:
    """Format the rows of `curves` whose `threshold` is a round number."""
    selected = curves[is_round_threshold(curves["threshold"].to_numpy())]
    return format_table(selected.assign(threshold=selected["threshold"].map(format_percent)))


def format_parameters(settings: dict[str, Any]) -> str:
    """Format a hyperparameter candidate or a search space on one line."""

    def format_value(value: Any) -> str:
        if isinstance(value, list):
            return " or ".join(map(format_value, value))
        if isinstance(value, dict):
            [(kind, (low, high))] = value.items()
            return f"{low:g} to {high:g}{' (log scale)' if kind == 'log_uniform' else ''}"
        return f"{value:.3g}" if isinstance(value, float) else str(getattr(value, "identity", value))

    return "; ".join(f"{name} {format_value(value)}" for name, value in settings.items())
