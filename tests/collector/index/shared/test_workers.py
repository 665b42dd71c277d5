"""What workers publish must answer every query as a local index of the same spans does."""

import os
import random
import shutil
import subprocess
import threading
import time
from dataclasses import replace
from itertools import count, islice

import pytest

from memspan.conventions import Kind
from memspan_collector import Project
from memspan_collector.errors import MemspanError
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy
from memspan_collector.index import build
from memspan_collector.index.share import Share
from memspan_collector.index.shared import publisher, schema, tables
from memspan_collector.index.shared import worker as worker_module
from memspan_collector.index.shared.view import SharedView
from memspan_collector.index.shared.worker import Worker
from memspan_collector.model import TextPair
from memspan_collector.presentation import json_shapes
from memspan_collector.progress import no_progress
from memspan_collector.queries.dataset import Dataset
from memspan_collector.queries.memories import MemoryGroup, Order
from memspan_collector.store.clickhouse import builds
from memspan_collector.store.clickhouse import store as store_module
from memspan_collector.store.clickhouse.connection import Connection
from random_history import RandomHistory, deliveries
from recording import MEMSPAN, until
from stores import DAY, Elsewhere, write
from workload import Workload

STRICT = Policy.STRICT


class Fleet:
    """A ClickHouse store, its workers, and a SQLite store that is given the same spans."""

    def __init__(self, folder, url):
        self.folder, self.url, self._readers = folder, url, count()
        self.twin = Dataset(folder / "twin")

    def add(self, operations):
        operations = list(operations)
        for dataset in (self.twin, self.reader()):
            with dataset.storage.open_to_add() as store:
                store.add(operations)

    def worker(self, number=1, of=1, *, home="worker", policies=(STRICT, Policy.BALANCED)):
        dataset = Dataset(self.folder / home, self.url)
        return Worker(dataset.storage, dataset.index.config, policies, Share(number, of))

    def work(self, *share, **options):
        worker = self.worker(*share, **options)
        published = worker.catch_up(no_progress)
        worker.stop()
        return published

    def reader(self):
        """A machine with no local files."""
        return Dataset(self.folder / f"reader{next(self._readers)}", self.url)

    def shared(self):
        queries = self.reader().queries()
        assert isinstance(queries.view, SharedView)
        return queries

    def command_line(self):
        return Elsewhere(self.reader().folder, self.url)


@pytest.fixture
def fleet(clickhouse, tmp_path, monkeypatch):
    monkeypatch.setattr(builds.Builds, "notice_seconds", 0)
    return Fleet(tmp_path, clickhouse.url())


def ids(page):
    return page.total, [(t.memory.id, t.retrieved, t.loaded, t.undecided) for t in page.items]


def shown(replay):
    return replay.findings, [(f.id, f.loaded, f.status, f.content, f.newer) for f in replay.facts]


def summary(queries):
    """Cover every derived table with few queries."""
    memories = queries.memories("", Selection(), MemoryGroup.ALL, Order.OLDEST, 0, 10_000)
    named = sorted(tally.memory.id for tally in memories.items)
    history = queries.view.inquiry().history
    source, scenes = history.source, list(queries.bulk.scene_keys())
    return {
        "report": queries.check(STRICT),
        "suspects": queries.findings(STRICT).suspects(Selection(), 0, 1_000),
        "turns": queries.turns.newest_turns(Selection(), None),
        "health": replace(queries.health, services=sorted(queries.health.services)),
        "tallies": sorted(ids(memories)[1]),
        "pasts": source.pasts(named),
        "gaps": source.gaps(),
        "scenes": sorted(scenes),
        **{
            query: sorted(queries.view.tables.rows(query), key=repr)
            for query in (
                "SELECT id, key, retrieved, loaded, undecided, version FROM uses_of_memories",
                "SELECT topic, time, key FROM activity_rows",
                "SELECT key, kind, provider, duration, failure FROM timing_rows",
                "SELECT label, written_at, id FROM label_rows",
                "SELECT source, relation, id, named FROM link_rows",
            )
        },
    }


