import base64
import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from selenium import webdriver
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.select import Select

from riskbook.models.equation import Equation
from riskbook.models.predictor_description import describe_predictor
from riskbook.reporting.export.calculator import render_calculator

EQUATION = Equation.model_validate(
    {
        "title": "Simulated <b>model</b>",
        "study": {"missing": {"chol": ["0"]}, "derive": {"crp": "log(crp)"}},
        "predictors": {
            "depression": {"range": [-3, 6]},
            "chol": {"range": [100, 500], "gaps": 0.1},
            "age": {"range": [25, 80]},
            "crp": {},
            "sex": {},
        },
        "terms": {"lipid": "0.3 if missing(chol) else chol / 1000"},
        "risk": '0.1 + depression / 100 + lipid + age / 1000 + crp / 10 + (sex == "male") / 5',
    }
)
PATIENT = {"depression": "0", "chol": "200", "age": "50", "crp": "1", "sex": "(other)"}
BASELINE_RISK = 0.35
# The column name, the input text, and the expected risk or a substring of the expected error.
CASES = [
    ("depression", "0,5", 0.355),
    ("depression", "-1", 0.34),
    ("depression", "−1.5 ", 0.335),
    ("depression", "1O", "not a number"),
    ("depression", "1.2.3", "not a number"),
    ("depression", "-", "not a number"),
    ("depression", "0x1", "not a number"),
    ("chol", "1,200", "either 1.200 or 1200"),
    ("chol", "0", 0.45),
    ("chol", "-200", "too far outside"),
    ("age", "0", "too far outside"),
    ("age", "500", "too far outside"),
    ("age", "999", "code for unknown"),
    ("age", "90", 0.39),
    ("crp", "2.718281828", 0.45),
    ("crp", "0", "not defined"),
]


@pytest.mark.parametrize(("name", "text", "expected"), CASES)
def test_input_text_gives_expected_risk_or_error(load_calculator, name, text, expected):
    result = load_calculator(render_calculator(EQUATION))(PATIENT | {name: text})
    if isinstance(expected, str):
        assert "risk" not in result and expected in result["readings"][name]["error"]
    else:
        assert result["risk"] == pytest.approx(expected)


def test_text_predictor_without_levels_renders_a_select_element():
    assert re.findall('<option value="([^"]+)"', render_calculator(EQUATION)) == ["male", "(other)"]


def open_calculator(browser, path, equation, patient):
    path.write_text(render_calculator(equation), "utf-8")
    browser.get(path.as_uri())
    fields = {name: browser.find_element("css selector", f'[data-name="{name}"]') for name in patient}
    for name, field in fields.items():
        Select(field).select_by_value(patient[name]) if field.tag_name == "select" else field.send_keys(patient[name])
    return fields


def get_risk(browser):
    text = browser.find_element("id", "risk").get_attribute("data-risk")
    return text and float(text)


@pytest.mark.slow
def test_browser_keystrokes_update_the_risk_and_scrolling_does_not(browser, tmp_path):
    fields = open_calculator(browser, tmp_path / "page.html", EQUATION, PATIENT)
    for name, text, expected in CASES:
        fields[name].clear()
        fields[name].send_keys(text)
        message = browser.find_element("id", f"{fields[name].get_attribute('id')}-message").text
        if isinstance(expected, str):
            assert get_risk(browser) is None and expected in message
        else:
            assert get_risk(browser) == pytest.approx(expected)
        fields[name].clear()
        fields[name].send_keys(PATIENT[name])
    fields["age"].click()
    webdriver.ActionChains(browser).scroll_from_origin(ScrollOrigin.from_element(fields["age"]), 0, -120).pause(
        0.3
    ).perform()
    assert fields["age"].get_attribute("value") == "50" and get_risk(browser) == pytest.approx(BASELINE_RISK)


@pytest.mark.slow
def test_copied_text_and_printed_page_include_every_input(browser, tmp_path):
    patient = {f"predictor_{index}": str(index) for index in range(60)}
    equation = Equation(predictors=list(patient), risk=f"({' + '.join(patient)}) / 10000", limits=["A limit."] * 6)
    open_calculator(browser, tmp_path / "page.html", equation, patient)
    pages = PdfReader(io.BytesIO(base64.b64decode(browser.print_page()))).pages
    assert len(pages) == 1 and all(f"{name}: {text}" in pages[0].extract_text() for name, text in patient.items())
    browser.find_element("id", "copy").click()
    target = browser.execute_script("return document.body.appendChild(document.createElement('textarea'))")
    target.click()
    target.send_keys(webdriver.Keys.CONTROL, "v")
    lines = target.get_attribute("value").splitlines()
    assert "Risk of the event: 17.7%" in lines and {f"{name}: {text}" for name, text in patient.items()} <= set(lines)


@pytest.mark.parametrize(
    ("levels", "is_ordinal"), [(["<=20", "20-50", "50-100", ">100"], False), (["none", "mild", "severe"], True)]
)
def test_options_follow_level_order(levels, is_ordinal):
    column = pd.Series(pd.Categorical(levels * 5, levels if is_ordinal else sorted(levels), is_ordinal), name="size")
    predictor = describe_predictor(column, {}, np.arange(len(column)))
    page = render_calculator(Equation(predictors={"size": predictor}, risk=f'0.1 * (size == "{levels[1]}")'))
    assert list(map(html.unescape, re.findall('<option value="([^"]+)"', page))) == levels
