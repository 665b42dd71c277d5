"""A ribbon for each memory of a turn: from the search, through the app's choice, to the prompt."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from memspan_collector.formatting import count
from memspan_collector.history.facts import Fact, how_known
from memspan_collector.presentation import glossary, messages
from memspan_viz.components.palette import BLUE, GREY, RED, tint
from memspan_viz.figures import canvas

_NAMED = 10
# These sizes are in pixels.
_PITCH, _RIBBON, _GAP, _TOP = 26, 18, 30, 30
_LABEL_WIDTH, _RIGHT, _RIBBONS_WIDTH = 400, 140, 340
NARROWEST = 620
"""In less room than this, the ribbons' labels would be too short to read."""
_BAR = 0.018
_CURVE = [step / 16 for step in range(17)]

_CHOICES = {
    "selected": "Selected",
    "unreported": "Selection not reported",
    "direct": "Not from a search",
    "dropped": "Dropped",
}
_ENDS = {True: "In the prompt", None: "Not known", False: "Left out"}


@dataclass
class _Ribbon:
    label: str
    hover: str
    choice: str
    loaded: bool | None
    colour: str
    size: int = 1


def in_words(facts: Sequence[Fact]) -> str:
    """Return the figure's counts, for a page that is too narrow to draw it."""
    choices, ends = Counter(map(_choice, facts)), Counter(fact.loaded for fact in facts)
    if len(choices) == 1:  # if no hit's selection was reported, that step has nothing to count
        del choices["unreported"]
    middle = [f"{words}: {choices[key]:,}" for key, words in _CHOICES.items() if choices[key]]
    last = [f"{words}: {ends[key]:,}" for key, words in _ENDS.items() if ends[key]]
    return " → ".join(filter(None, [_retrieved(facts), ", ".join(middle), ", ".join(last)]))


def draw(facts: Sequence[Fact], at_fault: Collection[str], room: int) -> go.Figure:
    """Give the first few memories a ribbon each, and group the rest by their outcome."""
    # The first title must end before the middle one, which is centred, begins.
    ribbons_width = max(_RIBBONS_WIDTH, 2 * canvas.margin_for([_retrieved(facts)]) + 160)
    label_width = (room - _RIGHT - ribbons_width - 14) / canvas.BOLD
    ribbons = _ribbons(facts, at_fault, min(max(label_width, 60), _LABEL_WIDTH))
    starts = [_TOP + (index + 0.5) * _PITCH for index in range(len(ribbons))]
    middles, choices = _stack([r.choice for r in ribbons], list(_CHOICES), _TOP + _PITCH / 2)
    ends, fates = _stack([r.loaded for r in ribbons], list(_ENDS), _TOP + _PITCH / 2)
    traces, shapes, labels = [], [], []
    for ribbon, *heights in zip(ribbons, starts, middles, ends, strict=True):
        traces.append(_ribbon(ribbon, heights))
        labels.append(canvas.label(0, heights[0], ribbon.label, xanchor="right", xshift=-8))
    shapes.append(_bar(0, starts, GREY))
    labels.append(_title(0, starts, _retrieved(facts), "left"))
    for choice, heights in choices.items():
        size = sum(r.size for r in ribbons if r.choice == choice)
        if choice in ("selected", "dropped"):
            shapes.append(_bar(0.5, heights, GREY))
        counted = "" if choice == "unreported" else f": {size:,}"
        labels.append(_title(0.5, heights, _CHOICES[choice] + counted, "center"))
    for loaded, heights in fates.items():
        size = sum(r.size for r in ribbons if r.loaded is loaded)
        shapes.append(_bar(1, heights, BLUE if loaded else GREY))
        text = f"<b>{_ENDS[loaded]}: {size:,}</b>"
        middle = (heights[0] + heights[-1]) / 2
        labels.append(canvas.label(1, middle, text, xanchor="left", xshift=8))
    height = max(starts + middles + ends) + _PITCH / 2 + 4
    layout = canvas.layout(
        height,
        left=canvas.margin_for(ribbon.label for ribbon in ribbons),
        right=_RIGHT,
        shapes=shapes,
        annotations=labels,
        xaxis={**canvas.HIDDEN_AXIS, "range": [0, 1]},
        yaxis={**canvas.HIDDEN_AXIS, "range": [height, 0]},
    )
    return go.Figure(traces, layout)


