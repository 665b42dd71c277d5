"""Badges, links, cards and pagers for turns, memories and findings."""

from collections.abc import Sequence
from typing import Any

from memspan_collector.formatting import count, local_time, shorten
from memspan_collector.history.facts import Fact
from memspan_collector.history.selection import Slice
from memspan_collector.history.status import Status
from memspan_collector.model import TurnSummary
from memspan_collector.presentation import glossary, messages
from memspan_collector.queries.findings import Suspect
from memspan_collector.queries.queries import BEST_MATCHES, Queries
from memspan_collector.rules.findings import Finding, Problem
from memspan_collector.rules.rule import Severity
from memspan_viz import address
from memspan_viz.components import palette
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    dotted,
    fold,
    join,
    link,
    pair,
    tag,
    text,
)

TEXT_SHOWN = 400
LINE = 160
_LONG_BADGE = 15
_CLUES_SHOWN = 12
_MEMORIES_LINKED = 4


def badge(look: palette.Look, words: str, title: str | None = None) -> Html:
    return tag(
        "span.badge.long" if len(words) > _LONG_BADGE else "span.badge",
        glyph(look),
        words,
        style=tone(look),
        title=title,
    )


def glyph(look: palette.Look) -> Html:
    return tag("span.glyph", look.glyph, style=tone(look), aria_hidden="true")


def tone(look: palette.Look) -> str:
    return f"--tone:{look.colour}"


def status(of: Status | None) -> Html:
    if of is None:
        return tag("span.aside", messages.NO_STATUS)
    return badge(palette.look(of), shorten(of, 40), glossary.status(of))


def severity(level: Severity | None) -> Html:
    return badge(palette.SEVERITIES[level], "Unexplained" if level is None else level.capitalize())


def loaded(use: Fact) -> Html:
    return badge(palette.LOADED[use.loaded], messages.loaded(use))


def sentence(words: str) -> str:
    """Give words a capital and a full stop, unless they begin with code."""
    is_code = "(" in words.partition(" ")[0]
    return words if is_code else f"{words[:1].upper()}{words[1:].removesuffix('.')}."


def session(name: str | None) -> str:
    return shorten(name, 120) if name else "(no session named)"


def question(turn: TurnSummary, limit: int = LINE) -> str:
    return shorten(turn.input or "", limit) or "(question not captured)"


def memory_link(id_: str, value: Any, limit: int = TEXT_SHOWN, /, **kept: str | None) -> Html:
    href = address.to(memory=id_, **kept)
    return link(href, text(glossary.memory(value, id_), limit), style="memory")


def chip(id_: str, queries: Queries) -> Html:
    words = shorten(glossary.memory(queries.content(id_), id_), 100)
    return tag("span.chip", link(address.to(memory=id_), tag("bdi", words)))


def turn_link(turn: TurnSummary, queries: Queries, limit: int = LINE) -> Html:
    label = f"Turn {queries.turns.number(turn):,}: ", tag("bdi", question(turn, limit))
    return link(address.to(turn=turn.id), label)


def _turn_details(turn: TurnSummary, queries: Queries) -> Html:
    return dotted(
        session(turn.session),
        f"turn {queries.turns.number(turn):,}",
        turn.user and f"user {shorten(turn.user, 60)}",
        local_time(turn.started),
        turn.inferred and "inferred turn",
    )


def reason(suspect: Suspect) -> tuple[str, str | None]:
    """Return why a turn is suspect, as a title and a sentence."""
    if suspect.findings:
        return glossary.rule(suspect.findings[0].rule), suspect.findings[0].message
    if suspect.error:
        return "The turn ended in an error", suspect.error
    return "Marked as a bad answer; no rule explains it", suspect.complaint


def turn_card(
    turn: TurnSummary, queries: Queries, suspect: Suspect | None, *extra: Content
) -> Html:
    """Return a card that is a link to the turn."""
    answer = None if turn.output is None else shorten(turn.output, LINE)
    said = tag(
        "div",
        tag("div.card-title", tag("bdi", question(turn))),
        tag("div", tag("span.aside", "Answer: "), tag("bdi", answer or "(not captured)")),
        aside(_turn_details(turn, queries)),
    )
    verdict = None
    if suspect is not None:
        title, sentence = reason(suspect)
        others = len(suspect.findings) - 1
        verdict = join(
            tag("div.verdict-line", severity(suspect.severity), tag("b", title)),
            sentence and tag("div", shorten(sentence, 320)),
            aside(f"and {count(others, 'more finding')}") if others > 0 else None,
        )
    right = tag("div", verdict, *extra) if verdict or any(extra) else None
    style = tone(palette.SEVERITIES[suspect.severity]) if suspect else None
    return tag("a.card.turn-card", said, right, href=address.to(turn=turn.id), style=style)


