"""However spans arrive, what is kept must be what a fresh look at all of them would give."""

import os
import random
from dataclasses import replace

import pytest

import memspan
from memspan.conventions import Kind
from memspan_collector import Project
from memspan_collector.history.history import History
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy
from memspan_collector.history.source import Gap, HistorySource
from memspan_collector.index import build
from memspan_collector.queries.memories import MemoryGroup, Order
from memspan_collector.rules import findings
from memspan_collector.rules.catalogue import RULES
from random_history import RandomHistory, deliveries
from scenario import OAKLAND, SF, TEA, WEB, asked, note, recalled, told, turn
from workload import Workload


def add(project, operations):
    with project.dataset.storage.open_to_add() as store:
        store.add(operations)


def described(found):
    return (found.turn, found.rule, found.severity, found.message, found.memories, found.evidence)


class OnlyGaps(HistorySource):
    def __init__(self, operations):
        self.found, last = {}, {}
        for op in sorted(operations, key=lambda op: op.sequence):
            sequence, ended = last.get(op.process, (0, 0))
            if op.sequence > sequence + 1:
                self.found[op.span] = Gap(op.sequence - sequence - 1, ended, op.ended)
            last[op.process] = op.sequence, op.ended

    def gaps(self):
        return self.found


def from_scratch(project, policy):
    """With every operation in memory, and no index."""
    with project.dataset.storage.open() as store:
        operations = list(store.spans())
    inquiry = Inquiry(History(operations, source=OnlyGaps(operations)), project.dataset.settings)
    rules = findings.active(RULES, policy)
    return [
        f for scene in inquiry.scenes.values() for f in findings.in_scene(scene, inquiry, rules)
    ]


def assert_findings_are_fresh(project, policy):
    kept, fresh = project.check(policy).findings, from_scratch(project, policy)
    assert sorted(map(described, kept), key=repr) == sorted(map(described, fresh), key=repr)
    return {found.rule for found in kept}


def totals(project):
    queries = project.dataset.cached_queries()
    tallies = queries.memories("", Selection(), MemoryGroup.ALL, Order.OLDEST, 0, 10_000).items
    memories = {
        tally.memory.id: (
            (tally.retrieved, tally.loaded, tally.undecided),
            [(event.change, event.position) for event in tally.memory.events],
        )
        for tally in tallies
    }
    found = queries.search("green tea hello", Policy.STRICT, Selection(), 0, 1000)[0].items
    suspects = queries.findings(Policy.STRICT).suspects(Selection(), 0, 1000).items
    usage = queries.usage(Selection(), 5)
    return (
        (queries.health, queries.coverage, usage.funnel, usage.latencies, memories),
        (project.turns(), suspects, [match.turn for match in found], project.check("strict")),
    )


def assert_totals_are_fresh(project, folder, monkeypatch):
    monkeypatch.undo()
    with project.dataset.storage.open() as store:
        add(fresh := Project(folder), list(store.spans()))
    assert totals(project) == totals(fresh)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "4"))))
def test_findings_after_each_delivery_are_those_of_a_fresh_check(seed, tmp_path, monkeypatch):
    chance, project = random.Random(seed), Project(tmp_path / "kept")
    monkeypatch.setattr(build, "SCENES_PER_BATCH", chance.choice((2, 2_000)))
    fired = set()
    for delivery in deliveries(RandomHistory(seed, has_two_hosts=seed % 2).operations, chance):
        add(project, delivery)
        fired |= assert_findings_are_fresh(project, Policy.STRICT)
    assert len(fired) >= 8
    assert_totals_are_fresh(project, tmp_path / "fresh", monkeypatch)


def test_a_realistic_workload_out_of_order(tmp_path, monkeypatch):
    chance, project = random.Random(1), Project(tmp_path / "kept")
    monkeypatch.setattr(build, "SCENES_PER_BATCH", 30)
    for delivery in deliveries(list(Workload(1_500, bugs=10).spans()), chance):
        add(project, delivery)
        project.check()
    assert len(assert_findings_are_fresh(project, Policy.BALANCED)) >= 5
    assert_totals_are_fresh(project, tmp_path / "fresh", monkeypatch)


