"""The wording and the JSON for what filled a prompt, and for what came and went."""

from typing import Any

from memspan_collector.formatting import count, listing, short_id
from memspan_collector.presentation import messages
from memspan_collector.queries.context_changes import Changes, Loss, TurnContext
from memspan_collector.queries.prompt_parts import CallContext, Part, PartKind

KINDS = {
    PartKind.SYSTEM: "System text",
    PartKind.TOOLS: "Tool definitions",
    PartKind.MEMORIES: "Memories",
    PartKind.SUMMARY: "Summary",
    PartKind.HISTORY: "History",
    PartKind.STEPS: "Tool calls",
    PartKind.TOOL_RESULTS: "Tool results",
    PartKind.QUESTION: "Question",
    PartKind.OTHER: "Other text",
}
LOSSES = {
    Loss.SUMMARIZED: "History was summarised",
    Loss.TRIMMED: "History was trimmed",
    Loss.RESULTS_DROPPED: "Tool results were dropped",
}
LEFT_OUT = "none of its words are in the summary"
NO_PROMPT = "no prompt is on record"


def size(call: CallContext) -> str:
    if call.prompt.messages is None:
        return "size unknown"
    return "at least " * bool(call.unknown) + count(call.size, "character")


def share(part: int, whole: int) -> str:
    return "under 1%" if 100 * part < whole else f"{part / whole:.0%}"


def contents(call: CallContext) -> str:
    """Describe a prompt in one line: its size, and its kinds of text, the largest first."""
    ordered = sorted(call.sizes.items(), key=lambda item: -item[1])
    kinds = ", ".join(f"{KINDS[kind].lower()} {share(n, call.size)}" for kind, n in ordered)
    return "; ".join(filter(None, [size(call) + (kinds and f": {kinds}"), call.unknown]))


def call_name(call: CallContext, turn: TurnContext) -> str:
    name = f"Call {call.number:,} of {len(turn.calls):,}"
    if call.side_call:
        return f"{name}, {messages.side_call(call.side_call)}"
    is_answer = turn.answering and turn.answering.number == call.number and turn.turn.output
    return f"{name}, which gave the answer" if is_answer else name


def turn_before(turn: TurnContext) -> str:
    """Name the turn that this turn's prompts are compared with."""
    assert turn.previous is not None
    earlier = turn.previous.turn
    is_adjacent = list(turn.session.turns)[-2].id == earlier.id
    return "the turn before" if is_adjacent else f"turn {short_id(earlier.id)}"


def origin(part: Part) -> str:
    if part.said is not None:
        return f"{part.said.role.capitalize()}, turn {part.said.number:,}"
    return "Memory" if part.kind is PartKind.MEMORIES else KINDS[part.kind]


def loss(changes: Changes) -> str | None:
    """Describe what a prompt lost of the conversation, if it is known to have lost any."""
    if changes.loss is None:
        return None
    kinds = [part.kind for part in changes.lost]
    said = [part.said for part in changes.lost if part.said]
    chat, results = kinds.count(PartKind.HISTORY), kinds.count(PartKind.TOOL_RESULTS)
    lost = [
        chat and count(chat, "message") + (f" of {messages.turns_of(said)}" if said else ""),
        results and count(results, "tool result"),
        (memories := kinds.count(PartKind.MEMORIES)) and count(memories, "memory", "memories"),
        PartKind.SUMMARY in kinds and "the earlier summary",
    ]
    named = listing([each for each in lost if each]) or "tool calls"
    return f"{LOSSES[changes.loss]}: {named} went"


def most_telling_first(changes: Changes, parts: list[Part]) -> list[Part]:
    """Order parts for a list that may be cut: what a summary left out, then memories."""
    return sorted(parts, key=lambda part: (not changes.is_left_out(part), part.fact is None))


def caveats(changes: Changes) -> list[str]:
    said = []
    if changes.after.unknown:
        said.append(f"What else went is unknown, because {changes.after.unknown}.")
    if changes.before.unknown:
        said.append("The earlier prompt is not fully recorded, so it may have had what came.")
    return said


def call_as_json(call: CallContext) -> dict[str, Any]:
    return {
        "call": call.number,
        "model": call.prompt.model,
        "side_call": call.side_call,
        "sizes": None if call.prompt.messages is None else call.sizes,
        "unknown": call.unknown,
        "memories": [fact.id for fact in call.memories],
    }


def loss_as_json(changes: Changes | None) -> dict[str, Any]:
    if changes is None or changes.loss is None:
        is_unknown = changes and (changes.after.unknown or changes.before.unknown)
        return {"loss": "unknown" if is_unknown else None, "lost": [], "summary": None}
    lost = [_part_as_json(part, changes) for part in changes.lost]
    return {"loss": changes.loss, "lost": lost, "summary": changes.summary}


def changes_as_json(changes: Changes) -> dict[str, Any]:
    return {
        "came": [_part_as_json(part, changes) for part in changes.came],
        "went": [_part_as_json(part, changes) for part in changes.went],
        "notes": caveats(changes),
    }


def _part_as_json(part: Part, changes: Changes) -> dict[str, Any]:
    return {
        "kind": part.kind,
        "text": part.text or None,
        "memory": part.fact and part.fact.id,
        "turn": part.said and part.said.turn.id,
        "role": part.said and part.said.role,
        "left_out_of_summary": changes.is_left_out(part),
    }
