"""Every feature that compares texts uses the one normaliser, and so gives the same answer."""

import html
import json
import sys

import pytest

from memspan._text.match.candidate import Candidate
from memspan._text.match.matcher import match
from memspan._text.messages import Message, Prompt
from memspan._text.normalize import contains
from memspan_collector.data.quotes import Quotes
from memspan_collector.diagnosis.expectation import ExpectedFact
from memspan_collector.history import claims, text_search, user_passages
from memspan_collector.queries.highlights import _MessageSearch


def matcher(memory, text):
    (found,) = match(Prompt([Message("system", text)]), [Candidate("m", memory, None)])
    return found.presence == "whole"


COMPARISONS = {
    "matcher": matcher,
    "erase finds": lambda memory, text: bool(Quotes([memory]).found_in(text)),
    "erase scrubs": lambda memory, text: Quotes([memory]).scrub(text) != text,
    "highlights": lambda memory, text: any(_MessageSearch(text).copies(memory)),
    "search": lambda memory, text: text_search.Query(memory).fit(text) >= 2,
    "claims": lambda memory, text: claims.claim(memory).stems == claims.claim(text).stems,
    "expected answer": lambda memory, text: contains(text, memory),
    "user passages": lambda memory, text: user_passages.key(memory) == user_passages.key(text),
    "why": lambda memory, text: ExpectedFact(memory).fit(text) == 1,
}
DIFFERENT = [
    ("Blood type is O+", "Blood type is O-"),
    ("Blood type is O-", "Blood type is O+"),
    ("Blood type is AB-", "Blood type is AB"),
    ("Mostly writes C++", "Mostly writes C"),
    ("Mostly writes C#", "Mostly writes C++"),
    ("Runs on Python 3.12", "Runs on Python 3"),
    ("Freezer is -5", "Freezer is 5"),
]
TEXT = 'Zoë\'s "R&D" team <3 writes C++ in 北京 😀'


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_sign_that_is_part_of_a_word_matters(name):
    for memory, other in DIFFERENT:
        assert COMPARISONS[name](memory, memory.upper() + "."), memory
        assert not COMPARISONS[name](memory, other), memory


# A search query may stop in the middle of a word.
@pytest.mark.parametrize("name", [name for name in COMPARISONS if name != "search"])
def test_a_word_is_not_found_in_the_same_word_with_a_sign(name):
    assert not COMPARISONS[name]("Mostly writes C", "Mostly writes C++")
    assert not COMPARISONS[name]("Blood type is O", "Blood type is O-")


@pytest.mark.parametrize("name", COMPARISONS)
def test_escapes_do_not_matter(name):
    twice = html.escape(html.escape(TEXT))
    for copy in (html.escape(TEXT), twice, json.dumps(TEXT), ascii(TEXT), repr(TEXT.encode())[1:]):
        assert COMPARISONS[name](TEXT, copy), copy


@pytest.mark.parametrize("library", [True, False], ids=["aho-corasick", "scans"])
@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        (f"<m>{html.escape(TEXT)}</m>", "<m>[erased]</m>"),
        (json.dumps({"m": TEXT, "n": "é"}), '{"m": "[erased]", "n": "\\u00e9"}'),
        ("?q=likes+green+tea&n=1", "?q=[erased]&n=1"),
        ("#likes green tea", "#[erased]"),
        ("1. Likes green tea2. Other", "1. [erased]2. Other"),
        ("[erased] was erased", "[erased] was [erased]"),
    ],
)
def test_erasing_replaces_exactly_the_quotation(text, scrubbed, library, monkeypatch):
    if not library:
        monkeypatch.setitem(sys.modules, "ahocorasick", None)
    assert Quotes([TEXT, "Likes green tea", "erased"]).scrub(text) == scrubbed
