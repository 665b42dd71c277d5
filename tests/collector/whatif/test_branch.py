import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import pytest

import memspan
from memspan_collector import MemspanError
from memspan_collector.demo import script
from memspan_collector.whatif import repairs
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.edits import Action, Edit
from memspan_collector.whatif.original_turn import OriginalTurn
from scenario import OAKLAND, SF, TEA, asked, note, recalled, told, turn


@pytest.fixture
def stale(recording):
    """The old city is loaded, and the new one is stored but not retrieved."""
    told(SF, TEA)
    memspan.supersede("sf", by=OAKLAND)
    return asked(SF, TEA).id


def rules(branch):
    return {fate: [f["rule"] for f in found] for fate, found in branch["findings"].items() if found}


def system(branch):
    return branch["prompt"][0]["text"].split("\n- ")[1:]


@pytest.mark.parametrize(
    ("options", "prompt", "findings"),
    [
        ("--drop sf", [TEA.content], {"gone": ["retired-loaded"]}),
        ("--swap sf", [OAKLAND.content, TEA.content], {"gone": ["retired-loaded"]}),
        ("--repair 1", [OAKLAND.content, TEA.content], {"gone": ["retired-loaded"]}),
        ("--swap te=oa", [SF.content, OAKLAND.content], {"remaining": ["retired-loaded"]}),
        (
            "--add oak",
            [SF.content, TEA.content, OAKLAND.content],
            {"remaining": ["retired-loaded"]},
        ),
        ("--edit tea=a=b", [SF.content, "a=b"], {"remaining": ["retired-loaded"]}),
        ("--policy balanced", [TEA.content], {"gone": ["retired-loaded"]}),
        ("--policy forensic", [SF.content, TEA.content], {}),
        (
            "--status tea=quarantined",
            [SF.content, TEA.content],
            {"new": ["retired-loaded"], "remaining": ["retired-loaded"]},
        ),
        ("--status tea=quarantined --policy strict", [], {"gone": ["retired-loaded"]}),
        (
            "--status sf=provisional",
            [SF.content, TEA.content],
            {"gone": ["retired-loaded"], "new": ["stale-loaded"]},
        ),
    ],
)
def test_each_change_gives_its_prompt_and_findings(recording, stale, options, prompt, findings):
    branch = recording.json("branch", stale, *options.split())
    assert (system(branch), rules(branch)) == (prompt, findings)


def test_a_branch_changes_no_history(recording, stale):
    def stored():
        with closing(sqlite3.connect(recording.path / "memspan.db")) as connection:
            return list(connection.iterdump()), recording.spool_bytes()

    project = recording.project()
    operations, before = repr(project.show(stale).history.operations), stored()
    edits = [
        Edit(Action.SWAP, "sf"),
        Edit(Action.EDIT, "tea", "x"),
        Edit(Action.STATUS, "tea", "y"),
    ]
    assert Branch(OriginalTurn.load(project.dataset.queries(), stale), edits).findings == []
    recording.text("branch", stale, "--swap", "sf", "--name", "fix")
    assert (repr(project.show(stale).history.operations), stored()) == (operations, before)


def test_every_demo_incident_suggests_a_repair_that_removes_it(folder):
    script.record(folder.path)
    project, tried = folder.project(), []
    for found in (found for found in project.check().findings if found.turn):
        original = OriginalTurn.load(project.dataset.queries(), found.turn.id)
        for repair in repairs.suggested(original.replay()):
            branch = Branch(original, repair.edits)
            assert (branch.gone, branch.findings, branch.obstacles) == ([found], [], [])
            tried.append([f"{edit.action} {edit.memory}" for edit in repair.edits])
    assert tried == [
        ["swap home-sf"],
        ["drop refund-policy"],
        ["drop digest-daily", "drop digest-weekly"],
        ["drop deploy-target"],
        ["drop cluster-notice"],
    ]


def test_a_swap_follows_corrections_to_the_live_one_as_of_the_turn(recording):
    told(SF)
    memspan.supersede("sf", by=OAKLAND)
    memspan.supersede("oak", by=note("lima", "Lives in Lima, Peru"))
    then = asked(SF)
    memspan.supersede("lima", by=note("oslo", "Lives in Oslo, Norway"))
    assert system(recording.json("branch", then.id, "--swap", "sf")) == ["Lives in Lima, Peru"]
    with pytest.raises(MemspanError, match="was not on record yet"):
        recording.invoke("branch", then.id, "--add", "oslo")


def test_an_old_version_is_repaired_with_the_latest(recording):
    told(SF)
    memspan.update(replace(SF, content=OAKLAND.content))
    branch = recording.json("branch", asked(SF).id, "--repair", "1")
    assert system(branch) == [OAKLAND.content]
    assert rules(branch) == {"gone": ["stale-loaded", "lost-write"]}


