"""Which earlier messages a turn's prompt still held, and what replaced the others."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import dropwhile, pairwise

from memspan._text.match.candidate import is_distinctive
from memspan._text.normalize import NormalizedText
from memspan.conventions import Kind, Word
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.history.source import EarlierTurn, Lookup
from memspan_collector.model import IN_TURN, Message, Operation, TurnSummary

_MAX_CACHED = 10_000
MAX_TURNS = 500
"""How many earlier turns of a session are followed."""
_MAX_SUMMARY_DEPTH = 20
_MIN_SUMMARY = 20
# The rest of a system prompt may hold memories or the time, which change between turns.
_INSTRUCTIONS_COMPARED = 200
# Headings with which apps introduce a summary, to find one whose model call is not recorded.
_SUMMARY_HEADING = re.compile(
    r"\bsummary of (?:the |our |this )?(?:\w+ ){0,2}(?:conversation|chat|messages|discussion)"
    r"|\b(?:conversation|chat|running) summary\b|<summary>",
    re.IGNORECASE,
)
_SPEAKERS = ("human", "user", "ai", "assistant")


class Fate(Word):
    KEPT = "kept"
    TRIMMED = "trimmed"
    SUMMARIZED = "summarized"
    UNKNOWN = "unknown"
    """Part of the prompt is on the model's server, or was not recorded."""


@dataclass(frozen=True, eq=False)
class EarlierMessage:
    turn: TurnSummary
    number: int
    """The turn's place in the session, from 1."""
    role: str
    text: str


@dataclass(frozen=True)
class Summary:
    text: str
    made_in: TurnSummary | None = None
    """None if the call that wrote the summary is not recorded, so its sources are unknown."""
    sources: Sequence[EarlierMessage] = ()
    extends: Summary | None = None
    """The earlier summary that this summary was made from."""

    def lineage(self) -> Iterator[Summary]:
        """Yield this summary, and then each earlier summary that it extends."""
        summary: Summary | None = self
        while summary is not None:
            yield summary
            summary = summary.extends


@dataclass(frozen=True)
class ChatHistory:
    fates: dict[EarlierMessage, Fate] = field(default_factory=dict)
    """Oldest first. Empty in a session's first turn, and if no prompt was captured."""
    summary: Summary | None = None

    @property
    def is_carried(self) -> bool:
        """Whether the prompt has any of the session's earlier messages, or a summary of them."""
        return self.summary is not None or Fate.KEPT in self.fates.values()

    def replacing(self, message: EarlierMessage) -> Summary | None:
        """Return the summary that this message went into."""
        lineage = list(self.summary.lineage()) if self.summary else []
        known = (summary for summary in reversed(lineage) if message in summary.sources)
        return next(known, None) or next((s for s in lineage if s.made_in is None), None)


