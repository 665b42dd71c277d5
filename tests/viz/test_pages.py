"""What the pages say, run by Streamlit without a browser."""

import csv
import html
import io
import re
from urllib.parse import parse_qsl

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

import memspan
from memspan._otlp import dropped_spans
from memspan_collector import rule
from memspan_collector.presentation import glossary
from memspan_collector.rules import plugins
from memspan_collector.rules.catalogue import RULES
from memspan_collector.storage import Storage
from memspan_viz.components import spreadsheet
from memspan_viz.views.memory import difference
from recording import ROOT
from scenario import SF, TEA, note, recalled, told, turn
from viz import large_cases

PAGES = ("overview", "replay", "memories", "timeline", "findings", "compare", "health")


@pytest.fixture
def read(folder, monkeypatch):
    """The text of the page at a query string."""
    monkeypatch.setenv("MEMSPAN_DIR", str(folder.path))
    st.cache_resource.clear()

    def read(query):
        app = AppTest.from_file(ROOT / "viz/memspan_viz/app.py", default_timeout=120)
        app.query_params.update(parse_qsl(query, keep_blank_values=True))
        assert not app.run().exception
        bodies = [element.proto.body for element in app.get("html")]
        text = re.sub("</?(bdi|span|a|b)\\b.*?>", "", " ".join(bodies))
        return " ".join([*html.unescape(re.sub("<.*?>", " ", text)).split(), *app.code.values])

    return read


def test_an_empty_store_offers_the_demo_and_stays_empty(read):
    assert "memspan run -- python app.py" in read("")
    assert "5 of 29 turns look suspect" in read("demo=1")
    assert all("Nothing is recorded yet" in read(f"page={page}") for page in PAGES)


def test_a_recording_with_no_turns_has_every_page(read, recording):
    memspan.store(SF)
    texts = {page: read(f"page={page}") for page in PAGES}
    assert "No turns are recorded" in texts["replay"]
    assert SF.content in texts["memories"]
    assert "with memspan.turn(" in texts["health"]
    assert all("No turn was seen" in texts[page] for page in ("overview", "findings", "health"))


def test_turns_with_no_memory_do_not_look_healthy(read, recording):
    with turn():
        pass
    for page in ("overview", "findings", "health"):
        text = read(f"page={page}")
        assert "No memory was seen" in text
        assert "memspan doctor" in text
        assert not re.search("No problems found|Nothing looks suspect", text)


def test_mistyped_addresses_still_give_a_page(read, recording):
    told(SF)
    assert "has an id starting with 'zz'" in read("turn=zz")
    assert "No turn fits these filters" in read("user=nobody&time=dates&from=0001-01-01&to=x")
    odd = "start=99&rows=-1&first=²&policy=x&shelf=x&order=x&time=x"
    assert SF.content in read(f"page=memories&{odd}")
    assert "retrieved, not loaded" in read(f"page=timeline&{odd}")
    for page in ("timeline", "replay"):
        assert "No recorded turn has the session “gone”" in read(f"page={page}&session=gone")
        assert "No turn fits these filters" in read(f"page={page}&user=nobody")


def test_content_that_was_not_captured_says_so(read, folder):
    memspan.init(folder.path, capture_content=False)
    with turn() as asked:
        asked.retrieve("q", [TEA])
        asked.prompt(f"Facts: {TEA.content}")
    text = read(f"turn={asked.id}")
    assert "Question (not captured)" in text
    assert "(text not captured; id tea) ✓yes" in text
    assert "Its text was not captured" in text
    assert "capture_content=True" in read("page=health")


def test_a_lone_sentence_is_shown_without_its_json(read, recording):
    told(note("a", {"text": "Likes green tea"}), note("b", {"dislikes": "spicy food"}))
    text = read("page=memories")
    assert "Likes green tea" in text
    assert '"text"' not in text
    assert '{"dislikes": "spicy food"}' in text


