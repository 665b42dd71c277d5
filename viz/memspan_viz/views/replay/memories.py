"""What the turn retrieved, loaded and changed, what the agent then knew, and the timing."""

from memspan.conventions import Kind
from memspan_collector import formatting
from memspan_collector.history.facts import Fact, how_known
from memspan_collector.history.selection import Slice, cut
from memspan_collector.history.status import word
from memspan_collector.model import Operation
from memspan_collector.presentation import glossary, messages
from memspan_collector.queries import highlights
from memspan_collector.queries.knowledge import Known, Shift
from memspan_collector.rules.findings import Replay
from memspan_viz import address
from memspan_viz.components import controls, frame, lineage, parts, spreadsheet
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    heading,
    link,
    note,
    put,
    row,
    table,
    tag,
    text,
)
from memspan_viz.context import Context
from memspan_viz.figures import flow
from memspan_viz.figures import operations as operations_figure
from memspan_viz.views.replay import branches

_ROWS_SHOWN, _SEARCHES_SHOWN = 15, 5
_CHANGES_SHOWN = 15
_KNOWN_SHOWN = 6
_SHIFTS = {
    Shift.STORED: "newly stored",
    Shift.REWRITTEN: "rewritten",
    Shift.RETIRED: "retired",
    Shift.STATUS: "changed status",
    Shift.ENTERED: "entered the prompt",
    Shift.LEFT: "left the prompt",
}
_OPERATIONS_SHOWN = 25


def facts(replay: Replay, context: Context) -> None:
    searches, number = replay.of_kind(Kind.RETRIEVE), address.number("search")
    chosen = searches[number - 1] if number and number <= len(searches) else None
    if searches[1:]:
        guide = f"{len(searches):,} searches ran. A rank and a score count within one search."
        put(heading("What reached the prompt", guide), _searches(searches, chosen, replay))
    else:
        said = [formatting.shorten(messages.search(op), 400) + "." for op in searches]
        put(heading("What reached the prompt", said or "No search is on record for this turn."))
    listed = replay.facts if chosen is None else _hits_of(chosen, replay)
    if not listed:
        return
    if _room() < flow.NARROWEST:
        put(note(flow.in_words(listed)))
    else:
        controls.chart(flow.draw(listed, replay.at_fault, _room()), "flow")
    if len(listed) > _ROWS_SHOWN:
        listed = sorted(listed, key=lambda f: (f.id not in replay.at_fault, not f.loaded))
    shown = cut(listed, _ROWS_SHOWN, address.number("rows") or 0)
    has_status = any(fact.status or fact.status_now for fact in shown.items)
    headers = ["Rank", "Score", "Memory", "Loaded into the prompt?"]
    headers += ["Status then", "Status now"] * has_status
    put(
        table("facts", headers, (_fact_row(fact, replay, has_status) for fact in shown.items)),
        None if has_status else aside("The provider reports no status for these, then or now."),
        parts.pager(shown, _ROWS_SHOWN, "Loaded ones first: memories", "rows"),
    )
    if shown.folded:
        spreadsheet.button("turn", lambda: _csv(replay))


def _room() -> int:
    return frame.room(beside_turn_list=True)


def _searches(searches: list[Operation], chosen: Operation | None, replay: Replay) -> Content:
    """List a turn's searches. Each links to a view of its hits alone."""
    shown = cut(searches, _SEARCHES_SHOWN, address.number("searches") or 0)
    rows = []
    for number, op in enumerate(shown.items, shown.start + 1):
        answers = [fact.loaded for fact in _hits_of(op, replay)]
        unknown = aside(f"{answers.count(None):,} not known") if None in answers else None
        loaded = None if set(answers) == {None} else f"{answers.count(True):,}"
        name = f"Search\N{NO-BREAK SPACE}{number:,}"
        rows.append(
            row(
                tag("b", name)
                if op is chosen
                else link(address.here(search=number, rows=None), name),
                text(messages.search(op), 400),
                [loaded, unknown],
                style="loaded" if op is chosen else "",
            )
        )
    everything = link(address.here(search=None, rows=None), "Show the hits of all searches")
    return [
        table("searches", ("Show hits", "What was asked", "Loaded"), rows),
        parts.pager(shown, _SEARCHES_SHOWN, "Searches", "searches"),
        aside(everything) if chosen else None,
    ]


def _hits_of(search: Operation, replay: Replay) -> list[Fact]:
    facts = {fact.id: fact for fact in replay.facts}
    return [facts[hit.id].found_by(search) for hit in search.mentions if hit.id in facts]


