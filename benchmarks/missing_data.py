"""Measure `EquationModel` on incomplete and sampled cohorts: its bias, the coverage of its intervals, and its selection."""

import argparse
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from sklearn.metrics import log_loss, roc_auc_score

import riskbook
from riskbook import EquationModel

COEFFICIENTS = {"x1": 0.5, "x2": 0.6, "x3": -0.4, "x4": 0.3, "flag": 0.7}
LEVEL_EFFECTS = {"a": 0, "b": 0.4, "c": 0.9}
INCOMPLETE = ["x2", "x3", "flag", "kind"]


def draw_patients(
    generator: np.random.Generator, size: int, scale: float, noise_count: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return simulated predictors with a `centre`, and the true linear predictor. The centres differ in case mix."""
    centre = generator.integers(3, size=size)
    latent = (
        0.6 * generator.normal(size=(size, 1)) + 0.8 * generator.normal(size=(size, 6)) + 0.3 * (centre[:, None] - 1)
    )
    X = pd.DataFrame(latent[:, :4], columns=["x1", "x2", "x3", "x4"])
    X["flag"], X["kind"] = (
        (latent[:, 4] > 0.4) * 1.0,
        pd.cut(latent[:, 5], [-9, -0.2, 0.7, 9], labels=[*"abc"], ordered=False),
    )
    X = X.assign(**{f"noise{index}": generator.normal(size=size) for index in range(noise_count)}, centre=centre)
    linear = X[list(COEFFICIENTS)] @ pd.Series(COEFFICIENTS) + X["kind"].map(LEVEL_EFFECTS).astype(float) - 0.6
    return X, scale * linear.to_numpy() - 1.3


def compute_true_risk(linear: np.ndarray, is_censored: bool) -> np.ndarray:
    return -np.expm1(-np.exp(linear)) if is_censored else special.expit(linear)


def draw_outcome(
    generator: np.random.Generator, linear: np.ndarray, is_censored: bool
) -> tuple[np.ndarray, pd.DataFrame | None]:
    """Return the outcome and any follow-up, to a horizon of 1, by which about a third are censored."""
    if not is_censored:
        return (generator.random(len(linear)) < special.expit(linear)) * 1, None
    event, loss = generator.exponential(np.exp(-linear)), generator.exponential(2, len(linear))
    time = np.minimum(np.minimum(event, loss), 1)
    return (event == time) * 1, pd.DataFrame({"time": time, "censored": loss == time, "competing": False})


def mask_values(
    generator: np.random.Generator, X: pd.DataFrame, y: np.ndarray, mechanism: str, proportion: float
) -> pd.DataFrame:
    """Return `X` without `centre`, and with about `proportion` of each of `INCOMPLETE` missing."""
    weight = {"at random": special.expit(X["x1"]), "by centre": 0.3 + 0.35 * X["centre"], "by outcome": 1 - 0.5 * y}[
        mechanism
    ]
    probability = np.minimum(proportion * weight / weight.mean(), 0.95)
    masked = {name: X[name].mask(generator.random(len(X)) < probability) for name in INCOMPLETE}
    return X.assign(**masked).drop(columns="centre")


def run_bias_trial(seed: int, is_censored: bool, mechanism: str, proportion: float) -> dict[str, float]:
    generator = np.random.default_rng([seed, is_censored, len(mechanism), round(100 * proportion)])
    (X, linear), (new, new_linear) = (draw_patients(generator, size, 1, 3) for size in (1000, 2000))
    y, follow_up = draw_outcome(generator, linear, is_censored)
    model = EquationModel().fit(mask_values(generator, X, y, mechanism, proportion), y, follow_up=follow_up)
    steps = [
        (name, 0.0 if name == "flag" else -0.5, 1.0 if name == "flag" else 0.5, value)
        for name, value in COEFFICIENTS.items()
    ]
    covered = []
    for name, low, high, truth in [*steps, ("kind", "a", "b", 0.4), ("kind", "a", "c", 0.9)]:
        if name in model.predictors_:
            contrast = np.diff(model.regression_.build_design({name: pd.Series([low, high])}), axis=0)
            bounds = model.regression_.estimate_contrasts(contrast).iloc[0]
            covered.append(bounds["low"] <= truth <= bounds["high"])
    bias = (model.predict_risk(new) - compute_true_risk(new_linear, is_censored)).mean()
    return {"mean_risk_bias": bias, "covered": sum(covered), "intervals": len(covered)}


def run_interval_trial(seed: int, size: int, scale: float, proportion: float, is_censored: bool) -> dict[str, float]:
    """With missing values, the new patients have them too, and the truth is their risk given every predictor."""
    generator = np.random.default_rng([seed, size, round(10 * scale), is_censored])
    (X, linear), (new, new_linear) = (draw_patients(generator, count, scale, 6) for count in (size, 1000))
    y, follow_up = draw_outcome(generator, linear, is_censored)
    model = EquationModel().fit(mask_values(generator, X, y, "at random", proportion), y, follow_up=follow_up)
    interval = model.predict_interval(mask_values(generator, new, new_linear, "at random", proportion))
    truth = compute_true_risk(new_linear, is_censored)
    return {
        "coverage": ((interval["low"] <= truth) & (truth <= interval["high"])).mean(),
        "width": interval.diff(axis=1)["high"].mean(),
    }


def run_design_trial(seed: int, design: str) -> dict[str, float]:
    """Fit two horizons under delayed entry or case-cohort sampling, and score the whole population."""
    generator = np.random.default_rng([seed, len(design)])
    (X, linear), (new, new_linear) = (draw_patients(generator, size, 1, 3) for size in (3000, 1000))
    event, loss = generator.exponential(15 * np.exp(-linear)), generator.uniform(2, 30, len(X))
    table = X.drop(columns="centre").assign(years=np.minimum(event, loss), died=(event < loss) * 1)
    if design == "delayed entry":
        table = table.assign(entry=generator.uniform(-2, 6, len(X)).clip(0)).query("entry < years")
    else:
        table = table.assign(weights=5 - 4 * table["died"])[generator.random(len(X)) < 1 / (5 - 4 * table["died"])]
    keys = {name: name for name in ("entry", "weights") if name in table}
    cohort = riskbook.load_cohort(table, outcome="died", time="years", horizon=[5, 10], repeats="none", **keys)
    model = riskbook.fit_model(EquationModel(), cohort).estimator
    five, ten = (-np.expm1(-horizon * np.exp(new_linear) / 15) for horizon in (5, 10))
    interval = model.predict_interval(new)
    return {
        "bias_at_5": (model.predict_risk(new) - five).mean(),
        "bias_at_10": (model.predict_further_risks(new)["risk_at_10"] - ten).mean(),
        "coverage": ((interval["low"] <= five) & (five <= interval["high"])).mean(),
    }


def run_noise_trial(seed: int, size: int, proportion: float) -> dict[str, float]:
    generator = np.random.default_rng([seed, size])
    X = pd.DataFrame(generator.normal(size=(size, 22))).add_prefix("x")
    y = generator.random(size) < special.expit(X["x0"] + 0.7 * X["x1"] - 1.5)
    selected = set(EquationModel().fit(X.mask(generator.random(X.shape) < proportion), y).predictors_)
    return {"noise_kept": len(selected - {"x0", "x1"}), "real_kept": len(selected & {"x0", "x1"})}


def run_trials(trial: Callable[..., dict[str, float]], seeds: range, **factors: list) -> pd.DataFrame:
    cases = pd.DataFrame(product(*factors.values(), seeds), columns=[*factors, "seed"])
    results = pd.DataFrame(Parallel(-1)(delayed(trial)(**case) for case in cases.to_dict("records")))
    return results.groupby([cases[name] for name in factors], sort=False).mean()


def evaluate_real_cohorts(directory: Path, random_state: int) -> pd.DataFrame:
    """Score the transfers in docs/benchmarks.md. `directory` has the study files of docs/public-cohorts.md."""
    masked, snubh, heart = (
        riskbook.load_cohort(directory / f"{name}.yaml")
        for name in ("masked_lymphedema", "snubh_lymphedema", "heart_four_centres")
    )
    is_new, centre, rows = ~snubh.ids.isin(masked.ids).to_numpy(), heart.subgroups["centre"].to_numpy(), {}
    for method in ("indicator", "multiple_imputation"):
        model = EquationModel(missing_data=method, random_state=random_state)
        transferred = model.fit(masked.predictors, masked.outcome).predict_risk(snubh.predictors[is_new])
        left_out = np.empty(len(centre))
        for is_test in (centre == name for name in set(centre)):
            left_out[is_test] = model.fit(heart.predictors[~is_test], heart.outcome[~is_test]).predict_risk(
                heart.predictors[is_test]
            )
        is_cleveland = centre == "Cleveland"
        for name, (outcome, risk) in {
            "masked, then complete records": (snubh.outcome[is_new], transferred),
            "heart, each centre left out": (heart.outcome, left_out),
            "heart, then Cleveland": (heart.outcome[is_cleveland], left_out[is_cleveland]),
        }.items():
            rows[name, method] = [log_loss(outcome, risk), roc_auc_score(outcome, risk), risk.mean(), outcome.mean()]
    return pd.DataFrame(rows, ["log_loss", "auc", "mean_risk", "event_rate"]).T.sort_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["bias", "intervals", "designs", "noise", "real"])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--cohorts", type=Path)
    arguments = parser.parse_args()
    seeds, outcomes = range(arguments.seed, arguments.seed + arguments.trials), [False, True]
    if arguments.part == "bias":
        mechanisms = ["at random", "by centre", "by outcome"]
        table = run_trials(
            run_bias_trial, seeds, is_censored=outcomes, mechanism=mechanisms, proportion=[0.1, 0.35, 0.6]
        )
        table["coverage"] = table.pop("covered") / table["intervals"]
    elif arguments.part == "intervals":
        table = run_trials(
            run_interval_trial, seeds, size=[200, 1300], scale=[0.4, 1.2], proportion=[0, 0.3], is_censored=outcomes
        )
    elif arguments.part == "designs":
        table = run_trials(run_design_trial, seeds, design=["delayed entry", "case-cohort"])
    elif arguments.part == "noise":
        table = run_trials(run_noise_trial, seeds, size=[200, 1300], proportion=[0, 0.3])
    else:
        table = evaluate_real_cohorts(arguments.cohorts, arguments.seed)
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
