"""Builds HTML in which text stays text: whatever is not `Html` already is escaped."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from html import escape, unescape
from typing import TypeAlias

from memspan_collector.formatting import count


class Html(str):
    """A string that is already escaped. Only `join` and `tag` make one."""


Content: TypeAlias = "str | Iterable[Content] | None"


def join(*parts: Content) -> Html:
    return Html("".join(map(_piece, parts)))


def _piece(part: Content) -> str:
    if part is None or isinstance(part, Html):
        return part or ""
    if isinstance(part, str):
        # Streamlit dedents the HTML that it is given, which would change indented lines.
        return escape(part).replace("\n", "&#10;")
    return join(*part)


def tag(selector: str, /, *children: Content, **attributes: str | None) -> Html:
    """`tag("div.note.bad", text)` has the classes `ms-note` and `ms-bad`."""
    name, *classes = selector.split(".")
    attributes["class"] = " ".join(f"ms-{word}" for word in classes if word) or None
    written = "".join(
        f' {key.replace("_", "-")}="{_piece(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{join(*children)}</{name}>")


def link(href: str, *children: Content, style: str = "") -> Html:
    return tag(f"a.link.{style}", *children, href=href)


def text(words: str, limit: int, style: str = "") -> Html:
    """Show users' text with its line breaks and writing direction, cut at `limit`."""
    more = len(words) - limit
    rest = tag("span.aside", f"… ({count(more, 'more character')})") if more > 0 else None
    return tag(f"span.text.{style}", words[:limit], rest, dir="auto")


def aside(*children: Content) -> Html:
    """Return a line of secondary, muted text."""
    return tag("div.aside", *children)


def pair(label: Content, *value: Content) -> Html:
    """Return a labelled row for a `div.pairs`."""
    return join(aside(label), tag("div", *value))


def dotted(*parts: Content) -> Html:
    present = [tag("bdi", part) for part in parts if part]
    return join([" · " if index else None, part] for index, part in enumerate(present))


def heading(title: Content, *subtitle: Content, level: int = 2) -> Html:
    below = tag("p", *subtitle) if any(subtitle) else None
    return tag("div.heading", tag(f"h{level}", title), below)


def note(*children: Content, tone: str = "plain") -> Html:
    return tag(f"div.note.{tone}", *children)


def fold(summary: Content, *children: Content) -> Html:
    return tag("details.fold", tag("summary", summary), *children)


def table(style: str, headers: Sequence[Content], rows: Iterable[Html]) -> Html:
    """Return a table. Its headers are also CSS variables, which label the cells if it is narrow."""
    head = tag("thead", tag("tr", (tag("th", header) for header in headers)))
    names = ";".join(f'--column-{n}:"{_css_text(each)}"' for n, each in enumerate(headers, 1))
    return tag("div.table-box", tag(f"table.table.{style}", head, tag("tbody", rows), style=names))


def _css_text(content: Content) -> str:
    words = unescape(re.sub("<.*?>", "", join(content)))
    return re.sub("[^A-Za-z0-9 ]", lambda found: f"\\{ord(found[0]):x} ", words)


def row(*cells: Content, style: str = "") -> Html:
    return tag(f"tr.{style}", (tag("td", cell) for cell in cells))
