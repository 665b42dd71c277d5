"""Reads the prompt shapes of the common model clients into roles and text."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from memspan._snapshot import MAX_DEPTH, Snapshot

_MAX_JSON_PART = 1_000_000
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_SYSTEM_FIELDS = ("system", "instructions", "system_instruction")
_HISTORY_FIELDS = ("messages", "input", "contents")
_TEXT_FIELDS = ("text", "content", "parts", "output", "thinking")
_CALL_FIELDS = ("tool_calls", "function_call", "function_response", "arguments", "input")
_MEDIA_WORDS = ("image", "audio", "video", "file", "inline_data")


class Message(NamedTuple):
    role: str
    text: str


class Prompt:
    """`complete` is False if any part could not be read: then nothing is provably absent."""

    def __init__(self, prompt: object) -> None:
        self.complete = True
        self.messages = [self._message(item) for item in self._items(prompt)]
        self.size = sum(len(message.text) for message in self.messages)

    def _items(self, prompt: Any) -> list[Any]:
        if isinstance(prompt, list | tuple | deque):
            return list(prompt)
        for name in _HISTORY_FIELDS:  # a whole request, or a LangChain prompt value
            if (history := _field(prompt, name)) is not None:
                system = [_field(prompt, field) for field in _SYSTEM_FIELDS]
                items = list(history) if isinstance(history, list | tuple) else [history]
                return [("system", text) for text in system if text] + items
        return [prompt]

    def _message(self, item: Any) -> Message:
        if isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str):
            role, item = item
        else:
            role = _field(item, "role") or _field(item, "type") or "user"
        role = str(getattr(role, "value", role))
        if item is None:
            self.complete = False
        return Message(_ROLES.get(role, role), self._text(item, 0))

    def _text(self, part: Any, depth: int) -> str:
        if part is None or isinstance(part, str):
            return part or ""
        if depth > MAX_DEPTH:
            self.complete = False
            return ""
        if isinstance(part, list | tuple):
            return "\n".join(filter(None, (self._text(item, depth + 1) for item in part)))
        if isinstance(part, int | float):
            return str(part)
        if isinstance(part, Mapping) and not _is_message_part(part):
            return self._json(part)  # a tool's structured result: any field may hold a memory
        body = next((v for name in _TEXT_FIELDS if _is_data(v := _field(part, name))), None)
        calls = [self._json(v) for name in _CALL_FIELDS if _is_data(v := _field(part, name))]
        if body is not None or calls:
            return "\n".join(filter(None, [self._text(body, depth + 1), *calls]))
        kind = str(_field(part, "type") or ("inline_data" if _field(part, "inline_data") else ""))
        if any(word in kind for word in _MEDIA_WORDS):
            return f"[{kind}]"
        if isinstance(part, Mapping):
            return "" if "role" in part else self._json(part)
        if _field(part, "content") in ("", []):
            return ""
        self.complete = False  # an iterator, say: reading it would take it from the host
        return f"<{type(part).__name__}>"

    def _json(self, value: object) -> str:
        snapshot = Snapshot(value, _MAX_JSON_PART, mask=False)
        self.complete &= not snapshot.trimmed
        return snapshot.text()


def spoken_text(value: object) -> object:
    """The text of a chat message, or of the last of several; anything else as it is."""
    last = value[-1] if isinstance(value, list | tuple) and value else value
    if _field(last, "content") is None and _field(last, "parts") is None:
        return value
    prompt = Prompt([last])
    return prompt.messages[0].text if prompt.complete else value


def _is_message_part(part: Mapping[Any, Any]) -> bool:
    known = (*_TEXT_FIELDS, *_CALL_FIELDS, "inline_data")
    return "role" in part or "type" in part or all(key in known for key in part)


def _is_data(value: object) -> bool:
    if isinstance(value, str | list | tuple | Mapping):
        return len(value) > 0
    return value is not None and not callable(value)


def _field(item: Any, name: str) -> Any:
    if isinstance(item, str):
        return None
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
