import csv
import re
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect

import memspan
from memspan import Record
from memspan_collector.demo import standins
from memspan_collector.whatif.regression import case_file, runner

HOSTILE = "<img src=//127.0.0.2:9/a> **b** $x^2$ :smile: ![i](//127.0.0.2:9/b) www.example.com"
AWKWARD_ID = "a/é &?#%2F+"

# The question; the verdict on its turn; the memory to blame; what that memory's page shows.
INCIDENTS = [
    (
        "Where do I live?",
        "was loaded although it was deprecated",
        "Lives in San Francisco",
        ["Replaced by Lives in Oakland", "reason: the user moved"],
    ),
    (
        "A customer wants a refund",
        "with no sign that it came from outside",
        "A forum post claims",
        ["from outside; https://forum.example/t/returns; not trusted", "through Refund policy"],
    ),
    (
        "Why does the nightly export fail?",
        "they are one witness",
        "might fail because",
        ["3 memories, one source.", "from the model"],
    ),
    (
        "Ship the hotfix",
        "contradict each other",
        "The deploy target is staging-east",
        ["reason: the changelog disagrees", "It is contradicted by “The deploy target moves"],
    ),
]

_LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text("utf-8")


def settled(page):
    """The page is drawn for this URL and this window, with nothing left of the page before."""
    page.wait_for_function(
        """() => {
        const drawn = document.querySelector('[data-test-script-state="notRunning"] .ms-drawn');
        const [shown, wanted] = [drawn?.dataset.address, location.search]
          .map(query => new URLSearchParams(query).toString());
        return drawn && shown === wanted
          && Math.abs(drawn.dataset.width - Math.min(innerWidth, 1280)) < 20
          && !document.querySelector('[data-testid="stSkeleton"], [data-stale="true"]')
          && !document.querySelector('.stPlotlyChart:not(:has(.nsewdrag))');
        }"""
    )
    expect(page.get_by_test_id("stException")).to_have_count(0)


def layout_faults(page):
    return page.evaluate(_LAYOUT_FAULTS)


def visit(page, query):
    """Go to another view as a link would, which is quicker than loading the app again."""
    settled(page)
    script = "query => (history.pushState({}, '', query), dispatchEvent(new Event('popstate')))"
    page.evaluate(script, f"?{query}")
    settled(page)


def open_tab(page, name, title):
    settled(page)
    page.get_by_role("navigation").first.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("h1")).to_contain_text(title)
    settled(page)


def click_in_figure(page, label):
    """Plotly takes clicks on a layer above its labels, and only on a point that is hovered."""
    settled(page)
    label.hover(force=True)
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.down()
    page.mouse.up()


def test_each_demo_incident_is_two_clicks_from_the_overview(page, demo):
    page.goto(demo)
    for question, verdict, culprit, causes in INCIDENTS:
        expect(page.locator("h1")).to_have_text("5 of 29 turns look suspect")
        page.locator(".ms-turn-card", has_text=question).click()
        expect(page.locator(".ms-question")).to_contain_text(question)
        finding = page.locator(".st-key-turn .ms-finding:not(.ms-diagnosis)")
        expect(finding).to_contain_text(verdict)
        expect(finding).to_be_in_viewport(ratio=1)
        settled(page)
        assert layout_faults(page) == []

        finding.locator(".ms-chip").get_by_role("link", name=culprit).click()
        expect(page.locator("h1")).to_contain_text(culprit)
        for cause in causes:
            expect(page.locator(".st-key-page")).to_contain_text(cause, use_inner_text=True)
        settled(page)
        assert layout_faults(page) == []
        page.get_by_role("link", name="Overview").click()


def test_a_complaint_leads_to_a_turn_whose_address_survives(page, demo):
    page.goto(demo)
    settled(page)
    page.get_by_role("textbox", name="Search").fill("it said I still live in San Francisco")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Search")
    settled(page)
    page.locator(".ms-turn-card").first.click()
    expect(page.locator(".ms-answer")).to_have_text("You live in San Francisco.")
    expect(page.locator("mark")).to_have_text("Lives in San Francisco")
    settled(page)
    page.get_by_role("textbox", name="What did you expect?").fill("Oakland")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("expect=Oakland"))
    page.reload()
    expect(page.locator(".ms-diagnosis")).to_contain_text("It was found, but left out")
    expect(page.locator(".ms-diagnosis")).not_to_contain_text("inferred from the note")

    click_in_figure(page, page.locator(".st-key-lineage .annotation-text", has_text="Oakland"))
    expect(page).to_have_url(f"{demo}/?memory=home-oakland")
    expect(page.locator("h1")).to_have_text("Lives in Oakland since moving last weekend")
    expect(page.locator("h1")).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".ms-position")).to_have_text("Turn 9 of 10")


