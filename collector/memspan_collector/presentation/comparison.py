"""The wording and the JSON of a comparison of two recordings."""

from collections.abc import Iterator
from typing import Any

from memspan_collector.formatting import count, text
from memspan_collector.presentation import glossary, json_shapes
from memspan_collector.queries.comparison import Comparison, Item, TurnPair
from memspan_collector.rules.findings import Finding

NOT_ASKED_AGAIN = "Its turn is not in the later recording, so it may not be fixed."


def headline(comparison: Comparison) -> str:
    new, fixed = count(len(comparison.new), "new problem"), len(comparison.fixed)
    return f"{new}, {fixed:,} fixed, {comparison.remaining:,} still there"


def turn_counts(comparison: Comparison) -> str:
    pairs = comparison.pairs
    changed = sum(pair.context_changed for pair in pairs)
    answers = sum(pair.answer_changed and not pair.context_changed for pair in pairs)
    said = f"{changed:,} of {count(len(pairs), 'paired turn')} had other memories or history."
    return said + f" In {answers:,} more, only the answer changed." * bool(answers)


def caveats(comparison: Comparison) -> list[str]:
    said = [
        f"{count(len(turns), 'turn')} of the {which} recording had no counterpart."
        for which, turns in (("earlier", comparison.only_before), ("later", comparison.only_after))
        if turns
    ]
    if by_order := comparison.paired_by_order:
        said.append(f"For lack of their questions, {count(by_order, 'turn')} paired by order.")
    return said + [f"In the later recording: {limit}" for limit in comparison.limits]


def changes(pair: TurnPair) -> Iterator[tuple[str, list[str]]]:
    """Yield a label and its texts for each way in which two turns differ."""
    listed = {
        "Gained": pair.memories.gained,
        "Lost": pair.memories.lost,
        "Now whole": pair.restored,
        "Now cut short": pair.cut,
        "Perhaps changed": pair.memories.unknown,
        "History gained": pair.history.gained,
        "History lost": pair.history.lost,
    }
    for label, items in listed.items():
        if items:
            yield label, [glossary.memory(item.content, item.id) for item in items]
    before, after = pair.before, pair.after
    if pair.summary_changed:
        yield "Summary before", [before.summary or "(none)"]
        yield "Summary after", [after.summary or "(none)"]
    if pair.answer_changed:
        yield "Answer before", [text(before.turn.output)]
        yield "Answer after", [text(after.turn.output)]


def as_json(comparison: Comparison) -> dict[str, Any]:
    return {
        "turns": list(map(_pair_as_json, comparison.pairs)),
        "new_findings": list(map(_problem_as_json, comparison.new)),
        "fixed_findings": [
            _problem_as_json(problem) | {"asked_again": comparison.was_asked_again(problem)}
            for problem in comparison.fixed
        ],
        "only_before": list(map(json_shapes.turn_as_json, comparison.only_before)),
        "only_after": list(map(json_shapes.turn_as_json, comparison.only_after)),
        "notes": caveats(comparison),
    }


def _pair_as_json(pair: TurnPair) -> dict[str, Any]:
    def texts(items: list[Item]) -> list[str]:
        return [
            glossary.memory(None, i.id) if i.content is None else text(i.content) for i in items
        ]

    sides = {
        name: {"turn": side.turn.id, "output": side.turn.output, "summary": side.summary}
        for name, side in (("before", pair.before), ("after", pair.after))
    }
    return {
        "input": pair.after.turn.input or pair.before.turn.input,
        **{name: texts(items) for name, items in pair.memories._asdict().items()},
        "cut": texts(pair.cut),
        "restored": texts(pair.restored),
        "history_gained": texts(pair.history.gained),
        "history_lost": texts(pair.history.lost),
        **sides,
    }


def _problem_as_json(problem: list[Finding]) -> dict[str, Any]:
    return json_shapes.finding_as_json(problem[0]) | {"count": len(problem)}