def test_a_memory_that_was_cut_short_or_lost_is_put_in_whole(recording):
    cut = asked(TEA, prompt="Facts:\n- Prefers green tea in...\nBe brief.")
    branch = recording.json("branch", cut.id, "--repair", "1")
    assert (system(branch), rules(branch)) == (
        [f"{TEA.content}\nBe brief."],
        {"gone": ["truncated"]},
    )
    branch = recording.json("branch", asked(TEA, prompt="Be brief.").id, "--repair", "1")
    assert (system(branch), rules(branch)) == ([TEA.content], {"gone": ["not-in-prompt"]})
    assert "listed in the system message" in branch["notes"][0]


def test_the_status_of_a_source_reaches_its_summary(recording):
    told(TEA)
    summary = note("sum", "Likes a hot drink early")
    memspan.summarize(summary, ["tea"])
    branch = recording.json("branch", asked(summary).id, "--status", "tea=quarantined")
    assert rules(branch) == {"new": ["stale-summary"]}


def test_without_a_prompt_it_still_shows_context_and_findings(recording):
    told(SF, TEA)
    memspan.supersede("sf", by=OAKLAND)
    branch = recording.json("branch", recalled(TEA).id, "--swap", "tea=sf")
    assert {row["id"]: row["loaded"] for row in branch["memories"]} == {"tea": False, "sf": True}
    assert (branch["prompt"], rules(branch)) == (None, {"new": ["retired-loaded"]})
    assert "No prompt was captured" in branch["notes"][0]


def test_an_unknown_load_stays_unknown(recording):
    told(SF, TEA)
    with turn() as current:
        current.retrieve("q", [TEA])
    branch = recording.json("branch", current.id, "--add", "sf")
    assert {row["id"]: row["loaded"] for row in branch["memories"]} == {"tea": None, "sf": True}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--drop nope", "No memory"),
        ("--drop oak", "is not loaded"),
        ("--add sf", "loaded already"),
        ("--swap tea", "no successor"),
        ("--edit sf", "takes ID=TEXT"),
        ("--repair 2", "suggest 1"),
        ("--name nope", "no branch named"),
        ("--drop sf --name ../x", "name is up to"),
        ("--delete", "takes --name"),
        ("--model m", "needs both"),
    ],
)
def test_a_mistake_is_named(recording, stale, options, cause):
    with pytest.raises(MemspanError, match=cause):
        recording.invoke("branch", stale, *options.split())


def test_a_branch_is_saved_listed_opened_and_deleted(recording, stale):
    made = recording.json("branch", stale, "--swap", "s", "--name", "new city")
    edits = [{"action": "swap", "memory": "sf", "value": "oak"}]
    assert recording.json("branch", stale)["branches"] == [{"name": "new city", "edits": edits}]
    assert recording.json("branch", stale, "--name", "new city") == made
    printed = recording.text("branch", stale, "--name", "new city")
    assert "- │ - Lives in San Francisco\n+ │ - Lives in Oakland\n" in printed

    (path,) = (recording.path / "branches").glob("*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    assert "Upgrade memspan" in recording.invoke("branch", stale).stderr
    recording.text("branch", stale, "--name", "new city", "--delete")
    assert not path.exists()


def test_erasing_and_pruning_delete_the_branches_that_they_concern(recording):
    bike = note("bike", "Keeps a bike in the basement", owner="u2")
    told(SF, TEA)
    mine, theirs = asked(SF).id, asked(bike, user="u2", said="Where is my bike?").id
    for turn_id, name, *options in [
        (mine, "own turn", "--edit", "sf=Lives at 5 Quince Lane"),
        (theirs, "names it", "--add", "tea"),
        (theirs, "quotes it", "--edit", f"bike=Also: {TEA.content.upper()}!"),
        (theirs, "expects it", "--drop", "bike", "--expect", TEA.content),
        (theirs, "unrelated u1", "--drop", "bike"),
    ]:
        recording.text("branch", turn_id, "--name", name, *options)

    def names():
        paths = (recording.path / "branches").glob("*.json")
        return {json.loads(path.read_bytes())["name"] for path in paths}

    assert "4 saved branches" in recording.text("erase", "--user", "u1", "--dry-run")
    assert len(names()) == 5
    recording.text("erase", "--memory", "sf", "--yes")
    assert names() == {"names it", "quotes it", "expects it", "unrelated u1"}
    recording.text("erase", "--user", "u1", "--yes")
    assert names() == {"unrelated u1"}
    recording.text("prune", "--before", datetime.now().isoformat(), "--yes")
    assert names() == set()


def test_a_branch_that_names_a_pruned_memory_is_still_listed(recording):
    told(SF)
    memspan.forget(["sf"])
    cutoff = datetime.now().isoformat()
    asked = recalled(TEA)
    recording.text("branch", asked.id, "--name", "with the city", "--add", "sf")
    recording.text("prune", "--before", cutoff, "--yes")
    assert "with the city" in recording.text("branch", asked.id)
