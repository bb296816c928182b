"""report.html in real Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import results as made

from airflow_chaos.report.files import write_reports


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("There is no chromium, chromium-browser or google-chrome on PATH. Install one: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report. Whatever the test does with it, the page may raise no error and fetch nothing."""
    trouble = []

    def visit(results, earlier=(), fragment="", **options):
        write_reports(results, tmp_path, earlier)
        address = (tmp_path / "report.html").as_uri()
        page = browser.new_page(**options)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or trouble.append(request.url))
        page.goto(address + fragment)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert trouble == []


def test_it_reads_without_scripts(visit):
    page = visit(made.mixed(), java_script_enabled=False)
    assert page.locator("h2").all_inner_texts()[0] == "What is broken"
    assert "wrote duplicate rows to orders" in page.locator(".card").first.inner_text()
    expect(page.locator("#filters")).to_be_hidden()
    worst = page.locator(".scenario").first.text_content()
    for fact in "waits 5m", "INSERT INTO orders", "cut here", "customer 1", "ON CONFLICT", "Traceback", "chaos run":
        assert fact in worst
    about = page.locator("#about").text_content()
    for fact in "3.4.1", "15.8", "Tried 12 of 40", "orders.loaded_at", "scheduler.use_job_schedule":
        assert fact in about


def test_filters_links_and_keys(visit):
    page = visit(made.mixed(), fragment="#s-healthcheck-healthcheck")
    shown = page.locator(".scenario:visible")
    expect(page.locator(".scenario:target")).to_have_attribute("open", "")
    page.keyboard.press("k")
    page.keyboard.press("Enter")
    expect(page.locator("[data-verdict=pass]")).to_have_attribute("open", "")
    page.keyboard.press("/")
    page.keyboard.type("duplicate-rows")
    expect(shown).to_have_count(3)
    page.select_option("#verdict", "fail")
    expect(shown).to_have_count(2)
    page.select_option("#dag", "daily_totals")
    expect(shown).to_have_count(0)
    page.click("#matrix a.inconclusive")
    expect(page.locator("[data-verdict=inconclusive] .note")).to_be_in_viewport()
    assert page.evaluate("[...document.links].filter(a => a.hash && !document.getElementById(a.hash.slice(1)))") == []


def test_themes_and_print(visit):
    page = visit(made.mixed(), color_scheme="dark")
    ink = "getComputedStyle(document.body).color"
    dark = page.evaluate(ink)
    page.click("#theme")
    light = page.evaluate(ink)
    assert light != dark
    page.click("#theme")
    page.emulate_media(media="print")
    assert page.evaluate(ink) == light
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("[data-verdict=fail]:not([open])")).to_have_count(0)


@pytest.mark.parametrize("width", [360, 1280])
def test_it_fits_the_screen_and_a_short_try_is_readable(visit, width):
    page = visit(made.mixed(), [made.run_of(made.passed())], viewport={"width": width, "height": 800})
    page.click("#expand")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    bar = page.locator(".scenario .try.s-failed").first
    bar.scroll_into_view_if_needed()
    assert bar.bounding_box()["width"] > bar.locator("span").first.bounding_box()["width"] > 10


def test_hostile_text_stays_text(visit):
    page = visit(made.hostile(), [made.run_of()])
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("script")).to_have_count(1)
    assert all(link.startswith("file:") for link in page.evaluate("[...document.links].map(a => a.href)"))
    assert page.locator(".scenario summary strong").text_content().startswith('<img src=x onerror="window.hit=1">')


def test_trends(visit):
    def night(number, *verdicts, recovery_s=60):
        runs = zip(["breaks", "mends", "wavers", "wavers"], verdicts, strict=True)
        return made.run_of(*(made.passed(n, verdict=v, recovery_s=recovery_s) for n, v in runs), night=number)

    page = visit(night(1, "fail", "pass", "pass", "fail", recovery_s=90), [night(0, "pass", "fail", "pass", "pass")])
    headings = page.locator("#trends table").first.locator("tbody:has(.group) th").all_inner_texts()
    assert headings == ["Newly failing (1)", "breaks", "Flaky (1)", "wavers", "Fixed (1)", "mends"]
    expect(page.locator("#trends")).to_contain_text("30s slower")


def test_a_thousand_failures_with_long_logs_stay_under_ten_megabytes(visit, tmp_path):
    findings = (made.duplicate_rows(log="a <line> of the log\n" * 500),)
    page = visit(made.run_of(*(made.failed(f"cut {n}.", f"dag_{n % 200}", findings=findings) for n in range(1000))))
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    assert page.locator(".timeline").count() == 1000
    page.fill("#search", "999.")
    expect(page.locator("#shown")).to_have_text("1 of 1000")
