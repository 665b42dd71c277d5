"""Rules that find lost, lossy, duplicate and worthless writes."""

import re
from collections.abc import Iterator

from memspan.conventions import Kind, Role
from memspan_collector import formatting
from memspan_collector.formatting import quote
from memspan_collector.history import claims, lost_extractions, queued_writes
from memspan_collector.history.activity_index import WRITES
from memspan_collector.history.changed_values import changed_value
from memspan_collector.history.corrections import same_text
from memspan_collector.history.history import RETRY_WINDOW
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Change, Event, Memory
from memspan_collector.history.scene import Scene
from memspan_collector.history.status import is_retired
from memspan_collector.model import Mention, Operation, Relation
from memspan_collector.rules import clock_skew, clues
from memspan_collector.rules.clock_skew import Ordered
from memspan_collector.rules.rule import Severity, Sighting, rule

# A summary's sentence repeats a source's sentence if it has this share of the source's words.
_REPEATS = 0.6
# The fingerprints of "" and " ", for when the text was not captured.
_EMPTY = ("12ae32cb1ec02d01", "52109349dabf6910")
_FILLER = re.compile(
    r"(?:(?:hi|hello|hey|bye|goodbye|good (?:morning|afternoon|evening|night)|thanks|thank you"
    r"|cheers|ok|okay|sure|yes|yeah|yep|no|nope|great|cool|nice|perfect|got it|noted|sounds good"
    r"|lol|haha|you(?:'re| are) welcome|no problem|how are you|see you|there|a lot|so much"
    r"|very much|again|(?:the )?user (?:said|says))\b\W*)+",
    re.I,
)
# Other ways in which a summary can keep a hedge.
_UNDECIDED = re.compile(
    r"\b(?:consider|think|chance|whether|undecided|plan(?:s|ning) to|hop(?:e|ing)|could|if\b"
    r"|potential|guess|believ|claim|hypothes|theor|assum|suggest|not yet|tbd|tbc)|\?",
    re.I,
)
_MAX_FILLER = 60
_MIN_PASTED = 30


