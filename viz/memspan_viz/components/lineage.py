"""The lineage section, which the replay and memory pages share."""

import functools
from collections.abc import Mapping, Sequence

import streamlit as st

from memspan_collector.formatting import shorten
from memspan_collector.history.lineage import Trust
from memspan_collector.presentation import glossary
from memspan_collector.queries.lineage import Family, Lineage
from memspan_viz import address
from memspan_viz.components import controls, parts
from memspan_viz.components.markup import Html, aside, heading, note, put, tag
from memspan_viz.context import Context
from memspan_viz.figures import lineage as figure

_NODES_SHOWN = 20
_FAMILIES_SHOWN = 2


def show(
    context: Context,
    title: str,
    ids: Sequence[str],
    turn: str | None,
    marks: Mapping[str, str],
    room: int,
) -> bool:
    """Draw the lineage at the end of a turn, or now. Return False if there is no link to draw."""
    fits = functools.partial(figure.fits, room=room)
    lineage = context.queries.lineage(ids, turn, _NODES_SHOWN, fits)
    if not lineage.nodes:
        return False
    guide = "A root comes from no other memory. Click a box to open it."
    families = [_family(family, lineage) for family in lineage.families[:_FAMILIES_SHOWN]]
    put(heading(title, guide), tag("div.stack", families) if families else None)
    with st.container(key="lineage"):
        controls.chart(
            figure.draw(lineage, marks, room), "lineage", lambda id_: address.go(memory=id_)
        )
    inferred = any(edge.inferred for edge in lineage.edges)
    if inferred or lineage.folded:
        put(
            aside("A dashed link was inferred, not reported.") if inferred else None,
            parts.folded(
                lineage.folded,
                "related memory",
                "related memories",
                "Open one at the edge to follow the graph further.",
            ),
        )
    return True


def _family(family: Family, lineage: Lineage) -> Html:
    root = family.root
    node = next(node for node in lineage.nodes if node.id in root.memories)
    about = [glossary.origin(root), root.source and shorten(root.source, 120)]
    if root.likely_origin is not None:
        about.append(glossary.TRUST[root.trust])
    return note(
        tag("b", f"{family.size:,} memories, one source. "),
        "They all go back to ",
        parts.memory_link(node.id, node.state.content, parts.LINE),
        f" ({'; '.join(filter(None, about))}).",
        tone="warning" if root.trust is Trust.FOREIGN else "plain",
    )
