"""Records a finished tool call as memory operations, if the tool is a memory tool."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING

from memspan._core import active
from memspan._core.span_builder import SpanBuilder
from memspan.integrations.memory.tools import files, generic, graph, names
from memspan.integrations.memory.tools.tool_use import (
    ToolCaches,
    ToolContext,
    ToolUse,
    arguments_of,
)

if TYPE_CHECKING:
    from memspan._core.turn_state import TurnState
    from memspan._text.messages import ToolCall, ToolResult
    from memspan.conventions import Kind

caches = ToolCaches()


def observe(
    turn: TurnState,
    call: ToolCall,
    result: ToolResult,
    recorded: Collection[Kind],
    patterns: Mapping[str, list[str]],
) -> None:
    if (recorder := active.recorder) is not None and (record := reader_of(call, patterns)):
        context = ToolContext(turn.user, caches, recorded, partial(SpanBuilder, recorder, turn))
        record(ToolUse(context, call, result))


def reader_of(
    call: ToolCall, patterns: Mapping[str, list[str]]
) -> Callable[[ToolUse], None] | None:
    """Return the function that records this call, or None if its tool is not a memory tool."""
    action = names.configured_action(call.name, patterns)
    if action == "exclude":
        return None
    if action is not None:
        return partial(generic.record, action=action, is_guess=False)
    arguments = arguments_of(call)
    if files.recognises(call.name, arguments):
        return files.record
    if tool := graph.tool_named(call.name):
        return partial(graph.record, tool=tool)
    if action := names.guessed_action(call.name, arguments):
        return partial(generic.record, action=action, is_guess=True)
    return None
