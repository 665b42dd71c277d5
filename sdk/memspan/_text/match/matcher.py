"""Decides whether each memory is in a prompt, given the text that resembles it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from memspan._text.match.candidate import Candidate, is_distinctive
from memspan._text.match.dialogue import Dialogue
from memspan._text.match.fragments import (
    Occurrence,
    cut_pieces,
    ends,
    excerpts,
    middles,
    occurrences,
    shortest_ends,
)
from memspan._text.messages import Prompt
from memspan._text.normalize import NormalizedText, ReversedText
from memspan.conventions import IN_PROMPT, Presence

MAX_PROMPT = 16_000_000
# In a prompt of up to this many characters, a hit of an earlier turn is ruled out most quickly by
# scanning for its first and last words. In a longer prompt, those scans cost more than they save.
_MAX_SCANNED = 10_000
_DENIAL = re.compile(r" (?:not|never|no longer|\w*n t|不|没)$")
_DENIAL_LENGTH = 12


class Match(NamedTuple):
    candidate: Candidate
    presence: Presence
    message: int | None = None


def match(
    prompt: Prompt,
    own: Sequence[Candidate],
    earlier: Sequence[Candidate] = (),
    competing: Sequence[Candidate] = (),
    *,
    question: str | None = None,
    was_spoken: Callable[[str], bool] = lambda text: False,
) -> list[Match]:
    """Return a verdict for each of the turn's `own` memories, and each `earlier` one found.

    `competing` memories get no verdict, but text that matches them is not credited to another.
    """
    if prompt.size > MAX_PROMPT or not (own or earlier):
        return [Match(candidate, Presence.UNKNOWN) for candidate in own]
    normalized = NormalizedText.of(*(message.text for message in prompt.messages))
    if len(normalized.words) <= _MAX_SCANNED:
        earlier = [each for each in earlier if _may_occur(each, normalized)]
    normalized.index.expect(sought_texts(own, [*earlier, *competing]))
    dialogue = Dialogue(prompt, normalized, question, was_spoken)
    search = _MemorySearch(prompt, normalized, dialogue, own, earlier, competing)
    return [*map(search.verdict, own), *filter(None, map(search.verdict_if_present, earlier))]


def _may_occur(candidate: Candidate, prompt: NormalizedText) -> bool:
    """Return False for a one-line text of which the prompt has neither the start nor the end."""
    wholes, main, parts, side_fields, _ = candidate.patterns
    if main is None or parts or side_fields or len(wholes) > 1:
        return True
    start, end = shortest_ends(main) if prompt.has_ellipsis else ends(main)
    return start in prompt.words or end in prompt.words


def sought_texts(own: Sequence[Candidate], others: Sequence[Candidate]) -> Iterator[str]:
    """Yield the texts that the search is likely to look up, so that they can be indexed."""
    for candidate in (*own, *others):
        patterns = candidate.patterns
        yield from (*patterns.wholes, *patterns.parts)
        if patterns.main is not None:
            yield from ends(patterns.main)
    for candidate in own:
        yield from candidate.patterns.side_fields
        if candidate.patterns.main is not None:
            yield from middles(candidate.patterns.main)


class _MemorySearch:
    def __init__(
        self,
        prompt: Prompt,
        normalized: NormalizedText,
        dialogue: Dialogue,
        own: Sequence[Candidate],
        earlier: Sequence[Candidate],
        competing: Sequence[Candidate],
    ) -> None:
        self._prompt = prompt
        self._normalized = normalized
        self._dialogue = dialogue
        self._own = set(own)
        self._places = {candidate: self._resemblances(candidate) for candidate in (*own, *earlier)}
        self._field_owners = Counter(
            words for c in self._places for words in {*c.patterns.parts, *c.patterns.side_fields}
        )
        self._places |= {candidate: self._wholes(candidate) for candidate in competing}
        self._candidates_at: dict[Occurrence, list[Candidate]] = {}
        for candidate, places in self._places.items():
            for place in places:
                if place.presence in IN_PROMPT:
                    self._candidates_at.setdefault(place, []).append(candidate)

    @cached_property
    def _reversed(self) -> ReversedText:
        return ReversedText(self._normalized)

    def _wholes(self, candidate: Candidate) -> list[Occurrence]:
        patterns = candidate.patterns
        for words in patterns.wholes:
            if places := occurrences(words, self._normalized):
                presence = Presence.WHOLE if is_distinctive(words) else Presence.UNKNOWN
                if patterns.ending is not None and patterns.ending not in self._normalized.words:
                    presence = Presence.PARTIAL
                return [
                    Occurrence(
                        place.start,
                        place.end,
                        Presence.UNKNOWN if self._denied(place) else presence,
                    )
                    for place in places
                ]
        return []

    def _denied(self, place: Occurrence) -> bool:
        """Return whether a negation comes just before, as in "not allergic to peanuts"."""
        before = self._normalized.words[max(place.start - _DENIAL_LENGTH, 0) : place.start]
        return bool(_DENIAL.search(before)) and not self._normalized.gap_at(place.start).strip(" ")

    def _resemblances(self, candidate: Candidate) -> list[Occurrence]:
        places, main = self._wholes(candidate), candidate.patterns.main
        if main is not None and all(map(self._dialogue.accounts_for, places)):
            places += cut_pieces(main, self._normalized, self._reversed)
        return places

    def verdict_if_present(self, candidate: Candidate) -> Match | None:
        found = self._located(candidate)
        return found if found is not None and found.presence in IN_PROMPT else None

    def verdict(self, candidate: Candidate) -> Match:
        if found := self._located(candidate):
            return found
        all_seen = self._prompt.complete and not self._prompt.partly_on_server
        searchable = bool(candidate.patterns.wholes) and candidate.complete and all_seen
        if not searchable or self._may_be_present(candidate):
            return Match(candidate, Presence.UNKNOWN)
        return Match(candidate, Presence.ABSENT)

    def _located(self, candidate: Candidate) -> Match | None:
        """Return a match, or None if every occurrence is explained by something else."""
        places, patterns = self._places[candidate], candidate.patterns
        free = [place for place in places if not self._explained(place, candidate)]
        if whole := self._uncontested(candidate, free, Presence.WHOLE):
            # Of a JSON memory too large to copy, only the beginning was looked for.
            return self._at(whole, candidate, candidate.complete)
        parts = [self._free_places(words, candidate) for words in patterns.parts]
        if parts and all(parts) and not any(p.presence is Presence.WHOLE for p in places):
            # Fields that all occur in other memories too may have come from those.
            some_own = any(self._field_owners[words] == 1 for words in patterns.parts)
            if some_own and is_distinctive("".join(patterns.parts)):
                return self._at(parts[0][0], candidate, candidate.complete)
        elif partial := self._uncontested(candidate, free, Presence.PARTIAL):
            return self._at(partial, candidate, True)
        return Match(candidate, Presence.UNKNOWN) if free or any(parts) else None

    def _may_be_present(self, candidate: Candidate) -> bool:
        """Return whether the prompt has the memory's text inside other text, or a part of it."""
        patterns, words = candidate.patterns, self._normalized.words
        fields = (field for field in patterns.side_fields if self._field_owners[field] == 1)
        return (
            any(words[p.start : p.end + 1] in patterns.wholes for p in self._places[candidate])
            or not all(self._explained(place, candidate) for place in self._excerpts(candidate))
            or any(self._free_places(field, candidate) for field in fields)
            or any(candidate.is_run_together_in(message.text) for message in self._prompt.messages)
        )

    def _excerpts(self, candidate: Candidate) -> list[Occurrence]:
        main = candidate.patterns.main
        return [] if main is None else excerpts(main, self._normalized)

    def _free_places(self, words: str, candidate: Candidate) -> list[Occurrence]:
        return [
            p for p in occurrences(words, self._normalized) if not self._explained(p, candidate)
        ]

    def _explained(self, place: Occurrence, candidate: Candidate) -> bool:
        """Return whether the text only repeats the chat, or is in another memory's better match."""
        start, end, _ = place
        if self._dialogue.accounts_for(place):
            return True
        for claim in [
            claim for claim in self._candidates_at if claim[0] <= start and end <= claim[1]
        ]:
            is_better = claim[:2] != place[:2] or (
                claim.presence is Presence.WHOLE and claim != place
            )
            if is_better and self._candidates_at[claim] != [candidate]:
                return True
        return False

    def _uncontested(
        self, candidate: Candidate, free: list[Occurrence], presence: Presence
    ) -> Occurrence | None:
        """Return an occurrence to credit. Memories with the same words need one copy each."""
        places = [place for place in free if place.presence is presence]
        rivals = {
            rival.id
            for place in places
            for rival in self._candidates_at[place]
            # This turn's hit explains the words better than an earlier turn's.
            if rival in self._own or candidate not in self._own
        }
        return places[0] if places and len(places) >= len(rivals) else None

    def _at(self, place: Occurrence, candidate: Candidate, certain: bool) -> Match:
        if not certain:
            return Match(candidate, Presence.UNKNOWN)
        return Match(candidate, place.presence, self._dialogue.message_at(place))
