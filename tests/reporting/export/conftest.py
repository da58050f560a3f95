import gc
import shutil
import warnings

import pytest
from selenium import webdriver


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    is_chromium = request.param == "chromium"
    binary, driver = map(shutil.which, ("chromium", "chromedriver") if is_chromium else ("firefox", "geckodriver"))
    if not (binary and driver):
        pytest.skip(f"{request.param} or its driver is not on PATH")
    options = webdriver.ChromeOptions() if is_chromium else webdriver.FirefoxOptions()
    options.binary_location = binary
    for argument in ["--headless", *["--no-sandbox", "--disable-background-networking"] * is_chromium]:
        options.add_argument(argument)
    service = (webdriver.ChromeService if is_chromium else webdriver.FirefoxService)(driver)
    session = (webdriver.Chrome if is_chromium else webdriver.Firefox)(options, service)
    yield session
    # Selenium leaves a response open when geckodriver declines its shutdown request.
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        session.quit()
        gc.collect()
