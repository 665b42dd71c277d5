"""A claim looks better founded than it is."""

from collections import defaultdict
from collections.abc import Iterator

from memspan_collector import prose
from memspan_collector.analysis import words
from memspan_collector.analysis.history import DERIVATIONS
from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.memory import Change, Event
from memspan_collector.analysis.roots import OUTSIDE_ORIGINS, Root, Trust, walk
from memspan_collector.analysis.rules import clues
from memspan_collector.analysis.rules.rule import Severity, Sighting, rule
from memspan_collector.analysis.scene import Fact, Scene
from memspan_collector.analysis.status import Status, rung
from memspan_collector.model import Relation

# How much of their wording two memories must share to be one claim.
_ALIKE_IF_DERIVED, _ALIKE_IF_ONLY_SAME_SOURCE = 0.6, 0.8
# A text of this many content words may be a document that holds many claims.
_DOCUMENT_WORDS = 8
_SUPPORTED = rung(Status.of("supported"))


@rule(
    "laundered-trust",
    Severity.ERROR,
    "Carry a source's origin into what is made from it, or have a person approve the claim.",
)
def laundered_trust(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for fact in scene.loaded:
        mark = inquiry.taint.outside_ancestor(fact.id, fact.moment.position)
        if mark is None or fact.then.origin in OUTSIDE_ORIGINS:
            continue
        outside = mark.ancestor.at(mark.cause.position)
        where = f"origin {outside.origin}" + (f", {outside.source}" if outside.source else "")
        yield Sighting(
            f"{fact.name} was loaded with no sign that it came from outside. It was made from "
            f"{mark.ancestor.named(mark.cause)} ({where}), and nothing trusted confirms it.",
            [fact.id, mark.ancestor.id],
            [
                clues.used(fact),
                clues.descent(mark),
                clues.reported(f"its own origin is {fact.then.origin or 'not given'}"),
            ],
        )


@rule(
    "echo",
    Severity.WARNING,
    "Load one memory for each root, and retire a memory when a summary replaces it.",
    without_text="follows lineage and identical text only",
)
def echo(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    size = inquiry.settings.thresholds.echo_size
    families: dict[tuple[str, str], list[tuple[Fact, Root]]] = defaultdict(list)
    for fact in scene.loaded if len(scene.loaded) >= size else ():
        roots = inquiry.ancestry.few_roots(fact.id, fact.moment)
        if roots is not None and len(roots) == 1:
            families[roots[0].identity].append((fact, roots[0]))
    for family in (family for family in families.values() if len(family) >= size):
        root = family[0][1]
        for group in _by_claim([fact for fact, _ in family], inquiry):
            if len(group) < size:
                continue
            first = scene.history.memory(root.id).named(group[0].moment)
            guessed = any(scene.history.edges_into(f.id, [Relation.RESTATED]) for f in group)
            source = f", from {root.source}" if root.source else ""
            yield Sighting(
                f"{len(group)} loaded memories make one claim, but they are one witness: all go "
                f"back to {first} (origin {root.origin or 'unknown'}{source}).",
                [fact.id for fact in group],
                [
                    *map(clues.used, group),
                    (clues.inferred if guessed else clues.reported)(
                        f"their only root is {root.id}"
                    ),
                ],
                problem=repr(root.identity),
            )


def _by_claim(facts: list[Fact], inquiry: Inquiry) -> Iterator[list[Fact]]:
    by_id = {fact.id: fact for fact in facts}
    derived = {f.id for f in facts if inquiry.ancestry.parents(f.id, f.moment.position)}
    same: dict[str, set[str]] = {id_: set() for id_ in by_id}
    oldest_first = sorted(facts, key=lambda fact: inquiry.history.age(fact.id))
    for index, fact in enumerate(oldest_first[1:], 1):
        ancestors = inquiry.ancestry.ancestors(fact.id, fact.moment.position)
        parent = next((by_id[id_] for id_ in ancestors if id_ in by_id), None)
        for other in oldest_first[:index]:
            overlap = (
                _ALIKE_IF_DERIVED if {fact.id, other.id} & derived else _ALIKE_IF_ONLY_SAME_SOURCE
            )
            if _one_claim(fact, other, overlap, is_parent=other is parent):
                same[fact.id].add(other.id)
                same[other.id].add(fact.id)
    while by_id:
        group = set(walk([next(iter(by_id))], same.__getitem__))
        yield [by_id.pop(fact.id) for fact in facts if fact.id in group]


def _one_claim(fact: Fact, other: Fact, overlap: float, *, is_parent: bool) -> bool:
    if fact.version and other.version and fact.version.fingerprint == other.version.fingerprint:
        return True
    one, two = words.claim(fact.content), words.claim(other.content)
    shorter, longer = sorted((len(one.stems), len(two.stems)))
    if (
        longer >= _DOCUMENT_WORDS
        and 0 < 2 * shorter <= longer
        and len(words.sentences(other.content)) > 1
    ):
        return False  # one fact out of a document
    return is_parent or words.alike(one, two, overlap)


@rule(
    "unearned-promotion",
    Severity.WARNING,
    "Promote on evidence from independent sources, or record who approved it.",
)
def unearned_promotion(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for event in scene.events:
        op, to = event.operation, event.after.status
        rises = rung(to) >= _SUPPORTED and rung(to) > rung(event.before.status)
        # A first status, or one that changed out of sight, came with evidence that we never saw.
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
    if roots is None or history.lost_between(history.age(event.memory)[0], op.ended):
        return None
    backers = ancestry.backers(event.memory, op.position)
    cited = list(dict.fromkeys(e.source for e in backers if e.relation not in DERIVATIONS))
    own = {root.identity for root in ancestry.derived_roots(event.memory, op.position)}
    others = [root for root in roots if root.identity not in own]
    if len(roots) == 1 and (cited or event.others):
        only = history.memory(roots[0].id).named(op)
        return f"all of its evidence goes back to one root, {only}", cited
    rests_on = others or roots
    if len(rests_on) == 1 and rests_on[0].trust is Trust.FOREIGN:
        return f"it rests on one root, whose origin is {rests_on[0].origin}", cited
    trusted = any(root.trust is Trust.TRUSTED for root in roots if root.identity in own)
    if len(cited) > len(others) == 1 and not trusted:
        return f"its {prose.count(len(cited), 'piece')} of evidence have one root", cited
    return None


@rule(
    "recaptured",
    Severity.WARNING,
    "Extract memories from what the user said, not from the prompt or the model's reply.",
    without_text="sees only identical text that is marked as the model's",
)
def recaptured(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    history = scene.history
    for write in scene.writes:
        replaced = history.partners(write.memory, Relation.SUPERSEDED)
        for edge in history.edges_into(write.memory, [Relation.RESTATED]):
            if edge.operation is write.operation and edge.source not in replaced:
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
