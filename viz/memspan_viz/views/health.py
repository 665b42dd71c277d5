"""The Health page: what the recording lacks, and the code that would supply it."""

from typing import NamedTuple

import streamlit as st

from memspan_collector.formatting import count, local_time, shorten
from memspan_collector.history.selection import Selection
from memspan_collector.model import Health
from memspan_collector.presentation import messages
from memspan_collector.queries import export_state
from memspan_collector.rules.coverage import Aspect, Coverage
from memspan_viz import address
from memspan_viz.components import palette, parts, setup_help, upload
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    heading,
    join,
    note,
    put,
    row,
    table,
    tag,
)
from memspan_viz.context import Context

_GAPS_SHOWN, _UNENDED_SHOWN = 20, 5


class _Help(NamedTuple):
    what: str
    unit: str
    without_it: str
    fix: str


_HELP = {
    Aspect.SEARCHES: _Help(
        "Searches of memory",
        "searches",
        "Nothing shows what the agent recalled.",
        f"{setup_help.RUN}\n# or, for any other memory:\n{setup_help.WRAP}",
    ),
    Aspect.WRITES: _Help(
        "Writes to memory",
        "writes",
        "A fact that was never stored cannot be told from one that was never found.",
        f"{setup_help.RUN}\n# or, for any other memory:\n{setup_help.WRAP}",
    ),
    Aspect.LOADS: _Help(
        "Which memories were loaded",
        "turns with hits",
        "A retrieved memory may never have reached the model, so most rules stay silent.",
        f"{setup_help.RUN}\n# or, in the turn:\nturn.prompt(messages)",
    ),
    Aspect.PROMPTS: _Help(
        "The real prompt",
        "turns with hits",
        "The app's word has to be taken for what was loaded.",
        f"{setup_help.RUN}\n# or, in the turn:\nturn.prompt(messages)",
    ),
    Aspect.TEXT: _Help(
        "Memories' text",
        "memories",
        "Memories are shown by id, and cannot be searched or compared.",
        "memspan.init(capture_content=True)",
    ),
    Aspect.TURNS: _Help(
        "Declared turns",
        "turns",
        "Where a turn begins and ends has to be inferred.",
        "with memspan.turn(question) as turn:",
    ),
    Aspect.ANSWERS: _Help(
        "Answers' text",
        "turns with hits",
        "A turn cannot be found by pasting its answer.",
        "memspan.init(capture_content=True)\n"
        "# and, unless a model call is recorded:\nturn.answer(reply)",
    ),
    Aspect.USERS: _Help(
        "Who was talking",
        "turns",
        "One user's memory reaching another goes unnoticed.",
        "memspan.turn(question, user=user_id)",
    ),
    Aspect.SESSIONS: _Help(
        "Sessions",
        "turns",
        "Unrelated turns are replayed as one session.",
        "memspan.turn(question, session=session_id)",
    ),
    Aspect.SELECTION: _Help(
        "Why hits were dropped",
        "turns with hits",
        "A hit that the app filtered out looks like one that did not fit the prompt.",
        "turn.retrieve(query, hits, selected=kept,\n              dropped={hit_id: reason})",
    ),
    Aspect.ORIGINS: _Help(
        "Where memories came from",
        "memories",
        "The user's word is told from the model's guess or a web page only by inference.",
        'memspan.store(memspan.Record(id, text, origin="user"))',
    ),
    Aspect.FEEDBACK: _Help(
        "Feedback on answers",
        "ratings",
        "A bad answer that breaks no rule is not listed as suspect.",
        'turn.feedback(False, "wrong city")',
    ),
}


def show(context: Context) -> None:
    health, coverage = context.queries.health, context.queries.coverage
    missing = [entry for entry in coverage if entry.is_missing]
    export = export_state.export_state(context.dataset.storage)
    unread = export_state.dropped_unread(context.dataset.storage)
    put(_verdict(context, len(missing), unread, export))
    if lacking := context.queries.unseen(Selection()):
        put(note(setup_help.unseen_advice(lacking)))
    put(_losses(health), _unended(context), _sending(export, unread))
    if missing:
        put(heading("Not instrumented", "What matters most for diagnosis comes first."))
    for entry in missing:
        with st.container(border=True):
            left, right = st.columns([9, 11], vertical_alignment="center")
            with left:
                put(_blind_spot(entry))
            right.code(_HELP[entry.aspect].fix, language=None, wrap_lines=True)
    if covered := [entry for entry in coverage if not entry.is_missing]:
        items = (tag("div.item", _HELP[e.aspect].what, aside(_share(e))) for e in covered)
        put(heading("Instrumented"), tag("div.grid.tight", items))
    if address.get("demo") is None:
        put(heading("Other recordings"))
        upload.show(context.dataset)


