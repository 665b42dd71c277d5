"""The Compare page: this recording beside another run of the same questions."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from memspan_collector.data import snapshots
from memspan_collector.formatting import count, short_id
from memspan_collector.history.selection import cut
from memspan_collector.model import TurnSummary
from memspan_collector.presentation import comparison as wording
from memspan_collector.presentation import glossary
from memspan_collector.queries.comparison import Comparison, Snapshot, TurnPair, compare
from memspan_collector.rules.findings import Finding
from memspan_viz import address
from memspan_viz.components import controls, palette, parts
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    heading,
    link,
    note,
    pair,
    put,
    tag,
    text,
)
from memspan_viz.context import Context
from memspan_viz.settings import CONFIG_VARIABLE, SHARED_VARIABLE

_TURNS_SHOWN, _PROBLEMS_SHOWN, _TEXTS_SHOWN = 15, 10, 8
_ORDERS = {"after": "This one is after", "before": "This one is before"}
_TAGS = {"Gained": "ins", "History gained": "ins", "Lost": "del", "History lost": "del"}


def show(context: Context) -> None:
    title = st.empty()
    with st.container(horizontal=True, vertical_alignment="center"):
        # With a token, other people use the viewer, and they may not name the server's files.
        is_shared = bool(os.environ.get(SHARED_VARIABLE))
        hint = "The other recording's data folder or trace file"
        path = "" if is_shared else controls.text("other", "The other recording", hint)
        is_later = controls.choose("this", "Order", _ORDERS, "after", buttons=True) == "after"
    uploaded = _upload()
    advice = "Record the same questions before and after a change, each into its own data folder."
    title.html(heading("Compare with another recording", advice, level=1))
    if not (path or uploaded):
        return
    name = path or (uploaded or ("",))[0]
    with st.spinner("Comparing…"):
        other = _other(path, uploaded, context)
        own = _cached(
            "own",
            (context.queries, context.policy),
            lambda: Snapshot(context.queries, context.policy, "this recording"),
        )
    result = compare(other, own) if is_later else compare(own, other)
    order = f"From {name} to this recording. " if is_later else f"From this recording to {name}. "
    title.html(heading(wording.headline(result), order, wording.turn_counts(result), level=1))
    changed = [each for each in result.pairs if each.context_changed or each.answer_changed]
    changed.sort(key=lambda each: not each.context_changed)
    shown = cut(changed, _TURNS_SHOWN, address.number("turns") or 0)
    put(
        tag(
            "div.stack",
            (note(caveat, tone="warning") for caveat in wording.caveats(result)),
            _problems("new", result.new, result, is_own=is_later),
            _problems("fixed", result.fixed, result, is_own=not is_later),
            heading("Turns that changed") if changed else None,
            (_turn(each, is_later) for each in shown.items),
            parts.pager(shown, _TURNS_SHOWN, "Turns", "turns"),
        )
    )


def _upload() -> tuple[str, bytes] | None:
    """Return the last upload's name and bytes, which outlast a visit to another page."""

    def keep() -> None:
        file = st.session_state["compare-upload"]
        st.session_state["compared-file"] = file and (file.name, file.getvalue())
        address.change(other=None, turns=None, new=None, fixed=None)

    label = "Or upload an export of it. It is not added to this recording."
    st.file_uploader(label, key="compare-upload", on_change=keep)
    kept: tuple[str, bytes] | None = st.session_state.get("compared-file")
    return kept


def _other(path: str, uploaded: tuple[str, bytes] | None, context: Context) -> Snapshot:
    config = Path(named) if (named := os.environ.get(CONFIG_VARIABLE)) else None

    def read() -> Snapshot:
        if path or not uploaded:
            return snapshots.read(Path(os.path.expanduser(path)), config, context.policy)
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "upload")).write_bytes(uploaded[1])
            return snapshots.read(file, config, context.policy, uploaded[0])

    return _cached("other", (path or uploaded, context.policy), read)


def _cached(name: str, key: object, make: Callable[[], Snapshot]) -> Snapshot:
    kept: tuple[object, Snapshot] | None = st.session_state.get(f"snapshot-{name}")
    if kept is None or kept[0] != key:
        kept = st.session_state[f"snapshot-{name}"] = key, make()
    return kept[1]


def _problems(
    kind: str, problems: list[list[Finding]], result: Comparison, *, is_own: bool
) -> Content:
    if not problems:
        return None
    shown, cards = cut(problems, _PROBLEMS_SHOWN, address.number(kind) or 0), []
    for problem in shown.items:
        worst, is_new = problem[0], kind == "new"
        is_doubtful = not is_new and not result.was_asked_again(problem)
        colour = palette.SEVERITIES[worst.severity].colour if is_new else palette.GREEN
        rows = (
            pair("Seen in", _turn_name(worst.turn, is_own)) if worst.turn else None,
            pair("Note", wording.NOT_ASKED_AGAIN) if is_doubtful else None,
        )
        title = parts.severity(worst.severity), tag("b", glossary.rule(worst.rule))
        tone = palette.GREY if is_doubtful else colour
        cards.append(parts.card(title, worst.message, rows, colour=tone, style=kind))
    pager = parts.pager(shown, _PROBLEMS_SHOWN, "Problems", kind)
    return heading(count(len(problems), f"{kind} problem")), cards, pager


def _turn(changed: TurnPair, is_later: bool) -> Html:
    rows = [
        pair(
            label,
            (
                tag("div", tag(_TAGS.get(label, "span"), text(words, parts.TEXT_SHOWN)))
                for words in texts[:_TEXTS_SHOWN]
            ),
            parts.folded(len(texts) - _TEXTS_SHOWN, "text"),
        )
        for label, texts in wording.changes(changed)
    ]
    own = changed.after if is_later else changed.before
    title = tag("div.card-title", _turn_name(own.turn, True))
    return tag("div.card.compared", title, tag("div.pairs.parts", rows))


def _turn_name(turn: TurnSummary, is_own: bool) -> Content:
    """Only a turn of this recording has a page to link to."""
    question = tag("bdi", parts.question(turn))
    if is_own:
        return link(address.to(turn=turn.id), question)
    return question, aside(f"turn {short_id(turn.id)} of the other recording")
