"""Names the point at which an expected fact fell out on its way to the prompt."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from memspan.conventions import Role
from memspan_collector import formatting
from memspan_collector.diagnosis.candidates import Candidates
from memspan_collector.diagnosis.follow_memory import MemoryFollower, failed_write
from memspan_collector.diagnosis.matching import NO_MATCH, SURE, FactMatcher
from memspan_collector.diagnosis.not_found import not_found
from memspan_collector.diagnosis.stages import Diagnosis, Stage
from memspan_collector.diagnosis.why_in_prompt import PromptSearch
from memspan_collector.history import prompt_tokens
from memspan_collector.history.activity_index import Topic
from memspan_collector.history.chat_history import SessionHistory, answering_prompt
from memspan_collector.history.counts import Count
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.history.source import Lookup
from memspan_collector.rules.judge import Judge
from memspan_collector.rules.prompts import question_missing

_FAILURES_READ = 100
_SHOWN_TO_THE_JUDGE = 8
_STAGE_ORDER = list(Stage)


class _Holder(NamedTuple):
    """A memory, or a failed write, that holds the fact."""

    is_own: bool
    is_transcript: bool
    score: float
    diagnosis: Diagnosis

    def preference(self) -> tuple[object, ...]:
        """The user's own come first, then loaded ones, then facts, then those that got furthest."""
        stage = self.diagnosis.stage
        progress = _STAGE_ORDER.index(stage)
        return self.is_own, stage is Stage.LOADED, not self.is_transcript, progress, self.score


def why_memory(id_: str, scene: Scene, inquiry: Inquiry, lookup: Lookup) -> Diagnosis:
    memory = inquiry.history.memory(id_)
    found = MemoryFollower(scene, inquiry, lookup, None, ()).follow(memory, memory.versions)
    return _allowing_for_a_cut(found, scene)


def why_text(
    text: str,
    scene: Scene,
    inquiry: Inquiry,
    lookup: Lookup,
    judge: Judge | None = None,
    *,
    thorough: bool = False,
) -> Diagnosis:
    candidates = Candidates(text, scene, inquiry, lookup, thorough=thorough)
    found = _diagnose(scene, inquiry, lookup, candidates)
    if judge and (found.guess or not found.memories) and _ask(judge, scene, candidates):
        found = _diagnose(scene, inquiry, lookup, candidates)
        found = replace(
            found, message=f"{found.message} {judge.model} judged the closest memories."
        )
    return _allowing_for_a_cut(_with_other_values(found, scene, candidates.matcher), scene)


def _diagnose(scene: Scene, inquiry: Inquiry, lookup: Lookup, candidates: Candidates) -> Diagnosis:
    """Look for the fact in the prompt. If it is missing, ask its memory or the chat history why."""
    matcher = candidates.matcher
    facts = (memory for memory in candidates.own if not candidates.is_transcript(memory))
    matcher.settle_on(max(map(candidates.score, facts), default=NO_MATCH))
    follower = MemoryFollower(scene, inquiry, lookup, matcher, candidates.own)
    holders = [*_failed_writes(scene, inquiry, matcher), *_holders(candidates, follower)]
    best = max(holders, key=_Holder.preference, default=None)
    followed = best and matcher.qualified(best.diagnosis, best.score)
    own = followed if best and best.is_own else None
    if own and own.stage is Stage.LOADED:
        return own
    if scene.turn is None:  # a search by a script, which has no prompt or chat to look in
        return followed or not_found(scene, inquiry, lookup, candidates, follower)
    in_prompts = PromptSearch(SessionHistory(scene, inquiry, lookup), matcher)
    unasked = next(iter(question_missing.check(scene, inquiry)), None)
    loaded = in_prompts.loaded(in_question=own is None and not unasked)
    is_stored = best and best.is_own and not best.is_transcript
    if unasked and not (loaded or is_stored) and matcher.expected.fit(scene.question):
        return Diagnosis(Stage.DROPPED_FROM_HISTORY, unasked.message)
    if own:
        if loaded is None or (loaded.guess and not own.guess):
            return own
        also = f"{loaded.message} As for the stored memory: {own.message}"
        return replace(loaded, message=also, memories=own.memories)
    totals = lookup.totals()
    has_store = any(totals[c] for c in (Count.MEMORIES, Count.WRITES, Count.SEARCHES))
    if in_the_chat := loaded or in_prompts.dropped(app_has_a_store=has_store):
        return in_the_chat
    if followed and not candidates.said:
        return followed
    found = not_found(scene, inquiry, lookup, candidates, follower)
    if found.stage is Stage.UNKNOWN and not candidates.said and (unsaid := in_prompts.never_said()):
        return replace(found, message=f"{unsaid} {found.message}")
    return found


