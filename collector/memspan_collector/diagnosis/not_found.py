"""Decides between `never_stored` and `unknown` for a fact that no memory was found to hold."""

from __future__ import annotations

from dataclasses import replace

from memspan_collector import formatting
from memspan_collector.diagnosis.candidates import Candidates
from memspan_collector.diagnosis.expectation import all_text
from memspan_collector.diagnosis.follow_memory import MemoryFollower
from memspan_collector.diagnosis.matching import POSSIBLE
from memspan_collector.diagnosis.stages import Diagnosis, Stage
from memspan_collector.history.activity_index import Topic
from memspan_collector.history.counts import Count
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.history.source import Lookup

_NEAREST_LISTED, _WORTH_LISTING = 3, -2.5
# Without a model, a memory that shares this much is worth following. `overlap` goes up to 3.
_SHARES_WORDS = 0.6


def not_found(
    scene: Scene, inquiry: Inquiry, lookup: Lookup, candidates: Candidates, follower: MemoryFollower
) -> Diagnosis:
    matcher, said = candidates.matcher, candidates.said
    wanted = formatting.quote(matcher.expected.text)
    nearest = [each for each in candidates.nearest() if each[0] >= _WORTH_LISTING]
    if not matcher.has_meaning:
        nearest = [each for each in nearest if matcher.overlap(each[2].content) >= _SHARES_WORDS]
    told = ""
    if said is not None and said.turn is not None:
        kept = formatting.listing([formatting.quote(v.content) for v in candidates.kept])
        turn = formatting.short_id(said.turn.id)
        told = f" The user said it in turn {turn}, which stored {kept or 'nothing'}."

    doubt = _unrecorded(scene, inquiry, lookup) or _uncompared(candidates)
    if nearest and (nearest[0][0] >= POSSIBLE or (doubt and not matcher.has_meaning)):
        _, memory, version = nearest[0]
        followed = follower.follow(memory, [version])
        message = f"It is unclear whether a memory holds {wanted}.{told} If the closest does: "
        return replace(
            followed, stage=Stage.UNKNOWN, message=message + followed.message, guess=True
        )
    if nearest and not told:
        names = [formatting.quote(version.content) for *_, version in nearest[:_NEAREST_LISTED]]
        told = f" The nearest: {formatting.listing(names)}."
    if doubt:
        return Diagnosis(Stage.UNKNOWN, f"No memory was found to hold {wanted}, but {doubt}.{told}")
    message = f"No recorded memory holds {wanted}.{told}"
    if candidates.kept and not (matcher.has_meaning or candidates.judged):
        message += " This is a guess: only the words were compared, not their meaning."
        return Diagnosis(Stage.NEVER_STORED, message, guess=True)
    return Diagnosis(Stage.NEVER_STORED, message)


def _unrecorded(scene: Scene, inquiry: Inquiry, lookup: Lookup) -> str | None:
    """Return the reason why the store may hold more than the recording shows, if there is one."""
    totals = lookup.totals()
    if totals[Count.WORDLESS]:
        return "some memories' text was not captured; ask with --memory ID"
    if inquiry.history.lost_between(0, scene.last.ended):
        return "spans were lost before this turn, and one may have stored it"
    if any(inquiry.activity.operations(Topic.UNRECORDED_CALL, until=scene.last.ended)):
        return "some calls could not be recorded (see `memspan doctor`); one may have stored it"
    if totals[Count.PREDATING]:
        return "the store predates the recording, so it may hold one that no search returned"
    if not totals[Count.WRITES] and not totals[Count.ANSWERED_SEARCHES]:
        return "no write is on record at all, so the store may hold more than was seen"
    return None


def _uncompared(candidates: Candidates) -> str | None:
    """Return the reason why a recorded memory may hold the fact in other words, if there is one."""
    matcher, said = candidates.matcher, candidates.said
    if (matcher.has_meaning or candidates.judged) and not candidates.left_out:
        return None
    if matcher.has_meaning:
        return (
            f"{candidates.left_out:,} older memories of {candidates.total:,} were compared only by "
            "their words; `memspan why --thorough` compares them all by meaning"
        )
    versions = [version for memory in candidates.own for version in memory.versions]
    if said is not None:
        # A write outside any turn may be a background extraction from that message.
        later = (v for v in versions if v.operation.ended > said.started and not v.operation.turn)
        written = (*candidates.kept, *later)
        versions = [v for v in written if matcher.expected.found_in(all_text(v.content))]
    others = [v.content for v in versions if not matcher.gives_another_value(v.content)]
    if not others or matcher.lacks_everywhere(others):
        return None
    return "one may say it in other words. Install the `semantic` extra to compare by meaning"
