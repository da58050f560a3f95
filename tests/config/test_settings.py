import re
from pathlib import Path

import pytest

from riskbook.config.settings import Settings, parse_setting_value, resolve_settings
from riskbook.errors import UserError


def test_later_layers_override_earlier_layers_and_budget():
    settings = resolve_settings({"folds": 4, "alpha": 0.2}, {"budget": "paper", "alpha": 0.05})
    assert (settings.folds, settings.alpha, settings.candidates) == (4, 0.05, 50)


@pytest.mark.parametrize(("budget", "expected"), [("smoke", (2, 3)), ("quick", (10, 5)), ("paper", (50, 10))])
def test_budget_sets_default_candidates_and_folds(budget, expected):
    settings = resolve_settings({"budget": budget})
    assert (settings.candidates, settings.folds) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"alhpa": 0.1}, "Did you mean 'alpha'"),
        ({"alpha": 5}, "'alpha' cannot be 5"),
        ({"folds": True}, "should be a number"),
        ({"models": ["lightgmb"]}, "Did you mean 'lightgbm'"),
        ({"models": []}, "not a model"),
        ({"budget": "papr"}, "Did you mean 'paper'"),
        ({"spaces": {"knn": {"neighbors": [3]}}}, "Did you mean 'n_neighbors'"),
        ({"spaces": {"svm": {"C": {"log_uniform": [10, 1]}}}}, r"\[low, high\]"),
        ({"spaces": {"svm": {"C": {"log_uniform": [0, 1]}}}}, "above 0"),
    ],
)
def test_invalid_setting_raises_specific_error(overrides, message):
    with pytest.raises(UserError, match=message):
        resolve_settings(overrides)


def test_papermill_strings_are_parsed_as_yaml():
    settings = resolve_settings(
        {
            "svg": parse_setting_value("svg", "false"),
            "models": parse_setting_value("models", "[svm, knn]"),
            "pipelines": "none",
        }
    )
    assert (settings.svg, settings.models, settings.pipelines) == (False, ("knn", "svm"), ("none",))


def test_string_choices_are_parsed_as_numbers_or_none():
    spaces = resolve_settings(
        {"spaces": {"svm": {"gamma": ["1e-3"]}, "extra_trees": {"max_depth": [3, "none"]}}}
    ).spaces
    assert spaces == {"svm": {"gamma": [0.001]}, "extra_trees": {"max_depth": [3, None]}}


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert set(Settings.model_fields) <= set(re.findall(r"`(\w+)`", page))
