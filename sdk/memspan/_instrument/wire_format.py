"""What the wire formats of model APIs share: their input, tool choice, replies and messages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from memspan._core.model_request import Reply, Request, ToolOffer
from memspan._instrument.body_decoders import parse_json
from memspan._instrument.request_body import RequestBody
from memspan._text.messages import Message, ToolCall, ToolResult, read_message
from memspan.conventions import FORCED_TOOL

Json = dict[str, Any]

# The tools through which Pydantic AI, LiteLLM, smolagents and Google ADK take a model's answer.
_OUTPUT_TOOLS = ("json_tool_call", "final_answer", "set_model_response")
_OUTPUT_TOOL_PREFIX = "final_result"


class Post(NamedTuple):
    host: str
    path: str
    content: RequestBody

    @property
    def body(self) -> Json:
        return self.content.value

    def mentions(self, *words: str) -> bool:
        """Return whether a key or string equals one of the words, without walking the body."""
        return any(map(self.content.mentions, words))


class Tools:
    """Sorts the tools on offer into those that do work and those whose arguments are the answer."""

    def __init__(self, offered: Iterable[Any], choice: object = None, named: object = None) -> None:
        """`choice` is the API's word for the mode, and `named` the one tool that it demands."""
        names = [name for name in offered if isinstance(name, str)]
        mode = choice.lower() if isinstance(choice, str) else None
        if mode == "none":
            names = []
        if isinstance(named, str):
            self.output = names = [named]
        elif mode in ("required", "any") and len(names) == 1:
            self.output = names
        else:
            self.output = [
                name
                for name in names
                if name in _OUTPUT_TOOLS or name.startswith(_OUTPUT_TOOL_PREFIX)
            ]
        self.free = [name for name in names if name not in self.output]
        self.only_output = bool(self.output) and not self.free
        self._choice = {"none": "none", "required": "required", "any": "required"}.get(mode or "")
        if isinstance(named, str):
            self._choice = FORCED_TOOL + named

    def offer(self, definitions: object) -> ToolOffer | None:
        """`definitions` is the request's list of tools, as it stands."""
        return ToolOffer(definitions, self._choice or "auto") if definitions else None


@dataclass
class PartialCall:
    """A tool call whose arguments may arrive in pieces."""

    id: str | None = None
    name: str = ""
    arguments: Any = None
    streamed: str = ""

    def whole(self) -> ToolCall:
        return tool_call(self.id, self.name, self.streamed or self.arguments)


class ReplyReader:
    """Fills in a `Reply` from the events of a stream, or from a whole body as its one event."""

    def __init__(self, tools: Tools, reply: Reply) -> None:
        self.reply = reply
        self.calls: dict[object, PartialCall] = {}
        self._tools = tools
        self._text_is_commentary = False

    @property
    def is_over(self) -> bool:
        return self.reply.done or self.reply.error is not None

    def read(self, event: Json) -> None:
        if event.get("error"):
            self.fail(event["error"])
        self.on_event(event)

    def on_event(self, event: Json) -> None:
        raise NotImplementedError

    def add_text(self, text: object) -> None:
        if text and isinstance(text, str):
            if self._text_is_commentary:
                self.reply.texts.clear()
                self._text_is_commentary = False
            self.reply.texts.append(text)

    def count_input(self, usage: object, *fields: str) -> None:
        """Note the prompt's token count, which is the sum of these fields of `usage`."""
        if isinstance(usage, dict):
            total = sum(count for name in fields if type(count := usage.get(name)) is int)
            # A stream's last event may repeat only some of the fields.
            if (self.reply.input_tokens or 0) < total:
                self.reply.input_tokens = total

    def on_server_tool(self) -> None:
        """Note a tool run on the server. Any later text replaces the text that announced it."""
        self._text_is_commentary = True

    def fail(self, error: Any) -> None:
        if isinstance(error, dict):
            kind = error.get("status") or error.get("code") or error.get("type")
            error = ": ".join(str(part) for part in (kind, error.get("message")) if part)
        self.reply.error = str(error or "The server reported an error")

    def close(self) -> None:
        for call in map(PartialCall.whole, self.calls.values()):
            if call.name not in self._tools.output:
                self.reply.tool_calls.append(call)
            elif isinstance(call.arguments, str):
                self.reply.texts[:] = [call.arguments]
            else:
                self.reply.texts[:] = [orjson.dumps(call.arguments).decode()]


Recognised = tuple[Request, Callable[[Reply], ReplyReader]]


def tool_call(id: str | None, name: object, arguments: Any) -> ToolCall:
    if isinstance(arguments, str) and (decoded := parse_json(arguments or "{}")) is not None:
        arguments = decoded
    return ToolCall(id or None, str(name or ""), {} if arguments is None else arguments)


def dicts(value: object) -> list[Json]:
    """Return the objects in a JSON array, or none if `value` is no array."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def nested(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def blocks_of(items: Iterable[Any], field: str = "content") -> Iterator[Json]:
    for item in items:
        yield from dicts(nested(item, field))


def with_system(system: object, messages: list[Any]) -> list[Any]:
    return [{"role": "system", "content": system}, *messages] if system else messages


def user_named_in(labels: object) -> object:
    """Return the user id in a request's free-form labels."""
    names = ("user_id", "userId", "user-id", "user")
    return next(filter(None, (nested(labels, name) for name in names)), None)


def result_content(content: Any) -> Any:
    """Join a list of text parts into one text. Return any other content unchanged."""
    if isinstance(content, list):
        texts = [part if isinstance(part, str) else nested(part, "text") for part in content]
        if all(isinstance(text, str) for text in texts):
            return "\n".join(texts)
    return "" if content is None else content


def message(
    role: object,
    item: Any,
    *,
    blocks: object = None,
    calls: Sequence[ToolCall] = (),
    result: ToolResult | None = None,
) -> Message:
    """Read `item` as a message with a standard role. `blocks` is its content, if a list."""
    read = read_message(item)
    role = str(role or "user").lower()
    read.role = {"developer": "system", "model": "assistant", "function": "tool"}.get(role, role)
    read.tool_calls, read.tool_results = calls, () if result is None else (result,)
    parts = dicts(blocks)
    texts = [part["text"] for part in parts if isinstance(part.get("text"), str)]
    if read.role == "user" and len(texts) < len(parts):
        read.typed = "\n".join(texts)
    return read


def split_results(
    role: object,
    blocks: list[Any],
    read_call: Callable[[Json], ToolCall | None],
    read_result: Callable[[Json], ToolResult | None],
) -> list[Message]:
    """Return a `tool` message for each result block, then one message for the other blocks."""
    messages, others = [], []
    for block in blocks:
        if isinstance(block, dict) and (result := read_result(block)) is not None:
            messages.append(message("tool", {"role": "tool", "content": [block]}, result=result))
        else:
            others.append(block)
    if others or not messages:
        calls = list(filter(None, map(read_call, dicts(others))))
        item = {"role": "user", "content": others}
        messages.append(message(role, item, blocks=others, calls=calls))
    return messages
