"""Chooses the pairs of memories that are worth a judge's calls, and stores its verdicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from memspan_collector.history.scene import Scene
from memspan_collector.history.status import is_retired
from memspan_collector.model import TextPair
from memspan_collector.progress import Progress
from memspan_collector.rules.judge import PAIRS_PER_CALL, Judge
from memspan_collector.store.interface import Store

Questions = Mapping[TextPair, tuple[Any, Any]]
"""The older and the newer content of each pair."""


def questions(scenes: Iterable[Scene]) -> Questions:
    """Pair each loaded memory with its leads, as of the first of these scenes that loaded it."""
    found: dict[TextPair, tuple[Any, Any]] = {}
    searched: set[tuple[str, str]] = set()
    for fact in (fact for scene in scenes for fact in scene.relied_on):
        old = fact.then.version
        if old is None or is_retired(fact.status) or (fact.id, old.fingerprint) in searched:
            continue
        searched.add((fact.id, old.fingerprint))
        for new in (lead.version for lead in fact.leads):
            found[TextPair(old.fingerprint, new.fingerprint)] = old.content, new.content
    return found


def ask(judge: Judge, pairs: Questions, store: Store, max_calls: int, progress: Progress) -> int:
    """Store verdicts on the pairs that have none from this model; return how many are left."""
    known = store.verdicts(judge.model)
    waiting = [pair for pair in pairs if pair not in known]
    # A batch may go unanswered, so a run that has only one call spends it on one pair.
    done, size = 0, PAIRS_PER_CALL if max_calls > 1 else 1
    for _ in range(max_calls):
        if not (batch := waiting[done : done + size]):
            break
        progress("Asking the judge", done, len(waiting))
        verdicts = judge.which_correct([pairs[pair] for pair in batch])
        if verdicts is None:
            size = 1  # a small model may not keep to the numbered form
            continue
        for pair, verdict in zip(batch, verdicts, strict=True):
            store.add_verdict(pair, judge.model, verdict)
        done += len(batch)
    if waiting:
        progress("Asking the judge", len(waiting), len(waiting))
    return len(waiting) - done
