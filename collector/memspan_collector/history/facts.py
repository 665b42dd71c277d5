"""What one turn did with each memory. Retrieved, selected and loaded are separate facts."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from memspan.conventions import IN_PROMPT, Kind, Presence, Role, Word
from memspan_collector import formatting
from memspan_collector.history.history import History
from memspan_collector.history.memory import Memory, State, Version
from memspan_collector.history.newer import Lead, NewerMemories
from memspan_collector.history.status import Status
from memspan_collector.model import CUT_RECORDS, Mention, Operation, Position

_MOST_FIRST = {presence: place for place, presence in enumerate(Presence)}


class Evidence(Word):
    """How a claim is known."""

    REPORTED = "reported"
    OBSERVED = "observed"
    INFERRED = "inferred"


@dataclass(slots=True, eq=False)
class Fact:
    """A memory that a turn retrieved or loaded. In the yes-or-no fields, None means unknown."""

    id: str
    hits: list[tuple[Operation, Mention]] = field(repr=False)
    loads: list[Operation] = field(repr=False)
    checks: list[tuple[Operation, Mention]] = field(repr=False)
    """Each prompt that was searched for the memory's text, with the result."""
    check: tuple[Operation, Mention] | None = field(default=None, repr=False)
    """The check of the first prompt that held the most of the text."""
    presence: Presence | None = None
    retrieved: bool | None = None
    loaded: bool | None = None
    load_evidence: Evidence | None = None

    # `_add_state` sets the fields below, which depend on whether the memory was loaded.
    memory: Memory = field(init=False, repr=False)
    moment: Operation = field(init=False, repr=False)
    """The operation that loaded the memory, or else the last search that returned it."""
    then: State = field(init=False, repr=False)
    """The memory's state at `moment`."""
    version: Version | None = field(init=False, repr=False)
    content: Any = field(init=False)
    """The text that the turn had, which may have changed since."""
    status: Status | None = field(init=False)
    _newer: NewerMemories = field(init=False, repr=False)

    @property
    def use(self) -> Fact:
        """The public API reads `retrieved`, `loaded` and the like from `fact.use`."""
        return self

    @property
    def name(self) -> str:
        return formatting.quote(self.content, self.id)

    @property
    def hit(self) -> Mention | None:
        """The best-ranked hit. A hit with a score is preferred to any hit without one."""
        hits = (mention for _, mention in self.hits)
        return min(hits, key=lambda hit: (hit.score is None, hit.rank or 0), default=None)

    @property
    def is_tool_result(self) -> bool:
        return bool(self.hits) and all(search.is_from_tool_call for search, _ in self.hits)

    @property
    def selected(self) -> bool | None:
        choices = {mention.selected for _, mention in self.hits}
        return True if True in choices else False if choices == {False} else None

    @property
    def drop_reason(self) -> str | None:
        reasons = (mention.drop_reason for _, mention in self.hits if mention.drop_reason)
        return None if self.selected else next(reasons, None)

    @property
    def leads(self) -> list[Lead]:
        """The `newer` memories, each with its text as it was then."""
        return self._newer.of(self.memory, self.moment)

    @property
    def newer(self) -> list[str]:
        """The ids of up to three later memories about the same thing, best first."""
        return [lead.id for lead in self.leads]

    @property
    def historical(self) -> bool:
        return bool(self.loads) and all(load.historical for load in self.loads)

    @property
    def status_now(self) -> Status | None:
        return self.memory.state.status_at(time.time_ns())

    @property
    def text_changed_since(self) -> bool:
        mine, latest = self.version, self.memory.state.version
        return mine is not None and latest is not None and mine.fingerprint != latest.fingerprint

    @property
    def is_old_version(self) -> bool:
        """Whether the text had already been replaced when the turn used it."""
        return self.is_older_than(self.then.version)

    def found_by(self, search: Operation) -> Fact:
        """Return a copy whose rank, score and selection are those of this one search."""
        narrowed = copy.copy(self)
        narrowed.hits = [(op, hit) for op, hit in self.hits if op is search]
        return narrowed

    def state_at(self, op: Operation) -> tuple[State, Status | None]:
        """Return the state and status as of `op`. Expiry is still judged at `moment`."""
        if op is self.moment:
            return self.then, self.status
        state = self.memory.at(op.position)
        return state, state.status_at(self.moment.ended)

    def is_older_than(self, current: Version | None) -> bool:
        mine = self.version
        if mine is None or current is None:
            return False
        return mine.fingerprint != current.fingerprint and mine.number < current.number


def without_feedback(operations: Sequence[Operation]) -> list[Operation]:
    """Feedback comes at any time and by any clock, so it says nothing of when a turn ran."""
    return [op for op in operations if op.kind is not Kind.FEEDBACK]


def missing_spans(operations: Sequence[Operation]) -> int | None:
    """Count a turn's lost spans. Return None if the end span, which has the total, is lost."""
    # Use the last end span: an inferred turn gets another each time a model call continues it.
    for place in range(len(operations) - 1, -1, -1):
        if (end := operations[place]).kind is Kind.TURN:
            # The end span's total has no feedback from other processes.
            arrived = sum(
                op.kind is not Kind.FEEDBACK or op.process == end.process
                for op in operations[:place]
            )
            return None if end.turn_spans is None else max(end.turn_spans - arrived, 0)
    return None


def is_whole(operations: Sequence[Operation]) -> bool:
    """Return whether a turn is fully recorded, so that an absent operation did not happen."""
    return missing_spans(operations) == 0 and not any(
        op.kind is Kind.GAP or (op.gaps and CUT_RECORDS in op.gaps) for op in operations
    )


