"""Headless Chromium, for the tests of pages."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
MARKUP = "</script><b id=planted>hi</b><img src=x onerror=\"document.title='planted'\"><!--<script>"


@contextmanager
def chromium():
    path = shutil.which("chromium")
    if path is None:
        pytest.skip("the tests of pages need `chromium` on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, home, **options):
    """A page that fails its test if it logs an error, or asks for anything not under `home`."""
    page = browser.new_page(**options)
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    page.on("request", lambda asked: asked.url.startswith(home) or faults.append(asked.url))
    try:
        yield page
    finally:
        page.close()
    assert faults == []


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started