def _fact_row(fact: Fact, replay: Replay, has_status: bool) -> Html:
    hit = fact.hit
    known = how_known(fact)
    if len(highlights.prompts(replay)) > 1 and (calls := highlights.calls_holding(fact, replay)):
        known = f"seen in {messages.numbered('model call', calls)}"
    elif fact.selected and fact.loaded is False and not fact.loads:
        known = f"selected, but {known}"
    found_by = messages.searches_finding(fact, replay.of_kind(Kind.RETRIEVE))
    unchanged = word(fact.status_now) == word(fact.status) and fact.status is not None
    now = aside("the same") if unchanged else parts.status(fact.status_now)
    return row(
        "" if hit is None or hit.rank is None else f"{hit.rank:,}",
        "" if hit is None or hit.score is None else f"{hit.score:.3g}",
        [
            parts.memory_link(fact.id, fact.content),
            found_by and aside(found_by),
            (aside(formatting.shorten(remark, 300)) for remark in messages.remarks(fact)),
            (
                aside(messages.LEAD, " ", parts.memory_link(lead.id, lead.version.content))
                for lead in messages.leads(fact)
            ),
        ],
        [parts.loaded(fact), aside(known), branches.row_link(fact, replay)],
        *[parts.status(fact.status), now] * has_status,
        style="at-fault" if fact.id in replay.at_fault else "loaded" if fact.loaded else "",
    )


def _csv(replay: Replay) -> spreadsheet.Rows:
    yield (
        "id",
        "text",
        "rank",
        "score",
        "dropped_because",
        "loaded",
        "how_known",
        "status",
        "status_now",
    )
    for fact in replay.facts:
        hit = fact.hit
        about = (
            fact.id,
            formatting.text(fact.content),
            *((hit.rank, hit.score) if hit else (None, None)),
        )
        fate = (fact.drop_reason, messages.loaded(fact), how_known(fact))
        yield *about, *fate, fact.status, fact.status_now


def origins(replay: Replay, context: Context) -> None:
    loaded = [fact.id for fact in replay.loaded]
    others = [*(fact.id for fact in replay.facts), *(event.memory for event in replay.changes)]
    ids = list(dict.fromkeys([*replay.at_fault, *loaded, *others]))
    marks = dict.fromkeys(loaded, "in the prompt")
    lineage.show(context, "Where these memories came from", ids, replay.turn.id, marks, _room())


def changes(replay: Replay, context: Context) -> None:
    idle = messages.idle_writes(replay)
    if not replay.changes and not idle:
        put(heading("What this turn changed", "No write is on record for it."))
        return
    shown = cut(replay.changes, _CHANGES_SHOWN, address.number("changes") or 0)
    rows = [
        row(
            parts.memory_link(event.memory, messages.event_subject(event)),
            text(messages.event(event, replay.history), 800),
            parts.status(event.after.status),
        )
        for event in shown.items
    ]
    put(
        heading("What this turn changed"),
        table("changes", ("Memory", "What happened", "Status after"), rows) if rows else None,
        parts.pager(shown, _CHANGES_SHOWN, "Changes", "changes"),
        (aside(text(line, 600), ".") for line in idle[:_CHANGES_SHOWN]),
        parts.folded(len(idle) - _CHANGES_SHOWN, "write"),
    )


def knowledge(replay: Replay, context: Context) -> None:
    known = context.queries.knowledge(replay.turn, _KNOWN_SHOWN)
    groups = (known.new, known.in_context, known.stable, known.retired)
    if not (known.unread or any(group.total for group in groups)):
        return
    since = (
        "In this turn"
        if context.queries.turns.number(replay.turn) == 1
        else "Since the turn before"
    )
    shifts = ", ".join(f"{number:,} {_SHIFTS[shift]}" for shift, number in known.shifts.items())
    blind = any(fact.loaded is None for fact in replay.facts)
    retired = None
    if known.retired.total:
        retired = [heading(_title("Just retired", known.retired), level=3), _items(known.retired)]
    cards = (
        _group("New", "Just written.", known.new, retired),
        _group(
            "In context",
            "Known to be in the prompt; others may be." if blind else "In this turn's prompt.",
            known.in_context,
        ),
        _group("Stable knowledge", "Known from before, and not retired.", known.stable),
    )
    put(
        heading("Memory as of this turn", f"{since}: {shifts or 'no change on record'}."),
        tag("div.grid.three.knowledge", cards),
        parts.folded(known.unread, "older memory", "older memories"),
    )


def _group(title: str, meaning: str, members: Slice[Known], below: Content = None) -> Html:
    return tag(
        "div.card", heading(_title(title, members), meaning, level=3), _items(members), below
    )


def _title(words: str, members: Slice[Known]) -> Content:
    return [words, tag("span.count", f"{members.total:,}")]


def _items(members: Slice[Known]) -> Content:
    items = [
        tag(
            "div.known",
            parts.memory_link(
                known.id, formatting.shorten(glossary.memory(known.content, known.id), 130)
            ),
            tag(
                "div.verdict-line",
                known.status and parts.status(known.status),
                known.shift and tag("span.aside", _SHIFTS[known.shift]),
            ),
        )
        for known in members.items
    ]
    return [items or tag("div.known", "None."), parts.folded(members.folded, "memory", "memories")]


def operations(replay: Replay, context: Context) -> None:
    work = operations_figure.in_order(replay.operations)
    if not work:
        return
    shown = cut(work, _OPERATIONS_SHOWN, address.number("steps") or 0)
    guide = "A bar is a timed call. A lone tick is a step that was not timed."
    put(heading("When each step ran", guide))
    controls.chart(operations_figure.draw(shown.items, _room()), "operations")
    if shown.folded:
        put(parts.pager(shown, _OPERATIONS_SHOWN, "Steps", "steps"))
