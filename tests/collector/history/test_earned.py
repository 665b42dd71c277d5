from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memspan
from memspan_collector import Project
from recording import Recording
from scenario import OAKLAND, SF, TEA, WEB, note, recalled, told, turn


def gates(shown):
    return {gate["name"]: gate["passed"] for gate in shown["gates"]}


def witness(id_, **fields):
    memspan.store(note(id_, **{"origin": "tool", "source": id_, **fields}))
    memspan.link(id_, "supports", "sf")


@pytest.mark.parametrize(
    ("origin", "earned", "trusted"),
    [("user", "provisional", True), (None, "provisional", None), ("model", "quarantined", False)],
)
def test_one_root(recording, origin, earned, trusted):
    memspan.store(note("m", "A claim", origin=origin, status="canonical"))
    shown = recording.memory("m")
    assert (shown["earned"], gates(shown)["source trust"]) == (earned, trusted)
    assert len(shown["gates"]) == 6
    assert all(gate["detail"] and gate["would_change"] for gate in shown["gates"])


def test_the_way_up_and_down(recording, tmp_path):
    (tmp_path / "memspan.toml").write_text("[thresholds]\nstable_hours = 0")

    def earned():
        return recording.memory("sf")["earned"]

    told(SF)
    uses = [recalled(SF) for _ in range(3)]
    assert earned() == "provisional"
    witness("lease")
    assert earned() == "canonical"
    uses[0].feedback(False)
    assert earned() == "supported"
    memspan.link("card", "contradicts", "sf")
    assert earned() == "disputed"
    memspan.supersede("sf", by=OAKLAND)
    assert earned() == "deprecated"
    assert recording.memory("sf", "--at", uses[-1].id)["earned"] == "provisional"


def test_a_young_or_unwatched_memory_stops_at_supported(recording):
    told(SF)
    witness("lease")
    for _ in range(3):
        with turn() as current:
            current.retrieve("q", [SF])
    shown = recording.memory("sf")
    assert shown["earned"] == "supported"
    assert (gates(shown)["stability"], gates(shown)["use without correction"]) == (False, None)


def test_a_witness_with_the_same_source_or_in_quarantine_does_not_count(recording):
    told(replace(SF, source="message-1"))
    witness("same", source="message-1")
    witness("doubtful", status="quarantined")
    assert recording.memory("sf")["earned"] == "provisional"


def test_a_summary_is_as_trusted_as_its_least_trusted_source_and_no_better_founded(recording):
    told(SF, TEA, WEB)
    memspan.summarize(note("profile", "A tea drinker in the city", origin="model"), ["sf", "tea"])
    memspan.summarize(note("mixed", "Tea and refunds", origin="user"), ["profile", "web"])
    shown = [recording.memory(id_) for id_ in ("profile", "mixed")]
    assert [(s["trust"], s["earned"]) for s in shown] == [
        ("trusted", "provisional"),
        ("foreign", "quarantined"),
    ]


def test_the_blast_radius_follows_inferred_edges(recording):
    told(TEA)
    with turn("Plan my day.") as first:
        first.retrieve("q", [TEA])
        first.load(["tea"])
        first.store(note("again", "Likes green tea in the mornings"))
    memspan.summarize(note("digest", "Habits"), ["again"])
    recalled(SF)
    last = recalled(note("digest"))
    shown = recording.memory("tea")
    assert (shown["descendants"], shown["reached"]) == (["again", "digest"], [first.id, last.id])
    assert recording.memory("again")["inferred_from"] == ["tea"]


def test_merge_outcomes(recording):
    told(SF)
    memspan.store(SF)
    memspan.supersede("sf", by=OAKLAND)
    for id_, relation in (("a", "supports"), ("b", "contradicts"), ("c", "duplicates")):
        memspan.store(note(id_, id_))
        memspan.link(id_, relation, "oak")
    memspan.store(note("d", "d"))
    memspan.transition("oak", "supported", evidence=["d"])
    outcomes = [
        event["outcome"]
        for id_ in ("sf", "oak", *"abcd")
        for event in recording.memory(id_)["history"]
        if event["outcome"]
    ]
    assert outcomes == [
        *("new", "duplicate", "superseding", "supporting", "contradictory", "duplicate"),
        "evidence_only",
    ]


@settings(max_examples=3)
@given(st.randoms(use_true_random=True))
def test_a_thousand_retrievals_and_summaries_add_no_root(tmp_path_factory, random):
    recording = Recording(tmp_path_factory.mktemp("data"))
    memspan.init(recording.path)
    memspan.store(note("m0", "The disk is full", origin="model"))
    ids = ["m0"]
    for _ in range(1000):
        some = random.sample(ids, min(len(ids), 3))
        action = random.choice(["retrieve", "summarize", "support", "promote"])
        if action == "retrieve":
            memspan.retrieve("q", [note(id_) for id_ in some])
        elif action == "summarize":
            ids.append(f"m{len(ids)}")
            memspan.summarize(note(ids[-1], "Full disk", origin="tool", source=ids[-1]), some)
        elif action == "support":
            memspan.link(some[0], "supports", some[-1])
        else:
            memspan.transition(some[0], "canonical", evidence=some[1:])
    project = Project(recording.path)
    for story in map(project.memory, random.sample(ids, 5)):
        assert ([root.id for root in story.roots], story.earned.status) == (["m0"], "quarantined")


def test_a_chain_ten_thousand_deep(recording):
    memspan.store(replace(WEB, id="m0"))
    for n in range(1, 10_001):
        memspan.summarize(note(f"m{n}", f"Summary {n}"), [f"m{n - 1}"])
    memspan.supersede("m0", by=OAKLAND)
    recalled(*(note(f"m{n}") for n in (1, 5_000, 10_000)))
    project = Project(recording.path)
    assert [root.id for root in project.memory("m10000").roots] == ["m0"]
    assert len(project.memory("m0").descendants) == 10_000
    rules = [finding.rule for finding in project.check().findings]
    assert rules == ["stale-summary"] * 3 + ["laundered-trust"] * 3 + ["echo"]


@pytest.mark.parametrize(
    ("one", "other", "summary", "earned"),
    [
        ("Lives in San Diego", "Works in San Diego", "Lives and works in San Diego", "provisional"),
        ("Lives in San Diego", "Works in San Diego", "Has ties to San Diego", "provisional"),
        (
            "Dog Max is a beagle",
            "Dog Max fears storms",
            "Max the beagle fears storms",
            "provisional",
        ),
        ("Likes green tea", "Does not like green tea", "Likes green tea", "provisional"),
        ("Lives in San Diego", "Lives in sunny San Diego", "Lives in San Diego", "supported"),
        ("df: the disk is full", "Alert: disk full on host", "The disk is full", "supported"),
    ],
)
def test_a_summarys_sources_are_two_witnesses_only_of_one_fact(
    recording, one, other, summary, earned
):
    told(note("one", one, origin="user"), note("other", other, origin="user"))
    memspan.summarize(note("summary", summary), ["one", "other"])
    assert recording.memory("summary")["earned"] == earned
