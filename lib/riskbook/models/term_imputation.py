"""The printed formulas that impute a missing predictor's term from the other terms, without the outcome.

The terms are treated as jointly normal, and ordered from the most often recorded to the least. For term number j:

- `fj` is its value, which is 0 if `mj` marks it as missing.
- `gj` fills it, if it is missing, by its regression on the earlier `g`.
- `hj` imputes it, if it is missing, by its regression on all the other `g`. `u` is the sum of the `h`.
- `wj` is the total effect of its residual on the sum of the missing terms, and `vj` the variance that this adds.

`u` and `v`, the sum of the `vj`, are the conditional mean and variance of the sum of the missing terms. They are exact
if one term is missing, or if all from some point in the order are, and approximate otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskbook.models.terms import DECIMALS, format_linear_combination, round_significant

MAX_REGRESSOR_COUNT = 8
MIN_STANDARDIZED_SLOPE = 0.05
MIN_TERM_VARIANCE = 1e-5  # a smaller term is too coarsely rounded to be a regressor
CORRELATION_RIDGE = 0.01  # keeps the slopes finite if terms are collinear


@dataclass(frozen=True)
class Regression:
    intercept: float
    slopes: dict[int, float]  # by the index of the term
    residual_variance: float


def _regress_term(means: np.ndarray, covariance: np.ndarray, target: int, candidates: Sequence[int]) -> Regression:
    """Regress the term `target` on those of `candidates` that have the largest standardised slopes."""
    variances = np.diag(covariance)

    def compute_slopes(regressors: np.ndarray) -> np.ndarray:
        penalized = covariance[np.ix_(regressors, regressors)] + CORRELATION_RIDGE * np.diag(variances[regressors])
        return np.linalg.solve(penalized, covariance[regressors, target])

    regressors = np.array([index for index in candidates if variances[index] > MIN_TERM_VARIANCE], dtype=int)
    strength = np.abs(compute_slopes(regressors)) * np.sqrt(variances[regressors])
    strongest = np.argsort(-strength, kind="stable")[:MAX_REGRESSOR_COUNT]
    regressors = np.sort(
        regressors[strongest[strength[strongest] > MIN_STANDARDIZED_SLOPE * np.sqrt(variances[target])]]
    )
    slopes = np.array([round_significant(slope, abs(slope)) for slope in compute_slopes(regressors)])
    return Regression(
        round(float(means[target] - slopes @ means[regressors]), DECIMALS),
        dict(zip(regressors.tolist(), slopes.tolist(), strict=True)),
        max(float(variances[target] - slopes @ covariance[regressors, target]), MIN_TERM_VARIANCE),
    )


def format_imputation(
    means: np.ndarray, covariance: np.ndarray, missing_proportions: Sequence[float], prefix: str
) -> dict[str, str]:
    """Return the formulas that lead to `u` and `v`, given the `means` and `covariance` of the terms `f1`, `f2`, ..."""
    order = np.argsort(missing_proportions, kind="stable").tolist()
    chain = {index: _regress_term(means, covariance, index, order[:position]) for position, index in enumerate(order)}
    formulas = {}

    def get_name(letter: str, index: int) -> str:
        return f"{prefix}{letter}{index + 1}"

    def format_regression(regression: Regression) -> str:
        products = ((slope, get_name("g", index)) for index, slope in regression.slopes.items())
        return format_linear_combination([(regression.intercept, ""), *products])

    for index, regression in chain.items():
        formulas[get_name("g", index)] = (
            f"{format_regression(regression)} if {get_name('m', index)} else {get_name('f', index)}"
        )
    for index in range(len(order)):
        regression = _regress_term(means, covariance, index, [other for other in order if other != index])
        formulas[get_name("h", index)] = f"{format_regression(regression)} if {get_name('m', index)} else 0"
    for index in reversed(order):
        children = {child: item.slopes[index] for child, item in chain.items() if index in item.slopes}
        effect = format_linear_combination(
            [(1, ""), *((slope, get_name("w", child)) for child, slope in children.items())]
        )
        precisions = [
            (1 / chain[index].residual_variance, ""),
            *(
                (slope**2 / chain[child].residual_variance, f"(1 - {get_name('m', child)})")
                for child, slope in children.items()
            ),
        ]
        precision = format_linear_combination((round_significant(value, value), factor) for value, factor in precisions)
        formulas[get_name("w", index)] = f"{effect} if {get_name('m', index)} else 0"
        formulas[get_name("v", index)] = f"{get_name('w', index)} ** 2 / {f'({precision})' if children else precision}"
    for total, letter in (("u", "h"), ("v", "v")):
        formulas[prefix + total] = " + ".join(get_name(letter, index) for index in range(len(order)))
    return formulas


def format_mean_risk(link: str, linear_name: str, variance_name: str) -> str:
    """Return the mean of `link` over a normal linear predictor, by three-point Gauss-Hermite quadrature."""
    centre, below, above = (
        link.format(linear_name + shift)
        for shift in ("", f" - sqrt(3 * {variance_name})", f" + sqrt(3 * {variance_name})")
    )
    if not link.startswith("logistic"):
        centre, below, above = (f"({risk})" for risk in (centre, below, above))
    return f"{link.format(linear_name)} if {variance_name} == 0 else (4 * {centre} + {below} + {above}) / 6"