def test_health_shows_spans_that_were_given_up(read, recording, folder):
    told(SF)
    assert "given up" not in read("page=health")
    dropped_spans.record(folder.path, dropped_spans.Dropped(dropped_spans.Cause.REFUSED, 3, "a"))
    text = read("page=health")
    assert "Some spans never reached the export endpoint" in text
    assert "3 spans refused by the endpoint" in text
    dropped_spans.record(folder.path, dropped_spans.Dropped(dropped_spans.Cause.SPOOL_FULL, 7, "b"))
    text = read("page=health")
    assert "Part of the recording is missing" in text
    assert "7 spans removed from the full spool unread" in text


def test_an_inferred_turn_with_two_calls(read, recording):
    with memspan.Turn("What do I drink?", None, None, inferred="a model call") as asked:
        asked.retrieve("q", [SF, TEA])
        asked.prompt(f"Plan with: {TEA.content}")
        asked.prompt(f"Answer with: {TEA.content}. {SF.content}.")
    text = read("page=replay")
    assert "It was inferred from a model call." in text
    assert "no user named" in text
    assert "Lives in San Francisco ✓yes seen in model call 2" in text
    assert "Call 1 · 1 memory found in it" in text


def test_large_cases_say_what_is_folded(read, recording):
    large_cases.long_conversation(60)
    wide = large_cases.many_hits(200)
    large_cases.deep_lineage(80)
    assert "memories 16 to 30 of 200" in read(f"turn={wide}&rows=15")
    assert "Turns 36 to 60 of 60" in read("page=timeline&session=long")
    text = read("memory=digest-20")
    assert "80 memories, one source" in text
    assert "more related memories not shown" in text


def test_a_page_takes_in_new_data_at_most_twice(read, recording, monkeypatch):
    told(SF, TEA)
    asked = recalled(SF, TEA)
    opened, really_open = [], Storage.open
    monkeypatch.setattr(Storage, "open", lambda *given: (opened.append(1), really_open(*given))[1])
    for query in ("q=tea", f"turn={asked.id}&expect=tea", "memory=sf", "page=timeline"):
        opened.clear()
        read(query)
        assert 1 <= len(opened) <= 2


def test_a_memorys_status_and_versions_over_time(read, recording):
    told(note("m", "No meetings before 10:00", status="provisional"))
    memspan.update(note("m", "No meetings before 11:00"))
    memspan.transition("m", "disputed")
    text = read("memory=m")
    assert "Status over time○provisional→▲disputed" in text
    assert "2 No meetings before 10:00 11:00" in text


def test_a_difference_marks_words_and_folds_what_is_unchanged():
    same = "and so on " * 200
    marked = difference(f"<Lives> in Lima {same}", f"<Lives> in Cusco {same}")
    assert re.findall("<(del|ins)><.*?>(.*?) <", marked) == [("del", "Lima"), ("ins", "Cusco")]
    assert "&lt;Lives&gt;" in marked
    assert "1,680 unchanged characters" in marked


def test_no_cell_of_a_download_is_a_formula():
    cells = ["=1+1", " @SUM(A1)", "-2+3", "\t+1", "a;=1+1", "a-b = c", -0.5]
    (row,) = csv.reader(io.StringIO(spreadsheet.encode([cells]).decode("utf-8-sig")))
    assert row == ["'=1+1", "' @SUM(A1)", "'-2+3", "'\t'+1", "a;'=1+1", "a-b = c", "-0.5"]


def test_a_rule_that_raises_shows_once_and_makes_no_turn_suspect(read, recording, monkeypatch):
    broken = rule("broken", "info", "Nothing.")(lambda scene, inquiry: 1 / 0)
    monkeypatch.setattr(plugins, "RULES", (*RULES, broken))
    told(TEA)
    asked = recalled(TEA)
    overview = read("")
    assert "Not every rule could check the 2 turns" in overview
    for text in (overview, read("page=findings"), read(f"turn={asked.id}")):
        assert text.count("The rule broken raised ZeroDivisionError") == 1


def test_every_rule_has_a_title_in_plain_words():
    assert set(glossary.RULES) == {rule.id for rule in RULES}