class PromptText:
    """A prompt's text, searchable for a message that is whole or pasted into another message."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._whole = {message.text.strip() for message in messages}

    @cached_property
    def _words(self) -> str:
        return NormalizedText.of(*(message.text for message in self._messages)).words

    def holds(self, text: str) -> bool:
        if text.strip() in self._whole:
            return True
        words = (_cached_words if len(text) <= _MAX_CACHED else _words)(text)
        if is_distinctive(words):
            return words in self._words
        # A short text such as "Yes" counts only after a speaker's label, as in a transcript.
        return bool(words.strip()) and any(f" {who}{words}" in self._words for who in _SPEAKERS)


def _words(text: str) -> str:
    return NormalizedText.of(text).words


# Every turn of a session looks for the same earlier messages.
_cached_words = lru_cache(maxsize=2 * MAX_TURNS)(_words)


def answering_prompt(scene: Scene) -> Operation | None:
    """Return the prompt that produced the turn's answer, or else the turn's last main prompt."""
    prompts, answer = scene.main_prompts, scene.turn and scene.turn.output
    calls = [op.call for op in scene.of_kind(Kind.ANSWER) if op.call and op.output == answer]
    replied_to = [op for op in prompts if op.call in calls]
    return next(reversed(replied_to or prompts), None)


def instructions(messages: Sequence[Message] | None) -> str | None:
    """Return the beginning of the system prompt, which tells one agent's calls from another's."""
    if messages and messages[0].role == "system":
        return messages[0].text[:_INSTRUCTIONS_COMPARED]
    return None


def is_fully_recorded(prompt: Operation) -> bool:
    return prompt.messages is not None and not prompt.gaps and not prompt.trimmed


def before_the_question(prompt: Operation, question: str | None) -> list[Message]:
    """Return a prompt's messages without the turn's question, which may repeat an earlier one."""
    messages = list(prompt.messages or ())
    if (asked := Message("user", question or "")) in messages:
        del messages[len(messages) - 1 - messages[::-1].index(asked)]
    return messages


class SessionHistory:
    """A turn, with the turns that came before it in its session."""

    def __init__(self, scene: Scene, inquiry: Inquiry, lookup: Lookup) -> None:
        assert scene.turn is not None
        self.scene, self._turn = scene, scene.turn
        self._inquiry, self._lookup = inquiry, lookup

    def continue_from(self, last: SessionHistory, previous: EarlierTurn) -> None:
        """Save reading the session's turns again. `last` is the history of the turn just before."""
        if self._turn.session is None or self._turn.session_inferred or last._turn.session_inferred:
            return
        skipped, earlier = last._before
        dropped = max(len(earlier) + 1 - MAX_TURNS, 0)
        self._before = skipped + dropped, [*earlier[dropped:], previous]
        kept = dropwhile(lambda message: message.number <= skipped + dropped, last.messages)
        self.messages = [*kept, *_messages_of(previous.turn, skipped + len(earlier) + 1)]

    @cached_property
    def _before(self) -> tuple[int, list[EarlierTurn]]:
        """How many turns are too far back to follow, and the earlier turns that are followed."""
        turn = self._turn
        skipped, turns = (
            (0, []) if turn.session is None else self._lookup.session_before(turn, MAX_TURNS)
        )
        if turn.session is None or turn.session_inferred:
            turns = self._linked_by_history(turns[0].turn if turns else turn) + turns
        return skipped, turns

    def _linked_by_history(self, first: TurnSummary) -> list[EarlierTurn]:
        """Find earlier turns without a session id, by their messages in a later turn's prompt."""
        linked: list[EarlierTurn] = []
        candidates: list[EarlierTurn] | None = None
        while len(linked) < MAX_TURNS and (scene := self.load(first)):
            messages = (prompt := answering_prompt(scene)) and prompt.messages
            exchanges = {
                (asked.text.strip(), reply.text.strip())
                for asked, reply in pairwise(messages or ())
                if (asked.role, reply.role) == ("user", "assistant")
            }
            if exchanges and candidates is None:
                candidates = self._lookup.sessionless_before(first, MAX_TURNS)
            found = {
                exchange: each
                for each in candidates or ()
                if each.turn.started < first.started
                if (exchange := ((each.turn.input or "").strip(), (each.turn.output or "").strip()))
                in exchanges
            }
            if not found:
                break
            linked[:0] = sorted(found.values(), key=lambda each: each.turn.started)
            first = linked[0].turn
        return linked

    def earlier_turns(self) -> Iterator[TurnSummary]:
        """Yield the earlier turns, newest first."""
        return (each.turn for each in reversed(self._before[1]))

    @cached_property
    def turns(self) -> dict[TurnSummary, int]:
        """The earlier turns and this turn, oldest first, each with its number in the session."""
        skipped, earlier = self._before
        turns = [*(each.turn for each in earlier), self._turn]
        return {turn: number for number, turn in enumerate(turns, skipped + 1)}

    @cached_property
    def messages(self) -> list[EarlierMessage]:
        return [
            message
            for turn, number in self.turns.items()
            if turn is not self._turn
            for message in _messages_of(turn, number)
        ]

    def load(self, turn: TurnSummary) -> Scene | None:
        return next(iter(self.load_all([turn])), None)

    def load_all(self, turns: Sequence[TurnSummary]) -> list[Scene]:
        """Load the turns in one query, leaving out any that is no longer stored."""
        keys = [IN_TURN + turn.id for turn in turns]
        others = self._inquiry.load([key for key in keys if key != self.scene.key])
        found = {scene.key: scene for scene in (*others, self.scene)}
        return [found[key] for key in keys if key in found]

    @cached_property
    def _prompt(self) -> tuple[Operation, PromptText] | None:
        """The answer's prompt, and its text without the question. None if it was not captured."""
        prompt = answering_prompt(self.scene)
        if prompt is None or prompt.messages is None:
            return None
        return prompt, PromptText(before_the_question(prompt, self._turn.input))

    @cached_property
    def summary(self) -> Summary | None:
        """The summary that stands in for earlier messages which the prompt lacks."""
        if self._prompt is None:
            return None
        prompt, text = self._prompt
        if all(text.holds(message.text) for message in self.messages):
            return None
        messages = before_the_question(prompt, self._turn.input)
        return self._summary_in(messages, self._side_replies, 0)

    @cached_property
    def history(self) -> ChatHistory:
        if self._prompt is None:
            return ChatHistory()
        prompt, text = self._prompt
        found = ChatHistory({}, self.summary)
        for message in self.messages:
            if text.holds(message.text):
                found.fates[message] = Fate.KEPT
            elif not is_fully_recorded(prompt):
                found.fates[message] = Fate.UNKNOWN
            else:
                found.fates[message] = Fate.SUMMARIZED if found.replacing(message) else Fate.TRIMMED
        return found

    @cached_property
    def _side_replies(self) -> list[tuple[TurnSummary, str]]:
        """The replies that were not answers, newest first. Any of them may be a summary."""
        earlier = [(each.turn, text) for each in self._before[1] for text in each.side_replies]
        return [*earlier, *((self._turn, text) for text in side_replies(self.scene))][::-1]

    def _summary_in(
        self, messages: Sequence[Message], replies: list[tuple[TurnSummary, str]], depth: int
    ) -> Summary | None:
        held = PromptText(messages)
        for place, (turn, text) in enumerate(replies if depth < _MAX_SUMMARY_DEPTH else ()):
            prompt = self._prompt_of(turn, text) if held.holds(text) else None
            if prompt and (given := prompt.messages) and not _is_own_step(prompt, text, messages):
                read = PromptText(given)
                sources = [
                    m for m in self.messages if m.number <= self.turns[turn] and read.holds(m.text)
                ]
                # A summary replaces its sources, whereas text before a tool call stays beside them.
                replaces = not all(held.holds(source.text) for source in sources)
                extends = (
                    self._summary_in(given, replies[place + 1 :], depth + 1) if replaces else None
                )
                if replaces and not _is_commentary(text, messages):
                    return Summary(text, turn, sources, extends)
        return next(filter(None, map(introduced_summary, messages)), None) if depth == 0 else None

    def _prompt_of(self, turn: TurnSummary, reply: str) -> Operation | None:
        scene = self.load(turn)
        operations = scene.operations if scene else ()
        calls = [op.call for op in operations if op.kind is Kind.ANSWER and op.output == reply]
        prompts = (op for op in operations if op.kind is Kind.PROMPT and op.call in calls[-1:])
        return next(prompts, None)


