"""Measures how many changed facts get a warning or a lead, and how many warnings are false.

    python benchmarks/corrections.py [--beam FILE] [--pairs FILE] [--locomo FILE]

The pairs in correction_pairs.tsv are always measured. README.md gives the method and the formats.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import memspan
from memspan_collector import Project, embedding_model

HERE = Path(__file__).parent
MODELS = {"with `semantic`": embedding_model.DEFAULT, "without": embedding_model.OFF}


class Case(NamedTuple):
    group: str
    user: str
    facts: list[str]
    """All of the user's memories, oldest first."""
    old: int = 0
    new: int = 1


def own_pairs() -> Iterator[Case]:
    with (HERE / "correction_pairs.tsv").open(encoding="utf-8", newline="") as file:
        for number, row in enumerate(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)):
            yield Case(f"{row['part']}: {row['kind']}", f"own{number}", [row["old"], row["new"]])


def outside_pairs(path: Path) -> Iterator[Case]:
    for number, pair in enumerate(json.loads(path.read_bytes())):
        kind = "update" if pair["kind"] == "update" else "look-alike"
        yield Case(f"{path.name}: {kind}", f"pair{number}", [pair["old"], pair["new"]])


def beam_updates(path: Path) -> Iterator[Case]:
    for number, talk in enumerate(json.loads(path.read_bytes())):
        group = f"BEAM, {'held-out' if number % 2 else 'tuning'}: update"
        for update in talk["updates"]:
            yield Case(group, f"beam{number}", talk["facts"], update["old"], update["new"])


def record(cases: list[Case]) -> list[str]:
    """Store each user's facts, and return for each case a turn that loaded only the old one."""
    memspan.init(instrument=False)
    for user, facts in {case.user: case.facts for case in cases}.items():
        for number, fact in enumerate(facts):
            memspan.store(memspan.Record(f"{user}/{number}", fact, owner=user))
    turns = []
    for case in cases:
        old = memspan.Record(f"{case.user}/{case.old}", case.facts[case.old], owner=case.user)
        with memspan.turn("What do you know?", user=case.user) as turn:
            turn.retrieve("What do you know?", [old], owner=case.user)
            turn.load([old])
        turns.append(turn.id)
    memspan.shutdown()
    return turns


def measure(cases: list[Case]) -> None:
    turns = record(cases)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for label, model in MODELS.items():
        os.environ[embedding_model.VARIABLE] = model
        project = Project()
        for case, turn in zip(cases, turns, strict=True):
            replay, new = project.show(turn), f"{case.user}/{case.new}"
            warned = any(f.rule == "stale-loaded" and new in f.memories for f in replay.findings)
            counts[case.group].update({f"warned {label}": warned, f"cases {label}": 1})
            counts[case.group][f"shown {label}"] += warned or new in replay.facts[0].newer
    print("| Pairs | Number | Warned of | Shown, with `semantic` | Shown, without |")
    print("| --- | --- | --- | --- | --- |")
    for group, count in sorted(counts.items()):
        total = count["cases without"]
        found = (count["warned without"], *(count[f"shown {label}"] for label in MODELS))
        print(f"| {group} | {total} |", *(f"{each} ({each / total:.0%}) |" for each in found))


def false_alarms(locomo: Path) -> None:
    """Run the healthy agent of examples/locomo.py on mem0, and list every warning and error."""
    subprocess.run([sys.executable, HERE.parent / "examples/locomo.py", locomo], check=True)
    os.environ[embedding_model.VARIABLE] = embedding_model.DEFAULT
    report = Project().check()
    alarms = [finding for finding in report.findings if finding.severity != "info"]
    flagged = {finding.turn.id for finding in alarms if finding.turn}
    print(f"LoCoMo: {len(flagged)} of {report.turns:,} turns have a warning or an error")
    for finding in alarms:
        print(f"{finding.rule}: {finding.message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--beam", type=Path, help="BEAM's facts, with the ones that changed")
    parser.add_argument("--pairs", type=Path, help="further labelled pairs")
    parser.add_argument("--locomo", type=Path, help="LoCoMo's JSON file")
    given = parser.parse_args()
    for path in (given.beam, given.pairs, given.locomo):
        if path and not path.is_file():
            parser.error(f"there is no file {path}")
    # The user's settings could change a figure, or send these spans to a real backend.
    for setting in [name for name in os.environ if name.startswith(("OTEL_", "MEMSPAN_"))]:
        del os.environ[setting]
    if embedding_model.load(embedding_model.DEFAULT) is None:
        parser.error("this benchmark needs the `semantic` extra and its model")
    cases = list(own_pairs())
    cases += outside_pairs(given.pairs) if given.pairs else ()
    cases += beam_updates(given.beam) if given.beam else ()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MEMSPAN_DIR"] = str(Path(folder, "pairs"))
        measure(cases)
        if given.locomo:
            os.environ["MEMSPAN_DIR"] = str(Path(folder, "locomo"))
            false_alarms(given.locomo)


if __name__ == "__main__":
    main()
