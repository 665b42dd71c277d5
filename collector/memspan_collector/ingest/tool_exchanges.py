"""Keeps a foreign span's tool calls with its operation, until its trace is assembled.

A call can be read only beside other spans: one may name the user, and another may hold the result.
The calls are stored after the operation's messages, as messages with roles of their own, so that
whatever masks or erases a prompt covers them. No assembled operation has them.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from memspan._core.model_request import Reply
from memspan._instrument import wire_format as wire
from memspan._text import messages as sdk
from memspan._text.messages import ToolCall, ToolResult
from memspan.integrations.memory.tools import observer
from memspan_collector.ingest.content import TextLimits
from memspan_collector.ingest.dialects.messages import as_text
from memspan_collector.model import Message, Operation

# The roles are a stored format: this prefix, one of the parts, the call's id and the tool's name.
_PREFIX = "memspan.tool\t"
_CALL, _REQUEST, _RESULT, _ERROR, _FIRST = "call", "request", "result", "error", "first"
_EARLIER = "earlier "
_MAX_EARLIER = 50


class Exchange(NamedTuple):
    call: ToolCall | None
    """None if the call is not in the same span as its result."""
    result: ToolResult | None
    """None for a call that the model has just asked for."""
    is_earlier: bool = False
    """The model had the result before, and it is in this prompt as history."""


def is_memory_tool(call: ToolCall) -> bool:
    return observer.reader_of(call, {}) is not None


def _in_model_call(
    prompt: Sequence[sdk.Message], reply: Reply, cut_endings: tuple[str, ...]
) -> list[Exchange]:
    """Return the prompt's results that may be a memory tool's, and then the reply's calls."""
    last_reply = max((n for n, m in enumerate(prompt) if m.role == "assistant"), default=-1)
    awaited: list[ToolCall] = []
    earlier: list[Exchange] = []
    new: list[Exchange] = []
    for place, message in enumerate(prompt):
        awaited += message.tool_calls
        for result in message.tool_results:
            call = take_call(awaited, result)
            if result.content is None or message.text.endswith(cut_endings):
                continue
            if place < last_reply:
                earlier += [Exchange(call, result, True)] if call and is_memory_tool(call) else []
            elif call is None or is_memory_tool(call):
                new.append(Exchange(call, result))
    requests = [
        Exchange(call if is_memory_tool(call) else call._replace(arguments={}), None)
        for call in reply.tool_calls
    ]
    return [*earlier[-_MAX_EARLIER:], *new, *requests]


def take_call(awaited: list[ToolCall], result: ToolResult) -> ToolCall | None:
    """Remove and return the call that a result answers."""
    fitting = [call for call in awaited if call.id and call.id == result.call_id]
    fitting = fitting or [call for call in awaited if result.name in (None, call.name)]
    # OpenLLMetry gives a call of OpenAI's responses another id than its result has.
    is_sure = len(awaited) == 1 or any(
        call.id == result.call_id or not (call.id and result.call_id) for call in fitting[:1]
    )
    if not (fitting and is_sure):
        return None
    awaited.remove(fitting[0])
    return fitting[0]


def attach_to_model_call(
    op: Operation,
    prompt: Sequence[sdk.Message],
    reply: Reply,
    cut_endings: tuple[str, ...],
    limits: TextLimits,
) -> None:
    """`cut_endings` end the results that are not whole, and so cannot be read."""
    attach(op, _in_model_call(prompt, reply, cut_endings), limits)
    asked = max((n for n, message in enumerate(prompt) if message.role == "user"), default=0)
    answered = [result.call_id for message in prompt[asked:] for result in message.tool_results]
    if op.messages and (first := next(iter(answered or [c.id for c in reply.tool_calls]), None)):
        op.messages.append(limits.message(f"{_PREFIX}{_FIRST}\t{first}", ""))


def first_call_of_turn(op: Operation) -> str | None:
    """Return the id of the first tool call since the user's last message."""
    start = f"{_PREFIX}{_FIRST}\t"
    return next((m.role[len(start) :] for m in op.messages or () if m.role.startswith(start)), None)


def attach(op: Operation, exchanges: Iterable[Exchange], limits: TextLimits) -> None:
    def message(part: str, id_: str | None, name: str | None, value: object) -> Message:
        header = "\t".join(" ".join((field or "").split()) for field in (part, id_, name))
        return limits.message(_PREFIX + header, as_text(value))

    op.messages = op.messages or []
    for call, result, is_earlier in exchanges:
        if call is not None:
            part = _REQUEST if result is None else _CALL
            op.messages.append(message(part, call.id, call.name, call.arguments))
        if result is not None:
            part = _EARLIER * is_earlier + (_ERROR if result.failed else _RESULT)
            op.messages.append(message(part, result.call_id, result.name, result.content))


def prompt_of(op: Operation) -> list[Message] | None:
    """Return a foreign operation's own messages."""
    return op.messages and [m for m in op.messages if not m.role.startswith(_PREFIX)]


def attached_to(op: Operation) -> Iterator[Exchange]:
    call = None
    for role, text in op.messages or ():
        if not role.startswith(_PREFIX):
            continue
        _, part, id_, name, *_ = [*role.split("\t"), "", ""]
        if part == _REQUEST:
            yield Exchange(wire.tool_call(id_, name, text), None)
        elif part == _CALL:
            call = wire.tool_call(id_, name, text)
        elif part != _FIRST:
            result = ToolResult(id_ or None, name or None, text, part.endswith(_ERROR))
            yield Exchange(call, result, part.startswith(_EARLIER))
            call = None
