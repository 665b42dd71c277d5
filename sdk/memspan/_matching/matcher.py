"""Decides, for each memory, whether the places that resemble it are really its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from memspan._matching.candidate import Candidate, is_distinctive
from memspan._matching.folding import MESSAGE_END, Folded
from memspan._matching.fragments import Place, fragments, occurrences
from memspan._matching.messages import Message, Prompt
from memspan.conventions import Presence

MAX_PROMPT = 16_000_000
_FOUND = (Presence.WHOLE, Presence.PARTIAL)


@dataclass(frozen=True)
class Match:
    candidate: Candidate
    presence: Presence
    message: int | None = None


def match(
    prompt: Prompt,
    own: Sequence[Candidate],
    earlier: Sequence[Candidate] = (),
    *,
    question: str | None = None,
    was_spoken: Callable[[str], bool] = lambda text: False,
) -> list[Match]:
    """A verdict for each of the turn's `own` memories, and for the `earlier` ones that are found.

    Words that the prompt holds only as the user's `question`, or as chat history that
    `was_spoken` knows, prove no load.
    """
    if prompt.size > MAX_PROMPT:
        return [Match(candidate, Presence.UNKNOWN) for candidate in own]
    if not own and not earlier:
        return []
    folded = Folded.of(*(message.text for message in prompt.messages))
    dialogue = _dialogue(prompt.messages, folded, question, was_spoken)
    search = _Search(folded, dialogue, own, earlier)
    matches = [search.verdict(candidate, prompt.complete) for candidate in own]
    carried = (search.verdict(candidate, prompt.complete) for candidate in earlier)
    return matches + [found for found in carried if found.presence in _FOUND]


def _dialogue(
    messages: list[Message], folded: Folded, question: str | None, was_spoken: Callable[[str], bool]
) -> list[Place]:
    """Where the prompt only repeats what the user or the assistant said."""
    ends = list(accumulate(len(words) + 1 for words in folded.words.split(MESSAGE_END)))
    extents = [Place(start, end - 2) for start, end in zip([0, *ends], ends, strict=False)]
    chat = [
        (message, extent)
        for message, extent in zip(messages, extents, strict=False)
        if message.role in ("user", "assistant")
    ]
    places = [extent for message, extent in chat if was_spoken(message.text)]
    asked = Folded.of(question or "").words
    if asked.strip():
        asked_in = occurrences(asked, folded)
        from_user = [p for p in asked_in if any(p.within(extent) for _, extent in chat)]
        # Only the last: an earlier copy may be a memory that was stored word for word.
        places += (from_user or asked_in)[-1:]
    return places


class _Search:
    def __init__(
        self,
        prompt: Folded,
        dialogue: list[Place],
        own: Sequence[Candidate],
        earlier: Sequence[Candidate],
    ) -> None:
        self._prompt = prompt
        self._dialogue = dialogue
        self._own = set(own)
        self._places = {candidate: self._resemblances(candidate) for candidate in (*own, *earlier)}
        self._claimants: dict[Place, list[Candidate]] = {}
        for candidate, places in self._places.items():
            for place in places:
                if place.presence in _FOUND:
                    self._claimants.setdefault(place, []).append(candidate)

    def _resemblances(self, candidate: Candidate) -> list[Place]:
        patterns = candidate.patterns
        for words in patterns.wholes:
            if places := occurrences(words, self._prompt):
                if not is_distinctive(words):
                    return [place._replace(presence=Presence.UNKNOWN) for place in places]
                if patterns.ending is not None and patterns.ending not in self._prompt.words:
                    return [place._replace(presence=Presence.PARTIAL) for place in places]
                if not all(self._in_dialogue(place) for place in places):
                    return places
                return places + self._fragments(candidate)
        return self._fragments(candidate)

    def _fragments(self, candidate: Candidate) -> list[Place]:
        main = candidate.patterns.main
        return [] if main is None else fragments(main, self._prompt)

    def verdict(self, candidate: Candidate, prompt_is_complete: bool) -> Match:
        places = self._places[candidate]
        free = [place for place in places if not self._explained(place, candidate)]
        if whole := self._uncontested(candidate, free, Presence.WHOLE):
            # Of a JSON memory too large to copy, only the beginning was looked for.
            return self._at(whole, candidate, candidate.complete)
        parts = self._parts(candidate)
        if parts and all(parts) and not any(p.presence is Presence.WHOLE for p in places):
            if is_distinctive("".join(candidate.patterns.parts)):
                return self._at(parts[0][0], candidate, candidate.complete)
        elif partial := self._uncontested(candidate, free, Presence.PARTIAL):
            return self._at(partial, candidate, True)
        # Its whole text is there, though perhaps only as part of something else.
        echoed = any(self._is_whole_text(place, candidate) for place in places)
        searchable = bool(candidate.patterns.wholes) and candidate.complete and prompt_is_complete
        if free or echoed or any(parts) or not searchable:
            return Match(candidate, Presence.UNKNOWN)
        return Match(candidate, Presence.ABSENT)

    def _parts(self, candidate: Candidate) -> list[list[Place]]:
        return [
            [p for p in occurrences(words, self._prompt) if not self._explained(p, candidate)]
            for words in candidate.patterns.parts
        ]

    def _is_whole_text(self, place: Place, candidate: Candidate) -> bool:
        return self._prompt.words[place.start : place.end + 1] in candidate.patterns.wholes

    def _in_dialogue(self, place: Place) -> bool:
        return any(place.within(said) for said in self._dialogue)

    def _explained(self, place: Place, candidate: Candidate) -> bool:
        """Whether the dialogue, or a better match with another memory, accounts for this place."""
        return self._in_dialogue(place) or any(
            place.within(claim)
            and (claim[:2] != place[:2] or (claim.presence is Presence.WHOLE and claim != place))
            and claimants != [candidate]
            for claim, claimants in self._claimants.items()
        )

    def _uncontested(
        self, candidate: Candidate, free: list[Place], presence: Presence
    ) -> Place | None:
        """A place of its own. Memories with the same words need a copy each to be told apart."""
        places = [place for place in free if place.presence is presence]
        rivals = Counter(
            rival.id
            for place in places
            for rival in self._claimants[place]
            # This turn's hit explains the words better than an earlier turn's.
            if rival in self._own or candidate not in self._own
        )
        return places[0] if places and len(places) >= len(rivals) else None

    def _at(self, place: Place, candidate: Candidate, certain: bool) -> Match:
        if not certain:
            return Match(candidate, Presence.UNKNOWN)
        message = self._prompt.words.count(MESSAGE_END, 0, place.start)
        return Match(candidate, place.presence, message)