def answers(queries):
    """Ask everything that the commands and the viewer ask."""
    found, turns = queries.findings(STRICT), queries.turns.newest_turns(Selection(), None)
    report = queries.check(STRICT)
    bad = next(f for f in report.findings if f.turn and f.memories)
    turn, memory, middle = bad.turn, bad.memories[0], turns[len(turns) // 2].started
    said = {"choices": queries.choices, "coverage": queries.coverage, "seen": found.last_seen()}
    for selection in (
        *(Selection(), Selection(user=turn.user), Selection(session=turn.session)),
        *(Selection(since=middle), Selection(provider="notes"), Selection(provider="Notes")),
    ):
        usage, some = queries.usage(selection, 5), [bad.problem]
        said[selection] = [
            queries.check(STRICT, selection),
            (found.totals(selection, some), found.count(selection)),
            found.problems(selection, 2, 5, 3, without=some),
            found.problems(selection, 0, 5, 3, naming=memory),
            found.suspects(selection, 1, 4),
            (usage.funnel, ids(usage.passed_over), ids(usage.never_retrieved), usage.latencies),
            queries.turns.sessions(selection),
            queries.turns.is_selected(turn.id, selection),
            sorted(each.id for each in queries.turns.with_input(selection)),
        ]
    for group, order in zip(MemoryGroup, [*Order, *Order], strict=False):
        said[group] = ids(queries.memories("", Selection(), group, order, 3, 20))
    for text in (turn.output[4:60], turn.input, "ooden", "it's 100% ?1 {p0:String}\\", turn.id[:8]):
        matches, memories = queries.search(text, STRICT, Selection(user=turn.user), 0, 10)
        said[text] = [match.turn for match in matches.items], ids(memories)
    story, lookup = queries.story(memory), queries.lookup
    return said | {
        "show": shown(queries.replay(turn.id, STRICT)),
        "unchecked show": queries.replay(turn.id, Policy.FORENSIC).findings,
        "memory": json_shapes.story_as_json(story),
        "reach": [each for each, _ in queries.reach(story, 0, 10).items],
        "why": repr(queries.why(turn.id, queries.content(memory))),
        "why not": repr(queries.why(turn.id, "Keeps bees on the roof")),
        "steps": queries.steps_around(turn, STRICT, 5),
        "history": [each.turn for each in queries.session_context(turn.session, 0, 3).items],
        "knowledge": queries.knowledge(turn, 10),
        "lookup": [
            lookup.loads(memory, 1, None),
            lookup.last_turn_using(memory),
            lookup.memories_open_to(turn.user, 7),
            lookup.memories_open_to(None, None)[1],
            lookup.sessionless_before(turn, 3),
            queries.turns.unended(3),
        ],
        "bulk": [
            sorted(queries.bulk.memories(middle)),
            queries.bulk.memories_of(turn.user),
            queries.bulk.turns_ended_since(middle),
            queries.bulk.losses(),
            queries.bulk.spans_of_process("none"),
        ],
    }


def assert_same(ask, fleet):
    shared, local = ask(fleet.shared()), ask(fleet.twin.queries())
    for name, expected in local.items():
        assert shared[name] == expected, name


def test_two_workers_answer_every_query_as_sqlite_does(fleet):
    operations = list(Workload(1_500, bugs=20).spans())
    fleet.add(op for place, op in enumerate(operations) if place % 200)
    for number in (1, 2):
        fleet.work(number, 2)
    assert_same(answers, fleet)
    assert not list(fleet.folder.glob("reader*/*.index"))


class Killed(BaseException):
    pass


def work_until_killed(worker, chance, monkeypatch):
    """Stop the worker dead at a random insert or progress report, with no clean-up."""
    steps, last, insert = count(), chance.randrange(60), Connection.insert

    def step(*_):
        if next(steps) == last:
            raise Killed

    def interrupted_insert(*arguments):
        step()
        insert(*arguments)
        step()

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "insert", interrupted_insert)
        try:
            worker.catch_up(step)
        except Killed:
            return True
    return False


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_killed_and_doubled_workers_change_no_result(seed, fleet, monkeypatch):
    chance, kills = random.Random(seed), 0
    monkeypatch.setattr(build, "SCENES_PER_BATCH", chance.choice((5, 2_000)))
    monkeypatch.setattr(publisher, "UNITS_PER_BATCH", chance.choice((15, 10_000)))
    late = deliveries(RandomHistory(seed, has_two_hosts=seed % 2).operations, chance)
    while arrived := [op for delivery in islice(late, 4) for op in delivery]:
        fleet.add(arrived)
        # Each share has two workers, on two machines, which are behind by different amounts.
        worker = fleet.worker(chance.choice((1, 2)), 2, home=chance.choice("ab"))
        kills += work_until_killed(worker, chance, monkeypatch)
        if chance.random() < 0.5:
            for number in (1, 2):
                fleet.work(number, 2, home=chance.choice("ab"))
            assert_same(summary, fleet)
    for number in (1, 2):
        fleet.work(number, 2, home="a")
    assert_same(summary, fleet)
    assert kills
    assert len({found.rule for found in fleet.shared().check(STRICT).findings}) >= 5


