"""Rules that find a write that destroyed true facts along with what it was meant to change."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from memspan._text.json_fields import leaves
from memspan.conventions import Kind
from memspan_collector.formatting import count, listing, quote
from memspan_collector.history import claims
from memspan_collector.history.activity_index import Topic
from memspan_collector.history.changed_values import changed_value
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Change, Event, Memory, Version
from memspan_collector.history.scene import Scene
from memspan_collector.model import Operation, Relation
from memspan_collector.rules import clues
from memspan_collector.rules.rule import Severity, Sighting, rule

_VERSIONS_BACK = 3
_SEARCHES_READ = 40
_MAX_RETIRED = 50
_FROM_MODEL_CALL = "a model call"
# One unrelated fact may be a correction in other words, as "Eats steak" is of "Is vegetarian".
_WORTH_A_NOTE, _WORTH_A_WARNING = 2, 3
_WORD, _MAX_NAME_WORDS = re.compile(r"\w+"), 3
# A first word such as "Lives" or "Works" is no name, and the facts do have it in common.
_VERB = re.compile(r"\w+(?:[^aiu]s|ed)")


@rule(
    "lost-update",
    Severity.WARNING,
    "Read the memory again just before writing it, lock it, or keep each fact under its own key.",
    without_text="could not run",
)
def lost_update(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for write in scene.writes:
        new, replaced = write.version, write.before.version
        if new is None or replaced is None or new is replaced or not replaced.written:
            continue
        if new.content is None or replaced.content is None or new.trimmed or replaced.trimmed:
            continue
        memory = scene.history.memory(write.memory)
        older = memory.versions[: replaced.number - 1][-_VERSIONS_BACK:]
        if not (bases := [base for base in older if _undoes(base, replaced, new)]):
            continue
        if (read := _last_read(write, replaced.operation, scene, inquiry)) is None:
            continue
        seen = next(hit.fingerprint for hit in read.mentions if hit.id == memory.id)
        base = next((base for base in reversed(bases) if base.fingerprint == seen), None)
        if base is None or scene.history.lost_between(read.ended, write.operation.ended):
            continue
        if _is_same_writer(replaced.operation, write.operation) and _words(base) == _words(new):
            continue  # the writer took its own change back
        yield Sighting(
            f"{memory.id} was written from an outdated read, which undid a change made in "
            f"between. It lost {quote(_added(base, replaced))}.",
            [memory.id],
            [
                clues.reported(f"version {base.number} was read", read),
                clues.reported(f"version {replaced.number} was written", replaced.operation),
                clues.reported(f"version {new.number} replaced it", write.operation),
                clues.inferred("the last write was made from that read"),
            ],
        )


def _words(version: Version) -> set[tuple[str, str]]:
    """Return the words of each field, which a change of order or layout leaves the same."""
    return {
        (field, stem)
        for field, value in leaves(version.content)
        for stem in claims.claim(str(value)).stems
    }


def _undoes(base: Version, changed: Version, new: Version) -> bool:
    """Return whether `new` is like `base`, with the change from `base` to `changed` taken back."""
    if base.content is None:
        return False
    old, middle, last = _words(base), _words(changed), _words(new)
    added, removed = middle - old, old - middle
    is_lost = 2 * len(added & last) < len(added) if added else bool(removed)
    return is_lost and removed <= last and 2 * len(old & last) >= len(old)


def _added(base: Version, changed: Version) -> Any:
    def parts(version: Version) -> list[str]:
        return [
            sentence if isinstance(value, str) and " " in value else f"{field}: {sentence}"
            for field, value in leaves(version.content)
            for sentence in claims.sentences(str(value))
        ]

    known = set(parts(base))
    return " ".join(part.removeprefix(": ") for part in parts(changed) if part not in known) or (
        "a removal"
    )


def _last_read(write: Event, other: Operation, scene: Scene, inquiry: Inquiry) -> Operation | None:
    """Return the last read of the memory that the writer is likely to have made.

    `other` is the write that it replaced.
    """
    op = write.operation

    def is_read(search: Operation) -> bool:
        is_earlier = search.kind is Kind.RETRIEVE and search.position < op.position
        return is_earlier and any(hit.id == write.memory for hit in search.mentions)

    def may_be_the_writers(search: Operation) -> bool:
        if search.process != op.process:
            return False
        if op.turn is not None:  # a session may keep a copy from one turn to the next
            return op.session is not None and other.session != op.session == search.session
        its_scene = None if search.turn is None else inquiry.activity.scene(search.scene)
        # A turn that was inferred from a model call has ended by the time that it writes.
        return its_scene is None or (
            its_scene.turn is not None and its_scene.turn.inferred == _FROM_MODEL_CALL
        )

    if own := [search for search in scene.operations if is_read(search)]:
        return own[-1]
    searches = (
        search
        for user in {None, op.user, other.user, write.after.owner}
        for search in islice(
            inquiry.activity.operations(Topic.SEARCHED, user, until=op.ended), _SEARCHES_READ
        )
    )
    reads = (search for search in searches if is_read(search) and may_be_the_writers(search))
    return max(reads, key=lambda search: search.position, default=None)


def _is_same_writer(one: Operation, other: Operation) -> bool:
    return (one.turn, one.process) == (other.turn, other.process)


@rule(
    "unrelated-retired",
    Severity.WARNING,
    "Reinstate them, and let a new fact replace only the facts that it contradicts.",
    without_text="could not run",
)
def unrelated_retired(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for op, successors, retired in _replacements(scene):
        if len(retired) < _WORTH_A_NOTE:
            continue
        topics = _unrelated_topics(successors, retired[:_MAX_RETIRED], op)
        if len(topics) < _WORTH_A_NOTE:
            continue
        lost = [memory for topic in topics for memory in topic]
        # If the new fact has a rightful predecessor, none of the others can be it.
        is_sure = len(topics) + (len(lost) < len(retired)) >= _WORTH_A_WARNING
        yield Sighting(
            f"{listing([each.named(op) for each in successors])} retired "
            f"{count(len(lost), 'fact')} about other things: "
            f"{listing([memory.named(op) for memory in lost])}.",
            [memory.id for memory in (*lost, *successors)],
            [
                clues.reported("they were retired", op),
                clues.inferred("they share no words with it or with each other, but for a name"),
            ],
            None if is_sure else Severity.INFO,
            problem=successors[0].id,
        )


def _replacements(scene: Scene) -> Iterator[tuple[Operation, list[Memory], list[Memory]]]:
    """Yield each replacement's last operation, with its new memories and those that it retired."""
    history = scene.history
    named: dict[str, Operation] = {}
    unnamed: list[Event] = []
    for event in scene.events:
        if event.change is Change.SUPERSEDED and event.others and not event.operation.inferred:
            named[event.others[0]] = event.operation
        elif event.change is Change.SUPERSEDED or _is_deleted_by_an_add(event, scene):
            unnamed.append(event)
    for id_, op in named.items():
        edges = history.edges_into(id_, [Relation.SUPERSEDED], op.position)
        # Outside a turn each supersede is a scene, and so the earlier ones count too.
        own = [edge for edge in edges if edge.operation.turn == op.turn]
        yield op, [history.memory(id_)], history.fetch(edge.source for edge in own)
    facts = [write.memory for write in scene.writes if not write.after.is_transcript]
    if unnamed and facts:
        retired = dict.fromkeys(event.memory for event in unnamed)
        yield unnamed[-1].operation, history.fetch(dict.fromkeys(facts)), history.fetch(retired)


