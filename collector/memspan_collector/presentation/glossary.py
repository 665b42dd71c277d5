"""Labels, in words that a newcomer knows, for stages, rules, operations and statuses."""

from typing import Any, NamedTuple

from memspan.conventions import Kind
from memspan_collector import formatting
from memspan_collector.diagnosis.stages import Diagnosis, Stage
from memspan_collector.history.facts import Evidence
from memspan_collector.history.lineage import Root, Trust
from memspan_collector.history.memory import State
from memspan_collector.history.status import Standing, Status


class StageText(NamedTuple):
    title: str
    next_step: str


STAGES = {
    Stage.NEVER_STORED: StageText(
        "No stored memory says this", "Look at the step that extracts and stores facts"
    ),
    Stage.DROPPED_FROM_HISTORY: StageText(
        "It dropped out of the chat history",
        "Keep more history, or store such facts before it is shortened",
    ),
    Stage.WRITE_FAILED: StageText(
        "Storing it failed", "Retry failed writes, and wait for queued ones"
    ),
    Stage.STORED_LATER: StageText(
        "It was stored too late", "Finish the write before the next search"
    ),
    Stage.OTHER_SCOPE: StageText(
        "It belongs to another owner", "Write and search with the same owner or namespace"
    ),
    Stage.RETIRED: StageText("It had been retired", "See when and why in the memory's history"),
    Stage.NOT_RETRIEVED: StageText(
        "The search did not return it", "Look at the query, the filters and the number of hits"
    ),
    Stage.NOT_SELECTED: StageText("The app dropped it", "Look at the app's threshold and filters"),
    Stage.NOT_LOADED: StageText(
        "It was found, but left out of the prompt", "Look at the prompt's budget and template"
    ),
    Stage.TRUNCATED: StageText(
        "Only part of it reached the prompt", "Drop whole memories to fit the budget, or raise it"
    ),
    Stage.LOADED: StageText("It was in the prompt", "Look at the model and the rest of the prompt"),
    Stage.UNKNOWN: StageText("The recording cannot tell", "Look at what is not recorded"),
}
RULES = {
    "rule-failed": "A rule raised an error",
    "scope-leak": "Another user's memory was returned",
    "message-leak": "Another user's message was in the prompt",
    "crossed-users": "The turn searched as one user and saved as another",
    "unsafe-delete": "Another user's memories were deleted",
    "forgotten-returned": "A deleted memory came back",
    "retired-loaded": "A retired memory was put in the prompt",
    "stale-loaded": "An out-of-date memory was put in the prompt",
    "stale-summary": "A summary outlived a correction",
    "laundered-trust": "An outside claim passed for a trusted fact",
    "assistant-words": "The assistant's own words passed for a fact",
    "echo": "One source was counted several times",
    "conflict-loaded": "Contradicting memories were both in the prompt",
    "recall-failed": "The search failed, and the agent answered anyway",
    "not-in-prompt": "Memories never reached the prompt",
    "truncated": "A memory was cut short",
    "scope-mismatch": "The search looked under the wrong owner",
    "lost-write": "A write was lost",
    "lost-update": "A write from an outdated read undid a change",
    "unrelated-retired": "A new fact retired unrelated ones",
    "empty-search": "A search found nothing, though memories were stored",
    "embedder-changed": "The search used another embedding model",
    "late-recall": "The memories were fetched for an earlier question",
    "question-missing": "The prompt lacks the user's question",
    "prompt-cut": "The model's server cut the prompt",
    "repeated-passage": "One passage was loaded several times",
    "error-summary": "A summary is an error message",
    "secret-stored": "A secret was stored",
    "disputed-loaded": "A disputed memory was put in the prompt",
    "foreign-loaded": "An unconfirmed claim was put in the prompt",
    "aged-out": "Old working memory was put in the prompt",
    "weak-match": "A weak match was put in the prompt",
    "unearned-promotion": "A memory was promoted without the evidence",
    "recaptured": "The agent stored its own memory again",
    "lossy-summary": "A summary changed what its source said",
    "duplicate": "The same fact is stored twice",
    "score-order": "The search's scores look wrong",
    "telemetry-gap": "Part of the recording is missing",
    "low-value": "Filler was stored as a fact",
}
OPERATIONS = {
    Kind.TURN: "Whole turn",
    Kind.RETRIEVE: "Search",
    Kind.LOAD: "Load",
    Kind.PROMPT: "Prompt",
    Kind.STORE: "Store",
    Kind.UPDATE: "Update",
    Kind.SUPERSEDE: "Replace",
    Kind.SUMMARIZE: "Summarise",
    Kind.TRANSITION: "Set status",
    Kind.LINK: "Link",
    Kind.FORGET: "Forget",
    Kind.ANSWER: "Answer",
    Kind.GAP: "Not recorded",
}
EVIDENCE = {
    Evidence.OBSERVED: "Observed",
    Evidence.REPORTED: "Reported",
    Evidence.INFERRED: "Inferred",
}
TRUST = {Trust.TRUSTED: "trusted", Trust.FOREIGN: "not trusted", Trust.UNKNOWN: "trust unknown"}

_ORIGINS = {
    "user": "the user",
    "tool": "a tool",
    "model": "the model",
    "external": "outside",
    "agent": "another agent",
    "import": "an import",
}
_STATUSES = {
    "provisional": "Seen once, and not confirmed",
    "supported": "Confirmed by an independent source",
    "canonical": "Confirmed, stable and unopposed",
    "deprecated": "Replaced, and not meant for prompts",
    "quarantined": "Not trusted, and not meant for prompts",
    "expired": "Past its expiry, and not meant for prompts",
    "forgotten": "Deleted, and not meant for prompts",
}
_STANDINGS = {
    Standing.LIVE: "In use",
    Standing.DISPUTED: "In conflict with another memory",
    Standing.RETIRED: "Not meant for prompts",
    Standing.UNCLASSED: "The provider's own word",
}


def memory(content: Any, id_: str) -> str:
    """Return a memory's text, or a placeholder that says why there is none."""
    if content is None:
        return f"(text not captured; id {formatting.shorten(id_, 80)})"
    return formatting.label(content).strip() or "(empty)"


def rule(id_: str) -> str:
    return RULES.get(id_, id_)


def origin(of: State | Root) -> str:
    if (word := of.likely_origin) is None:
        return "origin unknown"
    return f"from {_ORIGINS.get(word, word)}" + (" (inferred)" if of.inference else "")


def status(of: Status | None) -> str:
    if of is None:
        return "The provider reports no status"
    return _STATUSES.get(of.word) or _STANDINGS[of.standing]


def duration(nanoseconds: float) -> str:
    for unit, size in (("h", 3.6e12), ("min", 6e10), ("s", 1e9), ("ms", 1e6)):
        if nanoseconds >= size:
            amount = nanoseconds / size
            return f"{amount:,.{1 if amount < 10 else 0}f} {unit}"
    return f"{nanoseconds / 1e3:.0f} µs"


def stage_text(diagnosis: Diagnosis) -> StageText:
    if not diagnosis.guess:
        return STAGES[diagnosis.stage]
    if diagnosis.stage is Stage.UNKNOWN:
        next_step = "If the closest memory is the one that you mean, ask with its id"
        return StageText("No memory surely says this", next_step)
    title, next_step = STAGES[diagnosis.stage]
    return StageText(f"{title} (a guess)", next_step)
