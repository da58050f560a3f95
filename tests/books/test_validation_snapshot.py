import numpy as np
import pytest

from riskbook.cli.validate import run_validation

EQUATION = """\
title: Simulated relapse model
horizon: 5
time_unit: years
threshold: 0.3
predictors:
  a: {range: [-4, 4]}
  b: {levels: [0, 1]}
risk: logistic(1.3 * a + 0.6 * b - 0.5)
"""
STUDY = """\
data: cohort.csv
outcome: status
event: relapse
competing: died
time: years
centre: site
subgroups: [b]
settings: {budget: smoke}
"""


@pytest.mark.slow
def test_a_validation_matches_its_snapshot(followed, assert_snapshot, tmp_path):
    sample, _ = followed(1200, 7, competing=0.05)
    status = np.select([sample.y == 1, sample.follow_up["competing"]], ["relapse", "died"], "well")
    table = sample.X.assign(years=sample.follow_up["time"], status=status, site=np.resize(list("ABC"), 1200))
    table.round(3).to_csv(tmp_path / "cohort.csv", index=False)
    (tmp_path / "equation.yaml").write_text(EQUATION)
    (tmp_path / "cohort.yaml").write_text(STUDY)
    run_validation(tmp_path / "equation.yaml", tmp_path / "cohort.yaml", tmp_path / "out")
    assert_snapshot("validation", tmp_path / "out")
