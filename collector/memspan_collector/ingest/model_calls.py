"""Works out what a turn's foreign model calls were for, what was asked, and what they loaded."""

import re
from collections.abc import Iterator
from dataclasses import replace

from memspan._core import purposes
from memspan._core.inference.searches import question_among
from memspan.conventions import IN_PROMPT, Role
from memspan_collector.ingest import content, tool_exchanges
from memspan_collector.model import Operation

_LABELLED_QUESTION = re.compile(
    r"(?:^|\n)[\W_]{0,4}(?:user(?:'s)? )?(?:question|query|message|user|human|q)[*]*:[*]*\s*"
    r"(\S.*?)(?=\n\s*\n|\n[\W_]{0,4}(?:\w+ )?(?:answer|assistant|context|ai|a):|\s*\Z)",
    re.IGNORECASE | re.DOTALL,
)
# This many characters tell one memory from another, without searching for whole documents.
_PREFIX_LENGTH = 200


def in_order(calls: list[Operation]) -> list[Operation]:
    """Return copies of the calls, far enough apart for tools' operations to fit between them."""
    ordered: list[Operation] = []
    # Senders that round times to a millisecond may give two steps of a tool loop the same start.
    for call in sorted(calls, key=lambda op: (op.started, len(op.messages or ()), op.position)):
        earliest = ordered[-1].started if ordered else 0
        started = max(call.started, earliest + 2 * content.TOOL_ROOM)
        ordered.append(replace(call, started=started, ended=max(call.ended, started)))
    return ordered


def question(declared: str | None, calls: list[Operation], work: list[Operation]) -> str | None:
    """Return the user's words, without the template that the program put around them.

    `declared` is the input of the agent's run.
    """
    # The user's own message may ask for a summary, so instructions are the surer sign.
    main = [call for call in calls if not purposes.stated_in_instructions(_system(call))] or calls
    main = [call for call in main if _purpose(call, None) is None] or main
    # A later step of the agent may put a tool's result under the user's role.
    steps = (call for call in main if purposes.same_template(_system(call), _system(main[-1])))
    asked = declared or next(filter(None, map(_asked, [*steps, *calls])), None)
    if asked is None:
        return None
    is_template = holds_a_hit(asked, work)
    if declared and not is_template:
        return declared
    labelled = _LABELLED_QUESTION.findall(asked) if is_template else []
    # A search may use only a few words of the question, so a label is the better sign.
    return next(reversed(labelled), None) or (
        question_among(asked, (op.query for op in work if op.query)) or asked
    )


def holds_a_hit(text: str, work: list[Operation]) -> bool:
    hits = (hit.content for op in work for hit in op.having(Role.HIT))
    return any(isinstance(hit, str) and hit and hit[:_PREFIX_LENGTH] in text for hit in hits)


def number(calls: list[Operation], asked: str | None, first: int) -> None:
    """Number the calls from `first`, and set the purpose of each that does a side task."""
    for place, call in enumerate(calls):
        call.call = first + place
        call.purpose = _purpose(call, asked) if len(calls) > 1 else None


def answering(calls: list[Operation]) -> Operation | None:
    """Return the last call that replied with text, preferring any that did no side task."""
    replied = (call for call in reversed(calls) if call.output is not None)
    return min(replied, key=lambda call: call.purpose is not None, default=None)


def prompts(
    calls: list[Operation], work: list[Operation], asked: str | None
) -> Iterator[Operation]:
    """Yield each call's prompt, with how much of each earlier hit is in it."""
    if all(call.messages is None for call in calls):
        return
    call_ids = {call.span_id for call in calls}
    # A hit that only a tool's own span shows may be in the prompt in any form, or not at all.
    unsure = {
        hit.id
        for op in work
        if op.is_from_tool_call and op.parent_span_id not in call_ids
        for hit in op.mentions
    }
    for place, call in enumerate(calls):
        prompt = replace(call, messages=tool_exchanges.prompt_of(call), output=None)
        if place and _lacks_result(calls[place - 1], prompt):
            content.add_gap(prompt, content.NO_TOOL_RESULT)
        before = [op for op in work if not op.failed and _precedes(op, call)]
        hits, written = (
            [mention for op in before for mention in op.having(role)]
            for role in (Role.HIT, Role.WRITTEN)
        )
        checks = content.check_prompt(prompt, hits, written, asked)
        prompt.mentions = [c for c in checks if c.id not in unsure or c.presence in IN_PROMPT]
        # The prompt belongs to the moment at which it was sent.
        prompt.ended = max([call.started, *(op.ended + 1 for op in before)])
        yield prompt


def _precedes(op: Operation, call: Operation) -> bool:
    slack = 0 if op.is_from_tool_call else content.CLOCK_SLACK
    return op.ended <= min(call.started + slack, call.ended)


def _lacks_result(previous: Operation, prompt: Operation) -> bool:
    """Return whether the prompt goes on from a call that asked for a tool, without its result."""
    before, messages = tool_exchanges.prompt_of(previous) or [], prompt.messages or []
    return (
        _asks_for_tools(previous)
        and messages[: len(before)] == before
        and all(message.role != "tool" for message in messages[len(before) :])
    )


def _asks_for_tools(call: Operation) -> bool:
    return any(exchange.result is None for exchange in tool_exchanges.attached_to(call))


def _uses_tools(call: Operation) -> bool:
    last = (tool_exchanges.prompt_of(call) or [])[-1:]
    return _asks_for_tools(call) or any(message.role == "tool" for message in last)


def _purpose(call: Operation, question: str | None) -> str | None:
    if _uses_tools(call):
        return None
    stated = purposes.stated_in_instructions(_system(call))
    return stated or purposes.stated_in_message(_asked(call) or "", (question,))


def _system(call: Operation) -> str:
    return next((text for role, text in (call.messages or [])[:1] if role == "system"), "")


def _asked(call: Operation) -> str | None:
    return next((text for role, text in reversed(call.messages or ()) if role == "user"), None)
