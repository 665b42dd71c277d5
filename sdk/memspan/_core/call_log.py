"""What a turn remembers of its model calls, to place the next call and to pick the answer."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from memspan._core import purposes
from memspan._core.model_request import Reply, Request, ToolOffer
from memspan._text.messages import Message, Prompt, ToolCall, ToolResult
from memspan.conventions import Kind, Purpose

# Ranks of replies. A later reply becomes the turn's answer unless the earlier ranks higher.
_ANSWER, _SUMMARY, _SIDE = 3, 2, 1
_MAX_TEMPLATES = 16
_MAX_AWAITED_TOOLS = 256


@dataclass(eq=False)
class CallInfo:
    """One model call, without its prompt."""

    provider: str
    model: object
    system: str = ""
    asked: str | None = None
    """The last message in the user's role."""
    prompt_hash: int = 0
    has_tools: bool = False
    purpose: Purpose | None = None
    """The side task that the call seems to do. It counts only if another call has none."""
    may_be_the_users: bool = False
    """`purpose` was read from the last message, which may be the user's own request."""
    shares_question: bool = False
    """The call joined its turn only because an earlier call was sent the same question."""
    resumes: str = ""
    """The unfinished answer that this call's reply continues."""
    number: int = 0
    """The call's position among the turn's calls, from 1."""
    started: int = field(default_factory=time.time_ns)
    operations_before: int = 0
    reply: Reply = field(default_factory=Reply)
    failed: bool = False

    @classmethod
    def of(cls, request: Request, prompt: Prompt) -> CallInfo:
        messages = prompt.messages
        system = messages[0].text if messages and messages[0].role in _SYSTEM_ROLES else ""
        asked = None if (last := prompt.last_from_user) is None else last.typed or last.text
        call = cls(request.provider, request.model, system, asked, prompt.text_hash)
        call.has_tools = bool(request.tools) or (bool(messages) and messages[-1].role == "tool")
        call.purpose = None if call.has_tools else purposes.stated_in_instructions(system)
        return call

    def has_template_of(self, other: CallInfo) -> bool:
        """Return whether the same line of the program could have made both calls."""
        if self.stated_purpose != other.stated_purpose:
            return False
        if self.system or other.system:
            return purposes.same_template(self.system, other.system)
        return purposes.same_template(self.asked or "", other.asked or "")

    @property
    def stated_purpose(self) -> Purpose | None:
        return None if self.may_be_the_users else self.purpose

    @property
    def rank(self) -> int:
        purpose = self.stated_purpose
        return _ANSWER if purpose is None else _SUMMARY if purpose is Purpose.SUMMARY else _SIDE


_SYSTEM_ROLES = ("system", "developer")


class CallLog:
    def __init__(self) -> None:
        self.templates: list[CallInfo] = []
        """The first call of each template."""
        self.last: CallInfo | None = None
        self.answering: CallInfo | None = None
        """The call whose reply is the turn's answer so far."""
        self.last_tool_calls: list[ToolCall] = []
        """The tool calls in the last reply that was not a side call's."""
        self.recorded_tools: int | None = None
        """The hash of the tool definitions that were last written to a span."""
        self.unrecorded_offer: ToolOffer | None = None
        """The tools of a call whose prompt the program had already declared."""
        self.running = 0
        self.last_active = time.monotonic()
        self.memory_operations: list[Kind] = []
        self._awaited_tools: list[tuple[ToolCall, CallInfo]] = []

    @property
    def has_only_side_calls(self) -> bool:
        return all(call.purpose is not None for call in self.templates)

    def add(self, call: CallInfo) -> bool:
        """Add a call. Return False if it only repeats a failed or unfinished last call."""
        last, self.last, self.last_active = self.last, call, time.monotonic()
        call.operations_before = len(self.memory_operations)
        is_repeat = (
            last is not None
            and (last.failed or last.reply.unfinished)
            and (last.prompt_hash, last.model) == (call.prompt_hash, call.model)
        )
        call.number = (0 if last is None else last.number) + (not is_repeat)
        is_new = not any(map(call.has_template_of, self.templates))
        if (is_new or self.has_only_side_calls) and len(self.templates) < _MAX_TEMPLATES:
            self.templates.append(call)
        return not is_repeat

    def replied(self, call: CallInfo) -> bool:
        """Note a reply, and return whether the call's reply is now the turn's answer."""
        self.last_active = time.monotonic()
        self._awaited_tools += [(tool_call, call) for tool_call in call.reply.tool_calls]
        del self._awaited_tools[:-_MAX_AWAITED_TOOLS]
        if call.purpose is None:
            self.last_tool_calls = call.reply.tool_calls
        if not (text := call.reply.text):
            return False
        if (other := self.answering) is not None and not other.failed:
            if other.rank == call.rank and (call.shares_question or other.shares_question):
                self._demote_label(call, other, text)
            if call.rank < other.rank:
                return False
        self.answering = call
        return True

    @staticmethod
    def _demote_label(call: CallInfo, other: CallInfo, text: str) -> None:
        """Mark `call` as a check if it only gave a label for the question that `other` answered."""
        is_label = purposes.is_label(text) and not purposes.is_label(other.reply.text)
        if is_label and not call.has_tools and not call.has_template_of(other):
            call.purpose, call.may_be_the_users = Purpose.CHECK, False

    def answered_tools(self, prompt: Prompt) -> list[tuple[ToolCall, ToolResult, set[Kind]]]:
        """Return the tool calls that the prompt answers, with the operations made since each."""
        answered = []
        for result in new_tool_results(prompt) if self._awaited_tools else ():
            awaited = self._awaited_tools
            fitting = [each for each in awaited if each[0].id and each[0].id == result.call_id]
            fitting = fitting or [
                each
                for each in awaited
                if not (each[0].id and result.call_id) and result.name in (None, each[0].name)
            ]
            if fitting:
                awaited.remove(fitting[0])
                tool_call, call = fitting[0]
                kinds = set(self.memory_operations[call.operations_before :])
                answered.append((tool_call, result, kinds))
        return answered


def closing_task(call: CallInfo, prompt: Prompt) -> Purpose | None:
    """Return the side task that a final system message asks to do on the messages before it."""
    messages = prompt.messages
    if call.has_tools or len(messages) < 2 or messages[-1].role not in _SYSTEM_ROLES:
        return None
    return purposes.stated_in_instructions(messages[-1].text)


def after_last_reply(prompt: Prompt) -> int:
    """Return the index just past the prompt's last assistant message, or 0 if it has none."""
    messages = prompt.messages
    places = range(len(messages) - 1, -1, -1)
    return next((index + 1 for index in places if messages[index].role == "assistant"), 0)


def new_tool_results(prompt: Prompt) -> list[ToolResult]:
    tail = prompt.messages[after_last_reply(prompt) :]
    return [result for message in tail for result in message.tool_results]


def last_reply(prompt: Prompt) -> list[Message]:
    """Return the last run of assistant messages. Some APIs send one for each tool call."""
    start = end = after_last_reply(prompt)
    while start and prompt.messages[start - 1].role == "assistant":
        start -= 1
    return list(prompt.messages[start:end])
