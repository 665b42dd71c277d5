"""The turn's memories before and after a branch's changes."""

from dataclasses import dataclass, replace
from typing import Any

from memspan.conventions import Presence, Role
from memspan_collector import formatting
from memspan_collector.errors import MemspanError
from memspan_collector.history.facts import Fact
from memspan_collector.history.memory import Memory
from memspan_collector.history.status import Status
from memspan_collector.ingest.content import TextLimits
from memspan_collector.model import Mention
from memspan_collector.whatif import repairs
from memspan_collector.whatif.edits import Action, Edit
from memspan_collector.whatif.original_turn import OriginalTurn


@dataclass(frozen=True)
class MemorySnapshot:
    content: Any
    fingerprint: str | None
    status: Status | None
    loaded: bool | None
    partial: bool = False


@dataclass
class MemoryDiff:
    memory: Memory
    before: MemorySnapshot
    after: MemorySnapshot
    replaces: str | None = None
    """The id of the memory whose place in the prompt this memory takes."""
    reworded: bool = False
    """Whether the new text was typed by the user, and is not a recorded version."""

    @property
    def id(self) -> str:
        return self.memory.id

    @property
    def leaves(self) -> bool:
        return self.before.loaded is not False and self.after.loaded is False

    @property
    def enters(self) -> bool:
        return not self.before.loaded and bool(self.after.loaded)

    @property
    def reads_differently(self) -> bool:
        before, after = self.before, self.after
        return (before.fingerprint, before.partial) != (after.fingerprint, after.partial)

    @property
    def change(self) -> str | None:
        before, after = self.before, self.after
        changes = {
            "dropped": self.leaves,
            "swapped in" if self.replaces else "added": self.enters,
            "reworded" if self.reworded else "latest version": (
                before.fingerprint != after.fingerprint
            ),
            "made whole": before.partial and not after.partial and not self.leaves,
            f"now {after.status}": before.status != after.status,
        }
        return ", ".join(words for words, applies in changes.items() if applies) or None


class BranchContext:
    def __init__(self, original: OriginalTurn) -> None:
        self._original = original
        self.rows = {fact.id: _recorded(fact) for fact in original.scene.facts}

    def apply(self, edit: Edit) -> Edit:
        """Apply the edit, and return it with full ids and with a swap's successor filled in."""
        assert edit.memory is not None
        row, value = self._row(edit.memory), edit.value
        if edit.action is Action.DROP:
            self._take_out(row)
        elif edit.action is Action.ADD:
            if row.after.loaded and not row.after.partial:
                raise MemspanError(f"{self._name(row)} is loaded already. Choose another.")
            self._put_in(row)
        elif edit.action is Action.SWAP:
            value = self._swap(row, value)
        elif edit.action is Action.EDIT:
            new = TextLimits().describe(Mention(row.id, Role.WRITTEN), value)
            if new.trimmed:
                raise MemspanError(
                    "The new text is longer than a recorded memory may be. Shorten it."
                )
            row.after = replace(
                row.after, content=new.content, fingerprint=new.fingerprint, partial=False
            )
            row.reworded, value = True, new.content
        else:
            status = self._original.inquiry.history.classify((value or "").strip())
            row.after = replace(row.after, status=status)
        return Edit(edit.action, row.id, value)

    def _row(self, given: str) -> MemoryDiff:
        memory, moment = self._original.memory(given), self._original.moment
        if memory.id not in self.rows:
            version = memory.at(moment.position).version
            if version is None:
                raise MemspanError(
                    f"{memory.named()} ({memory.id}) was not on record yet when this turn built "
                    "its prompt. Choose an older one, or edit the text of one that was loaded."
                )
            snapshot = MemorySnapshot(
                version.content, version.fingerprint, memory.status_during(moment), False
            )
            self.rows[memory.id] = MemoryDiff(memory, snapshot, snapshot)
        return self.rows[memory.id]

    def _take_out(self, row: MemoryDiff) -> None:
        if row.after.loaded is False:
            raise MemspanError(
                f"{self._name(row)} is not loaded, so it cannot be taken out. Choose one that is."
            )
        row.after, row.replaces = replace(row.after, loaded=False), None

    def _put_in(self, row: MemoryDiff) -> None:
        row.after = replace(row.after, loaded=True, partial=False)

    def _swap(self, row: MemoryDiff, given: str | None) -> str:
        given = given or repairs.successor(row.id, self._original.replay())
        if given is None:
            raise MemspanError(
                f"{self._name(row)} had no successor on record. Name the memory to load in its "
                "place (on the command line, as OLD=NEW)."
            )
        new, place = self._row(given), row.replaces or row.id
        self._take_out(row)
        if new is row:
            latest = row.memory.at(self._original.moment.position).version
            if latest is None or latest.fingerprint == row.after.fingerprint:
                raise MemspanError(
                    f"{self._name(row)} was the latest version already. Name the memory to load "
                    "in its place (on the command line, as OLD=NEW)."
                )
            row.after = replace(row.after, content=latest.content, fingerprint=latest.fingerprint)
        elif not new.after.loaded:
            new.replaces = place
        self._put_in(new)
        return new.id

    def _name(self, row: MemoryDiff) -> str:
        content = row.after.content
        return f"Memory {row.id}" if content is None else f"{formatting.quote(content)} ({row.id})"


def _recorded(fact: Fact) -> MemoryDiff:
    fingerprint = fact.version.fingerprint if fact.version else None
    partial = fact.presence is Presence.PARTIAL
    snapshot = MemorySnapshot(fact.content, fingerprint, fact.status, fact.loaded, partial)
    return MemoryDiff(fact.memory, snapshot, snapshot)
