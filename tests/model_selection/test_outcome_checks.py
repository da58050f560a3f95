"""`validate_model` makes the outcome checks of `riskbook validate`."""

import numpy as np
import pandas as pd
import pytest

import riskbook
from riskbook.errors import UserError


@pytest.fixture
def table(generator):
    marker = generator.normal(size=900).round(2)
    event_time, censoring_time = generator.exponential(12.5 / np.exp(0.8 * marker)), generator.uniform(0, 14, 900)
    time = np.minimum(event_time, censoring_time).round(3) + 0.001
    return pd.DataFrame({"marker": marker, "time": time, "died": (event_time < censoring_time) * 1})


@pytest.fixture
def validate_equation(tmp_path):
    def validate_table(table, equation_keys="", **study_keys):
        (path := tmp_path / "equation.yaml").write_text(
            f"{equation_keys}\npredictors: [marker]\nrisk: 1 - exp(-0.4 * exp(0.8 * marker))\n"
        )
        cohort = riskbook.load_cohort(table, outcome="died", predictors=["marker"], repeats="none", **study_keys)
        return riskbook.validate_model(riskbook.load_model(path), cohort)

    return validate_table


def test_reversed_outcome_raises_unless_corrected_or_trusted(validate_equation, table):
    reversed_table = table.assign(died=1 - table["died"])
    with pytest.raises(UserError, match=r"(?s)'died' is probably coded the other way round.*trusted.*event:") as error:
        validate_equation(reversed_table)
    assert "--accept" not in str(error.value)
    assert list(validate_equation(reversed_table, event=0).predictions["outcome"]) == list(table["died"])
    assert validate_equation(reversed_table, trusted=["died"]).compute_metrics().loc["auc", "high"] < 0.5


def test_time_in_another_unit_raises_until_the_unit_is_stated(validate_equation, table):
    equation_keys, in_months = "horizon: 5\ntime_unit: years", table.assign(time=12 * table["time"])
    expected = validate_equation(table, equation_keys, time="time", horizon=5)
    with pytest.raises(UserError, match=r"(?s)The unit of 'time' is not known.*State its unit"):
        validate_equation(in_months, equation_keys, time="time", horizon=5)
    result = validate_equation(in_months, equation_keys, time="time", horizon=60, labels={"time": {"unit": "months"}})
    assert list(result.predictions["outcome"]) == list(expected.predictions["outcome"])


def test_trusted_time_skips_the_unit_check_of_a_model_without_a_unit(validate_equation, table):
    in_months = table.assign(time=12 * table["time"])
    with pytest.raises(UserError, match=r"(?s)The unit of 'time' is not known.*trusted.*FACTOR"):
        validate_equation(in_months, "horizon: 5", time="time", horizon=5)
    assert len(validate_equation(in_months, "horizon: 5", time="time", horizon=5, trusted=["time"]).rows) == len(table)
