import numpy as np
import pandas as pd

from riskbook.metrics.intervals import Bootstrap, Scores
from riskbook.replication.claims import evaluate_differences
from riskbook.replication.contrasts import compute_contrast
from riskbook.replication.imputations import average_imputations
from riskbook.replication.tuning import PAIR


def make_scores(risks, outcome):
    rows = pd.DataFrame({"row": range(len(outcome)), "patient": range(len(outcome)), "outcome": outcome})
    tables = [rows.assign(pipeline=name, model="lightgbm", risk=risk, threshold=0.5) for name, risk in risks.items()]
    return Scores(pd.concat(tables), Bootstrap(200, 0), by=PAIR)


def test_identical_imputations_leave_a_claim_untested(generator):
    risk = generator.random(60)
    names = ["simple", *(f"mice {draw}" for draw in range(5))]
    for draws in average_imputations(
        make_scores(dict.fromkeys(names, risk), (generator.random(60) < risk).astype(int))
    ).values():
        assert evaluate_differences({"": compute_contrast(draws, "mice", "simple")}).verdict == "not tested"


def test_imputations_that_differ_are_averaged(generator):
    risks, outcome = generator.random((2, 60)), np.arange(60) % 2
    brier = average_imputations(make_scores({"mice 0": risks[0], "mice 1": risks[1]}, outcome))["brier"]
    np.testing.assert_allclose(brier["mice", "lightgbm"].iloc[0], ((risks - outcome) ** 2).mean())
