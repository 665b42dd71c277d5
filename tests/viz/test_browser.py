import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

import memspan
from memspan import Record

HOSTILE = (
    "<img src=http://127.0.0.2:9/a onerror=alert(1)> **b** $x^2$ :smile: "
    "![i](http://127.0.0.2:9/b) www.example.com"
)


def cells(page, text):
    return page.locator(".ms-facts tbody tr", has_text=text).locator("td")


def test_stepping_to_the_stale_city_turn(page, serve):
    page.goto(serve("demo"))
    expect(page.locator(".ms-question")).to_contain_text("I just joined")
    for step in range(2, 10):
        asked = page.locator(".ms-question").inner_text()
        page.get_by_role("button", name="Next").click()
        expect(page.locator(".ms-question")).not_to_have_text(asked)
        expect(page.get_by_text(f"Turn {step} of 10").first).to_be_visible()
    expect(page.locator(".ms-question")).to_contain_text("Where do I live?")

    old, new = cells(page, "Lives in San Francisco"), cells(page, "Lives in Oakland")
    expect(old).to_contain_text(["1", "0.", "Lives", "yes", "yes", "deprecated", "deprecated"])
    expect(old.nth(4)).to_contain_text("seen in prompt message 1")
    expect(new.nth(3)).to_have_text("yes")
    expect(new.nth(4)).to_have_text("nonot in the prompt")
    expect(page.locator(".js-plotly-plot")).to_contain_text("superseded by")

    expect(page.locator(".ms-finding")).to_contain_text("was loaded although it was deprecated")

    page.reload()
    expect(page.locator(".ms-question")).to_contain_text("Where do I live?")
    page.get_by_role("combobox").click()
    page.get_by_role("option", name="demo: deploys").click()
    page.get_by_role("button", name="What is the deploy target").click()
    target = cells(page, "The deploy target is staging-east")
    expect(target.nth(5)).to_contain_text("supported")
    expect(target.nth(6)).to_contain_text("disputed")


def test_an_empty_store_then_hostile_text_which_stays_text(page, serve, recording):
    page.goto(serve())
    expect(page.get_by_text("No turns are recorded yet")).to_be_visible()
    with memspan.turn(HOSTILE, session=HOSTILE, user=HOSTILE) as turn:
        turn.summarize(Record("m", "<b>x</b> $y$", status="<i>"), [HOSTILE], HOSTILE)
        turn.retrieve(HOSTILE, [Record(HOSTILE, HOSTILE)])
        turn.answer(HOSTILE)
    page.get_by_role("button", name="Look again").click()
    expect(page.locator(".ms-question")).to_have_text(HOSTILE)
    expect(cells(page, "onerror").nth(4)).to_contain_text("unknown")
    expect(page.locator(".js-plotly-plot")).to_contain_text("<b>x</b> $y$")
    label = page.locator(".st-key-turn-list button").first.text_content().replace("\u2060", "")
    assert label.startswith(f"1. {HOSTILE[:60]}")
    expect(page.locator(".stApp").locator("img, .katex, a[href*='example']")).to_have_count(0)


def test_a_foreign_host_header_is_refused(serve):
    url = serve()
    with urllib.request.urlopen(url) as response:
        assert response.status == 200
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.urlopen(urllib.request.Request(url, headers={"Host": "rebound.example"}))


def test_a_deep_lineage_scrolls_to_its_end(page, serve, recording):
    for n in range(1, 7):
        memspan.summarize(Record(f"m{n}", f"Summary {n}"), [f"m{n - 1}"])
    with memspan.turn("q") as turn:
        turn.load(["m6"])
    page.goto(serve())
    last = page.locator(".annotation-text", has_text="Summary 6")
    last.scroll_into_view_if_needed()
    expect(last).to_be_in_viewport(ratio=1)
    assert page.locator(".st-key-lineage").evaluate("graph => graph.scrollLeft") > 0
