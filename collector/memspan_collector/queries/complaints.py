"""Runs `why` for a turn that was marked bad, on the fact that its feedback names."""

import re
from dataclasses import dataclass

from memspan_collector.diagnosis.stages import Diagnosis, Stage
from memspan_collector.history import claims
from memspan_collector.history.scene import Scene
from memspan_collector.queries.queries import Queries

# Words with which a user introduces a fact that the agent should have known.
_REMINDER = re.compile(
    r"\b(?:(?:I|we)(?:['’]ve| have| had)? (?:already |just )?(?:told (?:you|it)|said|mentioned)"
    r"(?: already| before| earlier)?|forgot|should (?:have )?(?:known?|remember(?:ed)?))"
    r"(?: that\b|[:,])?\s+(?=\S)",
    re.IGNORECASE,
)
_SENTENCES_TRIED = 3
_NOT_FOUND = (Stage.NEVER_STORED, Stage.UNKNOWN)


@dataclass(frozen=True)
class Complaint:
    expected: str
    from_note: bool
    """Whether `expected` was inferred from the feedback's note."""
    diagnosis: Diagnosis


def explain(scene: Scene, queries: Queries) -> Complaint | None:
    """Return None unless the turn was marked bad, and the feedback names a fact."""
    if scene.turn is None or scene.feedback is None or not scene.judged_bad:
        return None
    if expected := (scene.expected or "").strip():
        return Complaint(expected, False, queries.why_text_or_id(scene.turn.id, expected))
    for sentence in claims.sentences(scene.feedback.reason or "")[:_SENTENCES_TRIED]:
        reminder = _REMINDER.search(sentence)
        fact = sentence[reminder.end() :] if reminder else sentence
        # A note such as "wrong" or "too slow" names no fact, so finding none would prove nothing.
        if len(claims.claim(fact).stems) >= (1 if reminder else 2):
            diagnosis = queries.why(scene.turn.id, fact)
            if reminder or diagnosis.stage not in _NOT_FOUND:
                return Complaint(fact, True, diagnosis)
    return None
