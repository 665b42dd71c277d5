"""Reads the prompt shapes of the common model clients into roles and text."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from memspan._text.serialize import MAX_DEPTH, Snapshot

_MAX_JSON_PART = 1_000_000
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
# Items of OpenAI's responses, which have a type in place of a role.
_ITEM_ROLES = {"function_call": "assistant", "function_call_output": "tool"}
_RESULT_FIELDS = ("function_response", "functionResponse")
_KNOWN_ROLES = (*_ROLES, "user", "assistant", "system", "developer", "tool", "function")
_SIMPLE_MESSAGE_FIELDS = frozenset(["role", "content", "name", "tool_call_id"])
_SYSTEM_FIELDS = ("system", "instructions", "system_instruction", "systemInstruction")
_HISTORY_FIELDS = ("messages", "input", "contents")
_TEXT_FIELDS = ("text", "content", "parts", "output", "thinking", *_RESULT_FIELDS)
_CALL_FIELDS = ("tool_calls", "function_call", "functionCall", "arguments", "input")
# These calls have the tool's name beside their arguments, and not in the same field.
_CALL_TYPES = ("tool_use", "function_call", "custom_tool_call", "tool_call")
_MEDIA_FIELDS = ("image_url", "input_audio", "inline_data", "inlineData", "file_data", "fileData")
_MEDIA_TYPES = ("image", "image_url", "input_image", "audio", "input_audio", "video")
# Fields that the model does not read as text. Any other field of a dict may hold a memory.
_NON_TEXT_FIELDS = frozenset(
    [
        *("role", "type", "id", "name", "tool_call_id", "tool_use_id", "call_id", "cache_control"),
        *("thoughtSignature", "thought_signature", "encrypted_content"),
        *("signature", "status", "model", "api_key", "extra_headers", *_MEDIA_FIELDS),
    ]
)


class ToolCall(NamedTuple):
    id: str | None
    """None where the API gives calls no id."""
    name: str
    arguments: Any
    """Decoded from JSON, or the raw text where it is not JSON."""


class ToolResult(NamedTuple):
    call_id: str | None
    name: str | None
    """The tool's name, where the API repeats it beside the result."""
    content: Any
    """Text, or a JSON value. A list of text parts is joined into one text."""
    failed: bool = False


@dataclass(eq=False)
class Message:
    """One message of a prompt. It is compared by identity, so that work on it can be cached."""

    role: str
    text: str
    """All that the model reads in the message, including tool calls and their results."""
    call_texts: Sequence[str] = ()
    """The parts of `text` that are tool calls. They are the model's own words."""
    complete: bool = True
    """False if a part could not be read. No memory is then known to be absent from the prompt."""
    typed: str | None = None
    """The text blocks alone, for a user's message that also holds documents or media."""
    tool_calls: Sequence[ToolCall] = ()
    tool_results: Sequence[ToolResult] = ()


class Prompt:
    """A prompt's messages. Unless it is `complete`, no memory is known to be absent from it."""

    def __init__(
        self,
        messages: Sequence[Message],
        *,
        partly_on_server: bool = False,
        after: "Prompt | None" = None,
    ) -> None:
        """`after` is a prompt whose messages come first, and need not be read again."""
        self.partly_on_server = partly_on_server
        self.messages: list[Message] = (after.messages if after else []) + list(messages)
        self.complete: bool = (after is None or after.complete) and all(
            m.complete for m in messages
        )
        self.size: int = (after.size if after else 0) + sum([len(m.text) for m in messages])
        self.text_hash: int = after.text_hash if after else 0
        self.last_from_user: Message | None = after.last_from_user if after else None
        for message in messages:
            self.text_hash = hash((self.text_hash, message.text))
            if message.role == "user":
                self.last_from_user = message

    @property
    def conversation(self) -> str:
        """The messages' texts, without the system's instructions unless there is nothing else."""
        spoken = [m for m in self.messages if m.role not in ("system", "developer")]
        return "\n".join(message.text for message in spoken or self.messages)


def read_prompt(prompt: object) -> Prompt:
    """Read a prompt from a string, a list of chat messages, or a whole request."""
    return Prompt([read_message(item) for item in _items(prompt)])


def read_message(item: object) -> Message:
    """Read a dict, an object or a `(role, content)` pair, in any common client's shape."""
    if (
        type(item) is dict
        and type(text := item.get("content")) is str
        and item.keys() <= _SIMPLE_MESSAGE_FIELDS
    ):
        role = item.get("role")
        if role in ("system", "user", "assistant", "tool") and type(role) is str:
            return Message(role, text)  # the usual shape, which needs none of the reader's work
    return item if isinstance(item, Message) else _MessageReader().read(item)


def _items(prompt: Any) -> list[Any]:
    if isinstance(prompt, list | tuple | deque):
        return list(prompt)
    name = next((name for name in _HISTORY_FIELDS if _field(prompt, name) is not None), None)
    if name is None:
        return [prompt]
    # A whole request, or a LangChain prompt value.
    history = _field(prompt, name)
    holders = (prompt, _field(prompt, "config"))
    systems = (_field(holder, field) for holder in holders for field in _SYSTEM_FIELDS)
    items: list[Any] = [("system", text) for text in systems if text]
    items += history if isinstance(history, list | tuple) else [history]
    if isinstance(prompt, Mapping) and (rest := _other_fields(prompt, (name, *_SYSTEM_FIELDS))):
        snapshot = Snapshot(rest, _MAX_JSON_PART, mask=False)
        items.append(Message("other fields", snapshot.text(), complete=not snapshot.trimmed))
    return items


