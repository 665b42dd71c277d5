"""The viewer's search, in a browser."""

from playwright.sync_api import expect

import memspan
from collector.queries.test_search import answered, boilerplate
from memspan import Record
from viz.test_browser import settled

ANSWERS = {
    "You love it.": "You love it.",
    "You prefer": "You prefer the aisle.",
    "👍": "Booked 👍",
    "cafe": "Try the café by the river.",
    "ergic to shellf": "You are allergic to shellfish.",
    "C++": "You write C++ at work.",
}


def test_a_paste_finds_its_turn_first_and_shows_what_differs(page, serve, recording):
    for text in (*ANSWERS.values(), "Plan C is for cats.", *map(boilerplate, range(1, 301))):
        answered(text)
    memspan.store(Record("meetings", "No meetings before ten"))
    memspan.update(Record("meetings", "Mornings are kept free"))
    page.goto(serve())

    def search(text):
        settled(page)
        page.get_by_role("textbox", name="Search").fill(text)
        page.keyboard.press("Enter")

    for paste, shown in {boilerplate(7): "order 7 has shipped", **ANSWERS}.items():
        search(paste)
        expect(page.locator(".ms-turn-card")).to_contain_text([shown])
        expect(page.locator(".ms-turn-card")).to_have_count(1)
    search("before ten")
    expect(page.get_by_text("An old text, version 1 of 2. It now says")).to_be_visible()
