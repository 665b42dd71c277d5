"""Follows one memory from the store to a turn's prompt, to see how far it got."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from memspan.conventions import Kind, Presence
from memspan_collector import formatting
from memspan_collector.diagnosis import search_causes
from memspan_collector.diagnosis.expectation import all_text
from memspan_collector.diagnosis.matching import FactMatcher
from memspan_collector.diagnosis.stages import Diagnosis, Stage
from memspan_collector.history import lost_extractions, queued_writes, search_misses
from memspan_collector.history.activity_index import Topic
from memspan_collector.history.counts import Count
from memspan_collector.history.facts import Fact, gap_in_prompt
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Change, Memory, State, Version
from memspan_collector.history.scene import Scene
from memspan_collector.history.source import Lookup
from memspan_collector.history.status import is_retired
from memspan_collector.model import Operation
from memspan_collector.rules import clock_skew, ownership
from memspan_collector.rules.overwrites import lost_update


class MemoryFollower:
    def __init__(
        self,
        scene: Scene,
        inquiry: Inquiry,
        lookup: Lookup,
        matcher: FactMatcher | None,
        candidates: Sequence[Memory],
    ) -> None:
        """`candidates` are the memories of this user that may hold what was expected."""
        self._lookup, self._candidates = lookup, candidates
        self._scene, self._inquiry, self._matcher = scene, inquiry, matcher
        self._history = inquiry.history
        self._facts = {fact.id: fact for fact in scene.facts}
        self._searches = scene.of_kind(Kind.RETRIEVE)
        # The last point at which the turn could have picked the fact up.
        replies = scene.of_kind(Kind.PROMPT, Kind.ANSWER)
        self._moment = (self._searches or replies or [scene.last])[-1]
        self._this_moment = "this turn's search" if self._searches else "this turn's prompt"

    def follow(self, memory: Memory, holding: Collection[Version]) -> Diagnosis:
        """Diagnose the memory. `holding` has its versions with the fact, oldest first."""
        fact = self._facts.get(memory.id)
        if (
            fact is None
            and queued_writes.is_placeholder(memory)
            and (ended := self._outcome_of_queued(memory))
        ):
            return ended
        if fact is not None and (fact.version is None or fact.version in holding):
            return self._in_the_turn(fact)
        stage, message = self._allowing_for_clocks(memory, list(holding), fact)
        return Diagnosis(stage, message, [memory.id])

    def follow_if_it_fits(self, memory: Memory) -> tuple[float, Diagnosis] | None:
        """Return the best fit and the diagnosis, if any version holds the expected fact."""
        assert self._matcher is not None
        fits = {version: self._matcher.fit(version.content) for version in memory.versions}
        holding = [version for version, fit in fits.items() if fit]
        return (max(fits.values()), self.follow(memory, holding)) if holding else None

    def _outcome_of_queued(self, placeholder: Memory) -> Diagnosis | None:
        """Diagnose queued text by the memory that the provider extracted from it, if any."""
        if self._matcher is None:
            return None
        owner, sent = placeholder.state.owner, placeholder.versions[-1].operation
        for memory, diagnosis in self._extracted:
            if is_retired(memory.status_during(sent)):
                continue  # the user stated the fact again after this memory was retired
            if (
                memory.state.owner == owner
                if owner
                else not _other_users(memory, self._scene, self._lookup)
            ):
                return diagnosis
        if self._matcher.fit(" ".join(queued_writes.statements(placeholder.state.content))):
            return None
        message = f"No recorded memory holds {formatting.quote(self._matcher.expected.text)}."
        return Diagnosis(Stage.NEVER_STORED, f"{message} It was only asked: {placeholder.named()}.")

    @cached_property
    def _extracted(self) -> list[tuple[Memory, Diagnosis]]:
        """The memories that hold the expected fact, best first, and how far each got."""
        results = []
        for memory in self._candidates:
            if queued_writes.is_placeholder(memory):
                continue
            if found := self.follow_if_it_fits(memory):
                results.append((found[0], memory, found[1]))
        results.sort(
            key=lambda result: (result[0], list(Stage).index(result[2].stage)), reverse=True
        )
        return [result[1:] for result in results]

    def _in_the_turn(self, fact: Fact) -> Diagnosis:
        if fact.loaded and (
            fact.presence is not Presence.PARTIAL or self._survived_truncation(fact)
        ):
            return self._loaded(fact)
        rank = fact.hit and fact.hit.rank
        got = f"{fact.name} was " + ("retrieved" if fact.hit else "known to this turn")
        got += f" at rank {rank}" if rank else ""
        instead = formatting.listing([other.name for other in self._scene.loaded])
        instead = f" The prompt had {instead}." if instead else ""
        if fact.loaded:
            stage, message = Stage.TRUNCATED, f"Only part of {fact.name} reached the prompt."
        elif fact.loads:
            stage = Stage.NOT_LOADED
            message = f"The app reported loading {fact.name}, but it is not in the prompt."
        elif is_retired(fact.status) and (fact.loaded is False or fact.selected is False):
            stage, message = (
                Stage.RETIRED,
                f"{got} and left out: {self._retirement(fact.then, fact.status)}.",
            )
        elif fact.selected is False:
            reason = f" ({fact.drop_reason})" if fact.drop_reason else ""
            stage, message = Stage.NOT_SELECTED, f"{got}, but the app dropped it{reason}.{instead}"
        elif fact.loaded is False:
            stage, message = Stage.NOT_LOADED, f"{got}, but did not reach the prompt.{instead}"
        elif self._scene.turn is None:
            stage = Stage.UNKNOWN
            message = f"{got} by {search_misses.named(self._moment)}. No model call used the hits."
        else:
            stage = Stage.UNKNOWN
            message = f"{got}, but the recording does not show whether it reached the prompt"
            if gap := gap_in_prompt(fact):
                message += f": {gap}. Call load() with what you use."
            elif fact.presence is Presence.UNKNOWN:
                message += ". Its text is too short or ambiguous to find there; call load() with "
                message += "what you use."
            else:
                message += ". No prompt was captured; pass it to turn.prompt(), or call load()."
        return Diagnosis(stage, message, [fact.id])

    def _survived_truncation(self, fact: Fact) -> bool:
        """Return whether the expected words are in the part that did reach the prompt."""
        if self._matcher is None or fact.check is None:
            return False
        prompt, check = fact.check
        if prompt.messages is None or check.message is None:
            return False
        text = prompt.messages[check.message].text.replace(self._scene.question or "\0", "")
        stated = self._matcher.expected.found_in(all_text(fact.content))
        return bool(stated) and stated <= self._matcher.expected.found_in(text)

    def _loaded(self, fact: Fact) -> Diagnosis:
        opposed = set(
            self._inquiry.ancestry.objections(fact.id, fact.moment.position, fact.moment.ended)
        )
        others = [other for other in self._scene.loaded if other is not fact]
        for other in others:
            correction = self._inquiry.corrections.of(other.memory, other.moment)
            is_corrected = correction and correction.memory is fact.memory
            differs = self._matcher and self._matcher.gives_another_value(other.content)
            if other.then.superseded_by == fact.id or is_corrected or differs:
                opposed.add(other.id)
        others.sort(key=lambda other: other.id not in opposed)
        message = f"{fact.name} reached the prompt, so memory did its job."
        if is_retired(fact.status):
            message = f"{fact.name} reached the prompt, although it was {fact.status}."
        elif holder := ownership.leaked_from(fact, self._scene, self._inquiry):
            message = f"{fact.name} reached the prompt, although it seems to be {holder}'s."
        if against := [other.name for other in others if other.id in opposed]:
            message += f" But the prompt also said otherwise: {formatting.listing(against)}."
        elif others:
            message += f" It competed with {formatting.listing([other.name for other in others])}."
        competitors = [other.id for other in others]
        return Diagnosis(Stage.LOADED, message, [fact.id, *competitors], competitors)

    def _allowing_for_clocks(
        self, memory: Memory, versions: list[Version], stale: Fact | None
    ) -> tuple[Stage, str]:
        """Diagnose the memory on both sides of each nearby change by another host."""
        moment, clocks = self._moment, self._inquiry.clocks
        stage, message = self._before_the_turn(memory, versions, stale, moment)
        near = (event.operation for event in memory.events_near(moment, clocks.tolerance))
        for change in sorted(near, key=lambda op: abs(op.ended - moment.ended)):
            stamped_first = change.position <= moment.position
            if (came_first := clocks.came_first(change, moment)) is stamped_first:
                continue
            swapped = replace(moment, ended=change.ended + (-1 if stamped_first else 1))
            other = self._before_the_turn(memory, versions, stale, swapped)
            if came_first is not None:
                stage, message = other
            elif other[0] is not stage:
                doubt = clock_skew.doubt(change, moment)
                return stage, f"{message} {doubt} In the other order: {other[1]}"
        return stage, message

    def _before_the_turn(
        self, memory: Memory, versions: list[Version], stale: Fact | None, moment: Operation
    ) -> tuple[Stage, str]:
        state = memory.at(moment.position)
        name = formatting.quote(versions[-1].content if versions else None, memory.id)
        if state.version in versions:
            name = memory.named(moment)
        elif versions and versions[0].operation.position < moment.position:
            how = self._by_an_outdated_write(memory, versions[-1])
            return Stage.RETIRED, f"{name} had been overwritten with {memory.named(moment)}.{how}"
        elif failure := self._failure_before(memory):
            attempt = next(m.content for m in failure.mentions if m.id == memory.id)
            return Stage.WRITE_FAILED, failed_write(attempt, failure, memory.id)
        elif versions:
            first = versions[0]
            state = memory.at(first.operation.position)
            if (state.written_at or 0) > moment.ended or first.number > 1:
                when = formatting.local_time(state.written_at or first.operation.ended)
                return (
                    Stage.STORED_LATER,
                    f"{name} was stored only after {self._this_moment}, at {when}.",
                )
            if state.written_at is None:
                return (
                    Stage.UNKNOWN,
                    f"{name} was first seen after this turn, and may not have existed yet.",
                )
            state = State(owner=state.owner, scope=state.scope, store=state.store)
        elif not memory.events:
            return Stage.UNKNOWN, f"Other operations name {memory.id}, but none describes it."
        write = state.version.operation if state.pending and state.version else None
        in_queue = write if write is not None and queued_writes.is_queued(write) else None
        if state.pending and in_queue is None:
            if memory.state.pending:
                return Stage.WRITE_FAILED, f"{name} was accepted as pending, and never confirmed."
            return Stage.STORED_LATER, f"{name} was still pending at {self._this_moment}."
        if mismatch := self._scope_mismatch(memory, state):
            held = "was queued" if in_queue else "is stored"
            return Stage.OTHER_SCOPE, f"{name} {held}, but {mismatch}."
        if is_retired(status := state.status_at(moment.ended)):
            return Stage.RETIRED, f"{name} was no longer in use: {self._retirement(state, status)}."
        if stale is not None:
            return (
                Stage.NOT_RETRIEVED,
                f"The search returned {stale.name}, an old version of {name}.",
            )
        if wipe := self._wipe_since(memory, state):
            message = (
                f"{name} went when {wipe.method or 'a deletion'} removed every memory of "
                f"{wipe.owner}, at {formatting.local_time(wipe.ended)}."
            )
            came_first = self._inquiry.clocks.came_first(wipe, self._moment)
            if came_first is None:
                return Stage.RETIRED, f"{message} {clock_skew.doubt(wipe, self._moment)}"
            if came_first:
                return Stage.RETIRED, message
        if in_queue is not None:
            return Stage.UNKNOWN, (
                f"{name} was queued {queued_writes.wait(in_queue, moment)} before "
                f"{self._this_moment}, and {in_queue.provider or 'the provider'} has not said what "
                "it made of it. It may have been still waiting, left out, reworded, or not found."
            )
        if removal := search_causes.removed_by_a_reset(memory, moment, self._inquiry):
            return Stage.RETIRED, f"{name} {removal}."
        return self._not_retrieved(memory, name)

    def _wipe_since(self, memory: Memory, state: State) -> Operation | None:
        """Return a bulk deletion of the owner's memories since this memory was last seen."""
        if state.version is None or state.owner is None:
            return None
        write, moment = state.version.operation, self._moment
        wipes = self._inquiry.activity.operations(
            Topic.WIPED, state.owner, write.provider, until=moment.ended
        )
        if (wipe := next((op for op in wipes if op.position < moment.position), None)) is None:
            return None
        seen = self._lookup.appearances(memory.id)
        latest = max((turn for turn in seen if turn.retrieved), key=lambda t: t.ended, default=None)
        scenes = self._inquiry.load([latest.scene] if latest else [])
        uses = (use for scene in scenes for use in scene.facts if use.id == memory.id)
        last_seen = max([write.position, *(op.position for use in uses for op, _ in use.hits)])
        return wipe if last_seen < wipe.position else None

    def _not_retrieved(self, memory: Memory, name: str) -> tuple[Stage, str]:
        if self._scene.turn and not self._scene.whole:
            return Stage.UNKNOWN, f"{name} was stored, but this turn's record is incomplete."
        if not self._searches:
            if not self._lookup.totals()[Count.ANSWERED_SEARCHES]:
                return Stage.UNKNOWN, f"{name} was stored, but no search is recorded in any turn."
            return Stage.NOT_RETRIEVED, f"{name} was stored, but this turn made no search."
        search = self._searches[-1]
        if search.failed:
            failure = f"{search_misses.named(search)} failed ({search.failure})"
            return Stage.NOT_RETRIEVED, f"{name} was stored, but {failure}."
        cause = search_causes.missed(search, memory, self._scene.user, self._inquiry)
        return Stage.NOT_RETRIEVED, f"{name} was stored, but {cause}"

    def _by_an_outdated_write(self, memory: Memory, version: Version) -> str:
        """Return a further sentence if the version was replaced by a lost update."""
        keys = [later.operation.scene for later in memory.versions[version.number :][:1]]
        for scene in self._inquiry.load(keys):
            if any(memory.id in s.memories for s in lost_update.check(scene, self._inquiry)):
                return " That write was made from an outdated read."
        return ""

    def _failure_before(self, memory: Memory) -> Operation | None:
        if self._matcher is not None:
            return None  # a failed write is then found by its own text
        failures = (e for e in reversed(memory.events) if e.change is Change.FAILED)
        return next((e.operation for e in failures if e.position < self._moment.position), None)

    def _retirement(self, state: State, status: str | None) -> str:
        if state.superseded_by is None:
            return f"it was {status}"
        successor = self._history.memory(state.superseded_by)
        return f"it had been replaced by {successor.named(self._moment)}"

    def _scope_mismatch(self, memory: Memory, state: State) -> str | None:
        asked = [search.owner for search in self._searches]
        if state.owner is not None and state.scope != "shared":
            if asked and None not in asked and state.owner not in asked:
                others = formatting.listing(sorted(map(str, set(asked))))
                return f"its owner is {state.owner}, and the search asked for {others}"
            if state.owner not in asked and belongs_to_another_user(
                memory, self._scene, self._lookup
            ):
                return f"it belongs to {state.owner}, and this is a turn of {self._scene.user}"
        if _is_of_one_session(memory) and (
            other_users := _other_users(memory, self._scene, self._lookup)
        ):
            return f"it is from a session with {formatting.listing(other_users)}"
        # A search that names a namespace sees only the ids under it.
        spaces = [
            s.store for s in self._searches if s.store and s.provider == state.store != s.store
        ]
        inside = any(memory.id.startswith(f"{space}/") for space in spaces)
        if spaces and len(spaces) == len(self._searches) and not inside:
            return f"it is in {memory.id.rpartition('/')[0]}, and the search looked in {spaces[-1]}"
        return search_causes.filtered_out(self._searches, state)


