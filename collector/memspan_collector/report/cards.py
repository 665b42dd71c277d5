"""Findings, diagnoses and memories' histories as HTML, for reports and notebooks."""

from collections.abc import Sequence

from memspan_collector.diagnosis.stages import Diagnosis
from memspan_collector.formatting import count
from memspan_collector.presentation import glossary
from memspan_collector.presentation.markup import Content, Html, aside, fold, pair, tag, text
from memspan_collector.report.redaction import Redaction
from memspan_collector.rules.findings import Finding

TEXT_SHOWN = 2_000
_CLUES_SHOWN = 12


def finding(found: Finding, redaction: Redaction, *rows: Content) -> Html:
    clues = [
        pair(glossary.EVIDENCE[clue.how], words(redaction.sentence(clue.text)))
        for clue in ([] if redaction.hides_evidence(found) else found.evidence[:_CLUES_SHOWN])
    ]
    rest = more(found.evidence, _CLUES_SHOWN, "piece")
    return tag(
        f"div.card.{found.severity}",
        tag(
            "div.title",
            tag("span.badge", found.severity.capitalize()),
            tag("b", glossary.rule(found.rule)),
            tag("code", found.rule),
        ),
        _message(redaction.sentence(found.message)),
        tag("div.pairs", pair("To fix it", found.advice), rows),
        fold("Evidence", tag("div.pairs", clues), rest) if clues else None,
    )


def diagnosis(result: Diagnosis, redaction: Redaction, *rows: Content) -> Html:
    title, next_step = glossary.stage_text(result)
    return tag(
        "div.card.diagnosis",
        tag("div.title", tag("span.badge", "Why"), tag("b", title), tag("code", result.stage)),
        _message(redaction.sentence(result.message)),
        tag("div.pairs", rows, pair("Next", f"{next_step}.")),
    )


def words(shown: str | None, limit: int = TEXT_SHOWN) -> Html:
    """Show what a `Redaction` returned."""
    return tag("span.aside", "(left out)") if shown is None else text(shown, limit)


def more(items: Sequence[object], shown: int, noun: str, plural: str | None = None) -> Content:
    if len(items) <= shown:
        return None
    return aside(
        f"{count(len(items) - shown, f'more {noun}', plural and f'more {plural}')} not shown."
    )


def _message(shown: str | None) -> Content:
    return shown and tag("p", text(shown, TEXT_SHOWN))
