"""Gemini's generateContent, on the Gemini API and on Vertex AI."""

import functools
import re
from typing import Any

from memspan._core.model_request import Request
from memspan._instrument import wire_format as wire
from memspan._instrument.wire_format import Json, PartialCall, Post, dicts, nested
from memspan._text.messages import Message, ToolCall, ToolResult

PATHS = (":generateContent", ":streamGenerateContent")

_SERVER_TOOL_PARTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")


def recognise(post: Post) -> wire.Recognised | None:
    body = post.body
    if not (contents := _as_list(body.get("contents"))):
        return None
    declared = (_field(tool, "functionDeclarations") for tool in _as_list(body.get("tools")))
    names = [nested(function, "name") for group in declared for function in _as_list(group)]
    calling = _field(_field(body, "toolConfig"), "functionCallingConfig")
    tools = wire.Tools(_field(calling, "allowedFunctionNames") or names, _field(calling, "mode"))
    system = _field(body, "systemInstruction")
    has_stored_file = post.mentions("fileData", "file_data") and any(
        _field(part, "fileData") for part in wire.blocks_of(contents, "parts")
    )
    answer_type = _field(_field(body, "generationConfig"), "responseMimeType")
    request = Request(
        "gcp.vertex_ai" if re.search("/(publishers|endpoints)/", post.path) else "gcp.gemini",
        post.path.rpartition("/")[2].rpartition(":")[0],
        wire.with_system(nested(system, "parts") or system, contents),
        read_item,
        user=wire.user_named_in(body.get("labels")),
        resumes=bool(_field(body, "continuationToken")),
        partly_on_server=bool(_field(body, "cachedContent")) or has_stored_file,
        tools=tools.free,
        offer=tools.offer(body.get("tools")),
        structured=tools.only_output or answer_type not in (None, "text/plain"),
    )
    return request, functools.partial(_GeminiReader, tools)


def _field(holder: Any, name: str) -> Any:
    """The API takes each name in camel case or in snake case."""
    found = nested(holder, name)
    return nested(holder, _snake_case(name)) if found is None else found


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


def _as_list(value: Any) -> list[Any]:
    """The API takes one object in place of a list of one."""
    return value if isinstance(value, list) else dicts([value])


def read_item(item: Any) -> list[Message]:
    role, parts = nested(item, "role"), _as_list(nested(item, "parts"))
    if not parts:
        return [wire.message(role, item)]
    return wire.split_results(role, parts, _tool_call, _tool_result)


def _tool_call(part: Json) -> ToolCall | None:
    call = _field(part, "functionCall")
    return wire.tool_call(call.get("id"), call.get("name"), call.get("args")) if call else None


def _tool_result(part: Json) -> ToolResult | None:
    if not (result := _field(part, "functionResponse")):
        return None
    content = result.get("response")
    failed = bool(nested(content, "error"))
    # A result must be an object, so clients wrap any other value in one.
    if isinstance(content, dict) and len(content) == 1:
        wrappers = ("result", "output", "content", "return_value")
        content = next((content[name] for name in wrappers if name in content), content)
    return ToolResult(result.get("id"), result.get("name"), content, failed)


class _GeminiReader(wire.ReplyReader):
    @property
    def is_over(self) -> bool:
        """Some models give every chunk a finish reason, so the reply ends with the body."""
        return self.reply.error is not None

    def on_event(self, event: Json) -> None:
        reply = self.reply
        reply.id = event.get("responseId") or reply.id
        self.count_input(event.get("usageMetadata"), "promptTokenCount")
        if reason := nested(event, "promptFeedback", "blockReason"):
            self.fail(f"The prompt was blocked: {reason}")
        candidate = next((c for c in dicts(event.get("candidates")) if not c.get("index")), {})
        for part in dicts(nested(candidate, "content", "parts")):
            if (call := _tool_call(part)) and call.name:
                self.calls[len(self.calls)] = PartialCall(*call)
            elif any(name in part for name in _SERVER_TOOL_PARTS):
                self.on_server_tool()
            elif not part.get("thought"):
                self.add_text(part.get("text"))
        if reason := candidate.get("finishReason"):
            reply.done, reply.unfinished = True, reason in ("MAX_TOKENS", "CONTINUATION")
        elif candidate.get("continuationToken"):  # a checkpoint, to resume from if the stream ends
            reply.unfinished = True
