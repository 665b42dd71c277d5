"""A project's recorded data, and the questions that can be asked of it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from memspan_collector.data import question_file
from memspan_collector.diagnosis.stages import Diagnosis
from memspan_collector.errors import MemspanError
from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.selection import Selection
from memspan_collector.model import TurnSummary
from memspan_collector.queries.dataset import Dataset
from memspan_collector.queries.evaluation import Evaluation, evaluate
from memspan_collector.queries.queries import select
from memspan_collector.queries.story import Story
from memspan_collector.report import notebook
from memspan_collector.report.turn import TurnReport, build
from memspan_collector.rules.findings import Replay, Report
from memspan_collector.rules.judge import Judge
from memspan_collector.rules.rule import Rule
from memspan_collector.storage import PathLike


class Project:
    """Each method first reads any new spool data. Ids may be given by a unique prefix.

    Args:
        dir: The data folder; by default `$MEMSPAN_DIR`, else `./.memspan`.
        db: Another store than the folder's own.
        config: The settings file; by default it is looked for from the working folder up.
        rules: Rules of your own, beside the built-in and installed ones.
    """

    def __init__(
        self,
        dir: PathLike | None = None,
        db: str | None = None,
        config: PathLike | None = None,
        *,
        rules: Iterable[Rule] = (),
    ) -> None:
        self.dataset = Dataset(dir, db, config, rules)

    def turns(self, limit: int | None = None) -> list[TurnSummary]:
        """Return the newest turns, oldest first."""
        if limit is not None and limit < 0:
            raise MemspanError("The limit cannot be negative. Pass None for all turns.")
        turns = self.dataset.queries().turns
        return notebook.Turns(turns.newest_turns(Selection(), limit and min(limit, FOREVER))[::-1])

    def show(self, turn: str, policy: str | None = None) -> Replay:
        """Return one turn: what it retrieved, loaded and changed, and what the rules find in it."""
        replay = self.dataset.queries().replay(turn, policy)
        report = partial(self.report, replay.turn.id, policy=policy)
        return notebook.displayable(replay, notebook.Replay, report=report)

    def report(
        self,
        turn: str,
        expect: str | None = None,
        *,
        content: bool = True,
        policy: str | None = None,
    ) -> TurnReport:
        """Return one turn as a page to share, without other users' text or without any."""
        return build(self.dataset.queries(), turn, policy, expect, content=content)

    def memory(self, id: str, at: str | None = None) -> Story:
        """Return one memory, now or as of the end of the turn `at`."""
        return notebook.displayable(self.dataset.queries().story(id, at), notebook.Story)

    def check(
        self,
        policy: str | None = None,
        *,
        session: str | None = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Report:
        """Return all findings, worst first. Filters choose turns; rules still see all history."""
        report = self.dataset.queries().check(policy, select(session, user, since, until))
        return notebook.displayable(report, notebook.Report)

    def why(
        self,
        turn: str,
        expect: str | None = None,
        *,
        memory: str | None = None,
        judge: Judge | None = None,
        thorough: bool = False,
    ) -> Diagnosis:
        """Say where a fact, given as text or a memory's id, was lost on its way to the prompt.

        A `judge` is asked if no memory surely holds the text. With `thorough`, all of a user's
        memories are compared by meaning, however many they are.
        """
        diagnosis = self.dataset.queries().why(turn, expect, memory, judge, thorough=thorough)
        return notebook.displayable(diagnosis, notebook.Diagnosis)

    def eval(
        self,
        questions: PathLike | Iterable[Mapping[str, Any]],
        *,
        session: str | None = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        judge: Judge | None = None,
    ) -> Evaluation:
        """Run `why` on many questions, and count the stages at which their facts fell out.

        `questions` is a CSV, JSON or JSON lines file, or dicts with the same keys as its columns:
        `question` (or `turn`), `expected` (or `answer`), and optionally `user` and `session`.
        """
        if isinstance(questions, str | os.PathLike):
            read = question_file.read(Path(questions))
        else:
            read = question_file.from_rows(questions)
        return evaluate(read, self.dataset.queries(), select(session, user, since, until), judge)

    def consult(
        self,
        judge: Judge,
        *,
        max_calls: int = 200,
        session: str | None = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> int:
        """Ask the judge about loaded memories that a newer one may correct, newest turns first.

        Its verdicts are stored, and count in every later check. Returns how many pairs
        `max_calls` left unasked.
        """
        return self.dataset.queries().consult(judge, select(session, user, since, until), max_calls)
