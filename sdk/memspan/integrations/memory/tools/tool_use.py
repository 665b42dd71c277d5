"""Sends the spans for one call of a memory tool."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import quote

from memspan import conventions as names
from memspan._core.record import Record
from memspan._core.record_list import MAX_RECORDS
from memspan._lru import LruCache
from memspan._text.serialize import printed
from memspan.conventions import Kind, Role
from memspan.integrations.memory.tools import results
from memspan.integrations.memory.tools.facts import OWNER_FIELDS, ToolFact, first_of
from memspan.integrations.memory.tools.names import snake_case

if TYPE_CHECKING:
    from memspan._text.messages import ToolCall, ToolResult

_WRITES = {Kind.STORE, Kind.UPDATE, Kind.SUPERSEDE, Kind.SUMMARIZE, Kind.TRANSITION, Kind.FORGET}
_MAX_CACHED_TEXT = 4096
_MAX_CACHED_FACTS = 2000
_MAX_CACHED_CHARACTERS = 2_000_000


class ToolCaches:
    """What earlier calls showed, which a later call may refer to."""

    def __init__(self) -> None:
        self.facts: LruCache[ToolFact] = LruCache(_MAX_CACHED_FACTS)
        """By memory id. A call may name a fact by the tool's id, or by a few of its words."""
        self.files: LruCache[tuple[str, str]] = LruCache(_MAX_CACHED_CHARACTERS)
        """Each file's id and text, because an edit names only the part that changes."""


class ToolSpan(Protocol):
    """The part of `SpanBuilder` that tools use. The collector has its own for other senders."""

    def __enter__(self) -> ToolSpan: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> bool | None: ...
    def discard(self) -> None: ...
    def set(self, name: str, value: object) -> None: ...
    def set_text(self, name: str, value: object) -> None: ...
    def gap(self, message: str, *, log: bool = True) -> None: ...
    def mention(self, role: Role, id_: str) -> None: ...
    def describe(
        self, role: Role, record: Record, *, version: str | None = None, rank: int | None = None
    ) -> None: ...


@dataclass
class ToolContext:
    """Where a tool was called."""

    user: object
    caches: ToolCaches
    recorded: Collection[Kind]
    """The kinds of memory operation that something else recorded while the tool ran."""
    new_span: Callable[[Kind, str | None], ToolSpan]
    """Takes the operation's kind and its error."""


class ToolUse:
    """One finished tool call. Its memories belong to the turn's user unless it names an owner."""

    def __init__(self, context: ToolContext, call: ToolCall, result: ToolResult) -> None:
        self._context, self.caches = context, context.caches
        self.name = call.name
        self.arguments = arguments_of(call)
        self.result, self.error = results.read(result)
        # Not decoded, because a file that holds JSON must keep its exact text.
        self.result_text = str(self.result if isinstance(self.result, str) else result.content)
        self._named_owner = first_of(self.arguments, OWNER_FIELDS)
        self.owner = self._named_owner or (None if context.user is None else printed(context.user))

    def memory_id(self, name: str, owner: str | None = None) -> str:
        """Ids include the owner, so that two users' equal texts or paths are two memories."""
        parts = (names.TOOL_PROVIDER, quote(owner or self.owner or "", safe="@"), name)
        return "/".join(filter(None, parts))

    def fact_id(self, fact: ToolFact) -> str:
        return self.memory_id(fact.fingerprint(), fact.owner)

    def known_facts(self) -> list[ToolFact]:
        """Return the owner's recent facts, newest first."""
        return [fact for fact in reversed(self.caches.facts.values()) if fact.owner == self.owner]

    def start_span(self, kind: Kind) -> ToolSpan:
        span = self._context.new_span(kind, self.error)
        span.set(names.PROVIDER, names.TOOL_PROVIDER)
        span.set(names.METHOD, self.name)
        span.set(names.INFERRED, f"a call of the tool {self.name}")
        span.set(names.OWNER, self._named_owner)
        if any(k in self._context.recorded for k in (_WRITES if kind in _WRITES else [kind])):
            span.discard()  # an adapter or the program has recorded what the tool really did
        return span

    def to_record(self, id_: str, content: Any, fact: ToolFact | None = None) -> Record:
        owner, score = (fact.owner, fact.score) if fact else (None, None)
        return Record(
            id_, content, store=names.TOOL_PROVIDER, owner=owner or self.owner, score=score
        )

    def record_search(self, query: str | None, hits: Sequence[ToolFact]) -> None:
        with self.start_span(Kind.RETRIEVE) as span:
            span.set_text(names.QUERY, query)
            self._describe(span, Role.HIT, [] if self.error else hits)

    def record_save(self, facts: Sequence[ToolFact], replaced: Iterable[ToolFact] = ()) -> None:
        old = {self.fact_id(fact) for fact in replaced} - set(map(self.fact_id, facts))
        is_replacement = bool(old and facts) and not self.error
        with self.start_span(Kind.SUPERSEDE if is_replacement else Kind.STORE) as span:
            self._describe(span, Role.WRITTEN, facts)
            if is_replacement:
                self._remove(span, sorted(old))

    def record_forget(self, ids: Sequence[str] | None, *, everything: bool = False) -> None:
        """Record a delete. `ids` is None if the call does not show which memories were removed."""
        if results.says_nothing_found(self.error or self.result or "done"):
            ids, self.error = [], None
        with self.start_span(Kind.FORGET) as span:
            if ids is not None:
                self._remove(span, ids)
            elif not self.error:
                span.gap("a tool deleted memories without showing which", log=False)
                if everything:
                    span.set(names.OWNER, self.owner)

    def _remove(self, span: ToolSpan, ids: Iterable[str]) -> None:
        for id_ in dict.fromkeys(ids):
            span.mention(Role.SUBJECT, id_)
            if not self.error:
                self.caches.facts.pop(id_)

    def _describe(self, span: ToolSpan, role: Role, facts: Sequence[ToolFact]) -> None:
        described: set[str] = set()
        for fact in facts[: MAX_RECORDS + 1]:
            fingerprint = fact.fingerprint()
            if (id_ := self.memory_id(fingerprint, fact.owner)) in described:
                continue
            described.add(id_)
            rank = len(described) if role is Role.HIT else None
            span.describe(
                role, self.to_record(id_, fact.content, fact), version=fingerprint, rank=rank
            )
            if not self.error and len(fact.text) <= _MAX_CACHED_TEXT:
                known = self.caches.facts.get(id_) or fact
                aliases = tuple(dict.fromkeys([*fact.aliases, *known.aliases]))[:8]
                owner = fact.owner or self.owner
                self.caches.facts.put(id_, known._replace(aliases=aliases, owner=owner))


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """Return the arguments with snake-case names, unwrapping the likes of `{"input": {...}}`."""
    given = call.arguments
    if not isinstance(given, dict):
        return {"input": given} if given else {}
    if len(given) == 1 and next(iter(given)) in ("input", "args", "params", "request", "kwargs"):
        inner = results.decode(next(iter(given.values())))
        given = inner if isinstance(inner, dict) else given
    return {snake_case(str(name)): value for name, value in given.items() if value is not None}
