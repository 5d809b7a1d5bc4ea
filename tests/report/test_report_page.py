"""The page in a real browser."""

import json
import os
import shutil

import pytest
from fitted_models import NASTY, example, nasty_pairs
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.select import Select

from coembed import Recommender
from coembed.core.text import printable
from coembed.report import write_report

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1200,900"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    programs = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    program, driver = next(filter(None, programs), None), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver)")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in (*FLAGS.split(), *as_root, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, Service(driver)) as opened:
        yield opened


@pytest.fixture
def visit(browser, tmp_path):
    def visit(model, **arguments):
        write_report(model, tmp_path / "page.html", **arguments)
        browser.get((tmp_path / "page.html").as_uri())
        return browser

    yield visit
    # A script error, or a request that the page's policy had to refuse, would be logged.
    assert browser.get_log("browser") == []


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
    return page.execute_script(script, selector)


def search(page, text):
    box = page.find_element("id", "search")
    box.clear()
    box.send_keys(text, Keys.ENTER)


def drawing(page):
    return page.execute_script("return document.getElementById('canvas').toDataURL()")


@pytest.mark.parametrize(
    ("kind", "n_plots"),
    [
        ("link", 2),
        ("context", 3),
        ("relations", 2),
        ("multilabel", 3),
        ("complete", 5),
        ("regress", 2),
    ],
)
def test_every_kind_shows_its_plots_and_fits_a_phone(kind, n_plots, visit):
    model, metrics = example(kind)
    page = visit(model, metrics=metrics, max_points=36)
    assert texts(page, "#certificate h2")[0].startswith("Certified") == (
        model.certificate_.status == "optimal"
    )
    assert len(texts(page, ".metric")) == len(metrics["baseline"])
    widths = page.execute_script("return [...document.images].map((each) => each.naturalWidth)")
    assert len(widths) == n_plots and min(widths) > 500
    page.find_element("css selector", "#found button").click()
    assert len(texts(page, "#found button")) >= 5
    page.set_window_size(400, 800)
    assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    page.set_window_size(1200, 900)
    if kind == "complete":
        assert f"{model.index_names_[2]}: all 6" in texts(page, "#legend")[0]
        Select(page.find_element("id", "space")).select_by_index(1)
        assert f"{model.index_names_[1]}: all 10" in texts(page, "#legend")[0]
        search(page, "11")  # Only the first mode has it.
        assert texts(page, "#found h3") == ["11"]


def test_search_click_and_zoom_with_hostile_ids(visit):
    model = Recommender(lam=4).fit(nasty_pairs())
    result = model.evaluate(nasty_pairs(), exclude_seen=False)
    result["examples"]["good"]["had"] = NASTY
    page = visit(model, metrics=result, title=NASTY[1], max_points=80)
    assert texts(page, ".card:first-child ul li") == list(map(printable, NASTY))
    page.set_window_size(400, 800)
    assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    page.set_window_size(1200, 900)
    assert page.title == NASTY[1] == texts(page, "h1")[0]
    assert set(map(printable, NASTY)) <= set(texts(page, "#found .name"))
    start = drawing(page)

    search(page, "</SCRIPT>")
    assert texts(page, "#found h3") == [NASTY[0]] and drawing(page) != start
    expected = model.similar_items([NASTY[0]], 8)["similar_item"]
    assert texts(page, "#found .name")[:8] == [printable(each) for each in expected]
    search(page, "cafe")
    assert texts(page, "#found h3") == [printable(NASTY[-1])]
    search(page, "no such thing")
    assert texts(page, "#found h4") == ["None on the map"]

    layer = json.loads(texts(page, "#maps")[0])[0]["layers"][1]
    canvas, place = page.find_element("id", "canvas"), layer["places"][0]
    page.execute_script("arguments[0].scrollIntoView()", canvas)
    x, y = (
        (at - 0.5) * (canvas.size[side] - 58)
        for at, side in zip(place, ("width", "height"), strict=True)
    )
    ActionChains(page, 0).move_to_element_with_offset(canvas, round(x), -round(y)).click().perform()
    assert texts(page, "#found h3") == [layer["names"][0]]
    before = drawing(page)
    page.find_element("id", "zoom-in").click()
    assert drawing(page) != before
    assert page.execute_script("return [window.hacked, document.scripts.length]") == [None, 2]
