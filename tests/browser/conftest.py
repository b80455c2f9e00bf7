import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RINGCAST_BUILD_DIR", ROOT / "build"))


@pytest.fixture
def ringcast(tmp_path):
    """Runs the program in the test's own folder, and returns what it prints."""

    def run(words, *more):
        command = [BUILD / "bin/ringcast", *words.split(), *more]
        return subprocess.run(
            command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    return run


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def report(ringcast, browser, tmp_path, request):
    """Opens a command's report. Any console message, dialog or request fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    path = tmp_path / "report.html"
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url == path.as_uri() or trouble.append(sent.url))

    def open_report(words, *more):
        ringcast(words, *more, "--report", path)
        page.goto(path.as_uri())
        assert trouble == []
        page.screenshot(path=BUILD / "screenshots" / f"{request.node.name}.png", full_page=True)
        return page

    yield open_report
    page.close()
    assert trouble == []
