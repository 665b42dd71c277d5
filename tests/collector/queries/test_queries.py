"""The questions that the viewer asks."""

import time
from itertools import count

import pytest

import memspan
from memspan import Record
from memspan.conventions import Kind
from memspan_collector import Project, formatting
from memspan_collector.errors import NotFound
from memspan_collector.history.lineage import Trust
from memspan_collector.history.selection import NO_SESSION, Selection, cut
from memspan_collector.history.settings import Policy
from memspan_collector.model import Operation
from memspan_collector.queries import highlights
from memspan_collector.queries.knowledge import Shift
from memspan_collector.queries.memories import Funnel, MemoryGroup, Order
from memspan_collector.queries.timeline import Act
from memspan_collector.rules.coverage import Aspect
from scenario import OAKLAND, SF, TEA, WEB, note, recalled, told, turn

ALL, BALANCED = Selection(), Policy.BALANCED
span_ids = count(1)


@pytest.fixture
def queries(recording):
    return lambda: Project(recording.path).dataset.cached_queries()


def ids(shown):
    return [getattr(item, "memory", item).id for item in shown.items]


def test_queries_are_cached_until_the_recording_changes(recording):
    told(SF)
    project = Project(recording.path)
    first = project.dataset.cached_queries()
    assert project.dataset.cached_queries() is first
    told(TEA)
    assert project.dataset.cached_queries().revision != first.revision
    assert (first.health.turns, project.dataset.cached_queries().health.turns) == (1, 2)


def test_suspects_are_worst_first_and_include_the_unexplained(queries):
    told(SF, TEA)
    (complaint := recalled(TEA)).feedback(False)
    memspan.supersede("sf", by=OAKLAND)
    stale = recalled(SF)
    recalled(TEA).feedback(True)
    found = queries().findings(BALANCED).suspects(ALL, 0, 10).items
    assert [(s.turn.id, s.severity) for s in found] == [(stale.id, "error"), (complaint.id, None)]


def test_filters_choose_turns_and_their_findings(queries):
    told(note("a", "Lives in Lima", store="notes", status="deprecated"))
    recalled(note("a", "Lives in Lima", store="notes", status="deprecated"))
    between = time.time_ns()
    told(note("b", "Keeps bees", owner="u2", store="graph"), user="u2")
    with memspan.turn("nobody's"):
        pass
    asked = queries()
    assert asked.choices.providers == ["notes", "graph"]
    for selection, turns, findings in [
        (Selection(user="u1"), 2, 1),
        (Selection(provider="graph"), 1, 0),
        (Selection(session=NO_SESSION), 1, 0),
        (Selection(since=between), 2, 0),
        (Selection(until=between), 2, 1),
    ]:
        report = asked.findings(BALANCED).report(BALANCED, selection)
        assert (report.turns, len(report.findings)) == (turns, findings)


@pytest.mark.parametrize(
    ("pasted", "where"),
    [
        ("you LIVE in **San Francisco**", "answer"),
        ("it said I still live in San Francisco", "answer"),
        ("shipping form", "question"),
        ("green te", "memory"),
        ("住在上海", "memory"),
        ("lives in Paris", None),
        ("?!", None),
    ],
)
def test_search_finds_text_as_people_paste_it(queries, pasted, where):
    hits = [TEA, note("zh", "用户住在上海浦东")]
    with memspan.turn("What goes on the shipping form?") as asked:
        asked.retrieve("q", hits)
        asked.load(hits)
        asked.answer("You live in San Francisco.")
    found = queries().search(pasted, BALANCED, ALL, 0, 10)[0].items
    assert [match.where for match in found] == ([where] if where else [])


def test_a_memory_is_found_by_an_old_version_or_its_id(queries):
    told(note("meetings", "No meetings before ten"), TEA)
    memspan.update(note("meetings", "Mornings are kept free"))
    for query in ("before ten", "meetin"):
        assert ids(queries().memories(query, ALL, MemoryGroup.ALL, Order.NEWEST, 0, 5)) == [
            "meetings"
        ]
    with pytest.raises(NotFound, match="No memory in"):
        queries().story("nothing")


def test_an_unknown_load_is_not_counted_as_never_loaded(queries):
    told(SF, TEA, OAKLAND, WEB)
    memspan.store(note("lost", "Never made it"), error="disk full")
    for _ in range(3):
        recalled(SF, TEA, loading=[SF])
        with turn() as blind:
            blind.retrieve("q", [OAKLAND])
    usage = queries().usage(ALL, 5)
    assert usage.funnel == Funnel(stored=4, retrieved=3, loaded=1, undecided=1)
    assert (ids(usage.passed_over), ids(usage.never_retrieved)) == (["tea"], ["web"])


def latencies_of(folder, operations, selection=ALL):
    dataset = Project(folder.path).dataset
    with dataset.storage.open_to_add() as store:
        store.add(operations)
    return dataset.queries().usage(selection, 5).latencies.items