def facts_of(operations: Sequence[Operation], history: History) -> list[Fact]:
    """List a turn's hits, search by search, and then its other loads. `operations` are sorted."""
    found: dict[str, Fact] = {}
    done = [op for op in operations if op.error is None]
    searches, loads, prompts = (
        [op for op in done if op.kind is kind] for kind in (Kind.RETRIEVE, Kind.LOAD, Kind.PROMPT)
    )
    for op in (*searches, *loads, *prompts):
        for mention in op.mentions:
            if mention.id not in found:
                found[mention.id] = Fact(mention.id, [], [], [])
    for op in searches:
        for mention in op.mentions:
            found[mention.id].hits.append((op, mention))
    for op in loads:
        for mention in op.mentions:
            found[mention.id].loads.append(op)
    for op in prompts:
        for mention in op.having(Role.CHECKED):
            fact = found[mention.id]
            fact.checks.append((op, mention))
            if fact.check is None or _holds_more(mention.presence, fact.presence):
                fact.check, fact.presence = (op, mention), mention.presence
    if found:
        _decide_loaded(found.values(), operations, loads)
    facts = [fact for fact in found.values() if fact.hits or fact.loads or fact.loaded]
    if facts:
        end = without_feedback(operations)[-1].position
        # The ids alone: a reference to the facts would be a cycle, which is slow to free.
        newer = NewerMemories(history, set(found))
        for fact in facts:
            _add_state(fact, history.memory(fact.id), end)
            fact._newer = newer
    return facts


def _holds_more(one: Presence | None, other: Presence | None) -> bool:
    return _MOST_FIRST[one or Presence.UNKNOWN] < _MOST_FIRST[other or Presence.UNKNOWN]


def _decide_loaded(
    found: Iterable[Fact], operations: Sequence[Operation], loads: list[Operation]
) -> None:
    whole = is_whole(operations)
    all_loads_known = whole and bool(loads) and not any(load.gaps for load in loads)
    lost_spans = not whole and (
        missing_spans(operations) or any(op.kind is Kind.GAP for op in operations)
    )
    absent, observed = Presence.ABSENT, Evidence.OBSERVED  # an enum is slow to look up
    for fact in found:
        fact.retrieved = True if fact.hits else False if whole else None
        if fact.checks and fact.is_tool_result:
            # The hit was read out of the prompt, so it is there even if too short to match.
            fact.presence = Presence.WHOLE
        if fact.presence in IN_PROMPT:
            fact.loaded, fact.load_evidence = True, observed
        elif (
            fact.presence is absent and not lost_spans and not (fact.loads and _loaded_later(fact))
        ):
            fact.loaded, fact.load_evidence = False, observed
        elif fact.loads:
            fact.loaded, fact.load_evidence = True, Evidence.REPORTED
        elif all_loads_known:
            fact.loaded, fact.load_evidence = False, Evidence.REPORTED


def _loaded_later(fact: Fact) -> bool:
    """Return whether the memory was fetched and loaded again after the last captured prompt."""
    last_prompt = fact.checks[-1][0].position
    fetched = any(search.position > last_prompt for search, _ in fact.hits)
    return fetched and any(load.position > last_prompt for load in fact.loads)


def _add_state(fact: Fact, memory: Memory, end: Position) -> None:
    hits, check = fact.hits, fact.check
    if fact.loads:
        moment = fact.loads[0]
    elif check is not None and (fact.presence in IN_PROMPT or not hits):
        moment = check[0]
    else:
        moment = hits[-1][0]
    at = moment.position
    then = memory.at(at)
    if len(hits) == 1:
        seen: Mention | None = hits[0][1]
    else:
        seen = next((hit for op, hit in reversed(hits) if op.position <= at), fact.hit)
    # The prompt may hold another version than the search returned.
    if fact.loaded and check and (seen is None or check[1].fingerprint != seen.fingerprint):
        seen = check[1]
    version = then.version
    if seen and seen.fingerprint and (version is None or version.fingerprint != seen.fingerprint):
        version = memory.version_with(seen.fingerprint, end)
    content = seen.content if seen and seen.content is not None else version and version.content
    fact.memory, fact.moment, fact.then = memory, moment, then
    fact.version, fact.content, fact.status = version, content, then.status_at(moment.ended)


def how_known(fact: Fact) -> str:
    """Describe the evidence that a memory was loaded or was not, or say why there is none."""
    if fact.load_evidence is Evidence.OBSERVED and fact.check is not None:
        prompt, check = fact.check
        if not fact.loaded:
            return (
                "reported as loaded, but not in the prompt" if fact.loads else "not in the prompt"
            )
        seen = "cut short in" if fact.presence is Presence.PARTIAL else "seen in"
        return f"{seen} {_place_in_prompt(prompt, check.message)}"
    if fact.load_evidence is Evidence.REPORTED:
        if not fact.loaded:
            return "not among the app's reported loads"
        return "reported by the app, as history" if fact.historical else "reported by the app"
    if fact.presence is Presence.UNKNOWN:
        return gap_in_prompt(fact) or "too short or ambiguous to tell from the prompt"
    return "no load or prompt on record"


def gap_in_prompt(fact: Fact) -> str | None:
    """Return what is missing from the record of a prompt that was searched for the memory."""
    return next((prompt.gaps[0] for prompt, _ in fact.checks if prompt.gaps), None)


def _place_in_prompt(prompt: Operation, index: int | None) -> str:
    if index is None:
        return "the prompt"
    messages = prompt.messages or []
    role = f" ({messages[index].role})" if index < len(messages) else ""
    return f"prompt message {index + 1}{role}"
