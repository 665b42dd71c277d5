"""Makes a turn OpenTelemetry's current span, where it has a span on the host's tracer provider.

No token is detached: that would log an error when a generator ends in another context, and would
bring back an ended span when two generators' turns overlap.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from memspan._core.turn_state import Activation

_KEY = "memspan.turn"


class _Entry(NamedTuple):
    activation: Activation
    span: object
    previous: Any
    """The OpenTelemetry context to go back to."""


def enter(activation: Activation) -> None:
    span = activation.turn.span
    if span is None or span.host_span is None:
        return
    from opentelemetry import context, trace  # not loaded by a program that never records

    entry: Any = context.get_value(_KEY)
    if entry is not None and entry.span is span.host_span:
        # The turn's span is current already, or a span of the host's inside it.
        activation.sets_span = _is_left_over(entry)
        return
    activation.sets_span = True
    entry = _Entry(activation, span.host_span, context.get_current())
    context.attach(context.set_value(_KEY, entry, trace.set_span_in_context(span.host_span)))


def leave(activation: Activation) -> None:
    """Go back to the span from before a closed activation, unless a later span is still open."""
    if not activation.sets_span:
        return
    from opentelemetry import context

    while (entry := _current_entry()) and _is_left_over(entry):
        context.attach(entry.previous)
        entry.activation.sets_span = False  # so that a task that the turn started keeps the span


def is_a_turn() -> bool:
    """Return whether the current span is a turn's, which a paused generator may have left."""
    return _current_entry() is not None


def _is_left_over(entry: _Entry) -> bool:
    return entry.activation.sets_span and not entry.activation.open


def _current_entry() -> _Entry | None:
    from opentelemetry import context, trace

    entry = context.get_value(_KEY)
    return entry if isinstance(entry, _Entry) and entry.span is trace.get_current_span() else None
