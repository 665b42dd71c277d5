"""Checks a turn against one expectation. What was not observed is unknown, and never passes."""

from collections.abc import Sequence

from memspan._text.json_fields import leaves
from memspan._text.normalize import contains
from memspan.conventions import Kind, Presence
from memspan.testing.contract import Check, CheckResult, Expectation
from memspan_collector import formatting
from memspan_collector.history import tool_use
from memspan_collector.history.chat_history import is_fully_recorded
from memspan_collector.history.facts import Fact, how_known
from memspan_collector.model_client import Reply
from memspan_collector.rules.findings import Replay
from memspan_collector.rules.rule import Severity

_UNSEEN_MEMORY = "no search or load is on record. Is the memory provider instrumented?"
_UNSEEN_PROMPT = "no prompt or load is on record. Call turn.prompt() or turn.load()."
_CALL_SHOWN = 120
_INCOMPLETE = "the turn has not ended, or some of its spans are missing."

# Whether the expectation holds (None if unknown), and the reason if it does not.
_CheckResult = tuple[bool | None, str]
_MET: _CheckResult = (True, "")


def judge(expectation: Expectation, replay: Replay) -> CheckResult:
    """Check the expectation. `replay` must have the findings of the expectation's policy."""
    passed, why = _CHECKS[expectation.check](expectation, replay)
    wanted = f"Expected {in_words(expectation)}"
    return CheckResult(passed, f"{wanted}." if passed else f"{wanted}, but {why}")


def in_words(expectation: Expectation) -> str:
    if expectation.check is Check.NO_FINDINGS:
        policy = f" under the {expectation.policy} policy" if expectation.policy else ""
        but = f", other than {', '.join(expectation.ignore)}" if expectation.ignore else ""
        return f"no findings{policy}{but}"
    text = expectation.text and formatting.quote(expectation.text)
    if expectation.check is Check.ANSWER:
        return f"the answer to hold {text}"
    if expectation.check is Check.TOOL_CALL:
        return f"a tool call to hold {text}"
    key = expectation.key and f"the key {expectation.key}"
    verb = {Check.RETRIEVED: "to be retrieved", Check.LOADED: "to be loaded"}
    subject = " with ".join(filter(None, [text or "a memory", key]))
    return f"{subject} {verb.get(expectation.check, 'not to be loaded')}"


def holds(content: object, text: str) -> bool:
    return contains("\n".join(str(value) for _, value in leaves(content)), text)


def _retrieved(expectation: Expectation, replay: Replay) -> _CheckResult:
    if any(fact.retrieved for fact in _matching(expectation, replay)):
        return _MET
    searches = replay.of_kind(Kind.RETRIEVE)
    if not searches:
        return None, "no search is on record. Is the memory provider instrumented?"
    hits = [fact for fact in replay.facts if fact.retrieved]
    if doubt := _doubt(expectation, hits, replay):
        return None, doubt
    if failed := next((search for search in searches if search.failed), None):
        return False, f"a search failed ({failed.failure})."
    return False, "no search returned it."


def _loaded(expectation: Expectation, replay: Replay) -> _CheckResult:
    facts = _matching(expectation, replay)
    if any(fact.loaded and fact.presence is not Presence.PARTIAL for fact in facts):
        return _MET
    if unknown := _unknown_load(facts):
        return None, unknown
    if cut := next((fact for fact in facts if fact.loaded), None):
        return False, f"only part of {cut.name} reached the prompt."
    if doubt := _doubt_about_loads(expectation, replay):
        return None, doubt
    if not facts:
        return False, "no such memory was retrieved or loaded."
    return False, f"it was left out: {how_known(facts[0])}."


def _not_loaded(expectation: Expectation, replay: Replay) -> _CheckResult:
    facts = _matching(expectation, replay)
    if loaded := next((fact for fact in facts if fact.loaded), None):
        name = "it" if loaded.content == expectation.text else loaded.name
        return False, f"{name} was: {how_known(loaded)}."
    doubt = (
        _unknown_load(facts)
        or _doubt_about_loads(expectation, replay)
        or _unrecorded_source(expectation, replay)
    )
    return (None, doubt) if doubt else _MET


def _no_findings(expectation: Expectation, replay: Replay) -> _CheckResult:
    serious = [
        f"{finding.rule}: {finding.message}"
        for finding in replay.findings
        if finding.severity is not Severity.INFO and finding.rule not in expectation.ignore
    ]
    if serious:
        return False, "the rules found " + "\nand ".join(serious)
    if not replay.whole:
        return None, _INCOMPLETE
    if not (replay.of_kind(Kind.RETRIEVE, Kind.LOAD, Kind.STORE) or replay.changes):
        return None, _UNSEEN_MEMORY
    if textless := next((fact for fact in replay.loaded if fact.content is None), None):
        return None, f"the text of {textless.id} is not on record, so some rules could not run."
    unknown = _unknown_load(replay.facts)
    return (None, unknown) if unknown else _MET


