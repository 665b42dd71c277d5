from dataclasses import replace

import pytest

import memspan
from memspan_collector import MemspanError, formatting
from model_server import model_server
from scenario import OAKLAND, SF, TEA, asked, note, recalled, told, turn


@pytest.fixture
def why(recording):
    def ask(asked, expect):
        return recording.json("why", asked.id, "--expect", expect)

    return ask


@pytest.mark.parametrize(
    "typed",
    ["GREEN TEA", "likes green teas", "green tea in the mornign", "the user prefers green tea"],
)
def test_case_inflection_and_typos_are_tolerated(why, typed):
    told(TEA, SF)
    answer = why(recalled(SF), typed)
    assert (answer["stage"], answer["memories"]) == ("not_retrieved", ["tea"])


@pytest.mark.parametrize(
    ("typed", "stage"),
    [
        # Any wording of these would have the name or the number.
        ("Lives in Oakland", "never_stored"),
        ("Gate code is 4412", "never_stored"),
        ("black tea", "unknown"),
        ("team", "unknown"),
    ],
)
def test_another_fact_in_similar_words_is_not_taken_for_it(why, typed, stage):
    told(TEA, SF, note("gate", "Gate code is 4411"))
    assert why(recalled(SF), typed)["stage"] == stage


def test_other_scripts_and_json(why):
    told(note("zh", "用户对花生严重过敏"), note("json", {"city": "Oakland"}))
    asked = recalled()
    assert [why(asked, text)["memories"] for text in ("花生", "city oakland")] == [["zh"], ["json"]]


def test_never_stored_points_to_the_turn_in_which_it_was_said(why):
    told(replace(OAKLAND, owner="u2"), user="u2")
    with turn("I live in Oakland.") as said:
        pass
    answer = why(recalled(), "Oakland")
    assert answer["stage"] == "never_stored"
    assert f"turn {formatting.short_id(said.id)}, which stored nothing" in answer["message"]


def test_stored_later_even_in_the_same_turn(recording, why):
    earlier = recalled()
    with turn() as asked:
        asked.retrieve("q", [])
        asked.store(OAKLAND)
    assert why(earlier, "Oakland")["stage"] == why(asked, "Oakland")["stage"] == "stored_later"
    assert recording.json("why", asked.id, "--memory", "oak")["stage"] == "stored_later"


def test_a_write_that_failed_or_stayed_pending_or_was_retried(recording, why):
    memspan.store(OAKLAND, error="timeout")
    memspan.store(TEA, pending=True)
    memspan.store(SF, error="timeout")
    memspan.store(SF)
    asked = recalled()
    stages = [why(asked, text)["stage"] for text in ("Oakland", "green tea", "San Francisco")]
    assert stages == ["write_failed", "write_failed", "not_retrieved"]
    assert recording.json("why", asked.id, "--memory", "oak")["stage"] == "write_failed"


def test_a_failed_write_explains_the_turn_even_if_a_later_one_succeeded(why):
    memspan.store(OAKLAND, error="timeout")
    asked = recalled()
    memspan.store(OAKLAND)
    assert why(asked, "Oakland")["stage"] == "write_failed"


@pytest.mark.parametrize(
    "retire",
    [
        lambda: memspan.supersede("sf", by=OAKLAND),
        lambda: memspan.forget(["sf"]),
        lambda: memspan.update(note("sf", "Lives in Oakland")),
        lambda: memspan.update(note("sf", expires_at="2020-01-01")),
    ],
)
def test_retired(why, retire):
    told(SF)
    retire()
    assert why(recalled(), "San Francisco")["stage"] == "retired"


def test_another_users_memory_is_in_another_scope_unless_this_user_has_one_too(why):
    told(replace(TEA, id="theirs", owner="u2"), user="u2")
    assert why(recalled(), "green tea")["stage"] == "other_scope"
    told(TEA)
    assert why(recalled(), "green tea")["memories"] == ["tea"]


def test_loaded_lists_what_competed_with_the_contradiction_first(why):
    for record in (SF, TEA, OAKLAND):
        told(record)
    answer = why(recalled(TEA, SF, OAKLAND), "Oakland")
    assert (answer["stage"], answer["memories"]) == ("loaded", ["oak", "sf", "tea"])
    assert "said otherwise: “Lives in San Francisco”" in answer["message"]


def test_a_cut_matters_only_for_the_words_that_it_took(why):
    with turn() as asked:
        asked.retrieve("q", [TEA])
        asked.prompt("Known: Prefers green tea in the mo")
    assert [why(asked, text)["stage"] for text in ("green tea", "morning")] == [
        "loaded",
        "truncated",
    ]


def test_what_is_not_instrumented_is_unknown(why):
    with turn() as asked:
        pass
    assert why(asked, "green tea")["stage"] == "unknown"
    assert why(recalled(SF), "green tea")["stage"] == "unknown"


def test_with_content_off_text_is_unknown_and_an_id_works(folder):
    memspan.init(folder.path, capture_content=False)
    told(TEA)
    asked = recalled(TEA, loading=[])
    assert folder.json("why", asked.id, "--expect", "tea")["stage"] == "unknown"
    assert folder.json("why", asked.id, "--memory", "tea")["stage"] == "not_loaded"


def test_it_needs_exactly_one_thing_to_look_for(recording):
    for options in ([], ["--expect", " "], ["--expect", "a", "--memory", "b"]):
        with pytest.raises(MemspanError, match="--expect"):
            recording.invoke("why", recalled().id, *options)


