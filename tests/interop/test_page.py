"""Chromium opens the HTML page, and a user clicks and types in it."""

import os
import re

import pytest
import toolchains
from harness import record, report
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from viewing import SHOWN_FUNCTION, SHOWN_STEP, SHOWN_THREAD, TWO_PHASES, export, hostile, two_phases

QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = str(toolchains.toolchain("chromium"))
    flags = [*QUIET.split(), "window-size=1200,1000", f"user-data-dir={tmp_path_factory.mktemp('chromium')}"]
    for flag in flags + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.ignore_local_proxy_environment_variables()
    with webdriver.Chrome(options=options, service=Service(str(toolchains.toolchain("chromedriver")))) as driver:
        yield driver


@pytest.fixture
def page(browser):
    """The browser, checked afterwards for script errors and for anything that it fetched or was refused."""
    yield browser
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def find(page, selector):
    return page.find_element(By.CSS_SELECTOR, selector)


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def frame(page, name):
    return page.find_element(By.XPATH, f"//*[@id='flame']/button[text()='{name}']")


def exact(element):
    return int(element.get_attribute("title").replace(",", ""))


def test_shows_the_reports_totals(page):
    expected = two_phases().report
    page.get(export(two_phases().trace, "html").as_uri())
    for field in ("allocations", "allocated_bytes", "peak_bytes", "live_bytes"):
        assert exact(find(page, f"#{field}")) == expected["heap"][field]
    totals = {
        "live": expected["heap"]["live_bytes"],
        "allocated": expected["heap"]["allocated_bytes"],
        "allocations": expected["heap"]["allocations"],
        "cpu": expected["cpu"]["samples"],
        "offcpu": sum(thread["blocked_ns"] for thread in expected["threads"]),
    }
    for graph, total in totals.items():
        find(page, f"#show-{graph}").click()
        assert int(frame(page, "all").get_attribute("data-value")) == total


def test_steps_are_split_by_cause_and_sort(page):
    step = two_phases().report.step("request")
    page.get(export(two_phases().trace, "html").as_uri())
    assert texts(page, "#steps td:first-child") == ["request", "query", "(no step)"]
    assert exact(find(page, "#steps td:nth-child(3)")) == step["wall_ns"]
    whole = find(page, "#steps .bar").rect["width"]
    for cause, field in (("on-cpu", "on_cpu_ns"), ("runnable", "runnable_ns"), ("blocked", "blocked_ns")):
        width = find(page, f"#steps .bar .{cause}").rect["width"]
        assert width == pytest.approx(whole * step[field] / step["wall_ns"], abs=2)
    find(page, "#steps th:last-child").click()
    assert texts(page, "#steps td:first-child") == ["request", "(no step)", "query"]


def test_memory_is_drawn_and_read_off(page):
    page.get(export(two_phases().trace, "html").as_uri())
    assert all(find(page, f".curve.{name}").rect["height"] > 0 for name in ("heap", "resident"))
    chart = find(page, "#memory svg")
    ActionChains(page).move_to_element_with_offset(chart, chart.rect["width"] // 2 - 5, 0).perform()
    seconds = float(re.fullmatch(r"at ([\d.]+) s: resident .+, heap .+", find(page, "#memory output").text)[1])
    assert seconds == pytest.approx(two_phases().report["duration_ns"] / 1e9, abs=1e-3)


def test_flame_graph_zooms_and_searches(page):
    page.get(export(two_phases().trace, "html").as_uri())
    whole = find(page, "#flame").rect["width"]
    share = 50_000 / two_phases().report["heap"]["live_bytes"]
    assert frame(page, "keep_early").rect["width"] == pytest.approx(whole * share, abs=2)
    frame(page, "keep_early").click()
    assert frame(page, "keep_early").rect["width"] == pytest.approx(whole, abs=2)
    assert "keep_late" not in texts(page, ".frame")
    ActionChains(page).send_keys(Keys.ESCAPE, "/", "keep_(early|late)").perform()
    assert texts(page, ".match") == ["keep_early", "keep_late"]
    assert f"{155_000 / 1024:.1f} KiB" in find(page, "#matches").text


def test_says_what_is_estimated_missing_or_damaged(page, tmp_path):
    trace = record(TWO_PHASES, options=["--heap", "sampled", "--heap-interval", "4k", "-F", "0"]).trace
    cut = tmp_path / "cut.data"
    cut.write_bytes(trace.read_bytes()[:-5])
    page.get(export(trace, "html").as_uri())
    assert find(page, "#live_bytes").text.startswith("~")
    assert find(page, "#samples").text == "not measured"
    page.get(export(cut, "html").as_uri())
    assert report(cut)["quality"]["warnings"][0] in texts(page, "#warnings li")


def test_hostile_names_stay_text(page):
    page.get(export(hostile().trace, "html").as_uri())
    assert SHOWN_STEP in texts(page, "#steps td")
    assert SHOWN_THREAD in texts(page, "#threads td")
    assert SHOWN_FUNCTION in texts(page, ".frame")
    assert page.find_elements(By.CSS_SELECTOR, "img, b, i, u") == []
