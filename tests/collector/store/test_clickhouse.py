"""What only ClickHouse has to get right: late rows, expiry, windows, and its tables."""

import random
from dataclasses import replace
from functools import partial

import pytest

from memspan_collector.errors import MemspanError
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy, Settings
from memspan_collector.index.index import CheckConfig, Index
from memspan_collector.ingest import assembly
from memspan_collector.model import Arrival, Bookmark, Form, Pruned
from memspan_collector.progress import no_progress
from memspan_collector.rules.catalogue import RULES
from memspan_collector.storage import Storage
from memspan_collector.store.clickhouse import address, cleanup, feed, rows, schema
from memspan_collector.store.clickhouse import store as store_module
from memspan_collector.store.clickhouse.connection import Connection
from otlp import TEA, agent, search
from stores import NOW, ChangeReader, Elsewhere, database_in, foreign, in_order, refusal, write

SECOND = NOW // 10**9


@pytest.fixture
def db(clickhouse):
    return clickhouse.url()


@pytest.fixture
def arrive(db, store):
    """Inserts rows as a collector did at some other time, without looking for earlier copies."""
    connection = Connection(address.parse(db), 60)
    connection.use_database()

    def insert(*stamped):
        written = [(*row, second) for second, op in stamped for row in rows.encode(op)]
        connection.insert("spans", rows.COLUMNS | {"arrived": "UInt32"}, written)

    return insert


def test_rows_that_become_visible_late_are_reported_however_late(store, arrive, monkeypatch):
    monkeypatch.setattr(feed, "PAGE_ROWS", 150)
    ops = [write(n) for n in range(1, 401)]
    stamped = [(SECOND - 10**6 + n * 2_000, op) for n, op in enumerate(ops)]
    late = [stamped.pop(at) for at in (395, 300, 0)]
    ahead = (SECOND + 3_600, write(401))  # from a server whose clock is wrong
    arrive(*stamped, ahead)
    reader = ChangeReader()
    assert len(reader.follow(store)) == 398
    assert len(reader.cursor) < 400
    for (second, op), most in zip(late, (15, 300, 401), strict=True):
        arrive((second, op))
        reported = reader.follow(store)
        assert op.scene in reported
        assert len(reported) <= most
    assert reader.follow(store) == set()
    assert reader.operations(store) == in_order(store.spans()) == [*ops, write(401)]


def test_an_insert_that_was_retried_or_raced_reads_as_one_span(store, arrive, monkeypatch):
    monkeypatch.setattr(feed, "PAGE_ROWS", 2)
    ops = [write(1), write(2, turn=None)]
    arrive(*[(SECOND - age, op) for age in (9, 9, 5) for op in ops], (SECOND, write(1, "Later")))
    assert ChangeReader().operations(store) == in_order(store.spans()) == ops


def test_a_reader_is_not_kept_following_steady_traffic(store, arrive):
    cursor, calls = None, 0
    while calls < 20:
        calls += 1
        arrive((SECOND + 3_600, write(calls)))
        if (changes := store.changes(cursor)).cursor == cursor:
            break
        cursor = changes.cursor
    assert calls < 20
    assert f"tturn{calls}" in store.changes(cursor).scenes


def test_a_replica_that_lags_is_not_believed(clickhouse, folder, monkeypatch):
    monkeypatch.setattr(store_module, "_REPLICA_WAIT_SECONDS", 0.1)
    url, ops = clickhouse.url() + "?cluster=two", [write(1, turn="t"), write(2, turn="t")]
    with Storage(folder.path, url).open_to_add() as store:
        store.add(ops[:1])
        clickhouse.sql(url, "CREATE TABLE behind CLONE AS spans_local")
        store.add(ops[1:])
        _, cursor, recent, _ = store.changes(None)
        clickhouse.sql(url, "EXCHANGE TABLES behind AND spans_local")
        with pytest.raises(MemspanError, match="lacks spans that another has"):
            store.scenes(["tt"], recent)
        cursor = store.changes(cursor).cursor
        clickhouse.sql(url, "EXCHANGE TABLES behind AND spans_local")
        assert "tt" in store.changes(cursor).scenes
        assert in_order(store.scenes(["tt"])) == ops


