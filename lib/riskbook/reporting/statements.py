"""Sentences that chapters record by key, for the Methods, the abstract and the checklists."""

import json
from collections.abc import Iterable, Iterator, Mapping
from string.templatelib import Template

from riskbook.config.questions import REPORTING_QUESTIONS
from riskbook.placeholders import format_missing_key
from riskbook.reporting.findings import Finding
from riskbook.reporting.sentences import Estimate, Sentence

type Text = str | Template | Sentence | Finding


def convert_to_sentences(texts: Iterable[Text]) -> list[Sentence]:
    """Convert each of `texts` that is not empty."""
    sentences = (text.render() if isinstance(text, Finding) else Sentence.from_text(text or "") for text in texts)
    return list(filter(str, sentences))


class Statements(Mapping[str, list[str]]):
    """A mapping from each key to its distinct sentences, in the order of `records`. A key's list may be empty."""

    def __init__(self, *records: Mapping[str, Iterable[Text]]) -> None:
        self._sentences: dict[str, list[Sentence]] = {}
        for record in records:
            for key, texts in (record._sentences if isinstance(record, Statements) else record).items():
                self.add(key, texts)

    def __getitem__(self, key: str) -> list[str]:
        return list(map(str, self._sentences[key]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._sentences)

    def __len__(self) -> int:
        return len(self._sentences)

    def __repr__(self) -> str:
        return repr(dict(self))

    def add(self, key: str, texts: Iterable[Text]) -> None:
        sentences = [*self._sentences.get(key, []), *convert_to_sentences(texts)]
        self._sentences[key] = list({str(sentence): sentence for sentence in sentences}.values())

    def copy_through_json(self) -> Statements:
        """Return a copy in which no strings share an identity, so that equal statements have identical pickles."""
        record = {
            key: [Sentence(part if isinstance(part, str) else Estimate(*part) for part in parts) for parts in sentences]
            for key, sentences in json.loads(json.dumps(self._sentences)).items()
        }
        return Statements(record)

    def get_sentences(self, key: str) -> list[Sentence]:
        """Return the sentences of `key`, or a placeholder if no chapter recorded it."""
        return self._sentences.get(key, convert_to_sentences([format_missing_key(key)]))

    def join_sentences(self, *keys: str) -> str:
        """Join the sentences of `keys`, with a placeholder for each key that no chapter recorded."""
        return " ".join(str(sentence) for key in keys for sentence in self.get_sentences(key))

    def merge_answers(self, keys: Iterable[str], answers: Mapping[str, str]) -> list[str]:
        """Return the text of each of `keys`, from `answers` if it is a question for the authors. A repeat is ""."""
        texts = [answers.get(key, "") if key in REPORTING_QUESTIONS else self.join_sentences(key) for key in keys]
        return ["" if text in texts[:index] else text for index, text in enumerate(texts)]


def drop_intervals_to_fit(sections: Mapping[str, Iterable[Text]], max_words: int) -> dict[str, str]:
    """Render an abstract, omitting confidence intervals from the last backwards until it fits a word limit.

    The first interval is always kept, and so is any that is part of a plain string.

    Parameters
    ----------
    sections : mapping
        The sentences under each heading, as `get_sentences` returns them.
    max_words : int
        The word limit. Each heading counts as one word.
    """
    paragraphs = {heading: list(map(list, convert_to_sentences(texts))) for heading, texts in sections.items()}

    def render_sections() -> dict[str, str]:
        return {heading: " ".join(str(Sentence(parts)) for parts in rows) for heading, rows in paragraphs.items()}

    estimates = [
        (parts, index, part)
        for paragraph in paragraphs.values()
        for parts in paragraph
        for index, part in enumerate(parts)
        if isinstance(part, Estimate) and part.has_interval
    ]
    for parts, index, estimate in reversed(estimates[1:]):
        if sum(len(text.split()) + 1 for text in render_sections().values()) > max_words:
            parts[index] = estimate.format_without_interval()
    return render_sections()
