"""Detect spellings that must not be normalised, such as the genotype Aa, the code 042 and the region NA."""

import re

import pandas as pd

from riskbook.config.study import Study
from riskbook.errors import Fix, UserError
from riskbook.io.table import NA_VALUES, Table, make_cell_keys
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import is_number, make_value_key

# Each letter twice, as in Aa, B/b or AaBb. Ii is more often a stage.
_ALLELES = re.compile(r"(?:([a-hj-z])[/|]?\1)+")
_PADDED = "0[0-9]+(?:[.][0-9]+)?"
_SUSPECT = re.compile(f"{_ALLELES.pattern}|{_PADDED}")
_NO_ABBREVIATION = "YES|NO|TRUE|FALSE|POS|NEG|MALE|FEMALE|[IVX]+[ABC]?|[ACGT]{2}"


def find_verbatim_spellings(values: pd.Series) -> list[str]:
    """Return the values that must stay distinct from others that differ only in case or in leading zeros."""
    if not any(_SUSPECT.fullmatch(text.lower()) for text in values.dropna().unique().tolist()):
        return []
    distinct = values.dropna().drop_duplicates()
    verbatim: list[str] = []
    for name, spellings in distinct.groupby(make_cell_keys(distinct)):
        if _ALLELES.fullmatch(str(name)):
            is_significant = any(text not in (text.lower(), text.upper()) for text in spellings)
        else:  # 01 is 1 in a column of days or centres
            is_significant = (spellings.str.fullmatch(_PADDED) & spellings.str.match("[0-9]{3}")).any()
        verbatim += sorted(spellings) if is_significant and len(spellings) > 1 else []
    return verbatim


def find_clashing_levels(names: list[str]) -> list[str]:
    """Return the level `names` that would otherwise be merged with another or read as missing."""
    keys = [make_value_key(name) for name in names]
    return [name for name in names if name and (name.lower() in NA_VALUES or keys.count(make_value_key(name)) > 1)]


def find_spelling_ambiguity(table: Table, column: str, study: Study | None) -> UserError | None:
    """Return an error to raise if only the user can decide whether a spelling in `column` is significant."""
    cells = table.cells[column]
    if (study and column in (*study.recode, *study.derive)) or cells.nunique() > 50:
        return None
    counts = cells.value_counts()
    common = [text for text in counts.index[counts >= MIN_REPORTABLE_COUNT] if text.lower() not in NA_VALUES]
    rules = (
        study.model_dump(include={"recode", "missing"}, exclude_none=True) if study else {"recode": {}, "missing": {}}
    )
    recode, missing = rules["recode"], rules["missing"]
    differ_only_in_case = (
        len(common) > 1 and len(set(map(make_value_key, common))) == 1 and not table.get_verbatim_spellings(column)
    )
    if differ_only_in_case and len(common[0]) <= 2 and not is_number(common[0]):
        return UserError(
            f"'{column}' holds {' and '.join(common)}, which differ only in case.",
            Fix("If they are one value:", recode=recode | {column: {common[0]: common}}),
            Fix("If they are not:", recode=recode | {column: {text: [text] for text in common}}),
        )
    abbreviated = [
        text for text in common if re.fullmatch("[A-Z]{2,5}", text) and not re.fullmatch(_NO_ABBREVIATION, text)
    ]
    if counts.get("NA", 0) < MIN_REPORTABLE_COUNT or not 1 < len(abbreviated) == len(common):
        return None
    is_declared = table.match_cells(cells[cells == "NA"].head(1), table.get_missing_codes(column)).any()
    if (
        is_declared
        or "NA" in table.get_verbatim_spellings(column)
        or any((other == "NA").any() for name, other in table.cells.items() if name != column)
    ):
        return None
    return UserError(
        f"'{column}' holds NA among abbreviations such as {abbreviated[0]}, "
        "and no other column uses NA for a missing value.",
        Fix("If NA means unknown:", missing=missing | {column: [*missing.get(column, []), "NA"]}),
        Fix("If it is a level, such as North America:", recode=recode | {column: {"NA": ["NA"]}}),
    )
