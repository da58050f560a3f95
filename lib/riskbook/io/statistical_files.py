"""Read SPSS, Stata and SAS files with pyreadstat, which converts their declared missing codes to NaN."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskbook import limits
from riskbook.config.study import ReadOptions, find_sas_catalog
from riskbook.errors import UserError
from riskbook.io.table import Table, format_cell_value
from riskbook.io.text_files import translate_read_errors
from riskbook.text import make_value_key, normalize_text

SUFFIXES = {".sav": "sav", ".zsav": "sav", ".por": "por", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
DAY_SECONDS = 86_400
# pyreadstat converts only the most common date formats. These map the others to an epoch and the seconds per unit.
_STATA_DATES = {"%-?t?d.*": ("1960", DAY_SECONDS), "%-?t[cC].*": ("1960", 0.001)}
_SPSS_DATES = {"(QYR|MOYR|WKYR)[0-9.]*": ("1582-10-14", 1)}
_SAS_DATES = {
    "(NLDATM.*|EURDFDT|DT(MONYY|WKDATX|YEAR|YYQC)|[BE]8601D[NXZ])[0-9.]*": ("1960", 1),
    "(NLDATE.*|EURDF(DD|DE|MY|WDX|WKX)|WORDDAT[EX]|MONYY|YYMON|(MMYY|YYMM|YYQR?)[CDNPS]?|JULIAN)[0-9.]*": (
        "1960",
        DAY_SECONDS,
    ),
}
_DATES: dict[str, dict[str, Any]] = {
    "dta": _STATA_DATES,
    "sav": _SPSS_DATES,
    "por": _SPSS_DATES,
    "sas7bdat": _SAS_DATES,
    "xport": _SAS_DATES,
}
_STATA_PERIODS = {"w": 52, "m": 12, "q": 4, "h": 2}  # periods per year


def read_statistical_file(path: Path, read_options: ReadOptions) -> Table:
    import pyreadstat

    file_type = SUFFIXES[path.suffix.lower()]
    read_file = getattr(pyreadstat, f"read_{file_type}")
    options: dict[str, Any] = {"encoding": read_options.encoding} if read_options.encoding else {}
    error_types = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, TypeError, OverflowError)
    with translate_read_errors(path, *error_types):
        _, metadata = read_file(path, metadataonly=True, **options)
        limits.check_shape(metadata.number_rows or 0, metadata.number_columns)
        frame, metadata = read_file(path, row_limit=limits.MAX_ROWS + 1, **options)
        limits.check_shape(*frame.shape)
        frame = pd.DataFrame(
            {name: _apply_display_format(column, metadata, file_type) for name, column in frame.items()}
        )
    value_labels = metadata.variable_value_labels
    if (catalog := find_sas_catalog(path)) and metadata.variable_to_label:
        try:
            formats = pyreadstat.read_sas7bcat(catalog, **options)[1].value_labels
        except error_types as error:
            raise UserError(
                f"Cannot read {catalog.name}, the catalog of value labels beside {path.name}: {normalize_text(str(error))}.",
                "Export the catalog again, or move it away to read the codes without their labels.",
            ) from None
        labels_by_format = {
            _normalize_format_name(display_format): labels for display_format, labels in formats.items()
        }
        value_labels = {
            name: labels_by_format.get(_normalize_format_name(display_format), {})
            for name, display_format in metadata.variable_to_label.items()
        }
    return replace(
        Table.from_frame(frame, read_options.decimal),
        value_labels={
            normalize_text(name): {
                make_value_key(normalize_text(format_cell_value(code))): normalize_text(label)
                for code, label in labels.items()
            }
            for name, labels in value_labels.items()
            if labels
        },
        variable_labels={
            normalize_text(name): normalize_text(text) for name, text in metadata.column_names_to_labels.items() if text
        },
    )


def _normalize_format_name(display_format: str) -> str:
    """Strip the width that a column's format has ($A6.) and a catalog's lacks. No format name ends in a digit."""
    return display_format.upper().rstrip("0123456789.")


def _apply_display_format(column: pd.Series, metadata: Any, file_type: str) -> pd.Series:
    """Convert a numeric `column` as its source program displays it: 0.2 for 0.200000003, and dates for day counts."""
    if column.dtype.kind not in "fi":
        return column
    display_format = metadata.original_variable_types.get(column.name) or ""
    for pattern, (origin, seconds) in _DATES[file_type].items():
        if re.fullmatch(pattern, display_format):
            return pd.Series(np.datetime64(origin, "s") + (column * seconds).round().to_numpy().astype("m8[s]"))
    if file_type == "dta" and (period := re.match(f"%-?t([{''.join(_STATA_PERIODS)}])", display_format)):
        years, period_index = np.divmod(column.to_numpy(dtype=float), _STATA_PERIODS[period[1]])
        offset = (
            (period_index * 7).astype("m8[D]")
            if period[1] == "w"
            else (period_index * 12 / _STATA_PERIODS[period[1]]).astype("m8[M]")
        )
        return pd.Series((np.datetime64("1960") + years.astype("m8[Y]") + offset).astype("M8[s]"))
    is_single_precision = metadata.readstat_variable_types.get(column.name) == "float" and (column % 1 > 0).any()
    return column.astype("float32") if is_single_precision else column
