"""HTML for the pages. Every piece of users' text passes through `escape` here."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from memspan_collector import phrases, prose
from memspan_collector.analysis.findings import Finding
from memspan_collector.analysis.replay import Replay
from memspan_collector.analysis.scene import Fact
from memspan_collector.analysis.status import Status
from memspan_collector.model import Message
from memspan_viz.palette import BLUE, GREY, SEVERITY_COLOURS, look, tint

_TEXT_SHOWN = 600
_DIALOGUE_SHOWN = 4_000

STYLE = f"""<style>
[data-testid="stMainBlockContainer"] {{ padding: 4rem 2.5rem 3rem; }}
.st-key-turn-list button {{ padding: .3rem .5rem; min-height: 0; }}
.st-key-turn-list button, .st-key-turn-list button * {{
  justify-content: flex-start; text-align: left; }}
.st-key-turn-list p {{ font-size: .875rem; white-space: normal; }}
.st-key-lineage {{ overflow-x: auto; }}
.st-key-lineage div {{ max-width: none !important; }}
.st-key-lineage .annotation-text {{ fill-opacity: 1 !important; }}
.ms-text {{ white-space: pre-wrap; overflow-wrap: anywhere; }}
.ms-small {{ font-size: .82rem; opacity: .78; overflow-wrap: anywhere; font-weight: 400; }}
.ms-dialogue {{ display: grid; grid-template-columns: max-content 1fr; gap: .35rem 1.2rem;
  align-items: baseline; padding: .8rem 1rem; border-radius: .5rem;
  background: {tint(GREY, 0.1)}; }}
.ms-question {{ font-size: 1.2rem; font-weight: 600; }}
.ms-table {{ width: 100%; border-collapse: collapse; font-size: .95rem; }}
.ms-table th {{ font-size: .82rem; white-space: nowrap; }}
.ms-table th, .ms-table td {{ text-align: left; vertical-align: top; padding: .45rem .6rem;
  border-bottom: 1px solid {tint(GREY, 0.3)}; }}
.ms-table tr.ms-loaded {{ background: {tint(BLUE, 0.1)}; box-shadow: inset 3px 0 {BLUE}; }}
.ms-changes td {{ width: 50%; }}
.ms-badge {{ display: inline-block; padding: 0 .5rem; border: 1px solid; border-radius: 1rem;
  font-size: .85rem; white-space: nowrap; }}
.ms-note {{ padding: .4rem .8rem; margin-bottom: .4rem; border-left: 3px solid #d08a00;
  background: {tint("#d08a00", 0.12)}; }}
.ms-finding > .ms-text {{ font-weight: 600; }}
.ms-finding summary {{ font-size: .875rem; cursor: pointer; }}
.ms-message {{ font-family: monospace; font-size: .85rem; margin-bottom: .8rem; }}
</style>"""


def literal_markdown(text: str) -> str:
    """For widget labels, which are always read as Markdown.

    The word joiners stop what escaping does not: bare links, emoji codes and arrow ligatures.
    """
    return re.sub(r"[!-/:-@\[-`{-~]", lambda mark: f"\u2060\\{mark[0]}\u2060", text)


def paragraph(text: str) -> str:
    return _div("ms-text", text)


def small(lines: Iterable[str]) -> str:
    return "".join(_div("ms-small", line) for line in lines)


def notes(lines: Iterable[str]) -> str:
    return "".join(_div("ms-note ms-text", line) for line in lines)


def dialogue(replay: Replay) -> str:
    turn = replay.turn
    rows = [("Question", turn.input, "ms-question"), ("Answer", turn.output, "")]
    if replay.feedback is not None:
        rows.append(("Feedback", phrases.feedback(replay.feedback), ""))
    cells = "".join(
        small([label])
        + _div(
            f"ms-text {style}", "(not recorded)" if text is None else _cut(text, _DIALOGUE_SHOWN)
        )
        for label, text, style in rows
    )
    about = [turn.user and f"user {turn.user}", prose.local_time(turn.started), f"turn {turn.id}"]
    footer = "<div></div>" + small([" · ".join(filter(None, about))])
    return f'<div class="ms-dialogue">{cells}{footer}</div>'


def findings(found: Iterable[Finding]) -> str:
    cards = []
    for finding in found:
        colour = SEVERITY_COLOURS[finding.severity]
        turn = finding.turn.id if finding.turn else None
        evidence = small(phrases.clue(clue, turn) for clue in finding.evidence)
        cards.append(
            f'<div class="ms-note ms-finding" style="border-color:{colour};'
            f'background:{tint(colour, 0.12)}">{paragraph(finding.message)}'
            f"<details><summary>{finding.severity} · {escape(finding.rule)} · "
            f"{escape(finding.advice)}</summary>{evidence}</details></div>"
        )
    return "".join(cards)


def facts_table(facts: Sequence[Fact]) -> str:
    headers = ("Rank", "Score", "Memory", "Retrieved", "Loaded", "Status then", "Status now")
    return _table("ms-facts", headers, map(_fact_row, facts))


def changes_table(replay: Replay, limit: int) -> str:
    rows = (
        _row(
            paragraph(_cut(phrases.event_subject(event), _TEXT_SHOWN)) + small([event.memory]),
            paragraph(phrases.event(event, replay.history)),
        )
        for event in replay.changes[:limit]
    )
    return _table("ms-changes", ("Memory", "What happened"), rows)


def prompt(messages: Iterable[Message]) -> str:
    return "".join(
        small([f"Message {number} · {role}"]) + _div("ms-text ms-message", text)
        for number, (role, text) in enumerate(messages, 1)
    )


def _fact_row(fact: Fact) -> str:
    use, hit = fact.use, fact.use.hit
    loaded = escape(phrases.loaded(use))
    return _row(
        "" if hit is None or hit.rank is None else str(hit.rank),
        "" if hit is None or hit.score is None else f"{hit.score:.3g}",
        paragraph(_cut(prose.text(fact.content), _TEXT_SHOWN))
        + small([fact.id, *phrases.remarks(fact)]),
        phrases.yes_no(use.retrieved),
        (f"<b>{loaded}</b>" if use.loaded else loaded) + small([phrases.how_known(use)]),
        _badge(fact.status),
        _badge(fact.status_now),
        css_class="ms-loaded" if use.loaded else "",
    )


def _badge(status: Status | None) -> str:
    if status is None:
        return small([phrases.NO_STATUS])
    colour, glyph = look(status)
    style = f"border-color:{colour};background:{tint(colour, 0.16)}"
    word = escape(prose.shorten(status, 30))
    return f'<span class="ms-badge" style="{style}">{glyph} {word}</span>'


def _table(css_class: str, headers: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th>{header}</th>" for header in headers)
    return (
        f'<table class="ms-table {css_class}"><thead><tr>{head}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table>"
    )


def _row(*cells: str, css_class: str = "") -> str:
    return f'<tr class="{css_class}">{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'


def _div(css_class: str, text: str) -> str:
    return f'<div class="{css_class}" dir="auto">{escape(text)}</div>'


def _cut(text: str, limit: int) -> str:
    more = len(text) - limit
    return text if more <= 0 else f"{text[:limit]}… ({prose.count(more, 'more character')})"
