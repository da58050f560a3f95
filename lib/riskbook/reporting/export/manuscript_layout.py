"""Assign a run's exhibits to the sections of the Results, and number them in the main text or the supplement."""

from collections import Counter
from itertools import chain

from riskbook.config.questions import REPORTING_QUESTIONS
from riskbook.placeholders import format_missing_key
from riskbook.reporting.export.exhibits import Exhibit
from riskbook.runner.book import USER_ITEMS, ManuscriptOutline
from riskbook.runner.run_directory import MAX_MAIN_ITEMS

# The keys of the paragraphs that the abstract and reporting chapters output for the manuscript.
ABSTRACT_KEY, METHODS_KEY, REFERENCES_KEY = "abstract", "methods", "references"


class ManuscriptLayout:
    """The position and label of each of `exhibits`. `available_keys` are the keys that up-to-date chapters recorded.

    Attributes
    ----------
    missing_keys : list of str
        The outline's keys that are not available.
    results : list of (str, list of Exhibit)
        Each heading of the Results with its exhibits. A user's own sections come last.
    appendix : list of Exhibit
        The exhibits of the outline's `supplement` that are in no section of the Results.
    main_items, supplementary_items : list of Exhibit
        The tables and figures, in order of citation.
    labels : dict
        The label of each table and figure, such as "Table S1", by key.
    """

    def __init__(self, outline: ManuscriptOutline, exhibits: list[Exhibit], available_keys: set[str]) -> None:
        self.outline, self.exhibits = outline, exhibits
        result_keys = list(chain(*outline.results.values()))
        keys = [ABSTRACT_KEY, METHODS_KEY, *chain(*outline.methods.values()), *result_keys, *outline.supplement]
        keys = [key for key in dict.fromkeys(keys) if key not in REPORTING_QUESTIONS]
        self.missing_keys = [key for key in keys if key not in available_keys]
        placed_keys = {*keys, REFERENCES_KEY, *chain(*outline.discussion.values())}
        user_sections: dict[str, list[Exhibit]] = {}
        for exhibit in exhibits:
            if exhibit.user_heading and exhibit.key not in placed_keys:
                user_sections.setdefault(exhibit.user_heading, []).append(exhibit)
        sections = [(heading, self.select_exhibits(*section_keys)) for heading, section_keys in outline.results.items()]
        self.results = [(heading, content) for heading, content in [*sections, *user_sections.items()] if content]
        self.appendix = self.select_exhibits(*(key for key in outline.supplement if key not in result_keys))

        cited = {item.key: item for _, content in self.results for item in content if item.is_display_item}
        self.user_keys = [key for key in cited if key not in placed_keys]
        priority = outline.priority if USER_ITEMS in outline.priority else [USER_ITEMS, *outline.priority]
        ranked = chain(*(self.user_keys if key == USER_ITEMS else [key] for key in priority), cited)
        eligible = [key for key in dict.fromkeys(ranked) if key in cited and key not in outline.supplement]
        main_keys = eligible[:MAX_MAIN_ITEMS]
        self.main_items = [item for key, item in cited.items() if key in main_keys]
        self.supplementary_items = [
            item for item in [*cited.values(), *self.appendix] if item.is_display_item and item.key not in main_keys
        ]
        self.labels = _number_items(self.main_items, "") | _number_items(self.supplementary_items, "S")

    def select_exhibits(self, *keys: str) -> list[Exhibit]:
        """Return the exhibits of `keys`, with a placeholder for each key in `missing_keys`."""
        placeholders = [Exhibit(key, "finding", format_missing_key(key), {}) for key in self.missing_keys]
        return [exhibit for key in keys for exhibit in [*placeholders, *self.exhibits] if exhibit.key == key]


def _number_items(items: list[Exhibit], prefix: str) -> dict[str, str]:
    counts, labels = Counter[str](), {}
    for item in items:
        counts[item.kind] += 1
        labels[item.key] = f"{item.kind.capitalize()} {prefix}{counts[item.kind]}"
    return labels
