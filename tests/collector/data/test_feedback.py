"""Feedback that is given later, by a turn's id."""

import time
from dataclasses import replace
from datetime import datetime

import pytest

import memspan
from memspan.conventions import Kind
from memspan_collector import MemspanError, Project
from memspan_collector.data.prune import PrunePlan
from memspan_collector.ingest import reading
from memspan_collector.model import Operation
from scenario import OAKLAND, SF, TEA, asked, told


def unjudged(shown):
    return {key: value for key, value in shown.items() if key not in ("feedback", "why")}


def test_another_process_gives_feedback_and_the_turn_is_judged_as_it_was(recording):
    told(SF)
    wrong = asked(SF)
    told(OAKLAND)
    before, turns = recording.show(wrong), recording.turns()
    source = f"""
        import memspan
        memspan.init()
        with memspan.turn("That was wrong.", user="support"):
            memspan.feedback("{wrong.id}", False, "Wrong city.", expected="lives in Oakland")
    """
    assert recording.python(source).stderr == ""
    after = recording.show(wrong)
    assert after["feedback"] == {"ok": False, "note": "Wrong city.", "expected": "lives in Oakland"}
    assert (after["why"]["stage"], after["why"]["memories"]) == ("stored_later", ["oak"])
    assert "stored_later" in recording.text("show", wrong.id)
    assert unjudged(after) == unjudged(before)
    assert recording.turns()[:-1] == turns
    assert recording.show(recording.turns()[-1]["id"])["feedback"] is None


def test_feedback_by_a_slow_clock_neither_moves_the_turn_nor_hides_a_lost_span(recording, tmp_path):
    turn = asked(SF)
    operations = [reading.operation(span) for span in recording.spans()]
    early = operations[0].started - 10**10
    feedback = Operation("a" * 32, "b" * 16, Kind.FEEDBACK, early, early, "other", 1, turn.id)
    project = Project(tmp_path / "copy")
    with project.dataset.storage.open_to_add() as store:
        store.add(op for op in operations if op.kind is not Kind.RETRIEVE)
        store.add([replace(feedback, feedback_ok=False)])
    shown = project.show(turn.id)
    assert (shown.judged_bad, shown.missing_spans) == (True, 1)
    assert shown.turn == recording.project().show(turn.id).turn


def test_the_command_marks_a_turn_and_erase_removes_its_text(recording, db):
    told(TEA)
    turn = asked(SF)
    secret = "sk-" + "a1B2c3D4" * 5
    words = ("feedback", turn.id[:8], "--db", db)
    said = recording.json(*words, "--bad", "--expect", "green tea", "--note", f"zolvarin {secret}")
    assert (said["turn"], said["why"]["stage"]) == (turn.id, "not_retrieved")
    assert said["feedback"]["note"] == "zolvarin [secret]"
    assert recording.json(*words, "--good")["why"] is None
    memspan.feedback(turn.id, False, "zolvarin", expected="zolvarin")
    assert recording.json("doctor", "--db", db)["lost_spans"] == 0
    recording.invoke("erase", "--user", "u1", "--yes", "--db", db)
    assert recording.json(*words, "--bad", "--note", "zolvarin")["feedback"]["note"] is None
    assert "zolvarin" not in recording.text("export", "--db", db)
    assert b"zolvarin" not in recording.spool_bytes()
    with pytest.raises(MemspanError, match="either --good or --bad"):
        recording.invoke(*words)


@pytest.mark.parametrize(
    ("note", "stage"),
    [
        ("No! I told you that I prefer green tea.", "not_retrieved"),
        ("She prefers green tea", "not_retrieved"),
        ("You forgot my daughter plays the oboe", "unknown"),
        ("Wrong answer, and far too slow.", None),
        ("tea", None),
        (None, None),
    ],
)
def test_a_note_is_diagnosed_only_if_it_states_a_fact(recording, note, stage):
    told(TEA)
    memspan.feedback((turn := asked(SF)).id, False, note)
    why = recording.show(turn)["why"]
    assert (why and (why["stage"], why["from_note"])) == (stage and (stage, True))
    assert ("--expect TEXT" in recording.text("show", turn.id)) == (stage is None)


def test_feedback_on_an_unknown_turn_makes_no_turn(recording, caplog):
    turn = asked(SF)
    memspan.feedback(turn.id[:8], False)
    memspan.feedback(None, False)
    assert "needs a turn's id" in caplog.text
    assert [each["id"] for each in recording.turns()] == [turn.id]
    assert recording.show(turn.id[:8])["id"] == turn.id
    assert recording.doctor()["gaps"] == {"feedback names a turn that is not on record": 1}
    memspan.shutdown()
    memspan.feedback(turn.id, False)
    assert "unless memspan.init()" in caplog.text


def test_late_feedback_is_pruned_with_its_turn(recording):
    old = asked(SF)
    cutoff = datetime.fromtimestamp(time.time() + 0.001)
    while datetime.now() <= cutoff:
        pass
    memspan.feedback(old.id, False, "zolvarin")
    PrunePlan(recording.project().dataset, cutoff).carry_out()
    assert recording.turns() == []
    assert b"zolvarin" not in recording.spool_bytes()
    assert (recording.doctor()["gaps"], recording.doctor()["lost_spans"]) == ({}, 0)


def test_with_content_off_feedback_has_no_text(folder):
    memspan.init(folder.path, capture_content=False)
    memspan.feedback((turn := asked(SF)).id, False, "zolvarin", expected="zolvarin")
    assert folder.show(turn)["feedback"] == {"ok": False, "note": None}
