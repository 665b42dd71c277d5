"""Says why a search did not return a memory, where the recording shows a cause."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from memspan_collector import formatting
from memspan_collector.errors import MemspanError
from memspan_collector.history import claims, resets, search_filters, search_misses
from memspan_collector.history.activity_index import Topic
from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory, State
from memspan_collector.history.scene import Scene
from memspan_collector.model import Operation

_SEARCHES_READ = 50


def search_outside_turns(expected: object, inquiry: Inquiry) -> Scene:
    """Choose the recent search, made in no turn, whose query is most like what was expected."""
    recent = inquiry.activity.operations(Topic.SEARCHED, None, until=FOREVER)
    searches = [op for op in islice(recent, _SEARCHES_READ) if op.turn is None]
    if not searches:
        raise MemspanError(
            "Name a turn; `memspan turns` lists them. Without one, `why` looks at a search that "
            "was made outside any turn, and no recent one was."
        )
    stems = claims.claim(expected).stems
    best = max(searches, key=lambda op: bool(stems & claims.claim(op.query).stems))
    return inquiry.load([best.scene])[0]


def filtered_out(searches: Sequence[Operation], state: State) -> str | None:
    """Name the filter that kept a memory out of every search that could have reached it."""
    provider = state.version.operation.provider if state.version else None
    reaching = [
        search
        for search in searches
        if search.provider == provider and not search_misses.is_by_id(search)
        if None in (search.owner, state.owner) or search.owner == state.owner
    ]
    found = [search_filters.exclusion(search, state) for search in reaching]
    if not all(found) or (last := next(reversed(found), None)) is None:
        return None
    return f"it has {last.value}, and the search was limited to {last.condition}"


def removed_by_a_reset(memory: Memory, read: Operation, inquiry: Inquiry) -> str | None:
    reset = resets.reset_since_written(memory, read, inquiry)
    return None if reset is None else f"went when {resets.described(reset)}"


def missed(search: Operation, memory: Memory, user: str | None, inquiry: Inquiry) -> str:
    """Say what became of a live memory in a search that it could have been a hit of."""
    asked = search_misses.named(search)
    if change := search_misses.embedder_change(search, memory):
        return f"{asked} missed it. It was {change}."
    if search.mentions:
        scores = [hit.score for hit in search.mentions if hit.score is not None]
        last = f"; the last one scored {scores[-1]:.3g}" if scores else ""
        return f"is not among the {formatting.count(len(search.mentions), 'hit')} of {asked}{last}."
    is_in_reach = memory in search_misses.within_reach(search, user, inquiry)
    if is_in_reach and (reason := search_misses.why_it_had_to_be_found(search, memory, inquiry)):
        note = search_misses.restart_note(search, memory)
        return f"the store came back empty: {asked} found nothing, although {reason}.{note}"
    return f"is not among the 0 hits of {asked}."