def call(kind, started, ended, **fields):
    return Operation("a" * 32, f"{next(span_ids):016x}", kind, started, ended, **fields)


def test_latency_counts_timed_calls_only(folder):
    timed = [
        call(Kind.RETRIEVE, 0, n, provider="p", error=f"Timeout{n}" if n > 98 else None)
        for n in range(1, 101)
    ]
    adapter, verb = latencies_of(folder, [*timed, call(Kind.RETRIEVE, 0, 5_000)])
    assert (adapter.calls, adapter.failures) == (100, (2, None, "Timeout100"))
    assert (adapter.median, adapter.p95, adapter.slowest) == (50, 95, 100)
    assert (verb.calls, verb.failures, verb.median) == (1, None, None)


def test_latency_times_a_model_by_its_answer_and_an_inferred_turn_once(folder):
    rows = latencies_of(
        folder,
        [
            call(Kind.PROMPT, 0, 1, model="m", turn="one"),
            call(Kind.TURN, 0, 40, turn="one"),
            call(Kind.ANSWER, 50, 90, model="m", turn="one"),
            call(Kind.TURN, 50, 90, turn="one"),
        ],
    )
    assert [(row.kind, row.calls, row.median) for row in rows] == [
        (Kind.TURN, 1, 90),
        (Kind.PROMPT, 1, None),
        (Kind.ANSWER, 1, 40),
    ]


def test_latency_covers_the_oldest_turn_too_and_keeps_to_the_filters(folder):
    oldest = call(Kind.TURN, 0, 1_234_567, turn="old", user="ann", error="Timeout")
    later = [call(Kind.TURN, n, n + 10, turn=f"t{n}", user="bo") for n in range(1, 2_000)]
    (turns,) = latencies_of(folder, [oldest, *later])
    assert (turns.calls, turns.median, turns.slowest) == (2_000, 10, 1_230_000)
    assert turns.failures == (1, "old", "Timeout")
    (turns,) = latencies_of(folder, [], Selection(user="bo"))
    assert (turns.calls, turns.slowest, turns.failures) == (1_999, 10, None)


def test_of_failures_that_end_together_the_last_one_is_shown(folder):
    failed = [call(Kind.RETRIEVE, 0, 9, turn="one", provider="p", error=name) for name in "AB"]
    assert latencies_of(folder, failed)[0].failures == (2, "one", "B")


def test_a_turn_that_goes_on_is_timed_once(folder):
    latencies_of(folder, [call(Kind.TURN, 0, 40, turn="one")])
    (turns,) = latencies_of(folder, [call(Kind.TURN, 50, 90, turn="one")])
    assert (turns.calls, turns.median) == (1, 90)


def test_without_sessions_another_users_turn_is_not_the_turn_before(queries):
    for user in ("u2", "u1"):
        with memspan.turn("Hello", user=user) as last:
            last.retrieve("q", [own := note(user, f"A note of {user}", owner=user)])
            last.load([own])
    asked = queries()
    known = asked.knowledge(asked.turn(last.id), 5)
    assert ([k.id for k in known.in_context.items], known.stable.items) == (["u1"], [])


def test_a_page_of_turns_has_the_earlier_messages_that_each_has_alone(queries, monkeypatch):
    monkeypatch.setattr("memspan_collector.history.chat_history.MAX_TURNS", 3)
    for number in range(7):
        with memspan.turn(f"Question {number}", session="s1") as each:
            if number % 3:
                each.answer(f"Answer {number}")

    def earlier(context):
        session = context.session
        return [*session.turns.values()], [(m.number, m.role, m.text) for m in session.messages]

    page = queries().session_context("s1", 0, 7).items
    assert [earlier(each) for each in page] == [earlier(queries().context(c.turn.id)) for c in page]
    assert earlier(page[-1])[0] == [4, 5, 6, 7]


def test_knowledge_is_as_of_the_turn_and_the_users_own(queries):
    told(SF, TEA, note("dog", "Has a dog called Rex"))
    told(note("theirs", "Keeps bees", owner="u2"), user="u2")
    recalled(TEA)
    with turn() as moved:
        moved.retrieve("q", [note("dog", "Has a dog called Rex")])
        moved.load(["dog"])
        moved.supersede("sf", by=OAKLAND)
    told(note("later", "Plays chess"))
    asked = queries()
    known = asked.knowledge(asked.turn(moved.id), 5)
    groups = (known.new, known.in_context, known.stable, known.retired)
    assert [[(k.id, k.shift) for k in group.items] for group in groups] == [
        [("oak", Shift.STORED)],
        [("dog", Shift.ENTERED)],
        [("tea", Shift.LEFT)],
        [("sf", Shift.RETIRED)],
    ]