def _is_deleted_by_an_add(event: Event, scene: Scene) -> bool:
    call = (event.operation.provider, event.operation.started)
    return (
        event.change is Change.FORGOTTEN
        and event.operation.method is not None
        and any((op.provider, op.started) == call for op in scene.of_kind(Kind.STORE))
    )


def _unrelated_topics(
    successors: Sequence[Memory], retired: Sequence[Memory], op: Operation
) -> list[list[Memory]]:
    """Group the retired memories by shared words, and leave out the successors' group."""
    memories = [*successors, *retired]
    states = {memory: memory.at(op.position) for memory in memories}
    if any(state.content is None for state in states.values()):
        return []
    texts = {memory: claims.plain(state.content) for memory, state in states.items()}
    owner = claims.claim(states[successors[0]].owner or "").stems
    name = _opening_name(list(texts.values()))

    def signs(memory: Memory) -> set[str]:
        found = set(claims.claim(texts[memory]).stems - owner - name)
        if name - owner:  # the name may be a thing's, as in "Budget is 500" and "Budget is 600"
            found.add(" ".join(texts[memory].lower().split()[:2]))
        return found | {f"{key}=" for key in [states[memory].key] if key}

    groups = [({sign for each in successors for sign in signs(each)}, list(successors))]
    for memory in retired:
        own, members = signs(memory), [memory]
        if states[memory].is_transcript or any(
            changed_value(states[memory].content, states[new].content) for new in successors
        ):
            own |= signs(successors[0])
        for group in [group for group in groups if group[0] & own]:
            groups.remove(group)
            own, members = own | group[0], [*group[1], *members]
        groups.append((own, members))
    return [members for _, members in groups if successors[0] not in members]


def _opening_name(texts: list[str]) -> frozenset[str]:
    """Return the stems of the name that all of the facts begin with, if there is one."""
    columns = zip(*(_WORD.findall(text)[:_MAX_NAME_WORDS] for text in texts), strict=False)
    shared = [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]
    name = " ".join(takewhile(str.istitle, shared))
    return frozenset() if _VERB.fullmatch(name) else claims.claim(name).stems
