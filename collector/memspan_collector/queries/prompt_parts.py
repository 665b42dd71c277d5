"""Splits a turn's prompts into parts by kind: system text, memories, history and so on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from memspan.conventions import Word
from memspan_collector import formatting
from memspan_collector.history import chat_history, tool_use
from memspan_collector.history.chat_history import EarlierMessage, SessionHistory
from memspan_collector.history.facts import Fact
from memspan_collector.model import LOST_MESSAGE, Message, Operation
from memspan_collector.queries import highlights
from memspan_collector.queries.highlights import Highlight

# A shorter message, such as "Yes", is also found in text that does not quote it.
_MIN_PASTED = 12


class PartKind(Word):
    SYSTEM = "system"
    TOOLS = "tools"
    """The definitions of the tools that the model may call."""
    MEMORIES = "memories"
    SUMMARY = "summary"
    HISTORY = "history"
    STEPS = "steps"
    """The model's tool calls, and what else it wrote on the way to its answer."""
    TOOL_RESULTS = "tool_results"
    QUESTION = "question"
    OTHER = "other"
    """Text that came with the question or after it, such as a template or a document."""


class Part(NamedTuple):
    kind: PartKind
    text: str
    fact: Fact | None = None
    said: EarlierMessage | None = None
    """The question or answer of an earlier turn that the text is."""
    within: PartKind | None = None
    """For a memory, the kind of the message that holds it."""


@dataclass(frozen=True, eq=False)
class CallContext:
    """What filled the prompt of one model call."""

    number: int
    """The call's place among the turn's prompts, from 1."""
    prompt: Operation
    side_call: str | None
    memories: list[Fact]
    """Known even if the prompt's text was not captured."""
    parts: list[Part]
    """Together they are the recorded text of the prompt."""

    @cached_property
    def sizes(self) -> dict[PartKind, int]:
        """The number of characters of each kind that the prompt has."""
        sizes: Counter[PartKind] = Counter()
        for part in self.parts:
            sizes[part.kind] += len(part.text)
        return {kind: sizes[kind] for kind in PartKind if sizes[kind]}

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    @property
    def unknown(self) -> str | None:
        """Why the model may have been given more than `parts`, or None if it was not."""
        if self.prompt.messages is None:
            return "the prompt's text was not captured"
        if self.prompt.gaps:
            return self.prompt.gaps[0]
        if self.prompt.trimmed or LOST_MESSAGE in self.prompt.messages:
            return "only part of the prompt was recorded"
        return None


