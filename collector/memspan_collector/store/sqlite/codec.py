"""Encodes operations as rows of the `operations` table and decodes them, many at a time.

Each distinct text is stored once in `texts`, and each distinct description of a memory once in
`descriptions`. Rows refer to both by number. The column `operations.details` is a JSON list:

    duration, process, sequence, parent span, owner,
    the numbers in `texts` of: the labels, query, input, output, reason, error message,
        and from format 3 on the filters, tools and tool calls,
    messages: null, or their roles and the numbers of their texts,
    mentions: null, or a list of numbers in `descriptions` and then a list for each field of
        `_per_operation`, or null if no mention has it. Drop reasons are numbers in `texts`.

This layout is a stored format, and so is the order of `_LABELS`, `_TEXTS`, `_per_operation` and
`_description`. Add a field at the end of a list, with a migration, which raises the format.
"""

import dataclasses
import hashlib
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice, repeat, starmap
from operator import attrgetter, itemgetter
from typing import Any

import orjson

from memspan.conventions import Kind, Presence, Role
from memspan_collector.batching import batched
from memspan_collector.gc_control import gc_paused
from memspan_collector.model import Form, Mention, Message, Operation, Relation
from memspan_collector.store.copies import Copy

_LABELS = (
    *("kind", "form", "relation", "members", "name", "service", "provider", "method", "model"),
    *("inferred", "store", "error", "pending", "historical", "lower_is_better", "status"),
    *("approved_by", "feedback_ok", "turn_spans", "claims", "trimmed", "masked", "gaps"),
    *("call", "purpose", "inferred_ids", "clock"),  # from format 2 on
    *("embedder", "input_tokens", "tool_choice"),  # from format 3 on
)
"""Fields that many operations have in common. They are stored together, as one text."""
_labels = attrgetter(*_LABELS)
_TEXTS = (
    *("query", "input", "output", "reason", "error_message"),
    *("filters", "tools", "tool_calls"),  # from format 3 on
)
_texts = attrgetter(*_TEXTS)
_per_operation = attrgetter("rank", "score", "selected", "drop_reason", "presence", "message")
"""What a mention says of the memory's part in one operation."""
_OWNER, _TEXT_NUMBERS = 4, slice(5, -2)  # in `details`
_CONTENT = 2  # in a description
_METADATA, _DERIVED_FROM, _RESTATES = 3, 12, 13  # in a description without its content
_REASONS = 4  # among the lists of `details`' mentions
_NO_TEXT = 0  # the number that stands for None
_NONES = repeat(None)
_HASH_BYTES = 16
_ROWS_PER_BATCH = 5_000
_ROLE_NAMED = {role.value: role for role in Role}
_PRESENCE_NAMED = {presence.value: presence for presence in Presence}
_EACH_NUMBER = "json_each(?) AS listed CROSS JOIN"

SELECT = "SELECT span, ended, turn, session, user, details FROM operations WHERE "
"""The start of a query whose rows `decode` takes."""

_Text = str | bytes | None
"""Bytes stand for the JSON value that they encode."""


def _description(m: Mention) -> tuple[Any, ...]:
    """Return what a mention says of the memory itself, which repeats from search to search."""
    return (
        m.id, m.role, m.content, m.fingerprint, m.metadata, m.store, m.owner, m.scope, m.tier,
        m.status, m.origin, m.source, m.key, m.derived_from, m.restates, m.importance,
        m.expires_at, m.written_at, m.never_expires, m.trimmed, m.masked,
    )  # fmt: skip


def _argument_picker() -> Callable[[Sequence[Any]], Any]:
    """Return a function from a description, plus a final None, to the arguments of `Mention`.

    Keyword arguments would be as independent of the order of `Mention`'s fields, but slower.
    """
    names: list[Any] = [field.name for field in dataclasses.fields(Mention)]
    stored = _description(Mention(*names))
    return itemgetter(*(stored.index(name) if name in stored else -1 for name in names))


