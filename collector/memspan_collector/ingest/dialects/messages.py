"""Reads prompts, replies and documents in the shapes in which other senders record them.

A sender may write GenAI parts, a model API's own JSON, the Vercel AI SDK's or LangChain's, and a
backend may move any of them to an attribute of its own. So the shape is told from the value.
"""

import json
from typing import Any

from memspan._core.model_request import Reply
from memspan._instrument import wire_format as wire
from memspan._instrument.wire_format import Json, dicts, nested
from memspan._text.messages import Message, ToolCall, ToolResult, read_message

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "developer": "system",
    "function": "tool",
}
_SYSTEM_FIELDS = ("system", "instructions", "system_instruction")
_HISTORY_FIELDS = ("messages", "input", "contents", "prompt")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULT_TYPES = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_TEXT_TYPES = (None, "text", "output_text", "input_text")
_ID_FIELDS = ("toolCallId", "tool_call_id", "tool_use_id", "call_id", "id")
# The objects that frameworks put around a run's input or output, and around a message.
_WRAPPERS = ("inputs", "outputs", "args", "data", "kwargs")
_QUESTION_FIELDS = ("question", "input", "query", "user_message", "message", "prompt", "task")
_ANSWER_FIELDS = ("answer", "output", "response", "result", "text")
_DOCUMENT_FIELDS = ("content", "page_content", "pageContent", "text", "document", "memory")


def prompt(value: object) -> list[Message]:
    """Read a list of messages, a whole request, or a text."""
    if isinstance(value, dict) and (history := _first(value, _HISTORY_FIELDS)) is not None:
        system = _first(value, _SYSTEM_FIELDS)
        return [*([instructions(system)] if system else []), *prompt(history)]
    if isinstance(value, list) and len(value) == 1 and dicts(value[0]):
        value = value[0]  # LangChain sends a batch of one prompt
    items = value if isinstance(value, list) else [value]
    return [message for item in items for message in _messages(item)]


def instructions(value: object) -> Message:
    return read_message(("system", value))


def reply(value: object) -> Reply:
    """Read a text, a message, a list of choices, or a whole response."""
    if isinstance(value, dict):
        choices = _first(value, ("choices", "generations", "candidates", "output"))
        value = choices if isinstance(choices, list) else [value]
    if not isinstance(value, list):
        return Reply(texts=[value] if isinstance(value, str) else [])
    items = dicts(value) or dicts(next(iter(value), None))
    # Each item of OpenAI's responses has a type, and all are one reply. Other lists are choices.
    found, texts = Reply(), list[str]()
    for item in items if all("type" in item for item in items) else items[:1]:
        said = _unwrapped(next(iter(dicts([item.get("message"), item.get("content")])), item))
        parts = [] if said.get("type") == "reasoning" else _parts(said)
        found.tool_calls += _calls(said, parts)
        texts += filter(None, map(_part_text, parts))
    found.texts = ["\n".join(texts)]
    return found


def question(value: object) -> str | None:
    """Return what the user said, given the input of an agent's run."""
    return _spoken(value, "user", _QUESTION_FIELDS)


def answer(value: object) -> str | None:
    return _spoken(value, "assistant", _ANSWER_FIELDS)


def documents(value: object) -> list[Json] | None:
    """Return each hit's `id`, `content`, `score` and `metadata`, or None if `value` lists none."""
    if isinstance(value, dict):
        value = _first(value, ("documents", "results", "outputs", "nodes"))
    if not isinstance(value, list):
        return None
    found = []
    for item in value:
        outer = item if isinstance(item, dict) else {"content": item}
        fields = outer | _unwrapped(next(iter(dicts([outer.get("node")])), outer))
        found.append(fields | {"content": _first(fields, _DOCUMENT_FIELDS)})
    return found


def tool_result(id_: object, name: object, content: Any, *, failed: bool = False) -> ToolResult:
    """The result's `content` is None if the sender left it out."""
    if isinstance(content, dict):
        kind = str(content.get("type"))
        if content.keys() == {"type", "value"}:  # the Vercel AI SDK's wrapper
            content, failed = content["value"], failed or kind.startswith("error")
        elif "tool_call_id" in (message := _unwrapped(content)):  # LangChain's ToolMessage
            content, failed = message.get("content"), failed or message.get("status") == "error"
    content = wire.result_content(content) if content else content
    return ToolResult(_label(id_), _label(name), content, failed)


