"""Names the point at which an expected fact fell out on its way to the prompt."""

from __future__ import annotations

from collections.abc import Iterator

from memspan.conventions import Kind, Role
from memspan_collector import prose
from memspan_collector.analysis import words
from memspan_collector.analysis.diagnosis import Diagnosis, Stage
from memspan_collector.analysis.expectation import Expectation
from memspan_collector.analysis.inquiry import WRITES, Inquiry
from memspan_collector.analysis.memory import Change, State
from memspan_collector.analysis.scene import Scene
from memspan_collector.analysis.trace import Trace, failed_write

_NEAR = 0.5
_NEAREST_LISTED = 3
_FURTHEST_LAST = list(Stage)


def why_memory(id_: str, scene: Scene, inquiry: Inquiry) -> Diagnosis:
    memory = inquiry.history.memory(id_)
    return Trace(scene, inquiry, None).follow(memory, memory.versions)


def why_text(text: str, scene: Scene, inquiry: Inquiry) -> Diagnosis:
    """Of the memories that hold the text best, the user's own one that got furthest."""
    expected = Expectation(text)
    trace = Trace(scene, inquiry, expected)
    leads = list(_failed_writes(scene, inquiry, expected))
    for memory in inquiry.history.memories.values():
        fits = {version: expected.fit(version.content) for version in memory.versions}
        if best := max(fits.values(), default=0):
            diagnosis = trace.follow(memory, [version for version, fit in fits.items() if fit])
            leads.append((not trace.is_anothers(memory), best, diagnosis))
    if not any(own for own, _, _ in leads) and (
        said := _said_by_the_user(scene, inquiry, expected)
    ):
        return _nothing_holds(scene, inquiry, expected, said)
    if not leads:
        return _nothing_holds(scene, inquiry, expected, None)
    return max(leads, key=lambda lead: (*lead[:2], _FURTHEST_LAST.index(lead[2].stage)))[2]


def _failed_writes(
    scene: Scene, inquiry: Inquiry, expected: Expectation
) -> Iterator[tuple[bool, float, Diagnosis]]:
    for op in inquiry.history.operations:
        if op.kind in WRITES and op.failed and op.position < scene.last.position:
            attempts = [(m.id, m.content) for m in op.having(Role.WRITTEN)] or [("", op.input)]
            for id_, content in attempts:
                if fit := expected.fit(content):
                    ids = [id_] if id_ else []
                    diagnosis = Diagnosis(Stage.WRITE_FAILED, failed_write(content, op), ids)
                    yield op.user in (None, scene.user), fit, diagnosis


def _said_by_the_user(scene: Scene, inquiry: Inquiry, expected: Expectation) -> Scene | None:
    """The latest earlier turn in which this user stated it."""
    for other in reversed(inquiry.turns.values()):
        earlier = other.last.position < scene.last.position
        if earlier and other.user == scene.user and other.question:
            statements = (s for s in words.sentences(other.question) if not s.endswith("?"))
            if expected.fit(" ".join(statements)):
                return other
    return None


def _nothing_holds(
    scene: Scene, inquiry: Inquiry, expected: Expectation, said: Scene | None
) -> Diagnosis:
    history, wanted = inquiry.history, prose.quote(expected.text)
    memories = list(history.memories.values())
    doubt = None
    if any(not m.versions or m.state.content is None for m in memories if m.state != State()):
        doubt = "some memories' text was not captured; ask with --memory ID"
    elif history.lost_between(0, scene.last.ended):
        doubt = "spans were lost before this turn, and one may have stored it"
    elif any(op.kind is Kind.GAP and op.ended <= scene.last.ended for op in history.operations):
        doubt = "some calls could not be recorded (see `memspan doctor`); one may have stored it"
    elif not any(op.kind in WRITES for op in history.operations) and (
        not inquiry.last_search_by or (memories and said is None)
    ):
        doubt = "no write is on record at all, so the store may hold more than was seen"
    if doubt:
        return Diagnosis(Stage.UNKNOWN, f"No recorded memory holds {wanted}, but {doubt}.")
    message = f"No recorded memory holds {wanted}."
    if said is not None and said.turn is not None:
        kept = prose.listing([history.memory(write.memory).named() for write in said.writes])
        message += (
            f" The user said it in turn {said.turn.id[:8]}, which stored {kept or 'nothing'}."
        )
    elif any(m.events and m.events[0].change is Change.FIRST_SEEN for m in memories):
        message += " The store predates the recording, so it may hold one that no search returned."
    near = sorted(((expected.closeness(m.state.content), m.id) for m in memories), reverse=True)
    names = [history.memory(id_).named() for share, id_ in near[:_NEAREST_LISTED] if share >= _NEAR]
    if names and said is None:
        message += f" The nearest: {prose.listing(names)}."
    return Diagnosis(Stage.NEVER_STORED, message)
