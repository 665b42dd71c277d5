"""Amazon Bedrock's Converse and ConverseStream."""

import functools
from typing import Any

from memspan._core.model_request import Request
from memspan._instrument import wire_format as wire
from memspan._instrument.wire_format import Json, PartialCall, Post, dicts, nested
from memspan._text.messages import Message, ToolResult
from memspan.integrations.models.anthropic import read_tool_call

PATHS = ("/converse", "/converse-stream")

_MEDIA = ("image", "video", "audio", "document")


def recognise(post: Post) -> wire.Recognised | None:
    body = post.body
    model = post.path.partition("/model/")[2].rpartition("/")[0]
    is_stored_prompt = ":prompt/" in model
    messages = body.get("messages", [] if is_stored_prompt else None)
    if not model or not isinstance(messages, list):
        return None
    choice = nested(body, "toolConfig", "toolChoice") or {}
    tools = wire.Tools(
        [nested(tool, "toolSpec", "name") for tool in dicts(nested(body, "toolConfig", "tools"))],
        next(iter(choice), None),
        nested(choice, "tool", "name"),
    )
    has_stored_file = post.mentions("s3Location") and any(
        nested(block, "document", "source", "s3Location") for block in wire.blocks_of(messages)
    )
    system = [*dicts(body.get("system")), *(body.get("promptVariables") or {}).values()]
    request = Request(
        "aws.bedrock",
        model,
        wire.with_system(system, messages),
        read_item,
        user=wire.user_named_in(body.get("requestMetadata")),
        partly_on_server=is_stored_prompt or has_stored_file,
        tools=tools.free,
        offer=tools.offer(nested(body, "toolConfig", "tools")),
        structured=tools.only_output or bool(nested(body, "outputConfig", "textFormat")),
    )
    return request, functools.partial(_ConverseReader, tools)


def read_item(item: Any) -> list[Message]:
    blocks = _converted_blocks(nested(item, "content"))
    return wire.split_results(nested(item, "role"), blocks, read_tool_call, _tool_result)


def _converted_blocks(content: object) -> list[Json]:
    return [_converted(block) for block in dicts(content) if "cachePoint" not in block]


def _converted(block: Json) -> Json:
    """Convert a block to Anthropic's shape, with a `type` field, which `read_message` knows."""
    if use := block.get("toolUse"):
        return {**use, "type": "tool_use", "id": use.get("toolUseId"), "toolUseId": None}
    if result := block.get("toolResult"):
        return {
            "type": "tool_result",
            "tool_use_id": result.get("toolUseId"),
            "status": result.get("status"),
            "content": [
                part.get("json", part) for part in _converted_blocks(result.get("content"))
            ],
        }
    if guarded := nested(block, "guardContent", "text", "text"):
        return {"text": guarded}
    if "reasoningContent" in block:
        return {"thinking": nested(block, "reasoningContent", "reasoningText", "text")}
    for kind in _MEDIA:
        if nested(block, kind, "source", "bytes"):
            return {"type": kind, "source": {"type": "base64"}}
    return block


def _tool_result(block: Json) -> ToolResult | None:
    if block.get("type") != "tool_result":
        return None
    content = wire.result_content(block["content"])
    if isinstance(content, list) and len(content) == 1:
        content = content[0]
    return ToolResult(block["tool_use_id"], None, content, block["status"] == "error")


class _ConverseReader(wire.ReplyReader):
    def on_event(self, event: Json) -> None:
        for index, block in enumerate(dicts(nested(event, "output", "message", "content"))):
            self._on_block(index, block)
        cached = ("cacheReadInputTokens", "cacheWriteInputTokens")
        self.count_input(event.get("usage"), "inputTokens", *cached)
        if start := event.get("contentBlockStart"):
            self._on_block(start.get("contentBlockIndex"), start["start"])
        if change := event.get("contentBlockDelta"):
            self.add_text(change["delta"].get("text"))
            if call := self.calls.get(change.get("contentBlockIndex")):
                call.streamed += nested(change, "delta", "toolUse", "input") or ""
        if reason := event.get("messageStop", event).get("stopReason"):
            self.reply.done = True
            self.reply.unfinished = reason in ("max_tokens", "model_context_window_exceeded")

    def _on_block(self, index: object, block: Json) -> None:
        self.add_text(block.get("text"))
        for cited in dicts(nested(block, "citationsContent", "content")):
            self.add_text(cited.get("text"))
        if nested(block, "toolUse", "type") == "server_tool_use":
            self.on_server_tool()
        elif use := block.get("toolUse"):
            self.calls[index] = PartialCall(use.get("toolUseId"), use["name"], use.get("input"))
