"""The status that the recorded evidence justifies, whatever the provider says."""

from __future__ import annotations

from dataclasses import dataclass

from memspan_collector import formatting
from memspan_collector.formatting import count
from memspan_collector.history import claims
from memspan_collector.history.compaction import is_compaction
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.lineage import OUTSIDE_ORIGINS, Root, Trust, least, trust_in
from memspan_collector.history.memory import Change
from memspan_collector.history.settings import HOUR
from memspan_collector.history.source import Lookup
from memspan_collector.history.status import Status, word
from memspan_collector.model import Position, Relation

# Sources that share less of their content words than this are different facts.
_SAME_FACT = 0.75


@dataclass(frozen=True, slots=True)
class Gate:
    name: str
    passed: bool | None
    """None if the recording cannot tell."""
    detail: str
    would_change: str


@dataclass(frozen=True, slots=True)
class Earned:
    status: Status
    reason: str
    gates: list[Gate]


def earned(id_: str, inquiry: Inquiry, lookup: Lookup, at: Position | None, time: int) -> Earned:
    assessment = _Assessment(id_, inquiry, lookup, at, time)
    gates = [
        assessment.independent_roots(),
        assessment.use(),
        assessment.source_trust(),
        assessment.no_objection(),
        assessment.stability(),
        assessment.low_tension(),
    ]
    if assessment.correction is not None:
        earns, reason = "deprecated", f"it was corrected by {assessment.correction}"
    elif assessment.witnesses <= 1 and assessment.trust is Trust.FOREIGN:
        earns = "quarantined"
        reason = f"it rests on {assessment.untrusted_source()}, which nothing confirms"
        reason += assessment.caveat
    elif assessment.rivals:
        earns, reason = "disputed", "a live memory contradicts it"
    elif not gates[0].passed:
        earns, reason = "provisional", gates[0].detail
    elif all(gate.passed for gate in gates):
        earns, reason = "canonical", "it passes every gate"
    else:
        earns, reason = "supported", gates[0].detail
    return Earned(Status.of(earns), reason, gates)


def _bear_out_the_same(one: claims.Claim, other: claims.Claim, summary: claims.Claim) -> bool:
    """Return whether two sources of a summary are witnesses of one fact, and not of one each."""
    if one.negated != other.negated:
        return False
    if one.stems == other.stems:
        return True
    used, other_used = one.stems & summary.stems, other.stems & summary.stems
    if used - other_used and other_used - used:
        return False
    both_say_it = used == other_used and claims.share(summary, one) >= _SAME_FACT
    return both_say_it or claims.alike(one, other, _SAME_FACT)


