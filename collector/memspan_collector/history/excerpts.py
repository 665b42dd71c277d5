"""Shortens search results to the part that matched, and the part that tells them apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from memspan_collector.history.text_search import MAX_INDEXED, fold_accents

_WORD = re.compile(r"\w+")


class Excerpts:
    def __init__(self, query: str, results: Iterable[str]) -> None:
        """`results` are the texts of all results, which may share most of their words."""
        self._query = " ".join(query.split())
        self._query_words = set(_words(query))
        self._frequency = Counter(word for text in set(results) for word in set(_words(text)))

    def of(self, text: str, limit: int) -> str:
        """Return one line of at most `limit` characters."""
        line = " ".join(text[:MAX_INDEXED].split())
        if len(line) <= limit:
            return line
        words = [(fold_accents(m[0].casefold()), m.start()) for m in _WORD.finditer(line)]
        places = sorted({self._match(line, words), *self._difference(words)})
        if places[-1] - places[0] <= limit // 2:
            return _around(line, (places[0] + places[-1]) // 2, limit)
        first, second = (_around(line, place, limit // 2 - 1) for place in places)
        return f"{first.removesuffix('…')} {second if second[0] == '…' else '…' + second}"

    def _match(self, line: str, words: list[tuple[str, int]]) -> int:
        """Return where the line quotes the query, or else has the query's longest word."""
        if quoted := re.search(re.escape(self._query), line, re.IGNORECASE):
            return quoted.start()
        shared = [(-len(word), place) for word, place in words if word in self._query_words]
        return min(shared, default=(0, 0))[1]

    def _difference(self, words: list[tuple[str, int]]) -> list[int]:
        """Return the place of the rarest word, if most of the text is in other results too."""
        counts = sorted(self._frequency[word] for word, _ in words)
        if not counts or counts[0] == counts[len(counts) // 2]:
            return []
        rarest = [(word, place) for word, place in words if self._frequency[word] == counts[0]]
        return [next((at for word, at in rarest if word in self._query_words), rarest[0][1])]


def _words(text: str) -> list[str]:
    return _WORD.findall(fold_accents(text[:MAX_INDEXED].casefold()))


def _around(line: str, place: int, limit: int) -> str:
    """Return `limit` characters that include `place`, cut between words where there are any."""
    start = max(min(place - limit // 3, len(line) - limit + 1), 0)
    if start and (space := line.find(" ", start, place)) >= 0:
        start = space + 1
    piece = "…" * bool(start) + line[start:]
    if len(piece) <= limit:
        return piece
    space = piece.rfind(" ", limit * 4 // 5, limit)
    return piece[: space if space > 0 else limit - 1] + "…"
