"""The lineage graph: sources first, and what came of them to their right or below them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import plotly.graph_objects as go

from memspan_collector.formatting import shorten
from memspan_collector.history.history import DERIVATIONS
from memspan_collector.history.lineage import Trust
from memspan_collector.model import Relation
from memspan_collector.presentation import glossary
from memspan_collector.queries.lineage import Lineage, Node
from memspan_viz.components.palette import AMBER, GREY, RED, look, tint
from memspan_viz.figures import canvas
from memspan_viz.figures.layout import Point, arrange, layers_of

# These sizes are in pixels.
_NARROWEST_BOX, _WIDEST_BOX, _LINE, _PADDING = 150, 420, 18.2, 6
_GAP_ACROSS, _GAP_DOWN, _GAP_BESIDE = 130, 56, 10
_MARGIN, _TALLEST, _SHALLOW = 4, 640, 50
_TEXT_LINES = 3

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


class _Box(NamedTuple):
    text: str
    width: float
    height: float


class _Frame:
    """Places the boxes in pixels, with the layers across the page or down it."""

    def __init__(self, lineage: Lineage, marks: Mapping[str, str], room: int, across: bool) -> None:
        self.across, self.arrows = across, _arrows(lineage)
        self.links = _in_order([node.id for node in lineage.nodes], list(self.arrows))
        nodes = sorted(lineage.nodes, key=lambda node: list(Trust).index(node.trust))
        layers = layers_of([node.id for node in nodes], self.links)
        sizes = Counter(layers.values())
        abreast = len(sizes) if across else max(sizes.values(), default=1)
        gap = _GAP_ACROSS if across else _GAP_BESIDE
        share = (room - 2 * _MARGIN + gap * across) / max(abreast, 1) - gap
        widest = min(max(share, _NARROWEST_BOX), _WIDEST_BOX)
        self.boxes = {node.id: _box(node, marks.get(node.id), widest) for node in nodes}
        # A layer is as deep as its deepest box, so that its arrows leave and arrive in one line.
        self._depths = [0.0] * len(sizes)
        for id_, box in self.boxes.items():
            depth = box.width if across else box.height
            self._depths[layers[id_]] = max(self._depths[layers[id_]], depth)
        for id_, box in self.boxes.items():
            depth = self._depths[layers[id_]]
            self.boxes[id_] = box._replace(width=depth) if across else box._replace(height=depth)
        self._gap = _GAP_ACROSS if across else _GAP_DOWN
        breadths = {
            i: (b.height if across else b.width) + _GAP_BESIDE for i, b in self.boxes.items()
        }
        self.layout = arrange(layers, self.links, breadths)
        length = sum(self._depths) + self._gap * (len(sizes) - 1)
        breadth = self.layout.breadth
        self.width: float = length if across else breadth
        self.height: float = breadth if across else length
        self.fits = self.width + 2 * _MARGIN <= room + 0.5 and self.height <= _TALLEST

    def at(self, point: Point, along: float = 0.5, beside: float = 0) -> _Pixel:
        """Return a pixel in a layer; `along` runs from 0 to 1 in the layers' direction."""
        before = sum(self._depths[: point.layer]) + self._gap * point.layer
        pixel = before + along * self._depths[point.layer], point.offset + beside
        return pixel if self.across else (pixel[1], pixel[0])


def _frame(lineage: Lineage, marks: Mapping[str, str], room: int) -> _Frame:
    across = _Frame(lineage, marks, room, across=True)
    return across if across.fits else _Frame(lineage, marks, room, across=False)


def fits(lineage: Lineage, marks: Mapping[str, str], room: int) -> bool:
    return _frame(lineage, marks, room).fits


