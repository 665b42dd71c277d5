"""Reads the span of a tool's run in any dialect, if the tool seems to be a memory tool."""

from memspan import conventions as names
from memspan._instrument import wire_format as wire
from memspan._instrument.wire_format import nested
from memspan.conventions import Kind
from memspan_collector.ingest import content, tool_exchanges
from memspan_collector.ingest.dialects import messages
from memspan_collector.ingest.dialects.foreign_span import (
    LANGFUSE_TYPE,
    OPENINFERENCE_KIND,
    REDACTED,
    TRACELOOP_KIND,
    VERCEL_OPERATION,
    ForeignSpan,
    parsed,
)
from memspan_collector.ingest.tool_exchanges import Exchange

_MARKS = {
    names.OPERATION_NAME: "execute_tool",
    OPENINFERENCE_KIND: "TOOL",
    VERCEL_OPERATION: "ai.toolCall",
    TRACELOOP_KIND: "tool",
    LANGFUSE_TYPE: "tool",
}
_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_IDS = ("gen_ai.tool.call.id", "tool_call.id", "ai.toolCall.id")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "ai.toolCall.args")
_RESULTS = ("gen_ai.tool.call.result", "ai.toolCall.result")


def read(span: ForeignSpan) -> bool:
    if not any(span.get(name) == value for name, value in _MARKS.items()):
        return False
    arguments = parsed(span.first(*_ARGUMENTS)) or span.input
    returned = parsed(span.first(*_RESULTS))
    returned = span.output if returned is None else returned
    if span.get(TRACELOOP_KIND):  # Traceloop's OpenLLMetry nests the arguments and the result
        arguments = nested(arguments, "inputs") or nested(arguments, "input_str") or arguments
        returned = returned.get("output", returned) if isinstance(returned, dict) else returned
    name = span.first(*_NAMES) or span.decoded.name
    call = wire.tool_call(content.identifier(span.first(*_IDS)), name, arguments)
    failure = span.decoded.failure
    result = messages.tool_result(call.id, name, returned, failed=failure is not None)
    if result.failed and result.content is None:
        result = result._replace(content=failure)
    if tool_exchanges.is_memory_tool(call) and result.content not in (None, REDACTED):
        tool_exchanges.attach(span.set_kind(Kind.TURN), [Exchange(call, result)], span.limits)
    return True
