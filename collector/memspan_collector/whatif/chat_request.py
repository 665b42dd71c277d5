"""Turns a recorded prompt and its tools into a request for OpenAI's chat API."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memspan.conventions import FORCED_TOOL
from memspan_collector import formatting
from memspan_collector.history import tool_use
from memspan_collector.history.tool_use import Offer, Step
from memspan_collector.model import Message

_CHAT_ROLES = ("system", "developer", "user", "assistant")
_GEMINI_TYPES = ("OBJECT", "ARRAY", "STRING", "NUMBER", "INTEGER", "BOOLEAN", "NULL")
_NO_PARAMETERS = {"type": "object", "properties": {}}


@dataclass(frozen=True)
class ChatRequest:
    messages: Sequence[Message]
    offer: Offer | None

    def body(self, *, with_tools: bool) -> dict[str, Any]:
        """Return `messages`, and `tools` and `tool_choice` if there are any.

        Without tools, calls and results are plain text: some APIs refuse them otherwise.
        """
        tools = self._functions() if with_tools else []
        ids = (f"call{number:05}" for number in itertools.count(1))  # Mistral wants nine characters
        steps = self._steps(paired=bool(tools))
        body: dict[str, Any] = {"messages": [m for step in steps for m in _messages(step, ids)]}
        if tools and self.offer:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
            forced = self.offer.choice.removeprefix(FORCED_TOOL)
            if self.offer.choice in ("none", "required"):
                body["tool_choice"] = self.offer.choice
            elif forced != self.offer.choice and forced in (tool["name"] for tool in tools):
                body["tool_choice"] = {"type": "function", "function": {"name": forced}}
        return body

    def caveats(self, *, with_tools: bool) -> list[str]:
        """Say how the request's tools differ from those of the recorded call."""
        found, definitions = [], self.offer.definitions if self.offer else []
        if definitions is None:
            found.append("The turn's tools are not on record in full, so none is offered.")
        elif definitions and not with_tools:
            found.append("The function has no `tools` parameter, so it is offered no tool.")
        elif built_in := [str(tool["name"]) for tool in definitions if tool["type"] != "function"]:
            names = formatting.listing(built_in)
            found.append(f"Tools that only the recorded provider has are not offered: {names}.")
        is_paired = with_tools and bool(self._functions())
        if any(step.role not in _CHAT_ROLES for step in self._steps(paired=is_paired)):
            no_tools = ", and no tool is offered" * (self.offer is None)
            found.append(f"Tool results are sent as the user's messages{no_tools}.")
        return found

    def _steps(self, *, paired: bool) -> Iterator[Step]:
        if not paired:
            return (Step(*message) for message in self.messages)
        return tool_use.steps([m for m in self.messages if m.role != tool_use.OTHER_FIELDS])

    def _functions(self) -> list[dict[str, Any]]:
        definitions = (self.offer.definitions if self.offer else None) or ()
        return [
            {name: value for name, value in tool.items() if name != "type"}
            | {"parameters": _json_schema(tool.get("parameters", _NO_PARAMETERS))}
            for tool in definitions
            if tool["type"] == "function"
        ]


def _messages(step: Step, ids: Iterator[str]) -> list[dict[str, Any]]:
    if step.role not in _CHAT_ROLES:
        return [{"role": "user", "content": f"[{step.role}]\n{step.text}"}]
    if not step.calls:
        return [{"role": step.role, "content": step.text}]
    calls = [{"id": next(ids), "type": "function", "function": c._asdict()} for c in step.calls]
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": result}
        for call, result in zip(calls, step.results, strict=True)
    ]
    return [{"role": step.role, "content": step.text or None, "tool_calls": calls}, *results]


def _json_schema(value: Any) -> Any:
    """Gemini writes the names of types in capitals, which other APIs refuse."""
    if isinstance(value, list):
        return list(map(_json_schema, value))
    if not isinstance(value, dict):
        return value
    return {
        name: item.lower() if name == "type" and item in _GEMINI_TYPES else _json_schema(item)
        for name, item in value.items()
    }
