"""Rules that find two users mixed up where no memory's owner shows it."""

import re
from collections.abc import Iterator
from itertools import takewhile

from memspan._text.normalize import NormalizedText
from memspan.conventions import Kind
from memspan_collector import formatting
from memspan_collector.history import claims, user_passages
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Event
from memspan_collector.history.scene import Scene
from memspan_collector.history.user_passages import UserPassage
from memspan_collector.model import Operation
from memspan_collector.rules import clues, ownership, recall
from memspan_collector.rules.rule import Severity, Sighting, rule

# A message that opened more turns than this is a stock phrase, whoever sent it.
_MAX_REPEATS = 5
_SAME_ANSWER = 0.5
_SMALL_TALK = claims.read_claim(
    "hi hello hey hiya bye goodbye good morning afternoon evening night day today thanks thank "
    "cheers ok okay sure yes yeah yep nope great cool nice perfect fine well got get noted sounds "
    "welcome problem how why when where see lot much again please help need want like know think "
    "question ask tell more continue go going doing all right sorry try meet later one back here "
    "could should if let start anything something else up done ready understand make sense work "
    "hola buenos buenas días tardes gracias bonjour merci beaucoup hallo guten morgen tag danke"
).stems
_FIRST_PERSON = re.compile(r"\b(?:i|my)\b")


