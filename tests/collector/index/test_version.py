"""Notices when the index's version must rise: the same spans now fill its tables differently."""

import hashlib
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import orjson
import pytest

from memspan.conventions import Kind, Presence, Role
from memspan_collector import Project
from memspan_collector.index import database
from memspan_collector.model import Mention, Message, Relation
from memspan_collector.rules.catalogue import RULES
from memspan_collector.storage import Storage
from random_history import SECOND, RandomHistory

VERSION, DIGEST = 6, "75ac21497f6cdd8f"

# Row numbers depend on the order of Python's sets, so each is replaced by what it stands for.
NAMED_BY = {"scenes": "key", "memories": "id", "counters": "counts"}
REFERS_TO = {"scene": "scenes", "memory": "memories", "target": "memories", "counter": "counters"}
WORDS_OF = {"turn_words": "scenes", "memory_words": "memories"}


def rare_faults():
    """Return a random history, and then the faults that random histories lack."""
    history = RandomHistory(0)
    add, own = history.add, {"user": "eve", "session": "chat-3"}

    def memory(id_, text, role=Role.WRITTEN, **fields):
        return Mention(id_, role, content=text, fingerprint=text, owner="eve", **fields)

    def recall(name, hits, presence=Presence.WHOLE, error=None):
        turn = {"turn": name, **own}
        add(Kind.RETRIEVE, turn, hits, owner="eve", error=error)
        add(Kind.LOAD, turn, [Mention(hit.id, Role.SUBJECT) for hit in hits])
        checks = [replace(hit, role=Role.CHECKED, score=None, presence=presence) for hit in hits]
        add(Kind.PROMPT, turn, checks, messages=[Message("user", name)])
        add(Kind.TURN, turn, input=name, turn_spans=3)

    def hits(*memories, score=0.9):
        return [replace(each, role=Role.HIT, score=score) for each in memories]

    guess = memory("guess", "The disk may be full", origin="model", tier="working")
    echoes = [memory(f"echo-{n}", "The disk is full", derived_from=["guess"]) for n in range(3)]
    homes = [memory(city, f"Lives in {city}") for city in ("Lima", "Oslo")]
    allergy = memory("nuts", "Is allergic to peanuts")
    for each in (guess, *echoes, allergy, replace(allergy, id="nuts-again")):
        add(Kind.STORE, own, [each])
    add(Kind.STORE, own, homes)
    pair = [Mention("Lima", Role.SUBJECT), Mention("Oslo", Role.TARGET)]
    add(Kind.LINK, own, pair, relation=Relation.CONTRADICTS)
    add(Kind.SUMMARIZE, own, [memory("digest", ""), Mention("nuts", Role.SOURCE)])
    add(Kind.STORE, own, [memory("key", "The key is [secret]", masked=True)], masked=1)
    history.now += 30 * 86_400 * SECOND
    history.sequences = {process: n + 1 for process, n in history.sequences.items()}  # lost spans
    recall("echoes", hits(*echoes))
    recall("conflict", [*hits(homes[0], score=0.01), *hits(homes[1], score=0.02)])
    recall("cut short", hits(guess), Presence.PARTIAL)
    recall("left out", hits(allergy), Presence.ABSENT)
    advice, advising = memory("fast", "User fasts on alternate days"), {"turn": "advice", **own}
    add(Kind.STORE, advising, [advice])
    add(Kind.TURN, advising, input="Diets?", output="Try to fast on alternate days.", turn_spans=1)
    recall("Any news?", hits(advice))
    recall("failed", [], error="Timeout")
    reported_faults(history, memory)
    return history.operations