def card(
    title: Content, message: str, rows: Content, *below: Content, colour: str, style: str = ""
) -> Html:
    """Return a card for a finding or a diagnosis. `rows` are pairs of a label and a value."""
    return tag(
        f"div.card.finding.{style}",
        tag("div.verdict-line", title),
        tag("div.message", text(message, 1_200)),
        tag("div.pairs", rows),
        *below,
        style=f"--tone:{colour}",
    )


def finding(found: Finding, queries: Queries, *extra: Content) -> Html:
    title = severity(found.severity), tag("b", glossary.rule(found.rule))
    rows = pair("To fix it", found.advice), look_at(found.memories, queries), extra
    colour = palette.SEVERITIES[found.severity].colour
    return card(title, found.message, rows, _evidence(found, queries), colour=colour)


def look_at(ids: Sequence[str], queries: Queries) -> Content:
    """Return the row of a card that links to its first few memories."""
    more = len(ids) - _MEMORIES_LINKED
    chips = [chip(id_, queries) for id_ in ids[:_MEMORIES_LINKED]]
    return pair("Look at", chips, f"and {more:,} more" if more > 0 else None) if ids else None


def prefetch(problems: Sequence[Problem], queries: Queries) -> None:
    """Read the turns and memories that the problems' cards name, in a few queries for them all."""
    queries.turns.prefetch_numbers(turn for each in problems for turn in each.turns.items)
    queries.prefetch_memories(
        id_ for each in problems for id_ in each.worst.memories[:_MEMORIES_LINKED]
    )


def problem(shown: Problem, queries: Queries, *extra: Content) -> Html:
    return finding(shown.worst, queries, _affected(shown, queries), *extra)


def _affected(shown: Problem, queries: Queries) -> Content:
    """Return the row of a finding's card that lists the turns with the problem."""
    lines = [
        tag("div", turn_link(turn, queries, 100), tag("span.aside", " in ", session(turn.session)))
        for turn in shown.turns.items
    ]
    if shown.turns.folded:
        lines.append(aside(f"and {count(shown.turns.folded, 'more turn')}"))
    if shown.in_background:
        lines.append(tag("div", "Background work, outside any turn"))
    return pair("Seen in", lines)


def _evidence(found: Finding, queries: Queries) -> Html:
    clues = []
    for clue in found.evidence[:_CLUES_SHOWN]:
        elsewhere = clue.turn and clue.turn != (found.turn and found.turn.id)
        where = (
            [", in ", turn_link(queries.turn(clue.turn or ""), queries, 60)] if elsewhere else None
        )
        clues.append(pair(glossary.EVIDENCE[clue.how], text(clue.text, 600), where))
    if (more := len(found.evidence) - len(clues)) > 0:
        clues.append(pair(None, aside(f"and {more:,} more")))
    return fold("Evidence", tag("div.pairs", clues, aside("Rule"), tag("code", found.rule)))


def health_link(label: str = "See what is missing") -> Html:
    return link(address.to(page="health"), label)


def matches(total: int, *noun: str) -> str:
    """Count search results. A search scores only its best candidates, so there may be more."""
    counted = count(total, *noun)
    return f"The best {counted}" if total >= BEST_MATCHES else counted


def pager(shown: Slice[Any], size: int, noun: str, name: str = "start") -> Html:
    """Say which page of a list is shown, with links that set the URL parameter `name`."""
    if not shown.folded:
        return join()
    last = (shown.total - 1) // size * size
    return tag(
        "div.pager",
        tag(
            "span",
            f"{noun} {shown.start + 1:,}{f' to {shown.end:,}' * (size > 1)} of {shown.total:,}",
        ),
        (
            link(address.here(**{name: start}), label, style="button")
            if exists
            else tag("span.button.disabled", label)
            for label, start, exists in (
                ("First", 0, shown.start > 0),
                ("Previous", max(shown.start - size, 0), shown.start > 0),
                ("Next", shown.end, shown.end < shown.total),
                ("Last", last, shown.end < shown.total),
            )
        ),
    )


def folded(number: int, noun: str, plural: str | None = None, where: Content = None) -> Html:
    if number <= 0:
        return join()
    counted = count(number, f"more {noun}", plural and f"more {plural}")
    return aside(f"{counted} not shown. ", where)
