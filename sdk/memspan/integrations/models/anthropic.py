"""Anthropic's Messages API, also as Bedrock and Vertex AI serve it."""

import functools
from typing import Any

from memspan._core.model_request import Reply, Request
from memspan._instrument import wire_format as wire
from memspan._instrument.wire_format import Json, PartialCall, Post, dicts, nested
from memspan._text.messages import Message, ToolCall, ToolResult

_BEDROCK = ("/invoke", "/invoke-with-response-stream")
_VERTEX = (":rawPredict", ":streamRawPredict")
PATHS = ("/v1/messages", *_BEDROCK, *_VERTEX)

_PAUSES = ("pause_turn", "compaction")
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "server_timeout")
_CLEARED = "[cleared by context editing]"
_THINKING = ("thinking", "redacted_thinking")


def recognise(post: Post) -> wire.Recognised | None:
    body = post.body
    provider, model, marker = "anthropic", body.get("model"), "model"
    if post.path.endswith(_BEDROCK):
        provider, marker = "aws.bedrock", "anthropic_version"
        model = post.path.partition("/model/")[2].rpartition("/")[0]
    elif post.path.endswith(_VERTEX):
        provider, marker = "gcp.vertex_ai", "anthropic_version"
        model = post.path.rpartition("/")[2].rpartition(":")[0]
    if marker not in body or not isinstance(messages := body.get("messages"), list):
        return None
    if model == "count-tokens":  # Vertex AI serves token counting as if it were a model
        return None
    if post.mentions("compaction"):
        messages = _from_last_compaction(messages)
    choice = body.get("tool_choice")
    names = [tool.get("name") for tool in dicts(body.get("tools"))]
    tools = wire.Tools(names, nested(choice, "type"), nested(choice, "name"))
    previous = nested(body, "thread", "previous_message_id")
    has_stored_file = post.mentions("file_id", "url") and any(map(_is_stored, _blocks(messages)))
    schema = nested(body, "output_config", "format") or body.get("output_format")
    request = Request(
        provider,
        model,
        wire.with_system(body.get("system"), messages),
        read_item,
        user=nested(body, "metadata", "user_id"),
        previous_reply=previous,
        partly_on_server=bool(previous) or has_stored_file,
        tools=tools.free,
        offer=tools.offer(body.get("tools")),
        structured=tools.only_output or bool(schema),
    )
    if edits := dicts(nested(body, "context_management", "edits")):
        request.items_after_edits = lambda reply: wire.with_system(
            body.get("system"), _after_edits(messages, edits, reply)
        )
    return request, functools.partial(
        _AnthropicReader, tools, only_compacts=bool(body.get("compaction"))
    )


def _blocks(messages: list[Any]) -> list[Json]:
    """Return the messages' content blocks, including the blocks inside tool results."""
    outer = list(wire.blocks_of(messages))
    return [*outer, *wire.blocks_of(outer)]


def _is_stored(block: Json) -> bool:
    is_linked = block.get("type") == "document" and nested(block, "source", "type") == "url"
    return bool(is_linked or block.get("file_id") or nested(block, "source", "file_id"))


def read_item(item: Any) -> list[Message]:
    role, content = nested(item, "role"), nested(item, "content")
    if not isinstance(content, list):
        return [wire.message(role, item)]
    summaries = [Message("summary", text) for b in content if (text := _summary(b))]
    blocks = [block for block in content if nested(block, "type") != "compaction"]
    if summaries and not blocks:
        return summaries
    return summaries + wire.split_results(role, blocks, read_tool_call, _tool_result)


def read_tool_call(block: Json) -> ToolCall | None:
    if block.get("type") != "tool_use":
        return None
    return wire.tool_call(block.get("id"), block.get("name"), block.get("input"))


def _tool_result(block: Json) -> ToolResult | None:
    if block.get("type") != "tool_result":
        return None
    content = wire.result_content(block.get("content"))
    return ToolResult(block.get("tool_use_id"), None, content, bool(block.get("is_error")))


