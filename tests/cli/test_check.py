import json

import numpy as np
import pandas as pd
import pytest

from riskbook.cli.check import check_study
from riskbook.errors import UserError


def write_study(directory, event_count=40, extra_yaml=""):
    table = {"[b]$x$": [1.0, 2.0, np.nan, 6.0] * 30, "arm\x1b[2J": ["a", "b", "c"] * 40}
    pd.DataFrame(table).assign(y=np.arange(120) < event_count).to_csv(directory / "t.csv", index=False)
    (directory / "s.yaml").write_text(f"data: t.csv\noutcome: y\npredictors: all\n{extra_yaml}")
    return str(directory / "s.yaml")


def test_json_output_has_counts_and_predictor_summaries(tmp_path, capsys):
    check_study(write_study(tmp_path), as_json=True)
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["events"]) == (120, 40)
    assert summary["predictors"] == {
        "[b]$x$": {"kind": "numeric", "missing": 30, "mean": 3.0},
        "arm [2J": {"kind": "categorical", "missing": 0, "levels": ["a", "b", "c"]},
    }


def test_report_is_plain_text(tmp_path, capsys):
    check_study(write_study(tmp_path), as_json=False)
    report = capsys.readouterr().out
    assert "120 records, 40 (33.3%) with the event" in report
    assert "[b]$x$" in report
    assert "Riley" in report and "1 to 6" in report
    assert "\x1b" not in report


def test_too_few_events_and_unknown_setting_raise(tmp_path):
    with pytest.raises(UserError, match="6 patients with the event"):
        check_study(write_study(tmp_path, event_count=6), as_json=True)
    with pytest.raises(UserError, match="Did you mean 'folds'"):
        check_study(write_study(tmp_path, extra_yaml="settings: {fold: 3}"), as_json=True)
