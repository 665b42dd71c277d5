"""Choosing a conversation and stepping through its turns.

The chosen turn's id lives in the URL, so it survives a reload and the arrival of new turns.
"""

import streamlit as st

from memspan_collector import phrases, prose
from memspan_collector.errors import NotFound
from memspan_collector.model import Conversation, TurnSummary
from memspan_collector.project import Project
from memspan_viz import markup

_NEARBY_TURNS = 20
_CONVERSATIONS_LISTED = 1_000


def choose_turn(project: Project) -> TurnSummary | None:
    conversations = project.conversations()
    if not conversations:
        return None
    opening = st.session_state.pop("opening", None)
    turn = None if opening else _turn_in_url(project)
    turn = turn or project.turns_in(opening[0] if opening else conversations[0].session)[0]
    st.query_params["turn"] = turn.id
    turns = project.turns_in(turn.session)
    index = [other.id for other in turns].index(turn.id)
    with st.sidebar:
        _conversation_picker(conversations, turn.session)
        _turn_list(turns, index)
        st.button("Look for new turns", icon=":material/refresh:", width="stretch")
        if losses := phrases.losses(project.health()):
            st.html(markup.notes([f"{', '.join(losses)}. Run memspan doctor for the details."]))
    _stepper(turns, index)
    return turn


def _turn_in_url(project: Project) -> TurnSummary | None:
    wanted = st.query_params.get("turn")
    try:
        return project.turn(wanted) if wanted else None
    except NotFound as error:
        st.html(markup.notes([str(error)]))
        return None


def _go_to(turn: TurnSummary) -> None:
    st.query_params["turn"] = turn.id


def _conversation_picker(conversations: list[Conversation], session: str | None) -> None:
    listed = conversations[:_CONVERSATIONS_LISTED]
    listed += [c for c in conversations[_CONVERSATIONS_LISTED:] if c.session == session]
    # A selectbox cannot tell an option that is None from no choice, hence the tuples.
    st.session_state["conversation"] = (session,)
    st.selectbox(
        "Conversation",
        [(conversation.session,) for conversation in listed],
        format_func=lambda option: "(no session)" if option[0] is None else option[0],
        key="conversation",
        on_change=_ask_for_conversation,
    )
    if len(conversations) > len(listed):
        st.caption(f"The {_CONVERSATIONS_LISTED:,} most recent of {len(conversations):,}.")


def _ask_for_conversation() -> None:
    # A callback runs before the project is opened, so it leaves the look-up to the run.
    st.session_state["opening"] = st.session_state["conversation"]


def _turn_list(turns: list[TurnSummary], index: int) -> None:
    first = max(0, min(index - _NEARBY_TURNS // 2, len(turns) - _NEARBY_TURNS))
    with st.container(key="turn-list", gap=None):
        for number, turn in enumerate(turns[first : first + _NEARBY_TURNS], first + 1):
            question = prose.shorten(turn.input or "(no question recorded)", 64)
            st.button(
                markup.literal_markdown(f"{number}. {question}"),
                key=f"go-{turn.id}",
                type="primary" if number == index + 1 else "tertiary",
                width="stretch",
                on_click=_go_to,
                args=(turn,),
            )


def _stepper(turns: list[TurnSummary], index: int) -> None:
    back, middle, forward = st.columns([1, 5, 1], vertical_alignment="center")
    for column, label, target in ((back, "Previous", index - 1), (forward, "Next", index + 1)):
        exists = 0 <= target < len(turns)
        column.button(
            label,
            disabled=not exists,
            width="stretch",
            on_click=_go_to,
            args=(turns[target if exists else index],),
        )
    if len(turns) > 1:
        st.session_state["step"] = index + 1
        middle.slider(
            "Turn",
            1,
            len(turns),
            key="step",
            format=f"Turn %d of {len(turns)}",
            label_visibility="collapsed",
            on_change=lambda: _go_to(turns[st.session_state["step"] - 1]),
        )
