import pickle
import shutil
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from riskbook.config.study import load_study
from riskbook.errors import UserError
from riskbook.text import make_value_key, normalize_text
from riskbook.yaml_writer import format_yaml


def test_values_load_as_strings_and_settings_as_yaml_types(study_directory):
    study = study_directory.write_study(
        "", event="yes", non_event="[no, 010, 1:30, null]", settings="{seed: 7, race: no}"
    )
    assert (study.event, study.non_event) == (["yes"], ["no", "010", "1:30", "null"])
    assert study.settings == {"seed": 7, "race": False}
    assert study.name == study.title == study_directory.path.name


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"predictor": "[a]"}, "Did you mean 'predictors'"),
        ({"split": "{by: site, tests: [B]}"}, "Did you mean 'test'"),
        ({"event": "{atleast: 1}"}, "Did you mean 'at_least'"),
        ({"split": "{by: site}"}, "either test or test_from"),
        ({"predictors": None}, "predictors: all"),
        ({"data": None}, "data: cohort.csv"),
        ({"format": 2, "novelty": 1}, "Upgrade riskbook"),
        ({"repeats": "first"}, "order_by: COLUMN"),
        ({"repeats": "all", "id": None}, "id: COLUMN"),
        ({"repeats": "some"}, "'last', 'merge' or 'none'"),
        ({"event": ">30"}, "line 5"),
        ({"event": "!yes"}, "needs quotes"),
        ({"missing": "[?, 9]"}, "quotes"),
        ({"event": "1\nevent: 0"}, "'event' is given twice"),
        ({"outcome": "[a, b]"}, "under outcome: Give one value"),
        ({"header": 0}, "counting from 1"),
        ({"separator": "colon"}, "one character"),
        ({"derive": "{x: a ^ 2}"}, "under derive > x: At character 3, '^' is out of place. Write a power as **."),
        ({"derive": "{x: min(a, b)}"}, "needs quotes around it"),
        ({"exclude": "&a [*a]"}, "over the limit"),
        ({"settings": "[1]"}, "Give pairs"),
    ],
)
def test_invalid_study_key_raises_specific_error(study_directory, keys, expected):
    with pytest.raises(UserError) as raised:
        study_directory.write_study(None, **keys)
    assert expected in str(raised.value)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", "title: é".encode("cp1252"), b"#" * 1_000_001])
def test_invalid_study_file_raises(tmp_path, content):
    (tmp_path / "s.yaml").write_bytes(content)
    with pytest.raises(UserError, match=r"s\.yaml is not"):
        load_study(tmp_path / "s.yaml")


def test_misspelled_built_in_study_suggests_closest_name():
    with pytest.raises(UserError, match="Did you mean 'lymphedema'"):
        load_study("lymphoedema")


def test_windows_paths_newlines_and_bom_load_equal_study(study_directory):
    study = study_directory.write_study("a", data="cohort.csv")
    text = study.path.read_text().replace("cohort.csv", ".\\cohort.csv").replace("\n", "\r\n")
    study.path.write_bytes(text.encode("utf-8-sig"))
    assert load_study(study.path) == study


def test_fingerprint_depends_on_data_and_keys_but_not_settings_or_directory(study_directory, tmp_path_factory):
    expected = study_directory.write_study("a").compute_fingerprint()
    moved = shutil.copytree(study_directory.path, tmp_path_factory.mktemp("else") / study_directory.path.name)
    assert load_study(moved).compute_fingerprint() == expected
    assert study_directory.write_study("a", settings="{seed: 1}").compute_fingerprint() == expected
    assert study_directory.write_study("b").compute_fingerprint() != expected
    assert study_directory.write_study("a", exclude="[age]").compute_fingerprint() != expected


def test_load_study_imports_no_numerical_library():
    code = (
        "import sys; from riskbook.config.study import load_study; load_study('alnm').compute_fingerprint();"
        "assert not {'numpy', 'pandas', 'scipy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text() | st.sampled_from(["null", "~", "no", ">30", "a: b", "x #y", "*", "=1+1", "<<", "[0-10)"]))
def test_formatted_yaml_round_trips(text):
    text = normalize_text(text)
    written = f"a: {format_yaml(text)}  # note\nb: {format_yaml([text])}"
    assert yaml.load(written, yaml.BaseLoader) == {"a": text, "b": [text]}


def test_value_key_normalizes_spelling_and_preserves_long_numbers():
    assert make_value_key("2.0") == make_value_key("2") == make_value_key("+02")
    assert make_value_key("Yes.") == make_value_key("ＹＥＳ")
    assert make_value_key("12345678901234567") != make_value_key("12345678901234568")


def test_pickled_error_preserves_cause_and_fixes(study_directory):
    with pytest.raises(UserError) as raised:
        study_directory.write_study(None, repeats="first")
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.cause == "study.yaml: repeats: first needs an order."
    assert [fix.keys for fix in error.fixes] == [{"order_by": "COLUMN"}]
    assert str(error) == f"{error.cause} {error.fix_text}" and error.fix_text.endswith("\n    order_by: COLUMN")


def test_yaml_alias_expands_to_list(study_directory):
    study = study_directory.write_study("", categorical="&codes [a, b]", subgroups="*codes")
    assert study.subgroups == ["a", "b"]
