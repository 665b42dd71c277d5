"""One turn: what was asked, retrieved, loaded and changed."""

import streamlit as st

from memspan.conventions import Kind
from memspan_collector import phrases, prose
from memspan_collector.analysis.replay import Replay
from memspan_collector.model import TurnSummary
from memspan_collector.project import Project
from memspan_viz import lineage_figure, markup

_ROWS_SHOWN = 200
_SEARCHES_SHOWN = 10
_NODES_SHOWN = 40
_USUAL_WIDTH = 900
_FINDINGS_SHOWN = 10


def show(project: Project, turn: TurnSummary) -> None:
    replay = project.show(turn.id)
    st.html(markup.dialogue(replay))
    if replay.findings:
        st.html(markup.findings(replay.findings[:_FINDINGS_SHOWN]))
        _say_what_is_folded(len(replay.findings) - _FINDINGS_SHOWN)
    if notes := phrases.turn_notes(replay):
        st.html(markup.notes(notes))
    _facts(replay)
    _changes(replay)
    _lineage(project, replay)
    _prompts(replay)


def _facts(replay: Replay) -> None:
    searches = [phrases.search(op) for op in replay.of_kind(Kind.RETRIEVE)]
    if not searches and not replay.facts:
        st.html(markup.small(["No search is on record for this turn."]))
        return
    st.subheader(phrases.tally(replay), anchor=False)
    if len(searches) > _SEARCHES_SHOWN:
        searches[_SEARCHES_SHOWN:] = [f"and {len(searches) - _SEARCHES_SHOWN:,} more searches"]
    shown = replay.facts
    if len(shown) > _ROWS_SHOWN:
        kept = {f.id for f in sorted(shown, key=lambda fact: not fact.use.loaded)[:_ROWS_SHOWN]}
        shown = [fact for fact in shown if fact.id in kept]
    table = markup.facts_table(shown) if shown else ""
    st.html(markup.small(searches) + table)
    _say_what_is_folded(len(replay.facts) - len(shown))


def _changes(replay: Replay) -> None:
    idle = phrases.idle_writes(replay)
    if replay.changes or idle:
        st.subheader("Changed in this turn", anchor=False)
        table = markup.changes_table(replay, _ROWS_SHOWN) if replay.changes else ""
        st.html(table + markup.small(idle[:_ROWS_SHOWN]))
        _say_what_is_folded(len(replay.changes) - _ROWS_SHOWN)


def _lineage(project: Project, replay: Replay) -> None:
    focus = {fact.id for fact in replay.facts} | {event.memory for event in replay.changes}
    if not focus:
        return
    st.subheader("Lineage as of this turn", anchor=False)
    lineage = project.lineage(focus, replay.turn.id, _NODES_SHOWN)
    if not lineage.edges:
        st.html(markup.small(["No correction, summary or link is on record for these memories."]))
        return
    figure = lineage_figure.draw(lineage, {fact.id: fact.use for fact in replay.facts})
    # Drawn at a fixed scale, so a deep graph scrolls sideways and its text stays legible.
    with st.container(key="lineage"):
        st.plotly_chart(figure, width="content", config={"displayModeBar": False})
    if figure.layout.width > _USUAL_WIDTH:
        st.caption("The graph is wide: scroll it sideways for the rest.")
    if lineage.folded:
        st.caption(f"{lineage.folded:,} more distant memories are not drawn.")


def _prompts(replay: Replay) -> None:
    prompts = replay.of_kind(Kind.PROMPT)
    for number, op in enumerate(prompts[:_SEARCHES_SHOWN], 1):
        with st.expander("The prompt" if len(prompts) == 1 else f"Prompt {number}"):
            captured = markup.prompt(op.messages or [])
            st.html(captured or markup.small([prose.NOT_CAPTURED]))
    _say_what_is_folded(len(prompts) - _SEARCHES_SHOWN)


def _say_what_is_folded(number: int) -> None:
    if number > 0:
        st.caption(f"{number:,} more are not shown; `memspan show --json` lists them all.")
