"""Claims about a grid of pipelines and models, and their tests."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace

import numpy as np
import pandas as pd

from riskbook.display_names import get_display_name, get_inline_name
from riskbook.metrics.equivalence import Verdict, evaluate_intervals
from riskbook.metrics.intervals import Draws, Z, compute_simultaneous_intervals
from riskbook.replication.contrasts import Side, compute_contrast

ROUNDING_TOLERANCE = 1e-12
MIN_EQUIVALENCE_CONTRASTS = 3  # not counting those that are zero in every resample


def evaluate_differences(
    differences: dict[str, pd.Series], above: float = 0, below: float = np.inf, min_count: int = 1
) -> Verdict:
    """Test paired differences against margins, with simultaneous confidence intervals.

    Parameters
    ----------
    differences : dict of Series
        Each contrast's estimate, followed by its bootstrap replicates. If all are zero, the verdict is "not tested".
    above, below : float
        The lower and upper margins.
    min_count : int
        The verdict is "not tested" if fewer `differences` than this have a non-missing value.
    """
    evaluated = pd.DataFrame(differences).dropna(axis=1, how="all")
    if evaluated.shape[1] < min_count or not evaluated.abs().max(axis=None) > ROUNDING_TOLERANCE:
        return Verdict("not tested")
    intervals = compute_simultaneous_intervals(evaluated).assign(error=evaluated.iloc[1:].std())
    return evaluate_intervals(intervals, above, below)


@dataclass(frozen=True)
class Claim:
    """A claim and its criterion: by default, that a pipeline or a model is superior to its comparators.

    Parameters
    ----------
    wording : str
        The claim, as the reader sees it.
    test : str
        The criterion, as the reader sees it.
    metric : str
        The metric that is compared.
    pipeline, model : str, optional
        The subject of the claim. `evaluate` requires one of the two.
    comparators : sequence of str, optional
        The pipelines or models that the subject is compared with. The default is all the others.
    inferior_to : sequence of str
        The pipelines or models that are claimed to be superior to the subject.
    averaged_over : sequence of str, optional
        The models that a pipeline's metric is averaged over, or the reverse. The default is all of them.
    distinct_from : str, optional
        The claim is not tested unless the subject's Brier score differs from this comparator's.
    equivalence_margin : float, optional
        Claims instead that every absolute difference is below this margin.
    difference_margin : float, optional
        Claims instead that some absolute difference exceeds this margin.
    noninferiority_margin : float
        The shortfall from the target that `evaluate_noninferiority` allows.
    """

    wording: str
    _: KW_ONLY
    test: str
    metric: str = "f1"
    pipeline: str | None = None
    model: str | None = None
    comparators: Sequence[str] | None = None
    inferior_to: Sequence[str] = ()
    averaged_over: Sequence[str] | None = None
    distinct_from: str | None = None
    equivalence_margin: float | None = None
    difference_margin: float | None = None
    noninferiority_margin: float = 0

    def format_code(self) -> str:
        """Return the constructor call, without `test` and the arguments that have their default values."""
        arguments = [(item.name, getattr(self, item.name), item.default) for item in fields(self)[2:]]
        lines = [f"    {name}={value!r}," for name, value, default in arguments if value != default]
        return "\n".join(["Claim(", f"    {self.wording!r},", *lines, ")"])

    def evaluate(self, scores: Draws) -> Verdict:
        """Test the claim on `scores`, whose groups are pairs of a pipeline and a model."""
        draws, subject = scores[self.metric], str(self.pipeline or self.model)
        level: Side = "pipeline" if self.pipeline else "model"
        if self.distinct_from:
            brier_difference = compute_contrast(scores["brier"], subject, self.distinct_from, level)
            if not brier_difference.abs().max() > 0:
                return Verdict("not tested")
        compared, averaged = map(draws.columns.get_level_values, (0, 1) if self.pipeline else (1, 0))
        draws = draws.loc[:, averaged.isin(self.averaged_over)] if self.averaged_over else draws
        comparators = [name for name in self.comparators or compared.unique() if name != subject]

        def compute_differences(pairs: list[tuple[str, str]]) -> dict[str, pd.Series]:
            return {
                f"{get_display_name(first)} minus {get_inline_name(second)}": compute_contrast(
                    draws, first, second, level
                )
                for first, second in pairs
            }

        if margin := self.equivalence_margin or self.difference_margin:
            verdict = self.evaluate_equivalence(compute_differences([(name, subject) for name in comparators]), margin)
            return verdict if self.equivalence_margin else verdict.negate_claim()
        pairs = [(subject, name) for name in comparators] + [(name, subject) for name in self.inferior_to]
        return evaluate_differences(compute_differences(pairs), min_count=1 + len(self.inferior_to))

    @staticmethod
    def evaluate_equivalence(differences: dict[str, pd.Series], margin: float) -> Verdict:
        """Test whether all `differences` are within `margin`, ignoring those that are zero in every resample."""
        nonzero = {name: draws for name, draws in differences.items() if draws.abs().max() > ROUNDING_TOLERANCE}
        verdict = evaluate_differences(nonzero, above=-margin, below=margin)
        if verdict.verdict == "reversed" or len(nonzero) >= MIN_EQUIVALENCE_CONTRASTS:
            return verdict
        # The intervals are retained, so that a synthesis can pool them.
        return Verdict("not tested", intervals=verdict.intervals, above=verdict.above, below=verdict.below)

    def evaluate_noninferiority(self, intervals: pd.DataFrame, target: float) -> Verdict:
        """Test whether all `intervals` lie above `target` minus `noninferiority_margin`."""
        standard_error = (intervals["high"] - intervals["low"]) / (2 * Z)
        intervals = intervals.assign(error=standard_error).rename(get_display_name)
        return replace(evaluate_intervals(intervals, above=target - self.noninferiority_margin), target=target)
