"""Measures how often `why` names the right stage and memory, and how long it takes.

    python benchmarks/why.py [FILE...] [--fit] [--misses]

Each FILE has the layout of data/why.json, which is the default. `--fit` prints the weights for
diagnosis/matching.py that suit the files best.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import memspan
from frame import Row
from memspan_collector import Project
from memspan_collector.diagnosis.matching import NO_MATCH, Evidence, FactMatcher
from memspan_collector.diagnosis.stages import Stage

DATA = Path(__file__).parent / "data" / "why.json"
FORMS = ("typed", "answer")
# The questions of a user take these stages in turn.
STAGES = (Stage.LOADED, Stage.NOT_LOADED, Stage.NOT_RETRIEVED, Stage.NEVER_STORED)
HITS, LOADED = 7, 3
MANY_MEMORIES = 5_000


@dataclass
class Case:
    turn: str
    question: dict[str, Any]
    stage: Stage
    holders: set[str]
    memories: dict[str, str]


def record(user: dict[str, Any], shift: int) -> Iterator[Case]:
    """Record one turn for each question, with its fact lost at a known stage."""
    name, questions = f"{user['user']} {shift}", user["questions"]
    stages = [STAGES[(n + shift) % len(STAGES)] for n in range(len(questions))]
    withheld = {
        number
        for question, stage in zip(questions, stages, strict=True)
        if stage is Stage.NEVER_STORED
        for number in question["holds"]
    }
    kept = {f"{name}/{n}": text for n, text in enumerate(user["memories"]) if n not in withheld}
    records = {id_: memspan.Record(id_, text, owner=name) for id_, text in kept.items()}
    for each in records.values():
        memspan.store(each)
    for number, (question, stage) in enumerate(zip(questions, stages, strict=True)):
        asked = question["question"]
        holders = [f"{name}/{n}" for n in question["holds"] if n not in withheld]
        # The other hits are those most like the question, which are the hardest to rule out.
        overlap = FactMatcher(asked, None, None, kept.values()).overlap
        others = (id_ for id_ in kept if id_ not in holders)
        hits = sorted(others, key=lambda id_: overlap(kept[id_]), reverse=True)[:HITS]
        if holders and stage in (Stage.LOADED, Stage.NOT_LOADED):
            hits.insert(1 if stage is Stage.LOADED else LOADED + 1, holders[0])
        with memspan.turn(asked, user=name, session=f"{name}/{number}") as turn:
            turn.retrieve(asked, [records[id_] for id_ in hits], owner=name)
            turn.prompt("\n".join([*(kept[id_] for id_ in hits[:LOADED]), asked]))
        yield Case(turn.id, question, stage if holders else Stage.NEVER_STORED, set(holders), kept)


def recorded(folder: str, file: Path, shift: int) -> list[Case]:
    memspan.init(folder, instrument=False)
    cases = [case for user in json.loads(file.read_bytes()) for case in record(user, shift)]
    memspan.shutdown()
    return cases


def accuracy(file: Path, *, misses: bool = False) -> Row:
    counts: Counter[str] = Counter()
    for shift in range(len(STAGES)):
        with tempfile.TemporaryDirectory() as folder:
            cases, project = recorded(folder, file, shift), Project(folder)
            for case, form in ((case, form) for case in cases for form in FORMS):
                got = project.why(case.turn, case.question[form])
                counts["asked"] += 1
                if got.stage is case.stage and (
                    not case.holders or got.memories[0] in case.holders
                ):
                    counts[form] += 1
                    continue
                counts["wrong"] += got.stage is not Stage.UNKNOWN
                counts["sure"] += got.stage is not Stage.UNKNOWN and not got.guess
                if misses:
                    print(f"{case.question[form]} | is {case.stage} | {got.stage}: {got.message}")
    share = {name: count / counts["asked"] for name, count in counts.items()}
    right = [len(FORMS) * share[form] for form in FORMS]
    return Row(
        f"`why` on {file.name}: right in a user's words; given the bare answer",
        "85%; 85%",
        f"{right[0]:.0%}; {right[1]:.0%}",
        f"wrong {share.get('wrong', 0):.0%}, and not as a guess {share.get('sure', 0):.0%}",
        min(right) >= 0.85,
    )


def speed() -> Row:
    users = json.loads(DATA.read_bytes())
    texts = [text for user in users for text in user["memories"]]
    chance = random.Random(0)
    filler = [
        f"{chance.choice(texts)}; {chance.choice(texts).lower()}" for _ in range(MANY_MEMORIES)
    ]
    user = {**users[0], "memories": [*users[0]["memories"], *filler][:MANY_MEMORIES]}
    with tempfile.TemporaryDirectory() as folder:
        memspan.init(folder, instrument=False)
        cases = list(record({**user, "questions": user["questions"][:12]}, 0))
        memspan.shutdown()
        project, seconds = Project(folder), []
        for case in cases:
            started = time.perf_counter()
            project.why(case.turn, case.question["typed"])
            seconds.append(time.perf_counter() - started)
    first, later = seconds[0], max(seconds[1:])
    return Row(
        f"`why` among {MANY_MEMORIES:,} memories: the first, with indexing; the slowest later one",
        "10 s; 1 s",
        f"{first:.1f} s; {later:.2f} s",
        met=first < 10 and later < 1,
    )


def rows() -> Iterator[Row]:
    yield accuracy(DATA)
    yield speed()


def fit(files: Sequence[Path]) -> Evidence:
    """Return the weights under which the right memory, or rightly none, is most likely."""
    choices = []
    for file, shift in ((file, shift) for file in files for shift in range(len(STAGES))):
        with tempfile.TemporaryDirectory() as folder:
            cases = recorded(folder, file, shift)
            meaning = Project(folder).dataset.queries().view.inquiry().meaning
            for case, form in ((case, form) for case in cases for form in FORMS):
                texts = case.memories.values()
                matcher = FactMatcher(
                    case.question[form], case.question["question"], meaning, texts
                )
                matcher.compare(texts)
                scored = {i: t for i, t in case.memories.items() if matcher.score(t) > NO_MATCH}
                # The last row stands for "none of them", whose score is 0.
                evidence = [*map(matcher.evidence, scored.values()), [0] * len(Evidence._fields)]
                right = [*(id_ in case.holders for id_ in scored), not case.holders]
                if any(right):
                    choices.append((np.array(evidence, float), np.array(right)))
    weights, penalty = np.zeros(len(Evidence._fields)), 0.02
    for _ in range(30):  # Newton's method
        slope, curvature = penalty * weights, penalty * np.eye(len(weights))
        for values, is_right in choices:
            odds = np.exp(values @ weights)
            chances, wanted = odds / odds.sum(), odds * is_right / odds[is_right].sum()
            centred = values - chances @ values
            slope = slope + (chances - wanted) @ values
            curvature += (centred.T * chances) @ centred
        weights -= 0.8 * np.linalg.solve(curvature, slope)
    return Evidence(*weights.round(1).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=[DATA])
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--misses", action="store_true", help="Print each wrong answer.")
    arguments = parser.parse_args()
    if arguments.fit:
        print(fit(arguments.files))
        return
    for file in arguments.files:
        print(accuracy(file, misses=arguments.misses).markdown())


if __name__ == "__main__":
    main()
