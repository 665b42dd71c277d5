"""Makes, reads and writes regression test files. They are data, and never name code to run."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from memspan import Record
from memspan._settings import hint
from memspan._text.times import utc_text
from memspan.conventions import LABEL_FIELDS
from memspan.testing.contract import Case, Check, Expectation
from memspan_collector import formatting
from memspan_collector.errors import MemspanError
from memspan_collector.history import claims
from memspan_collector.history.memory import Memory
from memspan_collector.history.settings import Policy
from memspan_collector.history.status import FORGOTTEN, is_retired, word
from memspan_collector.model import Position
from memspan_collector.validation import NonEmptyText, check_choice, convert
from memspan_collector.whatif import json_files, repairs
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.context import MemoryDiff
from memspan_collector.whatif.regression import checks

SUFFIX = ".memspan.json"
_FORMAT, _VERSION = "memspan-test", 1
_MESSAGE_SHOWN = 300
_KEYS_OF_CHECK = {
    Check.NO_FINDINGS: ("policy", "ignore"),
    Check.ANSWER: ("text",),
    Check.TOOL_CALL: ("text",),
}


@dataclass
class _Memory:
    """The fields of `Record`, as the file holds them."""

    id: NonEmptyText
    content: str | int | float | list[Any] | dict[str, Any]
    store: str | None = None
    owner: str | None = None
    scope: str | None = None
    tier: str | None = None
    status: str | None = None
    origin: str | None = None
    source: str | None = None
    derived_from: list[str] | None = None
    key: str | None = None
    importance: int | float | None = None
    expires_at: str | None = None
    score: int | float | None = None
    metadata: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.derived_from, self.expires_at = self.derived_from or None, self.expires_at or None
        if self.expires_at and utc_text(self.expires_at) is None:
            raise ValueError(f"expires_at must be an ISO 8601 time, not {self.expires_at[:60]!r}.")


@dataclass
class _Test:
    input: NonEmptyText
    memories: list[_Memory]
    expect: list[Expectation]
    name: str | None = None
    user: str | None = None
    session: str | None = None


class CaseFile(NamedTuple):
    case: Case
    expectations: Sequence[Expectation]


def encode(test: CaseFile) -> bytes:
    fields = _present(test.case)
    fields["expect"] = list(map(_present, test.expectations))
    del fields["memories"]  # the longest part goes last
    fields["memories"] = list(map(_present, test.case.memories))
    return json_files.encode(_FORMAT, _VERSION, fields)


def read(path: Path) -> CaseFile:
    with json_files.reading(path, _FORMAT, _VERSION) as document:
        test = convert(document, _Test)
        for id_, times in Counter(memory.id for memory in test.memories).most_common(1):
            if times > 1:
                raise MemspanError(f"Two memories have the id {id_!r}. Rename one.")
        if not test.expect:
            raise MemspanError("expect is empty, so the test could never fail. Add a check.")
        for number, expectation in enumerate(test.expect):
            _check_keys(expectation, f"expect[{number}]")
    memories = [Record(**vars(memory)) for memory in test.memories]
    case = Case(test.name or name_of(path), test.input, test.user, test.session, memories)
    return CaseFile(case, test.expect)


def name_of(path: Path) -> str:
    return path.name.removesuffix(SUFFIX).removesuffix(".json")


def _check_keys(expectation: Expectation, place: str) -> None:
    allowed = _KEYS_OF_CHECK.get(expectation.check, ("text", "key"))
    for key in _present(expectation):
        if key not in ("check", *allowed):
            raise MemspanError(f"unknown key {place}.{key}. {hint(key, allowed)}")
    if expectation.policy:
        check_choice(expectation.policy, list(Policy), f"{place}.policy")


def _present(value: Any) -> dict[str, Any]:
    items = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    return {name: item for name, item in items if item is not None and item != ()}


def case_from(branch: Branch, name: str, answer: str | None = None) -> CaseFile:
    """Make a test: given these memories, the agent must build the branch's context.

    `answer` is a text that the agent's answer must contain.
    """
    turn = branch.original.turn
    if not (turn.input or "").strip():
        raise MemspanError(
            "A test needs the turn's question, which was not captured. Record the turn again with "
            "its input, and with capture_content on."
        )
    for row in branch.rows:
        if row.after.content is None and (row.change or row.after.loaded):
            raise MemspanError(
                f"A test needs the text of {row.id}, which was not captured. Record the turn "
                "again with capture_content on."
            )
    ignore = tuple(_allowed(branch))
    expectations = [
        *_load_expectations(branch),
        Expectation(Check.NO_FINDINGS, policy=str(branch.policy), ignore=ignore),
        *([Expectation(_answer_check(branch), answer)] if answer and answer.strip() else []),
    ]
    case = Case(name, turn.input or "", turn.user, turn.session, _relevant_memories(branch))
    return CaseFile(case, expectations)


def warnings(branch: Branch) -> list[str]:
    """Say which problems a test made from the branch would let an agent have."""
    found = [
        f"The test allows every {rule} finding, because the branch still has one: "
        f"{formatting.shorten(message, _MESSAGE_SHOWN)} To catch it, repair it on the branch, "
        "or take the rule out of the file's `ignore`."
        for rule, message in _allowed(branch).items()
    ]
    if doubted := [branch.original.named(row.id) for row in _wrongly_loaded(branch)]:
        found.append(
            f"The branch loads {formatting.listing(doubted)}, which a correct agent may leave out. "
            "The test passes either way."
        )
    return found


def _allowed(branch: Branch) -> dict[str, str]:
    """Return the message of a remaining finding for each rule that the test has to ignore.

    A finding about a search, such as a leak, remains when its memory is dropped, because a branch
    keeps the turn's searches. Dropping it shows that the test is meant to catch that finding.
    """
    dropped = {row.id for row in branch.rows if row.leaves}
    faults = (finding for finding in branch.findings if finding.is_agent_fault)
    return {f.rule: f.message for f in faults if dropped.isdisjoint(f.memories[:1])}


def _answer_check(branch: Branch) -> Check:
    """If the changed call was a step on the way to the answer, its tool calls are checked."""
    original = branch.original
    is_step = (
        original.reply and original.reply.tool_calls and original.call != len(original.prompts)
    )
    return Check.TOOL_CALL if is_step else Check.ANSWER


def _wrongly_loaded(branch: Branch) -> list[MemoryDiff]:
    """Return the loaded memories that are retired, or that repairing a finding would take out."""
    faults = [finding for finding in branch.findings if finding.is_agent_fault]
    ids = set(repairs.objected_to(faults, branch.original.scene.history))
    ids.update(id_ for f in faults if f.rule in repairs.EITHER_SIDE for id_ in f.memories)
    loaded = (row for row in branch.rows if row.after.loaded)
    return [row for row in loaded if row.id in ids or is_retired(row.after.status)]


def _load_expectations(branch: Branch) -> Iterator[Expectation]:
    """Expect the kept memories too, or an agent that loads nothing would pass."""
    loaded = [row for row in branch.rows if row.after.loaded]
    unwanted = [
        row.before.content
        for row in branch.rows
        if row.leaves or (row.before.fingerprint != row.after.fingerprint and not row.reworded)
    ]
    doubted = {row.id for row in _wrongly_loaded(branch)}
    for row in (row for row in loaded if row.id not in doubted):
        if (text := claims.plain(row.after.content).strip()) and not row.after.partial:
            yield Expectation(Check.LOADED, text)
    for text in (claims.plain(content).strip() for content in unwanted):
        # Text that a kept memory also contains could never be kept out of the prompt.
        if text and not any(checks.holds(row.after.content, text) for row in loaded):
            yield Expectation(Check.NOT_LOADED, text)


def _relevant_memories(branch: Branch) -> list[Record]:
    """Return the turn's memories, their sources, and the memories that its findings name."""
    original, rows = branch.original, {row.id: row for row in branch.rows}
    at = original.moment.position
    ancestry, history = original.inquiry.ancestry, original.inquiry.history
    named = [id_ for finding in branch.findings_before for id_ in finding.memories]
    parents = [parent for id_ in rows for parent in ancestry.parents(id_, at)]
    others = (history.memory(id_) for id_ in (*named, *parents) if id_ not in rows)
    memories = {m.id: m for m in others if word(m.at(at).status) != FORGOTTEN}
    memories |= {id_: row.memory for id_, row in rows.items()}

    def age(memory: Memory) -> tuple[int, Position, int]:
        return memory.at(at).written_at or 0, *memory.first_named

    records = []
    for memory in sorted(memories.values(), key=age):
        state, row = memory.at(at), rows.get(memory.id)
        fields: dict[str, Any] = {name: getattr(state, name) for name in LABEL_FIELDS}
        content = state.content if row is None else row.after.content
        is_restated = row is not None and row.after.status != row.before.status
        if row is not None and is_restated:
            fields["status"] = row.after.status
        # A memory that was valid during the turn must not fail the test by expiring later.
        if state.expires_at and state.expires_at <= original.moment.ended and not is_restated:
            fields["expires_at"] = formatting.iso_time(state.expires_at)
        if content is not None:
            made_from = [id_ for id_ in ancestry.parents(memory.id, at) if id_ in memories]
            fields |= {"importance": state.importance, "metadata": state.metadata}
            records.append(Record(memory.id, content, derived_from=made_from or None, **fields))
    return records
