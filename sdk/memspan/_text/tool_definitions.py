"""Reads the tools that a request offers, in any API's shape, into OpenTelemetry's shape."""

import functools
from collections.abc import Iterator
from typing import Any

import orjson

from memspan._text.capture import MAX_MESSAGE, Capture
from memspan._text.serialize import Snapshot

_GROUPS = ("functionDeclarations", "function_declarations")
_WRAPPERS = ("function", "toolSpec", "custom")
_SCHEMAS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")


def definitions(offered: object) -> list[dict[str, Any]]:
    """Return each tool's `type` and `name`, and a function's `description` and `parameters`.

    A tool that the provider defines, such as a web search, has a type other than `function`.
    """
    return [_definition(tool) for tool in _each(offered)]


def encoded(offered: object) -> str:
    """Return the definitions as JSON, with secrets masked. A very long text is cut off."""
    try:
        return _encoded(orjson.dumps(offered))
    except orjson.JSONEncodeError:  # a lone surrogate, or an integer of more than 64 bits
        return _encoded(Snapshot(offered, MAX_MESSAGE, mask=False).text().encode())


@functools.lru_cache(maxsize=16)
def _encoded(offered: bytes) -> str:
    """Cached, because an agent offers the same tools in every call."""
    return Capture().text(orjson.dumps(definitions(orjson.loads(offered))).decode(), MAX_MESSAGE)


def _each(offered: object) -> Iterator[dict[str, Any]]:
    for tool in offered if isinstance(offered, list) else [offered]:
        if not isinstance(tool, dict) or "cachePoint" in tool:
            continue
        if groups := [tool[name] for name in _GROUPS if name in tool]:
            yield from _each(groups[0])
        elif tool:
            yield tool


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    inner = next((tool[name] for name in _WRAPPERS if isinstance(tool.get(name), dict)), tool)
    schema = next((inner[name] for name in _SCHEMAS if inner.get(name)), None)
    if isinstance(wrapped := inner.get("inputSchema"), dict):
        schema = wrapped.get("json", wrapped)
    name, kind = inner.get("name"), tool.get("type")
    if name is None or not (kind in (None, "function") or schema):
        kind = kind or next(iter(tool))  # Gemini names a built-in tool by its only key
        return {"type": kind, "name": name or kind}
    fields = {"name": name, "description": inner.get("description"), "parameters": schema}
    return {"type": "function"} | {key: value for key, value in fields.items() if value}
