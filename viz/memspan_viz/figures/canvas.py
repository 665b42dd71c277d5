"""What the figures share: labels that stay text, and a bare layout."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from html import escape, unescape
from itertools import accumulate
from typing import Any

from rich.cells import cell_len

from memspan_collector.formatting import shorten

FONT_SIZE = 14
BOLD = 1.06
"""How much wider a bold text is."""
HIDDEN_AXIS = {"visible": False, "fixedrange": True}

HOVER_WIDTH = 440
_HOVER_LINES = 8


def literal(text: str) -> str:
    """Escape a label: Plotly reads HTML, `$` as TeX, and `%{` as a template."""
    return escape(text, quote=False).replace("$", "&#36;").replace("%", "&#37;")


def pixels(text: str) -> float:
    """Estimate a text's width, a little high, since Plotly can neither wrap nor measure."""
    return sum(map(_advance, text))


def _advance(character: str) -> float:
    if cell_len(character) == 2:
        return 15
    if character in "mwMW@%…":
        return 12
    if character in " fijlrtI.,:;'!|()":
        return 4.2
    return 8.9 if character.isupper() or not character.isascii() else 7.5


def wrap(text: str, width: float, lines: int) -> list[str]:
    """Return escaped lines of at most `width` pixels, ending in an ellipsis if there is more."""
    rest, wrapped = shorten(text, round(width * lines)), list[str]()
    while rest and len(wrapped) < lines:
        ending = "…" * (len(wrapped) == lines - 1 and pixels(rest) > width)
        ends = list(accumulate(map(_advance, rest)))
        end = max(bisect_right(ends, width - pixels(ending)), 1)
        space = rest.rfind(" ", 0, end + 1)
        fits_below = not ending and pixels(rest[space + 1 :].partition(" ")[0]) <= width
        if end < len(rest) and space > 0 and (fits_below or space >= end // 3):
            end = space
        wrapped.append(rest[:end] + ending)
        rest = rest[end:].lstrip()
    return [literal(line) for line in wrapped]


def line(text: str, width: float) -> str:
    return "".join(wrap(text, width, 1))


def widest(labels: Iterable[str]) -> float:
    """Return the width of the widest of some escaped labels."""
    return max((pixels(unescape(re.sub("<.*?>", "", label))) for label in labels), default=0)


def margin_for(labels: Iterable[str]) -> int:
    return round(BOLD * widest(labels)) + 14


def hover(*paragraphs: str) -> str:
    return "<br>".join(row for text in paragraphs for row in wrap(text, HOVER_WIDTH, _HOVER_LINES))


def label(x: float, y: float, text: str, **options: Any) -> dict[str, Any]:
    """Return an annotation. `text` must already be escaped by `literal`."""
    font = {"size": FONT_SIZE}
    return {"x": x, "y": y, "text": text, "showarrow": False, "font": font, **options}


def layout(
    height: float, *, left: int = 0, right: int = 0, top: int = 0, bottom: int = 0, **options: Any
) -> dict[str, Any]:
    return {
        "height": round(height),
        "margin": {"l": left, "r": right, "t": top, "b": bottom},
        "showlegend": False,
        "dragmode": False,
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "font": {"size": FONT_SIZE}},
        "font": {"size": FONT_SIZE},
        **options,
    }
