"""Addresses, filters and live data, in one viewer whose recording grows from test to test."""

import json
import re
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

import memspan
from scenario import asked, note, told
from viz.test_browser import enter, open_tab, settled, visit

_COUNT_URL_CHANGES = """for (const method of ["pushState", "replaceState"]) {
  const real = history[method].bind(history);
  history[method] = (...given) => ((window.changes ??= []).push(given[2]), real(...given));
}"""


def said(question, **names):
    with memspan.turn(question, **names) as turn:
        turn.answer(f"About {question}")
    return turn


def test_only_the_user_changes_the_address(page, viewer):
    url, folder = viewer
    memspan.init(folder.path)
    lone = said("a turn with no session", user="ann")
    said("a newer turn", user="bob", session="bobs")
    page.goto(f"{url}/?turn={lone.id}")
    settled(page)
    page.evaluate(f"() => {{ {_COUNT_URL_CHANGES} }}")
    for number in (2, 3):
        said("one more with no session", user="ann")
        expect(page.locator(".ms-position")).to_have_text(f"Turn 1 of {number}")
    settled(page)
    assert page.evaluate("window.changes") is None
    expect(page.get_by_role("combobox", name="Session")).to_have_value("(no session named)")

    # A click on a tab wins over Play, and over a search whose new URL is still on its way.
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".ms-position")).to_have_text("Turn 2 of 3")
    page.get_by_role("link", name="Overview").click()
    settled(page)
    page.get_by_role("textbox", name="Search").fill("newer")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Health").click()
    settled(page)
    expect(page).to_have_url(re.compile("page=health"))

    open_tab(page, "Overview", "turns")
    for words in ("apples", "pears"):
        said(words, user="bob", session="bobs")
        enter(page, "Search", words)
        expect(page.locator(".ms-card-title")).to_have_text([words])
        expect(page).to_have_url(f"{url}/?page=overview&q={words}")
    page.go_back()
    expect(page.locator(".ms-card-title")).to_have_text(["apples"])
    expect(page.get_by_role("textbox", name="Search")).to_have_value("apples")

    # A URL that changes behind the page's back is what the page then shows.
    page.evaluate("history.replaceState({}, '', '?q=pears')")
    expect(page.locator(".ms-card-title")).to_have_text(["pears"])


def test_no_click_is_lost_to_a_draw(page, viewer):
    url, folder = viewer
    memspan.init(folder.path)
    first, last = (said(words, user="cy", session="short") for words in ("first", "last"))
    page.goto(f"{url}/?turn={first.id}")
    settled(page)
    page.get_by_role("button", name="Play").click()
    page.wait_for_url(re.compile(last.id), wait_until="commit")  # which is not drawn yet
    page.get_by_role("link", name="Health").click()
    settled(page)
    expect(page).to_have_url(f"{url}/?page=health")

    # The list of turns is drawn again between the press and the release.
    page.go_back()
    page.locator(".ms-step", has_text="first").hover()
    page.mouse.down()
    said("later", user="cy", session="short")
    expect(page.locator(".ms-step")).to_have_count(3)
    page.mouse.up()
    expect(page).to_have_url(f"{url}/?turn={first.id}")


def test_a_replaced_widget_does_not_choose_its_old_value(page, viewer):
    url, folder = viewer
    memspan.init(folder.path)
    for session in ("left", "right"):
        said("hello", user="di", session=session)
    sent, received = [], []
    page.route_web_socket("**/stream", lambda socket: _relay(socket, sent, received))
    page.goto(f"{url}/?page=timeline&session=left")
    visit(page, "page=timeline&session=right")
    # On a slow link, the request that held the old picker's value is made again after the draw.
    server, request = next(each for each in reversed(sent) if b"session=right" in each[1])
    assert b"left" in request
    received.clear()
    server.send(request)
    while not received:
        page.wait_for_timeout(20)
    settled(page)
    with memspan.turn("again", user="di", session="right") as later:
        later.store(note("oboe", "Plays the oboe", owner="di"))
    expect(page.locator(".ms-timeline")).to_contain_text("Plays the oboe")
    expect(page.get_by_role("combobox", name="Session")).to_have_value("right")
    expect(page).to_have_url(f"{url}/?page=timeline&session=right")


def _relay(socket, sent, received):
    server = socket.connect_to_server()
    socket.on_message(lambda message: (sent.append((server, message)), server.send(message)))
    server.on_message(lambda message: (received.append(message), socket.send(message)))


def test_new_findings_are_offered_and_filters_are_kept(page, serve, folder):
    url = serve()  # the test counts every memory, so it needs a recording of its own
    memspan.init(folder.path)
    asked(note("old-0", "Drinks coffee", status="deprecated"))
    page.goto(f"{url}/?page=findings&user=u1")
    settled(page)
    page.get_by_text("Evidence", exact=True).click()
    place = page.locator(".ms-finding").bounding_box()
    for number, words in enumerate(("Owns a bike", "Works nights", "Keeps two parrots"), 1):
        asked(note(f"old-{number}", words, status="deprecated"))
    asked(note("theirs", "Plays golf", status="deprecated", owner="u2"), user="u2")
    offer = page.get_by_role("button", name="3 new findings")
    expect(offer).to_be_in_viewport()
    expect(page.locator(".ms-finding details[open]")).to_have_count(1)
    assert page.locator(".ms-finding").bounding_box() == place
    offer.click()
    expect(page.locator("h1")).to_have_text("4 problems in 4 turns")
    expect(offer).to_be_hidden()

    open_tab(page, "Memory", "4 memories")
    enter(page, "Search", "bike")
    page.get_by_role("link", name="Owns a bike").click()
    page.get_by_role("link", name="All memories").click()
    expect(page).to_have_url(f"{url}/?page=memories&q=bike&user=u1")
    open_tab(page, "Timeline", "Timeline")
    expect(page.get_by_role("combobox", name="Session")).to_have_value("s-u1")
    page.get_by_role("link", name="Clear filters").click()
    open_tab(page, "Memory", "5 memories")

    for number in range(25):
        told(note(f"fact-{number}", f"Keeps a diary about topic{number}", owner="u3"), user="u3")
    page.goto(f"{url}/?user=u3")
    page.get_by_role("link", name="See all 25 turns").click()
    page.get_by_role("link", name="Last").click()
    expect(page.locator(".ms-card-title").last).to_have_text("Keeps a diary about topic0")
    page.goto(f"{url}/?page=timeline&session=gone")
    expect(page.locator("h1")).to_have_text("That session is not in this recording")


def test_a_poll_that_describes_no_page_is_refused(viewer):
    for shown in ("", "x", json.dumps({"policy": "none"}, separators=(",", ":"))):
        with pytest.raises(urllib.error.HTTPError, match="400"):
            urllib.request.urlopen(f"{viewer[0]}/new-data?shown={shown}")
