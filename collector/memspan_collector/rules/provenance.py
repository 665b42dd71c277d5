"""Rules that find a claim that looks better founded than it is."""

from collections.abc import Iterator
from functools import partial

from memspan_collector import formatting
from memspan_collector.history import claims
from memspan_collector.history.facts import Fact
from memspan_collector.history.history import DERIVATIONS, by_position
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.lineage import OUTSIDE_ORIGINS, Trust
from memspan_collector.history.memory import Change, Event
from memspan_collector.history.origins import attribution, cues, restatements
from memspan_collector.history.origins.inference import Basis
from memspan_collector.history.scene import Scene
from memspan_collector.history.status import Status, level
from memspan_collector.model import Operation, Relation
from memspan_collector.rules import clock_skew, clues
from memspan_collector.rules.clock_skew import Ordered
from memspan_collector.rules.rule import Clue, Severity, Sighting, rule

_SUPPORTED = level(Status.of("supported"))
_SOURCE_FIELDS = frozenset(["source", "source_url", "url", "link", "origin", "sender"])


@rule(
    "laundered-trust",
    Severity.ERROR,
    "Carry a source's origin into what is made from it, or have a person approve the claim.",
)
def laundered_trust(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    yield from clock_skew.check(scene.loaded, inquiry, partial(_laundered, inquiry))
    for fact in scene.relied_on:
        if (inference := fact.then.inference) is None or inference.basis is not Basis.EXTERNAL:
            continue
        if _hides_its_source(fact) and _is_unconfirmed(fact, scene, inquiry):
            yield Sighting(
                f"{fact.name} was loaded with no sign that it came from outside. It seems to "
                f"come from {inference.place}, and nothing trusted confirms it.",
                [fact.id],
                _evidence(fact, inference.place),
            )


def _hides_its_source(fact: Fact) -> bool:
    """Return False if the memory's own text or fields say where it came from."""
    state = fact.then
    labelled = state.source or _SOURCE_FIELDS.intersection(state.metadata or ())
    return not labelled and not cues.names_a_source(formatting.text(fact.content))


def _is_unconfirmed(fact: Fact, scene: Scene, inquiry: Inquiry) -> bool:
    """Return whether a loaded fact of inferred origin has neither the user nor a witness for it."""
    if fact.then.is_transcript or fact.version is not fact.then.version:
        return False
    if attribution.states(scene.typed, fact.content):
        return False
    return not inquiry.taint.is_vouched_for(fact.id, fact.moment.position)


def _evidence(fact: Fact, place: str) -> list[Clue]:
    return [
        clues.used(fact),
        clues.found_in(place, fact.version.operation if fact.version else None),
    ]


def _laundered(inquiry: Inquiry, fact: Fact, at: Operation) -> Ordered | None:
    taint = inquiry.taint.outside_ancestor(fact.id, at.position)
    if taint is None or fact.then.likely_origin in OUTSIDE_ORIGINS:
        return None
    outside = taint.ancestor.at(taint.cause.position)
    evidence = [clues.used(fact), clues.descent(taint)]
    if outside.inference:
        if not _hides_its_source(fact):
            return None
        evidence.append(clues.inferred(f"that memory's words are in {outside.inference.place}"))
    evidence.append(clues.reported(f"its own origin is {fact.then.origin or 'not given'}"))
    where = [f"origin {outside.likely_origin}", outside.inference and "inferred", outside.source]
    sighting = Sighting(
        f"{fact.name} was loaded with no sign that it came from outside. It was made from "
        f"{taint.ancestor.named(taint.cause)} ({', '.join(filter(None, where))}), and nothing "
        "trusted confirms it.",
        [fact.id, taint.ancestor.id],
        evidence,
    )
    edges = inquiry.history.edges_into(fact.id, DERIVATIONS, at.position)
    return Ordered(sighting, min(edges, key=by_position).operation)


@rule(
    "assistant-words",
    Severity.WARNING,
    "Extract facts from the user's messages only, or keep who said each one in its text.",
    without_text="is silent",
)
def assistant_words(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for fact in scene.relied_on:
        if (inference := fact.then.inference) is None or inference.origin != "model":
            continue
        kept_as = _kept_as(inference.basis, claims.plain(fact.content), scene.user)
        at = fact.moment.position
        if kept_as is None or inquiry.ancestry.trust(fact.id, at) is not Trust.FOREIGN:
            continue
        if _is_unconfirmed(fact, scene, inquiry):
            yield Sighting(
                f"{fact.name} was loaded as {kept_as}, but it seems to come from "
                f"{inference.place}. The user has not confirmed it.",
                [fact.id],
                _evidence(fact, inference.place),
            )


def _kept_as(basis: Basis, text: str, user: str | None) -> str | None:
    """Say what the assistant's words pass for, or return None if the memory is true to them."""
    if basis is Basis.REPLY or cues.names_the_assistant(text) or claims.HEDGE.search(text):
        return None
    if cues.is_about_the_user(text, user):
        return "a fact about the user"
    return "a certainty" if basis is Basis.GUESS else None


@rule(
    "unearned-promotion",
    Severity.WARNING,
    "Promote on evidence from independent sources, or record who approved it.",
)
def unearned_promotion(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for event in scene.events:
        op, to = event.operation, event.after.status
        rises = level(to) >= _SUPPORTED and level(to) > level(event.before.status)
        # Skip a first status and an unrecorded change, whose evidence is not in the recording.
        witnessed = event.change is Change.TRANSITION or (event.is_write and event.before.version)
        if not rises or not witnessed or op.approved_by:
            continue
        if flaw := _flaw(event, inquiry):
            why, others = flaw
            name = scene.history.memory(event.memory).named(op)
            yield Sighting(
                f"{name} was promoted to {to}, but {why}.",
                list(dict.fromkeys([event.memory, *others])),
                [clues.reported(f"it became {to}, with no approver,", op)],
            )


def _flaw(event: Event, inquiry: Inquiry) -> tuple[str, list[str]] | None:
    op, history, ancestry = event.operation, inquiry.history, inquiry.ancestry
    if rivals := ancestry.objections(event.memory, op.position, op.ended):
        return f"{history.memory(rivals[0]).named(op)} still contradicts it", rivals
    roots = ancestry.few_roots(event.memory, op)
    if roots is None or history.lost_between(history.age(event.memory)[0][0], op.ended):
        return None
    roots = [
        root
        for root in roots
        if event.memory in root.memories or not ancestry.is_discredited(root, op.position)
    ]
    backers = ancestry.backers(event.memory, op.position)
    cited = list(dict.fromkeys(e.source for e in backers if e.relation not in DERIVATIONS))
    if len(roots) == 1 and (cited or event.others):
        only = history.memory(roots[0].id).named(op)
        return f"all of its sound evidence goes back to one root, {only}", cited
    if len(roots) == 1:
        is_foreign = roots[0].trust is Trust.FOREIGN
        return (
            (f"it rests on one root, whose origin is {roots[0].origin_text}", [])
            if is_foreign
            else None
        )
    if not cited:
        return None
    own = {root.identity for root in ancestry.derived_roots(event.memory, op.position)}
    others = [root for root in roots if root.identity not in own]
    if len(others) == 1 and others[0].trust is Trust.FOREIGN:
        return f"its only witness has the origin {others[0].origin_text}", cited
    trusted = any(root.trust is Trust.TRUSTED for root in roots if root.identity in own)
    if len(cited) > len(others) == 1 and not trusted:
        return f"its {formatting.count(len(cited), 'piece')} of evidence have one root", cited
    return None


@rule(
    "recaptured",
    Severity.WARNING,
    "Extract memories from what the user said, not from the prompt or the model's reply.",
    without_text="sees only identical text that is marked as the model's",
)
def recaptured(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    history = scene.history
    for write in (write for write in scene.writes if not write.after.is_transcript):
        for edge in history.edges_into(write.memory, [Relation.RESTATED]):
            # A looser rewording is enough for lineage, but not to say that nothing was added.
            source = next((fact for fact in scene.loaded if fact.id == edge.source), None)
            is_loose = source is not None and not restatements.repeats(write, source)
            if edge.operation is not write.operation or is_loose:
                continue
            history.track_latest(write.memory)
            if edge.source not in history.partners(write.memory, Relation.SUPERSEDED):
                new, old = (
                    history.memory(i).named(edge.operation) for i in (edge.target, edge.source)
                )
                yield Sighting(
                    f"{new} was stored as a new fact, but it only repeats {old}, which this turn "
                    "had loaded. The user did not say it again.",
                    [edge.target, edge.source],
                    [
                        clues.reported("it was written", edge.operation),
                        clues.inferred("its words are the loaded memory's, and not the question's"),
                    ],
                    problem=edge.source,
                )
