"""Compare the held-out log loss of the regression model, its points score and the stacked ensemble on the same folds."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from riskbook import EquationModel, RiskModel
from riskbook.config.study import load_study
from riskbook.datasets.loading import load_study_cohort
from riskbook.metrics.calibration import estimate_calibration_line
from riskbook.metrics.scores import compute_log_losses
from riskbook.models.points import PointsCard
from riskbook.models.sampling import Sample

MODELS = {
    "stack": RiskModel(n_jobs=1),
    "equation": EquationModel(),
    "indicator": EquationModel(missing_data="indicator"),
    "six_predictors": EquationModel(max_predictors=6),
    "card": PointsCard(EquationModel(max_predictors=8)),
}


def evaluate_models(study: Path, seed: int, names: list[str]) -> dict[str, float]:
    sample, metrics = Sample.from_cohort(load_study_cohort(load_study(study))), {}
    for name in names:
        risk, start_time = np.empty(len(sample)), time.perf_counter()
        for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(sample.y, sample.y):
            fitted = clone(MODELS[name]).fit(sample[train].X, sample.y[train], sample.patient[train])
            risk[test] = fitted.predict_proba(sample[test].X)[:, 1]
        metrics |= {
            name: compute_log_losses(sample.y, risk).mean(),
            f"{name}_s": (time.perf_counter() - start_time) / 5,
        }
        if name == "card":
            metrics |= (
                estimate_calibration_line(sample.to_predictions_frame().assign(risk=risk))
                .loc["slope"]
                .add_prefix("card_slope_")
                .to_dict()
            )
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[2027, 2028, 2029])
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    arguments = parser.parse_args()
    cases = [(study, seed) for study in arguments.studies for seed in arguments.seeds]
    results = Parallel(-1)(delayed(evaluate_models)(*case, arguments.models) for case in cases)
    table = pd.DataFrame(results, pd.MultiIndex.from_tuples([(study.stem, seed) for study, seed in cases]))
    means = table.groupby(level=0, sort=False).mean()
    print(pd.concat([means, means.mean().to_frame("mean").T]).round(4).to_string())
    if "card" in arguments.models:
        is_covered = (table["card_slope_low"] <= 1) & (table["card_slope_high"] >= 1)
        print(
            f"The card's slope's interval held 1 in {is_covered.sum()} of {len(is_covered)}:",
            is_covered.unstack(),
            sep="\n",
        )


if __name__ == "__main__":
    main()
