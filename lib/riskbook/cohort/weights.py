"""Read a cohort's sampling weights."""

import numpy as np

from riskbook.cohort.row_selection import check_no_missing
from riskbook.config.study import Study
from riskbook.errors import UserError
from riskbook.io.numbers import parse_numbers
from riskbook.io.table import Table
from riskbook.text import describe_rows


def read_weights(table: Table, study: Study) -> np.ndarray | None:
    """Return the column that `study.weights` names, or None if the study has no `weights`."""
    if not study.weights:
        return None
    check_no_missing(cells := table.get_values(study.weights), study, "every row needs a sampling weight")
    weights = parse_numbers(cells)
    if (is_invalid := ~(weights > 0)).any():
        raise UserError(
            f"The weight '{study.weights}' is not a positive number in {describe_rows(weights.index[is_invalid])}.",
            "Give the inverse of each row's probability of being sampled, or leave those rows out under exclude_rows.",
        )
    return weights.to_numpy()