@pytest.mark.parametrize("lags_during", ["indexing", "checking"])
def test_a_load_balancer_that_turns_to_a_lagging_replica_loses_no_turn(
    clickhouse, db, folder, monkeypatch, lags_during
):
    monkeypatch.setattr(store_module, "_REPLICA_WAIT_SECONDS", 0.1)
    storage = Storage(folder.path, db)
    with storage.open_to_add() as store:
        clickhouse.sql(db, "CREATE TABLE behind CLONE AS spans")
        store.add([write(1, turn="t")])

    def switch_replica():
        clickhouse.sql(db, "EXCHANGE TABLES behind AND spans")

    def switch_when_indexing(task, done, total):
        if task == "Indexing":
            switch_replica()

    def new_reader():
        return Index(storage, CheckConfig(RULES, Settings(), "", reproducible=False))

    if lags_during == "indexing":
        step = partial(new_reader().update, switch_when_indexing)
    else:
        view = new_reader().update(no_progress)
        switch_replica()
        step = partial(view.check, Policy.BALANCED, Selection(), no_progress)
    with pytest.raises(MemspanError, match="lacks spans that another has"):
        step()
    switch_replica()
    assert [turn["id"] for turn in folder.json("turns", "--db", db)] == ["t"]


def test_a_reader_that_assembled_from_less_is_corrected(store):
    spans = foreign(search(2, TEA, parent=1), agent(1, "Tea?", "u", at=(1, 9)))
    store.add(spans[:1])

    def overtaken(*given):
        store.add(spans[1:])
        store.assemble(assembly.assemble)
        return assembly.assemble(*given)

    store.assemble(lambda f, n: overtaken(f, n) if len(f) == 1 else assembly.assemble(f, n))
    store.assemble(assembly.assemble)
    expected = in_order(assembly.assemble(spans, []))
    assert ChangeReader().operations(store) == expected
    store.compact()
    assert in_order(op for op in store.spans() if op.form is not Form.FOREIGN) == expected


@pytest.mark.parametrize("table", ["spans", "spans_local"], ids=["one server", "cluster"])
def test_expired_spans_go_and_do_not_count_as_lost(clickhouse, folder, table):
    db = clickhouse.url() + "?cluster=two" * (table != "spans")
    with Storage(folder.path, db).open_to_add() as store:
        expire(clickhouse, db, folder, store, table)


def expire(clickhouse, db, folder, store, table):
    # Number 3 was lost among the old ones, and number 4 ended after number 5.
    ages = {1: 40, 2: 40, 4: 0, 5: 35, 6: 20, 7: 0}
    ops = {n: write(n, days_ago=age) for n, age in ages.items()}
    store.add([*ops.values(), write(9, days_ago=50, process="gone")])
    reader, storage = ChangeReader(), Storage(folder.path, db)
    assert len(reader.operations(store)) == 7
    storage.keep(30)
    assert reader.operations(store) == in_order(store.spans()) == [ops[4], ops[6], ops[7]]
    assert store.add([ops[1], write(10, days_ago=50, process="gone")]) == {Arrival.PRUNED: 2}
    runs = [Pruned("gone", 1, 10), Pruned("p", 1, 3), Pruned("p", 5, 5)]
    assert store.pruned() == runs
    health = Elsewhere(folder.path, db).doctor()
    assert (health["spans"], health["lost_spans"]) == (3, 0)
    clickhouse.sql(db, f"OPTIMIZE TABLE {table} FINAL")
    assert clickhouse.sql(db, f"SELECT sequence FROM {table} ORDER BY 1") == [(4,), (6,), (7,)]
    assert (reader.follow(store), store.pruned()) == (set(), runs)
    for days in (60, 0):
        storage.keep(days)
        assert (reader.follow(store), store.pruned()) == (set(), runs)
    assert " TTL " not in clickhouse.sql(db, f"SHOW CREATE TABLE {table}").replace("\\n", " ")


def test_a_window_hides_older_spans_from_its_reader_alone(db, folder, store):
    ops = [write(1, days_ago=9), write(2, days_ago=3), write(3)]
    storage = Storage(folder.path, f"{db}?days=7")
    with storage.open() as recent:
        assert recent.add(ops) == {Arrival.NEW: 3}
        assert ChangeReader().operations(recent) == ops[1:]
        assert recent.scenes([ops[0].scene]) == []
        assert recent.pruned() == [Pruned("p", 1, 1)]
        assert in_order(recent.spans()) == ops
    assert (ChangeReader().operations(store), store.pruned()) == (ops, [])
    assert storage.where == f"the last 7 days of {db}"
    assert storage.index != Storage(folder.path, db).index


