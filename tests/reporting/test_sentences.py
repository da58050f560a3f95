import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from riskbook.number_format import format_estimate
from riskbook.reporting import formatting
from riskbook.reporting.export.csv_files import encode_csv
from riskbook.reporting.sentences import Estimate, describe_difference
from riskbook.reporting.statements import Statements, drop_intervals_to_fit


@pytest.mark.parametrize(
    ("shift", "verb"), [(1, "was higher A than B"), (-1, "was lower A than B"), (0.01, "not distinguishable")]
)
def test_the_verb_follows_the_interval(generator, shift, verb):
    assert verb in describe_difference(pd.Series(shift + np.r_[0, generator.normal(size=200) / 10]), "F1", "A", "B")


def test_identical_and_missing_comparisons_are_reported():
    assert "identical" in describe_difference(pd.Series(np.zeros(9)), "F1", "A", "B")
    assert "could not be compared" in describe_difference(pd.Series(np.full(9, np.nan)), "F1", "A", "B")


def test_a_limit_near_zero_is_not_rounded_to_zero():
    bounds = SimpleNamespace(estimate=-0.015, low=-0.03, high=-0.0002)
    assert format_estimate(bounds, 3, signed=True) == "−0.0150 (95% CI −0.0300 to −0.0002)"


def test_text_is_escaped_in_csv_and_html():
    table = pd.DataFrame({"=head": ["=1+1", "@x", "-2+3", "<b>$x$"], "value": [-1.5, 2, 3, 4]})
    assert encode_csv(table).decode("utf-8-sig").splitlines() == [
        "'=head,value",
        "'=1+1,-1.5",
        "'@x,2",
        "'-2+3,3",
        "<b>$x$,4",
    ]
    assert "&lt;b&gt;$x$" in formatting.render_html_table(formatting.format_table(table))


def test_a_long_abstract_loses_its_later_intervals_and_no_finding():
    one, two, three = (Estimate(value, value - 1, value + 1, digits=0) for value in (1, 2, 3))
    sections = {"A": [t"One {one}.", t"Two {two}."], "B": [t"Three {three}.", "Bad."]}
    first = "One 1 (95% CI 0 to 2). Two 2 (95% CI 1 to 3)."
    assert drop_intervals_to_fit(sections, max_words=24) == {"A": first, "B": "Three 3 (95% CI 2 to 4). Bad."}
    assert drop_intervals_to_fit(sections, max_words=23) == {"A": first, "B": "Three 3. Bad."}
    assert drop_intervals_to_fit(sections, max_words=1) == {"A": "One 1 (95% CI 0 to 2). Two 2.", "B": "Three 3. Bad."}


def test_plain_strings_are_not_edited_and_a_missing_interval_is_not_the_first():
    text, estimate = "Mine is 3 (95% CI 2 to 4).", Estimate(-0.015, -0.03, -0.0002, 3, signed=True)
    sections = {"A": [t"{Estimate(1, np.nan, np.nan)}", t"{estimate}", text, t"{estimate}"]}
    assert drop_intervals_to_fit(sections, max_words=1) == {"A": f"1.00 {estimate} {text} −0.0150"}


def test_statements_keep_their_estimates_and_pickle_deterministically():
    def serialize_statements(first, second):
        record = {"a": [first, "", None, first], "b": [second, t"It was {Estimate(0.5, 0.4, 0.6)}."]}
        return pickle.dumps(Statements(record).copy_through_json())

    text = "Equal text."
    content = serialize_statements(text, text)
    assert content == serialize_statements(text, " ".join(text.split()))
    statements = Statements(pickle.loads(content), {"a": [text, "More."]})
    assert statements == {"a": [text, "More."], "b": [text, "It was 0.50 (95% CI 0.40 to 0.60)."]}
    assert Estimate(0.5, 0.4, 0.6) in statements.get_sentences("b")[1]
