"""The stored formats, as literal bytes. Stores that users already have hold these bytes."""

import gzip
import sqlite3
from contextlib import closing
from dataclasses import fields, replace

import orjson
import pytest

from compatibility import clickhouse_dump
from compatibility.release import RELEASES
from memspan.conventions import Kind, Presence, Role
from memspan_collector.model import (
    Bookmark,
    Form,
    Mention,
    Message,
    Operation,
    Rejection,
    Relation,
)
from memspan_collector.storage import Storage
from memspan_collector.store import codec
from memspan_collector.store.clickhouse import schema
from memspan_collector.store.sqlite import database
from memspan_collector.store.sqlite.store import SqliteStore
from stores import in_order, write

NEW_FORMAT = (
    "The stored format has changed. Keep reading the old one, add a SQLite migration, raise "
    "schema.FORMAT, and add the new format's bytes to this file beside the old."
)


def named(names):
    """Give each text field its own name as its value, so that a swap shows."""
    return {name: name for name in names.split()}


MENTION = Mention(
    **named("id fingerprint store owner scope tier status origin source key restates drop_reason"),
    role=Role.HIT,
    content={"text": "café"},
    metadata={"tags": [1, True]},
    derived_from=["parent"],
    importance=0.5,
    expires_at=21,
    written_at=22,
    never_expires=True,
    trimmed=False,
    masked=True,
    rank=23,
    score=0.25,
    selected=False,
    presence=Presence.PARTIAL,
    message=24,
)
# A boolean has too few values to tell fields apart, so this mention sets them otherwise.
OTHER_MENTION = Mention(id="other", role=Role.SUBJECT, masked=False)
FORMAT_1 = Operation(
    **named("process turn session user name parent_span_id service provider method model inferred"),
    **named("store owner error status approved_by query input output reason error_message"),
    trace_id="1" * 32,
    span_id="2" * 16,
    kind=Kind.LINK,
    started=100,
    ended=130,
    sequence=11,
    mentions=[MENTION, OTHER_MENTION],
    form=Form.ASSEMBLED,
    members=["member"],
    pending=True,
    historical=False,
    lower_is_better=True,
    relation=Relation.SUPPORTS,
    feedback_ok=False,
    turn_spans=12,
    claims=["3" * 48],
    trimmed=13,
    masked=14,
    gaps=["gap"],
    messages=[Message(role="user", text="Hello")],
)
FORMAT_2 = replace(FORMAT_1, call=15, **named("purpose inferred_ids clock"))
FORMAT_3 = replace(
    FORMAT_2, input_tokens=16, **named("embedder filters tool_choice tools tool_calls")
)

BOOKMARK = Bookmark(file="file", offset=40, line=3, head="head")
REJECTION = Rejection(file="file", line=2, cause="cause")

# ClickHouse
BODY_START = (
    b'{"trace_id":"11111111111111111111111111111111","span_id":"2222222222222222",'
    b'"kind":"link","started":100,"ended":130,"process":"process","sequence":11,'
    b'"turn":"turn","session":"session","user":"user","mentions":[{"id":"id","role":"hit",'
    b'"content":{"text":"caf\xc3\xa9"},"fingerprint":"fingerprint","metadata":{"tags":[1,'
    b'true]},"store":"store","owner":"owner","scope":"scope","tier":"tier",'
    b'"status":"status","origin":"origin","source":"source","key":"key",'
    b'"derived_from":["parent"],"restates":"restates","importance":0.5,"expires_at":21,'
    b'"written_at":22,"never_expires":true,"trimmed":false,"masked":true,"rank":23,'
    b'"score":0.25,"selected":false,"drop_reason":"drop_reason","presence":"partial",'
    b'"message":24},{"id":"other","role":"subject","masked":false}],"form":"assembled",'
    b'"members":["member"],"name":"name","parent_span_id":"parent_span_id",'
    b'"service":"service","provider":"provider","method":"method","model":"model",'
    b'"inferred":"inferred","store":"store","owner":"owner","error":"error","pending":true,'
    b'"historical":false,"lower_is_better":true,"status":"status",'
    b'"approved_by":"approved_by","relation":"supports","feedback_ok":false,'
    b'"turn_spans":12,"claims":["333333333333333333333333333333333333333333333333"],'
    b'"trimmed":13,"masked":14,"gaps":["gap"],"query":"query","input":"input",'
    b'"output":"output","reason":"reason","error_message":"error_message",'
    b'"messages":[["user","Hello"]]'
)
BODY_END_2 = b',"call":15,"purpose":"purpose","inferred_ids":"inferred_ids","clock":"clock"}'
BODY_END_3 = BODY_END_2[:-1] + (
    b',"embedder":"embedder","input_tokens":16,"filters":"filters",'
    b'"tool_choice":"tool_choice","tools":"tools","tool_calls":"tool_calls"}'
)
CLICKHOUSE_ROW_QUERY = (
    "SELECT ended, span_key, form, version, merit, scene, scene_key, trace_key, body"
    " FROM spans WHERE form != 'claim'"
)
CLICKHOUSE_ROW = [
    *(130, 10395218575939923162, "assembled", 0, 15, "tturn"),
    *(16367463621410720389, 13357668609147353664),
]

