"""Rules that find a memory in the prompt that is no longer true."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from memspan_collector import formatting
from memspan_collector.history.facts import Fact
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory
from memspan_collector.history.scene import Scene
from memspan_collector.history.settings import Policy
from memspan_collector.history.status import is_retired
from memspan_collector.model import Operation, Relation
from memspan_collector.rules import clock_skew, clues
from memspan_collector.rules.clock_skew import Ordered
from memspan_collector.rules.rule import Severity, Sighting, rule

_UNLESS_FORENSIC = (Policy.STRICT, Policy.BALANCED)
_OTHERS_NAMED = 2


@rule(
    "retired-loaded",
    Severity.ERROR,
    "Filter hits by status before building the prompt, or take retired memories out of the index.",
    policies=_UNLESS_FORENSIC,
)
def retired_loaded(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    return clock_skew.check(scene.relied_on, inquiry, partial(_retired, scene))


def _retired(scene: Scene, fact: Fact, at: Operation) -> Ordered | None:
    then, status = fact.state_at(at)
    if not is_retired(status):
        return None
    message = f"{fact.name} was loaded although it was {status}."
    memories, evidence, cause = [fact.id], [clues.used(fact)], None
    if status != then.status and then.expires_at is not None:
        evidence.append(clues.reported(f"it expired at {formatting.local_time(then.expires_at)}"))
    elif cause := fact.memory.status_change(at.position):
        evidence.append(clues.reported(f"it became {status}", cause))
    if then.superseded_by is not None:
        successor = scene.history.memory(then.superseded_by)
        message += f" Its replacement, {_with_load_result(successor, at, scene)}."
        memories.append(successor.id)
    return Ordered(Sighting(message, memories, evidence), cause)


@rule(
    "stale-loaded",
    Severity.ERROR,
    "When a fact changes, update or supersede the old memory, and load only the newest value.",
    policies=_UNLESS_FORENSIC,
    without_text="finds corrections by key and version only",
)
def stale_loaded(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    return clock_skew.check(scene.relied_on, inquiry, partial(_stale, scene, inquiry))


def _stale(scene: Scene, inquiry: Inquiry, fact: Fact, at: Operation) -> Ordered | None:
    then, status = fact.state_at(at)
    if is_retired(status):
        return None
    if fact.is_older_than(then.version) and then.version is not None:
        change = then.version.operation
        now = formatting.quote(then.content)
        sighting = Sighting(
            f"{fact.name} was loaded, but that is an old version: by then it read {now}.",
            [fact.id],
            [clues.used(fact), clues.reported("its text changed", change)],
            # The turn that makes a change may well have fetched its context first.
            Severity.WARNING if change.turn == at.turn else None,
        )
        return Ordered(sighting, change, fact.version.operation if fact.version else None)
    found = inquiry.corrections.all_of(fact.memory, at)
    if (correction := next(found, None)) is None:
        return None
    if correction.inferred and inquiry.taint.corrected_ancestor(fact.id, at.position):
        return None  # `stale-summary` reports it, from the recorded lineage
    # An inference may be wrong, so the reader gets the other candidates too.
    others = [each.memory for each in islice(found, _OTHERS_NAMED if correction.inferred else 0)]
    newer = correction.memory
    version = newer.at(at.position).version
    written = version.operation if version and version.written else None
    verb = "seems to have been corrected" if correction.inferred else "has a newer value"
    basis = (clues.inferred if correction.inferred else clues.reported)(correction.basis)
    sighting = Sighting(
        f"{fact.name} was loaded, but {verb}. The newer memory, "
        f"{_with_load_result(newer, at, scene)}.",
        [fact.id, newer.id, *(other.id for other in others)],
        [
            clues.used(fact),
            clues.reported("the newer one was written later", written),
            basis,
            *(clues.inferred(f"{other.named(at)} gave another value before") for other in others),
        ],
    )
    cause = newer.last_write(at.position) or (version.operation if version else None)
    old_write = fact.memory.last_write(at.position)
    if cause and old_write and inquiry.clocks.may_be_swapped(old_write, cause):
        # The provider's own times, where both hits have one, settle which write was last.
        times = {use.id: use.hit.written_at for use in scene.facts if use.hit}
        if (old := times.get(fact.id)) and (new := times.get(newer.id)) and old != new:
            return Ordered(sighting, cause) if old < new else None
    return Ordered(sighting, cause, old_write)


@rule(
    "stale-summary",
    Severity.ERROR,
    "Rebuild or retire a summary when one of its sources is corrected.",
    policies=_UNLESS_FORENSIC,
)
def stale_summary(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    return clock_skew.check(scene.relied_on, inquiry, partial(_stale_summary, inquiry))


def _stale_summary(inquiry: Inquiry, fact: Fact, at: Operation) -> Ordered | None:
    taint = inquiry.taint.corrected_ancestor(fact.id, at.position)
    if taint is None or is_retired(fact.state_at(at)[1]):
        return None
    source = taint.ancestor
    was = formatting.quote(source.before(taint.cause.position).content, source.id)
    fate = f"marked {source.at(taint.cause.position).status}"
    if taint.replacement is not None:
        fate = f"corrected to {taint.replacement.named(taint.cause)}"
    sighting = Sighting(
        f"{fact.name} was loaded, but it was made from {was}, which has since been {fate}.",
        [fact.id, source.id],
        [
            clues.used(fact),
            clues.descent(taint),
            clues.reported(f"that was {fate}", taint.cause),
            *[clues.inferred("the new text says something else")] * taint.rewritten,
        ],
    )
    return Ordered(sighting, taint.cause, fact.memory.last_write(taint.cause.position))


@rule(
    "conflict-loaded",
    Severity.WARNING,
    "Settle the conflict and retire one side, or tell the model that the two disagree.",
)
def conflict_loaded(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    live = {fact.id: fact for fact in scene.relied_on if not is_retired(fact.status)}
    reported: set[frozenset[str]] = set()
    for fact in live.values():
        for edge in scene.history.edges_into(fact.id, [Relation.CONTRADICTS]):
            rival, pair = live.get(edge.source), frozenset((fact.id, edge.source))
            if rival is None or pair in reported:
                continue
            read = max(fact.moment, rival.moment, key=lambda op: op.position)
            link = edge.operation
            if edge.position > read.position and not inquiry.clocks.may_be_swapped(link, read):
                continue
            reported.add(pair)
            linked = clues.reported("they were linked as contradicting", link)
            sighting = Sighting(
                f"{fact.name} and {rival.name} contradict each other, and both were loaded.",
                [fact.id, rival.id],
                [clues.used(fact), clues.used(rival), linked],
                problem=repr(sorted(pair)),
            )
            if weighed := clock_skew.weigh(Ordered(sighting, link), read, inquiry):
                yield weighed


def _with_load_result(memory: Memory, at: Operation, scene: Scene) -> str:
    use = next((fact for fact in scene.facts if fact.id == memory.id), None)
    if use is None:
        fate = "was not retrieved" if scene.whole else "is not on record in this turn"
    elif use.loaded is None:
        fate = "was retrieved, and may not have been loaded"
    else:
        fate = "was loaded too" if use.loaded else "was retrieved but not loaded"
    return f"{memory.named(at)}, {fate}"
