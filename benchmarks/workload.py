"""A seeded workload: the operations that a busy assistant's spans would read back as.

    workload = Workload(1_000_000)
    write_spool(folder, workload.spans())      # workload_output.py
    write_spool(folder, workload.turns(100))   # it goes on from where it stopped

Hits are chosen by chance, so they have nothing to do with the question. A prompt carries the
session's latest messages, and some turns call tools before they answer.
"""

import hashlib
import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, count
from random import Random
from typing import Any, NamedTuple

import orjson

from memspan.conventions import GEN_AI_OPERATIONS, Kind, Presence, Role
from memspan_collector.model import Mention, Message, Operation
from workload_texts import Texts

_SPANS_PER_USER = 500
_PROCESSES = 4
_HITS = 10
_NOTES_PER_SUMMARY = 8
_HISTORY_MESSAGES = 10
_TOOL_LOOPS = 0.15
_MILLISECOND = 1_000_000
_START = 1_767_225_600 * 10**9  # 2026-01-01
_STORE = "notes"
_INSTRUCTIONS = "You are a personal assistant. Be brief, and use what you remember:\n"
# How a fact of each sort is worded; it is corrected by supersede, update, its key, or not at all.
_FACTS = {
    "superseded": "Works as a buyer at {}",
    "updated": "Takes evening classes at {}",
    "keyed": "Has a dentist called {}",
    "unlinked": "Lives in {}",
}


class Memory(NamedTuple):
    id: str
    content: str
    fingerprint: str
    owner: str | None
    scope: str = "user"
    key: str | None = None

    def mention(self, role: Role, **fields: Any) -> Mention:
        id_, content, fingerprint, owner, scope, key = self
        return Mention(
            id_, role, content, fingerprint, None, _STORE, owner, scope, key=key, **fields
        )


@dataclass
class _User:
    name: str
    notes: list[Memory]
    facts: dict[str, Memory] = field(default_factory=dict)
    unsummarized: list[Memory] = field(default_factory=list)
    summary: Memory | None = None
    overdue: Memory | None = None
    """A bug: the next search returns it, though it has been corrected or deleted."""
    session: str = ""
    turns_left: int = 0
    history: tuple[Message, ...] = ()
    busy_until: int = 0


