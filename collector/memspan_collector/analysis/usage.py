"""What one turn did with each memory: retrieved, selected and loaded are separate facts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from memspan.conventions import IN_PROMPT, Kind, Presence, Role, Word
from memspan_collector.model import Mention, Operation

_MOST_FIRST = list(Presence)


class Evidence(Word):
    """How a claim is known."""

    REPORTED = "reported"
    OBSERVED = "observed"
    INFERRED = "inferred"


@dataclass(slots=True)
class Use:
    """One memory in one turn. For the yes-or-no facts, None is unknown."""

    id: str
    hits: list[tuple[Operation, Mention]] = field(default_factory=list)
    loads: list[Operation] = field(default_factory=list)
    checks: list[tuple[Operation, Mention]] = field(default_factory=list)
    retrieved: bool | None = None
    loaded: bool | None = None
    load_evidence: Evidence | None = None

    @property
    def hit(self) -> Mention | None:
        """From the search that ranked it best. A scored rank says more than a place in a list."""
        hits = (mention for _, mention in self.hits)
        return min(hits, key=lambda hit: (hit.score is None, hit.rank or 0), default=None)

    @property
    def selected(self) -> bool | None:
        choices = {mention.selected for _, mention in self.hits}
        return True if True in choices else False if choices == {False} else None

    @property
    def drop_reason(self) -> str | None:
        reasons = (mention.drop_reason for _, mention in self.hits if mention.drop_reason)
        return None if self.selected else next(reasons, None)

    @property
    def check(self) -> tuple[Operation, Mention] | None:
        """From the first prompt that held the most of it."""
        return min(
            self.checks,
            key=lambda check: _MOST_FIRST.index(check[1].presence or Presence.UNKNOWN),
            default=None,
        )

    @property
    def presence(self) -> Presence | None:
        return None if self.check is None else self.check[1].presence

    @property
    def historical(self) -> bool:
        return bool(self.loads) and all(load.historical for load in self.loads)

    @property
    def moment(self) -> Operation:
        """When its status mattered: as it was loaded, or else as it was last retrieved."""
        if self.loads:
            return self.loads[0]
        if self.check is not None and (self.presence in IN_PROMPT or not self.hits):
            return self.check[0]
        return self.hits[-1][0]


def missing_spans(operations: Sequence[Operation]) -> int | None:
    """How many of a turn's spans never arrived; None if its end, which counts them, did not."""
    # An inferred turn ends again each time that another model call carries it on.
    end = next((op for op in reversed(operations) if op.kind is Kind.TURN), None)
    if end is None or end.turn_spans is None:
        return None
    arrived = sum(op.position < end.position for op in operations)
    return max(end.turn_spans - arrived, 0)


def is_whole(operations: Sequence[Operation]) -> bool:
    """Whether a turn's record is complete, which any argument from absence needs."""
    return missing_spans(operations) == 0 and all(op.kind is not Kind.GAP for op in operations)


def uses(operations: Sequence[Operation]) -> list[Use]:
    """Given one turn's operations in order: its hits, search by search, then other loads."""
    done = [op for op in operations if not op.failed]
    found: dict[str, Use] = {}
    for kind in (Kind.RETRIEVE, Kind.LOAD, Kind.PROMPT):
        for op in (op for op in done if op.kind is kind):
            for mention in op.mentions:
                if mention.id not in found:
                    found[mention.id] = Use(mention.id)
                use = found[mention.id]
                if kind is Kind.RETRIEVE:
                    use.hits.append((op, mention))
                elif kind is Kind.LOAD:
                    use.loads.append(op)
                elif mention.role is Role.CHECKED:
                    use.checks.append((op, mention))

    whole = is_whole(operations)
    loads = [op for op in done if op.kind is Kind.LOAD]
    all_loads_known = whole and bool(loads) and not any(load.gaps for load in loads)
    lost_spans = missing_spans(operations) or any(op.kind is Kind.GAP for op in operations)
    for use in found.values():
        use.retrieved = True if use.hits else False if whole else None
        if use.presence in IN_PROMPT:
            use.loaded, use.load_evidence = True, Evidence.OBSERVED
        elif use.presence is Presence.ABSENT and not lost_spans and not _loaded_later(use):
            use.loaded, use.load_evidence = False, Evidence.OBSERVED
        elif use.loads:
            use.loaded, use.load_evidence = True, Evidence.REPORTED
        elif all_loads_known:
            use.loaded, use.load_evidence = False, Evidence.REPORTED
    return [use for use in found.values() if use.hits or use.loads or use.loaded]


def _loaded_later(use: Use) -> bool:
    """Fetched and loaded again after the last captured prompt: for one that was not captured."""
    last_prompt = use.checks[-1][0].position
    fetched = any(search.position > last_prompt for search, _ in use.hits)
    return fetched and any(load.position > last_prompt for load in use.loads)