class _MessageReader:
    def __init__(self) -> None:
        self.complete = True
        self.calls: list[str] = []

    def read(self, item: Any) -> Message:
        role = _field(item, "role") or _field(item, "type") or "user"
        is_pair = isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)
        if is_pair and item[0].lower() in _KNOWN_ROLES:
            role, item = item
        role = str(getattr(role, "value", role)).lower()
        if item is None:
            self.complete = False
        role = "tool" if _is_tool_result(item) else _ITEM_ROLES.get(role, role)
        text = self._text(item, 0)
        return Message(_ROLES.get(role, role), text, self.calls, self.complete)

    def _text(self, part: Any, depth: int) -> str:
        if part is None or isinstance(part, str):
            return part or ""
        if isinstance(part, int | float):
            return str(part)
        if depth > MAX_DEPTH:
            self.complete = False
            return ""
        if isinstance(part, list | tuple):
            return "\n".join(filter(None, (self._text(item, depth + 1) for item in part)))
        if isinstance(part, Mapping) and not _is_message_part(part, depth):
            return self._json(part)  # a tool's structured result
        if _is_media(part):
            return f"[{_field(part, 'type') or 'media'}]"
        texts = list(self._texts_of(part, depth))
        if texts or isinstance(part, Mapping) or _field(part, "content") in ("", []):
            return "\n".join(filter(None, texts))
        self.complete = False  # reading an iterator, for example, would consume it
        return f"<{type(part).__name__}>"

    def _texts_of(self, part: Any, depth: int) -> Iterator[str]:
        bodies = [body for name in _TEXT_FIELDS if _is_data(body := _field(part, name))]
        is_mapping = isinstance(part, Mapping)
        # An object's `text` is often a view of its `content`, which has all of it.
        for body in bodies if is_mapping else bodies[-1:]:
            yield self._text(body, depth + 1)
        calls = [self._json(v) for name in _CALL_FIELDS if _is_data(v := _field(part, name))]
        if _field(part, "type") in _CALL_TYPES and isinstance(tool := _field(part, "name"), str):
            calls = [self._named_call(tool, calls[0] if calls else "{}")]
        self.calls += calls
        yield from calls
        if is_mapping and (rest := _other_fields(part, (*_TEXT_FIELDS, *_CALL_FIELDS))):
            yield self._json(rest)

    def _named_call(self, tool: str, arguments: str) -> str:
        if not arguments.startswith("{"):
            return self._json({"name": tool, "arguments": arguments})
        return f'{self._json({"name": tool})[:-1]},"arguments":{arguments}}}'

    def _json(self, value: object) -> str:
        snapshot = Snapshot(value, _MAX_JSON_PART, mask=False)
        self.complete &= not snapshot.trimmed
        return snapshot.text()


def spoken_text(value: object) -> object:
    """Return the text of a chat message, or of the last of several, or else the value itself."""
    last = value[-1] if isinstance(value, list | tuple) and value else value
    body = next(
        (v for name in ("content", "parts", "text") if _is_data(v := _field(last, name))), None
    )
    if body is None:
        return value
    message = read_message(("user", body))
    return message.text if message.complete else value


def _is_tool_result(message: Any) -> bool:
    """Anthropic and Gemini send a tool's result under the user's role."""
    parts = _field(message, "content") or _field(message, "parts")
    return isinstance(parts, list) and all(
        _field(part, "type") == "tool_result" or any(_field(part, name) for name in _RESULT_FIELDS)
        for part in parts or [None]
    )


def _is_message_part(part: Mapping[Any, Any], depth: int) -> bool:
    known = (*_TEXT_FIELDS, *_CALL_FIELDS, *_MEDIA_FIELDS, "role", "thoughtSignature")
    return (depth == 0 and "role" in part) or "type" in part or all(key in known for key in part)


def _is_media(part: Any) -> bool:
    encoded = any(
        _field(holder, name) == "base64"
        for holder, name in ((_field(part, "source"), "type"), (part, "source_type"))
    )
    attached = _field(_field(part, "file"), "file_data") is not None
    named = any(_field(part, name) is not None for name in _MEDIA_FIELDS)
    return encoded or attached or named or str(_field(part, "type")) in _MEDIA_TYPES


def _other_fields(fields: Mapping[Any, Any], read: tuple[str, ...]) -> dict[Any, Any]:
    return {
        name: value
        for name, value in fields.items()
        if name not in read and name not in _NON_TEXT_FIELDS
        if _is_data(value) and not isinstance(value, int | float)
    }


def _is_data(value: object) -> bool:
    if isinstance(value, str | list | tuple | Mapping):
        return len(value) > 0
    return value is not None and not callable(value)


def _field(item: Any, name: str) -> Any:
    if type(item) is dict:  # asking the abstract class is slow
        return item.get(name)
    if isinstance(item, str):
        return None
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
