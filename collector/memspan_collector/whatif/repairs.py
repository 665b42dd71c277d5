"""Suggests the edits that would fix each finding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from memspan_collector.history.history import History
from memspan_collector.history.status import is_retired
from memspan_collector.rules.findings import Finding, Replay
from memspan_collector.whatif.edits import Action, Edit

_OUTDATED = ("retired-loaded", "stale-loaded")
# These rules object to loading the first memory that they name.
_WRONGLY_LOADED = (
    *(*_OUTDATED, "stale-summary", "laundered-trust", "scope-leak", "forgotten-returned"),
    *("disputed-loaded", "foreign-loaded", "aged-out", "weak-match"),
)
EITHER_SIDE = ("conflict-loaded",)
"""These rules object to loading memories together, and do not say which of them is right."""
_MISSING = ("not-in-prompt", "truncated", "scope-mismatch")


@dataclass(frozen=True)
class Repair:
    finding: Finding
    edits: Sequence[Edit]


def suggested(replay: Replay) -> list[Repair]:
    """Return repairs, worst finding first, for the findings that a change of context can fix."""
    return [
        Repair(finding, edits)
        for finding in replay.findings
        for edits in for_finding(finding, replay)
    ]


def for_finding(finding: Finding, replay: Replay) -> list[list[Edit]]:
    return [edits for edits in _choices(finding, replay) if edits]


def objected_to(findings: Iterable[Finding], history: History) -> list[str]:
    """Return the ids of the memories that an agent obeying the findings' policy would drop."""
    rejected: list[str] = []
    echoes = []
    for finding in findings:
        if finding.rule in _WRONGLY_LOADED:
            rejected.append(finding.memories[0])
        elif finding.rule == "echo":
            echoes.append(sorted(finding.memories, key=history.age))  # the oldest has most detail
    repeats = [id_ for echo in echoes for id_ in [m for m in echo if m not in rejected][1:]]
    return list(dict.fromkeys(rejected + repeats))


def successor(id_: str, replay: Replay) -> str | None:
    """Return the id of what had replaced the memory: another memory, or its own newer version."""
    fact = next((fact for fact in replay.facts if fact.id == id_), None)
    if fact is None:
        return None
    chain, state = [id_], fact.then
    while state.superseded_by is not None and state.superseded_by not in chain:
        chain.append(state.superseded_by)
        state = replay.history.memory(chain[-1]).at(fact.moment.position)
    if len(chain) > 1:
        is_usable = state.version and not is_retired(state.status_at(fact.moment.ended))
        return chain[-1] if is_usable else None
    stale = (f for f in replay.findings if f.rule == "stale-loaded" and f.memories[0] == id_)
    # The finding names the memory, and then any newer ones, latest first.
    return next((finding.memories[:2][-1] for finding in stale), None)


def _choices(finding: Finding, replay: Replay) -> list[list[Edit]]:
    ids = finding.memories
    if finding.rule in _OUTDATED and (newer := successor(ids[0], replay)):
        return [[Edit(Action.SWAP, ids[0], newer)]]
    if finding.rule in EITHER_SIDE:
        return [[Edit(Action.DROP, id_)] for id_ in ids]
    loaded = {fact.id for fact in replay.loaded}
    if finding.rule in _MISSING:
        lacking = [id_ for id_ in ids if finding.rule == "truncated" or id_ not in loaded]
        return [[Edit(Action.ADD, id_) for id_ in lacking]]
    return [
        [Edit(Action.DROP, id_) for id_ in objected_to([finding], replay.history) if id_ in loaded]
    ]