def belongs_to_another_user(memory: Memory, scene: Scene, lookup: Lookup) -> bool:
    user, state = scene.user, memory.state
    if user is None or user in memory.writers or state.owner == user or state.is_for_everyone:
        return False
    if any(fact.id == memory.id for fact in scene.facts):
        return False
    if _is_of_one_session(memory) and _other_users(memory, scene, lookup):
        return True
    return bool(memory.writers or (state.owner is not None and lookup.users_among([state.owner])))


def _other_users(memory: Memory, scene: Scene, lookup: Lookup) -> list[str]:
    """Return the users whose turns wrote or saw the memory, unless this turn's user did."""
    users = {turn.user for turn in lookup.appearances(memory.id)}
    users.update(memory.writers)
    if scene.user is None or scene.user in users:
        return []
    return sorted(filter(None, users))


def _is_of_one_session(memory: Memory) -> bool:
    state = memory.state
    return state.owner is None and (
        state.scope == "session" or queued_writes.is_placeholder(memory)
    )


def failed_write(content: Any, op: Operation, id_: str | None = None) -> str:
    when = formatting.local_time(op.ended)
    if cause := lost_extractions.cause(op):
        lost = formatting.quote(content, id_)
        return f"The add at {when} raised no error, but lost {lost}: {cause}."
    return f"The write of {formatting.quote(content, id_)} failed at {when} ({op.failure})."
