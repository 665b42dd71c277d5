"""Decides which text a turn's report may show: none at all, or all but other users'."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from memspan._text.json_fields import leaves
from memspan._text.normalize import normalize
from memspan_collector import formatting
from memspan_collector.data.quotes import Quotes, is_distinctive
from memspan_collector.data.related_history import named_in
from memspan_collector.history.chat_history import EarlierMessage, Summary
from memspan_collector.history.facts import Fact
from memspan_collector.history.memory import Memory
from memspan_collector.history.selection import Selection
from memspan_collector.model import IN_TURN, OPERATION_TEXTS, TurnSummary
from memspan_collector.presentation import glossary
from memspan_collector.queries.complaints import Complaint
from memspan_collector.queries.context_changes import TurnContext
from memspan_collector.queries.other_users import is_another_users
from memspan_collector.queries.prompt_parts import Part, PartKind
from memspan_collector.queries.queries import Queries
from memspan_collector.rules import ownership
from memspan_collector.rules.findings import Finding, Replay, in_scene
from memspan_collector.rules.leaks import crossed_users, message_leak

WITHHELD = "[withheld]"
_QUOTE = re.compile(r"“[^”]*”")
_OWN_TURNS_SEARCHED = 5_000


class Redaction:
    """Shows everything. It serves results that are not about one user, such as a list of turns."""

    with_text = True

    def words(self, text: str) -> str | None:
        """Return what may be shown of a recorded text, or None if nothing may."""
        return text

    def sentence(self, message: str) -> str | None:
        """Return what may be shown of one of memspan's messages, which may quote any text."""
        return message

    def hides_evidence(self, finding: Finding) -> bool:
        return False


