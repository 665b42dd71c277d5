"""OpenAI's Responses API."""

import functools
from typing import Any

from memspan._core.model_request import Reply, Request
from memspan._instrument import wire_format as wire
from memspan._instrument.wire_format import Json, PartialCall, Post, dicts, nested
from memspan._text.messages import Message, ToolCall, ToolResult

PATHS = ("/responses",)

_ON_SERVER = ("previous_response_id", "conversation", "prompt")
_OPAQUE_ITEMS = ("compaction", "item_reference")
_SETTING_ITEMS = ("compaction_trigger", "configuration_update", "additional_tools")
_FILE_FIELDS = ("file_id", "file_url")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def recognise(post: Post) -> wire.Recognised | None:
    body = post.body
    given = body.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    refers_to_server = any(body.get(name) for name in _ON_SERVER)
    # Many other services have a path that ends in /responses.
    names_model = body.get("model") or nested(body, "prompt", "id") or "/openai/" in post.path
    if not (names_model and isinstance(items, list) and (items or refers_to_server)):
        return None
    choice = body.get("tool_choice")
    named = nested(choice, "name") if nested(choice, "type") in ("function", "custom") else None
    offered = dicts(nested(choice, "tools") or body.get("tools"))
    tools = wire.Tools(
        [tool.get("name") or tool.get("type") for tool in offered],
        nested(choice, "mode") or choice,
        named,
    )
    conversation = body.get("conversation")
    request = Request(
        "openai",
        body.get("model"),
        wire.with_system(body.get("instructions"), items),
        read_item,
        user=body.get("user") or body.get("safety_identifier") or None,
        session=nested(conversation, "id") or conversation or None,
        previous_reply=body.get("previous_response_id") or None,
        partly_on_server=refers_to_server
        or body.get("truncation") == "auto"
        or _has_stored_content(post, items),
        tools=tools.free,
        offer=tools.offer(body.get("tools")),
        structured=tools.only_output
        or nested(body, "text", "format", "type") not in (None, "text"),
    )
    return request, functools.partial(_ResponsesReader, tools)


def _has_stored_content(post: Post, items: list[Any]) -> bool:
    # An item reference may be an id and nothing else.
    if not (post.mentions(*_OPAQUE_ITEMS, *_FILE_FIELDS) or 1 in map(len, items)):
        return False
    blocks = (*wire.blocks_of(items), *wire.blocks_of(items, "output"))
    return any(_kind(item) in _OPAQUE_ITEMS for item in dicts(items)) or any(
        block.get(name) for block in blocks for name in _FILE_FIELDS
    )


def _kind(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _tool_call(item: Json) -> ToolCall | None:
    """Return a call that the program must run or approve. Server-run calls have no `call_id`."""
    kind = _kind(item)
    if kind == "mcp_approval_request":
        return wire.tool_call(item.get("id"), item.get("name"), item.get("arguments"))
    if not kind.endswith("_call") or "call_id" not in item or item.get("execution") == "server":
        return None
    fields = ("arguments", "input", "action", "actions", "operation")
    arguments = next((item[name] for name in fields if name in item), None)
    return wire.tool_call(item["call_id"], item.get("name") or kind[: -len("_call")], arguments)


def read_item(item: Any) -> list[Message]:
    if not isinstance(item, dict):
        return [wire.message("user", item)]
    kind = _kind(item)
    if kind in _OPAQUE_ITEMS or kind in _SETTING_ITEMS:
        return []
    if "role" in item:
        said = {name: value for name, value in item.items() if name != "phase"}
        return [wire.message(item["role"], said, blocks=item.get("content"))]
    if kind.endswith("_output") or kind == "mcp_approval_response":
        call_id = item.get("call_id") or item.get("approval_request_id")
        content = wire.result_content(item.get("output"))
        result = ToolResult(call_id, item.get("name"), content, item.get("status") == "failed")
        return [wire.message("tool", item, result=result)]
    call = _tool_call(item)
    return [wire.message("assistant", item, calls=[call] if call else ())]


class _ResponsesReader(wire.ReplyReader):
    def __init__(self, tools: wire.Tools, reply: Reply) -> None:
        super().__init__(tools, reply)
        self._in_commentary = False

    def on_event(self, event: Json) -> None:
        kind = event.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self.add_text(None if self._in_commentary else event.get("delta"))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._on_item(event["item"])
        elif kind == "response.created":
            self.reply.id = nested(event, "response", "id")
        elif kind == "error":
            self.fail(event.get("error") or event)
        elif kind is None or kind in _LAST_EVENTS:
            self._on_response(event if kind is None else event.get("response") or {})

    def _on_item(self, item: Json) -> None:
        kind = _kind(item)
        if kind == "message":
            self._in_commentary = item.get("phase") == "commentary"
        elif call := _tool_call(item):
            self.calls[call.id] = PartialCall(*call)
        elif kind.endswith(("_call", "_output")):
            self.calls.pop(item.get("call_id"), None)  # the server ran this call itself
            self.on_server_tool()

    def _on_response(self, response: Json) -> None:
        self.reply.id, self.reply.done = response.get("id") or self.reply.id, True
        self.count_input(response.get("usage"), "input_tokens")
        self.reply.unfinished = response.get("status") == "incomplete" and (
            nested(response, "incomplete_details", "reason") != "content_filter"
        )
        if response.get("status") == "failed":
            self.fail(response.get("error"))
        if output := dicts(response.get("output")):  # some servers do not repeat what they streamed
            self.reply.texts.clear()
        for item in output:
            self._on_item(item)
            if _kind(item) == "message" and not self._in_commentary:
                for part in dicts(item.get("content")):
                    self.add_text(part.get("text") or part.get("refusal"))
