from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from riskbook.checks.cell_masking import mask_small_cells
from riskbook.checks.table_one import build_centre_table, build_table_one
from riskbook.cohort.simulate import simulate_cohort


def test_table_one_summarizes_each_group(study_directory):
    table = pd.DataFrame(
        {
            "x": [1.5, 2.5, 3.5, 4.5, 77.5, 10, 20, 30, np.nan, np.nan],
            "flag": [1, 0, 0, 0, 0, 1, 1, 1, 0, np.nan],
            "side": list("LLRRRLLLRR"),
            "y": [0, 1] * 5,
        }
    )
    cohort = study_directory.load_cohort(table, id=None, labels="{side: {name: Side, levels: {L: left}}}")
    described = build_table_one(cohort, pd.Series(["a"] * 5 + ["b"] * 5))
    assert list(described) == ["Predictor", "Level", "a (n = 5)", "b (n = 5)", "Missing"]
    assert described.to_numpy().tolist() == [
        ["x", "median [IQR]", "3.5 [2.5, 4.5]", "too few", "2 (20.0%)"],
        ["flag", "1", "1 (20.0%)", "3 (75.0%)", "1 (10.0%)"],
        ["Side", "left", "2 (40.0%)", "3 (60.0%)", "0"],
        ["Side", "R", "3 (60.0%)", "2 (40.0%)", ""],
    ]


def test_levels_beyond_the_twenty_most_frequent_are_pooled():
    cohort = simulate_cohort("alnm", 200)
    codes = pd.Categorical([f"c{code}" for code in [*range(20)] * 8 + [*range(20, 59)]] + [None])
    table = build_table_one(replace(cohort, predictors=pd.DataFrame({"code": codes})), pd.Series(["all"] * 200))
    assert len(table) == 21 and list(table.iloc[-1, 1:3]) == ["(39 rarer levels)", "39 (19.6%)"]


def test_overall_column_does_not_reveal_masked_counts():
    flag = [1.0] * 2 + [0.0] * 28 + [1.0] * 10 + [0.0] * 20 + [1.0] * 20 + [0.0] * 20
    cohort = replace(simulate_cohort("alnm", 100), predictors=pd.DataFrame({"flag": flag}))
    table = build_table_one(cohort, pd.Series(["a"] * 30 + ["b"] * 30 + ["c"] * 38 + ["d"] * 2), overall=True)
    assert table.iloc[0, 2:].to_dict() == {
        "Overall (n = 100)": "32 (32.0%)",
        "a (n = 30)": "masked",
        "b (n = 30)": "masked",
        "c or d (n = 40)": "20 (50.0%)",
        "Missing": "0",
    }


def test_no_small_cell_is_determined_by_the_margins(generator):
    for _ in range(200):
        row_count, column_count = generator.integers(2, 6, 2)
        counts = generator.choice([0, 1, 3, 8, 20, 50, 90], (row_count, column_count))
        counts[[0, 1], [0, 1]] += 10
        is_masked, is_small = mask_small_cells(counts), (counts > 0) & (counts < 5)
        assert is_masked[is_small].all() and is_masked.any() == is_small.any()
        margins = np.vstack([np.eye(row_count).repeat(column_count, 1), np.tile(np.eye(column_count), row_count)])
        if is_masked.any():
            assert (np.abs(null_space(margins[:, is_masked.ravel()])).sum(axis=1) > 1e-6).all()


def test_centre_table_pools_the_smallest_centres():
    cohort = simulate_cohort("alnm", 100)
    assert build_centre_table(cohort).empty
    centre = pd.Series(["A"] * 50 + ["B"] * 30 + ["C"] * 18 + ["D"] * 2, dtype="category")
    headings = list(build_centre_table(replace(cohort, centre=centre)))[2:-1]
    assert headings == ["Overall (n = 100)", "A (n = 50)", "B (n = 30)", "2 other centres (n = 20)"]
