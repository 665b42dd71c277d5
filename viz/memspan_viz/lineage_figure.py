"""The lineage graph: sources on the left, what came of them on the right."""

import textwrap
from collections.abc import Mapping
from html import escape
from typing import Any

import plotly.graph_objects as go
from rich.cells import cell_len

from memspan_collector import prose
from memspan_collector.analysis.history import DERIVATIONS
from memspan_collector.analysis.lineage import Lineage, Node
from memspan_collector.analysis.usage import Use
from memspan_collector.model import Relation
from memspan_viz.layout import Point, arrange
from memspan_viz.palette import GREY, look, tint

# In pixels.
_COLUMN, _ROW = 330, 118
_BOX_WIDTH, _BOX_HEIGHT = 220, 100
_MARGIN = 4
_LINE_LENGTH, _LINES = 35, 3

_VERBS = {
    Relation.DERIVED: "led to",
    Relation.SUMMARIZED: "summarised in",
    Relation.RESTATED: "restated<br>(inferred)",
    Relation.SUPERSEDED: "superseded by",
    Relation.EVIDENCE: "evidence",
    Relation.SUPPORTS: "supports",
    Relation.CONTRADICTS: "contradicts",
    Relation.DUPLICATES: "duplicates",
}


def draw(lineage: Lineage, uses: Mapping[str, Use]) -> go.Figure:
    """`uses` says what the turn did with each memory; a loaded one gets a heavy border."""
    verbs: dict[tuple[str, str], list[str]] = {}
    # Derivations first: where edges form a cycle, the later ones point back.
    for edge in sorted(lineage.edges, key=lambda edge: edge.relation not in DERIVATIONS):
        verbs.setdefault((edge.source, edge.target), []).append(_VERBS[edge.relation])
    layout = arrange([node.id for node in lineage.nodes], list(verbs))
    width = max(point.column for point in layout.nodes.values()) * _COLUMN + _BOX_WIDTH
    height = round(layout.rows * _ROW)

    shapes, annotations, traces = [], [], []
    for route, words in zip(layout.routes, verbs.values(), strict=True):
        line, label = _edge(route, words)
        traces.append(line)
        annotations.append(label)
    for node in lineage.nodes:
        box, label = _node(node, layout.nodes[node.id], uses.get(node.id))
        shapes.append(box)
        annotations.append(label)
    axis = {"visible": False, "fixedrange": True}
    return go.Figure(
        traces,
        {
            "shapes": shapes,
            "annotations": annotations,
            "width": width + 2 * _MARGIN,
            "height": height,
            "xaxis": {**axis, "range": [-_MARGIN, width + _MARGIN]},
            "yaxis": {**axis, "range": [height, 0]},
            "margin": {"l": 0, "r": 0, "t": 0, "b": 0},
            "showlegend": False,
        },
    )


def _edge(route: list[Point], words: list[str]) -> tuple[go.Scatter, dict[str, Any]]:
    inferred = words == [_VERBS[Relation.RESTATED]]
    forward = route[0].column < route[-1].column
    sides = (0, _BOX_WIDTH) if forward else (_BOX_WIDTH, 0)
    # An edge that points back runs lower, clear of one between the same two boxes.
    drop = 0 if forward else _BOX_HEIGHT / 3
    points = [(p.column * _COLUMN + side, p.row * _ROW + drop) for p in route for side in sides]
    xs, ys = zip(*points[1:-1], strict=True)
    line = go.Scatter(
        x=xs,
        y=ys,
        mode="lines+markers",
        line={"color": GREY, "width": 1.5, "dash": "dash" if inferred else "solid"},
        marker={"symbol": "arrow", "angleref": "previous", "size": [0] * (len(xs) - 1) + [11]},
        hoverinfo="skip",
    )
    middle = len(xs) // 2
    (x0, y0), (x1, y1) = points[middle], points[middle + 1]
    # "Evidence" adds nothing beside a word that says which way the evidence points.
    telling = [word for word in words if word != _VERBS[Relation.EVIDENCE]] or words
    label = {
        "x": (x0 + x1) / 2,
        "y": (y0 + y1) / 2,
        "text": "<br>".join(telling),
        "yanchor": "bottom" if y1 >= y0 and forward else "top",
        "yshift": abs(y1 - y0) / 3.5 * (1 if y1 >= y0 else -1),
        "showarrow": False,
        "font": {"size": 12},
    }
    return line, label


def _node(node: Node, at: Point, use: Use | None) -> tuple[dict[str, Any], dict[str, Any]]:
    colour, glyph = look(node.status)
    left, middle = at.column * _COLUMN, at.row * _ROW
    box = {
        "type": "rect",
        "x0": left,
        "x1": left + _BOX_WIDTH,
        "y0": middle - _BOX_HEIGHT / 2,
        "y1": middle + _BOX_HEIGHT / 2,
        "line": {"color": colour, "width": 3.5 if use and use.loaded else 1},
        "fillcolor": tint(colour, 0.12),
    }
    text = node.id if node.state.content is None else prose.text(node.state.content)
    marks = [node.status and f"{glyph} {prose.shorten(node.status, 16)}", _use_in_turn(use)]
    origin = node.state.origin and f"origin: {prose.shorten(node.state.origin, 12)}"
    lines = [
        f"<b>{_joined(marks)}</b>",
        *map(_literal, _wrap(text)),
        f"<i>{_joined([origin, 'root' if node.is_root else None])}</i>",
    ]
    label = {
        "x": left + _BOX_WIDTH / 2,
        "y": middle,
        "text": "<br>".join(lines),
        "width": _BOX_WIDTH - 16,
        "align": "left",
        "showarrow": False,
        "font": {"size": 13},
        "hovertext": "<br>".join(map(_literal, [*textwrap.wrap(text[:600], 60), node.id])),
    }
    return box, label


def _use_in_turn(use: Use | None) -> str | None:
    if use is None:
        return None
    return "loaded" if use.loaded else "retrieved" if use.loaded is None else "not loaded"


def _wrap(text: str) -> list[str]:
    sample = text[: _LINE_LENGTH * _LINES * 2]
    # Ideographs and capitals are wider than other letters.
    width = 1.1 * cell_len(sample) + 0.6 * sum(map(str.isupper, sample))
    lines = textwrap.wrap(
        sample, max(int(_LINE_LENGTH * len(sample) / max(width, len(sample), 1)), 1)
    )
    if len(lines) > _LINES:
        lines[_LINES - 1 :] = [lines[_LINES - 1][:-1] + "…"]
    return lines


def _joined(parts: list[str | None]) -> str:
    return _literal(" · ".join(filter(None, parts)))


def _literal(text: str) -> str:
    """Plotly reads tags and entities in labels, and `$` as TeX."""
    return escape(text, quote=False).replace("$", "&#36;")
