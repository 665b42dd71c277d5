"""What came into a prompt and what went from it, since the turn before or the call before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from memspan.conventions import Presence, Word
from memspan_collector import formatting
from memspan_collector.errors import NotFound
from memspan_collector.history import chat_history, claims
from memspan_collector.history.chat_history import PromptText, SessionHistory
from memspan_collector.history.facts import Fact
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import Slice
from memspan_collector.history.source import EarlierTurn, Lookup
from memspan_collector.model import IN_TURN, TurnSummary
from memspan_collector.queries import highlights
from memspan_collector.queries.prompt_parts import (
    CallContext,
    Part,
    PartKind,
    PromptSplitter,
    answering_number,
)

_HISTORY = frozenset([PartKind.SUMMARY, PartKind.HISTORY])
_CONVERSATION = _HISTORY | {PartKind.STEPS, PartKind.TOOL_RESULTS}


class Loss(Word):
    """How a prompt came to have less of the conversation than an earlier prompt had."""

    SUMMARIZED = "summarized"
    TRIMMED = "trimmed"
    RESULTS_DROPPED = "tool_results_dropped"


@dataclass(frozen=True)
class Changes:
    """The difference between two prompts. It lists nothing as gone that may only be unrecorded."""

    before: CallContext
    after: CallContext
    went: list[Part]

    @cached_property
    def came(self) -> list[Part]:
        had = {fact.id for fact in self.before.memories}
        memories = [_memory(fact) for fact in self.after.memories if fact.id not in had]
        return memories + _missing(self.after.parts, self.before)

    @cached_property
    def summary(self) -> str | None:
        """The summary that the later prompt has and the earlier one did not."""
        texts = (part.text for part in self.came if part.kind is PartKind.SUMMARY)
        return max(texts, key=len, default=None)

    @cached_property
    def lost(self) -> list[Part]:
        """The parts of the conversation that went, and the memories that went with them."""
        lost = [part for part in self.went if part.kind in _CONVERSATION]
        if not (kinds := {part.kind for part in lost}):
            return []
        # The earlier prompt's question is history by now, with whatever was attached to it.
        asked = {part.text for part in self.before.parts if part.kind is PartKind.QUESTION}
        if any(part.text.strip() in asked for part in lost):
            kinds.add(PartKind.OTHER)
        carried = {part.fact.id for part in self.before.parts if part.fact and part.within in kinds}
        return [part for part in self.went if part.fact and part.fact.id in carried] + lost

    @property
    def loss(self) -> Loss | None:
        kinds = {part.kind for part in self.lost}
        if kinds and self.summary is not None:
            return Loss.SUMMARIZED
        if kinds & _HISTORY:
            return Loss.TRIMMED
        return Loss.RESULTS_DROPPED if PartKind.TOOL_RESULTS in kinds else None

    def is_left_out(self, part: Part) -> bool:
        """Return whether the user stated this, and the new summary has none of its words."""
        if self.summary is None or part.said is None or part.said.role != "user":
            return False
        stated = [s for s in claims.sentences(part.text) if not s.endswith(("?", "？"))]
        stems = claims.claim(" ".join(stated)).stems
        return len(stems) > 1 and not stems & self._summary_stems

    @cached_property
    def _summary_stems(self) -> frozenset[str]:
        return claims.read_claim(self.summary or "").stems


class TurnContext:
    """The prompts of one turn. Each is split and compared only when it is asked for."""

    def __init__(
        self,
        scene: Scene,
        inquiry: Inquiry,
        lookup: Lookup,
        last: TurnContext | None = None,
        previous: EarlierTurn | None = None,
    ) -> None:
        """`last` is reused if it turns out to be `previous`, the session's turn just before."""
        assert scene.turn is not None
        self.turn: TurnSummary = scene.turn
        self.session: SessionHistory = SessionHistory(scene, inquiry, lookup)
        if last and previous and previous.turn.id == last.turn.id:
            self.session.continue_from(last.session, previous)
        self._inquiry, self._lookup, self._last = inquiry, lookup, last
        self._prompts = highlights.prompts(scene)
        self._splitter = PromptSplitter(self.session)

    @cached_property
    def calls(self) -> list[CallContext]:
        return [self._splitter.call(n, prompt) for n, prompt in enumerate(self._prompts, 1)]

    @cached_property
    def answering(self) -> CallContext | None:
        """The call that gave the answer. None if no prompt is on record."""
        number = answering_number(self.session)
        return None if number is None else self._splitter.call(number, self._prompts[number - 1])

    def call(self, number: int | None) -> CallContext | None:
        """Return the call with this number, from 1, or for None the call that gave the answer."""
        if number is not None and not 1 <= number <= len(self._prompts):
            known = formatting.count(len(self._prompts), "model call")
            raise NotFound(f"The turn has no call {number}; it has {known} on record.")
        return self.answering if number is None else self.calls[number - 1]

    @cached_property
    def previous(self) -> TurnContext | None:
        """The latest earlier turn of the conversation that has a prompt on record."""
        for turn in self.session.earlier_turns():
            if self._last and self._last.turn.id == turn.id:
                return self._last if self._last.answering else self._last.previous
            if (scene := self.session.load(turn)) and chat_history.answering_prompt(scene):
                return TurnContext(scene, self._inquiry, self._lookup)
        return None

    def conversation(self, limit: int) -> Slice[TurnContext]:
        """Return this turn and the latest of the turns that it continues, oldest first."""
        turns = list(self.session.turns)
        scenes = self.session.load_all(turns[-limit:])
        contexts = turn_contexts(scenes, self._inquiry, self._lookup)
        return Slice(contexts, max(len(turns) - limit, 0), len(turns))

    def since_turn_before(self, call: CallContext | None) -> Changes | None:
        """Compare a call with the one that answered the turn before. A side call has no match."""
        if call is None or call.side_call or not self.previous or not self.previous.answering:
            return None
        before, earlier_turn = self.previous.answering, self.previous.turn.id
        # An app that sends no history starts afresh in every turn, and has not trimmed any.
        has_history = not _HISTORY.isdisjoint([*before.sizes, *call.sizes])
        skipped = (PartKind.QUESTION, *(() if has_history else _CONVERSATION))
        went = _missing((part for part in before.parts if part.kind not in skipped), call)
        changes = _changes(before, call, went)
        # Trimming takes the oldest first. If only the last exchange is missing, the app may have
        # reworded it, or never added it because the turn failed.
        is_summary_alone = _HISTORY.intersection(call.sizes) == {PartKind.SUMMARY}
        if changes.summary or changes.loss is Loss.TRIMMED or is_summary_alone:
            exchange = (said for said in self.session.messages if said.turn.id == earlier_turn)
            last = _missing((Part(PartKind.HISTORY, m.text, said=m) for m in exchange), call)
            if any(part.said and part.said.role == "user" for part in last):
                return _changes(before, call, went + last)
        return changes

    @cached_property
    def since_call_before(self) -> dict[int, Changes]:
        """Compare each call, by number, with the same agent's last call in this turn."""
        latest: dict[str | None, CallContext] = {}
        found = {}
        for call in self.calls:
            agent = chat_history.instructions(call.prompt.messages)
            if call.side_call is None and PartKind.QUESTION in call.sizes:
                if before := latest.get(agent):
                    only_grew = call.parts[: len(before.parts)] == before.parts
                    went = [] if only_grew else _missing(before.parts, call)
                    found[call.number] = _changes(before, call, went)
                latest[agent] = call
        return found