class _AnthropicReader(wire.ReplyReader):
    def __init__(self, tools: wire.Tools, reply: Reply, *, only_compacts: bool) -> None:
        super().__init__(tools, reply)
        self._only_compacts = only_compacts

    def on_event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._on_delta(event.get("index"), event["delta"])
        elif kind == "content_block_start":
            self._on_block(event.get("index"), event["content_block"])
        elif kind == "message_stop":
            self.reply.done = True
        elif kind == "message_delta":
            self._on_message({**event, **event["delta"]})
        elif kind in ("message_start", "message", None):
            self._on_message(event.get("message") or event)

    def _on_message(self, message: Json) -> None:
        reply, reason = self.reply, message.get("stop_reason")
        reply.id = message.get("id") or reply.id
        cached = ("cache_read_input_tokens", "cache_creation_input_tokens")
        self.count_input(message.get("usage"), "input_tokens", *cached)
        reply.edits = nested(message, "context_management", "applied_edits") or reply.edits
        for index, block in enumerate(dicts(message.get("content"))):
            self._on_block(index, block)
        reply.unfinished = reason in (*_PAUSES, *_CUT_SHORT) and not self._only_compacts
        if reason in _PAUSES:
            reply.texts.clear()

    def _on_block(self, index: object, block: Json) -> None:
        kind = str(block.get("type"))
        if kind == "text":
            self.add_text(block.get("text"))
        elif kind == "tool_use":
            self.calls[index] = PartialCall(block.get("id"), block["name"], block.get("input"))
        elif kind == "compaction":
            self.reply.summary = block.get("content") or None
        elif kind.endswith(("_tool_use", "_tool_result")):
            self.on_server_tool()

    def _on_delta(self, index: object, delta: Json) -> None:
        if delta.get("type") == "compaction_delta":
            self.reply.summary = delta.get("content") or None
        elif index in self.calls:
            self.calls[index].streamed += delta.get("partial_json") or ""
        else:
            self.add_text(delta.get("text"))


def _summary(block: Any) -> str | None:
    """Return a compaction block's text. A failed compaction has none, and the server ignores it."""
    content = nested(block, "content") if nested(block, "type") == "compaction" else None
    return content if isinstance(content, str) else None


def _from_last_compaction(messages: list[Any]) -> list[Any]:
    for at in reversed(range(len(messages))):
        blocks = dicts(nested(messages[at], "content"))
        if starts := [index for index, block in enumerate(blocks) if _summary(block)]:
            return [{**messages[at], "content": blocks[starts[-1] :]}, *messages[at + 1 :]]
    return messages


def _after_edits(messages: list[Any], asked: list[Json], reply: Reply) -> list[Any]:
    """Return the messages as the model saw them, after compaction and context editing.

    The reply says how many tool uses and thinking turns were cleared. The server clears the oldest
    first.
    """
    if reply.summary:
        block = {"type": "compaction", "content": reply.summary}
        return [{"role": "assistant", "content": [block]}]
    for applied in dicts(reply.edits):
        if count := applied.get("cleared_tool_uses"):
            settings = next((edit for edit in asked if edit.get("type") == applied.get("type")), {})
            messages = _without_tool_uses(messages, count, settings)
        if count := applied.get("cleared_thinking_turns"):
            messages = _without_thinking(messages, count)
    return messages


def _without_tool_uses(messages: list[Any], count: int, settings: Json) -> list[Any]:
    kept, inputs = settings.get("exclude_tools") or (), settings.get("clear_tool_inputs") or ()
    uses = [
        b for b in wire.blocks_of(messages) if b.get("type") == "tool_use" and b["name"] not in kept
    ]
    cleared = {use["id"] for use in uses[:count]}

    def edit(block: Json) -> Json:
        if block.get("type") == "tool_result" and block.get("tool_use_id") in cleared:
            return {**block, "content": _CLEARED}
        is_cleared_use = block.get("type") == "tool_use" and block["id"] in cleared
        if is_cleared_use and (inputs is True or block["name"] in inputs):
            return {**block, "input": {}}
        return block

    return [
        {**message, "content": list(map(edit, blocks))} if blocks else message
        for message in messages
        for blocks in [dicts(nested(message, "content"))]
    ]


def _without_thinking(messages: list[Any], turns: int) -> list[Any]:
    """Clear thinking from the oldest turns. A turn includes any tool rounds after a question."""
    edited, has_thought = [], False
    for message in messages:
        blocks = dicts(nested(message, "content"))
        is_result = any(block.get("type") == "tool_result" for block in blocks)
        if has_thought and nested(message, "role") == "user" and not is_result:
            turns, has_thought = turns - 1, False
        others = [block for block in blocks if block.get("type") not in _THINKING]
        if turns > 0 and len(others) < len(blocks):
            has_thought = True
            edited.append({**message, "content": others})
        else:
            edited.append(message)
    return edited
