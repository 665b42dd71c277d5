"""A turn's operations on a time axis."""

from collections.abc import Sequence

import plotly.graph_objects as go

from memspan.conventions import Kind, Role
from memspan_collector.formatting import count
from memspan_collector.history.timing import duration, whole_turns
from memspan_collector.model import Operation
from memspan_collector.presentation import glossary
from memspan_viz.components.palette import BLUE, GREEN, GREY, RED, tint
from memspan_viz.figures import canvas

_ROW, _AXIS = 28, 34
_COLOURS = {
    **dict.fromkeys((Kind.RETRIEVE, Kind.LOAD, Kind.PROMPT), BLUE),
    **dict.fromkeys((Kind.TURN, Kind.ANSWER, Kind.GAP), GREY),
}


def in_order(operations: Sequence[Operation]) -> list[Operation]:
    """Return the steps to draw: the whole turn, and then the rest as they began."""
    # A call's prompt is recorded once the call is under way, so by time it would follow the answer.
    sent = {op.call: op.started for op in operations if op.kind is Kind.PROMPT and op.call}

    def place(op: Operation) -> tuple[int, bool]:
        is_answer = op.kind is Kind.ANSWER
        return max(op.started, sent.get(op.call or 0, 0) * is_answer), is_answer

    steps = [op for op in operations if op.kind in glossary.OPERATIONS and op.kind is not Kind.TURN]
    return whole_turns(operations) + sorted(steps, key=place)


def draw(operations: Sequence[Operation], room: int) -> go.Figure:
    """Draw a bar for a call that was timed, and a tick for a step that the app only reported."""
    origin = min(op.started for op in operations)
    length = max(max(op.ended for op in operations) - origin, 1)
    unit, size = ("s", 1e9) if length >= 2e9 else ("ms", 1e6)
    rows = list(range(len(operations)))
    starts = [(op.started - origin) / size for op in operations]
    lengths = [(duration(op) or 0) / size for op in operations]
    colours = [RED if op.failed else _COLOURS.get(op.kind, GREEN) for op in operations]
    hovers = [canvas.hover(_name(op), _outcome(op), op.failure or "") for op in operations]
    shared = {"y": rows, "hovertext": hovers, "hoverinfo": "text"}
    traces = [
        go.Bar(
            x=lengths,
            base=starts,
            orientation="h",
            width=0.55,
            marker={"color": [tint(colour, 0.6) for colour in colours]},
            **shared,
        ),
        go.Scatter(
            x=starts,
            mode="markers",
            marker={"symbol": "line-ns", "size": 11, "line": {"width": 3, "color": colours}},
            cliponaxis=False,
            **shared,
        ),
    ]
    labels = [
        canvas.label(start + span, row, _outcome(op), xanchor="left", xshift=6)
        for row, start, span, op in zip(rows, starts, lengths, operations, strict=True)
    ]
    names = [canvas.line(_name(op), min(room / 3, 280)) for op in operations]
    ticks = {"fixedrange": True, "tickfont": {"size": canvas.FONT_SIZE}, "zeroline": False}
    layout = canvas.layout(
        len(rows) * _ROW + _AXIS,
        left=canvas.margin_for(names),
        right=canvas.margin_for(map(_outcome, operations)) + 16,
        bottom=_AXIS,
        annotations=labels,
        xaxis={
            **ticks,
            "range": [-0.01 * length / size, length / size],
            "ticksuffix": f" {unit}",
            "showgrid": True,
            "nticks": max(room // 140, 3),
            "tickangle": 0,
        },
        yaxis={
            **ticks,
            "range": [len(rows) - 0.5, -0.5],
            "tickvals": rows,
            "ticktext": names,
            "showgrid": False,
        },
    )
    return go.Figure(traces, layout)


def _name(op: Operation) -> str:
    called = op.model or ".".join(filter(None, [op.provider, op.method]))
    return glossary.OPERATIONS[op.kind] + (f" · {called}" if called else "")


def _outcome(op: Operation) -> str:
    took = duration(op)
    hits = count(len(op.having(Role.HIT)), "hit") if op.kind is Kind.RETRIEVE else None
    said = [took and glossary.duration(took), "failed" if op.failed else hits]
    return ", ".join(part for part in said if part)
