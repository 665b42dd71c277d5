"""The `echo` rule: several loaded memories make one claim and descend from one root."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from memspan_collector.history import claims
from memspan_collector.history.facts import Fact
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.lineage import Root, walk
from memspan_collector.history.scene import Scene
from memspan_collector.model import Relation
from memspan_collector.rules import clues
from memspan_collector.rules.rule import Severity, Sighting, rule

# Shares of content words: for two memories to be alike, and for one to repeat another.
_ALIKE, _REPEATS = 0.8, 0.6


@rule(
    "echo",
    Severity.WARNING,
    "Load one memory for each root, and retire a memory when a summary replaces it.",
    without_text="follows lineage and identical text only",
)
def echo(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    size = inquiry.settings.thresholds.echo_size
    families: dict[tuple[str, str], list[tuple[Fact, Root]]] = defaultdict(list)
    for fact in scene.loaded if _may_hold_a_family(scene, size) else ():
        roots = inquiry.ancestry.few_roots(fact.id, fact.moment)
        if roots is not None and len(roots) == 1:
            families[roots[0].identity].append((fact, roots[0]))
    for family in (family for family in families.values() if len(family) >= size):
        root = family[0][1]
        for group in _by_claim([fact for fact, _ in family], root, inquiry):
            if len(group) >= size:
                yield _sighting(group, root, inquiry)


def _may_hold_a_family(scene: Scene, size: int) -> bool:
    """Rule out most scenes quickly: memories with no edges share a root only through a source."""
    unbacked = [fact for fact in scene.loaded if not scene.history.has_edges_into(fact.id)]
    sources = [fact.then.source for fact in unbacked if fact.then.source]
    sharing = len(sources) - len(set(sources)) + bool(unbacked)
    return len(scene.loaded) - len(unbacked) + sharing >= size


def _sighting(group: list[Fact], root: Root, inquiry: Inquiry) -> Sighting:
    history, moment = inquiry.history, group[0].moment
    guessed = any(history.edges_into(f.id, [Relation.RESTATED], f.moment.position) for f in group)
    source = f", from {root.source}" if root.source else ""
    return Sighting(
        f"{len(group)} loaded memories make one claim, but they are one witness: all go back to "
        f"{history.memory(root.id).named(moment)} (origin {root.origin_text}{source}).",
        [fact.id for fact in group],
        [
            *map(clues.used, group),
            (clues.inferred if guessed else clues.reported)(f"their only root is {root.id}"),
        ],
        problem=repr(root.identity),
    )


def _by_claim(facts: list[Fact], root: Root, inquiry: Inquiry) -> list[list[Fact]]:
    """Group the facts that make the same claim."""
    by_id = {fact.id: claims.claim(fact.content) for fact in facts}
    original = claims.claim(inquiry.history.memory(root.id).at(facts[0].moment.position).content)
    retold = [
        fact.id
        for fact in facts
        if inquiry.ancestry.parents(fact.id, fact.moment.position)
        and claims.share(original, by_id[fact.id]) >= _REPEATS
    ]
    pairs = list(combinations(retold, 2))
    for one, other in combinations(facts, 2):
        equal = (
            one.version and other.version and one.version.fingerprint == other.version.fingerprint
        )
        if equal or _alike(by_id[one.id], by_id[other.id]):
            pairs.append((one.id, other.id))
    groups = _connected(facts, pairs)
    if len(groups) > 1:  # walking the lineage is slow, so it is tried last
        groups = _connected(facts, pairs + _derived_pairs(facts, by_id, inquiry))
    return groups


def _connected(facts: list[Fact], pairs: list[tuple[str, str]]) -> list[list[Fact]]:
    neighbours: dict[str, set[str]] = {fact.id: set() for fact in facts}
    for one, other in pairs:
        neighbours[one].add(other)
        neighbours[other].add(one)
    left, groups = {fact.id: fact for fact in facts}, []
    while left:
        ids = set(walk([next(iter(left))], neighbours.__getitem__))
        groups.append([left.pop(fact.id) for fact in facts if fact.id in ids])
    return groups


def _alike(one: claims.Claim, other: claims.Claim) -> bool:
    """Return whether two claims match at a similar length, unlike a document and its excerpt."""
    shorter, longer = sorted((len(one.stems), len(other.stems)))
    return claims.alike(one, other, _ALIKE) and shorter >= _REPEATS * longer


def _derived_pairs(
    facts: list[Fact], by_id: dict[str, claims.Claim], inquiry: Inquiry
) -> list[tuple[str, str]]:
    """Pair each memory with its nearest loaded ancestor, unless that holds several facts."""
    children: dict[str, list[str]] = defaultdict(list)
    for fact in sorted(facts, key=lambda fact: fact.memory.first_named)[1:]:
        ancestors = inquiry.ancestry.ancestors(fact.id, fact.moment.position)
        if parent := next((id_ for id_ in ancestors if id_ in by_id), None):
            children[parent].append(fact.id)
    pairs = []
    for parent, ids in children.items():
        whole = by_id[parent]
        extracts = [
            by_id[i] for i in ids if claims.share(by_id[i], whole) > claims.share(whole, by_id[i])
        ]
        if all(claims.alike(a, b, _ALIKE) for a, b in combinations(extracts, 2)):
            pairs += [(parent, id_) for id_ in ids]
    return pairs