class Workload:
    def __init__(self, size: int, seed: int = 0, bugs: float = 1.0) -> None:
        """`size` in spans sets the number of users. `bugs` multiplies how often things go wrong."""
        self.size = size
        self.made = 0
        """How many spans so far."""
        self.last_turn = ""
        self._chance = Random(seed)
        self._texts = Texts(self._chance)
        self._bugs = bugs
        self._now = _START
        users = max(3, size // _SPANS_PER_USER)
        self._activity = list(accumulate(1 / (rank + 2) for rank in range(users)))
        self._users = [self._new_user(f"user-{n}") for n in range(users)]
        self.shared = [self._memory(self._texts.note(), None, scope="shared") for _ in range(5)]
        self._sequences = {self._hex(16): count(1) for _ in range(_PROCESSES)}
        self._under_way: list[tuple[int, int, Operation]] = []
        self._clock = 0
        self._common: dict[str, Any] = {}

    def spans(self, how_many: int | None = None) -> Iterator[Operation]:
        """Whole turns, in order of time, until there are this many more spans (default: `size`)."""
        goal = self.made + (self.size if how_many is None else how_many)
        return self._run(lambda _: self.made >= goal)

    def turns(self, how_many: int) -> Iterator[Operation]:
        return self._run(lambda turns: turns >= how_many)

    def _run(self, is_done: Callable[[int], bool]) -> Iterator[Operation]:
        turns = 0
        while not is_done(turns):
            self._now += int(self._chance.expovariate(1 / 3000) * _MILLISECOND)
            (user,) = self._chance.choices(self._users, cum_weights=self._activity)
            if user.busy_until < self._now:
                self._turn(user)
                turns += 1
            yield from self._ended()
        self._now = max([self._now, *(ended for ended, _, _ in self._under_way)])
        yield from self._ended()

    def _ended(self) -> Iterator[Operation]:
        while self._under_way and self._under_way[0][0] <= self._now:
            op = heapq.heappop(self._under_way)[2]
            op.sequence = next(self._sequences[op.process])
            yield op

    def _turn(self, user: _User) -> None:
        if user.turns_left == 0:
            is_endless = user is self._users[0] or self._happens(0.01)
            user.turns_left = self._chance.randint(*((2000, 6000) if is_endless else (2, 30)))
            user.session, user.history = f"chat-{self._hex(12)}", ()
        user.turns_left -= 1
        self.last_turn, span, first = self._hex(16), self._hex(16), self.made
        self._clock = self._now
        self._begin(turn=self.last_turn, session=user.session, user=user.name, parent_span_id=span)
        news = self._texts.note() if self._happens(0.3) else None
        question, answer = self._texts.question(), self._texts.answer()
        said = question if news is None else f"Note this about me: {news}"
        self._add(Kind.TURN_START, 0, input=said)
        self._call_model(user, said, self._search(user, said), answer)
        exchange = (Message("user", said), Message("assistant", answer))
        user.history = (*user.history, *exchange)[-_HISTORY_MESSAGES:]
        if news is not None:
            self._remember(user, news)
        elif self._happens(0.06):
            self._correct(user)
        elif self._happens(0.01) and user.unsummarized:
            self._forget(user)
        end = self._add(Kind.TURN, 0, input=said, output=answer, turn_spans=self.made - first)
        end.span_id, end.parent_span_id, end.started = span, None, self._now
        if self._happens(0.03):
            ok = self._happens(0.7)
            self._add(Kind.FEEDBACK, 0, feedback_ok=ok, reason=None if ok else "That is not right.")
        if len(user.unsummarized) >= _NOTES_PER_SUMMARY:
            self._summarize(user)
        user.busy_until = self._clock

    def _search(self, user: _User, query: str) -> list[Memory]:
        asked: dict[str, Any] = {
            "query": query,
            "owner": user.name,
            "provider": _STORE,
            "method": "search",
        }
        if self._goes_wrong(0.001):
            self._add(Kind.RETRIEVE, 2000, error="TimeoutError", error_message="timed out", **asked)
            return []
        random, notes = self._chance.random, user.notes
        usual = [self.shared[int(random() ** 2 * len(self.shared))], user.summary]
        found = [m for m in usual if m] + [m for m in user.facts.values() if random() < 0.3]
        while len(found) < _HITS:  # the oldest notes are hot, and so are the newest
            note = notes[int(random() ** 3 * len(notes)) * (1 if random() < 0.5 else -1)]
            if note not in found:
                found.append(note)
        self._chance.shuffle(found)
        if self._goes_wrong(0.002):
            user.overdue = self._chance.choice(self._users).notes[0]  # another user's
        if user.overdue and all(m.id != user.overdue.id for m in found):
            found[0] = user.overdue
        user.overdue = None
        scores = sorted((0.35 + 0.6 * random() for _ in found), reverse=True)
        hits = [m.mention(Role.HIT, rank=n + 1, score=scores[n]) for n, m in enumerate(found)]
        self._add(Kind.RETRIEVE, 40, hits, **asked)
        return found

    def _call_model(self, user: _User, said: str, found: list[Memory], answer: str) -> None:
        loaded = 0 if self._goes_wrong(0.002) else self._chance.randint(4, 6)
        lines = [f"- {memory.content}" for memory in found[:loaded]]
        checks = [Mention(m.id, Role.CHECKED, None, m.fingerprint) for m in found]
        for n, check in enumerate(checks):
            check.presence, check.message = (
                (Presence.WHOLE, 0) if n < loaded else (Presence.ABSENT, None)
            )
        if lines and self._goes_wrong(0.002):
            lines[-1] = lines[-1][: len(lines[-1]) * 2 // 3]
            checks[loaded - 1].presence = Presence.PARTIAL
        system = Message("system", _INSTRUCTIONS + "\n".join(lines))
        messages = [system, *user.history, Message("user", said)]
        tool_calls = self._chance.randint(1, 3) if self._happens(_TOOL_LOOPS) else 0
        for call in range(1, tool_calls + 2):
            model: dict[str, Any] = {"provider": "openai", "model": "gpt-4o-mini", "call": call}
            self._add(Kind.PROMPT, 0, checks, messages=messages, **model)
            self._add(Kind.ANSWER, 900, output=answer if call > tool_calls else None, **model)
            request = Message("assistant", f'look_up({{"topic": "{self._texts.topic()}"}})')
            messages = [*messages, request, Message("tool", self._texts.answer())]

    def _remember(self, user: _User, news: str) -> None:
        note = self._memory(news, user.name)
        if self._goes_wrong(0.004):
            self._write(Kind.STORE, note, error="ConnectionError", error_message="reset by peer")
        elif self._goes_wrong(0.003):
            self._write(Kind.STORE, note, pending=True)
        else:
            self._write(Kind.STORE, note)
            user.notes.append(note)
            user.unsummarized.append(note)

    def _correct(self, user: _User) -> None:
        sort = self._chance.choice(list(_FACTS))
        old = user.facts.get(sort)
        wording = "Moved to {}" if old and sort == "unlinked" else _FACTS[sort]
        text = wording.format(self._texts.name())
        new = self._memory(text, user.name, key="dentist" if sort == "keyed" else None)
        if old and sort == "superseded":
            self._write(Kind.SUPERSEDE, new, Mention(old.id, Role.SUBJECT), reason="a new job")
        elif old and sort == "updated":
            new = new._replace(id=old.id)
            self._write(Kind.UPDATE, new, reason="a new school")
        else:
            self._write(Kind.STORE, new)
        user.facts[sort] = new
        if self._goes_wrong(0.2):
            user.overdue = old

    def _forget(self, user: _User) -> None:
        note = user.unsummarized.pop()
        user.notes.pop()
        subject = Mention(note.id, Role.SUBJECT)
        self._add(Kind.FORGET, 20, [subject], provider=_STORE, method="delete")
        if self._goes_wrong(0.1):
            user.overdue = note

    def _summarize(self, user: _User) -> None:
        """A background job rolls the summary forward."""
        self._begin()
        sources = [Mention(m.id, Role.SOURCE) for m in [user.summary, *user.unsummarized] if m]
        user.summary, user.unsummarized = self._memory(self._texts.note(), user.name), []
        self._add(Kind.SUMMARIZE, 1500, [*sources, user.summary.mention(Role.WRITTEN)])

    def _write(self, kind: Kind, memory: Memory, *others: Mention, **fields: Any) -> None:
        written = memory.mention(Role.WRITTEN, origin="user", source=f"message-{self.last_turn}")
        self._add(kind, 60, [*others, written], provider=_STORE, **fields)

    def _begin(self, **common: Any) -> None:
        process = self._chance.choice(list(self._sequences))
        self._common = {"trace_id": self._hex(32), "process": process, **common}

    def _add(
        self, kind: Kind, milliseconds: int, mentions: list[Mention] | None = None, **fields: Any
    ) -> Operation:
        started = self._clock + 50_000
        took = (milliseconds + 0.05) * (0.5 + self._chance.random())
        self._clock = started + int(took * _MILLISECOND)
        op = Operation(
            span_id=self._hex(16),
            kind=kind,
            started=started,
            ended=self._clock,
            mentions=mentions or [],
            name=GEN_AI_OPERATIONS.get(kind) or f"memspan.{kind}",
            service="assistant",
            **self._common,
            **fields,
        )
        self.made += 1
        heapq.heappush(self._under_way, (op.ended, self.made, op))
        return op

    def _new_user(self, name: str) -> _User:
        """With memories from before the recording."""
        return _User(name, [self._memory(self._texts.note(), name) for _ in range(_HITS + 4)])

    def _memory(self, text: str, owner: str | None, **labels: Any) -> Memory:
        fingerprint = hashlib.sha256(orjson.dumps(text)).hexdigest()[:16]
        id_ = "-".join(map(self._hex, (8, 4, 4, 4, 12)))
        return Memory(id_, text, fingerprint, owner, **labels)

    def _hex(self, digits: int) -> str:
        return f"{self._chance.getrandbits(4 * digits):0{digits}x}"

    def _happens(self, share: float) -> bool:
        return self._chance.random() < share

    def _goes_wrong(self, share: float) -> bool:
        return self._happens(share * self._bugs)