def test_each_machine_has_its_own_bookmarks_and_all_share_what_was_pruned(db, store, tmp_path):
    mark = Bookmark("pruned.json", 1)
    store.set_pruned([Pruned("p", 1, 2)], mark)
    with Storage(tmp_path / "other", db).open() as other:
        assert other.bookmarks() == {}
        other.set_pruned([Pruned("p", 3, 4)], replace(mark, offset=2))
        other.forget_inputs([])
        assert other.pruned() == [Pruned("p", 1, 4)]
    assert store.bookmarks() == {mark.file: mark}


def test_compact_finishes_a_rewrite_that_was_cut_off(clickhouse, db, store, monkeypatch):
    ops = [write(n, f"Secret {n}") for n in range(1, 2_200)]
    random.Random(0).shuffle(ops)
    store.add(ops)
    with monkeypatch.context() as patch:
        patch.setattr(cleanup, "sweep", lambda _: None)
        store.rewrite([op.without_content() for op in ops[2:]], ops[:1])
    query = "SELECT count(), countIf(body LIKE '%Secret%') FROM spans"
    assert clickhouse.sql(db, query) == [(2 * len(ops) - 1, len(ops))]
    store.compact()
    assert clickhouse.sql(db, query) == [(len(ops) - 1, 1)]


@pytest.mark.parametrize("options", ["", "?cluster=two"])
def test_a_look_up_reads_only_a_corner_of_the_table(clickhouse, folder, options):
    def rows_read(ask):
        query = "SELECT value FROM system.events WHERE event = 'SelectedRows'"
        before = clickhouse.sql(db, query)[0][0]
        ask()
        return clickhouse.sql(db, query)[0][0] - before

    db = clickhouse.url() + options
    with Storage(folder.path, db).open_to_add() as store:
        clickhouse.sql(
            db,
            f"INSERT INTO spans{'_local' * bool(options)} (ended, form, scene_key, trace_key)"
            " SELECT number, 'native', intHash64(number), cityHash64(number, 1) FROM numbers(1e5)",
        )
        store.add([write(1)])
        ((second, count),) = clickhouse.sql(db, "SELECT max(arrived), count() FROM spans")
        assert rows_read(lambda: store.changes(f"[[{second},{count}]]")) < 9_000
        assert rows_read(lambda: store.scenes(["tturn1", "tother"])) < 9_000
        assert rows_read(lambda: store.add([write(3)])) < 9_000


def test_the_engine_takes_the_replicated_and_sharded_definitions(clickhouse):
    url = clickhouse.url("replicated")
    clickhouse.sql(clickhouse.url("default"), "CREATE DATABASE replicated")
    for statement in schema.statements("replicated", "two"):
        clickhouse.sql(url, statement)
    query = "SELECT name, engine FROM system.tables WHERE database = currentDatabase()"
    assert dict(clickhouse.sql(url, query)) == {
        **dict.fromkeys(("spans", "numbers", "notes"), "Distributed"),
        "spans_local": "ReplicatedMergeTree",
        "numbers_local": "ReplicatedAggregatingMergeTree",
        "notes_local": "ReplicatedReplacingMergeTree",
        "numbering": "MaterializedView",
    }
    clickhouse.sql(url, "DROP DATABASE replicated SYNC")  # or they keep trying to start


def test_a_newer_format_is_refused_also_by_a_collector_that_is_running(clickhouse, db, folder):
    running = Storage(folder.path, db)
    with running.open_to_add():
        assert "was made for one server" in refusal(folder, f"{db}?cluster=two")
    clickhouse.sql(db, "INSERT INTO notes (topic, key, value) SELECT 'setting', 'format', '99'")
    assert "newer memspan, in store format 99" in refusal(folder, db)
    with pytest.raises(MemspanError, match="newer memspan"), running.open_to_add():
        pass


def test_a_database_with_someone_elses_table_is_left_alone(clickhouse, db, folder):
    clickhouse.sql(clickhouse.url("default"), f"CREATE DATABASE {database_in(db)}")
    clickhouse.sql(db, "CREATE TABLE spans (id Int64) ENGINE = Memory")
    assert "a table called spans that is not memspan's" in refusal(folder, db)
    assert clickhouse.sql(db, "SHOW TABLES") == "spans"
