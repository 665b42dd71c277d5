"""The Replay page: one turn in its session, with findings first and their evidence below."""

from collections.abc import Callable

import streamlit as st

from memspan_collector.rules.findings import Replay
from memspan_viz import address
from memspan_viz.components import parts, setup_help
from memspan_viz.components.markup import heading, put
from memspan_viz.context import Context
from memspan_viz.views.replay import (
    actions,
    branches,
    memories,
    prompt_context,
    prompts,
    stepper,
    verdict,
)

_SECTIONS: tuple[Callable[[Replay, Context], None], ...] = (
    verdict.dialogue,
    actions.show,
    verdict.findings,
    verdict.expectation,
    memories.facts,
    prompt_context.show,
    prompts.chat_history,
    branches.show,
    memories.origins,
    prompts.model_calls,
    memories.changes,
    memories.knowledge,
    memories.operations,
)


def show(context: Context) -> None:
    queries, wanted = context.queries, address.get("turn")
    if not wanted and not queries.choices.sessions:
        more = parts.health_link("See how to record turns")
        put(heading("No turns are recorded", "Only memory operations are. ", more, level=1))
        return
    turn = queries.turn(wanted) if wanted else context.default_turn()
    if turn is None:
        put(setup_help.no_turn_title(context, "replay"))
        return
    context.remember(turn)
    if not wanted:  # name the turn, so that the URL can be copied and new data cannot change it
        address.go(turn=turn.id)
    replay = queries.replay(turn.id, context.policy)
    with st.container(key="replay", horizontal=True, wrap=False, gap="medium"):
        with st.container(key="session", width=240):
            stepper.turn_list(turn, context)
        with st.container(key="turn"):
            stepper.show(turn, context)
            for section in _SECTIONS:
                # A container each, so a section that grows does not move the next one's widgets.
                with st.container():
                    section(replay, context)