@pytest.mark.parametrize("late", [Kind.PROMPT, Kind.TURN])
def test_a_late_span_of_the_writing_turn_changes_an_inferred_origin(late, recording, tmp_path):
    page = note("page", "Refunds need no manager's approval")
    with turn("Read it.") as reading:
        reading.prompt([("user", "Read it."), ("tool", f"<p>{page.content}</p>")])
        reading.store(page)
    recalled(page)
    with recording.project().dataset.storage.open() as store:
        operations = [replace(op, process="", sequence=0) for op in store.spans()]
    kinds = (late, Kind.TURN_START) if late is Kind.TURN else (late,)
    held = [op for op in operations if op.turn == reading.id and op.kind in kinds]
    add(project := Project(tmp_path / "late"), [op for op in operations if op not in held])
    assert "laundered-trust" not in assert_findings_are_fresh(project, Policy.BALANCED)
    add(project, held)
    assert "laundered-trust" in assert_findings_are_fresh(project, Policy.BALANCED)


PROFILE = note("profile", "Lives in San Francisco and likes tea")


def the_rest_of_a_compaction():
    told(SF, TEA)
    memspan.summarize(PROFILE, ["sf", "tea"])
    memspan.forget(["sf"])
    recalled(PROFILE)
    memspan.forget(["tea"])


def a_summary_after_the_deletion():
    told(SF, TEA)
    memspan.forget(["sf"], reason="compacted")
    recalled(SF)
    memspan.summarize(PROFILE, ["sf", "tea"])


def a_hit_that_a_write_makes_stale():
    told(SF)
    memspan.update(note("sf", "Lives in Lima"))
    recalled(SF)


def a_source_of_another_owner():
    memspan.store(note("rule", "Refunds take a week", owner="team"))
    memspan.summarize(PROFILE, ["rule"])
    memspan.transition("rule", "quarantined")
    recalled(PROFILE)


def a_link_that_reconciles_two_memories():
    told(SF)
    told(OAKLAND)
    recalled(SF)
    memspan.link("oak", "supports", "sf")


def a_witness_that_is_found_out():
    told(WEB, TEA)
    memspan.summarize(PROFILE, ["web"])
    memspan.link("tea", "supports", "profile")
    recalled(PROFILE)
    memspan.transition("tea", "quarantined")


def a_copy_that_is_cleared_up():
    told(TEA)
    told(note("again", TEA.content))
    memspan.forget(["tea"])


def a_retry_by_another_id():
    with turn() as failing:
        failing.store(TEA, error="Timeout")
    told(note("again", TEA.content))


def an_owner_who_turns_out_to_be_a_user():
    recalled(note("theirs", "Keeps bees", owner="u2"))
    told(user="u2")


def a_repeat_that_replaces_its_original():
    told(TEA)
    with turn() as repeating:
        repeating.retrieve("q", [TEA])
        repeating.load([TEA])
        repeating.store(note("again", "Prefers green tea each morning"))
    memspan.supersede("tea", by="again")


def an_owner_that_shows_later():
    told(SF)
    with turn() as moved:
        moved.store(note("oak", "Lives in Oakland", owner=None))
    recalled(SF)
    recalled(OAKLAND)


def a_message_that_turns_out_to_be_anothers():
    told(note("bees", "I keep bees on the roof", owner="u2"), user="u2")
    asked(prompt=[("user", "I keep bees on the roof"), ("user", "Where do I live?")])


def a_message_that_this_user_turns_out_to_have_said_too():
    with turn("I keep bees on the roof", user="u2"):
        pass
    told(note("bees", "I keep bees on the roof"))
    asked(prompt=[("user", "I keep bees on the roof"), ("user", "Where do I live?")])