def test_the_command_survives_kill_9_and_a_reader_waits_for_it(fleet):
    workload = Workload(600, bugs=20)
    fleet.add(workload.spans())
    command = [MEMSPAN, "worker", "--db", fleet.url, "--dir", fleet.folder, "--policy", STRICT]
    with fleet.reader().storage.open() as store:
        with subprocess.Popen(command) as worker:
            until(store.builds.all)
            worker.kill()
        with subprocess.Popen(command) as worker:
            try:
                for _ in range(2):
                    fleet.add(workload.turns(20))
                    assert_same(summary, fleet)
            finally:
                worker.terminate()
        assert worker.returncode == 0
        assert [published.is_running for published in store.builds.all()] == [False]


def test_with_no_worker_running_a_reader_indexes_and_says_why(fleet, caplog):
    fleet.add([write(1)])
    assert len(fleet.reader().queries().turns.newest_turns(Selection(), None)) == 1
    assert not caplog.messages
    assert fleet.command_line().invoke("worker", "--once").exit_code == 0
    assert fleet.shared().health.turns == 1
    fleet.add([write(2)])
    assert fleet.reader().queries().health.turns == 2
    assert "no worker is running" in caplog.text


def test_a_reader_stops_waiting_for_a_worker_that_died(fleet, monkeypatch, caplog):
    monkeypatch.setattr(builds, "SILENT_SECONDS", 2)
    fleet.worker().catch_up(no_progress)
    fleet.add([write(1)])
    assert fleet.reader().queries().health.turns == 1
    assert "no worker is running" in caplog.text


def test_only_the_viewer_takes_tables_that_are_a_little_behind(fleet):
    (worker := fleet.worker()).catch_up(no_progress)
    fleet.add([write(1)])
    assert fleet.reader().cached_queries(max_age=30).health.turns == 0
    waiting, seen = threading.Event(), []
    reader = threading.Thread(
        target=lambda: seen.append(fleet.reader().cached_queries(lambda *_: waiting.set()))
    )
    reader.start()
    assert waiting.wait(60)
    worker.catch_up(no_progress)
    reader.join()
    assert (seen[0].health.turns, type(seen[0].view)) == (1, SharedView)


def test_half_of_the_shares_are_never_shown_as_the_whole(fleet, caplog):
    fleet.add(Workload(200).spans())
    fleet.work(1, 2)
    assert fleet.reader().queries().health == fleet.twin.queries().health
    assert "only for the shares 1/2" in caplog.text


def test_a_policy_or_threshold_that_no_worker_checks_is_checked_here(fleet, tmp_path, caplog):
    fleet.add(Workload(400, bugs=20).spans())
    fleet.work(policies=[Policy.BALANCED])
    assert fleet.shared().check(STRICT) == fleet.twin.queries().check(STRICT)
    assert "do not check the strict policy" in caplog.text
    (config := tmp_path / "memspan.toml").write_text(
        '[[suppress]]\nrule = "scope-leak"\nreason = "known"\n'
    )
    assert Project(tmp_path / "other", fleet.url, config).check().suppressed


