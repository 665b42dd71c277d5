"""`memspan turns --search` and `memspan memories`, which the viewer's search shares."""

import pytest

import memspan
from memspan import Record

OPENING = "Thank you for contacting the customer service department of our wonderful company. " * 2
CLOSING = "Please remember that delivery estimates depend on availability throughout the holidays."


def boilerplate(order):
    return f"{OPENING}We have looked into it, and order {order} has shipped. {CLOSING}"


def answered(answer, question="Any news?", **ids):
    with memspan.turn(question, **ids) as turn:
        turn.answer(answer)
    return turn.id


def found(recording, text, *options):
    return [turn["id"] for turn in recording.json("turns", "--search", text, *options)]


def test_a_paste_finds_its_turn_first_among_hundreds_like_it(recording):
    ids = {order: answered(boilerplate(order)) for order in range(1, 301)}
    for order in (1, 12, 120, 300):
        whole = boilerplate(order)
        for paste in (
            whole,
            whole[3:-4],
            whole.upper().replace(". ", "\n"),
            f"{order} has shipped",
        ):
            assert found(recording, paste)[0] == ids[order], paste
    assert found(recording, boilerplate(12)) == [ids[12]]
    for paste, shown in ((boilerplate(12), "order 12 "), ("wonderful company", "order 300 ")):
        cells = recording.text("turns", "--search", paste, "--limit", "1")
        assert shown in " ".join(cells.split())


def test_a_short_answer_is_found_among_hundreds_that_have_its_words(recording):
    short, memory = answered("You love it."), Record("short", "Likes it")
    memspan.store(memory)
    for number in range(250):
        answered(f"It says that you love it, {number} times.")
        memspan.store(Record(f"m{number}", f"It is said that she likes it, {number} times"))
    assert found(recording, "You love it.")[0] == short
    assert recording.json("memories", "--search", "likes it")[0]["id"] == "short"


PASTES = {
    "You prefer": "You prefer the aisle.",
    "prefers aisles": "You prefer the aisle.",
    "👍": "Booked 👍🏽",
    "❤": "We ❤️ Lisbon",
    "cafe": "Try the café by the river.",
    "CRÈME brulee": "Order the creme brûlée.",
    "ergic to shellf": "You are allergic to shellfish.",
    "ellfis": "You are allergic to shellfish.",
    "C++": "You write C++ at work.",
    "C#": "You gave up C# last year.",
    "3.12": "It runs on 3.12 only.",
    "住在上海": "用户住在上海浦东",
    'say "NEAR" OR *': 'They say "NEAR" or * often.',
}


@pytest.mark.parametrize("kind", ["turns", "memories"])
def test_text_is_found_however_it_is_typed(recording, kind):
    for number, text in enumerate({*PASTES.values(), "Plan C is for cats, 3 or 12 of them."}):
        answered(text)
        memspan.store(Record(f"m{number}", text))
    for paste, text in PASTES.items():
        results = recording.json(kind, "--search", paste)
        texts = [each["output" if kind == "turns" else "content"] for each in results]
        assert texts == [text], paste


def test_a_match_on_an_old_version_says_so(recording):
    old = Record("meetings", "No meetings before ten")
    with memspan.turn("When can we meet?") as turn:
        turn.retrieve("meetings", [old])
        turn.load([old])
    memspan.update(Record("meetings", "Mornings are kept free"))
    (match,) = recording.json("memories", "--search", "before ten")
    assert (match["content"], match["old_version"]["version"]) == ("Mornings are kept free", 1)
    assert recording.json("memories", "--search", "mornings")[0]["old_version"] is None
    assert "An old text, version 1 of 2" in recording.text("memories", "--search", "before ten")
    assert "as an old version" in " ".join(
        recording.text("turns", "--search", "before ten").split()
    )


def test_turns_are_filtered_by_user_and_session(recording):
    ids = [answered("Fine.", user=u, session=s) for u, s in ("a1", "a2", "b3")]
    assert [turn["id"] for turn in recording.json("turns", "--user", "a")] == ids[:2]
    assert found(recording, "fine", "--user", "a", "--session", "2") == ids[1:2]
    assert "The newest 1 of 2;" in recording.text("turns", "--user", "a", "--limit", "1")
    assert "None of the 3 turns on record fits" in recording.text("turns", "--user", "c")