def turn_contexts(scenes: Sequence[Scene], inquiry: Inquiry, lookup: Lookup) -> list[TurnContext]:
    """Return the contexts of a run of turns, oldest first. Each builds on the one before."""
    contexts: list[TurnContext] = []
    newest = scenes[-1].turn if len(scenes) > 1 else None
    earlier = lookup.session_before(newest, len(scenes))[1] if newest and newest.session else []
    following = [*(each.turn for each in earlier[1:]), newest]
    before = {
        IN_TURN + turn.id: each
        for each, turn in zip(earlier, following, strict=False)
        if turn and each.turn.started < turn.started
    }
    for scene in scenes:
        last = contexts[-1] if contexts else None
        contexts.append(TurnContext(scene, inquiry, lookup, last, before.get(scene.key)))
    return contexts


def _changes(before: CallContext, after: CallContext, went: list[Part]) -> Changes:
    gone = [_memory(fact) for fact in before.memories if _lacks(after, fact)]
    return Changes(before, after, gone + ([] if after.unknown else went))


def _memory(fact: Fact) -> Part:
    return Part(PartKind.MEMORIES, "" if fact.content is None else claims.plain(fact.content), fact)


def _lacks(call: CallContext, fact: Fact) -> bool:
    """Return whether a memory is known not to be in the call's prompt."""
    for check in call.prompt.mentions:
        if check.id == fact.id:
            return check.presence is Presence.ABSENT
    if call.unknown or fact.content is None:
        return False
    return not PromptText(call.prompt.messages or []).holds(claims.plain(fact.content))


def _missing(parts: Iterable[Part], call: CallContext) -> list[Part]:
    """Return the parts, other than memories, that the recorded prompt of `call` does not have."""
    if call.prompt.messages is None:
        return []
    present = Counter(part.text for part in _pieces(call.parts))
    text, missing = PromptText(call.prompt.messages), []
    # Newest first: of two equal messages, trimming takes the older.
    for part in reversed(list(_pieces(parts))):
        if present[part.text]:
            present[part.text] -= 1
        elif part.text in present or not text.holds(part.text):
            missing.append(part)
    return missing[::-1]


def _pieces(parts: Iterable[Part]) -> Iterator[Part]:
    """Yield the units that are compared: a message, or one line of system text or a template."""
    for part in parts:
        if part.kind in (PartKind.SYSTEM, PartKind.OTHER):
            lines = (line.strip() for line in part.text.splitlines())
            yield from (Part(part.kind, line) for line in lines if any(map(str.isalpha, line)))
        elif part.kind is not PartKind.MEMORIES and (words := part.text.strip()):
            yield part if words is part.text else part._replace(text=words)
