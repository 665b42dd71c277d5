"""Memories by turns, as a table of links in which each colour also has a shape."""

from collections.abc import Sequence
from typing import NamedTuple

from memspan_collector.formatting import count, shorten
from memspan_collector.presentation import glossary
from memspan_collector.queries.timeline import Act, Cell, SessionTurn, TimelineRow
from memspan_viz import address
from memspan_viz.components import parts
from memspan_viz.components.markup import Content, Html, aside, link, tag
from memspan_viz.components.palette import BLUE, GREEN, GREY, RED, SEVERITIES


class _Sign(NamedTuple):
    colour: str
    glyph: str
    words: str
    style: str = ""


_SIGNS = {
    Act.WRITTEN: _Sign(GREEN, "+", "written"),
    Act.RETRIEVED: _Sign(GREY, "–", "retrieved, not loaded"),
    Act.UNDECIDED: _Sign(GREY, "?", "retrieved, load not known"),
    Act.LOADED: _Sign(BLUE, "✓", "loaded"),
    Act.AT_FAULT: _Sign(RED, "!", "loaded, and at fault", "solid"),
    Act.RETIRED: _Sign(RED, "✕", "retired"),
}
_STILL_RETIRED = _Sign(RED, "·", "stays retired", "faint")
_MOST_TURNS, _LATER_TEXTS = 25, 2
# These sizes are in pixels. A column that is wide enough is headed by its turn's question.
_NARROWEST, _WITH_QUESTION, _WIDEST, _EDGE = 30, 72, 132, 42


def turns_that_fit(room: int) -> int:
    # One edge column is allowed for. With both, the columns are a little narrower.
    return min((room - _label_width(room) - _EDGE) // _NARROWEST, _MOST_TURNS)


def _label_width(room: int) -> int:
    return min(room * 2 // 5, 340)


def legend() -> Html:
    keys = (
        tag("span", tag(f"span.swatch.act.{s.style}", s.glyph, style=f"--tone:{s.colour}"), s.words)
        for s in (*_SIGNS.values(), _STILL_RETIRED)
    )
    return tag("div.legend", keys)


def draw(
    steps: Sequence[SessionTurn],
    rows: Sequence[TimelineRow],
    room: int,
    turn: str | None,
    memory: str | None,
) -> Html:
    """Mark the column of `turn` and the row of `memory`.

    A retirement before or after these turns is shown in a column at that edge.
    """
    earlier = any(row.retired_earlier for row in rows)
    later = any(row.retired_later for row in rows)
    fixed = _label_width(room) + _EDGE * (earlier + later)
    column = min((room - fixed) / len(steps), _WIDEST)

    def edge(words: str) -> Html:
        return tag("th", words, style=f"width:{_EDGE - 2}px")

    head = tag(
        "tr",
        tag("th", style=f"width:{_label_width(room) - 12}px"),
        edge("Before") if earlier else None,
        (_heading(step, column >= _WITH_QUESTION, step.turn.id == turn) for step in steps),
        edge("After") if later else None,
    )
    has_suspects = any(step.suspect for step in steps)
    flags = tag(
        "tr",
        tag("th", tag("b", "Suspect turns" + ": none" * (not has_suspects)), scope="row"),
        tag("td") if earlier else None,
        map(_flag, steps),
        tag("td") if later else None,
    )
    body = (
        tag(
            "tr.chosen" if row.memory.id == memory else "tr",
            tag("th", _label(row, steps), scope="row"),
            _edge_cell(row, row.retired_earlier, "before") if earlier else None,
            (_cell(step, cell) for step, cell in zip(steps, row.cells, strict=True)),
            _edge_cell(row, row.retired_later, "after") if later else None,
        )
        for row in rows
    )
    width = f"max-width:{round(fixed + column * len(steps))}px"
    return tag("table.timeline", tag("thead", head), tag("tbody", flags, body), style=width)


def _about(step: SessionTurn) -> str:
    reason = f"\n{parts.reason(step.suspect)[0]}" if step.suspect else ""
    return f"Turn {step.number:,}: {parts.question(step.turn, 120)}{reason}"


def _heading(step: SessionTurn, with_question: bool, is_current: bool) -> Html:
    question = tag("bdi.clamp", parts.question(step.turn, 80)) if with_question else None
    number = tag("b" if step.number < 1_000 else "small", str(step.number))
    opens = tag("a", number, question, href=address.to(turn=step.turn.id), title=_about(step))
    return tag("th", opens, scope="col", aria_current="step" if is_current else None)


def _flag(step: SessionTurn) -> Html:
    if step.suspect is None:
        return tag("td")
    glyph = parts.glyph(SEVERITIES[step.suspect.severity])
    return tag("td", tag("a", glyph, href=address.to(turn=step.turn.id), title=_about(step)))


def _label(row: TimelineRow, steps: Sequence[SessionTurn]) -> Content:
    """Give the text that the memory had in the first of these turns, and then its later texts."""
    id_ = row.memory.id
    (_, first), *later = row.texts or [(0, None)]
    words = shorten(glossary.memory(first, id_), parts.TEXT_SHOWN)
    lines = [
        tag(
            "div.aside.clamp",
            f"From turn {steps[column].number:,}: ",
            tag("bdi", shorten(glossary.memory(content, id_), parts.LINE)),
        )
        for column, content in later[:_LATER_TEXTS]
    ]
    more = len(later) - _LATER_TEXTS
    return [
        tag("div.clamp", link(address.to(memory=id_), tag("bdi", words)), title=words),
        lines,
        aside(f"and {count(more, 'more text')}") if more > 0 else None,
    ]


def _cell(step: SessionTurn, cell: Cell) -> Html:
    if cell.act is None and not cell.was_retired:
        return tag("td.act", tag("a", href=address.to(turn=step.turn.id), tabindex="-1"))
    did = [_SIGNS[act].words for act in cell.acts]
    did += [f"{_SIGNS[act].words} before this turn" for act in cell.elsewhere]
    if cell.was_retired and Act.RETIRED not in (*cell.acts, *cell.elsewhere):
        did.append("already retired")
    signs = [_SIGNS[act] for act in cell.main_acts]
    text = None if cell.content is None else shorten(glossary.memory(cell.content, ""), parts.LINE)
    title = "\n".join(filter(None, ["; ".join(did).capitalize(), text, _about(step)]))
    return _signed(signs or [_STILL_RETIRED], address.to(turn=step.turn.id), title)


def _edge_cell(row: TimelineRow, is_retired: bool, when: str) -> Html:
    if not is_retired:
        return tag("td")
    title = f"Retired {when} these turns"
    return _signed([_SIGNS[Act.RETIRED]], address.to(memory=row.memory.id), title)


def _signed(signs: Sequence[_Sign], href: str, title: str) -> Html:
    opens = tag("a", (sign.glyph for sign in signs), href=href, title=title)
    return tag(f"td.act.{signs[0].style}", opens, style=f"--tone:{signs[0].colour}")
