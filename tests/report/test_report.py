import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import QUICK_SEHGNN, cli, write_files

from aghe import Project

HOSTILE = "</script><svg onload=\"document.title='ran'\">$\\frac$"


@pytest.fixture
def page():
    if not (chromium := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("no chromium on PATH; set CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True)
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and page.problems.append(request.url))
        yield page
        browser.close()


def test_the_report_works_offline_and_names_stay_text(catalogue, page):
    table = pd.read_csv("catalogue/concerts.csv")
    table.loc[3, "title"] = HOSTILE
    table.replace({"style": {"folk": HOSTILE}}).to_csv("catalogue/concerts.csv", index=False)
    project = Project.build(catalogue, settings=QUICK_SEHGNN | {"sehgnn.epochs": 3})
    project.run(["full", "agg"], cv="1x4")
    project.evaluate("agg", cv="1x4", ablate=True)
    project.evaluate(classifier="sehgnn", holdout=0.2)
    page.goto(project.report().as_uri())

    text = page.inner_text("body")
    for section in (
        "2 missing",
        "Is A better than B?",
        "without image",
        "What each metapath adds",
        "Shapiro-Wilk",
        "EASE with recency",
        "Typical members",
    ):
        assert section in text
    page.fill("#search", "ONLOAD")
    page.press("#search", "Enter")
    assert HOSTILE in page.inner_text("#panel .chosen") and page.locator("#panel button").count() == 9
    assert page.eval_on_selector("#panel .chosen img", "image => image.decode().then(() => image.naturalHeight)") == 72
    before = page.locator("#canvas").screenshot()
    page.hover("#canvas")
    page.mouse.wheel(0, -600)
    page.wait_for_timeout(200)
    assert page.locator("#canvas").screenshot() != before
    assert page.title() == "demo: aghe report" and not page.problems


def test_a_report_starts_no_work_and_overwrites_only_a_report(catalogue):
    Project.build(catalogue)
    cli("report")
    assert "aghe embed" in Path("artifacts/demo/report.html").read_text()
    assert {path.name.partition("-")[0] for path in Path("artifacts/demo").glob("*/[!.]*")} == {"graph", "report"}
    write_files({"mine.html": "<html>"})
    assert "not a report" in cli("report", "--out", "mine.html", status=2).stderr
