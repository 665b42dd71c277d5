"""Recognises a problem or a memory in another run, whose ids, times and order differ."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memspan._text.normalize import normalize
from memspan_collector import formatting
from memspan_collector.history.history import History
from memspan_collector.history.memory import Memory, Version
from memspan_collector.rules.findings import Finding, Report
from memspan_collector.rules.rule import Severity

# What an app may write into a memory's text anew in each run. A date alone may be the fact itself.
_TIMESTAMP_OR_ID = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b|\b(?=\d*[a-f])[\da-f]{16,}\b",
    re.IGNORECASE,
)
_QUOTE_OR_NUMBERED = re.compile(r"“.*”|(?<!\S)[^\s\d]*\d\S*")


@dataclass(frozen=True)
class Signature:
    """Two problems are the same if they have the same rule and any key in common."""

    rule: str
    severity: Severity
    keys: Sequence[str]
    """Sorted hashes, so that a signature holds no text."""


class SignatureIndex:
    def __init__(self, signatures: Iterable[Signature]) -> None:
        self._by_key: dict[tuple[str, str], list[Signature]] = {}
        for signature in signatures:
            for key in signature.keys:
                self._by_key.setdefault((signature.rule, key), []).append(signature)

    def matches(self, signature: Signature) -> Iterator[Signature]:
        for key in signature.keys:
            yield from self._by_key.get((signature.rule, key), ())

    def covering(self, signature: Signature) -> Signature | None:
        """Return a match that is as severe: a problem that has become worse counts as new."""
        severe = (m for m in self.matches(signature) if m.severity.at_least(signature.severity))
        return next(severe, None)


def signatures(report: Report, history: History) -> dict[str, Signature]:
    """Return the signature of each of the report's problems, by `Finding.problem`."""
    history.fetch({id_ for finding in report.findings for id_ in finding.memories})
    found = {}
    for problem in report.problems:
        names = {name for finding in problem for name in _names(finding, history)}
        keys = sorted(hashlib.sha256(name.encode()).hexdigest()[:16] for name in names)
        found[problem[0].problem] = Signature(problem[0].rule, problem[0].severity, keys)
    return found


def stable_text(content: Any) -> str:
    """Return a text without its timestamps, random ids, case and punctuation."""
    text = formatting.text(content)
    return normalize(_TIMESTAMP_OR_ID.sub(" ", text)) or text


def _names(finding: Finding, history: History) -> Iterator[str]:
    if not finding.memories:
        yield finding.problem
        yield _QUOTE_OR_NUMBERED.sub("", finding.message)
        return
    memories = history.fetch(finding.memories)
    for name in (_fingerprint, _text):
        if finding.is_about_first_memory:
            yield from map(name, memories[0].versions)
        yield repr(sorted({name(m.versions[0]) if m.versions else _id(m) for m in memories}))


def _fingerprint(version: Version) -> str:
    """A fingerprint is the same with content capture on and off."""
    return version.fingerprint


def _text(version: Version) -> str:
    return version.fingerprint if version.content is None else stable_text(version.content)


def _id(memory: Memory) -> str:
    return _TIMESTAMP_OR_ID.sub("", memory.id)