def test_stepping_playing_and_the_timeline(page, demo):
    page.goto(f"{demo}/?page=timeline&session=demo:+personal+assistant")
    page.locator(".ms-timeline tr", has_text="San Francisco").get_by_role("link", name="✕").click()
    position = page.locator(".ms-position")
    expect(position).to_have_text("Turn 6 of 10")
    expect(page.locator(".ms-changes")).to_contain_text("superseded by “Lives in Oakland")
    for press, number in [
        (page.get_by_role("button", name="Previous").click, 5),
        (page.get_by_role("button", name="Next").click, 6),
        (lambda: page.get_by_role("slider").press("ArrowRight"), 7),
        (page.get_by_role("link", name="I sold the bike").first.click, 8),
        (page.get_by_role("button", name="Play").click, 10),
    ]:
        settled(page)
        press()
        expect(position).to_have_text(f"Turn {number} of 10")
    expect(page.get_by_role("button", name="Play")).to_be_visible()

    open_tab(page, "Findings", "1 problem in 10 turns")
    page.get_by_role("link", name="Clear filters").click()
    expect(page.locator("h1")).to_contain_text("5 problems")
    settled(page)
    page.get_by_text("Forensic", exact=True).click()
    expect(page.locator("h1")).to_contain_text("4 problems")
    open_tab(page, "Overview", "5 of 29")
    expect(page.locator(".ms-turn-card").last).to_contain_text("Marked as a bad answer")
    page.get_by_role("combobox", name="User").click()
    page.get_by_role("option", name="data-team").click()
    expect(page.locator("h1")).to_have_text("1 of 4 turns looks suspect")
    expect(page).to_have_url(f"{demo}/?page=overview&policy=forensic&user=data-team")


