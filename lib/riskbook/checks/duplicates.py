"""Detect repeated patients from cell values, regardless of column names.

A grouping of rows identifies patients if other columns are *stable* under it: they almost never differ within a
group, though they often differ between a group and its neighbours in sorted order. Comparing with neighbours
prevents false positives from a correlation or a sorted file.
"""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from riskbook.io.numbers import parse_numbers
from riskbook.io.table import Table

MIN_GROUPS = 20
MAX_PAIRS = 300
NEIGHBOURS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
MAX_DISAGREEMENT_RATIO = 0.1  # disagreement within groups, as a proportion of that between them
MIN_EVIDENCE = 6  # a log likelihood ratio, on top of the log of the number of comparisons
MAX_ROWS_PER_PATIENT = 20  # above this, a group whose outcomes differ is probably a centre


def _rank_values(values: pd.Series) -> np.ndarray:
    """Return each value's dense rank, in numeric order for numbers, and -1 where it is missing."""
    codes, distinct = pd.factorize(values)
    text = pd.Series(distinct)
    numbers = parse_numbers(text).to_numpy()
    ranks = pd.factorize(text.str.lower() if np.isnan(numbers).any() else numbers, sort=True)[0]
    return np.r_[ranks, -1][codes].astype(np.int32)


def _compute_kl_divergence(rate: np.ndarray, expected: np.ndarray) -> np.ndarray:
    rate, expected = (np.clip(item, 1e-12, 1 - 1e-12) for item in (rate, expected))
    return rate * np.log(rate / expected) + (1 - rate) * np.log((1 - rate) / (1 - expected))


