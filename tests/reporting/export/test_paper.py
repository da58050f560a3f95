"""paper.html in a phone-sized browser window."""

import base64
import io
from types import SimpleNamespace

import pytest
from PIL import Image
from selenium.webdriver.support.wait import WebDriverWait

from riskbook.reporting.export.paper import render_paper
from riskbook.runner.book import Book


def render_figure_page():
    Image.new("RGB", (1110, 480)).save(buffer := io.BytesIO(), "png")
    output = {
        "data": {"image/png": base64.b64encode(buffer.getvalue()).decode()},
        "metadata": {"riskbook": {"name": "wide", "label": "Figure 1", "caption": "A caption."}},
    }
    executed = {"cells": [{"cell_type": "code", "source": "", "metadata": {}, "outputs": [output]}]}
    plan = SimpleNamespace(
        book=(book := Book("synthesis")),
        study=SimpleNamespace(title="A title"),
        settings=SimpleNamespace(budget="smoke"),
        run_directory=SimpleNamespace(read_executed_notebook=lambda _: executed, read_metadata=lambda _: None),
    )
    return render_paper(plan, {notebook.name: [] for notebook in book.notebooks}, [])


@pytest.mark.slow
@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_an_enlarged_figure_fits_the_screen_and_back_closes_it(browser, tmp_path):
    (path := tmp_path / "paper.html").write_text(render_figure_page(), "utf-8")
    metrics = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(path.as_uri())
    dialog = browser.find_element("tag name", "dialog")
    for close_dialog in (browser.back, dialog.find_element("tag name", "button").click):
        browser.find_element("css selector", "figure img").click()
        size = dialog.find_element("tag name", "img").size
        assert dialog.is_displayed() and size["width"] <= 390 and size["height"] <= 844
        close_dialog()
        WebDriverWait(browser, 10, 0.05).until(lambda _: browser.execute_script("return history.state") is None)
        assert not dialog.is_displayed() and browser.current_url == path.as_uri()
