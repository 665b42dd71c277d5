"""Runs `why` on many questions, and counts the stages at which their facts fell out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rapidfuzz import fuzz, process

from memspan.conventions import Word
from memspan_collector import formatting
from memspan_collector.diagnosis.stages import Diagnosis, Stage
from memspan_collector.errors import NotFound
from memspan_collector.history import user_passages
from memspan_collector.history.selection import Selection
from memspan_collector.history.text_search import Query
from memspan_collector.model import TurnSummary
from memspan_collector.progress import Progress, no_progress
from memspan_collector.queries.queries import Queries
from memspan_collector.rules.judge import Judge

# A shorter question, such as "Why?", is also part of messages that do not ask it.
_MIN_WORDS_INSIDE = 4
_SIMILAR = 70


class Step(Word):
    """The parts of a memory pipeline, each of which a team fixes in its own way."""

    STORAGE = "storage"
    RETRIEVAL = "retrieval"
    PROMPT = "prompt"


STEPS = {
    Step.STORAGE: (
        *(Stage.NEVER_STORED, Stage.DROPPED_FROM_HISTORY),
        *(Stage.STORED_LATER, Stage.WRITE_FAILED),
    ),
    Step.RETRIEVAL: (Stage.OTHER_SCOPE, Stage.RETIRED, Stage.NOT_RETRIEVED),
    Step.PROMPT: (Stage.NOT_SELECTED, Stage.NOT_LOADED, Stage.TRUNCATED),
}
_ORDER = (*(stage for stages in STEPS.values() for stage in stages), Stage.LOADED, Stage.UNKNOWN)


class Match(Word):
    """How a question was matched to a turn. Only the first two give a turn."""

    ONE = "one"
    NEWEST = "newest"
    """One user asked it several times."""
    AMBIGUOUS = "ambiguous"
    """Several users asked it."""
    NONE = "none"
    INCOMPLETE = "incomplete"
    """The row lacks the question or the expected answer."""


@dataclass(frozen=True)
class Question:
    place: str
    """Where it is in its file, such as "line 3"."""
    question: str | None = None
    turn: str | None = None
    expected: str | None = None
    user: str | None = None
    session: str | None = None


@dataclass(frozen=True)
class Case:
    place: str
    question: str | None
    expected: str | None
    match: Match
    note: str | None = None
    """Why no turn was found, or how one was chosen."""
    turn: TurnSummary | None = None
    candidates: list[TurnSummary] = field(default_factory=list)
    """All the turns that asked the question, newest first, if there are several."""
    diagnosis: Diagnosis | None = None

    @property
    def stage(self) -> Stage | None:
        return None if self.diagnosis is None else self.diagnosis.stage

    @property
    def guess(self) -> bool:
        return self.diagnosis is not None and self.diagnosis.guess


class Loss(NamedTuple):
    """How many facts came to one step, and how many fell out there."""

    step: Step
    entered: int
    lost: int
    guesses: int


@dataclass(frozen=True)
class Evaluation:
    cases: list[Case]
    """In the order of the file."""

    @property
    def stages(self) -> dict[Stage, int]:
        """The number of cases at each stage that has any, in the order of the pipeline."""
        counts = Counter(case.stage for case in self.cases)
        return {stage: counts[stage] for stage in _ORDER if counts[stage]}

    @property
    def guesses(self) -> dict[Stage, int]:
        """For each of `stages`, how many of its cases are guesses."""
        counts = Counter(case.stage for case in self.cases if case.guess)
        return {stage: counts[stage] for stage in self.stages}

    @property
    def unmatched(self) -> list[Case]:
        """The cases that have no turn, and so are in no count."""
        return [case for case in self.cases if case.turn is None]

    @property
    def funnel(self) -> list[Loss]:
        """Follow the facts through the steps, leaving out those whose stage is unknown."""
        stages, guesses, losses = self.stages, self.guesses, []
        entered = sum(stages.values()) - stages.get(Stage.UNKNOWN, 0)
        for step, own in STEPS.items():
            lost = sum(stages.get(stage, 0) for stage in own)
            losses.append(Loss(step, entered, lost, sum(guesses.get(stage, 0) for stage in own)))
            entered -= lost
        return losses


def evaluate(
    questions: Sequence[Question],
    queries: Queries,
    selection: Selection,
    judge: Judge | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    finder, cases = _TurnFinder(questions, queries, selection), []
    for done, question in enumerate(questions):
        progress("Diagnosing", done, len(questions))
        case = finder.case(question)
        if case.turn is not None:
            case = replace(case, diagnosis=queries.why(case.turn.id, case.expected, None, judge))
        cases.append(case)
    progress("Diagnosing", len(questions), len(questions))
    return Evaluation(cases)


class _TurnFinder:
    def __init__(self, questions: Sequence[Question], queries: Queries, selection: Selection):
        self._queries, self._selection = queries, selection
        wanted = {_key(each.question) for each in questions if each.question and not each.turn}
        self._asking: dict[str, list[TurnSummary]] = defaultdict(list)
        for turn in queries.turns.with_input(selection) if wanted else ():
            if (key := _key(turn.input or "")) in wanted:
                self._asking[key].append(turn)

    def case(self, given: Question) -> Case:
        case = Case(given.place, given.question, given.expected, Match.INCOMPLETE)
        if not given.expected:
            return replace(case, note="It has no expected answer.")
        if given.turn:
            return self._by_id(case, given.turn)
        if not given.question:
            return replace(case, note="It has neither a question nor a turn.")
        turns, is_inside = self._asking.get(_key(given.question)), False
        if not turns:
            turns, is_inside = self._containing(given.question), True
        own = [
            t for t in turns if given.user in (None, t.user) and given.session in (None, t.session)
        ]
        if not own:
            return replace(case, match=Match.NONE, note=self._why_none(given, turns))
        own.sort(key=lambda turn: (turn.started, turn.id), reverse=True)
        case = _chosen(case, own)
        if is_inside and case.turn is not None:
            inside = "The question is only part of that turn's message."
            case = replace(case, note=" ".join(filter(None, (case.note, inside))))
        return case

    def _by_id(self, case: Case, id_: str) -> Case:
        try:
            turn = self._queries.turn(id_)
        except NotFound as error:
            return replace(case, match=Match.NONE, note=str(error))
        if not self._queries.turns.is_selected(turn.id, self._selection):
            return replace(case, match=Match.NONE, note="The filters leave its turn out.")
        # Some data sets number their turns, and a number may happen to begin another turn's id.
        if case.question and turn.input and _key(case.question) not in _key(turn.input):
            asked = f"The turn {formatting.short_id(turn.id)} asked {formatting.quote(turn.input)}."
            if id_ != turn.id and len(id_) < len(formatting.short_id(turn.id)):
                return replace(case, match=Match.NONE, note=f"{asked} Give more of the id.")
            case = replace(case, note=asked)
        return replace(case, match=Match.ONE, turn=turn, question=case.question or turn.input)

    def _containing(self, question: str) -> list[TurnSummary]:
        """Return the turns whose message has the question among other text, as in a template."""
        if len((key := _key(question)).split()) < _MIN_WORDS_INSIDE:
            return []
        return [
            turn for turn in self._like(question) if f" {key} " in f" {_key(turn.input or '')} "
        ]

    def _like(self, question: str) -> list[TurnSummary]:
        found = self._queries.lookup.turns_saying(Query(question), self._selection)
        return list(dict.fromkeys(found))

    def _why_none(self, given: Question, by_others: list[TurnSummary]) -> str:
        if by_others:
            names = (
                given.user and f"the user {given.user}",
                given.session and f"the session {given.session}",
            )
            return f"It was asked, but not by {' in '.join(filter(None, names))}."
        among = "No turn" if self._selection == Selection() else "No turn within the filters"
        similar = {turn: turn.input for turn in self._like(given.question or "") if turn.input}
        best = process.extractOne(given.question, similar, scorer=fuzz.ratio, score_cutoff=_SIMILAR)
        if best is None:
            return f"{among} asked this."
        closest = f"{formatting.short_id(best[2].id)}, {formatting.quote(best[0])}"
        return f"{among} asked this. The closest is {closest}."


def _chosen(case: Case, turns: list[TurnSummary]) -> Case:
    """Choose among the turns that asked a question, given newest first."""
    if len(turns) == 1:
        return replace(case, match=Match.ONE, turn=turns[0])
    if len(users := {turn.user for turn in turns}) > 1:
        note = f"{len(users):,} users asked this. Say which, in a column `user` or `turn`."
        return replace(case, match=Match.AMBIGUOUS, note=note, candidates=turns)
    note = f"{len(turns):,} turns asked this, and the newest was used."
    return replace(case, match=Match.NEWEST, note=note, turn=turns[0], candidates=turns)


def _key(question: str) -> str:
    """Return a key that ignores case, spacing and punctuation, unless that leaves nothing."""
    return user_passages.key(question) or question.strip()
