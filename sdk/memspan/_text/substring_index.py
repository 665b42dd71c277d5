"""Searches for many texts in one pass (Aho-Corasick), instead of scanning once for each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

# A text is indexed by this many of its first characters, about two words.
HEAD = 13
MAX_OCCURRENCES = 100
# A memory that is present costs one scan and a missing one several, so only misses call for a pass.
_MISSES_BEFORE_A_PASS = 3
# With fewer heads or a shorter prompt than this, scans are quicker than a pass.
_MIN_HEADS, _MIN_LENGTH = 40, 4_000
# Scans are also quicker in a prompt that repeats itself, which has a match at each word.
_MAX_MATCHES = 50_000


def find_all(sought: str, text: str, limit: int | None = None) -> list[int]:
    """Return the positions at which `sought` starts in the text, up to `limit` of them."""
    starts: list[int] = []
    start = text.find(sought)
    while start >= 0 and len(starts) != limit:
        starts.append(start)
        start = text.find(sought, start + 1)
    return starts


def _automaton(heads: Collection[str]) -> Any:
    """Return None without pyahocorasick, which has no wheels for Python 3.15."""
    try:
        import ahocorasick  # most programs' prompts never need it
    except ImportError:
        return None
    automaton = ahocorasick.Automaton()
    for head in heads:
        automaton.add_word(head, head)
    automaton.make_automaton()
    return automaton


def present_in_each(sought: Collection[str], texts: Sequence[str]) -> list[set[str]]:
    """Return, for each text, those of the short strings `sought` that it contains."""
    joined = "".join(texts)
    is_worth_a_pass = len(sought) >= _MIN_HEADS and len(joined) >= _MIN_LENGTH
    if is_worth_a_pass and (automaton := _automaton(sought)) is not None:
        return [{found for _, found in automaton.iter(text)} for text in texts]
    present = [each for each in sought if each in joined]
    return [{each for each in present if each in text} for text in texts]


class MultiSearch:
    """Finds a fixed set of strings in any number of texts."""

    def __init__(self, sought: Iterable[str]) -> None:
        self._sought = set(sought)
        # Only heads go in the automaton, which takes dozens of bytes for each character.
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for each in self._sought:
            self._lengths[each[: 2 * HEAD]].add(len(each))
        self._automaton = _automaton(self._lengths) if self._sought else None

    def find_all(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield each occurrence as its start and the string that was found."""
        if self._automaton is None:
            heads = ((start, head) for head in self._lengths for start in find_all(head, text))
        else:
            heads = ((last + 1 - len(head), head) for last, head in self._automaton.iter(text))
        for start, head in heads:
            for length in self._lengths[head]:
                if (found := text[start : start + length]) in self._sought:
                    yield start, found


class SubstringIndex:
    """Finds any text in `words`, and finds the expected texts without reading `words` again."""

    def __init__(self, words: str) -> None:
        self._words = words
        self._expected: Iterable[str] = ()
        self._misses = 0
        self._heads: dict[str, list[int]] = {}

    def expect(self, texts: Iterable[str]) -> None:
        if len(self._words) >= _MIN_LENGTH:
            self._expected = texts

    def starts(self, text: str) -> list[int]:
        """Return the first positions at which the text starts."""
        known = self._starts_of_head(text[:HEAD])
        if known is not None:
            return [start for start in known if self._words.startswith(text, start)]
        if not (found := find_all(text, self._words, MAX_OCCURRENCES)):
            self._misses += 1
            if self._misses == _MISSES_BEFORE_A_PASS:
                self._make_pass()
        return found

    def _make_pass(self) -> None:
        heads: dict[str, list[int]] = {t[:HEAD]: [] for t in self._expected if len(t) >= HEAD}
        if len(heads) < _MIN_HEADS or (automaton := _automaton(heads)) is None:
            return
        for count, (last, head) in enumerate(automaton.iter(self._words)):
            if count > _MAX_MATCHES:
                return
            heads[head].append(last + 1 - HEAD)
        self._heads = {h: starts for h, starts in heads.items() if len(starts) <= MAX_OCCURRENCES}

    def _starts_of_head(self, head: str) -> list[int] | None:
        return self._heads.get(head)


class ReversedIndex(SubstringIndex):
    """An index of the same words back to front, which reuses the original index's pass."""

    def __init__(self, words: str, original: SubstringIndex) -> None:
        super().__init__(words)
        self._original = original

    def _starts_of_head(self, head: str) -> list[int] | None:
        known = self._original._starts_of_head(head[::-1])
        return known and [len(self._words) - HEAD - start for start in reversed(known)]
