"""What every adapter must do. Subclass `Conformance`, with a `subject` fixture for each flavour."""

import asyncio
import functools
import inspect

import pytest

import memspan

FACT = "Ada keeps her bicycle in the garden shed"
OTHER = "Ada keeps a spare bicycle lock at the office"


class Subject:
    """Drives one real provider. Each method may return an awaitable."""

    provider = None
    """The object that a user would pass to `memspan.wrap`."""
    searches_with = None
    """The object that `search` calls, and the name of the method."""

    def write(self, text):
        raise NotImplementedError

    def search(self, text):
        """Returns what the provider returned."""
        raise NotImplementedError

    def texts(self, result):
        """The memories' texts in a result of `search`, in order."""
        raise NotImplementedError

    def fail(self):
        """A search that the provider itself refuses with an exception."""
        raise NotImplementedError

    def wrap(self):
        return memspan.wrap(self.provider)

    def instrument(self):
        """Called after `memspan.init()`, for a provider that it cannot know."""

    def wait(self, result):
        """Override it to keep one event loop."""

        async def awaited():
            return await result

        return asyncio.run(awaited()) if inspect.isawaitable(result) else result

    def do(self, name, *args):
        return self.wait(getattr(self, name)(*args))


class Conformance:
    @pytest.fixture
    def recorded(self, subject, folder):
        memspan.init(folder.path)
        subject.instrument()
        return folder

    def test_a_search_replays_with_the_right_hits_and_loads(self, subject, recorded):
        subject.do("write", FACT)
        subject.do("write", OTHER)
        with memspan.turn("Where is it?") as turn:
            found = subject.texts(subject.do("search", "Ada keeps bicycle"))
            turn.prompt(f"Known: {found[0]}")
        assert len(found) == 2
        rows = recorded.show(turn)["memories"]
        assert [(row["rank"], row["loaded"]) for row in rows] == [(1, True), (2, False)]
        assert all(text in str(row["content"]) for text, row in zip(found, rows, strict=True))
        assert len(recorded.spans("retrieve")) == 1
        assert recorded.doctor()["gaps"] == {}
        assert [f for f in recorded.json("check") if f["severity"] != "info"] == []

    def test_results_are_unchanged(self, subject, folder):
        subject.do("write", FACT)
        plain = subject.do("search", FACT)
        memspan.init(folder.path)
        subject.instrument()
        observed = subject.do("search", FACT)
        assert folder.spans("retrieve")
        assert type(observed) is type(plain)
        assert subject.texts(observed) == subject.texts(plain) != []

    def test_an_error_is_unchanged_and_recorded(self, subject, folder):
        with pytest.raises(Exception) as plain:  # noqa: PT011
            subject.do("fail")
        memspan.init(folder.path)
        subject.instrument()
        with memspan.turn("q") as turn, pytest.raises(plain.type) as observed:
            subject.do("fail")
        assert observed.type is plain.type
        (search,) = folder.show(turn)["searches"]
        assert search["error"].startswith(plain.type.__name__)

    def test_an_empty_result_is_a_search_with_no_hits(self, subject, recorded):
        with memspan.turn("q") as turn:
            assert subject.texts(subject.do("search", FACT)) == []
        (search,) = recorded.show(turn)["searches"]
        assert (search["hits"], search["error"]) == ([], None)

    @pytest.mark.parametrize("garbage", [42, [object()]], ids=["number", "list"])
    def test_a_malformed_result_is_a_gap(self, subject, folder, monkeypatch, swallowed, garbage):
        holder, name = subject.searches_with
        cls = next(cls for cls in type(holder).__mro__ if name in vars(cls))
        real = inspect.unwrap(vars(cls)[name])

        async def broken_async(*args, **kwargs):
            return garbage

        broken = broken_async if inspect.iscoroutinefunction(real) else lambda *a, **k: garbage
        broken.__signature__ = inspect.signature(real)
        monkeypatch.setattr(cls, name, functools.update_wrapper(broken, real, updated=()))
        memspan.init(folder.path)
        subject.instrument()
        with memspan.turn("q") as turn:
            assert subject.do("search", FACT) is garbage
        memspan.shutdown()
        shown = folder.show(turn)
        assert shown["searches"] == [], "it must not pass for a search that found nothing"
        assert any(note.startswith("Not recorded") for note in shown["notes"])
        swallowed.clear()

    def test_outside_a_turn(self, subject, recorded):
        subject.do("write", FACT)
        subject.do("search", FACT)
        assert recorded.turns() == []
        assert len(recorded.spans("retrieve")) == 1
        assert FACT.encode() in recorded.spool_bytes().splitlines()[0]

    def test_wrapped_twice_it_is_itself_and_records_once(self, subject, folder):
        memspan.init(folder.path, instrument=False)
        kind = type(subject.provider)
        for _ in range(2):
            assert subject.wrap() is subject.provider
        assert type(subject.provider) is kind
        subject.do("search", FACT)
        memspan.init(folder.path)
        subject.do("search", FACT)
        assert len(folder.spans("retrieve")) == 2

    def test_not_wrapped_it_is_not_recorded(self, subject, folder):
        memspan.init(folder.path, instrument=False)
        subject.do("write", FACT)
        subject.do("search", FACT)
        assert folder.spans() == []