def test_a_worker_restarted_with_another_policy_publishes_that_one(fleet):
    fleet.add(Workload(400, bugs=20).spans())
    for policy in (Policy.BALANCED, STRICT, Policy.BALANCED):
        fleet.work(policies=[policy])
        assert fleet.shared().check(policy) == fleet.twin.queries().check(policy)
    assert not list(fleet.folder.glob("reader*/*.index"))


def test_a_judges_verdict_reaches_the_shared_findings(fleet):
    operations = list(Workload(300).spans())
    fleet.add(operations)
    new = next(op.mentions[0] for op in operations if op.kind is Kind.STORE)
    olds = {m.fingerprint for op in operations for m in op.mentions if m.owner == new.owner}
    fleet.work()
    before = fleet.shared().check(STRICT)
    for dataset in (fleet.twin, fleet.reader()):
        with dataset.storage.open() as store:
            for old in sorted(olds):
                store.add_verdict(TextPair(old, new.fingerprint), "judge", True)
    assert not isinstance(fleet.reader().queries().view, SharedView)
    fleet.work()
    assert fleet.shared().check(STRICT) == fleet.twin.queries().check(STRICT) != before


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set on Windows")
def test_evidence_gives_times_in_the_readers_zone(fleet):
    fleet.add(Workload(400, bugs=20).spans())
    fleet.work()
    before = fleet.shared().check(STRICT)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "XXX-05:45")
            time.tzset()
            assert fleet.shared().check(STRICT) == fleet.twin.queries().check(STRICT) != before
    finally:
        time.tzset()


def derived_rows(clickhouse, url, condition="1"):
    """The condition may name `text`, which is the whole row."""
    every = " UNION ALL ".join(
        f"SELECT build, expires, toString(tuple(*)) AS text FROM {table.name}"
        for unit in schema.UNITS
        for table in unit.tables
    )
    return clickhouse.sql(url, f"SELECT count() FROM ({every}) WHERE {condition}")[0][0]


def test_erase_drops_the_derived_rows_and_a_slow_workers_too(fleet, clickhouse, monkeypatch):
    fleet.add(
        [write(1, "Has a secret", user="ann"), replace(write(2, user="bob"), trace_id="b" * 32)]
    )
    fleet.work(home="done")
    secret = "text LIKE '%secret%'"
    assert derived_rows(clickhouse, fleet.url, secret)
    erase = fleet.command_line()
    publish, erased = publisher.Publisher.publish, []

    def publish_after_an_erasure(*arguments):
        if not erased:
            erased.append(erase.invoke("erase", "--user", "ann", "--yes").exit_code)
            erased.append(derived_rows(clickhouse, fleet.url))
        return publish(*arguments)

    monkeypatch.setattr(publisher.Publisher, "publish", publish_after_an_erasure)
    fleet.work(home="slow")
    assert erased == [0, 0]
    assert not derived_rows(clickhouse, fleet.url, secret)
    assert derived_rows(clickhouse, fleet.url, "text LIKE '%green tea%'")
    assert fleet.shared().health.turns == 2


def test_a_dropped_build_is_an_error_and_not_an_empty_recording(fleet):
    fleet.add([write(1, user="ann")])
    fleet.work()
    queries = fleet.shared()
    assert fleet.command_line().invoke("erase", "--user", "ann", "--yes").exit_code == 0
    with pytest.raises(MemspanError, match="cleared while they were being read"):
        queries.check()


def test_an_erasure_elsewhere_wipes_the_index_that_a_reader_once_fell_back_on(fleet):
    fleet.add([write(1, "Has a secret", user="ann")])
    (reader := fleet.reader()).queries()

    def files():
        return b"".join(file.read_bytes() for file in reader.folder.glob("*.index*"))

    assert b"secret" in files()
    fleet.command_line().invoke("erase", "--user", "ann", "--yes")
    fleet.work()
    assert isinstance(reader.queries().view, SharedView)
    assert b"secret" not in files()


