"""Reads a model call in any dialect, and notes where its prompt is not all that the model saw."""

from typing import Any

from memspan import conventions as names
from memspan._core.model_request import Reply
from memspan._instrument.wire_format import dicts, nested
from memspan._text.json_fields import leaves
from memspan._text.messages import Message
from memspan.conventions import Kind
from memspan_collector.ingest import content, tool_exchanges
from memspan_collector.ingest.dialects import messages
from memspan_collector.ingest.dialects.foreign_span import (
    LANGFUSE_TYPE,
    OPENINFERENCE_KIND,
    OUTPUT_MESSAGES,
    REDACTED,
    VERCEL_OPERATION,
    ForeignSpan,
    parsed,
)

ON_SERVER = "part of the prompt is kept on the model's server"
MAYBE_ON_SERVER = "the sender does not say whether part of the prompt is kept on the model's server"

_OPERATIONS = ("chat", "text_completion", "generate_content")
_MODELS = ("llm.model_name", names.MODEL, "ai.model.id", "langfuse.observation.model.name")
_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
# The fields of a request that name text which the model's server keeps.
_SERVER_FIELDS = ("previous_response_id", "conversation", "cached_content", "cachedContent")
_TEXT_FIELDS = ("content", "text", "response")
_CUT_MARKS = ("...", "…", "[truncated]")
# A shorter text that ends in an ellipsis was written that way.
_MIN_CUT_LENGTH = 16


def read(span: ForeignSpan) -> bool:
    if not _is_model_call(span):
        return False
    op = span.set_kind(Kind.PROMPT)
    op.model = span.limits.label(span.first(*_MODELS))
    reply, history = _reply(span), _history(span)
    op.output = span.limits.text(reply.text if reply.text not in ("", REDACTED) else None)
    prompt = messages.prompt(history) if history else []
    instructions = parsed(span.in_span_or_event("gen_ai.system_instructions"))
    if instructions:
        prompt = _with_instructions(prompt, messages.instructions(instructions))
    if not prompt:
        return True
    span.limits.set_prompt(op, prompt)
    # OpenInference and the Vercel AI SDK have no such limit, so an ellipsis there is the app's.
    may_cut = span.get(names.OPERATION_NAME) is not None
    cut = (*_cut_texts(history), *_cut_texts([history, instructions])) if may_cut else ()
    is_cut = any(text in message.text for text in cut for message in prompt)
    if not history or is_cut or _lost_text(span, prompt, history, instructions):
        content.add_gap(op, content.CUT_PROMPT)
    elif _lacks_tool_results(prompt):
        content.add_gap(op, content.NO_TOOL_RESULT)
    if gap := _kept_on_server(span, prompt):
        content.add_gap(op, gap)
    tool_exchanges.attach_to_model_call(op, prompt, reply, (*cut, REDACTED), span.limits)
    return True


def _is_model_call(span: ForeignSpan) -> bool:
    if isinstance(vercel := span.get(VERCEL_OPERATION), str):
        return vercel.endswith((".doGenerate", ".doStream"))
    operation, kind = span.get(names.OPERATION_NAME), span.get(OPENINFERENCE_KIND)
    if operation is not None or kind is not None:
        return operation in _OPERATIONS or kind == "LLM"
    if (request_type := span.get("llm.request.type")) is not None:
        return request_type in ("chat", "completion")
    return span.get(LANGFUSE_TYPE) == "generation" or any(
        event.name in _MESSAGE_EVENTS or event.name == "gen_ai.content.prompt"
        for event in span.decoded.events
    )


def _history(span: ForeignSpan) -> Any:
    """Return the prompt from the first place that has it, in whatever shape it has there."""
    return (
        parsed(span.in_span_or_event(names.MESSAGES))
        or span.tree(names.MESSAGES)
        or [nested(item, "message") for item in span.items("llm.input_messages").values()]
        or span.json("ai.prompt.messages")
        or list(span.items("gen_ai.prompt").values())
        or parsed(span.in_span_or_event("gen_ai.prompt"))
        or [
            _event_message(event.attributes, _MESSAGE_EVENTS[event.name])
            for event in span.decoded.events
            if event.name in _MESSAGE_EVENTS
        ]
        or span.input
    )


