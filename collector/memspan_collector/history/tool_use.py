"""The tools that a turn offered its model, and the calls that the model made to them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from memspan._text import tool_definitions
from memspan.conventions import Kind
from memspan_collector.history.scene import Scene
from memspan_collector.model import Message, Operation, ToolCall

RESULT_ROLES = ("tool", "function")
OTHER_FIELDS = "other fields"
"""The role of the message that holds the rest of a whole request given to `turn.prompt()`."""
_JSON_LINE = re.compile(r'^\[?\{"', re.MULTILINE)
_ARGUMENTS = ("arguments", "args", "input")


class Offer(NamedTuple):
    choice: str
    """The value of `memspan.tool_choice`."""
    json: str | None
    """The definitions as recorded, or None if they were not."""

    @property
    def definitions(self) -> list[dict[str, Any]] | None:
        """None unless they are on record in full."""
        return tool_definitions.definitions(_parsed(self.json)) or None


class Step(NamedTuple):
    """One message of a prompt, or a reply that called tools together with their results."""

    role: str
    text: str
    calls: Sequence[ToolCall] = ()
    results: Sequence[str] = ()
    """One for each call, in the same order."""


def offers(scene: Scene) -> dict[str, Offer]:
    """Return the tools of each prompt that had any, by its span."""
    found, recorded = {}, None
    declared: list[Operation] = []
    for op in scene.of_kind(Kind.PROMPT, Kind.TURN):
        if op.tool_choice or op.tools:
            recorded = op.tools or recorded
            # A prompt that the program declared was recorded before its tools were seen.
            for prompt in [op] if op.kind is Kind.PROMPT else declared:
                found[prompt.span] = Offer(op.tool_choice or "auto", recorded)
        elif op.kind is Kind.PROMPT and op.call is None:
            declared.append(op)
            if offer := _declared_offer(op.messages or []):
                found[op.span] = offer
    return found


def closing_calls(scene: Scene) -> list[ToolCall]:
    """Return the tool calls in the turn's last reply, to which the model got no result."""
    ends = scene.of_kind(Kind.TURN)
    return _calls_in(_parsed(ends[-1].tool_calls)) if ends else []


def calls_replying_to(scene: Scene, prompt: Operation) -> list[ToolCall]:
    """Return the tool calls in the reply to a prompt, as the turn's later prompts repeat them."""
    later = [op for op in scene.main_prompts if op.position > prompt.position]
    if not later:
        return closing_calls(scene)
    sent = prompt.messages or []
    for messages in (op.messages or [] for op in later) if sent else ():
        # History may have been trimmed meanwhile, which moves the prompt's last message up.
        places = (at for at in range(len(messages), 0, -1) if messages[at - 1] == sent[-1])
        end = next((at for at in places if at <= len(sent)), None)
        if end and (reply := next(steps(messages[end:]), None)):
            return list(reply.calls)
    return []


def all_calls(scene: Scene) -> list[ToolCall]:
    prompts = scene.main_prompts
    return [call for prompt in prompts for call in calls_replying_to(scene, prompt)]


def steps(messages: Sequence[Message]) -> Iterator[Step]:
    """Pair tool calls with their results, by order. What cannot be paired stays plain text."""
    runs = [list(run) for _, run in groupby(messages, lambda message: message.role)]
    while runs:
        run = runs.pop(0)
        if run[0].role == "assistant" and runs and runs[0][0].role in RESULT_ROLES:
            # Some APIs send each call of one reply as a message of its own.
            text, calls = _split_calls("\n".join(message.text for message in run))
            if len(calls) == len(runs[0]):
                yield Step("assistant", text, calls, [result.text for result in runs.pop(0)])
                continue
        yield from (Step(*message) for message in run)


def _split_calls(text: str) -> tuple[str, list[ToolCall]]:
    """Take the calls out of a recorded message, where each is JSON that begins a line."""
    said, calls, position = [], [], 0
    for start in (line.start() for line in _JSON_LINE.finditer(text)):
        if start >= position:
            try:
                value, end = json.JSONDecoder().raw_decode(text, start)
            except (ValueError, RecursionError):
                continue
            if found := _calls_in(value):
                said.append(text[position:start])
                calls += found
                position = end
    return "".join([*said, text[position:]]).strip(), calls


def _calls_in(value: Any) -> list[ToolCall]:
    calls = []
    for each in value if isinstance(value, list) else [value]:
        call = each.get("function", each) if isinstance(each, dict) else None
        if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
            return []
        given = [call[name] for name in _ARGUMENTS if name in call]
        if not given and call.keys() - {"name", "id"}:
            return []
        calls.append(ToolCall.of(call["name"], given[0] if given else None))
    return calls


def _declared_offer(messages: Sequence[Message]) -> Offer | None:
    fields = _parsed(messages[-1].text) if messages and messages[-1].role == OTHER_FIELDS else None
    if not (isinstance(fields, dict) and fields.get("tools")):
        return None
    choice = fields.get("tool_choice")
    return Offer(choice if choice in ("none", "required") else "auto", json.dumps(fields["tools"]))


def _parsed(text: str | None) -> Any:
    try:
        return json.loads(text or "null")
    except (ValueError, RecursionError):
        return None
