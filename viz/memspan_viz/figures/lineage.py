"""The lineage graph: sources first, and what came of them to their right or below them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import plotly.graph_objects as go

from memspan_collector.formatting import shorten
from memspan_collector.history.history import DERIVATIONS
from memspan_collector.history.lineage import Trust
from memspan_collector.model import Relation
from memspan_collector.presentation import glossary
from memspan_collector.queries.lineage import Lineage, Node
from memspan_viz.components.palette import GREY, RED, look, tint
from memspan_viz.figures import canvas
from memspan_viz.figures.layout import Layout, Point, arrange

# These sizes are in pixels.
_BOX_WIDTH, _BOX_HEIGHT = 226, 112
_ACROSS = (_BOX_WIDTH + 120, _BOX_HEIGHT + 22)
_DOWN = (_BOX_HEIGHT + 62, _BOX_WIDTH + 10)
_MARGIN, _TALLEST, _SHALLOW = 4, 1_100, 50
_TEXT_WIDTH, _LINES = _BOX_WIDTH - 12, 5

_VERBS = {
    Relation.DERIVED: "led to",
    Relation.SUMMARIZED: "summarised in",
    Relation.RESTATED: "restated",
    Relation.SUPERSEDED: "replaced by",
    Relation.EVIDENCE: "evidence for",
    Relation.SUPPORTS: "supports",
    Relation.CONTRADICTS: "contradicts",
    Relation.DUPLICATES: "duplicates",
}

_Pixel = tuple[float, float]


@dataclass
class _Arrow:
    words: list[str] = field(default_factory=list)
    dash: str = "dash"
    colour: str = GREY


class _Frame:
    """Turns the grid into pixels: across the page if there is room, and else down it."""

    def __init__(self, layout: Layout, room: int) -> None:
        layers = max((point.column for point in layout.nodes.values()), default=0)
        self.width, self.height = layers * _ACROSS[0] + _BOX_WIDTH, layout.rows * _ACROSS[1]
        self.across = self.width + 2 * _MARGIN <= room
        if not self.across:
            self.width, self.height = layout.rows * _DOWN[1], layers * _DOWN[0] + _BOX_HEIGHT
        self.fits = self.width + 2 * _MARGIN <= room and self.height <= _TALLEST

    def at(self, point: Point, along: float = 0.5, beside: float = 0) -> _Pixel:
        """Return a pixel in a node's box; `along` runs from 0 to 1 in the layers' direction."""
        if self.across:
            x, y = point.column * _ACROSS[0], point.row * _ACROSS[1]
            return x + along * _BOX_WIDTH, y + beside * _BOX_HEIGHT
        x, y = point.row * _DOWN[1], point.column * _DOWN[0]
        return x + beside * _BOX_WIDTH, y + along * _BOX_HEIGHT


def fits(nodes: Sequence[str], links: Sequence[tuple[str, str]], room: int) -> bool:
    return _Frame(_arranged(nodes, links), room).fits


def draw(lineage: Lineage, marks: Mapping[str, str], room: int) -> go.Figure:
    """A memory in `marks` gets those words and a heavy border. `customdata` holds each box's id."""
    arrows = _arrows(lineage)
    links = _in_order([node.id for node in lineage.nodes], list(arrows))
    layout = _arranged([node.id for node in lineage.nodes], links)
    frame = _Frame(layout, room)
    arriving = Counter(target for _, target in links)
    leaving = Counter(source for source, _ in links)
    traces, captions = [], []
    for (source, target), route in zip(links, layout.routes, strict=True):
        # Near the end at which fewer arrows meet, a label has more room.
        share = 0.5 + 0.12 * (leaving[source] > 1) - 0.12 * (arriving[target] > 1)
        line, caption = _arrow(arrows[source, target], route, frame, share)
        traces.append(line)
        captions.append(caption)
    centres = [frame.at(layout.nodes[node.id]) for node in lineage.nodes]
    traces += [_captions(captions), _boxes(lineage.nodes, centres, marks)]
    labels = [
        canvas.label(*at, _text(node, marks.get(node.id)), width=_TEXT_WIDTH, align="left")
        for node, at in zip(lineage.nodes, centres, strict=True)
    ]
    return go.Figure(
        traces,
        canvas.layout(
            frame.height + 2 * _MARGIN,
            width=round(frame.width + 2 * _MARGIN),
            annotations=labels,
            xaxis={**canvas.HIDDEN_AXIS, "range": [-_MARGIN, frame.width + _MARGIN]},
            yaxis={**canvas.HIDDEN_AXIS, "range": [frame.height + _MARGIN, -_MARGIN]},
        ),
    )