_mention_arguments = _argument_picker()


def insert(connection: sqlite3.Connection, copies: Sequence[Copy]) -> None:
    mentions = [mention for op, _ in copies for mention in op.mentions]
    descriptions = iter(_store_descriptions(connection, mentions))
    texts = iter(_store_texts(connection, _texts_of(op for op, _ in copies)))
    rows = []
    for op, priority in copies:
        details: list[Any] = [op.ended - op.started, op.process, op.sequence]
        details += (op.parent_span_id, op.owner, *islice(texts, 1 + len(_TEXTS)), None, None)
        if op.messages is not None:
            details[-2] = [role for role, _ in op.messages], list(islice(texts, len(op.messages)))
        if op.mentions:
            details[-1] = _encode_mentions(op.mentions, descriptions, texts)
        span, json = bytes.fromhex(op.trace_id + op.span_id), orjson.dumps(details)
        rows.append((span, op.form.value, priority, op.ended, op.turn, op.session, op.user, json))
    connection.executemany("INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def _texts_of(operations: Iterable[Operation]) -> list[_Text]:
    """List the operations' texts in the order in which `insert` takes their numbers."""
    texts: list[_Text] = []
    for op in operations:
        labels = orjson.dumps(_labels(op))
        texts += (labels, *_texts(op))
        if op.messages:
            texts += [text for _, text in op.messages]
        if op.mentions:
            texts += [m.drop_reason for m in op.mentions if m.drop_reason is not None]
    return texts


def _encode_mentions(
    mentions: list[Mention], descriptions: Iterator[int], texts: Iterator[int]
) -> list[Any]:
    blank = (None,) * len(mentions)
    values = zip(*map(_per_operation, mentions), strict=True)
    columns: list[Any] = [list(islice(descriptions, len(mentions)))]
    columns += [None if column == blank else column for column in values]
    if reasons := columns[_REASONS]:
        columns[_REASONS] = [_NO_TEXT if reason is None else next(texts) for reason in reasons]
    return columns


def _store_texts(connection: sqlite3.Connection, texts: list[_Text]) -> list[int]:
    """Store the texts that are new, and return the number of every text."""
    encoded = {
        text: text if isinstance(text, bytes) else orjson.dumps(text)
        for text in dict.fromkeys(texts)
        if text is not None
    }
    numbers, new = _look_up(connection, "texts", encoded.values())
    connection.executemany("INSERT INTO texts VALUES (?, ?, ?)", new)
    by_text: dict[_Text, int] = {text: numbers[json] for text, json in encoded.items()}
    by_text[None] = _NO_TEXT
    return [by_text[text] for text in texts]


def _store_descriptions(connection: sqlite3.Connection, mentions: Iterable[Mention]) -> list[int]:
    """Store the descriptions that are new, and return the number of every mention's."""
    encoded = list(map(orjson.dumps, map(_description, mentions)))
    numbers, new = _look_up(connection, "descriptions", encoded)
    # The content goes with the texts, or metadata that changes at every hit would repeat it.
    fields = [orjson.loads(json) for _, _, json in new]
    values = [each.pop(_CONTENT) for each in fields]
    contents = _store_texts(connection, [None if v is None else orjson.dumps(v) for v in values])
    connection.executemany(
        "INSERT INTO descriptions VALUES (?, ?, ?, ?)",
        [
            (number, digest, orjson.dumps(each), content)
            for (number, digest, _), each, content in zip(new, fields, contents, strict=True)
        ],
    )
    return [numbers[json] for json in encoded]


def _look_up(
    connection: sqlite3.Connection, table: str, values: Iterable[bytes]
) -> tuple[dict[bytes, int], list[tuple[int, bytes, bytes]]]:
    """Return every value's number, and (number, hash, value) for the values not yet stored."""
    distinct = list(dict.fromkeys(values))
    hashes = [hashlib.blake2b(value, digest_size=_HASH_BYTES).digest() for value in distinct]
    # One blob in and one list out take a third of the time of a parameter and a row for each.
    query = f"""
        SELECT (SELECT coalesce(max(id), 0) FROM {table}), json_group_array(
            (SELECT id FROM {table} WHERE hash = substr(?, value, {_HASH_BYTES}))
        ) FROM json_each(?)
    """
    offsets = _sorted_json(range(1, len(hashes) * _HASH_BYTES, _HASH_BYTES))
    last, found = connection.execute(query, (b"".join(hashes), offsets)).fetchone()
    numbers, new = {}, []
    for value, digest, number in zip(distinct, hashes, orjson.loads(found), strict=True):
        if number is None:
            number = last = last + 1
            new.append((number, digest, value))
        numbers[value] = number
    return numbers, new


def load(connection: sqlite3.Connection, where: str, *values: object) -> list[Operation]:
    """Return the operations that meet a condition. Call it inside a transaction."""
    return decode(connection, connection.execute(SELECT + where, values).fetchall())


@gc_paused()
def decode(connection: sqlite3.Connection, rows: list[Any]) -> list[Operation]:
    if not rows:
        return []
    all_details = [orjson.loads(row[-1]) for row in rows]
    text_numbers, description_numbers = _references(all_details)
    texts = _load_texts(connection, text_numbers)
    descriptions = load_descriptions(connection, description_numbers)
    all_labels = {n: _decode_labels(texts[n]) for n in {details[5] for details in all_details}}
    operations = []
    for (span, ended, turn, session, user, _), details in zip(rows, all_details, strict=True):
        took, process, sequence, parent, owner, labels, *numbers, messages, mentions = details
        (kind, fields), ids = all_labels[labels], span.hex()
        op = Operation(
            trace_id=ids[:32], span_id=ids[32:], kind=kind, started=ended - took, ended=ended
        )
        op.process, op.sequence, op.parent_span_id = process, sequence, parent
        op.turn, op.session, op.user, op.owner = turn, session, user, owner
        if any(numbers):  # an older format's list is shorter
            for field, number in zip(_TEXTS, numbers, strict=False):
                setattr(op, field, texts[number])
        for field, value in fields:
            setattr(op, field, value)
        if messages:
            op.messages = list(map(Message, messages[0], map(texts.__getitem__, messages[1])))
        if mentions:
            op.mentions = _decode_mentions(mentions, descriptions, texts)
        operations.append(op)
    return operations


def _decode_labels(stored: list[Any]) -> tuple[Kind, list[tuple[str, Any]]]:
    """Return the kind, and the other labels that are set. An older format's list is shorter."""
    kind, form, relation, *rest = stored
    labels = zip(_LABELS[1:], [Form(form), relation and Relation(relation), *rest], strict=False)
    return Kind(kind), [(field, value) for field, value in labels if value is not None]


def _decode_mentions(
    columns: list[Any], descriptions: dict[int, tuple[Any, ...]], texts: dict[int, Any]
) -> list[Mention]:
    numbers, ranks, scores, selected, reasons, presences, messages = columns
    mentions = list(starmap(Mention, map(descriptions.__getitem__, numbers)))
    per_operation = zip(
        mentions,
        ranks or _NONES,
        scores or _NONES,
        selected or _NONES,
        map(texts.__getitem__, reasons) if reasons else _NONES,
        map(_PRESENCE_NAMED.get, presences) if presences else _NONES,
        messages or _NONES,
        strict=False,
    )
    for values in per_operation:
        m, m.rank, m.score, m.selected, m.drop_reason, m.presence, m.message = values
    return mentions


def _load_texts(connection: sqlite3.Connection, numbers: Collection[int]) -> dict[int, Any]:
    query = f"SELECT texts.id, texts.json FROM {_EACH_NUMBER} texts ON texts.id = listed.value"
    found = connection.execute(query, [_sorted_json(numbers)])
    return {_NO_TEXT: None} | {number: orjson.loads(json) for number, json in found}


def load_descriptions(
    connection: sqlite3.Connection, numbers: Collection[int]
) -> dict[int, tuple[Any, ...]]:
    """Return each description as the arguments of `Mention`."""
    query = (
        f"SELECT d.id, d.json, texts.json FROM {_EACH_NUMBER} descriptions AS d"
        " ON d.id = listed.value LEFT JOIN texts ON texts.id = content"
    )
    found = {}
    for number, json, content in connection.execute(query, [_sorted_json(numbers)]):
        id_, role, *rest = orjson.loads(json)
        values = (id_, _ROLE_NAMED[role], content and orjson.loads(content), *rest, None)
        found[number] = _mention_arguments(values)
    return found


def delete_unreferenced(connection: sqlite3.Connection) -> None:
    """Delete the texts and descriptions that no operation refers to."""
    # One byte for each number takes a fortieth of the memory of a set.
    last = "SELECT coalesce(max(id), 0) FROM "
    used = {
        table: bytearray(connection.execute(last + table).fetchone()[0] + 1)
        for table in ("texts", "descriptions")
    }
    for rows in batched(connection.execute("SELECT details FROM operations"), _ROWS_PER_BATCH):
        found = _references(orjson.loads(details) for (details,) in rows)
        for marks, numbers in zip(used.values(), found, strict=True):
            for number in numbers:
                marks[number] = True
    for number, content in connection.execute("SELECT id, content FROM descriptions"):
        used["texts"][content] |= used["descriptions"][number]
    for table, marks in used.items():
        unused = ((number,) for number, is_used in enumerate(marks) if not is_used)
        connection.executemany(f"DELETE FROM {table} WHERE id = ?", unused)


def owner(details: bytes) -> str | None:
    found: str | None = orjson.loads(details)[_OWNER]
    return found


def memory_ids(connection: sqlite3.Connection) -> Iterator[tuple[int, list[str | None]]]:
    """Yield each description's number, with the ids of its memory and of that memory's sources."""
    for number, json in connection.execute("SELECT id, json FROM descriptions"):
        fields = orjson.loads(json)
        yield number, [fields[0], fields[_RESTATES], *(fields[_DERIVED_FROM] or ())]


def metadata(connection: sqlite3.Connection) -> Iterator[tuple[int, Any]]:
    rows = connection.execute("SELECT id, json FROM descriptions")
    return ((n, value) for n, json in rows if (value := orjson.loads(json)[_METADATA]))


def referring(
    rows: Iterable[tuple[int, bytes]], texts: set[int], descriptions: set[int]
) -> Iterator[int]:
    """Yield the ids of the rows whose `details` hold any of these numbers."""
    for id_, json in rows:
        details = orjson.loads(json)
        is_described = details[-1] and not descriptions.isdisjoint(details[-1][0])
        if is_described or (texts and not texts.isdisjoint(_text_numbers(details))):
            yield id_


def _references(all_details: Iterable[list[Any]]) -> tuple[set[int], set[int]]:
    """Return the numbers of the texts, and of the descriptions, that these rows refer to."""
    texts: set[int] = set()
    descriptions: set[int] = set()
    for details in all_details:
        texts.update(_text_numbers(details))
        if mentions := details[-1]:
            descriptions.update(mentions[0])
    return texts, descriptions


def _text_numbers(details: list[Any]) -> list[int]:
    numbers = details[_TEXT_NUMBERS]
    if messages := details[-2]:
        numbers += messages[1]
    if mentions := details[-1]:
        numbers += mentions[_REASONS] or ()
    return numbers


def _sorted_json(numbers: Collection[int]) -> str:
    """Return a parameter for `json_each`, sorted because neighbouring rows share a page."""
    return orjson.dumps(sorted(numbers)).decode()