def _messages(item: object) -> list[Message]:
    """Return a message for each tool result in the item, and then one for the rest of it."""
    if not isinstance(item, dict):
        return [read_message(item)]
    item = _unwrapped(item)
    role, parts = _role(item), _parts(item)
    if item.get("type") in _RESULT_TYPES:
        return [_tool_message(item)]
    results = [_tool_message(part) for part in parts if nested(part, "type") in _RESULT_TYPES]
    if role == "tool" and not results:
        return [_tool_message({**item, "content": _part_texts(item, parts)})]
    calls = _calls(item, parts)
    rest = [part for part in parts if nested(part, "type") not in (*_CALL_TYPES, *_RESULT_TYPES)]
    if not (rest or calls):
        return results or [Message(role, "") if "role" in item else read_message(item)]
    said = read_message(("user", rest))
    call_texts = [f"{call.name} {as_text(call.arguments)}" for call in calls]
    text = "\n".join(filter(None, [said.text, *call_texts]))
    return [*results, Message(role, text, call_texts, said.complete, tool_calls=calls)]


def as_text(value: object) -> str:
    """Return a text as it is, and other data as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _tool_message(holder: Json) -> Message:
    result = tool_result(
        _first(holder, _ID_FIELDS),
        _first(holder, ("toolName", "name")),
        _first(holder, ("response", "output", "result", "content")),
        failed=bool(_first(holder, ("is_error", "isError"))) or holder.get("status") == "error",
    )
    text = "" if result.content is None else as_text(result.content)
    return Message("tool", text, tool_results=[result])


def _calls(item: Json, parts: list[Any]) -> list[ToolCall]:
    listed = dicts(item.get("tool_calls")) or [
        part for part in dicts([item, *parts]) if part.get("type") in _CALL_TYPES
    ]
    return [
        wire.tool_call(
            _label(_first(call, _ID_FIELDS)),
            _first(function, ("toolName", "name")),
            _first(function, ("arguments", "input", "args")),
        )
        for call in (next(iter(dicts([each.get("tool_call")])), each) for each in listed)
        for function in dicts([call.get("function"), call])[:1]
    ]


def _role(item: Json) -> str:
    kind = item.get("type")
    role = "assistant" if kind in (*_CALL_TYPES, "reasoning") else item.get("role") or kind
    role = role.lower() if isinstance(role, str) else "user"
    return _ROLES.get(role, role)


def _parts(item: Json) -> list[Any]:
    if contents := dicts(item.get("contents")):  # OpenInference
        return [part.get("message_content") for part in contents]
    body = _first(item, ("parts", "content", "text"))
    return body if isinstance(body, list) else [] if body is None else [body]


def _part_text(part: object) -> str | None:
    if isinstance(part, dict) and part.get("type") in _TEXT_TYPES:
        part = _first(part, ("text", "content"))
    return part if isinstance(part, str) else None


def _part_texts(item: Json, parts: list[Any]) -> object:
    """Return a message's text, or its content as it is if that is not all text."""
    texts = [text for text in map(_part_text, parts) if text is not None]
    if parts and len(texts) == len(parts):
        return "\n".join(texts)
    return _first(item, ("content",)) if not parts or "content" in item else parts


def _spoken(value: object, role: str, fields: tuple[str, ...]) -> str | None:
    if isinstance(value, dict):
        if "content" in value or "parts" in value:
            return _spoken([value], role, fields)
        named = (value.get(name) for name in ("messages", *fields, *_WRAPPERS))
        found = (_spoken(inner, role, fields) for inner in named)
        return next(filter(None, found), None) or _only_text(list(value.values()))
    if isinstance(value, list):
        said = (m.text for m in reversed(prompt(value)) if m.role == role and not m.tool_calls)
        is_chat = any("role" in item or "type" in item for item in dicts(value))
        if is_chat or any(isinstance(item, list) for item in value):
            return next(filter(None, said), None)
        return _only_text(value)
    return value or None if isinstance(value, str) else None


def _only_text(values: list[Any]) -> str | None:
    return values[0] or None if len(values) == 1 and isinstance(values[0], str) else None


def _unwrapped(item: Json) -> Json:
    """Return the fields of an object that LangChain serialised."""
    inner = item.get("kwargs") if "lc" in item else item.get("data") if "type" in item else None
    return inner if isinstance(inner, dict) else item


def _first(fields: Json, names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _label(value: object) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None