@rule(
    "lost-write",
    Severity.ERROR,
    "Retry failed writes, wait for queued ones, and check what the provider says it stored.",
    without_text="sees failed and pending writes only",
)
def lost_write(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    failed: dict[object, Sighting] = {}  # several attempts at one write are one finding
    for op in scene.of_kind(*WRITES):
        if not (op.failed or op.pending) or scene.history.lost_between(
            op.ended, op.ended + RETRY_WINDOW
        ):
            continue
        if queued_writes.is_queued(op):
            continue  # no hit will carry its id; `_unextracted_writes` checks these
        named: list[Mention | None] = [*(op.having(Role.WRITTEN) or op.having(Role.SUBJECT))]
        for written in named or [None]:
            if not _succeeded_later(op, written, scene, inquiry):
                failed[written.id if written else op.input] = _lost_in_extraction(
                    op, written, scene
                ) or _unwritten(op, written, inquiry)
    yield from failed.values()
    yield from _unextracted_writes(scene, inquiry)
    for event in scene.events:
        memory = scene.history.memory(event.memory)
        if event.change is Change.OLD_VERSION_RETURNED and event.version:
            sighting = Sighting(
                f"A search returned {quote(event.version.content, memory.id)} after it had "
                f"been rewritten as {memory.named(event.operation)}. The write was lost, or the "
                "index lags behind.",
                [memory.id],
                [clues.reported("the old text came back", event.operation)],
                Severity.INFO,
            )
            rewrite = Ordered(sighting, memory.last_write(event.position))
            if weighed := clock_skew.weigh(rewrite, event.operation, inquiry):
                yield weighed
        elif (said := _ignored_text(event, scene)) is not None:
            yield Sighting(
                f"The write of {quote(said)} gave back the old record, "
                f"{memory.named(event.operation)}, unchanged.",
                [memory.id],
                [
                    clues.reported("the write returned the text it already had", event.operation),
                    clues.inferred("the new text says something that the record does not"),
                ],
            )


def _unextracted_writes(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for search in scene.of_kind(Kind.RETRIEVE):
        if found := queued_writes.unextracted_statement(search, inquiry):
            write, statement = found
            yield Sighting(
                f"{quote(statement)} was queued {queued_writes.wait(write.operation, search)} "
                f"before the search for {quote(search.query)}, which found nothing. No "
                f"search has ever returned a memory of {search.owner}.",
                [write.memory],
                [
                    clues.reported("it was accepted", write.operation),
                    clues.reported("the search found nothing", search),
                    clues.inferred("the query asks about its words"),
                ],
                Severity.WARNING,
                problem=repr((search.provider, search.owner)),
            )


def _succeeded_later(
    op: Operation, written: Mention | None, scene: Scene, inquiry: Inquiry
) -> bool:
    text = written.fingerprint if written else None
    if inquiry.activity.confirmed_after(op, text, inquiry.corrections.holders(text or "")):
        return True
    if written is None:
        # With no text to go by, any later write of the turn may be the retry.
        later = [w for w in scene.of_kind(*WRITES) if w.position > op.position]
        return op.input is None and any(not w.failed and not w.pending for w in later)
    memory = inquiry.history.track_latest(written.id)
    if op.pending and not op.failed:
        return not memory.state.pending or is_retired(memory.state.status)
    return any(
        event.change is not Change.FAILED
        and (
            (event.is_write and event.before.version is not event.after.version)
            or (event.version is not None and event.version.fingerprint == written.fingerprint)
            or (written.fingerprint is None and event.operation.kind is op.kind)
        )
        for event in memory.events
        if event.position > op.position
    )


def _lost_in_extraction(op: Operation, written: Mention | None, scene: Scene) -> Sighting | None:
    if (cause := lost_extractions.cause(op)) is None:
        return None
    # An add may be given the whole conversation, of which only the newest message is new.
    said = scene.question if (scene.question or "\0") in (op.input or "") else op.input
    lost = f"lost {quote(written.content, written.id)}" if written else "stored nothing"
    evidence = [clues.observed("the provider called a model during the add", op)]
    if op.error == lost_extractions.NOT_STORED:
        evidence.append(clues.inferred("the fact is new, and is not among those that were stored"))
    return Sighting(
        f"The add of {quote(said)} raised no error, but {lost}: {cause}.",
        [written.id] if written else [],
        evidence,
        problem=repr((op.provider, op.error)),
    )


def _unwritten(op: Operation, written: Mention | None, inquiry: Inquiry) -> Sighting:
    what = quote(written.content, written.id) if written else quote(op.input)
    memories = [written.id] if written else []
    if op.failed:
        return Sighting(
            f"The {op.kind} of {what} failed ({op.failure}), and no retry succeeded.",
            memories,
            [clues.reported("it failed", op)],
            problem=None if written else repr((op.provider, op.error)),
        )
    searched = inquiry.activity.searched_after(op)
    return Sighting(
        f"{what} was accepted as pending, and "
        + ("no later search has returned it." if searched else "nothing has confirmed it yet."),
        memories,
        [clues.reported("it was accepted", op)],
        Severity.WARNING if searched else Severity.INFO,
    )


def _ignored_text(event: Event, scene: Scene) -> str | None:
    """Return a write's input if the provider ignored it and returned an existing record."""
    op, version = event.operation, event.version
    if (
        op.kind is not Kind.STORE
        or not event.is_write
        or version is None
        or version.operation is op
    ):
        return None
    said = op.input or scene.question
    stored_something = any(w.version and w.version.operation is w.operation for w in scene.writes)
    if said is None or version.content is None or stored_something:
        return None
    new, old = claims.claim(said), claims.claim(version.content)
    adds_specifics = op.input is not None and new.specifics - old.stems
    return said if adds_specifics or changed_value(version.content, said) else None


@rule(
    "lossy-summary",
    Severity.WARNING,
    "Tell the summariser to keep uncertainty, and never replace sources with an empty summary.",
    without_text="sees empty summaries only",
)
def lossy_summary(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for write in scene.writes:
        op, version = write.operation, write.version
        edges = scene.history.edges_into(write.memory, (Relation.SUMMARIZED, Relation.DERIVED))
        ids = list(write.others) or [edge.source for edge in edges if edge.operation is op]
        if version is None or not (ids or op.kind is Kind.SUMMARIZE):
            continue
        is_blank = version.content is not None and not claims.plain(version.content).strip()
        if is_blank or version.fingerprint in _EMPTY:
            yield Sighting(
                f"The summary of {formatting.count(len(ids), 'memory', 'memories')} is empty.",
                [write.memory, *ids],
                [clues.reported("it was written", op)],
            )
            continue
        sources = {id_: scene.history.memory(id_).before(op.position).content for id_ in ids}
        if dropped := _dropped_hedge(version.content, sources):
            id_, hedged, stated = dropped
            yield Sighting(
                f"A summary states {quote(stated)} as a fact, where its source only said "
                f"{quote(hedged)}.",
                [write.memory, id_],
                [
                    clues.reported("it was written", op),
                    clues.inferred("it has the source's words, without their hedge"),
                ],
            )


def _dropped_hedge(summary: object, sources: dict[str, object]) -> tuple[str, str, str] | None:
    said = [(id_, s) for id_, content in sources.items() for s in claims.sentences(content)]
    sure = [claims.claim(sentence) for _, sentence in said if not claims.HEDGE.search(sentence)]
    for id_, sentence in said:
        claim = claims.claim(sentence)
        if not claims.HEDGE.search(sentence) or any(
            claims.share(claim, s) >= _REPEATS for s in sure
        ):
            continue
        # The summary must repeat the hedged part, and not only the rest of its sentence.
        doubted = claims.claim(sentence[next(claims.HEDGE.finditer(sentence)).start() :])
        repeats = [
            stated
            for stated in claims.sentences(summary)
            if claims.share(doubted if doubted.stems else claim, claims.claim(stated)) >= _REPEATS
        ]
        if repeats and not any(claims.HEDGE.search(s) or _UNDECIDED.search(s) for s in repeats):
            return id_, sentence, repeats[0]
    return None


@rule(
    "duplicate",
    Severity.WARNING,
    "Look for the fact before adding it. Copies crowd other memories out of the top hits.",
)
def duplicate(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for event in scene.events:
        memory, version = scene.history.memory(event.memory), event.version
        if version is None or version.operation is not event.operation:
            continue
        copies = inquiry.corrections.with_text(memory, version)
        for copy in copies if version is memory.state.version and _may_be_a_copy(memory) else ():
            if _is_earlier_copy(copy, memory, inquiry):
                yield Sighting(
                    f"{memory.named()} is stored twice, as {copy.id} and as {memory.id}.",
                    [memory.id, copy.id],
                    [clues.reported("the second copy appeared", event.operation)],
                    problem=copy.id,
                )
                break


def _may_be_a_copy(memory: Memory) -> bool:
    state = memory.state
    if state.version is None or is_retired(state.status) or state.pending:
        return False
    if state.is_transcript or state.scope == "session":
        return False
    text = claims.plain(state.content)
    masked = any(m.masked for m in state.version.operation.mentions if m.id == memory.id)
    # With no owner, equal values under two ids may be two settings that are both "on".
    return not masked and (state.owner is not None or len(claims.claim(text).stems) > 1)


def _is_earlier_copy(copy: Memory, memory: Memory, inquiry: Inquiry) -> bool:
    one, other, history = copy.state, memory.state, inquiry.history
    if not _may_be_a_copy(copy) or one.version is None or other.version is None:
        return False
    if (one.version.operation.position, copy.first_named) > (
        other.version.operation.position,
        memory.first_named,
    ):
        return False
    if any(a and b and a != b for a, b in ((one.store, other.store), (one.key, other.key))):
        return False
    declared = (Relation.DUPLICATES, Relation.SUPPORTS, Relation.DERIVED, Relation.SUMMARIZED)
    linked = history.partners(memory.id, Relation.DUPLICATES) or any(
        copy.id in history.partners(memory.id, relation) for relation in declared
    )
    return same_text(one.version) == same_text(other.version) and not linked


@rule(
    "low-value",
    Severity.INFO,
    "Store extracted facts, not raw messages or replies.",
    without_text="could not run",
)
def low_value(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    answer = ((scene.turn and scene.turn.output) or "").strip()
    for write in scene.writes:
        text = claims.plain(write.version and write.version.content).strip()
        if not text or write.after.is_transcript:
            continue
        # In JSON, a short value such as "yes" gets its meaning from its field.
        is_prose = isinstance(write.after.content, str) and write.after.key is None
        if is_prose and len(text) <= _MAX_FILLER and _FILLER.fullmatch(text):
            what = "a greeting or filler"
        elif len(answer) >= _MIN_PASTED and answer in text:
            what = "the agent's own answer"
        else:
            continue
        yield Sighting(
            f"{quote(text)} was stored as a fact, but it is {what}.",
            [write.memory],
            [
                clues.reported("it was written", write.operation),
                clues.inferred(f"it reads as {what}"),
            ],
            problem=what,
        )
