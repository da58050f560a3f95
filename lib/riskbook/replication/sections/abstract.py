"""Fit the compendium's abstract to the journals' word limit."""

from collections.abc import Iterable, Mapping

from riskbook.reporting.export.word_counts import MAX_ABSTRACT_WORDS
from riskbook.reporting.sentences import Sentence
from riskbook.reporting.statements import Text, convert_to_sentences, drop_intervals_to_fit

TRUNCATION_NOTE = "The full text reports further findings, which may be adverse."


def _count_words(sentences: Iterable[Sentence | str]) -> int:
    return sum(len(str(sentence).split()) for sentence in sentences)


def shorten_abstract(
    sections: Mapping[str, Iterable[Text]], optional: Iterable[Text] = (), max_words: int = MAX_ABSTRACT_WORDS
) -> dict[str, str]:
    """Render an abstract within a word limit.

    Until it fits, it omits the `optional` sentences, then confidence intervals, then the last sentence of the longest
    section, which it notes at the end. It always keeps each section's first sentence and the whole last section.

    Parameters
    ----------
    sections : mapping
        The sentences under each heading, as `get_sentences` returns them. The conclusion is last.
    optional : iterable of str
        The sentences of `sections` that may be omitted, in the order of omission.
    max_words : int
        The word limit, which includes the headings.
    """
    paragraphs = {heading: convert_to_sentences(texts) for heading, texts in sections.items()}
    for omitted in map(str, convert_to_sentences(optional)):
        if _count_words(paragraphs) + sum(map(_count_words, paragraphs.values())) > max_words:
            paragraphs = {heading: [row for row in rows if str(row) != omitted] for heading, rows in paragraphs.items()}

    *body, conclusion = paragraphs.values()
    note = Sentence.from_text(TRUNCATION_NOTE)
    # `drop_intervals_to_fit` counts one word for each heading.
    limit = max_words - _count_words(paragraphs) + len(paragraphs)
    while True:
        abstract = drop_intervals_to_fit(paragraphs, limit)
        truncatable = [sentences for sentences in body if len(sentences) > 1]
        if _count_words([*abstract, *abstract.values()]) <= max_words or not truncatable:
            return abstract
        max(truncatable, key=_count_words).pop()
        if note not in conclusion:
            conclusion.append(note)