def reported_faults(history, memory):
    add, own = history.add, {"user": "eve", "session": "chat-4"}

    def turn(question, *steps):
        common = {"turn": f"turn-{len(history.operations)}", **own}
        for kind, mentions, fields in steps:
            add(kind, common, mentions, **fields)
        add(Kind.TURN, common, input=question, turn_spans=len(steps))

    def search(query, *found, **fields):
        hits = [replace(each, role=Role.HIT) for each in found]
        return Kind.RETRIEVE, hits, {"query": query, "owner": "eve", **fields}

    def prompt(messages, *held):
        checks = [replace(each, role=Role.CHECKED, presence=Presence.WHOLE) for each in held]
        return Kind.PROMPT, checks, {"messages": [Message(*each) for each in messages]}

    def write(id_, text, **fields):
        return Kind.STORE, [memory(id_, text)], fields

    bees, where = memory("bees", "Keeps bees on the roof"), "Where are the bees?"
    turn("I keep bees", write("bees", bees.content, embedder="small"))
    turn(where, search(where, embedder="large"))
    turn(where, search(where, filters="{}"))
    turn("Which roof is it?", prompt([("user", "Hello"), ("assistant", "Good morning to you.")]))
    thrice = [("system", bees.content * 3), ("user", "word " * 999), ("user", "Any nuts?")]
    reply = Kind.ANSWER, [], {"input_tokens": 512}
    turn("Any nuts?", search("Which roof is it?", bees), prompt(thrice, bees), reply)
    additions = (write("bees", f"{bees.content}, and {more}") for more in ("hens", "goats"))
    turn("I keep more", search("bees", bees), *additions)
    retired = [Mention(id_, Role.SUBJECT) for id_ in ("bees", "nuts", "Lima")]
    add(Kind.SUPERSEDE, own, [*retired, memory("trip", "Visited Porto")])
    add(Kind.SUMMARIZE, own, [memory("failure", "Error generating summary: timeout")])


def contents(path):
    """Return every table's columns and sorted rows, except the random ids in `state`."""
    with closing(sqlite3.connect(path)) as connection:
        run, tables = connection.execute, {}
        names = {t: dict(run(f"SELECT n, {name} FROM {t}")) for t, name in NAMED_BY.items()}
        for table, source in WORDS_OF.items():
            run(f"CREATE VIRTUAL TABLE temp.{table}_ USING fts5vocab(main, {table}, instance)")
            words = run(f"SELECT term, doc FROM {table}_")
            tables[table] = sorted((word, names[source][n]) for word, n in words)
        for (table,) in run("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if not table.startswith(("state", "sqlite_", *WORDS_OF)):
                rows = run(f"SELECT * FROM {table}")
                columns = [column for column, *_ in rows.description]
                lookups = [names.get(table if c == "n" else REFERS_TO.get(c), {}) for c in columns]
                named = ([n.get(v, v) for n, v in zip(lookups, row, strict=True)] for row in rows)
                tables[table] = [columns, *sorted(orjson.dumps(row, bytes.hex) for row in named)]
        # Which dependency a rule meets first varies with set order too, and any of them is right.
        del tables["dependencies"][1:]
        tables["indexes"] = sorted(run("SELECT name FROM sqlite_master WHERE type = 'index'"))
    return sorted(tables.items())


@pytest.fixture
def utc():
    """Findings give local times."""
    if not hasattr(time, "tzset"):
        pytest.skip("the time zone cannot be set on Windows")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("utc")
def test_the_version_rises_when_the_contents_change(tmp_path):
    fired, found = set(), []
    for number, operations in enumerate(
        [rare_faults(), *(RandomHistory(n).operations for n in (1, 2))]
    ):
        storage = Storage(tmp_path / str(number))
        with storage.open_to_add() as store:
            store.add(operations)
        for policy in ("balanced", "strict"):
            fired |= {finding.rule for finding in Project(storage.folder).check(policy).findings}
        with closing(sqlite3.connect(storage.index)) as connection, connection:
            connection.execute("UPDATE rulesets SET digest = n")  # it holds memspan's version
        found.append(contents(storage.index))
    missing = {rule.id for rule in RULES} - fired - {"rule-failed"}  # built-in rules do not raise
    assert not missing, "Make `rare_faults` trigger these rules."
    digest = hashlib.sha256(repr(found).encode()).hexdigest()[:16]
    assert (database.VERSION, digest) == (VERSION, DIGEST), (
        "The index now holds something else for the same spans, so existing indexes are stale. "
        "Raise VERSION in index/database.py, unless only this test's input changed. Then set "
        f'VERSION in this file to match, and DIGEST to "{digest}".'
    )