# SQLite
OPERATION_ROW = (
    *(bytes.fromhex("1" * 32 + "2" * 16), "assembled", 15, 130, "turn", "session", "user"),
    (
        b'[30,"process",11,"parent_span_id","owner",2,3,4,5,6,7,[["user"],[8]],[[1,2],[23,'
        b'null],[0.25,null],[false,null],[9,0],["partial",null],[24,null]]]'
    ),
)
DETAILS_3 = (
    b'[30,"process",11,"parent_span_id","owner",2,3,4,5,6,7,8,9,10,[["user"],[11]],[[1,2],[23,'
    b'null],[0.25,null],[false,null],[12,0],["partial",null],[24,null]]]'
)
DESCRIPTIONS = [
    (
        1,
        (
            b'["id","hit","fingerprint",{"tags":[1,true]},"store","owner","scope","tier","status",'
            b'"origin","source","key",["parent"],"restates",0.5,21,22,true,false,true]'
        ),
        1,
    ),
    (
        2,
        (
            b'["other","subject",null,null,null,null,null,null,null,null,null,null,null,null,null,'
            b"null,null,null,null,false]"
        ),
        0,
    ),
]
CONTENT = b'{"text":"caf\xc3\xa9"}'
LABELS_START = (
    b'["link","assembled","supports",["member"],"name","service","provider","method",'
    b'"model","inferred","store","error",true,false,true,"status","approved_by",false,12,'
    b'["333333333333333333333333333333333333333333333333"],13,14,["gap"]'
)
LABELS_END_2 = b',15,"purpose","inferred_ids","clock"]'
LABELS_END_3 = b',15,"purpose","inferred_ids","clock","embedder",16,"tool_choice"]'
TEXTS = [
    *(b'"query"', b'"input"', b'"output"', b'"reason"', b'"error_message"'),
    *(b'"Hello"', b'"drop_reason"'),
]

BODIES = {1: BODY_START + b"}", 2: BODY_START + BODY_END_2, 3: BODY_START + BODY_END_3}
LABELS = {1: LABELS_START + b"]", 2: LABELS_START + LABELS_END_2, 3: LABELS_START + LABELS_END_3}
every_format = pytest.mark.parametrize(
    ("number", "operation"), [(1, FORMAT_1), (2, FORMAT_2), (3, FORMAT_3)]
)


def sqlite_tables(number):
    texts, row = [CONTENT, LABELS[number], *TEXTS], OPERATION_ROW
    if number >= 3:
        texts[7:7] = [b'"filters"', b'"tools"', b'"tool_calls"']
        row = (*row[:-1], DETAILS_3)
    return {
        "operations (span, form, merit, ended, turn, session, user, details)": [row],
        "descriptions (id, json, content)": DESCRIPTIONS,
        "texts (id, json)": list(enumerate(texts, 1)),
    }