def test_rows_that_a_killed_worker_added_after_an_erasure_are_dropped(
    fleet, clickhouse, monkeypatch
):
    fleet.add([write(1, user="ann")])
    killed = fleet.worker(home="killed").catch_up(no_progress)
    fleet.command_line().invoke("erase", "--user", "ann", "--yes")
    (survivor := fleet.worker()).catch_up(no_progress)
    clocks = schema.UNITS[0].tables[0].name
    clickhouse.sql(fleet.url, f"INSERT INTO {clocks} VALUES ('late', {killed.id}, 9, 0, 4e9)")
    assert derived_rows(clickhouse, fleet.url, f"build = {killed.id}")
    monkeypatch.setattr(builds, "SILENT_SECONDS", 0)
    survivor.catch_up(no_progress)
    assert not derived_rows(clickhouse, fleet.url, f"build = {killed.id}")


def test_a_reader_does_not_wait_for_a_worker_that_keeps_failing(fleet, monkeypatch):
    def refuse(*_):
        raise MemspanError("The disk is full.")

    fleet.add([write(1)])
    monkeypatch.setattr(publisher.Publisher, "publish", refuse)
    worker = fleet.worker()
    for _ in range(3):
        with pytest.raises(MemspanError, match="disk is full"):
            worker.catch_up(no_progress)
    with fleet.reader().storage.open() as store:
        assert [build.is_alive for build in store.builds.all()] == [False]


def test_a_second_worker_with_other_policies_needs_its_own_folder(fleet):
    first = (worker := fleet.worker()).catch_up(no_progress)
    with pytest.raises(MemspanError, match="--dir of its own"):
        fleet.work(policies=[STRICT])
    assert worker.catch_up(no_progress).id == first.id


def test_a_data_folder_from_a_backup_starts_a_new_build(fleet):
    workload = Workload(100)
    fleet.add(workload.spans())
    first = fleet.work()
    shutil.copytree(fleet.folder / "worker", fleet.folder / "backup")
    for _ in range(2):
        fleet.add(workload.turns(3))
        fleet.work()
    fleet.add(workload.turns(3))
    assert fleet.work(home="backup").id != first.id
    assert_same(summary, fleet)


def test_yesterdays_build_is_not_used_though_no_day_has_expired(fleet, monkeypatch):
    fleet.add([write(1)])
    for days in (7, 30):
        fleet.reader().storage.keep(days)
    fleet.work()
    fleet.shared()
    a_day_later = store_module._STATE.replace("now()", "now() + 86400")
    monkeypatch.setattr(store_module, "_STATE", a_day_later)
    assert not isinstance(fleet.reader().queries().view, SharedView)