class DuplicateDetector:
    """Finds repeated patients in `table`. `patient` groups the rows that are already known to belong together."""

    def __init__(self, table: Table, outcome: str, patient: np.ndarray) -> None:
        self.table, self.patient, self.names = table, patient, table.names
        self.outcome = self.names.index(outcome)
        self.ranks = np.column_stack([_rank_values(table.get_values(name)) for name in self.names])
        self.distinct = self.ranks.max(axis=0, initial=-1) + 1

    @cached_property
    def _permutation(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.ranks))

    def _measure_stability(self, group: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """Return each column's evidence of stability (0 if unstable) and within-group disagreement, and the pair count."""
        by_group = np.argsort(group[self._permutation], kind="stable")
        order = self._permutation[by_group]
        order = order[group[order] >= 0]
        starts = np.diff(group[order], prepend=-1) != 0
        paired = np.flatnonzero(~starts[1:] & (self.patient[order[1:]] != self.patient[order[:-1]]))
        pairs, paired = len(paired), paired[:: len(paired) // MAX_PAIRS + 1]
        if pairs < 3 or starts.sum() < MIN_GROUPS:
            return np.zeros(len(self.names)), np.ones(len(self.names)), 0
        neighbours = (starts.cumsum()[paired, None] - 1 + NEIGHBOURS) % starts.sum()
        group_ranks = self.ranks[order[paired]]

        def compute_disagreement(others: np.ndarray) -> np.ndarray:
            return ((group_ranks != others) & (group_ranks >= 0) & (others >= 0)).mean(axis=0)

        within = compute_disagreement(self.ranks[order[paired + 1]])
        if (within <= MAX_DISAGREEMENT_RATIO).sum() < 2:  # the grouping column is always stable
            return np.zeros(len(self.names)), within, pairs
        between = np.mean([compute_disagreement(self.ranks[order[starts][subset]]) for subset in neighbours.T], axis=0)
        pooled = (within + len(NEIGHBOURS) * between) / (1 + len(NEIGHBOURS))
        evidence = len(paired) * (
            _compute_kl_divergence(within, pooled) + len(NEIGHBOURS) * _compute_kl_divergence(between, pooled)
        )
        is_stable = (within <= MAX_DISAGREEMENT_RATIO * between) & (evidence >= MIN_EVIDENCE + np.log(len(self.names)))
        return evidence * is_stable, within, pairs

    def _is_function_of_group(self, index: int, group: np.ndarray) -> bool:
        """Return True if column `index` only restates `group`, as an age band or a year of birth restates age."""
        is_recorded = (group >= 0) & (self.ranks[:, index] >= 0)
        values = self.ranks[is_recorded, index][np.unique(group[is_recorded], return_index=True)[1]]
        steps, levels = np.diff(values), len(np.unique(values))
        in_runs = levels * 2 <= len(values) and np.count_nonzero(steps) < 1.5 * levels
        return bool(in_runs or min((steps > 0).sum(), (steps < 0).sum()) <= 0.02 * np.count_nonzero(steps))

    def _is_serial(self, index: int) -> bool | None:
        """Return whether column `index` is distributed like serial numbers, or None if it cannot be an id."""
        distinct = self.table.get_values(self.names[index]).dropna().drop_duplicates()
        numbers = parse_numbers(distinct)
        if numbers.count() * 2 < len(distinct):
            return True
        if (numbers.dropna() % 1 != 0).any():
            return None
        numbers = numbers.dropna()
        return bool(
            np.ptp(numbers) < 1.2 * len(numbers) or numbers.is_monotonic_increasing or numbers.median() >= 10**5
        )

    def find_id_column(self, ignored: Collection[str], id_headings: Collection[str], strict: bool) -> str | None:
        """Return the column whose equal values best identify a patient's rows.

        With `strict`, most other columns must be stable. A column in `id_headings` needs less evidence.
        """
        candidates, varying = {}, (self.distinct > 1).sum() - 1
        for index, name in enumerate(self.names):
            group = self.ranks[:, index]
            sizes = np.bincount(group + 1)
            is_candidate = sizes[0] * 10 < len(group) and self.distinct[index] >= MIN_GROUPS
            if (
                name in ignored
                or index == self.outcome
                or not is_candidate
                or not 1 < sizes[1:].max() <= len(group) / 5
            ):
                continue
            evidence, within, _ = self._measure_stability(group)
            evidence[index] = 0
            if not evidence.any() or (is_serial := self._is_serial(index)) is None:
                continue
            stable = [item for item in np.flatnonzero(evidence).tolist() if not self._is_function_of_group(item, group)]
            others, is_small = len(set(stable) - {self.outcome}), sizes[1:].mean() <= MAX_ROWS_PER_PATIENT
            if self.outcome in stable:
                identifies_patients = others > 0 or (is_serial and is_small)
            else:
                identifies_patients = is_small and others > 1 and (others * 2 > varying or (is_serial and not strict))
            if (name in id_headings and stable) or (identifies_patients and (is_serial or not within[stable].any())):
                candidates[name] = (is_serial, name in id_headings, len(stable), -within[stable].sum())
        return max(candidates, key=candidates.__getitem__, default=None)

    def find_duplicate_rows(self, ignored: set[str]) -> tuple[int, str | None] | None:
        """Return the count of near-duplicate rows, and any column that numbers whole copies of the table.

        Return None if there are few, or if an id column accounts for them.
        """
        rows = len(self.ranks)
        for group, counter in self._iterate_groupings(ignored) if rows > MIN_GROUPS else ():
            evidence, within, pairs = self._measure_stability(group)
            is_mostly_stable = np.count_nonzero(evidence) * 2 >= (self.distinct > 1).sum() - 1
            # Patients can share a few related values, such as a dose and its fractions, but seldom all of them.
            min_pairs = rows / 20 if (within[self.distinct < rows] <= MAX_DISAGREEMENT_RATIO).all() else rows / 6
            if evidence[self.outcome] and pairs >= max(10, min_pairs) and (is_mostly_stable or counter is None):
                return pairs, counter
        return None

    def _iterate_groupings(self, ignored: set[str]) -> Iterator[tuple[np.ndarray, str | None]]:
        """Yield groupings by position within equal blocks, then by values that match far more often than by chance."""
        rows, match_probability = len(self.ranks), {}
        for index, name in enumerate(self.names):
            sizes = np.bincount(self.ranks[:, index] + 1)
            if index == self.outcome or name in ignored or sizes.max() == 1:
                continue
            match_probability[index] = (sizes * (sizes - 1.0)).sum() / rows / (rows - 1)
            if sizes[0] == 0 and 1 < self.distinct[index] <= 200 and np.ptp(sizes[1:]) == 0:
                yield pd.Series(0, range(rows)).groupby(self.ranks[:, index]).cumcount().to_numpy(), name
        by_selectivity = sorted(match_probability, key=match_probability.__getitem__)
        for indices in (
            *combinations(by_selectivity[:6], 2),
            *combinations(by_selectivity[:5], 3),
            by_selectivity[:50],
        ):
            group = np.zeros(rows, dtype=np.int64)
            for index in indices:
                group = group * (int(self.distinct[index]) + 1) + self.ranks[:, index] + 1
                if group.max() > 2**40:
                    group = np.unique(group, return_inverse=True)[1]
            sizes = np.unique(group, return_counts=True)[1]
            expected = rows * (rows - 1) * np.prod([match_probability[index] for index in indices])
            if (sizes * (sizes - 1)).sum() >= 5 * expected and sizes.max() <= rows / 5:
                yield group, None
