"""Rules that find a search that could not work: empty, with another embedder, or a turn late."""

from collections.abc import Iterator
from itertools import islice

from memspan.conventions import Kind
from memspan_collector.formatting import listing, quote
from memspan_collector.history import claims, search_filters, search_misses, user_passages
from memspan_collector.history.activity_index import Topic
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory
from memspan_collector.history.scene import Scene
from memspan_collector.history.search_misses import asks_about, embedder_change, named
from memspan_collector.model import Operation
from memspan_collector.rules import clock_skew, clues
from memspan_collector.rules.clock_skew import Ordered
from memspan_collector.rules.rule import Severity, Sighting, rule

_LISTED = 10
_TURNS_READ = 5
_MIN_SENTENCE_WORDS = 3
# A query is about a question if it has this share of the question's words.
_ABOUT = 0.5


@rule(
    "empty-search",
    Severity.WARNING,
    "Search with no more filters than the memories have, and check that every process opens the "
    "same persistent store.",
    without_text="cannot read filters or queries",
)
def empty_search(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    searches = scene.of_kind(Kind.RETRIEVE)
    served = {_place(search) for search in searches if search.mentions}
    empty = {(_place(op), op.query): op for op in searches if not op.mentions and not op.failed}
    reported = set()
    for (place, _), search in empty.items():
        # Without its text, a search cannot be told from a listing.
        if place in served or place in reported or (search.query or search.filters) is None:
            continue
        memories = search_misses.within_reach(search, scene.user, inquiry)
        memories = [memory for memory in memories if not embedder_change(search, memory)]
        if not memories:
            continue
        memories.sort(key=lambda memory: not asks_about(search, memory))
        sighting = _filtered_out(search, memories) or _store_is_empty(search, memories, inquiry)
        if sighting is None:
            continue
        stored = search_misses.last_stored(scene.history.memory(sighting.memories[0]), search)
        if scene.history.lost_between(stored.ended, search.ended):
            continue
        if weighed := clock_skew.weigh(Ordered(sighting, stored), search, inquiry):
            reported.add(place)
            yield weighed


def _place(search: Operation) -> tuple[str | None, ...]:
    return search.provider, search.owner


def _filtered_out(search: Operation, memories: list[Memory]) -> Sighting | None:
    found = [search_filters.exclusion(search, memory.at(search.position)) for memory in memories]
    first, exclusion = memories[0], found[0]
    is_wanted = asks_about(search, first)
    if exclusion is None or not (is_wanted or all(found)):
        return None
    # Any other filter is most likely meant to leave these memories out.
    is_unknown_field = all(each and each[::2] == (exclusion.field, None) for each in found)
    is_mistake = is_wanted and (exclusion.is_by_session or is_unknown_field)
    return Sighting(
        f"{_sentence(named(search))} found nothing, because it was limited to "
        f"{exclusion.condition}, and {first.named(search)} has {exclusion.value}.",
        [memory.id for memory, each in zip(memories, found, strict=True) if each][:_LISTED],
        [
            clues.reported(f"it was stored with {exclusion.value}", first.operations[0]),
            clues.reported(f"the search required {exclusion.condition}", search),
        ],
        None if is_mistake else Severity.INFO,
        problem=repr((search.provider, exclusion.field, is_mistake)),
    )


def _store_is_empty(search: Operation, memories: list[Memory], inquiry: Inquiry) -> Sighting | None:
    memories = [m for m in memories if not search_filters.exclusion(search, m.at(search.position))]
    if not memories or search.is_from_tool_call:
        return None
    first = memories[0]
    if (reason := search_misses.why_it_had_to_be_found(search, first, inquiry)) is None:
        return None
    return Sighting(
        f"The store came back empty: {named(search)} found nothing, although "
        f"{first.named(search)} was stored, and {reason}."
        + search_misses.restart_note(search, first),
        [memory.id for memory in memories[:_LISTED]],
        [
            clues.reported("the store had it", search_misses.last_stored(first, search)),
            clues.reported("the search found nothing", search),
            clues.inferred("no deletion is on record"),
        ],
        problem=repr((search.provider, "empty")),
    )


def _sentence(words: str) -> str:
    return words[0].upper() + words[1:]


@rule(
    "embedder-changed",
    Severity.WARNING,
    "Embed the old memories again with the new model, or go back to the old model.",
)
def embedder_changed(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for search in scene.of_kind(Kind.RETRIEVE):
        if search.embedder is None or search.failed or not search.query:
            continue
        hits = scene.history.fetch(hit.id for hit in search.mentions)
        old_hits = [memory for memory in hits if embedder_change(search, memory)]
        if hits and not old_hits:
            continue
        missed = [
            memory
            for memory in search_misses.within_reach(search, scene.user, inquiry)
            if memory not in hits and embedder_change(search, memory)
            if not search_filters.exclusion(search, memory.at(search.position))
        ]
        missed.sort(key=lambda memory: not asks_about(search, memory))
        # Hits that fit the query suggest that the store was embedded again, unrecorded.
        is_harmed = bool(missed) and not any(asks_about(search, hit) for hit in hits)
        is_harmed = is_harmed and (not hits or asks_about(search, missed[0]))
        memories = missed if is_harmed else old_hits
        if memories and (change := embedder_change(search, memories[0])):
            outcome = "It was not found." if is_harmed else "Was the store embedded again?"
            yield Sighting(
                f"{memories[0].named(search)} was {change}. {outcome}",
                [memory.id for memory in memories[:_LISTED]],
                [
                    clues.reported(f"it was written with {change.write.embedder}", change.write),
                    clues.reported(f"the search used {search.embedder}", search),
                ],
                None if is_harmed else Severity.INFO,
                problem=repr((change.write.embedder, search.embedder)),
            )
            return


@rule(
    "late-recall",
    Severity.WARNING,
    "Search for the current question, and wait for the result before building the prompt.",
    without_text="could not run",
)
def late_recall(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    if not scene.loaded or not scene.whole or _searched_in_time(scene):
        return
    loaded = {fact.id: fact for fact in scene.loaded}
    searches = _before_the_prompt(scene) or _latest_searches(scene, inquiry)
    for search in searches:
        used = [loaded[hit.id] for hit in search.mentions if hit.id in loaded]
        if not used or search.is_from_tool_call or not _is_a_sentence(search.query or ""):
            continue
        asked = user_passages.key(search.query)
        for earlier in inquiry.activity.turns_opened_by(asked, scene.started - 1, _TURNS_READ):
            # An app may rightly use one question's search again for a follow-up.
            if _is_same_chat(earlier, scene) and earlier.whole and not _searched_in_time(earlier):
                yield Sighting(
                    f"The memories in the prompt, {listing([fact.name for fact in used])}, were "
                    f"fetched for an earlier question, {quote(search.query)}. Nothing was fetched "
                    f"in time for {quote(scene.question)}.",
                    [fact.id for fact in used],
                    [
                        clues.reported("that question was asked", earlier.operations[0]),
                        clues.reported("it was searched for", search),
                        clues.used(used[0]),
                    ],
                    problem=repr(search.provider),
                )
                return


def _is_a_sentence(query: str) -> bool:
    """Return False for keywords, which an earlier message may equal by chance."""
    return len(query.split()) >= _MIN_SENTENCE_WORDS or claims.is_unspaced(query)


def _before_the_prompt(scene: Scene) -> list[Operation]:
    """Return the searches that ended in time for the turn's last prompt or load."""
    uses = scene.main_prompts or scene.of_kind(Kind.LOAD) or scene.of_kind(Kind.ANSWER)
    cutoff = (uses or [scene.last])[-1].position
    return [op for op in scene.of_kind(Kind.RETRIEVE) if op.position < cutoff]


def _searched_in_time(scene: Scene) -> bool:
    """Return whether the turn searched for its own question, or there is no telling."""
    question = scene.typed
    queries = [search.query or "" for search in _before_the_prompt(scene)]
    if not question or any(question in query for query in queries):
        return True
    asked = claims.claim(question)
    return not asked.stems or any(claims.share(asked, claims.claim(q)) > _ABOUT for q in queries)


def _latest_searches(scene: Scene, inquiry: Inquiry) -> list[Operation]:
    """Return the user's last search in an earlier turn, whose hits the app may have kept."""
    searches = inquiry.activity.operations(Topic.SEARCHED, scene.user, until=scene.started)
    return list(islice(searches, 1))


def _is_same_chat(earlier: Scene, scene: Scene) -> bool:
    if earlier.turn is None or scene.turn is None or earlier.key == scene.key:
        return False
    users, sessions = {earlier.user, scene.user}, {earlier.turn.session, scene.turn.session}
    return len(users - {None}) < 2 and (None not in users or len(sessions - {None}) < 2)
