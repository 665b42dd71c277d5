"""Measure inferred origins on LoCoMo: python benchmarks/locomo_origins.py locomo10.json.

Each observation of the data set is a reworded fact that cites the message it came from. It is
stored twice, with its speaker's name changed to "User": in a turn where that speaker is the user,
and in one where that speaker is the assistant.
"""

import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memspan.conventions import Kind, Presence, Role
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.settings import Settings
from memspan_collector.model import Mention, Message, Operation
from memspan_collector.rules.provenance import assistant_words


def observations(sample: dict[str, Any]) -> Iterator[tuple[str, list[str], int]]:
    """Yield each fact, the messages of its session, and the index of the message that it cites."""
    for name, by_speaker in sample["observation"].items():
        session = sample["conversation"][name.removesuffix("_observation")]
        for speaker, facts in by_speaker.items():
            own = {m["dia_id"]: n for n, m in enumerate(session) if m["speaker"] == speaker}
            for fact, evidence in facts:
                if cited := [own[i] for i in re.findall(r"D\d+:\d+", str(evidence)) if i in own]:
                    yield fact.replace(speaker, "User"), [m["text"] for m in session], cited[-1]


def outcome(fact: str, messages: list[str]) -> tuple[str, bool]:
    """Store the fact after the last two messages, load it, and return its origin and any alarm."""
    *sent, answer = messages
    prompt = [Message(("assistant", "user")[(len(sent) - n) % 2], m) for n, m in enumerate(sent)]
    in_prompt = Mention("m", Role.CHECKED, fact, fact, presence=Presence.WHOLE)
    steps: list[tuple[str, Kind, dict[str, Any]]] = [
        ("write", Kind.PROMPT, {"messages": prompt}),
        ("write", Kind.STORE, {"mentions": [Mention("m", Role.WRITTEN, fact, fact)]}),
        ("write", Kind.TURN, {"input": sent[-1], "output": answer}),
        ("load", Kind.PROMPT, {"mentions": [in_prompt]}),
    ]
    operations = [
        Operation("t", str(n), kind, n, n, turn=turn, **fields)
        for n, (turn, kind, fields) in enumerate(steps)
    ]
    inquiry = Inquiry.of(operations, Settings())
    alarms = [s for scene in inquiry.scenes.values() for s in assistant_words.check(scene, inquiry)]
    return inquiry.history.memory("m").state.inferred_origin or "unknown", bool(alarms)


def main(path: str) -> None:
    rows: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for sample in json.loads(Path(path).read_bytes()):
        for fact, messages, cited in observations(sample):
            for speaker, asked in (("the user", cited), ("the assistant", cited - 1)):
                if 0 <= asked < len(messages) - 1:
                    for history, start in (("no", asked), ("yes", 0)):
                        origin, alarm = outcome(fact, messages[start : asked + 2])
                        rows[speaker, history].update({"all": 1, origin: 1, "alarm": alarm})
    print("| Said by | History in the prompt | Facts | `user` | `model` | Unknown | Warned of |")
    print("| --- " * 7 + "|")
    for (speaker, history), row in sorted(rows.items(), reverse=True):
        counts = " | ".join(str(row[name]) for name in ("all", "user", "model", "unknown", "alarm"))
        print(f"| {speaker} | {history} | {counts} |")


if __name__ == "__main__":
    main(sys.argv[1])