class _Assessment:
    def __init__(
        self, id_: str, inquiry: Inquiry, lookup: Lookup, at: Position | None, time: int
    ) -> None:
        history, ancestry = inquiry.history, inquiry.ancestry
        self._limits = inquiry.settings.thresholds
        self._history, self._ancestry, self._at, self._time = history, ancestry, at, time
        self._memory = history.memory(id_)
        self._state = self._memory.at(at)
        self.rivals = ancestry.objections(id_, at, time)
        self.trust = ancestry.trust(id_, at)
        self.correction = self._correction(inquiry)

        own = ancestry.derived_roots(id_, at)
        is_inferred = any(root.inference for root in own)
        self.caveat = ", going by an inferred origin" if is_inferred else ""
        identities = {root.identity for root in own}
        # Keep deprecated roots: a source that a summary replaced is still its evidence.
        sound = [r for r in own if word(history.memory(r.id).at(at).status) != "quarantined"]
        own = sound or own[:1]
        self._support = [
            root
            for root in ancestry.roots(id_, at)
            if root.identity not in identities and not ancestry.is_discredited(root, at)
        ]
        # A summary of two different facts has two roots, but one witness for each thing it says.
        self._mixed = self._are_different_facts(own)
        self.witnesses = (1 if self._mixed else len(own)) + len(self._support)
        own_trust = [least(r.trust for r in own)] if self._mixed else [r.trust for r in own]
        self._trusted = [*own_trust, *(r.trust for r in self._support)].count(Trust.TRUSTED)

        number = None if self._state.version is None else self._state.version.number
        loads = lookup.loads(id_, number, None if at is None else at[0])
        self._loads, self._complaints, self._undecided = loads

    def _correction(self, inquiry: Inquiry) -> str | None:
        past = [e for e in self._memory.events if self._at is None or e.position <= self._at]
        last = next((e for e in reversed(past) if e.change is Change.SUPERSEDED), None)
        successor = self._state.superseded_by
        if last is None or successor is None or is_compaction(last, inquiry.history):
            return None
        return self._history.memory(successor).named(last.operation)

    def _are_different_facts(self, roots: list[Root]) -> bool:
        root_claims = [claims.claim(self._history.memory(r.id).at(self._at).content) for r in roots]
        first, *rest = [claim for claim in root_claims if claim.stems] or root_claims
        summary = claims.claim(self._state.content)
        return not all(_bear_out_the_same(first, other, summary) for other in rest)

    def independent_roots(self) -> Gate:
        needed = self._limits.independent_roots
        detail = f"it has {count(self.witnesses, 'independent root')}"
        if self._mixed:
            detail += ", since its sources are different facts"
        passed = self.witnesses >= needed
        change = f"support from {count(needed - self.witnesses, 'more source')} of its own"
        return Gate(
            "independent roots", passed, detail, "a witness being discredited" if passed else change
        )

    def use(self) -> Gate:
        name, needed, uses = "use without correction", self._limits.uses, self._loads
        # Only loads of the current text count, so the number can differ from the memory's total.
        version = self._state.version
        was_known = version is None or self._memory.states[0].version is version
        subject = "it" if was_known else "its current text"
        detail = f"{subject} was loaded in {count(uses, 'turn')}"
        if self.correction or self._complaints:
            after = (
                "and then corrected" if self.correction else f"{self._complaints} with bad feedback"
            )
            return Gate(name, False, f"{detail}, {after}", "a new version, used without complaint")
        if uses >= needed:
            return Gate(name, True, f"{detail} with no complaint", "a correction or bad feedback")
        if uses + self._undecided >= needed:
            return Gate(
                name, None, "it was retrieved, but loads are not on record", "turn.prompt()"
            )
        return Gate(name, False, detail, f"being loaded in {count(needed - uses, 'more turn')}")

    def source_trust(self) -> Gate:
        name = "source trust"
        if self.trust is Trust.TRUSTED or self._trusted >= self._limits.independent_roots:
            return Gate(
                name,
                True,
                "users or tools stand behind it" + self.caveat,
                "a foreign source in its lineage",
            )
        if self.trust is Trust.UNKNOWN:
            return Gate(
                name, None, "not every source's origin is on record", "recording Record.origin"
            )
        change = f"{count(self._limits.independent_roots, 'root')} from the user or a tool"
        return Gate(name, False, f"it rests on {self.untrusted_source()}{self.caveat}", change)

    def untrusted_source(self) -> str:
        """Name the nearest memory, among this one and its ancestors, whose origin is foreign."""
        id_, at = self._memory.id, self._at
        family = [id_, *self._ancestry.ancestors(id_, at)]
        roots = self._ancestry.originals_among(set(family), at)
        for member in family:
            state = self._ancestry.confirmations.state(member, at)
            is_model_root = member in roots and trust_in(state.likely_origin) is Trust.FOREIGN
            if is_model_root or state.likely_origin in OUTSIDE_ORIGINS:
                origin = (
                    "a model's own words" if state.likely_origin == "model" else "an outside claim"
                )
                return origin + f", {formatting.quote(state.content, member)}" * (member != id_)
        return "a source that is not trusted"

    def no_objection(self) -> Gate:
        name = "no live objection"
        if not self.rivals:
            return Gate(name, True, "no contradiction is on record", "a memory that contradicts it")
        rivals = formatting.listing([self._history.memory(rival).named() for rival in self.rivals])
        return Gate(name, False, f"it is contradicted by {rivals}", "retiring what contradicts it")

    def stability(self) -> Gate:
        name, needed, version = "stability", self._limits.stable_hours, self._state.version
        if version is None:
            return Gate(name, None, "its text is not on record", "recording its content")
        reported_at = None if version.written else self._state.written_at
        hours = max(self._time - (reported_at or version.operation.ended), 0) / HOUR
        detail = f"its text has been unchanged for {formatting.duration(hours)}"
        if hours >= needed:
            return Gate(name, True, detail, "a change to its text")
        known = version.written or reported_at is not None or version.number > 1
        wait = f"no change for {formatting.duration(needed)} in all"
        return Gate(name, False if known else None, detail if known else "its age is unknown", wait)

    def low_tension(self) -> Gate:
        contradictions = self._history.partners(self._memory.id, Relation.CONTRADICTS, self._at)
        rebuttals = len(contradictions) + self._complaints
        passed = rebuttals <= self._limits.max_tension * self.witnesses
        detail = f"{count(rebuttals, 'rebuttal')} against {count(self.witnesses, 'root')}"
        change = "more rebuttals" if passed else "more independent support"
        return Gate("low tension", passed, detail, change)