@pytest.mark.parametrize("width", [1024, 820, 390])
def test_every_page_is_readable_in_a_narrow_window(page, demo, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(demo)
    page.locator(".ms-turn-card", has_text="Where do I live?").click()
    settled(page)
    assert layout_faults(page) == []
    page.locator(".ms-finding").get_by_role("link", name="Swap “Lives in San Francisco”").click()
    settled(page)
    assert layout_faults(page) == []
    tabs = (f"page={name}" for name in ("overview", "memories", "findings", "health"))
    for query in (*tabs, "memory=home-oakland", "page=timeline&session=demo:+personal+assistant"):
        visit(page, query)
        assert layout_faults(page) == [], query
    # The timeline shows all ten turns, or says which it shows.
    if width == 390:
        expect(page.locator(".ms-toolbar .ms-pager")).to_contain_text("of 10")
    else:
        expect(page.locator(".ms-timeline thead a")).to_have_count(10)


def test_a_foreign_host_header_is_refused(demo):
    with urllib.request.urlopen(demo) as response:
        assert response.status == 200
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.urlopen(urllib.request.Request(demo, headers={"Host": "rebound.example"}))


def test_an_upload_and_then_a_running_agents_hostile_text(page, serve, folder, tmp_path):
    token = "a-token-of-some-length"
    page.goto(serve(MEMSPAN_UI_TOKEN=token))
    page.get_by_label("This viewer needs the token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Nothing is recorded yet")
    assert token not in page.url

    memspan.init(tmp_path / "elsewhere")
    with memspan.turn("Recorded elsewhere", session="elsewhere"):
        pass
    page.locator("input[type=file]").set_input_files(next(tmp_path.glob("elsewhere/spool/*")))
    expect(page.locator(".ms-note").first).to_contain_text("2 spans added")
    expect(page.locator(".ms-turn-card")).to_contain_text("Recorded elsewhere")

    memspan.init(folder.path)
    old = Record(AWKWARD_ID, HOSTILE, status="deprecated", owner=HOSTILE, store=HOSTILE)
    with memspan.turn(f"{HOSTILE} really?", session=HOSTILE, user=HOSTILE) as turn:
        turn.store(old)
        turn.summarize(Record("sum", "=1+1 <b>x</b> $y$ %{y}", status="<i>"), [old], HOSTILE)
        turn.retrieve(HOSTILE, [old, Record("other", "Likes tea")], dropped={"other": HOSTILE})
        turn.prompt(f"Facts:\n    {HOSTILE}")
        turn.answer(f"No: {HOSTILE[::-1]}")
    page.locator(".ms-turn-card", has_text="A retired memory").click()
    expect(page.locator(".ms-question")).to_have_text(f"{HOSTILE} really?")
    expect(page.locator(".st-key-lineage")).to_contain_text("=1+1 <b>x</b> $y$ %{y}")
    expect(page.locator(".st-key-flow")).to_contain_text("<img src=//127.0.0.2:9/a> **b** $x^2$")
    assert page.locator(".ms-prompt").text_content() == f"Facts:\n    {HOSTILE}"

    # New turns arrive; the turn, an open fold and half-typed words all stay.
    settled(page)
    page.get_by_text("Evidence", exact=True).first.click()
    box = page.get_by_role("textbox", name="What did you expect?")
    box.fill("half a th")
    with memspan.turn("A later question", session=HOSTILE, user=HOSTILE):
        pass
    expect(page.locator(".ms-position")).to_have_text("Turn 1 of 2")
    settled(page)
    expect(page.locator(".ms-question")).to_have_text(f"{HOSTILE} really?")
    expect(box).to_have_value("half a th")
    expect(page.locator(".ms-finding details[open]")).to_have_count(1)
    box.fill("")

    markup = page.locator(".stApp").locator("img, .katex, a[href*='/']")
    assert markup.evaluate_all("found => found.map(element => element.outerHTML)") == []
    page.locator(".ms-facts").get_by_role("link", name="<img").click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    page.reload()
    expect(page.locator(".ms-memory-header")).to_contain_text(f"id {AWKWARD_ID}")
    tabs = {"Timeline": "Timeline", "Findings": "problem", "Health": "lost", "Memory": "3 mem"}
    for name, title in tabs.items():
        open_tab(page, name, title)
        expect(markup).to_have_count(0)
        assert layout_faults(page) == []
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert {row["text"] for row in rows} == {HOSTILE, "'=1+1 <b>x</b> $y$ %{y}", "Likes tea"}


def enter(page, label, words):
    page.get_by_role("textbox", name=label, exact=True).fill(words)
    page.keyboard.press("Enter")
    settled(page)


def test_from_the_finding_to_a_test_that_tells_the_agents_apart(page, demo, model):
    model.reply = lambda request: standins.model(request["messages"])
    page.goto(demo)
    page.locator(".ms-turn-card", has_text="Where do I live?").click()
    page.locator(".ms-finding").get_by_role("link", name="Swap “Lives in San Francisco”").click()

    findings = page.locator(".ms-sides tr", has_text="Findings").locator("td")
    expect(findings.nth(1)).to_contain_text("gone on the branch")
    expect(findings.nth(2)).to_have_text("No rule finds a problem.")
    expect(page.locator(".ms-prompt del")).to_have_text("- Lives in San Francisco")
    expect(page.locator(".ms-prompt ins")).to_contain_text("- Lives in Oakland")

    enter(page, "OpenAI-compatible endpoint", model.url)
    enter(page, "Model", "m")
    enter(page, "A right answer holds", "Oakland")
    assert model.requests == []
    page.get_by_role("button", name="Re-run (2 model calls)").click()
    answers = page.locator(".ms-sides tr", has_text="Simulated").locator("td")
    expect(answers.nth(1)).to_contain_text("You live in San Francisco.")
    expect(answers.nth(2)).to_contain_text("You live in Oakland.")
    expect(page.get_by_text("reproduced the recorded answer.")).to_be_visible()
    assert len(model.requests) == 2

    enter(page, "Name", "new city")
    page.get_by_role("button", name="Save branch").click()
    expect(page.get_by_text("The saved branch new city")).to_be_visible()
    settled(page)
    assert layout_faults(page) == []
    with page.expect_download() as download:
        page.get_by_role("button", name="Download test").click()
    assert download.value.suggested_filename == "new-city.memspan.json"
    path = download.value.path()
    assert case_file.read(path).expectations[-1].text == "Oakland"
    outcomes = [runner.run(path, agent).outcome for agent in (standins.buggy, standins.fixed)]
    assert outcomes == ["failed", "passed"]
