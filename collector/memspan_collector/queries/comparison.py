"""Compares two recordings of the same questions: what each turn loaded, and what was found."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from memspan.conventions import Presence
from memspan_collector.batching import batched
from memspan_collector.errors import MemspanError
from memspan_collector.history.chat_history import Fate, SessionHistory, answering_prompt
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import Selection
from memspan_collector.model import IN_TURN, TurnSummary
from memspan_collector.queries.queries import Queries
from memspan_collector.queries.signatures import Signature, SignatureIndex, signatures, stable_text
from memspan_collector.rules.findings import Finding

_SCENES_PER_LOAD = 200
_IN_PROMPT = {Fate.KEPT: True, Fate.UNKNOWN: None}


class Item(NamedTuple):
    """A memory, or an earlier message of the user's, as one turn had it."""

    id: str
    content: Any
    keys: frozenset[str]
    """Two items are the same if they share a key."""
    loaded: bool | None
    is_cut: bool = False


@dataclass(frozen=True, eq=False)
class TurnContents:
    turn: TurnSummary
    question: str | None
    """The input as it is compared."""
    memories: list[Item]
    is_complete: bool
    """Whether a memory that is not listed is known not to have been loaded."""
    history: list[Item] | None
    """The user's earlier messages that the prompt has or may have. None if it is not on record."""
    summary: str | None


class Snapshot:
    """All that a comparison needs of one recording, which can then be closed."""

    def __init__(self, queries: Queries, policy: str | None, name: str) -> None:
        self.turns = list(_contents(queries))
        if not self.turns:
            raise MemspanError(
                f"No turn is recorded in {name}, so there is nothing to compare. Name a data "
                "folder, such as .memspan, or a file that `memspan export` wrote."
            )
        self.report = queries.check(policy)
        self.signatures = signatures(self.report, queries.view.inquiry().history)


class Difference(NamedTuple):
    gained: list[Item]
    lost: list[Item]
    unknown: list[Item]
    """Loaded in one recording, and perhaps in the other."""


@dataclass(frozen=True)
class TurnPair:
    before: TurnContents
    after: TurnContents
    memories: Difference
    history: Difference
    cut: list[Item]
    """Memories that were whole before, and are cut short after."""
    restored: list[Item]
    """Memories that were cut short before, and are whole after."""

    @property
    def summary_changed(self) -> bool:
        is_known = self.before.history is not None and self.after.history is not None
        return is_known and self.before.summary != self.after.summary

    @property
    def context_changed(self) -> bool:
        return any((*self.memories, *self.history, self.cut, self.restored, self.summary_changed))

    @property
    def answer_changed(self) -> bool:
        answers = {self.before.turn.output, self.after.turn.output}
        return len(answers - {None}) == 2


@dataclass(frozen=True)
class Comparison:
    pairs: list[TurnPair]
    only_before: list[TurnSummary]
    only_after: list[TurnSummary]
    new: list[list[Finding]]
    """Problems, each with its findings, worst first."""
    fixed: list[list[Finding]]
    remaining: int
    limits: list[str]
    """What could not be checked in the later recording, where a problem may then go unseen."""

    @property
    def paired_by_order(self) -> int:
        return sum(None in (p.before.question, p.after.question) for p in self.pairs)

    def was_asked_again(self, problem: list[Finding]) -> bool:
        """If not, the problem may be missing from the later recording without being fixed."""
        unpaired = set(self.only_before)
        return any(finding.turn not in unpaired for finding in problem)


def compare(before: Snapshot, after: Snapshot) -> Comparison:
    partners = _partners(before.turns, after.turns)
    paired = set(partners.values())
    earlier, later = (SignatureIndex(each.signatures.values()) for each in (before, after))

    def problems(of: Snapshot, wanted: Callable[[Signature], bool]) -> list[list[Finding]]:
        return [p for p in of.report.problems if wanted(of.signatures[p[0].problem])]

    new = problems(after, lambda signature: earlier.covering(signature) is None)
    return Comparison(
        [_pair(partners[each], each) for each in after.turns if each in partners],
        [each.turn for each in before.turns if each not in paired],
        [each.turn for each in after.turns if each not in partners],
        new,
        problems(before, lambda signature: not any(later.matches(signature))),
        len(after.signatures) - len(new),
        ["No memory was seen."] * bool(after.report.unseen) + after.report.limits,
    )


