"""Each fast path gives the same result as the slow path that it replaces."""

import inspect
import random
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memspan
from memspan import Record
from memspan._core import session_cache
from memspan._instrument import import_hooks
from memspan._instrument.patching import Binder, PatchTarget
from memspan._text import normalize, substring_index
from memspan._text.normalize import BREAK, STOP, NormalizedText, ReversedText


@given(st.lists(st.sampled_from(["a", "word", "x" * 300, " ", " " * 300, STOP, BREAK])))
def test_a_gap_is_found_in_any_piece_of_a_text(parts):
    marked = "".join(parts)
    for folded, text in (
        (NormalizedText(marked), marked),
        (ReversedText(NormalizedText(marked)), marked[::-1]),
    ):
        assert folded.words == " ".join(["", *text.split(), ""])
        spaces = [space.start() for space in re.finditer(" ", folded.words)]
        assert list(map(folded.gap_at, spaces)) == re.split(r"\S+", f"{BREAK}{text}{BREAK}")


@given(st.text() | st.text("ab .'é’—花€\u200b"))
def test_few_and_many_accents_fold_alike(text):
    assert normalize._translate(text) == text.translate(normalize._MARKS)


@pytest.mark.parametrize("seed", range(5))
def test_an_index_finds_what_a_scan_would(seed):
    pytest.importorskip("ahocorasick")
    chance = random.Random(seed)
    vocabulary = ["a", "tea", "green", "café", "花", "𠀀"]
    text = " ".join(chance.choices(vocabulary, k=2000)) + " on and on" * 150
    starts = chance.sample(range(len(text)), 200)
    sought = [text[start : start + chance.randint(1, 40)] for start in starts]
    sought += [" on and on on and", "nowhere to be found", text[:20] + "x"]
    indexed, plain = NormalizedText(text), NormalizedText(text)
    indexed.index.expect([*sought, *(words[-substring_index.HEAD :] for words in sought)])
    assert not any(indexed.index.starts(f"missing {number}") for number in range(3))
    assert indexed.index._heads
    quick, slow = ReversedText(indexed), ReversedText(plain)
    for words in sought:
        assert indexed.index.starts(words) == plain.index.starts(words)
        assert quick.index.starts(words[::-1]) == slow.index.starts(words[::-1])


@pytest.mark.parametrize("count", [3, 200], ids=["by scans", "in one pass"])
def test_the_strings_in_each_text_are_those_that_a_scan_finds(count):
    chance = random.Random(count)
    texts = [" ".join(chance.choices(["a", "tea", "café", "花"], k=k)) for k in (900, 0, 900, 9)]
    sought = {"".join(texts)[at : at + 20] for at in chance.sample(range(5000), count)}
    expected = [{each for each in sought if each in text} for text in texts]
    assert substring_index.present_in_each(sought, texts) == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda self, a, b=1, *, c=2: None,
        lambda self, a, /, b=1, **rest: None,
        lambda self, *more, c=2, **rest: None,
    ],
)
@given(st.integers(0, 4), st.lists(st.sampled_from(["a", "b", "c", "d", "rest"]), unique=True))
def test_a_repeated_call_binds_as_the_first_did(function, count, keywords):
    site = PatchTarget("provider", "method", inspect.signature(function))
    binder = Binder(site)
    for call in "12":
        args, kwargs = tuple(f"{call}{n}" for n in range(count)), {k: call + k for k in keywords}
        assert binder.arguments(args, kwargs) == site.arguments(args, kwargs)


def test_a_session_remembers_its_latest_distinct_hits(recording):
    def hit(number):
        return Record(f"m{number}", f"Keeps parcel number {number} in the attic")

    last = 3 * session_cache.MAX_PER_SESSION
    with memspan.turn("q", session="s") as turn:
        for first in range(1, last, 64):
            turn.retrieve("q", [*map(hit, range(first, first + 64)), hit(0)])
    oldest_kept = last - session_cache.MAX_PER_SESSION + 2
    with memspan.turn("q", session="s") as turn:
        turn.prompt("\n".join(hit(n).content for n in (0, 1, oldest_kept - 1, oldest_kept)))
    assert set(recording.rows(turn)) == {"m0", f"m{oldest_kept}"}


def test_import_hooks_run_in_order_and_leave_no_trace(tmp_path, monkeypatch, swallowed):
    (tmp_path / "spacious").mkdir()  # a namespace package
    (tmp_path / "spacious" / "inner.py").write_text("READY = True")
    monkeypatch.syspath_prepend(tmp_path)
    seen = []
    import_hooks.before("spacious", lambda: seen.append("spacious.inner" in sys.modules))
    import_hooks.after("spacious.inner", lambda module: 1 / 0)
    import_hooks.after("spacious.inner", lambda module: seen.append(module.READY))
    from spacious import inner

    del sys.modules["spacious"], sys.modules["spacious.inner"]
    assert seen == [False, True]
    assert swallowed.pop("instrument a module: ZeroDivisionError") == 1
    assert inner.__loader__ is inner.__spec__.loader
    assert type(inner.__loader__).__name__ == "SourceFileLoader"
