"""Chromium and Firefox behind one small interface, so that a test of a bundle runs in both.

Playwright cannot drive a stock Firefox, so Selenium does.
"""

import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Error
from selenium import webdriver
from selenium.common import WebDriverException

from unbraid._site import chromium
from unbraid._site.cache import root, run

WAIT_SECONDS = 180
_NO_ANSWER = "new Promise((giveUp) => setTimeout(giveUp, 10_000))"


class Tab:
    def until(self, expression, again=lambda: None):
        """The first true value of an expression. The page may reload, or give no answer."""
        deadline, last = time.monotonic() + WAIT_SECONDS, None
        bounded = f"Promise.race([(async () => ({expression}))(), {_NO_ANSWER}])"
        while time.monotonic() < deadline:
            try:
                if last := self.value(bounded):
                    return last
                again()
            except (Error, WebDriverException) as error:
                last = error
            time.sleep(0.05)
        text = self.value("document.body.innerText")
        raise AssertionError(f"{expression} is still {last!r}. The page says {text!r}.")

    def until_text(self, text):
        self.until(f"document.body.innerText.includes({text!r})")


class ChromiumTab(Tab):
    def __init__(self, page):
        self.page = page

    def open(self, url):
        self.page.goto("about:blank")
        self.page.goto(url, wait_until="commit")

    def value(self, expression):
        return self.page.evaluate(f"async () => ({expression})")

    def type(self, selector, text):
        self.page.locator(selector).press_sequentially(text)

    @contextmanager
    def another(self):
        with self.page.context.new_page() as page:
            yield ChromiumTab(page)


class FirefoxTab(Tab):
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get("about:blank")
        self.until("location.href === 'about:blank'")
        self.driver.get(url)
        self.until("location.href !== 'about:blank'")

    def value(self, expression):
        # The page's own eval, since Selenium's scripts have globals of their own.
        return self.driver.execute_script(
            "return window.eval(arguments[0])", f"(async () => ({expression}))()"
        )

    def type(self, selector, text):
        self.driver.find_element("css selector", selector).send_keys(text)

    @contextmanager
    def another(self):
        """A new tab. This one cannot be used until it is closed."""
        first = self.driver.current_window_handle
        self.driver.switch_to.new_window("tab")
        try:
            yield FirefoxTab(self.driver)
        finally:
            self.driver.close()
            self.driver.switch_to.window(first)


@contextmanager
def chromium_tab(playwright, profile):
    options = chromium.launch_options(playwright)
    with playwright.chromium.launch_persistent_context(profile, **options) as context:
        context.set_default_timeout(WAIT_SECONDS * 1000)
        yield ChromiumTab(context.new_page())


def _firefox():
    if not shutil.which("firefox-esr") and not shutil.which("firefox"):
        if not (Path("/etc/debian_version").exists() and os.geteuid() == 0):
            raise RuntimeError("Firefox was not found, and these tests need it. Put it on PATH.")
        run("apt-get", "update")
        run("apt-get", "install", "-y", "firefox-esr", env={"DEBIAN_FRONTEND": "noninteractive"})
    return shutil.which("firefox-esr") or shutil.which("firefox")


def _geckodriver():
    prefix = root() / "geckodriver"
    if found := shutil.which("geckodriver") or shutil.which("geckodriver", path=prefix / "bin"):
        return found
    run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "geckodriver")
    return str(prefix / "bin/geckodriver")


@contextmanager
def firefox_tab():
    options = webdriver.FirefoxOptions()
    options.binary_location, options.page_load_strategy = _firefox(), "none"
    options.timeouts = {"script": WAIT_SECONDS * 1000}
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(_geckodriver())) as driver:
        yield FirefoxTab(driver)