def _retrieved(facts: Sequence[Fact]) -> str:
    answers = [fact.retrieved for fact in facts]
    found, unknown = answers.count(True), answers.count(None)
    counts = [f"{found:,}"] if found or not unknown else []
    counts += [f"{unknown:,} not known"] if unknown else []
    return f"Retrieved: {', '.join(counts)}"


def _ribbons(facts: Sequence[Fact], at_fault: Collection[str], width: float) -> list[_Ribbon]:
    telling = sorted(facts, key=lambda fact: (fact.id not in at_fault, not fact.loaded))
    named = {fact.id for fact in telling[: _NAMED + (len(facts) == _NAMED + 1)]}
    ribbons, rest = [], dict[tuple[str, bool | None], int]()
    for fact in facts:
        choice = _choice(fact)
        if fact.id not in named:
            rest[choice, fact.loaded] = rest.get((choice, fact.loaded), 0) + 1
            continue
        text = glossary.memory(fact.content, fact.id)
        is_at_fault = fact.id in at_fault
        name = canvas.line(text, width)
        ribbons.append(
            _Ribbon(
                f"<b>{name}</b>" if is_at_fault else name,
                canvas.hover(text, *messages.remarks(fact), how_known(fact)),
                choice,
                fact.loaded,
                RED if is_at_fault else BLUE if fact.loaded else GREY,
            )
        )
    for (choice, loaded), size in rest.items():
        words = count(size, "other memory", "other memories")
        colour = BLUE if loaded else GREY
        ribbons.append(_Ribbon(f"<i>{words}</i>", words, choice, loaded, colour, size))
    return ribbons


def _choice(fact: Fact) -> str:
    if fact.retrieved is False:
        return "direct"
    return {True: "selected", False: "dropped", None: "unreported"}[fact.selected]


def _stack(
    groups: Sequence[Any], order: Sequence[Any], top: float
) -> tuple[list[float], dict[Any, list[float]]]:
    """Stack the ribbons by group. Return each ribbon's y position, and the positions by group."""
    heights, by_group = [0.0] * len(groups), defaultdict(list)
    for group in (group for group in order if group in groups):
        for index in (index for index, own in enumerate(groups) if own == group):
            heights[index] = top
            by_group[group].append(top)
            top += _PITCH
        top += _GAP
    return heights, by_group


def _ribbon(ribbon: _Ribbon, heights: list[float]) -> go.Scatter:
    middle = [
        ((leg + t) / 2, start + (end - start) * t * t * (3 - 2 * t))
        for leg, (start, end) in enumerate([heights[:2], heights[1:]])
        for t in _CURVE
    ]
    outline = [(x, y - _RIBBON / 2) for x, y in middle]
    outline += [(x, y + _RIBBON / 2) for x, y in reversed(middle)]
    return go.Scatter(
        x=[x for x, _ in outline],
        y=[y for _, y in outline],
        mode="lines",
        line={"width": 0},
        fill="toself",
        fillcolor=tint(ribbon.colour, 0.5 if ribbon.loaded else 0.24),
        hoveron="fills",
        hoverinfo="text",
        text=ribbon.hover,
    )


def _bar(x: float, heights: list[float], colour: str) -> dict[str, Any]:
    left = x * (1 - _BAR)
    return {
        "type": "rect",
        "x0": left,
        "x1": left + _BAR,
        "y0": heights[0] - _RIBBON / 2 - 2,
        "y1": heights[-1] + _RIBBON / 2 + 2,
        "fillcolor": colour,
        "line": {"width": 0},
    }


def _title(x: float, heights: list[float], text: str, anchor: str) -> dict[str, Any]:
    top = heights[0] - _RIBBON / 2 - 3
    return canvas.label(x, top, f"<b>{text}</b>", xanchor=anchor, yanchor="bottom")