class TurnRedaction(Redaction):
    """Where text may be another user's, it is withheld unless it is known to be this user's."""

    def __init__(
        self,
        replay: Replay,
        context: TurnContext,
        complaint: Complaint | None,
        queries: Queries,
        *,
        with_text: bool,
    ) -> None:
        self.with_text = with_text
        self._replay, self._complaint, self._queries = replay, complaint, queries
        self._numbers = {fact.id: number for number, fact in enumerate(replay.facts, 1)}
        self._said = context.session.messages
        scene, self._inquiry = queries.scene(replay.turn.id)
        # The settings may suppress these findings, so their rules are run here.
        leaks = in_scene(scene, self._inquiry, [message_leak])
        # A user who was inferred from a search is the wrong one if the search was.
        is_unsure = replay.turn.user_inferred and in_scene(scene, self._inquiry, [crossed_users])
        self._user = None if is_unsure else replay.user
        findings = [*replay.findings, *leaks]
        facts = [*replay.facts, *self._loaded_earlier(context)]
        named = named_in([replay]).union(
            (fact.id for fact in facts),
            *(finding.memories for finding in findings),
            *(event.others for event in replay.events),
            (*complaint.diagnosis.memories, *complaint.diagnosis.competitors) if complaint else (),
        )
        self._memories = self._inquiry.history.fetch(named)
        self._hidden = {m.id: m for m in self._memories if self._is_anothers(m)}
        for fact in facts:
            if write := ownership.write_by_another_user(fact, self._inquiry):
                self._hidden |= {
                    m.id: m for m in self._inquiry.history.fetch([fact.id, write.memory])
                }
        cited = queries.turns.turns({c.turn for f in findings for c in f.evidence if c.turn})
        turns = [*cited, *context.session.turns]
        self._hidden_turns = {turn.id: turn for turn in turns if self.hides_turn(turn)}
        self.is_prompt_mixed = (
            bool(leaks)
            or any(fact.id in self._hidden and fact.loaded is not False for fact in facts)
            or any(map(self.hides_turn, context.session.turns))
        )
        """Whether the prompt may have another user's text in it."""
        self._copies = Quotes(self._hidden_texts(), WITHHELD)

    @property
    def involves_others(self) -> bool:
        return bool(self._hidden or self._hidden_turns)

    def hides_memory(self, id_: str) -> bool:
        return id_ in self._hidden

    def hides_turn(self, turn: TurnSummary) -> bool:
        own = self._replay.turn
        is_same_session = own.session is not None and turn.session == own.session
        if turn.id == own.id or (own.user is None and is_same_session):
            return False
        return turn.user not in (None, self._user)

    def hides_evidence(self, finding: Finding) -> bool:
        return (
            not self.with_text
            or any(map(self.hides_memory, finding.memories))
            or any(clue.turn in self._hidden_turns for clue in finding.evidence)
        )

    def words(self, text: str) -> str | None:
        return str(self._copies.scrub(text)) if self.with_text else None

    def sentence(self, message: str) -> str | None:
        # A quoted text may have quotation marks of its own, so known quotes are replaced first.
        for quote in self._hidden_quotes:
            message = message.replace(quote, WITHHELD)
        if self.with_text and self._has_other_users:
            message = _QUOTE.sub(lambda m: m[0] if self._is_own(m[0]) else WITHHELD, message)
        return self.words(message)

    def memory(self, id_: str, content: Any) -> str:
        if self.hides_memory(id_):
            return "(another user's memory)"
        if not self.with_text:
            # An id such as `ann/peanut-allergy` would tell as much as the text.
            return f"Memory {self._numbers.setdefault(id_, len(self._numbers) + 1)}"
        return self.words(glossary.memory(content, id_)) or ""

    def message(self, said: EarlierMessage) -> str | None:
        return None if self.hides_turn(said.turn) else self.words(said.text)

    def summary(self, summary: Summary) -> str | None:
        return None if self.is_prompt_mixed else self.words(summary.text)

    def part(self, part: Part) -> str | None:
        if part.fact is not None and self.hides_memory(part.fact.id):
            return None
        if part.said is not None and self.hides_turn(part.said.turn):
            return None
        is_own = part.fact or part.said or self._is_question(part)
        return self.words(part.text) if is_own or not self.is_prompt_mixed else None

    def _loaded_earlier(self, context: TurnContext) -> list[Fact]:
        """What leaked into an earlier turn stays in the history, as in a tool's result."""
        if not context.session.history.is_carried:
            return []
        keys = [IN_TURN + turn.id for turn in context.session.turns][:-1]
        return [fact for scene in self._inquiry.load(keys) for fact in scene.loaded]

    def _is_question(self, part: Part) -> bool:
        return part.kind is PartKind.QUESTION and self._replay.question is not None

    def _is_anothers(self, memory: Memory) -> bool:
        return is_another_users(memory, self._user, self._inquiry)

    @cached_property
    def _has_other_users(self) -> bool:
        return self.involves_others or bool(set(self._queries.choices.users) - {self._user})

    @cached_property
    def _hidden_quotes(self) -> set[str]:
        contents = [v.content for memory in self._hidden.values() for v in memory.versions]
        contents += _dialogue(self._hidden_turns.values())
        return {formatting.quote(content) for content in contents if content is not None}

    def _hidden_texts(self) -> set[str]:
        """Return other users' texts, apart from those that this user has as well."""
        own = [turn.turn for turn in self._said if not self.hides_turn(turn.turn)]
        said = set(_dialogue(self._hidden_turns.values())) - set(
            _dialogue([*own, self._replay.turn])
        )
        held = set(_texts(self._hidden.values()))
        held -= set(_texts(m for m in self._memories if m.id not in self._hidden))
        return set(filter(is_distinctive, said | held))

    def _is_own(self, quote: str) -> bool:
        words = normalize(quote)
        return words in self._turn_words or words in self._user_words

    @cached_property
    def _turn_words(self) -> str:
        operations = self._replay.operations
        texts = [getattr(op, name) for op in operations for name in OPERATION_TEXTS]
        if not self.is_prompt_mixed:
            texts += [message.text for op in operations for message in op.messages or ()]
        texts += [said.text for said in self._said if not self.hides_turn(said.turn)]
        texts += _texts(memory for memory in self._memories if memory.id not in self._hidden)
        texts.append(self._complaint and self._complaint.expected)
        return "\n".join(map(normalize, set(filter(None, texts))))

    @cached_property
    def _user_words(self) -> str:
        """The words of the user's other turns and memories, which `why` may quote."""
        user, queries = self._user, self._queries
        if user is None:
            return ""
        turns = queries.turns.newest_turns(Selection(user=user), _OWN_TURNS_SEARCHED)
        memories = self._inquiry.history.fetch(queries.bulk.memories_of(user))
        own = _texts(memory for memory in memories if not self._is_anothers(memory))
        return "\n".join(map(normalize, {*_dialogue(turns), *own}))


def _dialogue(turns: Iterable[TurnSummary]) -> Iterator[str]:
    return (text for turn in turns for text in (turn.input, turn.output) if text)


def _texts(memories: Iterable[Memory]) -> Iterator[str]:
    for memory in memories:
        for content in (v.content for v in memory.versions if v.content is not None):
            yield formatting.text(content)
            yield from (leaf for _, leaf in leaves(content) if isinstance(leaf, str))
        yield from (op.reason for op in memory.operations if op.reason)
