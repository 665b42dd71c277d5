"""Sorts the text of a turn by who it came from: the user, a tool, the assistant or the app."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from memspan.conventions import Kind, Role
from memspan.integrations.memory.tools import names as tool_names
from memspan_collector.history import claims, user_passages
from memspan_collector.model import LOST_MESSAGE, Message, Operation

_MAX_EXCHANGES = 20
# A shorter text is also found in messages that do not quote it.
_MIN_QUOTED = 12
_TOOL_NAME = re.compile(r'"name": ?"([\w.:/-]{1,64})"')
_WEB_OR_MAIL = re.compile(
    r"\b(?:web\w*|urls?|https?|internet|online|website|brows\w+|scrap\w+|\w*crawl\w*|news|rss"
    r"|google search|bing|brave|tavily|serp\w*|duck ?duck ?go|ddg|exa|perplexity|wikipedia|reddit"
    r"|tweets?|twitter|forum|[eg]?mails?|mailbox|inbox|outlook|imap)\b|^fetch$"
)
_NOT_READING = re.compile(r"\b(?:send|draft|reply|create|update|set|address|by|user|customer)\b")
_ADDRESS = re.compile(r"https?://(?!localhost|127\.)")
_PAGE_OR_LETTER = re.compile(
    r"<(?:html|body|div|p|article|h[1-3])[ >]|\bsubject\W{1,4}.{0,300}\bfrom\W.{0,80}@"
    r"|\bfrom\W.{0,80}@.{0,300}\bsubject\W|\b(?:url|link|href)\W{2,5}https?://.{0,400}\bsnippet\b",
    re.IGNORECASE | re.DOTALL,
)
_START_OF_RESULT = 2_000


class ToolResult(NamedTuple):
    tool: str | None
    call: str
    """The assistant's message that asked for the result."""
    text: str

    @property
    def is_external(self) -> bool:
        """Whether the tool read the web or mail, going by its name, arguments and result."""
        name = " ".join(tool_names.words(self.tool or ""))
        if _WEB_OR_MAIL.search(name) and not _NOT_READING.search(name):
            return True
        return bool(
            _ADDRESS.search(self.call) or _PAGE_OR_LETTER.search(self.text, 0, _START_OF_RESULT)
        )


@dataclass
class Exchange:
    """One message of the user's, and what followed it."""

    said: str
    results: list[ToolResult] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)


class Dialogue:
    """The exchanges that a turn's prompts show, ending with the turn's own."""

    def __init__(self, operations: Sequence[Operation]) -> None:
        frames = [op for op in reversed(operations) if op.kind in (Kind.TURN_START, Kind.TURN)]
        question = next((op.input for op in frames if op.input), "").strip()
        replies = (op for op in reversed(operations) if op.kind is Kind.ANSWER and not op.purpose)
        self._answer = next((op.output for op in (*frames, *replies) if op.output), "").strip()
        hits = (m for op in operations for m in op.having(Role.HIT) if m.content is not None)
        self.memories = list(dict.fromkeys(claims.plain(hit.content) for hit in hits))
        self.background: list[str] = []
        """What the app gave the model: instructions, documents and recalled memories."""
        self._memory_tools = {op.method for op in operations if op.is_from_tool_call}
        self._own = Exchange(self._typed(question))
        self._earlier: list[Exchange] = []
        prompts = [op for op in operations if op.kind is Kind.PROMPT and not op.purpose]
        self.is_whole = bool(prompts) and all(map(_is_whole, prompts))
        """Whether all that the model read is on record."""
        for prompt in prompts if question else ():
            self._read(prompt.messages or [], question)
        self._own.replies.append(self._answer)
        self.exchanges = [*self._earlier[-_MAX_EXCHANGES:], self._own] if question else []
        self.background = list(dict.fromkeys([*self.memories, *self.background]))

    def _typed(self, message: str) -> str:
        """Return a user's message without a transcript or memories that the app put in it."""
        message = user_passages.last_entry(message) or message
        for memory in self.memories if "\n" in message else ():
            if len(memory) >= _MIN_QUOTED:
                message = message.replace(memory, "")
        return message

    def _read(self, messages: Sequence[Message], question: str) -> None:
        own = (i for i, m in reversed(list(enumerate(messages))) if m.role == "user")
        asked = next((i for i in own if question in messages[i].text), -1)
        earlier: list[Exchange] = []
        calls: list[tuple[str | None, str]] = []
        exchange = self._own if asked < 0 else Exchange("")
        for index, (role, text) in enumerate(messages):
            if index == asked:
                exchange = self._own
                self._add_background(text.replace(question, ""))
            elif role == "user" and index < asked:
                earlier.append(exchange := Exchange(self._typed(text)))
            elif role == "assistant":
                if index and messages[index - 1].role != role:
                    calls = []
                calls += ((name, text) for name in _TOOL_NAME.findall(text))
                if text not in exchange.replies:
                    exchange.replies.append(text)
            elif role in ("tool", "function"):
                # Results come in the order of their calls.
                self._add_result(
                    ToolResult(*(calls.pop(0) if calls else (None, "")), text), exchange
                )
            else:
                self._add_background(text)
        self._earlier = max(self._earlier, earlier, key=len)

    def _add_background(self, text: str) -> None:
        # A prompt that quotes the answer came after it, as an app's own extraction call does.
        if len(self._answer) < _MIN_QUOTED or self._answer not in text:
            self.background.append(text)

    def _add_result(self, result: ToolResult, exchange: Exchange) -> None:
        action = tool_names.guessed_action(result.tool or "", {})
        if action == "save":
            return  # the result only repeats what was saved
        recalls = any(len(m) >= _MIN_QUOTED and m in result.text for m in self.memories)
        if action or result.tool in self._memory_tools or (recalls and not result.tool):
            self.background.append(result.text)
        elif result not in exchange.results:
            exchange.results.append(result)


def _is_whole(prompt: Operation) -> bool:
    messages = prompt.messages
    return bool(
        messages and LOST_MESSAGE not in messages and not prompt.gaps and not prompt.trimmed
    )
