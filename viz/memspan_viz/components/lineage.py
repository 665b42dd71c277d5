"""The lineage section, which the replay and memory pages share."""

import functools
from collections.abc import Mapping, Sequence

import streamlit as st

from memspan_collector.formatting import count, shorten
from memspan_collector.history.lineage import Trust
from memspan_collector.history.selection import Slice
from memspan_collector.presentation import glossary
from memspan_collector.queries.lineage import Family, Lineage, Node
from memspan_viz import address
from memspan_viz.components import controls, parts
from memspan_viz.components.markup import Content, Html, aside, heading, join, note, put, tag
from memspan_viz.context import Context
from memspan_viz.figures import lineage as figure

_NODES_SHOWN = 20
_FAMILIES_SHOWN, _UNTRUSTED_NAMED = 2, 2
_RELATIVES_SHOWN = 8


def show(
    context: Context,
    title: str,
    ids: Sequence[str],
    turn: str | None,
    marks: Mapping[str, str],
    room: int,
) -> bool:
    """Draw the lineage at the end of a turn, or now. Return False if there is no link to draw."""
    fits = functools.partial(figure.fits, marks=marks, room=room)
    lineage = context.queries.lineage(ids, turn, _NODES_SHOWN, fits)
    if not lineage.nodes:
        return False
    guide = "A root comes from no other memory. Click a box to open it."
    families = [_family(family, lineage) for family in lineage.families[:_FAMILIES_SHOWN]]
    explained = {
        id_ for family in lineage.families[:_FAMILIES_SHOWN] for id_ in family.root.memories
    }
    untrusted = [
        n for n in lineage.nodes if n.is_untrusted_source and n.id not in {*explained, *ids}
    ]
    notes = [*map(_untrusted, untrusted[:_UNTRUSTED_NAMED]), *families]
    put(heading(title, guide), tag("div.stack", notes) if notes else None)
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
                "A memory's page lists all its sources and descendants.",
            ),
        )
    return True


def relatives(id_: str, context: Context) -> Html:
    """List every ancestor and descendant of a memory, in pages."""
    starts = (address.number("sources") or 0, address.number("descendants") or 0)
    sources, descendants = context.queries.relatives(id_, _RELATIVES_SHOWN, starts)
    cards = [
        _relatives(sources, "source", "All that it was made from, the least trusted first."),
        _relatives(descendants, "descendant", "All that was made from it, the nearest first."),
    ]
    return tag("div.grid.relatives", cards) if any(cards) else join()


def _relatives(nodes: Slice[Node], noun: str, meaning: str) -> Content:
    items = [
        tag(
            "div.known",
            parts.memory_link(node.id, node.state.content, parts.LINE),
            tag("div.verdict-line", node.status and parts.status(node.status), aside(_about(node))),
        )
        for node in nodes.items
    ]
    pager = parts.pager(nodes, _RELATIVES_SHOWN, f"{noun.title()}s", f"{noun}s")
    title = heading(count(nodes.total, noun), meaning, level=3)
    return tag(f"div.card.{noun}s", title, items, pager) if items else None


def _about(node: Node) -> str:
    source = node.state.source and shorten(node.state.source, 120)
    return "; ".join(filter(None, [figure.descent(node), source]))


def _untrusted(node: Node) -> Html:
    about = [glossary.origin(node.state), node.state.source]
    return note(
        tag("b", "A source is not trusted: "),
        parts.memory_link(node.id, node.state.content, parts.LINE),
        f" ({shorten('; '.join(filter(None, about)), 160)}).",
        tone="warning",
    )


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