def _reply(span: ForeignSpan) -> Reply:
    if (calls := span.json("ai.response.toolCalls")) or span.get(VERCEL_OPERATION):
        text = span.first("ai.response.text", "ai.response.object")
        if calls or text:
            return messages.reply({"content": text, "tool_calls": calls})
    choices = (event.attributes for event in span.decoded.events if event.name == "gen_ai.choice")
    return messages.reply(
        parsed(span.in_span_or_event(OUTPUT_MESSAGES))
        or span.tree(OUTPUT_MESSAGES)
        or list(span.items("llm.output_messages").values())
        or list(span.items("gen_ai.completion").values())
        or parsed(span.in_span_or_event("gen_ai.completion"))
        or [_event_message(attributes, "assistant") for attributes in choices]
        or span.output
    )


def _event_message(attributes: dict[str, Any], role: str) -> dict[str, Any]:
    """An event's attributes are flat, so senders write the message, or its parts, as JSON."""
    body = parsed(attributes.get("gen_ai.event.content", attributes.get("message")))
    if isinstance(body, dict):
        return {"role": role} | next(iter(dicts([body.get("message")])), body)
    said = attributes.get("content", body)
    parts = parsed(said)
    calls = parsed(attributes.get("tool_calls"))
    said = parts if any("text" in part or "type" in part for part in dicts(parts)) else said
    return {"role": role, **attributes, "content": said, "tool_calls": calls, "message": None}


def _with_instructions(prompt: list[Message], instructions: Message) -> list[Message]:
    """Put the instructions first. openlit repeats them as a message, which it may have cut."""
    if prompt and prompt[0].role == "system":
        start = prompt[0].text.removesuffix("...")
        prompt = prompt[1:] if instructions.text.startswith(start) else prompt
    return [instructions, *prompt]


def _cut_texts(messages: object) -> tuple[str, ...]:
    """Return the texts that a length limit has cut, which are marked, and longer than the rest."""
    texts = [text for name, text in leaves(messages) if name in _TEXT_FIELDS and type(text) is str]
    longest = max([_MIN_CUT_LENGTH, *map(len, texts)])
    return tuple(text for text in texts if len(text) == longest and text.endswith(_CUT_MARKS))


def _lost_text(span: ForeignSpan, prompt: list[Message], *values: object) -> bool:
    """Return whether an attribute limit or a redaction has taken some of the prompt."""
    is_json = span.get("input.mime_type") == "application/json"
    # JSON that did not parse was cut. What is left of it can still show a load.
    texts = [*values, *([span.input] if is_json else [])]
    return (
        any(isinstance(text, str) and text.startswith(("[{", '{"')) for text in texts)
        or bool(span.decoded.dropped_attributes or span.decoded.dropped_events)
        or any(REDACTED in message.text for message in prompt)
        or not any(message.text for message in prompt)
    )


def _lacks_tool_results(prompt: list[Message]) -> bool:
    calls = [call for message in prompt for call in message.tool_calls]
    results = [result for message in prompt for result in message.tool_results]
    return len(results) < len(calls) or any(result.content is None for result in results)


def _kept_on_server(span: ForeignSpan, prompt: list[Message]) -> str | None:
    requests = dicts([span.json("llm.invocation_parameters"), span.input])
    named = (value for name, value in span.decoded.attributes.items() if "previous_respon" in name)
    if (
        any(named)
        or any(request.get(field) for request in requests for field in _SERVER_FIELDS)
        or any(nested(request, "prompt", "id") for request in requests)
        # A tool's result cannot be the start of a conversation.
        or next((message.role for message in prompt if message.role != "system"), None) == "tool"
    ):
        return ON_SERVER
    # These senders record a call of OpenAI's responses without its `previous_response_id`.
    is_silent = (
        span.get("openai.api.type") == "responses"  # openlit
        or span.decoded.name == "openai.response"  # OpenLLMetry
        # Langfuse's SDK shows the API only by the shape of the reply's items.
        or any(
            {"type", "status"} <= item.keys() for item in dicts(span.output) or dicts([span.output])
        )
    )
    return MAYBE_ON_SERVER if is_silent else None