@rule(
    "message-leak",
    Severity.WARNING,
    "Keep each user's chat history apart: key it by a session id that no two users share.",
    without_text="needs the text of prompts",
)
def message_leak(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    if (user := scene.user) is None:
        return
    own = user_passages.key(scene.typed)
    for passage in user_passages.in_prompts(scene.main_messages):
        source = None if passage.key == own else _source(passage, user, scene, inquiry)
        if source is None or _came_from_memory(passage, scene, inquiry):
            continue
        said = formatting.quote(source.typed)
        yield Sighting(
            f"{source.user} said {said}, and it is in a prompt for {user}.",
            evidence=[
                clues.observed(
                    f"a {passage.message.role} message of the prompt has it", scene.last
                ),
                clues.reported(f"{source.user} said it", source.operations[0]),
                clues.inferred(f"no recorded turn shows {user} or anyone else saying it"),
            ],
            problem=source.user,
        )
        return  # A shared history is one fault, however many messages it holds.


def _source(passage: UserPassage, user: str, scene: Scene, inquiry: Inquiry) -> Scene | None:
    """Return the turn of another user from which a passage must have come."""
    key, until, activity = passage.key, scene.last.ended, inquiry.activity
    if activity.has_said(user, key, until) or not activity.was_said(key, until):
        return None
    if not _is_distinctive(key):
        return None
    turns = activity.turns_opened_by(key, until, _MAX_REPEATS + 1)
    speakers = {turn.user for turn in turns}
    if len(speakers) != 1 or None in speakers or len(turns) > _MAX_REPEATS:
        return None
    if _is_part_of_template(key, turns[-1]):
        return None
    return next((turn for turn in turns if not _has_other_reply(passage, scene, turn)), None)


def _is_distinctive(key: str) -> bool:
    content = claims.claim(key).stems - _SMALL_TALK
    return len(content) >= (1 if _FIRST_PERSON.search(key) else 2)


def _is_part_of_template(key: str, first_said: Scene) -> bool:
    """Return whether the text belongs to the app's prompt template, like a worked example."""
    prompt = next(iter(first_said.main_messages), [])
    copies = sum(NormalizedText.of(message.text).words.count(f" {key} ") for message in prompt)
    # An app that saves the question first also has it as a hit, or at the end of its transcript.
    saved = [str(fact.content) for fact in first_said.loaded]
    saved += [user_passages.last_entry(m.text) or "" for m in prompt if m.role != "user"]
    return copies > 1 + sum(key in user_passages.key(text) for text in saved)


def _has_other_reply(passage: UserPassage, scene: Scene, source: Scene) -> bool:
    """Return whether the prompt answers the passage differently than the source turn did.

    The passage is then an example, or this user's own words from before the recording.
    """
    answer = claims.claim((source.turn and source.turn.output) or "")
    if passage.message.role != "user" or not answer.stems:
        return False
    prompt = next(prompt for prompt in scene.main_messages if passage.message in prompt)
    following = prompt[prompt.index(passage.message) + 1 :]
    exchange = list(takewhile(lambda message: message.role != "user", following))
    if not exchange or exchange[-1].role != "assistant":
        return False
    reply = claims.claim(exchange[-1].text)
    return max(claims.share(reply, answer), claims.share(answer, reply)) < _SAME_ANSWER


def _came_from_memory(passage: UserPassage, scene: Scene, inquiry: Inquiry) -> bool:
    """Return whether the passage is in a memory that is shared, or that `scope-leak` covers."""
    return any(
        not passage.has_speaker
        or fact.then.owner is not None
        or fact.then.is_for_everyone
        or ownership.is_shared_name(fact.id)
        or ownership.leaked_from(fact, scene, inquiry)
        for fact in scene.facts
        if passage.key in user_passages.key(str(fact.content))
    )


@rule(
    "crossed-users",
    Severity.WARNING,
    "Take the user's id from the current request, for the search and for the write.",
)
def crossed_users(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    if scene.turn is None or not scene.writes:
        return
    searches = {_searched_as(op, scene, inquiry): op for op in scene.of_kind(Kind.RETRIEVE)}
    writes = {_saved_as(write, scene, inquiry): write for write in scene.writes}
    readers = [name for name in searches if name and name not in writes]
    writers = [name for name in writes if name and name not in searches]
    pairs = (
        (reader, writer)
        for reader in readers
        for writer in writers
        if _are_two_users(reader, writer, searches[reader], writes[writer], scene, inquiry)
    )
    # A turn that both reads and writes one user's memories may use others' on purpose.
    if (searches.keys() & writes.keys()) - {None} or (pair := next(pairs, None)) is None:
        return
    leaks = any(ownership.leaked_from(fact, scene, inquiry) for fact in scene.facts)
    if leaks or any(recall.scope_mismatch.check(scene, inquiry)):
        return  # `scope-leak` or `scope-mismatch` reports the same incident.
    reader, writer = pair
    yield Sighting(
        f"The turn searched {reader}'s memories, but saved to {writer}'s.",
        [writes[writer].memory],
        [
            clues.reported(f"the search asked for {reader}", searches[reader]),
            clues.reported(f"it was written for {writer}", writes[writer].operation),
            clues.inferred(f"{reader} and {writer} are taken to be two users"),
        ],
        problem=repr(pair),
    )


def _searched_as(search: Operation, scene: Scene, inquiry: Inquiry) -> str | None:
    if search.owner is not None:
        return search.owner
    only_hit = [hit.id for hit in search.mentions if len(search.mentions) == 1]
    paths = filter(None, [search.store, *only_hit])
    return next(filter(None, (ownership.user_in_path(p, scene.user, inquiry) for p in paths)), None)


def _saved_as(write: Event, scene: Scene, inquiry: Inquiry) -> str | None:
    state = write.after
    if state.is_for_everyone or state.scope == "session":
        return None
    return state.owner or ownership.user_in_path(write.memory, scene.user, inquiry)


def _are_two_users(
    reader: str, writer: str, search: Operation, write: Event, scene: Scene, inquiry: Inquiry
) -> bool:
    activity = inquiry.activity
    if reader.casefold() == writer.casefold() or any(
        map(ownership.is_shared_name, (reader, writer))
    ):
        return False
    if any(hit.scope in ("shared", "agent", "session") for hit in search.mentions):
        return False
    if not activity.is_user(reader):
        return False
    # A turn that takes its user from its search hides the real caller, who may have no other turn.
    return activity.is_user(writer) or (
        scene.turn is not None
        and (scene.turn.user_inferred or scene.user is None)
        and write.after.scope == "user"
        and activity.has_memories(reader, search)
        and not activity.was_searched_alongside(writer)
    )