def _in_order(nodes: Sequence[str], links: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Put links from older to newer memories first, so a link back closes any cycle."""
    age = {id_: number for number, id_ in enumerate(nodes)}
    return sorted(set(links), key=lambda link: (age[link[0]] > age[link[1]], *map(age.get, link)))


def _arranged(nodes: Sequence[str], links: Sequence[tuple[str, str]]) -> Layout:
    return arrange(nodes, _in_order(nodes, links))


def _arrows(lineage: Lineage) -> dict[tuple[str, str], _Arrow]:
    arrows: dict[tuple[str, str], _Arrow] = {}
    # "Evidence" comes last, since it adds nothing beside a word that says which way it points.
    for edge in sorted(lineage.edges, key=lambda edge: edge.relation is Relation.EVIDENCE):
        arrow = arrows.setdefault((edge.source, edge.target), _Arrow())
        says_enough = edge.relation in (*DERIVATIONS, Relation.EVIDENCE) and arrow.words
        if not says_enough:
            arrow.words += [_VERBS[edge.relation], *["(inferred)"] * edge.inferred]
        if not edge.inferred:
            arrow.dash = "solid"
        if edge.relation is Relation.CONTRADICTS:
            arrow.colour = RED
    for source, target, hidden in lineage.shortcuts:
        arrows.setdefault((source, target), _Arrow(["led, through", f"{hidden:,} more, to"], "dot"))
    return arrows


def _arrow(
    arrow: _Arrow, route: list[Point], frame: _Frame, share: float
) -> tuple[go.Scatter, tuple[float, float, str]]:
    forward = route[0].column < route[-1].column
    # An arrow that points back runs to one side, clear of an arrow between the same boxes.
    sides, beside = ((0, 1), 0.0) if forward else ((1, 0), 0.36)
    points = [frame.at(point, side, beside) for point in route for side in sides][1:-1]
    line = go.Scatter(
        x=[x for x, _ in points],
        y=[y for _, y in points],
        mode="lines+markers",
        line={"color": arrow.colour, "width": 1.8, "dash": arrow.dash},
        marker={"symbol": "arrow", "angleref": "previous", "size": [0] * (len(points) - 1) + [13]},
        marker_opacity=1,
        hoverinfo="skip",
    )
    (x0, y0), (x1, y1) = points[len(points) // 2 - 1], points[len(points) // 2]
    if frame.across and len(route) == 2:
        x, y = (x0 + x1) / 2, y0 + (y1 - y0) * share
    else:
        x, y = x0 + (x1 - x0) * share, y0 + (y1 - y0) * share
    if frame.across and abs(y1 - y0) < _SHALLOW:  # above the arrow, or it would hide most of it
        y = (y0 + y1) / 2 - abs(y1 - y0) / 3 - 3 - 9 * len(arrow.words)
    return line, (x, y, ("<br>" if frame.across else " ").join(arrow.words))


def _captions(captions: Sequence[tuple[float, float, str]]) -> go.Scatter:
    return go.Scatter(
        x=[x for x, _, _ in captions],
        y=[y for _, y, _ in captions],
        text=[words for _, _, words in captions],
        mode="text",
        textfont={"size": canvas.FONT_SIZE},
        hoverinfo="skip",
    )


def _boxes(nodes: Sequence[Node], centres: Sequence[_Pixel], marks: Mapping[str, str]) -> go.Bar:
    """Draw the nodes as bars, because a click anywhere on a bar selects it."""
    colours = [look(node.status).colour for node in nodes]
    marker: dict[str, Any] = {
        "color": [tint(colour, 0.12) for colour in colours],
        "line": {"color": colours, "width": [3.5 if node.id in marks else 1 for node in nodes]},
    }
    return go.Bar(
        orientation="h",
        base=[x - _BOX_WIDTH / 2 for x, _ in centres],
        x=[_BOX_WIDTH] * len(nodes),
        y=[y for _, y in centres],
        width=_BOX_HEIGHT,
        offset=-_BOX_HEIGHT / 2,
        marker=marker,
        customdata=[[node.id] for node in nodes],
        hovertext=[canvas.hover(_content(node), node.state.source or "") for node in nodes],
        hoverinfo="text",
    )


def _content(node: Node) -> str:
    return glossary.memory(node.state.content, node.id)


def _text(node: Node, mark: str | None) -> str:
    status = node.status and f"{look(node.status).glyph} {shorten(node.status, 14)}"
    trust = "⚠ " * (node.trust is Trust.FOREIGN) + glossary.TRUST[node.trust]
    descent = f"Derived, {trust}"
    if node.is_root:
        origin = shorten(glossary.origin(node.state), 30)
        descent = f"Root, {origin}" + f", {trust}" * (node.state.likely_origin is not None)
    head = canvas.line(" · ".join(filter(None, [status, mark])), _TEXT_WIDTH)
    feet = canvas.wrap(descent, _TEXT_WIDTH + 25, 2)  # italics are narrow
    lines = canvas.wrap(_content(node), _TEXT_WIDTH, _LINES - bool(head) - len(feet))
    foot = "<br>".join(feet).replace("Root", "<b>Root</b>", node.is_root)
    return "<br>".join([*[f"<b>{head}</b>"] * bool(head), *lines, f"<i>{foot}</i>"])