def _answer(expectation: Expectation, replay: Replay) -> _CheckResult:
    reply = Reply(replay.turn.output or "", tuple(tool_use.closing_calls(replay)))
    if not (answer := str(reply)) and replay.turn.output is None:
        return None, "no answer is on record. Call turn.answer()."
    if contains(answer, expectation.text or ""):
        return _MET
    return False, f"it was {formatting.quote(answer)}"


def _tool_call(expectation: Expectation, replay: Replay) -> _CheckResult:
    calls = list(map(str, tool_use.all_calls(replay)))
    if any(contains(call, expectation.text or "") for call in calls):
        return _MET
    prompts = replay.main_prompts
    if not replay.whole:
        return None, _INCOMPLETE
    is_observed = any(op.call is not None or op.tool_choice for op in replay.operations)
    if not (prompts and is_observed and all(map(is_fully_recorded, prompts))):
        return None, "the turn's model calls are not on record in full."
    called = formatting.listing([formatting.shorten(call, _CALL_SHOWN) for call in calls])
    return False, f"the model called {called or 'no tool'}."


def _matching(expectation: Expectation, replay: Replay) -> list[Fact]:
    return [
        fact
        for fact in replay.facts
        if expectation.key in (None, fact.then.key)
        and (expectation.text is None or holds(fact.content, expectation.text))
    ]


def _unknown_load(facts: Sequence[Fact]) -> str | None:
    for fact in facts:
        if fact.loaded is None:
            return f"whether {fact.name} was loaded is not known: {how_known(fact)}."
    return None


def _doubt(expectation: Expectation, facts: Sequence[Fact], replay: Replay) -> str | None:
    """Return why finding no match among these facts may not prove that there is none."""
    if not replay.whole:
        return _INCOMPLETE
    if expectation.key is not None:
        keys = {memory.state.key for memory in replay.history.memories.values()}
        if expectation.key not in keys:
            return "no recorded memory has that key. Does the provider report keys?"
    for fact in facts if expectation.text is not None else ():
        if fact.content is None or (fact.version and fact.version.trimmed):
            return f"the text of {fact.id} is not on record in full."
    return None


def _doubt_about_loads(expectation: Expectation, replay: Replay) -> str | None:
    if not replay.of_kind(Kind.RETRIEVE, Kind.LOAD):
        return _UNSEEN_MEMORY
    if not replay.of_kind(Kind.PROMPT, Kind.LOAD):
        return _UNSEEN_PROMPT
    maybe_loaded = [fact for fact in replay.facts if fact.loaded is not False]
    if doubt := _doubt(expectation, maybe_loaded, replay):
        return doubt
    if expectation.text is None or _matching(expectation, replay):
        return None
    if _another_explains(expectation.text, replay):
        return None
    if unrecorded := _unrecorded_source(expectation, replay):
        return unrecorded
    prompts = replay.of_kind(Kind.PROMPT)
    if not replay.of_kind(Kind.LOAD) and any(op.gaps or op.trimmed for op in prompts):
        return "part of the prompt is not on record."
    return None


def _unrecorded_source(expectation: Expectation, replay: Replay) -> str | None:
    """Return a doubt if the prompt has the text, perhaps from a reworded or unrecorded memory."""
    if expectation.text is None or _another_explains(expectation.text, replay):
        return None
    if any(contains(text, expectation.text) for text in _app_written_texts(replay)):
        return "those words are in the prompt, from something that was not recorded."
    return None


def _another_explains(text: str, replay: Replay) -> bool:
    """Return whether a loaded memory, which has another key, contains the text."""
    return any(holds(fact.content, text) for fact in replay.loaded)


def _app_written_texts(replay: Replay) -> list[str]:
    """Return the prompts' texts, without the question and the chat history."""
    texts = []
    for messages in (op.messages or [] for op in replay.of_kind(Kind.PROMPT)):
        asked = [text for role, text in messages if role == "user"][-1:]
        texts += [text for role, text in messages if role not in ("user", "assistant")]
        texts += [text.replace(replay.question or "", "") for text in asked]
    return texts


_CHECKS = {
    Check.RETRIEVED: _retrieved,
    Check.LOADED: _loaded,
    Check.NOT_LOADED: _not_loaded,
    Check.NO_FINDINGS: _no_findings,
    Check.ANSWER: _answer,
    Check.TOOL_CALL: _tool_call,
}
