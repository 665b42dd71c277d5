"""Chooses the memories that `why` compares with an expected fact, and scores them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from memspan_collector.diagnosis.expectation import all_text
from memspan_collector.diagnosis.follow_memory import belongs_to_another_user
from memspan_collector.diagnosis.matching import LIKELY, NO_MATCH, FactMatcher
from memspan_collector.history import claims, queued_writes, text_search
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory, Version
from memspan_collector.history.scene import Scene
from memspan_collector.history.source import Lookup
from memspan_collector.model import IN_TURN

# Embedding takes about a second for every 10,000 characters. The newest memories are the same for
# every question, so they are embedded only once; the best matches by word differ each time.
_NEWEST, _NEWEST_CHARACTERS, _BEST_BY_WORDS = 1_000, 50_000, 30
_LONGEST_EMBEDDED = 600
# What it adds to a memory's score that it was written when the user stated the fact.
_WRITTEN_WHEN_SAID = 3.0


class Candidates:
    def __init__(
        self, text: str, scene: Scene, inquiry: Inquiry, lookup: Lookup, *, thorough: bool
    ) -> None:
        """With `thorough`, all of the user's memories are compared, however long that takes."""
        self._scene, self._inquiry, self._lookup = scene, inquiry, lookup
        newest, self.total = lookup.memories_open_to(scene.user, None if thorough else _NEWEST)
        in_turn = [fact.id for fact in scene.facts]
        ids = {*newest, *in_turn, *lookup.memories_like(text_search.beginnings(text), scene.user)}
        self.memories = sorted(inquiry.history.fetch(ids), key=lambda memory: memory.first_named)
        lookup.users_among({m.state.owner for m in self.memories if m.state.owner})  # in one query
        self.own = [m for m in self.memories if not belongs_to_another_user(m, scene, lookup)]
        self.matcher = FactMatcher(text, scene.question, inquiry.meaning, _texts(self.own))

        compared = newest if thorough or not inquiry.meaning else self._within_budget(newest)
        self.left_out = self.total - len(compared)
        """How many of the user's memories count only if they share words with the fact."""
        self.judged = False
        """Whether a judge has read all of the user's memories."""
        self.matcher.compare(_texts(inquiry.history.fetch([*compared, *in_turn])))
        by_words = sorted(_texts(self.own), key=self.matcher.overlap, reverse=True)
        self.matcher.compare(by_words[:_BEST_BY_WORDS])
        self.matcher.compare(version.content for version in self.kept)
        self._favour_what_was_kept()

    def score(self, memory: Memory) -> float:
        return max((self.matcher.score(v.content) for v in memory.versions), default=NO_MATCH)

    def nearest(self) -> list[tuple[float, Memory, Version]]:
        """Return the versions of the user's memories with their scores, best and newest first."""
        versions = ((m, v) for m in reversed(self.own) for v in reversed(m.versions))
        scored = ((self.matcher.score(v.content), m, v) for m, v in versions)
        return sorted(scored, key=lambda each: each[0], reverse=True)

    @cached_property
    def said(self) -> Scene | None:
        """The latest earlier turn in which this user stated the fact, in the same words."""
        scene, expected = self._scene, self.matcher.expected
        beginnings = text_search.beginnings(expected.text)
        for turn in self._lookup.turns_like(beginnings, scene.user, scene.last.ended):
            statements = (s for s in claims.sentences(turn.input or "") if not s.endswith("?"))
            if turn != scene.turn and expected.fit(" ".join(statements)):
                return next(iter(self._inquiry.load([IN_TURN + turn.id])), None)
        return None

    @cached_property
    def kept(self) -> list[Version]:
        """What the turn in which the user said it wrote."""
        writes = self.said.writes if self.said else []
        return [write.version for write in writes if write.version is not None]

    def is_transcript(self, memory: Memory) -> bool:
        """Return whether the memory is a message kept as it was said, not a fact drawn from one."""
        if queued_writes.is_placeholder(memory):
            return False  # it stands for the facts that the provider has yet to extract
        said = self.said and self.said.question
        return memory.state.is_transcript or bool(said and said in all_text(memory.state.content))

    def _favour_what_was_kept(self) -> None:
        closest = max(
            (version.content for version in self.kept), key=self.matcher.score, default=None
        )
        if self.matcher.has_meaning and (score := self.matcher.score(closest)) < LIKELY:
            self.matcher.assume(closest, min(score + _WRITTEN_WHEN_SAID, LIKELY))

    def _within_budget(self, ids: list[str]) -> list[str]:
        spent = 0
        for count, memory in enumerate(self._inquiry.history.fetch(ids)):
            spent += sum(min(len(text), _LONGEST_EMBEDDED) for text in _texts([memory]))
            if spent > _NEWEST_CHARACTERS:
                return ids[:count]
        return ids


def _texts(memories: list[Memory]) -> Iterator[str]:
    versions = (version for memory in memories for version in memory.versions)
    return (all_text(version.content) for version in versions if version.content is not None)
