"""Debian's Chromium, driven by Playwright, with no way to reach a network."""

import contextlib
import shutil

import pytest

# Playwright's own defaults turn off background networking and component updates.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-gpu"]
# Spare renderers, and optimizing WebAssembly that runs once, cost more than the tests themselves.
FRUGAL = ["--renderer-process-limit=1", "--js-flags=--liftoff-only"]


@contextlib.contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE + FRUGAL)


@contextlib.contextmanager
def opened(browser, path, width=1280, scheme="light", **options):
    """The page in this file. Fails if it logs a complaint, throws, opens a dialog or asks for anything."""
    page = browser.new_page(
        viewport={"width": width, "height": 900}, color_scheme=scheme, reduced_motion="reduce", **options
    )
    faults = []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append("a dialog opened"), dialog.dismiss()))
    page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))
    page.goto(path.as_uri())
    assert not faults, faults
    yield page
    page.close()
    assert not faults, faults


def settled(locator):
    """Scrolls to it, and lets the page hear of that, since scrolling hides a tooltip a frame later."""
    locator.evaluate(
        """node => new Promise(done => {
            node.scrollIntoView({block: "center"});
            requestAnimationFrame(() => requestAnimationFrame(done));
        })"""
    )
    return locator