def _holders(candidates: Candidates, follower: MemoryFollower) -> Iterator[_Holder]:
    own = set(candidates.own)
    for memory in candidates.memories:
        if (followed := follower.follow_if_it_fits(memory)) is None:
            continue
        # Among all other users' memories, one is nearly always a little like the fact.
        is_sure = (candidates.matcher.is_sure(version.content) for version in memory.versions)
        if memory in own or (followed[1].stage is not Stage.STORED_LATER and any(is_sure)):
            yield _Holder(memory in own, candidates.is_transcript(memory), *followed)


def _failed_writes(scene: Scene, inquiry: Inquiry, matcher: FactMatcher) -> Iterator[_Holder]:
    end = scene.last
    recent = (
        inquiry.activity.operations(Topic.FAILED_WRITE, *whose, until=end.ended)
        for whose in ([scene.user], [])
    )
    failures = {op.position: op for each in recent for op in islice(each, _FAILURES_READ)}
    for position, op in sorted(failures.items(), key=lambda pair: pair[0]):
        if position < end.position:
            is_own = op.user in (None, scene.user)
            attempts = [(m.id, m.content) for m in op.having(Role.WRITTEN)] or [("", op.input)]
            matcher.compare(content for _, content in attempts if is_own)
            for id_, content in attempts:
                if fit := matcher.fit(content):
                    ids = [id_] if id_ else []
                    diagnosis = Diagnosis(Stage.WRITE_FAILED, failed_write(content, op), ids)
                    yield _Holder(is_own, False, fit, diagnosis)


def _ask(judge: Judge, scene: Scene, candidates: Candidates) -> bool:
    """Let the judge's answer replace the closest memories' scores; False if there are none."""
    matcher = candidates.matcher
    contents = [version.content for *_, version in candidates.nearest() if version.content]
    shown = list(dict.fromkeys(map(formatting.text, contents)))[:_SHOWN_TO_THE_JUDGE]
    if not shown:
        return False
    chosen = {shown[i] for i in judge.which_state(matcher.expected.text, scene.question, shown)}
    for content in contents:
        matcher.assume(content, SURE if formatting.text(content) in chosen else NO_MATCH)
    candidates.judged = len(shown) >= len(contents)
    return True


def _allowing_for_a_cut(found: Diagnosis, scene: Scene) -> Diagnosis:
    """A fact that was sent may not have been read, if the server cut the prompt."""
    cuts = (cut for cut in prompt_tokens.cuts(scene) if cut.prompt is answering_prompt(scene))
    if found.stage is not Stage.LOADED or (cut := next(cuts, None)) is None:
        return found
    if cut.may_be_a_cache:
        return replace(found, message=f"{found.message} But the {cut}, and may have cut it.")
    message = f"It was in the prompt that was sent, but the {cut}. The server seems to have cut "
    message += "the prompt, so the model may never have read it."
    return replace(found, stage=Stage.TRUNCATED, message=message, guess=True)


def _with_other_values(found: Diagnosis, scene: Scene, matcher: FactMatcher) -> Diagnosis:
    """Point out the loaded memories that say otherwise. `loaded` lists its competitors itself."""
    if found.stage is Stage.LOADED and found.memories:
        return found
    others = [f for f in scene.loaded if f.id not in found.memories[:1]]
    if not (rivals := [fact for fact in others if matcher.gives_another_value(fact.content)]):
        return found
    names = formatting.listing([fact.name for fact in rivals])
    without_repeat = found.message.replace(f" The prompt had {names}.", "")
    message = f"{without_repeat} The model was given {names}, which seems to say otherwise."
    return replace(found, message=message, competitors=[fact.id for fact in rivals])
