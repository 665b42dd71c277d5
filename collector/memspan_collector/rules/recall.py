"""Rules that find a memory lost on its way from the store to the prompt."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from memspan.conventions import Kind, Presence
from memspan_collector import formatting
from memspan_collector.formatting import listing
from memspan_collector.history import claims
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Event
from memspan_collector.history.scene import Scene
from memspan_collector.history.status import is_retired
from memspan_collector.rules import clock_skew, clues
from memspan_collector.rules.clock_skew import Ordered
from memspan_collector.rules.rule import Severity, Sighting, rule

# Scores closer than this are equal: stores round them in different ways.
_SCORE_NOISE = 1e-6
_LISTED = 10
# A memory came from the user if the question has this share of the memory's words.
_FROM_THE_USER = 0.5
_NO_ROOM = re.compile(r"budget|token|room|space|window|too (?:long|large|big)|\bfit", re.IGNORECASE)


@rule(
    "recall-failed",
    Severity.ERROR,
    "Retry the search, or tell the user and the model that memory was unavailable.",
)
def recall_failed(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    replies = [op for op in scene.of_kind(Kind.ANSWER) if not op.failed]
    answers = replies or ([] if scene.error else scene.of_kind(Kind.PROMPT))
    if not answers or not scene.whole:
        return
    cutoff = (scene.of_kind(Kind.PROMPT) or answers)[-1].position
    searches = [op for op in scene.of_kind(Kind.RETRIEVE) if op.position < cutoff]
    for search in {op.provider: op for op in searches}.values():  # each provider's last
        if search.failed:
            yield Sighting(
                f"A search failed ({search.failure}), and the turn answered without it.",
                evidence=[
                    clues.reported(
                        f"the search for {formatting.quote(search.query)} failed", search
                    ),
                    clues.reported("the turn went on", answers[-1]),
                ],
                problem=repr((search.provider, search.error)),
            )


@rule(
    "not-in-prompt",
    Severity.ERROR,
    "Check that the template has a slot for memories, and that nothing trims it afterwards.",
)
def not_in_prompt(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    yield from _top_hit_cut(scene, inquiry)
    prompts = scene.of_kind(Kind.PROMPT)
    if not prompts or not scene.whole:
        return
    for fact in scene.facts:
        if fact.loads and fact.loaded is False:
            yield Sighting(
                f"The app reported loading {fact.name}, but it is not in the prompt.",
                [fact.id],
                [
                    clues.reported("it was reported as loaded", fact.loads[0]),
                    clues.observed("its words are in no captured prompt", prompts[-1]),
                ],
            )
    if scene.of_kind(Kind.LOAD) or any(fact.loaded is not False for fact in scene.facts):
        return
    if any(role == "summary" for role, _ in prompts[-1].messages or ()):
        return  # the server compacted the prompt, and the app may well have sent the hits
    # Leaving out a hit is right if it is retired, was passed over, or was fetched to be changed.
    changed = {event.memory for event in scene.changes if event.operation.kind is not Kind.RETRIEVE}
    wanted = [
        fact
        for fact in scene.facts
        if fact.selected is not False and not is_retired(fact.status) and fact.id not in changed
    ]
    if wanted:
        yield Sighting(
            f"The search found {listing([fact.name for fact in wanted])}, but no hit at all "
            "reached the prompt.",
            [fact.id for fact in wanted],
            [clues.observed("no hit's words are in any captured prompt", prompts[-1])],
            Severity.WARNING,  # the app may have reworded them
            problem="no hit",
        )


def _top_hit_cut(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    """Find a search's best hit that was left out for lack of room, while worse hits were loaded."""
    for fact in scene.facts:
        if fact.loaded is not False or fact.loads or is_retired(fact.status):
            continue
        search = next((op for op, hit in fact.hits if hit.rank == 1 and op.query), None)
        is_for_room = _NO_ROOM.search(fact.drop_reason or "")
        if search is None or (fact.selected is False and not is_for_room):
            continue
        worse = [each for each in scene.loaded if any(op is search for op, _ in each.hits)]
        if not (worse or is_for_room) or inquiry.corrections.of(fact.memory, fact.moment):
            continue
        if any(each.content == fact.content for each in scene.loaded):
            continue
        instead = f", while {listing([each.name for each in worse])} did" if worse else ""
        reason = f" The app's reason: {formatting.quote(fact.drop_reason)}." if is_for_room else ""
        yield Sighting(
            f"The top hit, {fact.name}, did not reach the prompt{instead}."
            + (reason or " A budget may have cut it."),
            [fact.id],
            [clues.used(fact), *map(clues.used, worse[:1])],
            Severity.INFO,
            problem="top hit",
        )
        return