def _partners(
    before: list[TurnContents], after: list[TurnContents]
) -> dict[TurnContents, TurnContents]:
    """Map later turns to earlier ones. Equal questions go by user and session, then by order."""
    # If one recording has no text, the other's questions are of no use either.
    has_text = all(any(each.question for each in turns) for turns in (before, after))

    def key(each: TurnContents, fields: int) -> Hashable:
        return (has_text and each.question, each.turn.user, each.turn.session)[:fields]

    partners: dict[TurnContents, TurnContents] = {}
    for fields in (3, 2, 1):
        taken = set(partners.values())
        waiting: dict[Hashable, deque[TurnContents]] = defaultdict(deque)
        for each in before:
            if each not in taken:
                waiting[key(each, fields)].append(each)
        for each in after:
            if each not in partners and (candidates := waiting[key(each, fields)]):
                partners[each] = candidates.popleft()
    return partners


def _pair(before: TurnContents, after: TurnContents) -> TurnPair:
    gained, maybe_gained = _only_in(after.memories, before.memories, before.is_complete)
    lost, maybe_lost = _only_in(before.memories, after.memories, after.is_complete)
    history = Difference([], [], [])
    if before.history is not None and after.history is not None:
        came, went = (
            _only_in(one, other, True)[0]
            for one, other in ((after.history, before.history), (before.history, after.history))
        )
        history = Difference(came, went, [])
    return TurnPair(
        *(before, after, Difference(gained, lost, maybe_gained + maybe_lost), history),
        *(_cut_only_in(after, before), _cut_only_in(before, after)),
    )


def _only_in(
    items: list[Item], others: list[Item], is_complete: bool
) -> tuple[list[Item], list[Item]]:
    """Return the loaded items that `others` did not load, and those that they may have loaded."""
    yes, no, maybe = (
        {key for other in others if other.loaded is answer for key in other.keys}
        for answer in (True, False, None)
    )
    missing: list[Item] = []
    unknown: list[Item] = []
    for item in items:
        if item.loaded and yes.isdisjoint(item.keys):
            is_known = maybe.isdisjoint(item.keys) and (is_complete or item.keys & no)
            (missing if is_known else unknown).append(item)
    return missing, unknown


def _cut_only_in(one: TurnContents, other: TurnContents) -> list[Item]:
    whole = {key for m in other.memories if m.loaded and not m.is_cut for key in m.keys}
    return [m for m in one.memories if m.is_cut and m.keys & whole]


def _contents(queries: Queries) -> Iterator[TurnContents]:
    for turns in batched(queries.turns.newest_turns(Selection(), None)[::-1], _SCENES_PER_LOAD):
        inquiry = queries.view.inquiry()
        for scene in inquiry.load([IN_TURN + turn.id for turn in turns]):
            yield _contents_of(scene, inquiry, queries)


def _contents_of(scene: Scene, inquiry: Inquiry, queries: Queries) -> TurnContents:
    assert scene.turn is not None
    memories = []
    for fact in scene.facts:
        text = None if fact.content is None else stable_text(fact.content)
        keys = frozenset(filter(None, [text, fact.version.fingerprint if fact.version else None]))
        is_cut = fact.presence is Presence.PARTIAL
        memories.append(
            Item(fact.id, fact.content, keys or frozenset([fact.id]), fact.loaded, is_cut)
        )
    messages = summary = None
    if (prompt := answering_prompt(scene)) and prompt.messages is not None:
        history = SessionHistory(scene, inquiry, queries.lookup).history
        summary = history.summary.text if history.summary else None
        messages = [
            Item(said.turn.id, said.text, frozenset([said.text]), _IN_PROMPT[fate])
            for said, fate in history.fates.items()
            if said.role == "user" and fate in _IN_PROMPT
        ]
    question = scene.question and stable_text(scene.question)
    return TurnContents(scene.turn, question, memories, scene.whole, messages, summary)
