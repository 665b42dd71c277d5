"""A project's recorded data, and the questions that can be asked of it."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from pathlib import Path
from typing import Literal

from memspan_collector import config as config_file
from memspan_collector import plugins
from memspan_collector.analysis import findings, why
from memspan_collector.analysis.diagnosis import Diagnosis
from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.lineage import Lineage, lineage
from memspan_collector.analysis.memory import Version
from memspan_collector.analysis.replay import Replay, replay
from memspan_collector.analysis.rules.rule import Rule
from memspan_collector.analysis.scene import Scene
from memspan_collector.analysis.settings import Policy
from memspan_collector.analysis.story import Story, story
from memspan_collector.errors import MemspanError, NotFound
from memspan_collector.judge import Judge
from memspan_collector.model import Conversation, Health, TextPair, TurnSummary
from memspan_collector.storage import PathLike, Storage
from memspan_collector.store.sqlite import SqliteStore
from memspan_collector.survey import Survey
from memspan_collector.whatif.original import Original

_Question = tuple[TextPair, tuple[Version, Version]]

_CHOICES_LISTED = 5


class Project:
    """Each question first takes in new spool data. Ids may be given by a unique prefix.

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
        rules: Iterable[Rule] = (),
    ) -> None:
        self.storage = Storage(dir, db)
        self.folder = self.storage.folder
        self._rules = plugins.all_rules(rules)
        self.settings = config_file.load(
            None if config is None else Path(config),
            near=(Path.cwd(), self.folder.parent),
            rule_ids=[rule.id for rule in self._rules],
        )
        self._known: tuple[object, Inquiry] | None = None
        self._surveyed: tuple[object, Survey] | None = None
        self._lock = threading.Lock()

    def revision(self) -> object:
        """Quick to get, and changes whenever `survey` would."""
        with self.storage.open() as store:
            return store.revision(), store.health()

    def survey(self) -> tuple[object, Survey]:
        """The recording as it is now, for many questions at once, and its revision."""
        with self._lock, self.storage.open() as store:
            stored, health = revision = store.revision(), store.health()
            if self._surveyed is None or self._surveyed[0] != revision:
                inquiry = self._inquiry_of(store, stored)
                self._surveyed = revision, Survey(inquiry, self._rules, health)
            return self._surveyed

    def health(self) -> Health:
        with self.storage.open() as store:
            return store.health()

    def conversations(self) -> list[Conversation]:
        """The most recently active first."""
        with self.storage.open() as store:
            return store.conversations()

    def turns(self, limit: int | None = None) -> list[TurnSummary]:
        """The newest turns, oldest first."""
        with self.storage.open() as store:
            return store.newest_turns(limit)

    def turns_in(self, session: str | None) -> list[TurnSummary]:
        with self.storage.open() as store:
            return store.turns_in(session)

    def turn(self, turn: str) -> TurnSummary:
        id_ = self._resolve("turn", turn)
        with self.storage.open() as store:
            return store.turn(id_)

    def show(self, turn: str, policy: str | None = None) -> Replay:
        """One turn: what it retrieved, loaded and changed, and what the rules find in it."""
        id_ = self._resolve("turn", turn)
        return replay(self._inquiry(), id_, self._rules, self._policy(policy))

    def memory(self, id: str, at: str | None = None) -> Story:
        """One memory, now or as of the end of the turn `at`."""
        id_ = self._resolve("memory", id)
        if at is None:
            return story(id_, self._inquiry(), None, time.time_ns())
        scene, inquiry = self._scene(at)
        return story(id_, inquiry, scene.last.position, scene.last.ended)

    def lineage(self, ids: Collection[str], at: str, limit: int) -> Lineage:
        scene, inquiry = self._scene(at)
        return lineage(ids, inquiry.history, scene.last, limit)

    def check(
        self,
        policy: str | None = None,
        *,
        session: str | None = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> findings.Report:
        """Every finding, worst first. Filters choose the turns; rules still see all of history."""
        inquiry = self._inquiry()
        scenes = inquiry.select(session, user, since, until)
        return findings.check(inquiry, scenes, self._rules, self._policy(policy))

    def why(self, turn: str, expect: str | None = None, *, memory: str | None = None) -> Diagnosis:
        """Where a fact, given as text or by its memory's id, fell out on its way to the prompt."""
        if (expect is None) == (memory is None) or not (expect or memory or "").strip():
            raise MemspanError(
                "Give either the text that you expected (--expect) or an id (--memory)."
            )
        id_ = None if memory is None else self._resolve("memory", memory)
        scene, inquiry = self._scene(turn)
        return (
            why.why_text(expect or "", scene, inquiry)
            if id_ is None
            else why.why_memory(id_, scene, inquiry)
        )

    def original(self, turn: str, policy: str | None = None) -> Original:
        """A turn, ready to be branched from."""
        scene, inquiry = self._scene(turn)
        with self.storage.open() as store:
            verdicts = store.verdicts()
        fetch = functools.partial(self.memory, at=turn)
        return Original(scene, inquiry, self._rules, verdicts, self._policy(policy), fetch)

    def consult(
        self,
        judge: Judge,
        limit: int = 200,
        *,
        session: str | None = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        progress: Callable[[list[_Question]], Iterable[_Question]] = iter,
    ) -> int:
        """Ask the judge about loaded memories that a newer one may correct, newest turns first.

        Its verdicts are stored, and count in every later check. Returns how many pairs `limit`
        left unasked.
        """
        inquiry = self._inquiry()
        pairs = {
            TextPair(old.fingerprint, new.fingerprint): (old, new)
            for scene in reversed(inquiry.select(session, user, since, until))
            for fact in scene.relied_on
            for old, new in inquiry.corrections.suspects(fact, scene)
        }
        with self.storage.open() as store:
            known = store.verdicts(judge.model)
            questions = [item for item in pairs.items() if item[0] not in known]
            for pair, (old, new) in progress(questions[:limit]):
                store.add_verdict(pair, judge.model, judge.corrects(old.content, new.content))
        return max(len(questions) - limit, 0)

    def _policy(self, name: str | None) -> Policy:
        if name is not None and name not in list(Policy):
            raise MemspanError(f"There is no policy {name!r}; choose {', '.join(Policy)}.")
        return self.settings.policy if name is None else Policy(name)

    def _scene(self, turn: str) -> tuple[Scene, Inquiry]:
        id_ = self._resolve("turn", turn)
        inquiry = self._inquiry()
        return inquiry.turns[id_], inquiry

    def _inquiry(self) -> Inquiry:
        with self._lock, self.storage.open() as store:
            return self._inquiry_of(store, store.revision())

    def _inquiry_of(self, store: SqliteStore, revision: object) -> Inquiry:
        """Rebuilt from all operations, but only when the store has changed."""
        if self._known is None or self._known[0] != revision:
            # Read before the turns, so that each operation's turn is there.
            operations = store.operations()
            inquiry = Inquiry(operations, store.newest_turns(None), self.settings, store.verdicts())
            self._known = (revision, inquiry)
        return self._known[1]

    def _resolve(self, what: Literal["turn", "memory"], prefix: str) -> str:
        prefix = prefix.encode("utf-8", "replace").decode()
        with self.storage.open() as store:
            ids = store.ids_starting(what, prefix, _CHOICES_LISTED + 1) if prefix else []
        if len(ids) == 1 or ids[:1] == [prefix]:
            return ids[0]
        if not ids:
            where = "`memspan turns` lists turns" if what == "turn" else "`memspan show` lists ids"
            raise NotFound(
                f"No {what} in {self.folder} has an id starting with {prefix!r}; {where}."
            )
        listed = ", ".join(ids[:_CHOICES_LISTED]) + (", …" if len(ids) > _CHOICES_LISTED else "")
        raise NotFound(f"{prefix!r} fits more than one {what}: {listed}. Give more of the id.")
