import os
import re
import shlex
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import LIGHT, QUICK_SEHGNN, cli, learn_posters_roughly, working_in, write_files
from PIL import Image

from aghe import Project
from aghe.demo import write_catalogue

HOSTILE = "</script><svg onload=\"document.title='ran'\">$\\frac$"
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("no chromium on PATH; set CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a file offline. The test fails if the page has an error or asks for anything."""
    problems, pages = [], []

    def visit(path, **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        page.goto(path.absolute().as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The demo with awkward names and a wide poster, after several evaluations in a row."""
    folder = tmp_path_factory.mktemp("report")
    recipe = write_catalogue(folder / "catalogue", concerts=120)
    table = pd.read_csv(recipe.parent / "concerts.csv")
    table.loc[3:4, "title"] = [HOSTILE, "Søren's Café"]
    table.replace({"style": {"folk": HOSTILE}}).to_csv(recipe.parent / "concerts.csv", index=False)
    Image.new("RGB", (1500, 60), "red").save(recipe.parent / "posters" / f"{table.id[4]}.png")
    with working_in(folder) as patch:
        learn_posters_roughly(patch)
        project = Project.build(recipe, settings=QUICK_SEHGNN | {"sehgnn.epochs": 3})
        project.run(["full", "agg"], cv="1x4")
        project.evaluate("agg", cv="1x4", ablate=True)
        project.evaluate(["full", "agg"], cv="1x4", tune=True)
        project.evaluate(cv="1x4", seed=3)
        project.evaluate(classifier="sehgnn", holdout=0.2)
        project.evaluate(task="link", k=20)
        project.evaluate(task="cluster", k=8)
    return project


def drawn(page):
    return page.evaluate("new Promise(done => requestAnimationFrame(() => done(canvas.toDataURL())))")


def wait_for_map(page, comparison, picture):
    """Input reaches the page some frames after it is sent."""
    page.wait_for_function(f"picture => canvas.toDataURL() {comparison} picture", arg=picture)


def flick(page, sides):
    """Fingers move out from the middle of the map, to the left (-1) or right (1), and lift at full speed."""
    box = page.locator("#canvas").bounding_box()
    touch = page.context.new_cdp_session(page)
    began = time.time()
    for step, kind in enumerate(["touchStart", "touchMove", "touchMove", "touchMove"]):
        fingers = [{"x": 187 + side * (20 + 40 * step), "y": box["y"] + box["height"] / 2} for side in sides]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers, "timestamp": began + step / 100})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": [], "timestamp": began + 0.035})


def test_the_report_works_offline_and_names_stay_text(project, visit):
    page = visit(project.report())
    text = page.inner_text("body")
    sections = ["2 missing", "Is A better than B?", "without image", "What each metapath adds", "Shapiro-Wilk"]
    assert all(section in text for section in [*sections, "popularity", "Typical members"])
    page.click("#search")
    page.keyboard.type("ONLOAD\n")
    assert HOSTILE in page.inner_text("#panel .chosen") and page.locator("#panel button").count() == 9
    assert page.eval_on_selector("#panel .chosen img", "image => image.decode().then(() => image.naturalHeight)") == 72
    before = drawn(page)
    page.hover("#canvas")
    page.mouse.wheel(0, -600)
    wait_for_map(page, "!==", before)
    assert page.title() == "demo: aghe report"


def test_the_keyboard_searches_leaves_the_box_and_moves_the_map(project, visit):
    page = visit(project.report())
    page.focus("#search")
    page.keyboard.type("soren's cafe")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert "Søren's Café" in page.inner_text("#panel .chosen:focus")
    assert page.eval_on_selector("#panel", "panel => panel.scrollWidth <= panel.clientWidth")
    start = drawn(page)
    page.press("#canvas", "+")
    assert drawn(page) != start
    page.press("#canvas", "0")
    assert drawn(page) == start


def test_the_first_screen_has_the_verdict(project, visit):
    page = visit(project.report(), viewport={"width": 1280, "height": 720})
    box, text = page.locator("header").bounding_box(), page.inner_text("header")
    assert box["y"] + box["height"] < 720 and "synthetic" in text
    links = [row for row in project.info()["results"] if row["task"] == "link" and row["k"] == 10]
    ours = next(row for row in links if row["model"] == "aghe")
    strongest = max((row for row in links if "aghe" not in row["model"]), key=lambda row: row["ndcg"])
    assert f"{strongest['model']}, the strongest baseline" in text
    assert f"NDCG@10 {ours['ndcg']:.3f} against {strongest['ndcg']:.3f}" in text
    assert "Better than guessing the commonest label" in text and re.search(r"of 120 concert nodes .* have no", text)


def test_evaluations_in_a_row_each_appear_once_under_their_own_name(project, visit):
    page = visit(project.report())
    headings, text = page.locator("h3").all_inner_texts(), page.text_content("body")
    assert len(headings) == len(set(headings)) and "concert labels, cv 1x4, seed 3" in headings
    for name in ("NDCG@10", "NDCG@20"):
        models = page.locator(f'table:has(th:text-is("{name}")) td:first-child').all_inner_texts()
        assert models.count("aghe") == 1
    assert "with svm, against" in text and "with svm, tuned, against" in text
    assert "4 clusters of full" in text and "8 clusters of full" in text


def test_users_are_named_only_on_request(project, visit):
    page = visit(project.report())
    assert not re.search(r"\bv\d\d\d\b", page.text_content("body"))
    first = page.inner_text(".example:visible")
    page.press("#user", "ArrowDown")
    assert page.inner_text(".example:visible") != first and page.locator(".example:visible img").count() > 10

    page = visit(project.report("named.html", users=["v007"]))
    listed = project.recommend("v007", explain=True)
    shown = page.locator(".example ol").nth(1).locator("span").all_text_contents()
    assert page.inner_text("#user").startswith("v007") and shown == (listed.name + listed.reason).tolist()


@pytest.mark.parametrize(("theme", "paper"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(20, 25, 30)")])
def test_on_a_phone_nothing_is_cut_off(project, visit, theme, paper):
    page = visit(project.report(), color_scheme=theme, **PHONE)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == paper
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    assert (
        max(page.eval_on_selector_all("td, svg, code", "all => all.map(e => e.getBoundingClientRect().right)")) <= 375
    )


@pytest.mark.parametrize("sides", [(-1, 1), (1,)], ids=["pinch", "swipe"])
def test_fingers_move_the_map_and_the_next_tap_resets_it(project, visit, sides):
    page = visit(project.report(), **PHONE)
    page.locator("#canvas").scroll_into_view_if_needed()
    start = drawn(page)
    flick(page, sides)
    wait_for_map(page, "!==", start)
    page.tap("#reset")
    wait_for_map(page, "===", start)


def labelled_project(labels):
    frame = pd.DataFrame({"kind": labels, "size": np.arange(len(labels))})
    label = {"column": "kind", "split": "|", "multilabel": True} if "|" in labels[0] else "kind"
    recipe = {"name": "x", "nodes": {"n": {"table": "t", "numbers": "size", "label": label}}}
    return Project.build(recipe, frames={"t": frame})


def test_forty_classes_have_forty_colours_and_a_matrix_that_fits(visit):
    project = labelled_project([f"class number {row // 4}" for row in range(160)])
    project.embed("features")
    project.evaluate(cv="1x2")
    page = visit(project.report())
    assert len(set(page.eval_on_selector_all("#legend i", "all => all.map(dot => dot.style.background)"))) == 40
    assert page.locator(".confusion").bounding_box()["width"] < 900


def test_a_node_shows_all_its_labels(visit):
    project = labelled_project(["red|round", "red", "round", "blue"] * 3)
    project.embed("features")
    page = visit(project.report())
    assert page.inner_text("#panel .chosen small").endswith("red, round")
    page.click("#legend button:text('round')")
    assert "6 found" in page.inner_text("#panel")


def test_each_next_step_works_from_another_folder_and_leads_to_another(catalogue):
    project = Project.build(catalogue, workspace="my work", settings=LIGHT)
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    steps = []
    for _ in range(4):
        command = re.search(r'<code id="next">(.*?)</code>', project.report().read_text())[1]
        steps.append(shlex.split(command.replace("&#39;", "'"))[1:])
        cli(*steps[-1])
    assert [step[0] for step in steps] == ["embed", "evaluate", "evaluate", "recommend"]


def test_notes_are_shown_without_the_ids_that_they_quote():
    users = pd.DataFrame({"id": ["ann.lee", "ann.lee", "bo.berg"]})
    visits = pd.DataFrame({"user": ["ann.lee", "Bo.Berg", "cy.cole"], "item": ["a", "b", "c"]})
    ends = {"source": {"type": "user", "column": "user"}, "target": {"type": "item", "column": "item"}}
    recipe = {
        "name": "shop",
        "nodes": {"user": {"table": "users", "id": "id", "image": "faces/{id}.png"}},
        "edges": {"saw": {"table": "visits", **ends}},
    }
    project = Project.build(recipe, frames={"users": users, "visits": visits})
    assert "cy.cole" in str(project.summary()["notes"])
    page = project.report().read_text().lower()
    assert "edges dropped for an unknown user: 2" in page and "2 images left out, not found" in page
    assert not any(name in page for name in ("ann.lee", "bo.berg", "cy.cole"))


def test_a_report_starts_no_work_and_overwrites_only_a_report(catalogue):
    Project.build(catalogue)
    cli("report")
    assert "aghe embed" in Path("artifacts/demo/report.html").read_text()
    assert {path.name.partition("-")[0] for path in Path("artifacts/demo").glob("[!.]*/[!.]*")} == {"graph", "report"}
    write_files({"mine.html": "<html>"})
    assert "not a report" in cli("report", "--out", "mine.html", status=2).stderr
