import pytest

import memspan
from memspan import Record, Verb


class Inbox:
    def add(self, text):
        return []


@pytest.mark.parametrize(
    ("pending", "note"),
    [
        (True, "The add was queued; what it stored is not known"),
        (False, "The add stored nothing"),
    ],
)
def test_a_write_that_names_no_memory(recording, pending, note):
    verb = Verb("store", each="result", id="item", fixed={"pending": pending})
    with memspan.turn("q") as turn:
        memspan.wrap(Inbox(), {"add": verb}).add("I live in Oakland")
    assert recording.show(turn)["notes"] == [note]


def test_the_advice_for_an_unseen_prompt_covers_unchanged_programs(recording):
    with memspan.turn("q") as turn:
        turn.retrieve("home", [Record("m1", "Lives in Oakland")])
    (note,) = recording.show(turn)["notes"]
    assert "`memspan doctor` lists the model clients" in note
    assert "turn.prompt()" in note
