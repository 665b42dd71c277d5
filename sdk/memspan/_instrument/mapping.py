"""`Verb`, which declares what a method does to memory, and its validation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from memspan import conventions as names
from memspan._core.record import Record
from memspan._instrument import paths

if TYPE_CHECKING:
    from typing_extensions import Unpack

Source = str | Callable[[Any], object]
"""A path such as `result.rows.0`, or a function of the call."""

VerbName = Literal[
    "store", "update", "retrieve", "load", "supersede", "summarize", "transition", "link", "forget"
]


class VerbFields(TypedDict, total=False):
    id: Source
    content: Source
    store: Source
    owner: Source
    scope: Source
    tier: Source
    status: Source
    origin: Source
    source: Source
    derived_from: Source
    key: Source
    importance: Source
    expires_at: Source
    score: Source
    metadata: Source
    alias: Source
    input: Source
    query: Source
    filters: Source
    embedder: Source
    lower_is_better: Source
    pending: Source
    historical: Source
    reason: Source
    by: Source
    sources: Source
    to: Source
    approved_by: Source
    relation: Source
    target: Source
    error: Source


RECORD_FIELDS = tuple(field.name for field in dataclasses.fields(Record))
MEMORY_FIELDS = (*RECORD_FIELDS, "alias")
# For each verb, its required fields other than `id`, and its optional fields.
_FIELDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "store": ((), (*MEMORY_FIELDS, "pending", "input", "embedder")),
    "update": ((), (*MEMORY_FIELDS, "reason", "embedder")),
    "retrieve": ((), (*MEMORY_FIELDS, "query", "lower_is_better", "filters", "embedder")),
    "load": ((), ("historical",)),
    "supersede": ((), ("by", "reason")),
    "summarize": (("sources",), (*MEMORY_FIELDS, "reason")),
    "transition": (("to",), ("reason", "approved_by")),
    "link": (("relation", "target"), ()),
    "forget": ((), ("owner", "reason")),
}


class Verb:
    """What one method does to memory, and where a call holds each field.

    A field is a path that starts at a parameter's name, `result`, `self` or `item`; or a function
    of an object that has those as attributes.

    Args:
        verb: Which of memspan's verbs the method amounts to.
        each: The list of memories, if there are several. `item` is then each of them in turn.
        when: Paths, and the values that they must have for the call to count.
        fixed: Fields that are the same in every call, such as `{"tier": "episodic"}`.
        misses: What a successful call does that cannot be recorded. It is noted as a gap.
        fields: A Record's fields, and the verb's own arguments. `alias` is the provider's own id,
            where `id` adds a prefix to it. `input` is the text that a store was given. `error` is
            for a method that reports a failure in its result.
    """

    def __init__(
        self,
        verb: VerbName,
        *,
        each: Source | None = None,
        when: Mapping[str, object] | None = None,
        fixed: Mapping[str, object] | None = None,
        misses: str | None = None,
        **fields: Unpack[VerbFields],
    ) -> None:
        self.verb = verb
        self.each = each
        self.when = when or {}
        self.fixed = fixed or {}
        self.misses = misses
        self.fields: dict[str, Any] = dict(fields)

    def problems(self, parameters: Sequence[str] | None) -> Iterator[str]:
        """Yield each mistake in this verb. `parameters` are the method's, or None if unknown."""
        if self.verb not in _FIELDS:
            yield f"{self.verb!r} is not a verb{hint(self.verb, list(_FIELDS))}"
            return
        needed, optional = _FIELDS[self.verb]
        allowed = list(dict.fromkeys(["id", *needed, *optional, "error"]))
        given = [*self.fields, *self.fixed]
        for name in (name for name in given if name not in allowed):
            yield f"{self.verb} has no field {name!r}{hint(name, allowed)}"
        for name in (name for name in ("id", *needed) if name not in given):
            yield f"{self.verb} needs the field {name!r}"
        if self.fixed.get("relation", names.RELATIONS[0]) not in names.RELATIONS:
            yield f"the field 'relation' must be one of {', '.join(names.RELATIONS)}"
        sources = [*self.fields.items(), *(("when", path) for path in self.when)]
        for name, source in sources if self.each is None else [("each", self.each), *sources]:
            if problem := self._source_problem(name, source, parameters):
                yield f"the field {name!r} {problem}"

    def _source_problem(
        self, name: str, source: object, parameters: Sequence[str] | None
    ) -> str | None:
        if callable(source):
            return None
        if not isinstance(source, str) or not all(source.split(".")):
            return f"must be a path or a function; a constant goes in fixed={{{name!r}: ...}}"
        first = paths.root(source)
        if first == "item" and "item" not in (parameters or ()):
            if self.each is None:
                return "starts at 'item', which needs `each`"
            return None if name in MEMORY_FIELDS else "is one for the whole call, not each 'item'"
        roots = ["result", "self", *(parameters or ())]
        if parameters is not None and first not in roots:
            return f"starts at {first!r}, which is no parameter{hint(first, roots)}"
        return None


Methods = Mapping[str, Verb | Sequence[Verb]]


def hint(word: object, choices: Sequence[str]) -> str:
    import difflib  # imported late, because only an error message needs it

    close = difflib.get_close_matches(str(word), choices, 1)
    return f"; did you mean {close[0]!r}?" if close else f"; choose from {', '.join(choices)}"