def test_the_timeline_shows_a_retired_memory_being_loaded(queries):
    told(SF)
    memspan.supersede("sf", by=OAKLAND)
    told(TEA)
    recalled(SF, OAKLAND, loading=[SF])
    _, rows = queries().timeline("s-u1", BALANCED, range(10), range(10))
    cells = {row.memory.id: [(c.act, c.was_retired) for c in row.cells] for row in rows.items}
    assert cells["sf"] == [(Act.WRITTEN, False), (Act.RETIRED, True), (Act.AT_FAULT, True)]
    assert [act for act, _ in cells["oak"]] == [None, Act.WRITTEN, Act.RETRIEVED]


def test_coverage_names_what_is_not_instrumented(queries):
    with memspan.turn("q", session="s") as blind:
        blind.retrieve("q", [SF])
        blind.answer("a")
    missing = {entry.aspect for entry in queries().coverage if entry.is_missing}
    assert missing == {
        *(Aspect.WRITES, Aspect.LOADS, Aspect.PROMPTS),
        *(Aspect.USERS, Aspect.SELECTION, Aspect.FEEDBACK),
    }


def test_a_deep_lineage_keeps_its_root_and_counts_what_it_folds(queries):
    memspan.store(WEB)
    for n in range(1, 60):
        memspan.summarize(note(f"m{n}", f"Summary {n}"), [f"m{n - 1}" if n > 1 else "web"])
    lineage = queries().lineage(["m59"], None, 20, lambda found: len(found.nodes) <= 4)
    assert [node.id for node in lineage.nodes] == ["web", "m57", "m58", "m59"]
    assert {node.trust for node in lineage.nodes} == {Trust.FOREIGN}
    assert (lineage.folded, lineage.shortcuts) == (56, [("web", "m57", 56)])
    assert [(family.root.id, family.size) for family in lineage.families] == [("web", 60)]


def test_a_memory_with_other_backing_is_not_of_one_source(queries):
    told(SF, TEA)
    memspan.summarize(note("profile", "Lives in San Francisco and likes tea"), ["sf", "tea"])
    lineage = queries().lineage(["profile"], None, 20, lambda found: True)
    assert (len(lineage.nodes), lineage.families) == (3, [])


LONG = "The quarterly report is due on the first Monday after the board has met in person"


@pytest.mark.parametrize(
    ("contents", "prompt", "marked"),
    [
        (
            ["Lives in San Francisco"],
            "Facts: LIVES  in san francisco!",
            ["LIVES  in san francisco"],
        ),
        (
            ["Likes green tea", "Likes green tea and cake"],
            "- Likes green tea and cake\n- Likes green tea",
            ["Likes green tea and cake", "Likes green tea"],
        ),
        (
            ["Owns a café in Zürich"],
            r'["Owns a caf\u00e9 in Z\u00fcrich"]',
            [r"Owns a caf\u00e9 in Z\u00fcrich"],
        ),
        (
            ["Tom & Jerry are the cats"],
            "<m>Tom &amp; Jerry are the cats</m>",
            ["Tom &amp; Jerry are the cats"],
        ),
        ([LONG], f"Facts: {LONG[:47]}...", [LONG[:47]]),
        ([{"text": "Has a dog called Rex"}], "- Has a dog called Rex", ["Has a dog called Rex"]),
        (["用户住在上海浦东"], "记忆如下：用户住在上海浦东。", ["用户住在上海浦东"]),
    ],
)
def test_memories_are_marked_where_they_sit(queries, contents, prompt, marked):
    with turn() as asked:
        asked.retrieve("q", [Record(f"m{n}", content) for n, content in enumerate(contents)])
        asked.prompt(prompt)
    replay = queries().replay(asked.id, BALANCED)
    (message,) = highlights.call(replay, highlights.prompts(replay)[0]).messages
    assert [prompt[mark.start : mark.end] for mark in message.marks] == marked
    assert len({mark.fact.id for mark in message.marks}) == len(contents)


def test_each_call_has_its_own_memories(queries):
    with turn() as asked:
        asked.retrieve("q", [SF, TEA])
        asked.prompt(f"Plan with: {TEA.content}")
        asked.prompt(f"Answer with: {TEA.content}. {SF.content}.")
    replay = queries().replay(asked.id, BALANCED)
    calls = {fact.id: highlights.calls_holding(fact, replay) for fact in replay.facts}
    assert calls == {"sf": [2], "tea": [1, 2]}


def test_slices_stay_inside_their_list():
    assert cut(range(25), 10, 999).items == [20, 21, 22, 23, 24]
    assert cut([], 10, 5).start == 0


def test_text_is_shortened_between_words():
    assert formatting.shorten("Caroline is researching adoption agencies", 30) == (
        "Caroline is researching…"
    )
    assert formatting.shorten("x" * 40, 10) == "x" * 9 + "…"
