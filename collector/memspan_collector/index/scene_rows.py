"""Writes a batch of scenes, replacing the rows that the index had for those scenes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import orjson

from memspan_collector.history import activity_index, chat_history, counts, text_search
from memspan_collector.history.dependencies import subject
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import partition_key, session_key
from memspan_collector.index import timings
from memspan_collector.index.counters import Counters
from memspan_collector.index.database import Database
from memspan_collector.index.invalidation import Invalidation
from memspan_collector.index.share import Share
from memspan_collector.index.tables import Row, hashed

# The bits of `uses.how`. With none, the scene only names the memory.
RETRIEVED, LOADED, UNDECIDED = 1, 2, 4
_BY_ANSWER = {True: LOADED, False: 0, None: UNDECIDED}
_COUNT_USES = f"""
    UPDATE tallies SET retrieved = retrieved + ?3 * (?2 & {RETRIEVED} > 0),
        loaded = loaded + ?3 * (?2 & {LOADED} > 0),
        undecided = undecided + ?3 * (?2 & {UNDECIDED} > 0)
    WHERE memory = ?1
"""
_SIDE_REPLIES_KEPT = 8
BACKGROUND = hashed("background")


def _partition(scene: Scene) -> int:
    turn = scene.turn
    return BACKGROUND if turn is None else hashed(partition_key(turn.user, turn.session))


class SceneRows:
    """Serves one transaction: the constructor deletes the scenes' rows, and `write` adds rows.

    A worker's index has a `share`. It is never searched, so it gets no words. Of other shares'
    scenes it gets only what rules look up: that the scene exists, its activities and what it names.
    """

    def __init__(
        self,
        database: Database,
        keys: Collection[str],
        invalidation: Invalidation,
        share: Share | None,
    ) -> None:
        self._database, self._invalidation, self._share = database, invalidation, share
        self._counters = Counters(database, "scenes")
        self._uses: Counter[tuple[int, int]] = Counter()
        old = database.among("SELECT key, n, counter FROM scenes WHERE key IN (...)", keys)
        self._numbers: dict[str, int] = {key: n for key, n, _ in old}
        self.named_before: set[str] = set()
        for key, _, counter in old:
            self._counters.remove(counter)
            invalidation.add(hashed(subject("scene", key)))
        self._delete(self._numbers.values())

    def write(self, scenes: Mapping[str, Scene], memories: Mapping[str, int]) -> None:
        """Insert the scenes. `memories` gives the row number of each memory that they mention."""
        database = self._database
        gone = [n for key, n in self._numbers.items() if key not in scenes]
        for table in ("findings", "suspects"):
            database.among(f"DELETE FROM {table} WHERE scene IN (...)", gone)
        last = database.value("SELECT seq FROM sqlite_sequence WHERE name = 'scenes'") or 0
        fresh = (key for key in scenes if key not in self._numbers)
        self._numbers.update({key: n for n, key in enumerate(fresh, last + 1)})
        numbered = [(self._numbers[key], scene) for key, scene in scenes.items()]
        share = self._share
        own = {n for n, scene in numbered if share is None or share.holds(_partition(scene))}
        rows = [(n, *self._scene(scene, n in own)) for n, scene in numbered]
        database.many("INSERT INTO scenes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        turns = [(n, *_turn(scene)) for n, scene in numbered if scene.turn and n in own]
        database.many("INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", turns)
        if share is None:
            database.many(
                "INSERT INTO turn_words (rowid, words) VALUES (?, ?)",
                sorted((turn[0], text_search.tokens(turn[2:4])) for turn in turns),
            )
        timings.add(database, ((n, scene) for n, scene in numbered if n in own))
        notes = [
            (n, hashed(t), time) for n, s in numbered for t, time in activity_index.activities(s)
        ]
        database.many("INSERT OR IGNORE INTO activities VALUES (?, ?, ?)", notes)
        uses = [use for n, scene in numbered for use in _uses(n, scene, memories, n in own)]
        database.many("INSERT INTO uses VALUES (?, ?, ?, ?)", uses)
        self._uses.update([use[1:3] for use in uses if use[2]])
        database.many(_COUNT_USES, sorted((*use, n) for use, n in self._uses.items() if n))
        self._counters.save()
        if self._invalidation.is_needed:
            for _, topic, time in notes:
                self._invalidation.add(topic, time)
            for name in {
                name
                for scene in scenes.values()
                for name in activity_index.invalidated_subjects(scene)
            }:
                self._invalidation.add(hashed(name))

    def _delete(self, numbers: Collection[int]) -> None:
        among = self._database.among
        query = "SELECT id, memory, how FROM uses JOIN memories ON n = memory WHERE scene IN (...)"
        for id_, memory, how in among(query, numbers):
            self.named_before.add(id_)
            self._uses[memory, how] -= 1
        for topic, time in among(
            "SELECT topic, time FROM activities WHERE scene IN (...)", numbers
        ):
            self._invalidation.add(topic, time)
        if self._share is None:
            said = among("SELECT scene, input, output FROM turns WHERE scene IN (...)", numbers)
            self._database.many(
                "INSERT INTO turn_words (turn_words, rowid, words) VALUES ('delete', ?, ?)",
                ((n, text_search.tokens(texts)) for n, *texts in said),
            )
        timings.remove(self._database, numbers)
        for table in ("uses", "activities", "turns"):
            among(f"DELETE FROM {table} WHERE scene IN (...)", numbers)
        among("DELETE FROM scenes WHERE n IN (...)", numbers)

    def _scene(self, scene: Scene, is_own: bool) -> Row:
        complaint = scene.feedback if scene.judged_bad else None
        return (
            scene.key,
            scene.turn and session_key(scene.turn),
            scene.user,
            _partition(scene),
            *(scene.started, scene.last.ended, scene.ended),
            complaint and complaint.ended,
            self._counters.add(counts.of_scene(scene) if is_own else Counter()),
        )


def _turn(scene: Scene) -> Row:
    turn, feedback = scene.turn, scene.feedback
    assert turn is not None
    complaint = feedback.reason if feedback and scene.judged_bad else None
    inferred = (turn.inferred, turn.inferred_ids)
    replies = chat_history.side_replies(scene)[-_SIDE_REPLIES_KEPT:]
    side = orjson.dumps(replies) if replies else None
    return turn.session, turn.input, turn.output, *inferred, scene.error, complaint, side


def _uses(n: int, scene: Scene, memories: Mapping[str, int], is_own: bool) -> Iterator[Row]:
    named = {mention.id for op in scene.operations for mention in op.mentions}
    named.update(link.source for op in scene.operations if op.mentions for link in op.links())
    if scene.turn is not None and is_own:
        for fact in scene.facts:
            named.discard(fact.id)
            how = _BY_ANSWER[fact.loaded] | bool(fact.retrieved) * RETRIEVED
            version = fact.version.number if fact.loaded and fact.version else None
            yield n, memories[fact.id], how, version
    for id_ in named:
        yield n, memories[id_], 0, None
