"""`diff`, baselines and marks, on runs whose ids, times and order differ."""

import json

import pytest
from typer.testing import CliRunner

import memspan
from memspan import Record
from memspan_collector import MemspanError
from memspan_collector.cli.app import app
from memspan_collector.data import baseline
from memspan_collector.data.baseline import Mark
from moving_agent import run
from recording import Recording


def diff(before, after, *options):
    words = ["diff", str(getattr(before, "path", before)), str(after.path), *options]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in options else result.stdout


def test_diff_and_a_baseline_tell_a_buggy_agent_from_the_fixed_one(tmp_path):
    buggy, fixed = run(tmp_path / "buggy", ["ann"]), run(tmp_path / "fixed", order=("bo", "ann"))
    result = diff(buggy, fixed, "--json")
    changed = [
        (t["input"], t["gained"], t["lost"]) for t in result["turns"] if t["gained"] + t["lost"]
    ]
    assert changed == [
        ("Where does ann live?", ["Has a home in Oakland"], ["Has a home in San Francisco"])
    ]
    assert (len(result["turns"]), result["new_findings"], result["notes"]) == (4, [], [])
    assert [(f["rule"], f["asked_again"]) for f in result["fixed_findings"]] == [
        ("retired-loaded", True)
    ]
    fixed.invoke("export", "-o", str(exported := tmp_path / "fixed.jsonl.gz"))
    assert "1 new problem, 0 fixed, 0 still there. 1 of 4 paired turns" in diff(exported, buggy)

    file = str(tmp_path / "ci" / "baseline.json")
    assert fixed.invoke("check", "--write-baseline", file).exit_code == 0
    assert [r.invoke("check", "--baseline", file).exit_code for r in (fixed, buggy)] == [0, 1]
    assert buggy.invoke("check", "--write-baseline", file).exit_code == 0
    assert "1 of its problems did not occur" in fixed.text("check", "--baseline", file)
    worse = run(tmp_path / "worse", ["ann", "bo"])
    assert worse.invoke("check", "--baseline", file).exit_code == 1
    (new,) = worse.json("check", "--baseline", file)
    assert "Lisbon" in new["message"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"capture_content": False}),
        ({"capture_content": False}, {"capture_content": False}),
        ({"stamped": True}, {"stamped": True}),
    ],
)
def test_the_same_problems_are_recognised_in_another_run(tmp_path, first, second):
    one = run(tmp_path / "one", ["ann"], down=True, **first)
    two = run(tmp_path / "two", ["ann"], down=True, order=("bo", "ann"), **second)
    file = tmp_path / "baseline.json"
    one.invoke("check", "--write-baseline", str(file))
    entries = json.loads(file.read_bytes())["problems"]
    assert [entry["rule"] for entry in entries] == ["recall-failed", "retired-loaded"]
    assert b"Francisco" not in file.read_bytes()
    assert two.invoke("check", "--baseline", str(file)).exit_code == 0
    result = diff(one, two, "--json")
    assert result["new_findings"] == result["fixed_findings"] == []
    worse = run(tmp_path / "worse", ["ann", "bo"], down=True, **second)
    assert len(worse.json("check", "--baseline", str(file))) == 1
    result = diff(one, worse, "--json")
    assert [len(turn["lost"]) for turn in result["turns"]] == [0, 0, 0, 1]
    assert any("by order" in note for note in result["notes"]) == ("capture_content" in second)


def test_diff_shows_history_and_keeps_unknown_apart_from_lost(tmp_path):
    said, tea = "I am allergic to peanuts.", Record("tea", "Prefers green tea in the morning")
    for name in ("keeps", "trims"):
        memspan.init(tmp_path / name)
        with memspan.turn(said, session="s") as turn:
            turn.answer("I will remember that.")
        with memspan.turn("Dinner?", session="s") as turn:
            history = [("user", said), ("assistant", "I will remember that.")]
            turn.prompt([*history * (name == "keeps"), ("user", "Dinner?")])
        with memspan.turn("Drink?") as turn:
            turn.retrieve("q", [tea])
            if name == "keeps":
                turn.load([tea])
    _, dinner, drink = diff(tmp_path / "keeps", Recording(tmp_path / "trims"), "--json")["turns"]
    assert dinner["history_lost"] == [said]
    assert (drink["lost"], drink["unknown"]) == ([], [tea.content])


def test_nothing_is_compared_with_a_missing_or_empty_recording(tmp_path):
    full = run(tmp_path / "full", ["ann"])
    (tmp_path / "empty").mkdir()
    (tmp_path / "other.json").write_text('{"format": "memspan-baseline", "version": 1}')
    for path, cause in (("nowhere", "does not exist"), ("empty", "No turn is recorded")):
        with pytest.raises(MemspanError, match=cause):
            diff(tmp_path / path, full)
    for path, cause in (("nowhere", "Cannot read"), ("other.json", "problems is missing")):
        with pytest.raises(MemspanError, match=cause):
            full.invoke("check", "--baseline", str(tmp_path / path))
    (gone,) = diff(full, run(tmp_path / "half", order=["bo"]), "--json")["fixed_findings"]
    assert not gone["asked_again"]


def test_a_fixed_problem_comes_back_if_it_recurs_and_an_accepted_one_does_not(tmp_path):
    recording = run(tmp_path / "data", ["ann", "bo"])

    def marks(**changes):
        queries = recording.project().dataset.queries()
        report = queries.check()
        for city, mark in changes.items():
            problem = next(f.problem for f in report.findings if city in f.message)
            baseline.set_mark(recording.path, report, queries, problem, mark)
        return sorted(baseline.read_marks(recording.path).marks(report, queries).values())

    check = ("check", "--baseline", str(recording.path / baseline.MARKS_FILE))
    assert marks(Francisco=Mark.FIXED, Lisbon=Mark.ACCEPTED) == ["accepted", "fixed"]
    assert recording.invoke(*check).exit_code == 0
    run(recording.path, ["ann", "bo"])
    assert marks() == ["accepted", "accepted", "fixed", "recurred"]
    assert recording.invoke(*check).exit_code == 1
    assert marks(Francisco=Mark.FIXED, Lisbon=Mark.OPEN) == ["fixed", "fixed", "open", "open"]