@rule(
    "truncated",
    Severity.WARNING,
    "Drop whole memories to fit the budget instead of cutting the text, or raise the budget.",
)
def truncated(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for fact in scene.loaded:
        if fact.presence is Presence.PARTIAL and fact.check is not None:
            prompt, check = fact.check
            yield Sighting(
                f"Only part of {fact.name} reached the prompt.",
                [fact.id],
                [clues.observed(f"it is cut short in message {(check.message or 0) + 1}", prompt)],
            )


@rule(
    "scope-mismatch",
    Severity.ERROR,
    "Write and search with the same owner id.",
)
def scope_mismatch(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    searches = scene.of_kind(Kind.RETRIEVE)
    asked = {search.owner for search in searches}
    empty = {op.owner: op for op in searches if op.owner and not op.failed and not op.mentions}
    for owner, search in empty.items() if scene.user is not None and None not in asked else ():
        activity, history = inquiry.activity, scene.history
        if activity.has_memories(owner, search) or history.lost_between(0, search.ended):
            continue
        misplaced = (
            write
            for write, its_scene in activity.writes_before(scene.user, search.ended)
            if write.position < search.position
            and write.after.owner not in (None, *asked)
            and _is_about_the_user(write, its_scene)
            and not is_retired(history.memory(write.memory).status_during(search))
        )
        if elsewhere := list(islice(misplaced, _LISTED)):
            last = elsewhere[0]
            sighting = Sighting(
                f"The search asked for {owner}'s memories and found none, but what {scene.user} "
                f"said was stored under {last.after.owner}, such as "
                f"{scene.history.memory(last.memory).named(search)}.",
                list(dict.fromkeys(write.memory for write in elsewhere)),
                [
                    clues.reported(f"it was written for {last.after.owner}", last.operation),
                    clues.reported(f"the search asked for {owner}", search),
                ],
                problem=repr((owner, last.after.owner)),
            )
            oldest = Ordered(sighting, elsewhere[-1].operation)
            if weighed := clock_skew.weigh(oldest, search, inquiry):
                yield weighed


def _is_about_the_user(write: Event, scene: Scene) -> bool:
    """Return False for an agent's or a session's own notes, which rightly have another owner."""
    state = write.after
    if state.scope == "shared" or state.tier == "procedural":
        return False
    if state.scope not in ("agent", "session") or state.origin == "user":
        return True
    said = claims.claim(scene.question)
    return (
        state.origin is None and claims.share(claims.claim(state.content), said) >= _FROM_THE_USER
    )


@rule(
    "score-order",
    Severity.WARNING,
    "If the scores are distances, pass lower_is_better=True. If they tie, check the embeddings.",
)
def score_order(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for search in scene.of_kind(Kind.RETRIEVE):
        hits = [hit for hit in search.mentions if hit.score is not None and not search.failed]
        scores = [hit.score or 0 for hit in hits]
        sign = -1 if search.lower_is_better else 1
        steps = [sign * (b - a) for a, b in pairwise(scores) if abs(b - a) > _SCORE_NOISE]
        different = len({hit.fingerprint or hit.id for hit in hits})
        severity = None
        if not steps and different >= inquiry.settings.thresholds.tied_hits:
            what = f"All {len(hits)} hits have the same score, so their order says nothing."
        elif steps and all(step > 0 for step in steps):
            what = "The hits are ranked from the worst score to the best."
        elif any(step > 0 for step in steps):
            what = "The hits are not in the order of their scores; a reranker would explain that."
            severity = Severity.INFO
        else:
            continue
        shown = ", ".join(f"{score:.3g}" for score in scores[:_LISTED])
        yield Sighting(
            what,
            [hit.id for hit in hits],
            [clues.reported(f"the scores by rank were {shown}", search)],
            severity,
            problem=repr((search.provider, bool(steps), severity)),
        )
