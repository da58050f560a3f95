import numpy as np
import pytest
from follow_up_fixtures import simulate_patients

from riskbook import evaluate_predictions
from riskbook.cohort.follow_up import Horizon
from riskbook.reporting.formatting import format_table
from riskbook.reporting.sections.horizons import describe_horizons, plot_horizon_calibration, tabulate_horizons


def test_each_horizon_has_a_row_a_panel_and_a_sentence():
    table = simulate_patients(1500, 1, entry=True, weights=True)
    options = {"time": table["time"], "entry": table["entry"], "weights": table["weight"], "bootstraps": 100}
    results = {
        Horizon(time, "years"): evaluate_predictions(
            table["status"], 1 - (1 - table["risk"]) ** (time / 5), horizon=time, **options
        )
        for time in (5, 2)
    }
    summary = tabulate_horizons(results)
    assert summary["horizon"].tolist() == ["2 years", "5 years"]
    assert summary["observed_risk"].is_monotonic_increasing
    ratios = summary["observed_risk"] / summary["mean_predicted_risk"]
    assert np.allclose(ratios, summary["observed_over_expected"])
    assert summary["auc"].iloc[1] == pytest.approx(
        results[Horizon(5, "years")].compute_metrics().loc["auc", "estimate"]
    )
    assert format_table(summary).shape == (2, 8)
    titles = [axis.get_title() for axis in plot_horizon_calibration(results).axes]
    assert titles == ["Risk within 2 years", "Risk within 5 years"]
    first, _ = map(str, describe_horizons(summary))
    assert first.startswith(f"At 2 years, the observed risk was {summary['observed_risk'][0]:.0%}")
    assert f"the AUC was {summary['auc'][0]:.2f} (95% CI" in first
