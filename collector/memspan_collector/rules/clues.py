"""Evidence that several rules cite."""

from memspan_collector import formatting
from memspan_collector.history.facts import Evidence, Fact
from memspan_collector.history.lineage import Root
from memspan_collector.history.taint_sources import Taint
from memspan_collector.model import Operation
from memspan_collector.rules.rule import Clue


def reported(text: str, op: Operation | None = None) -> Clue:
    if op is None:
        return Clue(Evidence.REPORTED, text)
    reason = f" ({formatting.shorten(op.reason, 200)})" if op.reason else ""
    how = Evidence.INFERRED if op.is_from_tool_call else Evidence.REPORTED
    return Clue(how, f"{text} at {formatting.local_time(op.ended)}{reason}", op.turn)


def inferred(text: str) -> Clue:
    return Clue(Evidence.INFERRED, text)


def used(fact: Fact) -> Clue:
    """Return a clue that says whether the memory was retrieved, loaded or seen in the prompt."""
    rank = f" at rank {fact.hit.rank}" if fact.hit and fact.hit.rank else ""
    if fact.is_tool_result:
        tool = fact.hits[0][0].method
        return Clue(Evidence.INFERRED, f"the tool {tool} returned {fact.name}", fact.moment.turn)
    if fact.loaded and fact.load_evidence is Evidence.OBSERVED:
        return Clue(Evidence.OBSERVED, f"{fact.name} is in the prompt", fact.moment.turn)
    what = "was loaded" if fact.loaded else f"was retrieved{rank}"
    return Clue(Evidence.REPORTED, f"{fact.name} {what}", fact.moment.turn)


def descent(taint: Taint) -> Clue:
    text = f"it descends from {taint.ancestor.id}"
    return inferred(f"{text}, by a write that restated it") if taint.inferred else reported(text)


def root_origin(root: Root) -> Clue:
    text = f"its root {root.id} has origin {root.likely_origin}"
    return (
        inferred(f"{text}, going by {root.inference.place}") if root.inference else reported(text)
    )


def found_in(place: str, write: Operation | None) -> Clue:
    """Return a clue that says where, in the turn that wrote a memory, its words were found."""
    text = f"in the turn that wrote it, its words are in {place}, and the user did not state them"
    return Clue(Evidence.INFERRED, text, write.turn if write else None)


def observed(text: str, op: Operation) -> Clue:
    return Clue(Evidence.OBSERVED, text, op.turn)
