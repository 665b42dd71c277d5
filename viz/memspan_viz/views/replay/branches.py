"""Links from a turn to its what-if branches."""

from memspan_collector.history.facts import Fact
from memspan_collector.rules.findings import Finding, Replay
from memspan_collector.whatif import repairs
from memspan_collector.whatif.branch_store import BranchStore
from memspan_collector.whatif.edits import Action, Edit, in_words
from memspan_viz import address
from memspan_viz.components import branch_url
from memspan_viz.components.markup import Content, Html, aside, link, note, put, tag
from memspan_viz.context import Context

_SAVED_SHOWN = 20


def show(replay: Replay, context: Context) -> None:
    turn = replay.turn.id
    saved, problems = BranchStore(context.dataset.folder).of_turn(turn)
    chips = [
        tag("span.chip", link(address.to(turn=turn, branch=b.name, at=b.call), tag("bdi", b.name)))
        for b in saved[:_SAVED_SHOWN]
    ]
    start = branch_url.link_to(
        turn, [], "Try other changes, or find which memory decided the answer"
    )
    put(
        tag(
            "div.stack",
            tag("div", start),
            tag("div", tag("span.aside", "Saved branches: "), chips) if chips else None,
            (note(problem, tone="warning") for problem in problems[:_SAVED_SHOWN]),
        )
    )


def repair_row(found: Finding, replay: Replay) -> Content:
    """Return the row of a finding's card that links to its suggested repairs."""
    names = {fact.id: fact.name for fact in replay.facts}

    def named(id_: str) -> str:
        return names.get(id_) or replay.history.memory(id_).named(replay.last)

    links = [
        tag("div", branch_url.link_to(replay.turn.id, edits, in_words(edits, named)))
        for edits in repairs.for_finding(found, replay)
    ]
    return [aside("Try it"), tag("div", links)] if links else None


def row_link(fact: Fact, replay: Replay) -> Html:
    action, words = (Action.ADD, "with") if fact.loaded is False else (Action.DROP, "without")
    return aside(branch_url.link_to(replay.turn.id, [Edit(action, fact.id)], f"Try {words} this"))