def _verdict(
    context: Context, blind_spots: int, unread: int, export: export_state.ExportState
) -> Html:
    health = context.queries.health
    if messages.losses(health) or unread:
        title = "Part of the recording is missing"
    elif export.shed or export.refused:
        title = "Some spans never reached the export endpoint"
    elif not health.spans:
        title = "Nothing is recorded yet"
    elif health.unended_turns:
        title = f"{count(health.unended_turns, 'turn')} with no end; spans may be missing"
    elif lacking := context.queries.unseen(Selection()):
        title = messages.unseen(lacking)[0]
    elif blind_spots:
        title = f"Nothing is known to be lost; {count(blind_spots, 'blind spot')} to close"
    else:
        title = "Nothing is known to be missing"
    recorded = f"{count(health.turns, 'turn')} and {count(health.spans, 'span')}"
    return heading(
        title,
        f"{recorded} (a span is one recorded step) in ",
        tag("code", context.dataset.storage.where),
        level=1,
    )


def _losses(health: Health) -> Html:
    tiles = [
        (
            health.lost_spans,
            "Spans lost",
            "Sent by the agent, but never arrived. Check its log and disk.",
        ),
        (health.rejected, "Rejected", "Spans or lines that arrived, but could not be read."),
        (sum(health.gaps.values()), "Gaps", "Operations that could be recorded only in part."),
        (
            health.trimmed_values,
            "Values trimmed",
            "Too long to keep whole. Their beginning was kept.",
        ),
        (health.masked_secrets, "Secrets masked", "Strings that looked like keys or passwords."),
    ]
    gaps = list(health.gaps.items())
    gap_rows = (row(shorten(gap, 400), f"{n:,}") for gap, n in gaps[:_GAPS_SHOWN])
    rejections = (row(r.cause[:400], r.file, f"{r.line:,}") for r in health.rejections)
    lists: list[Content] = []
    if gaps:
        lists += heading("Gaps"), table("losses", ("What was not recorded", "Times"), gap_rows)
        lists.append(parts.folded(len(gaps) - _GAPS_SHOWN, "kind"))
    if health.rejections:
        lists += (
            heading("Rejected"),
            table("losses", ("Why", "File or sender", "Line or span"), rejections),
        )
        lists.append(parts.folded(health.rejected - len(health.rejections), "line"))
    cards = (
        tag(
            "div.card",
            tag("div.figure", f"{number:,}"),
            tag("b", name),
            aside(meaning),
            style=f"--tone:{palette.AMBER}" if number else None,
        )
        for number, name, meaning in tiles
    )
    return join(tag("div.tiles", cards), lists)


def _unended(context: Context) -> Html:
    queries = context.queries
    if not (total := queries.health.unended_turns):
        return join()
    items = [
        tag("div.item", parts.turn_link(turn, queries), aside(local_time(turn.started)))
        for turn in queries.turns.unended(_UNENDED_SHOWN)
    ]
    meaning = "Each is still running, or its agent was killed, or its last spans never arrived."
    return join(
        heading("Turns with no end", meaning), items, parts.folded(total - len(items), "turn")
    )


def _sending(export: export_state.ExportState, unread: int) -> Html:
    """Describe unsent spans. The endpoint is omitted: the agent's environment may differ."""
    lines = export_state.loss_messages(export, unread)
    if export.waiting:
        lines.append(f"{count(export.waiting, 'span')} waiting in the outbox to be sent")
    if not lines:
        return join()
    return join(heading("Spans given up or waiting"), (tag("p", f"{line}.") for line in lines))


def _blind_spot(entry: Coverage) -> Html:
    advice = _HELP[entry.aspect]
    title = [advice.what, tag("span.count", _share(entry))]
    return heading(title, advice.without_it, level=3)


def _share(entry: Coverage) -> str:
    if entry.of is None:
        return f"{entry.seen:,} recorded" if entry.seen else "none recorded"
    whole = f"of {entry.of:,} {_HELP[entry.aspect].unit}"
    if entry.is_missing:
        return f"missing for {entry.of - entry.seen:,} {whole}"
    return f"{entry.seen:,} {whole}"