def select(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def test_every_field_has_a_place_in_both_codecs():
    operation, mention = ({field.name for field in fields(cls)} for cls in (Operation, Mention))
    assert set(codec.OPERATION_KEYS) == operation, NEW_FORMAT
    assert set(codec.MENTION_KEYS) == mention, NEW_FORMAT
    # SQLite's tests below write these examples and read them back, so no field may be unset.
    unset = [f.name for x in (FORMAT_3, MENTION) for f in fields(x) if getattr(x, f.name) is None]
    assert not unset, NEW_FORMAT
    assert len(database.migrations()) == schema.FORMAT == max(BODIES)


@every_format
def test_a_body_is_read(number, operation):
    assert repr(codec.decode(BODIES[number])) == repr(operation), NEW_FORMAT


def test_clickhouse_writes_these_values(clickhouse, folder):
    with Storage(folder.path, db := clickhouse.url()).open_to_add() as store:
        store.add_from_file([FORMAT_3], [REJECTION], Bookmark("file"), BOOKMARK)
    ((*columns, body),) = clickhouse.sql(db, CLICKHOUSE_ROW_QUERY)
    assert columns == CLICKHOUSE_ROW, NEW_FORMAT
    assert orjson.loads(body) == orjson.loads(BODIES[3]), NEW_FORMAT
    notes = "SELECT topic, key, value FROM notes WHERE file = 'file' ORDER BY topic"
    assert clickhouse.sql(db, notes) == [
        ("bookmark", "", '["file",40,3,"head"]'),
        ("rejection", '[2,"cause"]', "1"),
    ]


@every_format
def test_sqlite_rows_are_read(number, operation, tmp_path):
    with closing(database.connect(path := tmp_path / "store.db", 1)) as connection:
        for table, rows in sqlite_tables(number).items():
            marks = ",".join("?" * len(rows[0]))
            if not table.startswith("operations"):  # any unique hash will do for reading
                table, marks = table.replace(")", ", hash)"), f"{marks}, randomblob(16)"
            connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    with closing(SqliteStore(path)) as store:
        assert repr(list(store.spans())) == repr([operation]), NEW_FORMAT


def test_sqlite_writes_these_rows(tmp_path):
    with closing(SqliteStore(path := tmp_path / "store.db")) as store:
        store.add_from_file([FORMAT_3], [REJECTION], Bookmark("file"), BOOKMARK)
    for table, rows in sqlite_tables(3).items():
        name, columns = table.removesuffix(")").split(" (")
        assert select(path, f"SELECT {columns} FROM {name}") == rows, NEW_FORMAT
    assert select(path, "SELECT * FROM bookmarks") == [("file", 40, 3, "head")]
    assert select(path, "SELECT * FROM rejections") == [("file", 2, "cause")]


def assert_old_spans_stay_beside_a_new_one(store):
    old, new = list(store.spans()), write(1, call=2, purpose="summary", inferred_ids="user")
    store.add([new])
    store.compact()
    assert len(old) > 20
    assert in_order(store.spans()) == in_order([*old, new])


def test_a_sqlite_store_of_format_1_is_upgraded_when_opened(tmp_path):
    path = tmp_path / "store.db"
    path.write_bytes(gzip.decompress((RELEASES / "0.1.0/memspan.db.gz").read_bytes()))
    assert select(path, "PRAGMA user_version") == [(1,)]
    with closing(SqliteStore(path)) as store:
        assert select(path, "PRAGMA user_version") == [(3,)]
        assert_old_spans_stay_beside_a_new_one(store)


def test_a_clickhouse_store_of_format_1_is_upgraded_by_a_write_and_not_by_a_read(
    clickhouse, folder
):
    db = clickhouse_dump.restore(RELEASES / "0.1.0", clickhouse)
    query = "SELECT argMax(value, written) FROM notes WHERE topic = 'setting' AND key = 'format'"
    with Storage(folder.path, db).open() as store:
        assert list(store.spans())
        assert clickhouse.sql(db, query) == [("1",)]
        assert_old_spans_stay_beside_a_new_one(store)
    assert clickhouse.sql(db, query) == [("3",)]
