"""The what-if page, run by Streamlit without a browser."""

import html
import json
import re
from urllib.parse import parse_qsl

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

import memspan
from recording import ROOT
from scenario import OAKLAND, SF, TEA, asked, note, recalled, told
from viz import large_cases


class Page:
    def __init__(self, **query):
        self.app = AppTest.from_file(ROOT / "viz/memspan_viz/app.py", default_timeout=120)
        self.app.query_params.update(query)
        self.app.run()

    @property
    def markup(self):
        assert not self.app.exception
        return " ".join(element.proto.body for element in self.app.get("html"))

    @property
    def text(self):
        inline = re.sub("</?(bdi|span|a|b)\\b.*?>", "", self.markup)
        return " ".join(html.unescape(re.sub("<.*?>", " ", inline)).split())

    def follow(self, label):
        href = re.search(rf'href="\?([^"]*)"[^>]*>(<bdi>)?{label}<', self.markup)[1]
        return Page(**dict(parse_qsl(html.unescape(href))))

    def set(self, label, value):
        widgets = (*self.app.selectbox, *self.app.text_input)
        next(widget for widget in widgets if widget.label == label).set_value(value).run()

    def click(self, label):
        next(button for button in self.app.button if button.label == label).click().run()
        while any(button.label == "Cancel" for button in self.app.button):
            self.app.run()


@pytest.fixture(autouse=True)
def _viewing(recording, monkeypatch):
    monkeypatch.setenv("MEMSPAN_DIR", str(recording.path))
    st.cache_resource.clear()


def trying(turn, *edits):
    return Page(**{"turn": getattr(turn, "id", turn), "try": json.dumps(edits)})


def test_a_branch_is_built_up_saved_opened_and_deleted(recording):
    told(SF, TEA, OAKLAND)
    turn = asked(TEA)
    page = Page(turn=turn.id).follow("Try without this")
    assert "None is loaded." in page.text
    page.set("Memory, or its id", "sf")
    page.click("Apply")
    assert "Findings No rule finds a problem. ◆Warning" in page.text
    page.set("Name", "old city")
    page.click("Save branch")
    (saved,) = recording.json("branch", turn.id)["branches"]
    assert saved["edits"] == [
        {"action": "drop", "memory": "tea"},
        {"action": "add", "memory": "sf"},
    ]
    page = Page(turn=turn.id).follow("old city")
    page.click("Delete branch")
    page.click("Delete it")
    assert recording.json("branch", turn.id)["branches"] == []


def test_blame_goes_on_after_a_failure_and_the_key_goes_only_to_its_own_endpoint(
    model, monkeypatch
):
    monkeypatch.setenv("MEMSPAN_MODEL_BASE_URL", model.url)
    monkeypatch.setenv("MEMSPAN_MODEL", "m")
    monkeypatch.setenv("MEMSPAN_MODEL_API_KEY", "hush")
    model.reply = lambda request: 500 if len(model.requests) == 3 else str("Fran" in str(request))
    page = trying(asked(SF, TEA))
    page.click("Find which memory decided (4 model calls)")
    assert "2 of 4 calls were answered" in page.text
    page.click("Find which memory decided (2 model calls)")
    assert "The answer changes without “Lives in San Francisco”." in page.text
    assert (len(model.requests), model.keys) == (5, {"Bearer hush"})

    model.keys.clear()
    page.set("OpenAI-compatible endpoint", f"{model.root}/typed")
    page.click("Re-run (1 model call)")
    assert model.keys == {None}


def test_a_shared_viewer_takes_no_typed_endpoint(monkeypatch):
    monkeypatch.setenv("MEMSPAN_VIEWER_SHARED", "1")
    page = trying(asked(SF))
    assert "A shared viewer calls only" in page.text
    assert [field.disabled for field in page.app.text_input[:2]] == [True, True]


def test_what_cannot_be_done_is_said():
    turn = recalled(SF)
    assert "No prompt was captured" in trying(turn, {"action": "drop", "memory": "sf"}).text
    assert "Undo the last change" in trying(turn, {"action": "add", "memory": "sf"}).text
    assert "does not describe a branch" in trying(turn, {"action": "run"}).text
    assert "no branch named 'x'" in Page(turn=turn.id, branch="x").text


def test_text_stays_text_and_a_wide_turn_is_folded():
    hostile = note("h", "Writes <img src=x> and <b>bold</b> words")
    page = trying(asked(hostile), {"action": "edit", "memory": "h", "value": "<img src=y>"})
    assert ("<img" in page.markup, "&lt;img src=y&gt;" in page.markup) == (False, True)
    assert "more memories not shown" in trying(large_cases.many_hits(200)).text


def test_what_was_erased_while_the_page_was_open_is_not_sent_to_the_model(
    recording, model, monkeypatch
):
    monkeypatch.setenv("MEMSPAN_MODEL_BASE_URL", model.url)
    monkeypatch.setenv("MEMSPAN_MODEL", "m")
    model.reply = lambda request: "Tea."
    page = trying(asked(SF, TEA, answer="Somewhere."))
    memspan.shutdown()
    assert "Erased." in recording.text("erase", "--memory", "sf", "--yes")
    page.app.run()
    page.click("Re-run (1 model call)")
    assert "green tea" in str(model.requests)
    assert "Francisco" not in str(model.requests)