@pytest.mark.parametrize(
    ("loaded", "typed"),
    [
        ("Eats meat", "no longer eats meat"),
        ("Is not allergic to nuts", "is allergic to nuts"),
        ("Favourite ice cream is vanilla", "favourite ice cream is chocolate"),
        ("Has a severe peanut allergy diagnosed", "severe shellfish allergy diagnosed"),
        ("Lives in Australia", "lives in Austria"),
        ("The wedding is in June", "the wedding is in may"),
        ("用户住在北京市朝阳区", "用户住在南京市朝阳区"),
    ],
)
def test_a_different_or_opposite_fact_does_not_count_as_loaded(why, loaded, typed):
    told(note("m", loaded))
    assert why(recalled(note("m", loaded)), typed)["stage"] in ("never_stored", "unknown")


def test_a_write_that_may_have_gone_through_makes_it_unknown(why):
    class Service:
        def add(self, text):
            return "ok"

    told(TEA)
    assert why(recalled(TEA), "Lives in Oakland")["stage"] == "never_stored"
    memspan.wrap(Service(), {"add": memspan.Verb("store", id="result.id")}).add("Lives in Oakland")
    assert why(recalled(TEA), "Lives in Oakland")["stage"] == "unknown"


def test_a_near_miss_is_the_users_own_and_is_followed(recording):
    told(note("theirs", "Has support at home and real grit", owner="u2"), user="u2")
    with turn("That is all."):
        memspan.store(note("mine", "Values having support at home"))
    answer = recording.json("why", asked(SF).id, "--expect", "support at home, stubbornness")
    assert (answer["stage"], answer["guess"], answer["memories"]) == ("unknown", True, ["mine"])
    assert "grit" not in answer["message"]
    assert "closest does: “Values having support at home” was stored, but" in answer["message"]


def test_another_first_letter_is_no_typo(recording):
    lessons = note("lessons", "Wants to teach")
    told(lessons)
    assert recording.json("why", asked(lessons).id, "--expect", "beach")["memories"] == []


def test_the_users_own_words_find_what_was_kept_of_them(why):
    with turn("I moved to Oakland"):
        memspan.store(kept := note("home", "Lives in Oakland since May"))
    answer = why(asked(kept), "I moved to Oakland")
    assert (answer["memories"], answer["guess"]) == (["home"], True)
    assert "reached the prompt" in answer["message"]


@pytest.mark.parametrize(
    ("loaded", "question", "typed", "is_rival"),
    [
        ("Lives in Denver", "Where do I live?", "no longer in Denver", True),
        ("Lives in Denver", "Where do I live?", "Oakland", True),
        ("Ran a marathon on 24 December 2026", "When did I run?", "marathon on May 7, 2023", True),
        ("Mo passed the interview on Friday", "Why that agency?", "it supports LGBTQ folk", False),
        ("Mo likes a challenge", "What was Jo's challenge?", "Jo struggled with doubt", False),
    ],
)
def test_a_loaded_memory_with_another_value_is_pointed_out(why, loaded, question, typed, is_rival):
    told(memory := note("m", loaded))
    answer = why(asked(memory, said=question), typed)
    assert answer["stage"] != "loaded"
    assert answer["competitors"] == ["m"] * is_rival


@pytest.mark.parametrize(
    ("stored", "typed"),
    [("Takes 50 mg of sertraline", "sertraline 50 mg"), ("Is afraid of heights", "no, heights")],
)
def test_a_unit_or_a_leading_no_is_no_contradiction(why, stored, typed):
    told(note("m", stored))
    assert why(recalled(), typed)["memories"] == ["m"]


def test_a_memory_is_quoted_as_it_was_and_no_search_is_made_up(recording, why):
    told(TEA)
    recalled(SF)
    with turn() as current:
        current.prompt("Nothing is known.")
    memspan.update(note("tea", "Prefers green tea at night"))
    message = why(current, "green tea")["message"]
    assert message == f"“{TEA.content}” was stored, but this turn made no search."


def test_another_users_later_memory_is_not_reported(why):
    told(SF)
    question = recalled(SF)
    told(replace(OAKLAND, owner="u2"), user="u2")
    assert why(question, "Lives in Oakland")["stage"] == "never_stored"


@pytest.mark.parametrize(
    ("reply", "stage", "memories"), [("1", "not_retrieved", ["diet"]), ("NONE", "never_stored", [])]
)
def test_a_judge_decides_when_the_words_cannot(recording, reply, stage, memories):
    told(note("diet", "Is vegetarian"))
    question = recalled()
    with model_server() as server:
        server.reply = lambda request: reply
        judge = ["--base-url", server.url, "--model", "m"]
        sure = recording.json("why", question.id, "--expect", "vegetarian", *judge)
        assert (sure["memories"], server.requests) == (["diet"], [])
        answer = recording.json("why", question.id, "--expect", "I eat no meat", *judge)
    assert (answer["stage"], answer["memories"], answer["guess"]) == (stage, memories, False)
    assert "Is vegetarian" in str(server.requests)


def test_a_loaded_memory_with_another_value_is_named_once(why):
    told(SF, OAKLAND)
    answer = why(asked(SF, OAKLAND, prompt=SF.content, said="Where do I live?"), OAKLAND.content)
    assert (answer["stage"], answer["competitors"]) == ("not_loaded", ["sf"])
    assert answer["message"].count(SF.content) == 1
    assert answer["message"].endswith("which seems to say otherwise.")
