"""Decides which text an erasure covers, and takes it out of one operation at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from memspan._text.json_fields import leaves
from memspan.conventions import Kind, Presence, Role
from memspan_collector.batching import batched
from memspan_collector.data.erase_subject import Subject
from memspan_collector.data.quotes import Quotes, is_distinctive
from memspan_collector.model import ERASED, OPERATION_TEXTS, Form, Mention, Message, Operation
from memspan_collector.store.filters import SpanFilter, containing
from memspan_collector.store.interface import Store

_OPERATIONS_PER_BATCH = 2_000


class EraseScope:
    """The text of one user, or of one memory, wherever the store has it."""

    def __init__(self, subject: Subject, store: Store) -> None:
        self.subject, self.memories = subject, subject.memories
        self._texts: dict[str, set[str]] = defaultdict(set)
        details: set[str] = set()
        for mention in (m for op in subject.operations() for m in op.mentions):
            if mention.id in self.memories:
                self._texts[mention.id] |= _strings(mention.content)
                details |= set(filter(is_distinctive, _strings(mention.metadata)))
        texts = {text for own in self._texts.values() for text in own}
        self.lookalikes, shared = self._held_elsewhere(store, set(filter(is_distinctive, texts)))
        """Unrelated memories that hold the same words. They are kept."""
        # A text that is short, or is also someone else's, is erased only in the memory's sessions.
        anywhere = set(filter(is_distinctive, texts - shared))
        self._anywhere, self._nearby = Quotes(anywhere), Quotes(texts | details)

        self._own = _OperationSet(subject.own)
        # Tool definitions are the program's words, which other users' turns have as well.
        fields = [name for name in OPERATION_TEXTS if name != "tools"]
        spoken = (getattr(op, name) for op in subject.own for name in fields)
        said = set(filter(is_distinctive, filter(None, spoken)))
        self._said, self._searched = Quotes(said), Quotes(anywhere | said)
        self._near = _OperationSet(subject.near(self.lookalikes))
        self._assembled, self._checks = _OperationSet([]), dict[str, list[Mention]]()

    def changes(self, store: Store) -> Iterator[tuple[Operation, Operation]]:
        """Yield each stored operation that the erasure concerns, with its erased form."""
        known = {_key(op): op for op in self.subject.operations()}
        quoting = store.find(SpanFilter(text=self._searched.any_in, foreign=True))
        others = (op for op in quoting if _key(op) not in known)
        for operations in (known.values(), others):
            for batch in batched(operations, _OPERATIONS_PER_BATCH):
                self._note_assembled(store, batch)
                pairs = ((op, self.scrub(op)) for op in batch)
                yield from ((op, new) for op, new in pairs if new != op or self.concerns(op))

    def _note_assembled(self, store: Store, batch: list[Operation]) -> None:
        """Look up what was assembled from the batch's foreign spans, which `scrub` needs."""
        traces = {op.trace_id for op in batch if op.form is Form.FOREIGN}
        found = [op for op in store.find(SpanFilter(traces=traces)) if op.form is Form.ASSEMBLED]
        self._assembled = _OperationSet(found)
        self._checks = {op.span: op.having(Role.CHECKED) for op in found}

    def concerns(self, op: Operation) -> bool:
        """Return whether any copy of this span could hold the text, even if this copy does not."""
        return self._is_own(op) or self._names_memory(op) or op in self._near

    def may_be_in(self, unreadable: str) -> bool:
        names = filter(None, (self.subject.user, *self.memories))
        return any(name in unreadable for name in names) or self._nearby.any_in(unreadable)

    def is_left_in(self, op: Operation) -> bool:
        """Return whether an operation still holds text that was to go. It checks `scrub`'s work."""
        texts = [getattr(op, name) for name in OPERATION_TEXTS]
        texts += [message.text for message in op.messages or ()]
        erased = (m for m in op.mentions if m.id in self.memories)
        return (
            any(m.content is not None or m.metadata is not None for m in erased)
            or (self._is_own(op) and any(texts))
            or any(map(self._anywhere.any_in, filter(None, texts)))
        )

    def scrub(self, op: Operation) -> Operation:
        if op.form is Form.FOREIGN and not self._is_used(op):
            return op.without_content()  # a span in no turn may hold anyone's text
        quotes = [self._nearby if op in self._near or self._names_memory(op) else self._anywhere]
        quotes += [self._said] if op.user is None else []

        def scrub(value: Any) -> Any:
            for each in quotes:
                value = each.scrub(value)
            return value

        is_own = self._is_own(op)
        # A write's input and reason usually repeat its memory in other words.
        is_about = op.kind not in (Kind.RETRIEVE, Kind.PROMPT) and self._names_memory(op)
        texts: dict[str, Any] = {
            name: None if is_own or is_about else scrub(getattr(op, name))
            for name in OPERATION_TEXTS
        }
        mentions = [
            mention.without_content()
            if mention.id in self.memories
            else replace(
                mention,
                content=scrub(mention.content)
                if mention.id in self.subject.derived
                else mention.content,
                metadata=self._anywhere.scrub(mention.metadata),
                drop_reason=None if is_own else scrub(mention.drop_reason),
            )
            for mention in op.mentions
        ]
        messages = None
        if op.messages is not None and not is_own:
            unsafe = self._unsafe_messages(op, op.messages)
            messages = [
                Message(role, ERASED if index in unsafe else scrub(text))
                for index, (role, text) in enumerate(op.messages)
            ]
        return replace(op, mentions=mentions, messages=messages, **texts)

    def _unsafe_messages(self, op: Operation, messages: list[Message]) -> set[int]:
        """Return the indexes of messages that hold an erased memory cut short or reformatted."""
        unsafe: set[int] = set()
        for check in self._checks.get(op.span) or op.having(Role.CHECKED):
            if check.id in self.memories and check.presence is not Presence.ABSENT:
                places = range(len(messages)) if check.message is None else [check.message]
                if not any(self._is_quoted(check, messages[place].text) for place in places):
                    unsafe.update(places)
        return unsafe

    def _is_quoted(self, check: Mention, message: str) -> bool:
        if not (texts := self._texts.get(check.id)):  # erased before, or never captured
            return ERASED in message
        return check.presence is not Presence.PARTIAL and bool(Quotes(texts).found_in(message))

    def _is_own(self, op: Operation) -> bool:
        is_anothers = op.user not in (None, self.subject.user)
        return self.subject.is_named_by(op) or (op in self._own and not is_anothers)

    def _is_used(self, foreign: Operation) -> bool:
        is_frame = foreign.kind is Kind.TURN and foreign in self._assembled
        return is_frame or foreign.span in self._assembled.spans

    def _names_memory(self, op: Operation) -> bool:
        return any(mention.id in self.memories for mention in op.mentions)

    def _held_elsewhere(self, store: Store, texts: set[str]) -> tuple[set[str], set[str]]:
        """Return the unrelated memories that hold any of the texts, and those texts."""
        quotes, holders, shared = Quotes(texts), set(), set()
        related = self.memories | self.subject.derived
        others = (m for m in store.descriptions() if m.content and m.id not in related)
        described = ((m.id, "\n".join(_strings(m.content))) for m in others) if texts else ()
        for id_, text in containing(described, quotes.any_in):
            holders.add(id_)
            shared |= quotes.found_in(text)
        return holders, shared


class _OperationSet:
    """A set of operations, with the other senders' spans that they were assembled from."""

    def __init__(self, operations: list[Operation]) -> None:
        self.spans = {op.span for op in operations}
        self._traces = {op.trace_id for op in operations}
        self._turns = {op.turn for op in operations} - {None}

    def __contains__(self, op: Operation) -> bool:
        if op.span in self.spans or op.turn in self._turns:
            return True
        return op.form is Form.FOREIGN and op.turn is None and op.trace_id in self._traces


def _key(op: Operation) -> tuple[str, bool]:
    """A foreign span is stored beside the operation that was assembled from it."""
    return op.span, op.form is Form.FOREIGN


def _strings(value: object) -> set[str]:
    if isinstance(value, str):
        return {value} - {""}
    return {str(leaf) for _, leaf in leaves(value) if not isinstance(leaf, bool)} - {""}
