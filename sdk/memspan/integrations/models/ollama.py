"""Ollama's own chat and generate."""

import functools
from typing import Any

from memspan._core.model_request import Request
from memspan._instrument import wire_format as wire
from memspan._instrument.wire_format import Json, PartialCall, Post, dicts, nested
from memspan._text.messages import Message
from memspan.integrations.models import openai_chat

PATHS = ("/api/chat", "/api/generate")


def recognise(post: Post) -> wire.Recognised | None:
    body = post.body
    items = body.get("messages")
    if post.path.endswith("/generate") and (prompt := body.get("prompt")):
        items = wire.with_system(body.get("system"), [{"role": "user", "content": prompt}])
    # A request with no prompt only loads or unloads the model.
    if not (isinstance(body.get("model"), str) and isinstance(items, list) and items):
        return None
    tools = wire.Tools(nested(tool, "function", "name") for tool in dicts(body.get("tools")))
    request = Request(
        "ollama",
        body["model"],
        items,
        read_item,
        partly_on_server=bool(body.get("context")),
        tools=tools.free,
        offer=tools.offer(body.get("tools")),
        structured=tools.only_output or bool(body.get("format")),
    )
    return request, functools.partial(_OllamaReader, tools)


def read_item(item: Any) -> list[Message]:
    if isinstance(item, dict):
        item = {name: value for name, value in item.items() if name != "images"}
    return openai_chat.read_item(item)


class _OllamaReader(wire.ReplyReader):
    def on_event(self, event: Json) -> None:
        self.add_text(nested(event, "message", "content") or event.get("response"))
        for call in dicts(nested(event, "message", "tool_calls")):
            name, arguments = (nested(call, "function", key) for key in ("name", "arguments"))
            self.calls[len(self.calls)] = PartialCall(call.get("id"), name, arguments)
        if event.get("done"):
            self.count_input(event, "prompt_eval_count")
            self.reply.done, self.reply.unfinished = True, event.get("done_reason") == "length"
