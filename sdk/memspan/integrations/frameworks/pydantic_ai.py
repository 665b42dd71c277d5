"""Pydantic AI: each run of an `Agent` as a turn."""

import inspect
import re
from typing import Any

from memspan._guard import Guard
from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.patching import Function, PatchTarget
from memspan._instrument.paths import field
from memspan._instrument.run_fields import first_id, output_text, plain_text, unhashed
from memspan._instrument.runs import Run, RunInput

# A run that names no conversation gets a UUID 7, which later runs inherit from its messages.
_GENERATED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


def _run_input(given: dict[str, Any]) -> RunInput:
    agent, conversation = given["self"], given.get("conversation")
    history = field(conversation, "messages") or given.get("message_history") or ()
    holders = (given.get("deps"), given.get("metadata"))
    settings = (given.get("model_settings"), agent.model_settings)
    prompt, results = given.get("user_prompt"), given.get("deferred_tool_results")
    resumes = [] if prompt or results is None else [*results.approvals, *results.calls]
    return RunInput(
        _text(prompt) or _last_question(history),
        _conversation_id(given.get("conversation_id"), conversation, *history[-1:])
        or first_id("session_id", *holders),
        first_id("user_id", given, *holders) or unhashed(first_id("openai_user", *settings)),
        _instructions(agent, given.get("instructions")),
        resumes,
    )


def _text(prompt: Any) -> str | None:
    """Return the text of a string, or of a list of strings, text objects and media."""
    parts = prompt if isinstance(prompt, list | tuple) else [prompt]
    texts = (plain_text(part) or plain_text(field(part, "content")) for part in parts)
    return "\n".join(filter(None, texts)) or None


def _last_question(history: Any) -> str | None:
    parts = (part for message in reversed(history) for part in reversed(message.parts))
    return next((_text(part.content) for part in parts if part.part_kind == "user-prompt"), None)


def _conversation_id(named: object, *earlier: object) -> object:
    if named is not None:
        return None if named == "new" else named
    inherited = first_id("conversation_id", *earlier)
    return None if _GENERATED_ID.fullmatch(str(inherited)) else inherited


def _instructions(agent: Any, for_this_run: object) -> str | None:
    own = [field(each, "instruction") or each for each in field(agent, "_instructions") or ()]
    texts = (*(field(agent, "_system_prompts") or ()), *own, for_this_run)
    return next(filter(None, map(plain_text, texts)), None)


def _pending(run: Any) -> list[object]:
    output = field(run.result, "output")
    if type(output).__name__ != "DeferredToolRequests":
        return []
    return [call.tool_call_id for call in (*output.approvals, *output.calls)]


def _answer(run: Any) -> str | None:
    return None if _pending(run) else output_text(field(run.result, "output"))


_RUN = Run("a Pydantic AI run", _run_input, _answer, pending=_pending, is_context_manager=True)


class _Iter:
    """Names the agent first: `iter` takes the name from its caller's frame, which is now ours."""

    def replacement(self, original: Function, target: PatchTarget) -> Function:
        run = _RUN.replacement(original, target)

        def iterate(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
            with Guard("name a Pydantic AI agent"):
                # In releases without `_infer_name_from_generator`, `iter` does not name an agent
                # after the variable that holds it, so neither does memspan.
                infers = hasattr(agent, "_infer_name_from_generator")
                if infers and kwargs.get("infer_name", True) and agent.name is None:
                    agent._infer_name(inspect.currentframe())
            return run(agent, *args, **{**kwargs, "infer_name": False})

        return iterate


ADAPTER = Adapter(
    "pydantic-ai",
    # Every other way to run an agent calls `iter`.
    [Target("pydantic_ai.agent", "Agent", {"iter": _Iter()})],
    package="pydantic-ai-slim",
    versions=("1.39", "3"),
    sees="each run as a turn, with its conversation and user",
    misses="realtime sessions",
)