def test_rows_expire_with_the_days_that_they_were_derived_from(fleet, clickhouse):
    fleet.add([write(1, days_ago=9), write(2)])
    fleet.work()
    fleet.reader().storage.keep(30)
    assert not derived_rows(clickhouse, fleet.url)
    fleet.work()
    tomorrow = (time.time_ns() // DAY + 1) * 86_400
    assert derived_rows(clickhouse, fleet.url)
    assert not derived_rows(clickhouse, fleet.url, f"expires > {tomorrow + 3600}")


def test_tomorrows_build_is_ready_at_midnight(fleet, monkeypatch):
    fleet.url += "?days=7"
    fleet.add([write(1, days_ago=7), write(2)])
    monkeypatch.setattr(worker_module, "_PREPARE_SECONDS", 86_400)
    today = (worker := fleet.worker()).catch_up(no_progress)
    worker.prepare_tomorrow()
    with fleet.reader().storage.open() as store:
        (ready,) = until(lambda: [b for b in store.builds.all() if b.id != today.id and b.rows > 0])
    assert fleet.shared().health.turns == 2
    a_day_later = store_module._STATE.replace("now()", "now() + 86400")
    monkeypatch.setattr(store_module, "_STATE", a_day_later)
    assert fleet.shared().health.turns == 1
    fleet.add([write(3)])
    assert worker.catch_up(no_progress).id == ready.id
    worker.stop()
    assert [turn.id for turn in fleet.shared().turns.newest_turns(Selection(), 5)] == [
        "turn3",
        "turn2",
    ]
    assert len(list(fleet.folder.glob("worker/*.index"))) == 1


def test_a_reader_uses_only_workers_with_its_window(fleet, caplog):
    fleet.add([write(1, days_ago=9), write(2)])
    fleet.worker().catch_up(no_progress)
    fleet.url += "?days=7"
    assert fleet.reader().queries().health.turns == 1
    assert "another ?days= window" in caplog.text
    fleet.work()
    assert fleet.shared().health.turns == 1


def test_a_build_that_is_long_silent_is_dropped_and_can_be_made_again(
    fleet, clickhouse, monkeypatch
):
    fleet.add([write(1)])
    gone = fleet.work(home="gone")
    with monkeypatch.context() as patch:
        patch.setattr(builds, "_FORGOTTEN_SECONDS", -1)
        fleet.work(1, 2)
    assert not derived_rows(clickhouse, fleet.url, f"build = {gone.id}")
    assert fleet.work(home="gone").id != gone.id
    assert_same(summary, fleet)


def test_a_repeated_query_and_a_list_of_turn_numbers_take_one_query_each(fleet, monkeypatch):
    fleet.add(write(number, session="chat") for number in (1, 2, 3))
    fleet.work()
    turns, asked, rows = fleet.shared().turns, [], Connection.rows
    monkeypatch.setattr(tables, "_CACHE_SECONDS", 10**9)

    def counted(connection, query, **parameters):
        asked.extend([query] * ("derived_" in query))
        return rows(connection, query, **parameters)

    monkeypatch.setattr(Connection, "rows", counted)
    newest = turns.newest_turns(Selection(), 3)
    assert turns.newest_turns(Selection(), 3) == newest
    turns.prefetch_numbers(newest)
    assert ([turns.number(turn) for turn in newest], len(asked)) == ([3, 2, 1], 2)


def test_a_long_list_is_sent_in_pieces(fleet):
    fleet.add([write(1)])
    fleet.work()
    turns = [f"{number:040}" for number in range(8_000)]
    assert [turn.id for turn in fleet.shared().turns.turns([*turns, "turn1"])] == ["turn1"]


def test_on_a_cluster_the_queries_run(clickhouse, tmp_path):
    """The test cluster's two shards are one engine, so it returns each row twice."""
    fleet = Fleet(tmp_path, f"{clickhouse.url()}?cluster=two")
    fleet.add(Workload(300, bugs=20).spans())
    fleet.work()
    shared, local = answers(fleet.shared()), answers(fleet.twin.queries())
    assert shared["seen"] == local["seen"]


def test_on_cloud_a_reader_is_not_answered_by_a_replica_that_lags(clickhouse, tmp_path):
    stale, fleet = (
        Fleet(tmp_path / name, clickhouse.url(name)) for name in ("cloud_stale", "cloud")
    )
    for each, turns in ((stale, 1), (fleet, 2)):
        each.add(write(number) for number in range(1, turns + 1))
        each.work()
    assert clickhouse.sql(fleet.url, "SELECT count() FROM spans") == [(1,)]
    assert fleet.shared().health.turns == 2


def test_with_sqlite_a_worker_checks_ahead_of_readers(folder):
    with folder.project().dataset.storage.open_to_add() as store:
        store.add(Workload(200, bugs=30).spans())
    assert folder.invoke("worker", "--once").exit_code == 0
    stored = folder.project().dataset.queries().stored_findings(Policy.BALANCED)
    assert stored.count(Selection()) > 0


@pytest.mark.parametrize("share", ["0/2", "3/2", "2", "1/2000", "a/b"])
def test_a_bad_share_is_refused(share, folder):
    command = [MEMSPAN, "worker", "--once", "--share", share, "--dir", folder.path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "such as 2/3" in " ".join(result.stderr.split())) == (2, True)
