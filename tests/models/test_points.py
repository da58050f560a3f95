import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook import EquationModel, fit_model, load_cohort
from riskbook.models.points import PointsCard, PointsItem


@pytest.fixture(scope="module")
def cohort():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "nodes": generator.integers(10, size=400),
            "size": generator.normal(3, 1, 400).round(2),
            "stage": generator.choice(["early", "late", None], 400),
        }
    )
    table["died"] = (generator.random(400) < expit(0.4 * table["nodes"] + table["size"] - 5)) * 1
    return load_cohort(table, outcome="died")


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (PointsItem("nodes", [], [1, 2, 4.5], [0, 1, 2, 3], 0), ["0", "1", "2 to 4", "5 or more"]),
        (PointsItem("nodes", [], [3], [0, 1], 0), ["2 or less", "3 or more"]),
        (PointsItem("size", [], [2, 3.5], [0, 1, 2], 0), ["under 2", "2 to under 3.5", "3.5 or more"]),
        (PointsItem("stage", [("early",), ("late",)], [], [4, 0], 1), ["late", "early", "not recorded"]),
        (PointsItem("stage", [], [], [0], 1), ["recorded", "not recorded"]),
    ],
)
def test_points_table_labels_each_band(cohort, item, expected):
    card = PointsCard(EquationModel())
    card.items_ = [item]
    assert list(card.tabulate_points(cohort)["value"]) == expected


def test_risk_table_matches_the_predictions(cohort):
    card = fit_model(PointsCard(EquationModel()), cohort).estimator
    totals = card.equation_.evaluate_terms(cohort.predictors)[card.total_]
    risks = card.tabulate_risks().set_index("total")["risk"]
    assert list(risks[np.asarray(totals, dtype=int)]) == pytest.approx(card.predict_proba(cohort.predictors)[:, 1])
