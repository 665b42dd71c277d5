"""Several records held field by field, so that each field is handled in one step."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from memspan._core.record import Record

PER_HIT_FIELDS = frozenset(["id", "content", "score", "metadata"])
"""The fields in which the hits of one search usually differ."""

_OTHER_FIELDS = [f.name for f in dataclasses.fields(Record) if f.name not in PER_HIT_FIELDS]
_other_values = attrgetter(*_OTHER_FIELDS)


class RecordBatch(NamedTuple):
    common: Mapping[str, Any]
    """The fields that have one value in all the records."""
    columns: Mapping[str, Sequence[Any]]
    """Each record's value for the remaining fields, of which `id` is always one."""

    @classmethod
    def of(cls, records: Sequence[Record]) -> RecordBatch:
        columns: dict[str, Sequence[Any]] = {
            "id": [record.id for record in records],
            "content": [record.content for record in records],
            "score": [record.score for record in records],
            "metadata": [record.metadata for record in records],
        }
        rows = list(map(_other_values, records))
        if not _are_alike(rows):
            columns.update(zip(_OTHER_FIELDS, zip(*rows, strict=True), strict=False))
            return cls({}, columns)
        named = zip(_OTHER_FIELDS, rows[0], strict=True)
        return cls({name: value for name, value in named if value is not None}, columns)

    def records(self) -> list[Record]:
        return [
            Record(**self.common, **dict(zip(self.columns, row, strict=True)))
            for row in zip(*self.columns.values(), strict=True)
        ]


def _are_alike(rows: list[tuple[Any, ...]]) -> bool:
    """Only text counts as alike, because 1, 1.0 and True are equal but are recorded differently."""
    is_text = {str, type(None)}.issuperset(map(type, chain.from_iterable(rows)))
    return is_text and 0 < len(rows) == rows.count(rows[0])
