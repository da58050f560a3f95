"""Whether a new column is in other units than an equation file describes."""

import re

import numpy as np
import pandas as pd

from riskbook.cohort.schema import Column
from riskbook.text import make_value_key

MIN_SCALE_RATIO = 5  # of medians
MIN_Z_SCORE = 4.5
RANGE_Z_SCORE = 2.3  # of a range's ends, which are taken for the 1st and 99th percentiles
DEFAULT_LOG_DEVIATION = 1.4  # of a very skewed laboratory value
MEDIAN_ERROR = 1.25  # the standard error of a median, relative to a mean's


def is_far_from_typical(recorded: pd.Series, declared: Column) -> bool:
    """Return True if the median differs significantly from `typical`, and by a factor of `MIN_SCALE_RATIO`.

    The standard deviation is estimated from the declared range, if there is one.
    """
    typical, median = declared.typical, recorded.median()
    if not (declared.has_declared_typical and isinstance(typical, float) and typical > 0 and median > 0):
        return False
    bounds = [bound for bound in (declared.numbers.low, declared.numbers.high) if bound > 0] if declared.numbers else []
    deviation = max((abs(np.log(bound / typical)) / RANGE_Z_SCORE for bound in bounds), default=DEFAULT_LOG_DEVIATION)
    sampling_margin = MIN_Z_SCORE * MEDIAN_ERROR * deviation / np.sqrt(len(recorded))
    return bool(abs(np.log(median / typical)) >= max(np.log(MIN_SCALE_RATIO), sampling_margin))


def is_different_unit(first: str | None, second: str | None) -> bool:
    """Compare two stated units, ignoring case, spaces, a plural and the spelling of micro."""

    def normalize_unit(unit: str) -> str:
        return re.sub(r"[ ^]|s$", "", re.sub("μ|mc(?=g|mol|l)", "u", make_value_key(unit)))

    return bool(first and second and normalize_unit(first) != normalize_unit(second))
