"""Write the TRIPOD+AI checklist with the location of each item in the manuscript."""

import pandas as pd

from riskbook.config.questions import REPORTING_QUESTIONS
from riskbook.placeholders import format_author_placeholder
from riskbook.reporting.checklists import NOT_APPLICABLE, TRIPOD, TRIPOD_MANUSCRIPT_KEYS
from riskbook.reporting.export.manuscript import AUTHOR_SECTIONS
from riskbook.reporting.export.manuscript_layout import ABSTRACT_KEY, METHODS_KEY, ManuscriptLayout
from riskbook.reporting.export.word_document import WordDocument
from riskbook.reporting.references import REFERENCES

TRIPOD_TABLE_KEY = "table tripod_ai"


def _map_keys_to_locations(layout: ManuscriptLayout) -> dict[str, str]:
    """Map each key in the manuscript to its section, or to its label if it is a table or a figure."""
    locations = {"title": "Title", ABSTRACT_KEY: "Abstract"}
    locations |= {key: heading for heading, keys in AUTHOR_SECTIONS.items() for key in keys}
    for paragraph in layout.select_exhibits(METHODS_KEY):
        heading = paragraph.metadata.get("lead", "")
        locations |= dict.fromkeys(layout.outline.methods.get(heading, []), f"Methods: {heading}")
    locations |= {exhibit.key: f"Results: {heading}" for heading, exhibits in layout.results for exhibit in exhibits}
    return {key: location for key, location in (locations | layout.labels).items() if key not in layout.missing_keys}


def tabulate_locations(layout: ManuscriptLayout, answers: dict[str, str]) -> pd.DataFrame:
    """Return each TRIPOD+AI item with its locations, and a placeholder for anything that the author must add."""
    locations, rows = _map_keys_to_locations(layout), []
    tables = [exhibit.read_table("saved") for exhibit in layout.select_exhibits(TRIPOD_TABLE_KEY)]
    completed = {str(row["item"]): row for table in tables for row in table.to_dict("records")}
    for item in TRIPOD:
        row = completed.get(item.number, {})
        keys = [*item.statement_keys.replace("?", "").split(), item.question_key]
        keys += TRIPOD_MANUSCRIPT_KEYS.get(item.number, [])
        location = "; ".join(dict.fromkeys(locations[key] for key in keys if key and key in locations))
        note = ""
        if row.get("status") == NOT_APPLICABLE:
            location = NOT_APPLICABLE
        elif item.question_key and item.question_key not in answers and row.get("still_needed", True):
            note = format_author_placeholder(f"{REPORTING_QUESTIONS[item.question_key]}.")
        elif not location:
            note = row.get("report") or format_author_placeholder("Report this item.")
        rows.append([item.number, item.name, location or "Not in the manuscript", note])
    return pd.DataFrame(rows, columns=["Item", "Topic", "Location", "Note"])


def write_checklist(document: WordDocument, layout: ManuscriptLayout, answers: dict[str, str]) -> None:
    caption = (
        "The section, table or figure that reports each item. The topics are paraphrased, and the item numbers are "
        f"those of: {REFERENCES['Collins et al., 2024']}"
    )
    document.add_table("TRIPOD+AI checklist", caption, tabulate_locations(layout, answers))
