"""OpenAI's chat completions, which most other hosts and gateways speak too."""

import functools
from typing import Any

from memspan._core.model_request import Request
from memspan._instrument import wire_format as wire
from memspan._instrument.wire_format import Json, PartialCall, Post, dicts, nested
from memspan._text.messages import Message, ToolResult

PATHS = ("/chat/completions",)

_PROSE = (None, "text")


def recognise(post: Post) -> wire.Recognised | None:
    body = post.body
    if not isinstance(messages := body.get("messages"), list):
        return None
    offered = [*map(_function, dicts(body.get("tools"))), *dicts(body.get("functions"))]
    choice = body.get("tool_choice") or body.get("function_call")
    named = _function(choice).get("name") if isinstance(choice, dict) else None
    tools = wire.Tools([tool.get("name") for tool in offered], choice, named)
    deployment = post.path.partition("/openai/deployments/")[2].partition("/")[0]
    has_stored_file = post.mentions("file_id") and any(
        nested(block, "file", "file_id") for block in wire.blocks_of(messages)
    )
    request = Request(
        "azure.ai.openai" if deployment else "openai",
        body.get("model") or deployment or None,
        messages,
        read_item,
        user=body.get("user") or body.get("safety_identifier") or None,
        partly_on_server=has_stored_file,
        tools=tools.free,
        offer=tools.offer(body.get("tools") or body.get("functions")),
        structured=tools.only_output or nested(body, "response_format", "type") not in _PROSE,
    )
    return request, functools.partial(_ChatReader, tools)


def _function(holder: Json) -> Json:
    """Return the part of a tool, choice or call that has the name. The old API does not nest it."""
    return next(iter(dicts([holder.get("function"), holder.get("custom")])), holder)


def _calls_in(message: Json) -> list[Json]:
    return dicts(message.get("tool_calls")) or dicts([message.get("function_call")])


def read_item(item: Any) -> list[Message]:
    if not isinstance(item, dict):
        return [wire.message("user", item)]
    role, content = item.get("role"), item.get("content")
    if role in ("tool", "function"):
        name = item.get("name") or item.get("tool_name")
        result = ToolResult(item.get("tool_call_id"), name, wire.result_content(content))
        return [wire.message("tool", item, result=result)]
    calls = [
        wire.tool_call(call.get("id"), used.get("name"), used.get("arguments", used.get("input")))
        for call in _calls_in(item)
        for used in [_function(call)]
    ]
    return [wire.message(role, item, blocks=content, calls=calls)]


class _ChatReader(wire.ReplyReader):
    def on_event(self, event: Json) -> None:
        self.reply.id = event.get("id") or self.reply.id
        if usage := event.get("usage"):
            # Some gateways leave the cached tokens out of `prompt_tokens`.
            self.count_input(usage, "prompt_tokens")
            self.count_input(usage, "cache_read_input_tokens", "cache_creation_input_tokens")
            self.count_input(nested(usage, "prompt_tokens_details"), "cached_tokens")
        choice = next((c for c in dicts(event.get("choices")) if not c.get("index")), {})
        said = choice.get("delta") or choice.get("message") or {}
        content = said.get("content") or said.get("refusal") or nested(said, "audio", "transcript")
        self.add_text(content)
        for part in dicts(content):  # Mistral sends a list of parts, some of which are reasoning
            self.add_text(part.get("text") if part.get("type", "text") == "text" else None)
        for call in _calls_in(said):
            self._on_call(call, is_delta="delta" in choice)
        if reason := choice.get("finish_reason"):
            self.reply.done = True
            self.reply.unfinished = reason in ("length", "model_length")
            if reason == "error" and self.reply.error is None:
                self.fail(choice.get("error"))

    def _on_call(self, chunk: Json, is_delta: bool) -> None:
        index = chunk.get("index") or 0
        call = self.calls.get(index)
        # Some servers give every call the index 0, so a new id starts a new call as well.
        if call and (not is_delta or (call.id and chunk.get("id") not in (None, "", call.id))):
            self.calls[object()] = self.calls.pop(index)
        call, used = self.calls.setdefault(index, PartialCall()), _function(chunk)
        call.id, call.name = call.id or chunk.get("id"), call.name or used.get("name") or ""
        if isinstance(arguments := used.get("arguments", used.get("input")), str):
            call.streamed += arguments
        else:
            call.arguments = arguments