class PromptSplitter:
    """Splits the prompts of one turn. A message that several of them repeat is split once."""

    def __init__(self, session: SessionHistory) -> None:
        self._session, self._scene = session, session.scene
        self._highlighter = highlights.Highlighter(session.scene)
        self._said = {(m.role, m.text.strip()): m for m in session.messages}
        self._cache: dict[tuple[object, ...], list[Part]] = {}
        self._offers = tool_use.offers(session.scene)
        self._tools: dict[str | None, list[Part]] = {}

    def call(self, number: int, prompt: Operation) -> CallContext:
        messages, marks = prompt.messages or [], self._highlighter.marks(prompt)
        asked = self._question_index(messages)
        parts = [*self._tool_parts(prompt)]
        for index, (message, kind) in enumerate(
            zip(messages, _kinds(messages, asked), strict=True)
        ):
            key = (message, kind, index == asked, *marks.get(index, ()))
            if key not in self._cache:
                self._cache[key] = self._split(message, kind, index == asked, marks.get(index, []))
            parts += self._cache[key]
        side_call = self._scene.side_calls.get(prompt.call)
        return CallContext(number, prompt, side_call, self._highlighter.facts(prompt), parts)

    def _tool_parts(self, prompt: Operation) -> list[Part]:
        # A whole request that was given to `turn.prompt()` has its tools in a message already.
        offer = self._offers.get(prompt.span)
        if (
            offer is None
            or not prompt.messages
            or prompt.messages[-1].role == tool_use.OTHER_FIELDS
        ):
            return []
        if offer.json not in self._tools:
            defined = [{k: v for k, v in d.items() if k != "type"} for d in offer.definitions or ()]
            texts = [formatting.text(each) for each in defined] or filter(None, [offer.json])
            self._tools[offer.json] = [Part(PartKind.TOOLS, text) for text in texts]
        return self._tools[offer.json]

    def _question_index(self, messages: Sequence[Message]) -> int:
        """Return the index of the user's last message that has the question, or else their last."""
        question = (self._scene.question or "").strip()
        own = [index for index, message in enumerate(messages) if message.role == "user"][::-1]
        holding = (index for index in own if question in messages[index].text)
        return next(holding, own[0] if own else len(messages))

    def _split(
        self, message: Message, kind: PartKind, is_asked: bool, marks: Sequence[Highlight]
    ) -> list[Part]:
        text = message.text
        found = [
            (m.start, Part(PartKind.MEMORIES, text[m.start : m.end], m.fact, within=kind))
            for m in marks
        ]
        said = self._said.get((message.role, text.strip())) if kind is PartKind.HISTORY else None
        if said is None and kind not in (PartKind.STEPS, PartKind.TOOL_RESULTS):
            for part in self._pasted(text, kind, is_asked):
                start = text.rfind(part.text)
                end = start + len(part.text)
                if all(end <= at or at + len(other.text) <= start for at, other in found):
                    found.append((start, part))
        if kind is PartKind.HISTORY and any(part.kind is PartKind.SUMMARY for _, part in found):
            kind = PartKind.SUMMARY  # the rest of the message introduces the summary
        parts, position = [], 0
        for start, part in sorted(found, key=lambda each: each[0]):
            parts += [Part(kind, text[position:start], said=said), part]
            position = start + len(part.text)
        parts.append(Part(kind, text[position:], said=said))
        return [part for part in parts if part.text]

    def _pasted(self, text: str, kind: PartKind, is_asked: bool) -> Iterator[Part]:
        """Yield the question, summaries and earlier messages that a message's text includes."""
        if is_asked and (question := (self._scene.question or text).strip()) in text:
            yield Part(PartKind.QUESTION, question)
        present = self._session.summary
        for summary in present.lineage() if present else ():
            if summary.text.strip() in text:
                yield Part(PartKind.SUMMARY, summary.text.strip())
        if kind in (PartKind.SYSTEM, PartKind.OTHER):
            for (_, words), said in self._said.items():
                if len(words) >= _MIN_PASTED and words in text:
                    yield Part(PartKind.HISTORY, words, said=said)


def answering_number(session: SessionHistory) -> int | None:
    """Return the number of the call that gave the turn's answer; None if it has no prompt."""
    answering = chat_history.answering_prompt(session.scene)
    prompts = enumerate(highlights.prompts(session.scene), 1)
    return next((number for number, prompt in prompts if prompt is answering), None)


def _kinds(messages: Sequence[Message], asked: int) -> list[PartKind]:
    """Return each message's kind, going by its role and by its place relative to the question."""
    kinds: list[PartKind] = []
    calls_a_tool = False
    for index in range(len(messages) - 1, -1, -1):
        role = messages[index].role
        calls_a_tool = role in ("tool", "function") or (calls_a_tool and role == "assistant")
        if role in ("system", "developer"):
            kinds.append(PartKind.SYSTEM)
        elif role == "summary":
            kinds.append(PartKind.SUMMARY)
        elif role == "assistant":
            kinds.append(PartKind.STEPS if calls_a_tool or index > asked else PartKind.HISTORY)
        elif calls_a_tool:
            kinds.append(PartKind.TOOL_RESULTS)
        else:
            kinds.append(PartKind.HISTORY if role == "user" and index < asked else PartKind.OTHER)
    return kinds[::-1]
