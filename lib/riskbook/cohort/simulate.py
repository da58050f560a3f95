"""The documented import path of `simulate_cohort`."""

from riskbook.datasets.loading import simulate_cohort

__all__ = ["simulate_cohort"]
