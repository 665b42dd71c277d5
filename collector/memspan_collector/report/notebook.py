"""The results of `Project`, each with a `_repr_html_` by which a notebook shows it."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from memspan_collector.diagnosis import stages
from memspan_collector.formatting import count, local_time, short_id, shorten
from memspan_collector.model import TurnSummary
from memspan_collector.presentation import glossary, messages
from memspan_collector.presentation.markup import (
    aside,
    dotted,
    heading,
    note,
    pair,
    row,
    table,
    tag,
)
from memspan_collector.queries import story
from memspan_collector.report import cards, page
from memspan_collector.report.redaction import Redaction
from memspan_collector.report.turn import TurnReport
from memspan_collector.rules import findings

Result = TypeVar("Result")
_ROWS_SHOWN, _LINE = 30, 200


def displayable(result: Any, kind: type[Result], **more: Any) -> Result:
    """Return a result as an instance of its subclass in this module."""
    return kind(**{each.name: getattr(result, each.name) for each in fields(result)}, **more)


@dataclass(eq=False)
class Replay(findings.Replay):
    report: Callable[[], TurnReport] = field(repr=False)

    def _repr_html_(self) -> str:
        return self.report().fragment


class Diagnosis(stages.Diagnosis):
    def _repr_html_(self) -> str:
        return page.fragment(cards.diagnosis(self, Redaction()))


class Report(findings.Report):
    def _repr_html_(self) -> str:
        problems = self.problems
        title = f"{count(len(problems), 'problem')} in {count(self.turns, 'turn')}"
        about = f"Under the {self.policy} policy."
        if self.unseen and not problems:
            title, about = messages.unseen(self.unseen)
        return page.fragment(
            heading(title, about, level=1),
            (
                cards.finding(problem[0], Redaction(), pair("Seen in", _places(problem)))
                for problem in problems[:_ROWS_SHOWN]
            ),
            cards.more(problems, _ROWS_SHOWN, "problem"),
            (note(limit, tone="warning") for limit in self.limits),
        )


class Story(story.Story):
    def _repr_html_(self) -> str:
        facts = (
            pair("Status", self.status or messages.NO_STATUS),
            pair("Earned", f"{self.earned.status}: {self.earned.reason}"),
            pair("Origin", dotted(glossary.origin(self.state), glossary.TRUST[self.trust])),
            pair("Loaded in", count(len(self.loaded_in), "turn")),
        )
        events = (
            row(
                cards.words(messages.event(event, self.history)),
                cards.words(messages.event_subject(event), _LINE) if event.version else None,
                aside(local_time(event.operation.ended)),
            )
            for event in self.events[-_ROWS_SHOWN:]
        )
        title = shorten(glossary.memory(self.state.content, self.id), _LINE)
        return page.fragment(
            heading(title, f"id {self.id}", level=1),
            tag("div.dialogue.pairs", facts),
            cards.more(self.events, _ROWS_SHOWN, "earlier change"),
            table("events", ["What happened", "Text", "When"], events),
        )


class Turns(list[TurnSummary]):
    def _repr_html_(self) -> str:
        rows = (
            row(
                [tag("code", short_id(turn.id)), aside(dotted(*messages.session_and_user(turn)))],
                *(shorten(text or "(not captured)", _LINE) for text in (turn.input, turn.output)),
            )
            for turn in self[-_ROWS_SHOWN:]
        )
        earlier = cards.more(self, _ROWS_SHOWN, "earlier turn")
        return page.fragment(earlier, table("turns", ["Turn", "Question", "Answer"], rows))


def _places(problem: list[findings.Finding]) -> str:
    turn = problem[0].turn
    first = "Background work, outside any turn"
    if turn is not None:
        first = f"Turn {short_id(turn.id)}: {shorten(turn.input or '', _LINE)}"
    return first + f" (and {count(len(problem) - 1, 'more time')})" * (len(problem) > 1)