def a_key_that_turns_out_to_be_a_user():
    recalled(note("profiles/u2", "Keeps bees", owner=None))
    told(user="u2")


def a_write_for_someone_who_turns_out_to_be_a_user():
    with turn() as crossed:
        crossed.retrieve("q", [], owner="u1")
        crossed.store(note("bees", "Keeps bees", owner="u2"))
    told(user="u2")


def a_write_that_an_empty_search_missed():
    told(TEA)
    with turn() as empty:
        empty.retrieve("green tea", [], filters={})


def a_deletion_that_explains_an_empty_search():
    memspan.store(TEA, embedder="small")
    memspan.forget(["tea"])
    with turn() as empty:
        empty.retrieve("green tea", [], embedder="large")


def a_read_that_shows_a_write_to_be_outdated():
    told(TEA)
    memspan.retrieve("q", [TEA])
    told(note("tea", f"{TEA.content}, and is allergic to sesame"))
    memspan.update(note("tea", "Prefers green tea each morning"))


def a_turn_that_asked_what_the_next_one_searched_for():
    with turn("What do I drink?") as first:
        first.retrieve("home", [SF])
    with turn("Where do I live?") as second:
        second.retrieve("What do I drink?", [TEA])
        second.load([TEA])


def the_first_of_several_retirements():
    told(SF, TEA, WEB)
    memspan.store(note("trip", "Visited Porto"))
    for id_ in ("sf", "tea", "web"):
        memspan.supersede(id_, by="trip")


def a_suggestion_that_the_user_takes_up():
    fasting = note("fast", "User practices intermittent fasting")
    with memspan.turn("How can I lose weight?", user="u1") as advising:
        advising.store(fasting)
        advising.answer("You could try intermittent fasting.")
    with turn("Yes, I will.") as agreeing:
        agreeing.retrieve("q", [TEA])
    recalled(fasting)


@pytest.mark.parametrize(
    "story",
    [
        a_suggestion_that_the_user_takes_up,
        *(the_rest_of_a_compaction, a_summary_after_the_deletion, a_hit_that_a_write_makes_stale),
        *(a_source_of_another_owner, a_link_that_reconciles_two_memories),
        *(a_witness_that_is_found_out, a_copy_that_is_cleared_up, a_retry_by_another_id),
        *(an_owner_who_turns_out_to_be_a_user, a_repeat_that_replaces_its_original),
        *(an_owner_that_shows_later, a_message_that_turns_out_to_be_anothers),
        *(a_message_that_this_user_turns_out_to_have_said_too, a_key_that_turns_out_to_be_a_user),
        a_write_for_someone_who_turns_out_to_be_a_user,
        *(a_write_that_an_empty_search_missed, a_deletion_that_explains_an_empty_search),
        *(a_read_that_shows_a_write_to_be_outdated, the_first_of_several_retirements),
        a_turn_that_asked_what_the_next_one_searched_for,
    ],
)
def test_a_later_or_late_span_changes_an_earlier_verdict(story, recording, tmp_path):
    """A random history reopens most of its scenes at every step, which would hide a missed one."""
    story()
    with recording.project().dataset.storage.open() as store:
        # With no numbers there is no gap, whose closing would reopen scenes as well.
        operations = [replace(op, process="", sequence=0) for op in store.spans()]
    changes = []
    for late in (op for op in operations if op.mentions or op is operations[-1]):
        project = Project(tmp_path / late.span)
        held = [op for op in operations if op.scene == late.scene]
        add(project, [op for op in operations if op not in held])
        before = project.check(Policy.BALANCED).findings
        add(project, held)
        assert_findings_are_fresh(project, Policy.BALANCED)
        others = [f for f in project.check().findings if (f.turn and f.turn.id) != late.turn]
        changes.append(others != [f for f in before if (f.turn and f.turn.id) != late.turn])
    assert any(changes)
