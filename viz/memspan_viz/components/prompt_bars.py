"""Bars of what filled prompts, and lists of what came and went. They are plain HTML."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from memspan_collector.presentation import context as wording
from memspan_collector.queries.context_changes import Changes, Loss
from memspan_collector.queries.prompt_parts import CallContext, Part, PartKind
from memspan_viz import address
from memspan_viz.components import palette, parts
from memspan_viz.components.markup import Content, Html, aside, fold, link, pair, tag, text

_COLOURS = {
    PartKind.SYSTEM: palette.GREY,
    PartKind.TOOLS: "#4f6d7a",
    PartKind.MEMORIES: palette.BLUE,
    PartKind.SUMMARY: "#9a6fdc",
    PartKind.HISTORY: palette.GREEN,
    PartKind.STEPS: "#a5673a",
    PartKind.TOOL_RESULTS: "#e0a526",
    PartKind.QUESTION: "#d4609f",
    PartKind.OTHER: "#7cc4d6",
}
LOSS_GLYPHS = {Loss.SUMMARIZED: "Σ", Loss.TRIMMED: "✂", Loss.RESULTS_DROPPED: "▿"}
_AXIS_LABELS, _ROOMY = 10, 40
_PARTS_SHOWN, _PARTS_FOLDED, _TEXT_SHOWN = 6, 100, 240


class Column(NamedTuple):
    number: int
    name: str
    href: str
    call: CallContext | None
    changes: Changes | None
    is_current: bool = False


def bar(call: CallContext) -> Html:
    """Return one prompt as a bar, with the size of each kind of text beneath it."""
    keys = (
        tag(
            "span",
            _swatch(kind),
            wording.KINDS[kind],
            tag("span.aside", f"{size:,} ({wording.share(size, call.size)})"),
        )
        for kind, size in call.sizes.items()
    )
    rest = tag("span.unrecorded", "not recorded") if call.unknown else None
    return tag("div.stack", tag("div.prompt-bar", _segments(call), rest), tag("div.legend", keys))


def rows(shown: Sequence[Column]) -> Html:
    """Return a few prompts one below the other on one scale, each with its name and its size."""
    calls = [(column, column.call) for column in shown if column.call]
    largest = max(max(call.size for _, call in calls), 1)
    drawn = (
        tag(
            "a.prompt-row",
            tag("span", column.name, " ", tag("span.aside", wording.size(call))),
            tag("span.prompt-bar", _segments(call), style=f"width:{call.size / largest:.1%}"),
            href=column.href,
            title=wording.contents(call),
            aria_current="true" if column.is_current else None,
        )
        for column, call in calls
    )
    return tag("div", drawn)


def columns(shown: Sequence[Column]) -> Html:
    """Return several prompts side by side on one scale, with a mark where one lost history."""
    calls = [column.call for column in shown if column.call]
    largest = max((call.size for call in calls), default=0)
    step = -(-len(shown) // _AXIS_LABELS)
    losses = [column.changes.loss if column.changes else None for column in shown]
    # Narrow columns have no room for a glyph each, so a run of equal losses gets one.
    repeats = [len(shown) > _ROOMY and a == b for a, b in pairwise([None, *losses])]
    drawn = (
        _column(column, largest, is_labelled=index % step == 0, has_glyph=not repeats[index])
        for index, column in enumerate(shown)
    )
    keys: list[Content] = [
        *([_swatch(k), wording.KINDS[k]] for k in PartKind if any(k in c.sizes for c in calls)),
        *([tag("b", LOSS_GLYPHS[loss]), wording.LOSSES[loss]] for loss in Loss if loss in losses),
    ]
    if len(calls) < len(shown) or any(call.unknown for call in calls):
        keys.append([tag("span.key.unrecorded"), "Not recorded, so of unknown size"])
    return tag(
        "div.stack",
        aside(f"The tallest is {largest:,} characters.") if largest else None,
        tag("div.prompt-columns", drawn),
        tag("div.legend", (tag("span", key) for key in keys)),
    )


def _column(column: Column, largest: int, *, is_labelled: bool, has_glyph: bool) -> Html:
    call, loss = column.call, column.changes and column.changes.loss
    about = [column.name, wording.contents(call) if call else wording.NO_PROMPT]
    about += filter(None, [wording.loss(column.changes) if column.changes else None])
    height = f"height:{7.5 * call.size / largest:.2f}rem" if call and largest else None
    return tag(
        f"a.prompt-column.{'lossy' if loss else ''}",
        tag("b", LOSS_GLYPHS[loss]) if loss and has_glyph else None,
        tag("span.unrecorded") if call is None or call.unknown else None,
        tag("span.segments", _segments(call) if call else None, style=height),
        tag("span.aside", f"{column.number:,}" if is_labelled else None),
        href=column.href,
        title="\n".join(about),
        aria_label=". ".join(about),
        aria_current="true" if column.is_current else None,
    )


def _segments(call: CallContext) -> Iterable[Html]:
    return (
        tag("span", style=f"flex:{size} 0 1px;background:{_COLOURS[kind]}")
        for kind, size in call.sizes.items()
    )


def _swatch(kind: PartKind) -> Html:
    return tag("span.key", style=f"background:{_COLOURS[kind]}")


def part_list(changes: Changes, listed: list[Part], shown: int = _PARTS_SHOWN) -> Content:
    """List parts of a prompt. All but the first few are folded away."""
    ordered = wording.most_telling_first(changes, listed)
    rows = [_part(part, changes) for part in ordered[: shown + _PARTS_FOLDED]]
    rest = [tag("div.pairs.parts", rows[shown:]), parts.folded(len(listed) - len(rows), "part")]
    return [
        tag("div.pairs.parts", rows[:shown]),
        fold(f"{len(listed) - shown:,} more", rest) if rows[shown:] else None,
    ]


def _part(part: Part, changes: Changes) -> Html:
    origin = wording.origin(part)
    if part.fact:
        return pair(origin, parts.memory_link(part.fact.id, part.fact.content, _TEXT_SHOWN))
    label = link(address.to(turn=part.said.turn.id), origin) if part.said else origin
    flag = tag("div.left-out", wording.LEFT_OUT) if changes.is_left_out(part) else None
    return pair(label, text(part.text, _TEXT_SHOWN), flag)
