"""Removes a user's or a memory's text from the store, the spool and the outbox."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from memspan import conventions as names
from memspan._otlp import datadir, json_decoder, json_encoder
from memspan._otlp.json_decoder import DecodedSpan
from memspan._otlp.span import STATUS_ERROR
from memspan.conventions import Kind
from memspan_collector import formatting
from memspan_collector.data import encoding, spool_editing
from memspan_collector.data.erase_scope import EraseScope
from memspan_collector.data.erase_subject import Subject
from memspan_collector.data.spool_editing import RawSpan
from memspan_collector.errors import MemspanError, NotFound
from memspan_collector.ingest import native, reading
from memspan_collector.model import Form, Operation
from memspan_collector.queries.dataset import Dataset
from memspan_collector.store.filters import SpanFilter
from memspan_collector.whatif import branch_store
from memspan_collector.whatif.edits import Action

# These attributes and `memspan.*` hold no text. Any other may be an exporter's copy of the text.
_HARMLESS = frozenset(
    [
        *(names.OPERATION_NAME, names.PROVIDER, names.MODEL, names.ERROR_TYPE),
        *(names.STORE_ID, names.RECORD_ID, names.RECORD_COUNT, names.SESSION, names.USER),
        *("openinference.span.kind", "session.id"),
    ]
)
_TEXTS = (
    *(names.CONTENTS, names.QUERY, names.MESSAGES, names.INPUT, names.OUTPUT),
    *(names.REASON, names.DROP_REASONS, names.ERROR_MESSAGE, names.FILTERS),
    *(names.TOOLS, names.TOOL_CALLS),
)
_SPAN_ID = re.compile(rb'"spanId":"([0-9a-f]{16})"')
_FRESH_SECONDS = 1


class ErasePlan:
    """What an erasure would remove. Nothing changes until `carry_out` is called."""

    def __init__(
        self,
        dataset: Dataset,
        user: str | None,
        memory: str | None,
        take_unattributed: bool = False,
    ) -> None:
        self._dataset, self._storage = dataset, dataset.storage
        self._user, self._takes_all = user, take_unattributed
        self.memory = None if memory is None else dataset.queries().resolve("memory", memory)
        self._work_out()
        if not (self._rewritten or self.scope.subject.unattributed_memories):
            raise NotFound(
                f"No turn or memory in {dataset.storage.name} belongs to the user {user!r}. "
                "`memspan turns` shows users' ids."
            )
        self._made_at = time.monotonic()

    def _work_out(self) -> None:
        with self._storage.open() as store:
            subject = Subject(
                store,
                self._dataset.settings,
                self._user,
                self.memory,
                take_unattributed=self._takes_all,
            )
            self.scope = EraseScope(subject, store)
            changes = list(self.scope.changes(store))
            # A line that the store lacks, or has in another form, can be judged only by reading it.
            self._store_has_every_line = self._storage.is_a_file and not store.rejections(0)[0]
        self._rewritten = [new for _, new in changes]
        self._span_ids = {op.span_id.encode() for op in self._rewritten}
        self.spans = len({old.span for old, new in changes if old != new})
        self._files = {path: n for path in self._all_files() if (n := self._overwrite(path, False))}
        self.lines = sum(self._files.values())
        turns = {op.turn for op in self._rewritten if self.scope.concerns(op)}
        saved = branch_store.BranchStore(self._storage.folder).files()
        self.branches = [path for path in saved if _is_branch_affected(path, self.scope, turns)]

    def carry_out(self) -> None:
        """Erase the files first, so that after a crash the store still has the words to find."""
        if time.monotonic() - self._made_at > _FRESH_SECONDS:
            self._work_out()  # spans may have arrived while the user was being asked
        for path in self._files:
            self._overwrite(path, write=True)
        branch_store.remove(self.branches)
        with self._storage.open() as store:
            store.rewrite(self._rewritten)
            store.compact()
        self._dataset.index.wipe()
        if left := list(self._leftovers()):
            raise MemspanError(
                f"Erasing did not finish: text is left in {formatting.listing(left)}. Run this "
                "command again. If that does not help, report it as a bug in memspan."
            )

    def _leftovers(self) -> Iterator[str]:
        """Read back all that was to be erased, and yield the places that still hold its text."""
        spans = {op.span for op in self._rewritten}
        with self._storage.open_to_read() as store:
            stored = store.find(SpanFilter(traces={op.trace_id for op in self._rewritten}))
            if any(op.span in spans and self.scope.is_left_in(op) for op in stored):
                yield self._storage.name
        for path in self._files:
            lines = spool_editing.spans(path, self._is_planned)
            operations = (reading.operation(span) for span in lines)
            if any(isinstance(op, Operation) and self.scope.is_left_in(op) for op in operations):
                yield str(path)
        yield from (str(path) for path in self.branches if path.exists())

    def _all_files(self) -> list[Path]:
        folders = (self._storage.spool, self._storage.folder / datadir.OUTBOX)
        return [path for folder in folders for path in sorted(folder.rglob("*.jsonl"))]

    def _overwrite(self, path: Path, write: bool) -> int:
        # "[erased]" can be longer than the words that it replaces. Then the span loses all text.
        edits = [partial(self._edit, keep_text=keep) for keep in (True, False)]
        is_in_store = self._store_has_every_line and path.parent == self._storage.spool
        wanted = self._may_be_concerned if is_in_store else None
        return spool_editing.overwrite(path, edits, blank_torn=True, write=write, wanted=wanted)

    def _is_planned(self, line: bytes) -> bool:
        return not self._span_ids.isdisjoint(_SPAN_ID.findall(line))

    def _may_be_concerned(self, line: bytes) -> bool:
        """Return False for a spool line whose span is in the store and has nothing to erase."""
        ids = _SPAN_ID.findall(line)
        # An agent may have written a line for this user since the store was read.
        is_users = self._user is not None and orjson.dumps(self._user) in line
        is_as_the_sdk_writes = len(ids) == 1 and line.endswith(b"}]}]}]}")
        return is_users or not is_as_the_sdk_writes or ids[0] in self._span_ids

    def _edit(self, raw: RawSpan, *, keep_text: bool) -> RawSpan | None:
        (span,) = json_decoder.spans({"resourceSpans": [{"scopeSpans": [{"spans": [raw]}]}]})
        op = reading.operation(span)
        if not isinstance(op, Operation) or op.form is Form.FOREIGN:
            # Any attribute of another sender's span may hold text, so the whole span is removed.
            concerned = isinstance(op, Operation) and self.scope.concerns(op)
            return None if concerned or self.scope.may_be_in(repr(raw)) else raw
        assert isinstance(span, DecodedSpan)
        scrubbed = self.scope.scrub(op)
        has_extras = "events" in raw or any(
            not _is_harmless(key) and key not in _TEXTS for key in span.attributes
        )
        if scrubbed == op and not (has_extras and self.scope.concerns(op)):
            return raw
        attributes = [item for item in raw["attributes"] if _is_harmless(str(item.get("key")))]
        if keep_text:
            texts = encoding.texts(_as_in_line(scrubbed, span)) | {
                names.CONTENTS: _contents(span, scrubbed)
            }
            attributes += json_encoder.key_values(texts)
        edited = {name: value for name, value in raw.items() if name != "events"}
        if span.failure:
            edited["status"] = {"code": STATUS_ERROR}
        return edited | {"attributes": attributes}


def _as_in_line(op: Operation, span: DecodedSpan) -> Operation:
    """Return the operation without the messages that its line gives only by number."""
    if op.messages is None or names.MESSAGE_NUMBERS not in span.attributes:
        return op
    numbers, first = native.message_numbers(span)
    numbered = dict(zip(numbers, op.messages, strict=True))
    return replace(op, messages=[numbered[n] for n in sorted(numbered) if n >= first])


def _is_harmless(key: str) -> bool:
    return key in _HARMLESS or (key.startswith("memspan.") and key not in _TEXTS)


def _contents(span: DecodedSpan, op: Operation) -> str | None:
    """Encode the memories' text in its old order, since `memspan.records` refers to it by index."""
    if all(mention.content is None and mention.metadata is None for mention in op.mentions):
        return None
    records: Any = span.attributes[names.RECORDS]
    records = json_decoder.loads(records.encode()) if isinstance(records, str) else records
    entries = {
        index: encoding.contents_entry(mention)
        for record, mention in zip(records, op.mentions, strict=True)
        if (index := record.get("content_index")) is not None
    }
    return encoding.json([entries.get(index, {}) for index in range(max(entries) + 1)])


def _is_branch_affected(path: Path, scope: EraseScope, turns: set[str | None]) -> bool:
    """Return whether a saved branch is of an erased turn, or names or quotes erased text."""
    try:
        branch = branch_store.read(path)
    except MemspanError:
        return True  # an unreadable file may hold anyone's text
    ids = {id_ for edit in branch.edits for id_ in (edit.memory, edit.value)}
    texts = [edit.value or "" for edit in branch.edits if edit.action is Action.EDIT]
    texts.append(branch.expect or "")
    typed = Operation("", "", Kind.ANSWER, 0, 0, output="\n".join([branch.name, *texts]))
    is_quoted = scope.scrub(typed) != typed
    return branch.turn in turns or not ids.isdisjoint(scope.memories) or is_quoted
