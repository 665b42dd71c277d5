"""The sentences and the JSON of `memspan eval`, which the viewer shares."""

from typing import Any, NamedTuple

from memspan_collector.diagnosis.stages import Stage
from memspan_collector.formatting import count
from memspan_collector.queries.evaluation import Case, Evaluation, Match, Step


class StepText(NamedTuple):
    passed: str
    """What a fact that got through the step has been."""
    lost: str
    fix: str


STEPS = {
    Step.STORAGE: StepText("Stored", "before they were stored", "extraction and writes"),
    Step.RETRIEVAL: StepText("Retrieved", "in retrieval", "the search"),
    Step.PROMPT: StepText("Loaded", "between the search and the prompt", "the prompt's budget"),
}
_LEFT_OUT = {
    Match.NONE: "matched no turn",
    Match.AMBIGUOUS: "matched turns of several users",
    Match.INCOMPLETE: "lacked a question or an expected answer",
}


def headline(result: Evaluation) -> str:
    if not (total := sum(result.stages.values())):
        return "No question was matched to a turn"
    loaded = result.stages.get(Stage.LOADED, 0)
    return f"{loaded:,} of {count(total, 'expected fact')} reached the prompt"


def advice(result: Evaluation) -> str:
    """Say which step lost the most."""
    most = max(loss.lost for loss in result.funnel)
    if not most:
        return "No fact is known to have fallen out." if result.stages else ""
    worst = [loss for loss in result.funnel if loss.lost == most]
    if len(worst) > 1:
        places = ", and as many ".join(STEPS[loss.step].lost for loss in worst)
        return f"{most:,} fell out {places}."
    words = STEPS[worst[0].step]
    lost = with_guesses(most, worst[0].guesses)
    return f"The largest loss, {lost}, is {words.lost}: look at {words.fix} first."


def with_guesses(number: int, guesses: int) -> str:
    return f"{number:,}" + (f" ({count(guesses, 'guess', 'guesses')})" if guesses else "")


def caveats(result: Evaluation) -> list[str]:
    """Say which questions are not counted, and where a turn had to be chosen."""
    matches, said = [case.match for case in result.cases], []
    left_out = [f"{n:,} {why}" for match, why in _LEFT_OUT.items() if (n := matches.count(match))]
    if left_out:
        said.append(f"Not counted, of {count(len(matches), 'question')}: {'; '.join(left_out)}.")
    if repeated := matches.count(Match.NEWEST):
        said.append(f"{count(repeated, 'question')} matched several turns; the newest was used.")
    return said


def as_json(result: Evaluation) -> dict[str, Any]:
    return {
        "stages": result.stages,
        "guesses": result.guesses,
        "funnel": [loss._asdict() for loss in result.funnel],
        "unmatched": len(result.unmatched),
        "cases": list(map(case_as_json, result.cases)),
    }


def case_as_json(case: Case) -> dict[str, Any]:
    return {
        "place": case.place,
        "question": case.question,
        "expected": case.expected,
        "turn": case.turn and case.turn.id,
        "answer": case.turn and case.turn.output,
        "stage": case.stage,
        "guess": case.guess,
        "memories": case.diagnosis.memories if case.diagnosis else [],
        "message": case.diagnosis and case.diagnosis.message,
        "match": case.match,
        "note": case.note,
        "candidates": [turn.id for turn in case.candidates],
    }
