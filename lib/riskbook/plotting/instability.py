"""The instability plots of Riley and Collins (2023): how risks, calibration and decisions vary between refits."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

from riskbook.metrics.calibration import make_spline_basis, to_log_odds
from riskbook.metrics.performance import make_threshold_grid
from riskbook.metrics.scores import compute_net_benefit, get_known_arrays
from riskbook.models import penalised
from riskbook.models.design import Design
from riskbook.number_format import format_percent
from riskbook.plotting.curves import draw_diagonal
from riskbook.plotting.style import BLUE, GREY, ORANGE, create_panels

MAX_POINTS, MAX_CURVES = 30_000, 50
ORIGINAL_LABEL = "Risk from the original model"


def _draw_points(axis: Any, x: np.ndarray, y: np.ndarray) -> None:
    """Rasterized, because a vector path would disclose one vertex for each patient."""
    sampled = np.random.default_rng(0).permutation(len(x))[:MAX_POINTS]
    opacity = float(np.clip(2000 / len(sampled), 0.08, 0.5))
    axis.plot(x[sampled], y[sampled], ".", color=BLUE, alpha=opacity, markersize=3, markeredgewidth=0, rasterized=True)


def _draw_risks(axis: Any, risk: np.ndarray, refitted: np.ndarray) -> None:
    points = pd.DataFrame({"x": np.tile(risk, len(refitted)), "y": refitted.ravel()})
    _draw_points(axis, points["x"].to_numpy(), points["y"].to_numpy())
    draw_diagonal(axis, ORIGINAL_LABEL, "Risk from a refit", min(1, 1.05 * points.max(axis=None)))
    bins = points.groupby(pd.qcut(points["x"], int(np.clip(len(risk) // 25, 2, 20)), duplicates="drop"))
    for quantile in (0.025, 0.975):
        axis.plot(bins["x"].mean(), bins["y"].quantile(quantile), "--", color="black", linewidth=1)
    axis.set_title("Individual risks")


def _estimate_calibration_curve(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return predicted and observed risks on a spline, which is lightly penalised so that it exists under separation."""
    outcome, risk, _, weight = get_known_arrays(rows)
    if (basis := make_spline_basis(outcome, linear := to_log_odds(risk))) is None:
        return np.empty(0), np.empty(0)
    columns, grid = basis(linear), np.linspace(np.quantile(linear, 0.01), np.quantile(linear, 0.99), 50)
    likelihood = penalised.Logistic(outcome, weight / weight.mean())
    fit = penalised.fit_fixed_penalties(Design(columns), likelihood, np.full(columns.shape[1], 0.01))
    return expit(grid), expit(basis(grid) @ fit.coefficients)


def _draw_curves(axis: Any, curves: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """The first of `curves` is the original model's."""
    for index, curve in enumerate(curves[1:]):
        axis.plot(*curve, color=BLUE, alpha=0.25, linewidth=0.6, label=None if index else "Refits")
    axis.plot(*curves[0], color="black", linewidth=1.3, label="Original")


def _draw_decision_curves(axis: Any, original: pd.DataFrame, tables: list[pd.DataFrame]) -> None:
    thresholds, curves = make_threshold_grid(original), []
    for rows in (*tables, original.assign(risk=1.0)):
        outcome, risk, _, weight = get_known_arrays(rows)
        curves.append((thresholds, compute_net_benefit(outcome, risk, thresholds, weight)))
    _draw_curves(axis, curves[:-1])
    axis.plot(*curves[-1], color=GREY, linestyle="--", linewidth=1, label="Treat all")
    axis.axhline(0, color="0.7", linewidth=0.8, linestyle=":")
    top = max(1e-3, *(benefit.max() for _, benefit in curves))
    axis.set(xlabel="Threshold", ylabel="Net benefit", ylim=(-0.1 * top, 1.05 * top), title="Decision curve")
    axis.legend(fontsize=7)


def plot_instability(original: pd.DataFrame, refits: pd.DataFrame) -> Figure:
    """Plot how the risks, the calibration curve, the decision curve and any decisions vary between bootstrap refits.

    Parameters
    ----------
    original, refits : DataFrame
        From `BootstrapRefitter.predict_risks`. Every refit scores the original patients.
    """
    risk, has_threshold = original["risk"].to_numpy(), original["threshold"].notna().all()
    refitted = refits.pivot(index="fold", columns="row", values="risk")[original["row"]].to_numpy()
    figure, axes = create_panels(4 + has_threshold, 2.7, across=2 + has_threshold)
    _draw_risks(axes[0], risk, refitted)
    _draw_points(axes[1], risk, np.abs(refitted - risk).mean(axis=0))
    axes[1].set(xlabel=ORIGINAL_LABEL, ylabel="Mean absolute change", ylim=(0, None), title="Change in each risk")

    tables = [original.assign(risk=values) for values in (risk, *refitted[:MAX_CURVES])]
    _draw_curves(axes[2], curves := list(map(_estimate_calibration_curve, tables)))
    draw_diagonal(axes[2], "Predicted risk", "Observed risk", min(1, 1.05 * np.hstack(curves).max(initial=0.01)))
    axes[2].set_title("Apparent calibration")
    _draw_decision_curves(axes[3], original, tables)
    if has_threshold:
        threshold = original["threshold"].iloc[0]
        is_positive = refits.assign(positive=refits["risk"] >= refits["threshold"]).groupby("row")["positive"].mean()
        _draw_points(axes[4], risk, np.abs(is_positive[original["row"]].to_numpy() - (risk >= threshold)))
        axes[4].axvline(threshold, color=ORANGE, linewidth=0.8)
        title = f"Decision at {format_percent(threshold, 2)}"
        axes[4].set(xlabel=ORIGINAL_LABEL, ylabel="Refits that reverse it", ylim=(-0.02, 1), title=title)
    return figure