def draw(lineage: Lineage, marks: Mapping[str, str], room: int) -> go.Figure:
    """A memory in `marks` gets those words and a heavy border. `customdata` holds each box's id."""
    frame = _frame(lineage, marks, room)
    arriving = Counter(target for _, target in frame.links)
    leaving = Counter(source for source, _ in frame.links)
    traces = []
    fans: dict[tuple[str, str], list[tuple[float, float, str]]] = defaultdict(list)
    for (source, target), route in zip(frame.links, frame.layout.routes, strict=True):
        # Near the end at which fewer arrows meet, a label has more room.
        share = 0.5 + 0.12 * (leaving[source] > 1) - 0.12 * (arriving[target] > 1)
        line, caption = _arrow(frame.arrows[source, target], route, frame, share)
        traces.append(line)
        hub = f"to {target}" if arriving[target] >= leaving[source] else f"from {source}"
        fans[hub, caption[2]].append(caption)
    # Arrows that meet at one box and mean the same share one label, on the middle arrow.
    captions = [sorted(fan, key=lambda c: c[frame.across])[len(fan) // 2] for fan in fans.values()]
    centres = [frame.at(frame.layout.nodes[node.id]) for node in lineage.nodes]
    boxes = [frame.boxes[node.id] for node in lineage.nodes]
    traces += [_captions(captions), _bars(lineage.nodes, boxes, centres, marks)]
    labels = [
        canvas.label(*at, box.text, width=box.width - 2 * _PADDING, align="left")
        for box, at in zip(boxes, centres, strict=True)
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
    forward = route[0].layer < route[-1].layer
    # An arrow that points back runs to one side, clear of an arrow between the same boxes.
    sides, beside = ((0, 1), 0.0) if forward else ((1, 0), 16.0)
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
    middle = len(points) // 2 - 1
    if not frame.across:  # every other segment runs beside boxes, where a label has no room
        middle -= middle % 2
    (x0, y0), (x1, y1) = points[middle : middle + 2]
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


def _bars(
    nodes: Sequence[Node],
    boxes: Sequence[_Box],
    centres: Sequence[_Pixel],
    marks: Mapping[str, str],
) -> go.Bar:
    """Draw the nodes as bars, because a click anywhere on a bar selects it."""
    colours = [AMBER if n.is_untrusted_source else look(n.status).colour for n in nodes]
    marker: dict[str, Any] = {
        "color": [tint(colour, 0.12) for colour in colours],
        "line": {"color": colours, "width": [3.5 if node.id in marks else 1 for node in nodes]},
    }
    return go.Bar(
        orientation="h",
        base=[x - box.width / 2 for box, (x, _) in zip(boxes, centres, strict=True)],
        x=[box.width for box in boxes],
        y=[y for _, y in centres],
        width=[box.height for box in boxes],
        offset=[-box.height / 2 for box in boxes],
        marker=marker,
        customdata=[[node.id] for node in nodes],
        hovertext=[canvas.hover(_content(node), node.state.source or "") for node in nodes],
        hoverinfo="text",
    )


def _content(node: Node) -> str:
    return glossary.memory(node.state.content, node.id)


def descent(node: Node) -> str:
    trust = "⚠\N{NO-BREAK SPACE}" * (node.trust is Trust.FOREIGN) + glossary.TRUST[node.trust]
    if not node.is_root and not node.is_untrusted_source:
        return f"Derived, {trust}"
    origin = shorten(glossary.origin(node.state), 30)
    kind = "Root" if node.is_root else "Derived"
    return f"{kind}, {origin}" + f", {trust}" * (node.state.likely_origin is not None)


def _box(node: Node, mark: str | None, widest: float) -> _Box:
    """Return a box that is just large enough for the memory's text, status and descent."""
    status = node.status and f"{look(node.status).glyph} {shorten(node.status, 14)}"
    width = widest - 2 * _PADDING
    heads = canvas.wrap(" · ".join(filter(None, [status, mark])), width / canvas.BOLD, 2)
    lines = canvas.wrap(_content(node), width, _TEXT_LINES)
    feet = canvas.wrap(descent(node), width, 2)
    needed = max(canvas.BOLD * canvas.widest(heads), canvas.widest([*lines, *feet]))
    rows = [*(f"<b>{head}</b>" for head in heads), *lines, *(f"<i>{foot}</i>" for foot in feet)]
    return _Box("<br>".join(rows), needed + 2 * _PADDING, len(rows) * _LINE + 2 * _PADDING)