def _messages_of(turn: TurnSummary, number: int) -> list[EarlierMessage]:
    said = (("user", turn.input), ("assistant", turn.output))
    return [
        EarlierMessage(turn, number, role, text) for role, text in said if text and text.strip()
    ]


def side_replies(scene: Scene) -> list[str]:
    """Return the turn's replies that were not its answer, and are long enough to be summaries."""
    answer = scene.turn and scene.turn.output
    replies = (op.output for op in scene.of_kind(Kind.ANSWER) if op.call and not op.failed)
    return [text for text in replies if text and text != answer and len(text) >= _MIN_SUMMARY]


def _is_own_step(prompt: Operation, reply: str, messages: Sequence[Message]) -> bool:
    """Return whether a reply is the agent's own step, and so is no summary.

    A step, such as code from which a framework took the answer, is written under the agent's usual
    instructions and stays in the history as an assistant message.
    """
    own = instructions(prompt.messages)
    if prompt.purpose is not None or not own or own != instructions(messages):
        return False
    return PromptText([message for message in messages if message.role == "assistant"]).holds(reply)


def _is_commentary(text: str, messages: Sequence[Message]) -> bool:
    return any(
        said.role == "assistant" and after.role == "tool" and text in said.text
        for said, after in pairwise(messages)
    )


@lru_cache(maxsize=256)
def introduced_summary(message: Message) -> Summary | None:
    """Return the summary that a message holds under a heading, such as "Chat summary:"."""
    if message.role == "summary":
        return Summary(message.text)
    may_have_one = message.role != "tool" and "summary" in message.text.lower()  # a quick test
    heading = _SUMMARY_HEADING.search(message.text) if may_have_one else None
    # Instructions mention summaries too, so require a colon, line break or tag, and then text.
    body = heading and re.match(
        r"[^\n:.]{0,40}(?::|\n|(?<=>))\s*(\S.*)", message.text[heading.end() :], re.DOTALL
    )
    return Summary(body[1]) if body else None
