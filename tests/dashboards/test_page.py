"""The page and the report, in Chromium."""

import json
import re
from datetime import timedelta
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from loopledger.analysis.cohort import Cohort
from loopledger.config.project import load_project
from loopledger.dashboards.page import html_report
from loopledger.dashboards.panels import BOARDS
from loopledger.server.access import Access
from loopledger.server.running import running_server
from tests.support.boards import BIG_INTEGERS, BROKEN_SUITE, MARKUP, NOW, QUOTES
from tests.support.browser import chromium
from tests.support.events import iteration, step
from tests.support.ledger import lines_of
from tests.support.processes import request


@pytest.fixture(scope="module")
def server(filled):
    with running_server(filled.store, load_project(None)) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails on a script's error, on what the page's policy blocks, and on a request to anywhere else."""
    with browser.new_context(viewport={"width": 1280, "height": 900}, timezone_id="Asia/Tokyo") as context:
        page, problems, urls = context.new_page(), [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: "Failed to load" in said.text or problems.append(said.text))
        page.on("request", lambda sent: urls.append(sent.url))
        yield page
        assert problems == []
        assert len({(urlsplit(url).hostname, urlsplit(url).port) for url in urls}) == 1


def visit(page, url, **choices):
    page.goto(f"{url}#{urlencode(choices)}")
    expect(page.locator("#status")).to_contain_text(re.compile("Updated|Report of"))


def show(page, board):
    page.get_by_role("link", name=board.title).click()
    expect(page).to_have_title(f"{board.title} · loopledger")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".problem")).to_have_count(0)


def iterations(page):
    return page.locator("#headline dd").first


def test_every_panel_is_drawn(page, server):
    visit(page, server.url)
    hidden = []
    for board in BOARDS:
        show(page, board)
        for panel in (each for each in board.panels if not each.grafana_only):
            if not page.locator(f"#{panel.name} :is(canvas, .heat, .stats, .verdict, tbody)").is_visible():
                hidden.append(panel.name)
                expect(page.locator("#left-out")).to_contain_text(panel.empty)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert hidden == ["gates", "ladder"]


def test_it_names_the_stage_and_leads_from_a_red_cell_to_the_run(page, server):
    visit(page, server.url)
    expect(page.locator("#location .sentence")).to_contain_text("Quality was lost at frame_update")
    expect(page.locator(".stages .first b")).to_have_text("frame_update")
    expect(page.locator(".stages .inherits b")).to_have_text("final_answer")
    cell = page.locator("a.heat-4[aria-label^=frame_update]").first
    share, n = re.search(r"([\d.]+)% \(.*n = (\d+)", cell.get_attribute("aria-label")).groups()
    cell.click()
    expect(page.locator("dialog tbody tr")).to_have_count(round(float(share) * int(n) / 100))
    page.locator("dialog tr", has_text=BROKEN_SUITE).first.get_by_role("link").click()
    failed = page.locator(".iteration[open] tr", has_text=BROKEN_SUITE)
    expect(failed).to_contain_text("hard failIt asks again")
    page.reload()
    expect(failed).to_be_visible()
    page.go_back()
    expect(page.locator("#drawer-title")).to_have_text("Hard fails at frame_update")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()


def test_filters_and_cohorts_can_be_chosen(page, server):
    visit(page, server.url)
    page.get_by_role("link", name="Compare its two windows").click()
    expect(page.get_by_label("Baseline")).to_have_value(re.compile(r"Z\.\..*Z"))
    expect(page.locator("#location .sentence")).to_contain_text("lost at frame_update")
    page.get_by_label("Baseline").select_option("region=r0")
    expect(page.locator("#location .problem")).to_contain_text("overlap")
    page.get_by_label("Candidate").select_option("region=r1")
    expect(page.locator("#location .sentence")).to_contain_text("54 baseline")
    page.get_by_label("Label", exact=True).select_option("version=v2")
    expect(iterations(page)).to_have_text("180")
    page.get_by_label("Kind").select_option("initial")
    expect(iterations(page)).to_have_text("60")
    page.get_by_label("Remove version=v2").click()
    expect(iterations(page)).to_have_text("110")
    page.get_by_label("Period").select_option("Last hour")
    expect(iterations(page)).to_have_text(re.compile("^[1-5]$"))


def test_no_data_is_a_gap_and_a_chart_can_be_read_and_zoomed(page, server):
    first = (NOW - timedelta(hours=20)).isoformat()
    visit(page, server.url, period=f"{first}..{(NOW - timedelta(hours=11)).isoformat()}")
    assert page.locator(".heat .gap").count() >= 6
    values = page.evaluate("document.querySelector('#stage_means .plot').plot.data[1]")
    assert None in values[:-1] and 0 not in values
    chart = page.locator("#stage_means .u-over")
    chart.hover(position={"x": 20, "y": 50})
    expect(page.locator("#tip")).to_contain_text(
        re.compile(rf"{first[:10]} {first[11:13]}:00 to .*retrieval \d\.\d\d .*n = \d")
    )
    before = iterations(page).inner_text()
    page.mouse.down()
    chart.hover(position={"x": 150, "y": 50})
    page.mouse.up()
    expect(iterations(page)).not_to_have_text(before)


@pytest.mark.parametrize("live", [True, False], ids=["page", "report"])
def test_recorded_text_stays_text_and_long_integers_stay_exact(page, server, filled, tmp_path, live):
    if live:
        visit(page, server.url, project="shop", label=f"team={QUOTES}")
    else:
        (tmp_path / "shop.html").write_text(
            html_report(filled.store, Cohort("shop", {"team": QUOTES})), "utf-8"
        )
        visit(page, (tmp_path / "shop.html").as_uri())
    expect(page.locator("#filters")).to_contain_text(QUOTES)
    page.locator("#first_failing").get_by_role("link", name=MARKUP).click()
    page.locator("dialog").get_by_role("link", name=MARKUP).click()
    expect(page.locator("dialog pre").first).to_have_text(MARKUP)
    page.locator("summary", has_text=re.compile("^charge")).first.click()
    arguments = page.locator("details[open] details[open] pre").first.inner_text()
    assert json.loads(arguments) == {"ids": list(BIG_INTEGERS), MARKUP: MARKUP}
    expect(page.locator("dialog pre").last).to_have_text(str(BIG_INTEGERS[0]))
    expect(page.locator("img, #bold")).to_have_count(0)
    page.get_by_role("button", name="Close").click()
    for board in BOARDS:
        show(page, board)
        expect(page.locator("img, #bold")).to_have_count(0)


def test_the_report_is_one_file_that_leads_to_a_run(page, filled, tmp_path):
    html = html_report(filled.store, Cohort())
    assert '"shop"' not in html
    (tmp_path / "report.html").write_text(html, "utf-8")
    visit(page, (tmp_path / "report.html").as_uri())
    expect(page.locator("#location .sentence")).to_contain_text("Quality was lost at frame_update")
    page.locator("a.heat-4[aria-label^=frame_update]").first.click()
    page.locator("dialog td a").first.click()
    expect(page.locator(".iteration[open]")).to_contain_text("hard fail")


def test_it_refreshes_by_itself_and_says_when_it_cannot(page, filled):
    page.clock.install()
    access = Access(read_token="made-up-token")
    with running_server(filled.store, load_project(None), access=access) as server:
        visit(page, server.url.replace("//", "//reader:made-up-token@"), project="fresh")
        expect(page.locator("#nothing")).to_be_visible()
        request(
            urlsplit(server.url).port,
            "POST",
            "/v1/events",
            lines_of(iteration("new", "i", step("a"), project="fresh")),
        )
        server.wait_until_scored()
        page.clock.fast_forward(31_000)
        expect(iterations(page)).to_have_text("1")
        show(page, BOARDS[-1])
        expect(page.locator("#traffic td")).to_have_text(["complete", "1"])
        page.get_by_label("Open a run").fill("nowhere")
        page.keyboard.press("Enter")
        expect(page.locator("dialog .problem")).to_contain_text("has no run 'nowhere'")
    page.clock.fast_forward(31_000)
    expect(page.locator("#status")).to_contain_text("The server does not answer. What you see is from")


@pytest.mark.parametrize(
    ("path", "question", "said"),
    [
        ("panel", {"panel": "SELECT 1"}, "there is no panel"),
        ("panel", {"panel": "headline", "sql": "SELECT 1"}, "unknown field `sql`"),
        ("panel", {"panel": "traffic", "step_ms": "1) --"}, "step_ms"),
        ("overview", {"since": "yesterday"}, "is not a time"),
        ("overview", {"labels": ["version"]}, "labels"),
        ("location", {}, "needs a baseline"),
    ],
)
def test_a_wrong_question_is_refused_with_its_cause(server, path, question, said):
    reply = request(
        urlsplit(server.url).port, "GET", f"/page/{path}?{urlencode({'q': json.dumps(question)})}"
    )
    assert (reply.status, reply.headers.get_content_type()) == (400, "text/plain")
    assert said in reply.body.decode()
