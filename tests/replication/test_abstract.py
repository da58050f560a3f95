"""The compendium's abstract fits its word limit, and gives the estimate of each claim that it names."""

import pytest

from riskbook.metrics import Verdict
from riskbook.replication import Claim, ClaimResults, shorten_abstract
from riskbook.replication.sections.abstract import TRUNCATION_NOTE
from riskbook.reporting.sentences import Estimate

AUC, F1 = Estimate(0.8, 0.7, 0.9), Estimate(0.5, 0.4, 0.6)
ADVERSE = "Calibration was poor in each of the three centres that had enough events to assess it."
SECTIONS = {"Results": [t"AUC {AUC}.", "A detail.", t"F1 {F1}.", ADVERSE], "Conclusions": ["It held."]}


@pytest.mark.parametrize(
    ("max_words", "results", "conclusions"),
    [
        (36, f"AUC {AUC}. A detail. F1 {F1}. {ADVERSE}", "It held."),
        (35, f"AUC {AUC}. F1 {F1}. {ADVERSE}", "It held."),
        (33, f"AUC {AUC}. F1 0.50. {ADVERSE}", "It held."),
        (28, f"AUC {AUC}. F1 {F1}.", f"It held. {TRUNCATION_NOTE}"),
    ],
)
def test_optional_sentences_are_omitted_before_intervals_and_findings(max_words, results, conclusions):
    assert shorten_abstract(SECTIONS, ["A detail."], max_words) == {"Results": results, "Conclusions": conclusions}


def test_abstract_has_at_most_350_words_for_any_number_of_findings(generator):
    for _ in range(20):
        sections = {
            heading: [t"{'word ' * int(size)}{AUC}." for size in generator.integers(1, 40, generator.integers(1, 8))]
            for heading in ("Data", "Methods", "Results", "Risk model")
        }
        abstract = shorten_abstract(sections | {"Conclusions": ["word " * 120]})
        assert len(" ".join([*abstract, *abstract.values()]).split()) <= 350


@pytest.mark.parametrize(("verdict", "phrase"), [("holds", "held"), ("not distinguishable", "could not be settled")])
def test_primary_claim_is_first_and_each_named_claim_has_its_estimate(verdict, phrase):
    claims = {"CCIRM study": {name: Claim(name, test="", metric="auc", model="ccirm") for name in "AB"}}
    verdicts = {
        "A": Verdict("holds", "CCIRM minus KNN", 0.2, 0.1, 0.3),
        "B": Verdict(verdict, "CCIRM minus SVM", 0.05, 0.01, 0.09),
    }
    assert ClaimResults(claims, verdicts).describe_verdicts("Ours", primary=["B"]) == (
        f"The CCIRM study's claim “B” {phrase} here; AUC, CCIRM minus SVM: +0.050 (95% CI +0.010 to +0.090). "
        "Held: “A” (AUC, CCIRM minus KNN: 0.200)."
    )
