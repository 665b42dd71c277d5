"""What the Memory, Timeline and Replay pages say of a memory's past."""

import time
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

import memspan
from scenario import asked, note, told, turn
from viz.test_browser import enter, layout_faults, settled, visit

TOPICS = ("tea", "jazz", "chess", "cycling", "sushi", "pottery", "poetry", "opera")


def record_wide_summary():
    sources = [
        note(f"source-{n}", f"Said something about {topic}", origin="user")
        for n, topic in enumerate(TOPICS * 3, 1)
    ]
    sources[10] = note("forum", "A forum says that refunds are free", origin="external")
    for source in sources:
        memspan.store(source)
    memspan.summarize(note("digest", "Has many interests"), sources)
    for number in range(10):
        memspan.summarize(note(f"child-{number}", f"Interests, take {number}"), ["digest"])


def record_long_session():
    """Thirty turns that use the same 40 memories, and then one that loads a retired memory."""
    common = [note(f"common-{n}", f"Fact{n} on shelf{n}", owner="long") for n in range(40)]
    early = note("early", "Keeps bees", owner="long")
    home = note("home", "Lives in Lima now", owner="long")
    asked(early, *common, user="long")
    for _ in range(29):
        asked(*common, user="long")
    memspan.store(home)
    memspan.supersede("home", by=note("new-home", "Moved to Cusco", owner="long"))
    return asked(*common, home, user="long")


def record_retirements():
    def mine(id_, words, **fields):
        return note(id_, words, owner="ret", **fields)

    soon = datetime.now().astimezone() + timedelta(seconds=0.3)
    pass_ = mine("pass", "Holds a day pass", expires_at=soon, status="canonical")
    told(mine("car", "Drives a van"), mine("cat", "Feeds a cat"), user="ret")
    told(mine("job", "Works in Oslo"), pass_, user="ret")
    memspan.forget("car")
    time.sleep(0.3)
    for _ in range(3):
        asked(mine("job", "Works in Oslo"), user="ret")
    with turn(user="ret") as current:
        current.update(mine("job", "Works in Bergen", status="canonical"))
    memspan.forget("cat")


def record_later_leak():
    theirs = note("theirs", "Bea takes insulin", owner="bea")
    told(theirs, user="bea")
    before = told(note("ours", "Al plays the oboe", owner="al"), user="al")
    asked(theirs, user="al")
    return before


@pytest.fixture
def app(page, viewer):
    url, folder = viewer
    memspan.init(folder.path)
    page.goto(url)
    return page


def test_the_untrusted_source_of_a_wide_summary_comes_first(app):
    record_wide_summary()
    visit(app, "memory=digest")
    forum = "A forum says that refunds are free"
    expect(app.locator(".ms-note.ms-warning")).to_contain_text(f"not trusted: {forum}")
    expect(app.locator(".ms-card", has_text="evidence earns it")).to_contain_text(forum)
    graph = app.locator(".st-key-lineage")
    roots = graph.locator(".annotation-text", has_text="Root").all()
    assert len(roots) > 8
    assert forum in min(roots, key=lambda root: root.bounding_box()["y"]).text_content()
    assert graph.bounding_box()["height"] < 700
    expect(graph.locator(".textpoint")).to_have_text(["summarised in"] * 2)
    assert layout_faults(app) == []

    sources, descendants = app.locator(".ms-sources"), app.locator(".ms-descendants")
    expect(sources.locator(".ms-known").first).to_contain_text(forum)
    sources.get_by_role("link", name="Last").click()
    expect(sources).to_contain_text("Sources 17 to 24 of 24")
    descendants.get_by_role("link", name="Next").click()
    expect(descendants.locator(".ms-known")).to_have_count(2)


def test_the_timeline_leads_with_the_memory_at_fault(app):
    visit(app, f"page=timeline&at={record_long_session().id}")
    first_row = app.locator(".ms-timeline tbody tr").nth(1)
    expect(first_row).to_contain_text("Lives in Lima now")
    expect(app.locator("td.ms-solid")).to_have_count(1)
    expect(first_row.locator("td.ms-solid")).to_contain_text("!")

    enter(app, "Find a memory", "shelf39")
    expect(app.locator(".ms-timeline tbody th").nth(1)).to_have_text("Fact39 on shelf39")
    enter(app, "Find a memory", "bees")
    app.get_by_role("link", name="Keeps bees").click()  # listed among the other turns' memories
    app.locator(".ms-chosen").get_by_role("link", name="Keeps bees").click()
    expect(app.locator("h1")).to_have_text("Keeps bees")
    app.get_by_role("link", name="See it on the timeline").click()
    expect(first_row).to_have_class("ms-chosen")
    expect(first_row).to_contain_text("Keeps bees")


def test_every_retirement_is_marked_and_statuses_say_whose_they_are(app):
    record_retirements()

    def marks(words):
        row = app.locator(".ms-timeline tbody tr", has_text=words)
        return "".join(cell or " " for cell in row.locator("td").all_text_contents())

    visit(app, "page=timeline&session=s-ret")
    assert marks("Drives a van") == "+ ✕··· "
    assert marks("Holds a day pass").rstrip("· ").replace("✕+", "+✕").endswith("✕")
    assert marks("Feeds a cat") == "+     ✕"
    label = app.locator(".ms-timeline th", has_text="Oslo").last
    expect(label).to_have_text("Works in OsloFrom turn 6: Works in Bergen")

    visit(app, "memory=job")
    expect(app.locator(".ms-gates")).to_contain_text("Its current text was loaded in 0 turns")
    expect(app.locator(".ms-reach").get_by_text("as version 1")).to_have_count(3)
    header = app.locator(".ms-memory-header")
    expect(header).to_contain_text("says the provider, but the evidence earns it")
    expect(header).not_to_contain_text("Confirmed")
    visit(app, "memory=pass")
    said = app.locator(".ms-card", has_text="The provider says")
    expect(said.locator(".ms-badge")).to_contain_text("canonical")
    expect(said).to_contain_text("memspan shows it as expired, because its expiry passed")


def test_memory_as_of_a_turn_leaves_out_a_later_leak(app):
    visit(app, f"turn={record_later_leak().id}")
    settled(app)
    expect(app.locator(".ms-knowledge .ms-link")).to_have_text(["Al plays the oboe"])


def test_a_list_of_memories_without_statuses_breaks_no_word(page, serve, folder):
    memspan.init(folder.path)
    memspan.store(memspan.Record("tea", "Likes green tea", owner="platform-team"))
    memspan.flush()
    page.set_viewport_size({"width": 820, "height": 800})
    page.goto(f"{serve()}/?page=memories")
    expect(page.locator(".ms-memories")).to_contain_text("not reported")
    settled(page)
    assert layout_faults(page) == []
