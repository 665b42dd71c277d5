"""Corrections that nobody linked. The pairs are model-labelled."""

import json
import random

import pytest

import memspan
from memspan_collector import MemspanError, Project
from memspan_collector.history.changed_values import changed_value, correcting_words, subject_words
from model_server import model_server
from scenario import OAKLAND, SF, TEA, note, recalled, told

CORRECTIONS = [
    ("Lives in San Francisco", "Lives in Oakland"),
    ("User lives in San Francisco", "User moved to Oakland last month"),
    ("I live in San Francisco.", "Actually, I live in Oakland now."),
    ("I live in San Francisco.", "I moved last week. I live in Oakland."),
    ("User lives in San Francisco", "User moved from San Francisco to Oakland"),
    ("User lives in San Francisco", "User now lives in Oakland (previously San Francisco)"),
    ("User lives in San Francisco", "User no longer lives in San Francisco"),
    ("i live in berlin", "i live in hamburg"),
    ("Lives in Germany", "Is based in Portugal"),
    ("Works at Acme", "Works as an engineer at Globex"),
    ("Favourite colour is blue", "Favorite colour is green"),
    ("The deploy target is staging-east", "The deploy target is now staging-west"),
    ("User's phone number is 555 0100", "User's phone number changed to 555 0199"),
    ("Is 34 years old", "Is 35 years old"),
    ("User is vegetarian", "User is no longer vegetarian"),
    ("Lives in Lisbon", "Moved to Évora two weeks ago"),
    ("Eats red meat", "No longer eats red meat"),
    ("Set aside $300 a month for groceries", "Raised the monthly grocery allowance to $380"),
    ("The guest list has 35 people", "The guest list was trimmed to 28 people to fit the room"),
    ("The review is on May 3", "The review was moved from May 3 to May 10"),
    ("Mortgage rate is 4.1%", "Pays 3.6% interest on the mortgage"),
    ("The trial lasts 14 days", "The trial lasts 30 days"),
    ("The on-call engineer is Yusuf", "The on-call engineer is Carmen"),
    ("Uses Trello for the renovation", "Switched from Trello to Notion for the renovation"),
    ("The blog runs on Ghost", "Moved the blog to Hugo"),
    ("Unit tests are written with Mocha", "The only unit test runner is Jasmine"),
    ("Cannot swim", "Swims 1 km every morning"),
    ("Has a girlfriend named Amara", "Broke up with Amara"),
    ("Die Miete beträgt 780 Euro", "Die Miete beträgt 845 Euro"),
    ("La reunión semanal es los martes", "La reunión semanal es los jueves"),
    ("项目负责人是王磊", "项目负责人是陈静"),
    ({"service": "search", "owner": "indigo"}, {"service": "search", "owner": "amber"}),
    ('{"drug": "metformin", "dose_mg": 500}', '{"drug": "metformin", "dose_mg": 1000}'),
    ({"user": {"alerts": True}}, {"user": {"alerts": False}, "updated_at": "today"}),
    ({"text": "Lives in Paris"}, {"text": "Lives in Lyon"}),
]
COMPATIBLE = [
    ("Likes pizza", "Likes sushi"),
    ("Has a dog", "Has a cat"),
    ("Speaks French", "Speaks German"),
    ("Is allergic to peanuts", "Is allergic to shellfish"),
    ("Visited Paris", "Visited Rome"),
    ("The car is red", "The car is fast"),
    ("Lives in San Francisco", "Lives in California"),
    ("Lives in Oakland", "Lives in Oakland Hills"),
    ("Lives in Oakland", "Lives in a small apartment"),
    ("Lives in Oakland", "Works in San Francisco"),
    ("Lives in Oakland", "User's sister lives in Boston"),
    ("Lives in Oakland", "Used to live in San Francisco"),
    ("Lives in Oakland", "Plans to live in Lisbon"),
    ("Lives in Oakland", "Might have moved to Lisbon"),
    ("Lives in Oakland", "Also lives in Tahoe in the winter"),
    ("Lives in Oakland", "Moved to Boston in 2009"),
    ("Lives in Oakland", "Does not live in Boston"),
    pytest.param(
        "Lives in Oakland",
        "Moved to Linux",
        marks=pytest.mark.xfail(strict=True, reason="any name after 'moved to' reads as a place"),
    ),
    ("Works at Acme", "Works at night"),
    ("Favourite colour is blue", "Favourite food is ramen"),
    ("Work email is a@work.example", "Personal email is a@home.example"),
    ("User's name is Sam", "Dog's name is Biscuit"),
    ("My name is Sam", "Her name is Biscuit"),
    ("The budget is $500", "The budget is tight"),
    ("Birthday is March 3", "Birthday is March 3rd"),
    ("Phone number is 555-123-4567", "Phone number is 5551234567"),
    ("Lives in NYC", "Lives in New York"),
    ("Lives in California", "Lives in the USA"),
    ("User's friend lives in Reno", "User's friend lives in Tampa"),
    ("The grocery budget is $300", "Raised the clothing budget to $120"),
    ("Sprint 4 ends on January 14", "The end of sprint 5 was moved to January 30"),
    ("The cluster runs 4 nodes", "We may scale the cluster to 7 nodes"),
    ("Spent $60 on groceries", "Spent $85 on groceries"),
    ("Booked a hotel in Rome, costing $350", "Joined a pottery class, costing $80"),
    ("Salary is $60,000 a year", "Salary is $5,000 a month"),
    ("The meeting is at 3 pm", "The meeting is at 15:00"),
    ("Room 12 seats 8 people", "Room 14 seats 20 people"),
    ("Plays tennis", "No longer plays tennis with Greg"),
    ("Does not drink coffee", "Partner drinks coffee"),
    ("Lives in Oakland", "Adjusted the diet, based on app advice"),
    ("월세는 60만 원이다", "관리비는 8만 원이다"),
    ({"allergy": "latex"}, {"allergy": "sesame"}),
    ({"order_id": "A1", "status": "open"}, {"order_id": "A2", "status": "paid"}),
    ({"date": "2026-01-04", "steps": 8200}, {"date": "2026-01-05", "steps": 4100}),
    ({"user": "amy", "skill": "SQL"}, {"user": "amy", "skill": "Tableau"}),
    ("Prefers tea to coffee", "Does not prefer coffee to tea"),
    ("Likes spicy food", "Does not like sweet food"),
    ("Likes coffee with milk", "Does not like coffee without milk"),
]


@pytest.mark.parametrize(("old", "new"), CORRECTIONS)
def test_a_correction_is_found(old, new):
    assert changed_value(old, new) is not None
    assert set(subject_words(old)) & set(correcting_words(new)), "the index would not pair them"


@pytest.mark.parametrize(("old", "new"), COMPATIBLE)
def test_compatible_facts_are_left_alone(old, new):
    assert changed_value(old, new) is changed_value(new, old) is None


def test_a_move_from_somewhere_else_corrects_nothing():
    assert changed_value("Lives in Oakland", "Moved from Jira to Linear") is None


def test_the_change_is_quoted():
    assert (
        changed_value("Retention rose from 40% to 55%", "Retention is now 60%")
        == "“55%” became “60%”"
    )
    assert changed_value("用户住在杭州", "用户住在哈尔滨") == "“杭州” became “哈尔滨”"


def test_no_jumble_of_words_raises():
    texts = [each for pair in CORRECTIONS + COMPATIBLE for each in pair if isinstance(each, str)]
    words, chance = (
        [*" ".join(texts).split(), *",:=.?(", "9" * 5000, "٣", "1.2.3"],
        random.Random(0),
    )
    for _ in range(2000):
        old = chance.choices(words, k=chance.randint(0, 8))
        new = [*chance.sample(old, len(old) * 2 // 3), *chance.choices(words, k=3)]
        assert changed_value(" ".join(old), " ".join(new)) != ""
        assert changed_value(" ".join(old), " ".join(old)) is None


def stale(findings):
    return [finding["memories"] for finding in findings if finding["rule"] == "stale-loaded"]


def test_the_latest_correction_is_found_among_many_memories(recording):
    rent = note("rent", "The studio rent is $900 a month")
    told(rent)
    told(note("raise", "The studio rent was raised to $950"))
    told(note("again", "The studio rent is now $990 a month"))
    for number in range(40):
        memspan.store(note(f"other{number}", f"Paid ${number} to rent a kayak"))
    told(note("theirs", "The studio rent is $500 a month", owner="u2"), user="u2")
    recalled(rent)
    (finding,) = recording.json("check")
    assert finding["memories"] == ["rent", "again", "raise"]


@pytest.mark.parametrize(
    ("other", "is_copy"),
    [("SAVES,  $5 a \N{FULLWIDTH LATIN SMALL LETTER D}ay.", True), ("Saves 5% a day", False)],
)
def test_copies_are_told_by_the_normaliser(recording, other, is_copy):
    told(note("one", "Saves $5 a day"))
    told(note("two", other))
    assert [f["rule"] for f in recording.json("check")] == ["duplicate"] * is_copy


VEGAN, FISH = note("vegan", "Follows a vegan diet"), note("fish", "Has added fish to the diet")


def test_leads_are_the_owners_live_memories_between_the_write_and_the_turn(recording):
    told(note("before", "Asked about a vegan diet"))
    for record in (VEGAN, TEA, FISH, note("gone", "Tried a keto diet")):
        told(record)
    memspan.forget("gone")
    told(note("theirs", "Follows a paleo diet", owner="u2"), user="u2")
    turn = recalled(VEGAN, TEA)
    told(note("after", "Dropped the vegan diet"))
    shown = recording.json("show", turn.id)
    assert [(m["id"], m["newer"]) for m in shown["memories"]] == [("vegan", ["fish"]), ("tea", [])]
    assert Project(recording.path).show(turn.id).facts[0].newer == ["fish"]
    assert "Has added fish to the diet" in " ".join(recording.text("show", turn.id).split())


def test_a_sure_correction_is_the_first_of_at_most_three_leads(recording):
    told(SF)
    told(OAKLAND)
    for number, liked in enumerate(["parks", "fog", "hills", "food"]):
        told(note(f"likes{number}", f"Likes the {liked} of San Francisco"))
    (memory,) = recording.json("show", recalled(SF).id)["memories"]
    assert (memory["newer"][0], len(memory["newer"])) == ("oak", 3)


def pairs_in(request):
    given = json.loads(request["messages"][-1]["content"])
    return {"1": given} if "older" in given else given


@pytest.fixture
def model(recording):
    """A judge that accepts only the fish, and answers in the form that it is asked for."""

    def reply(request):
        said = {n: "Yes." if "fish" in p["newer"] else "NO" for n, p in pairs_in(request).items()}
        return "\n".join(f"**{n}**: {v}" for n, v in said.items()) if len(said) > 1 else said["1"]

    for record in (VEGAN, SF, FISH, OAKLAND):
        told(record)
    recalled(VEGAN, SF)
    with model_server() as server:
        server.reply = reply
        server.options = ("--base-url", server.url, "--model", "m")
        yield server


def test_a_judge_adds_and_vetoes_and_is_asked_once_and_only_on_request(recording, model):
    assert stale(recording.json("check")) == [["sf", "oak"]]
    assert model.requests == []
    judged = recording.json("check", *model.options)
    assert (stale(judged), judged[0]["severity"]) == ([["vegan", "fish"]], "warning")
    assert len(model.requests) == 1
    assert recording.json("check", *model.options) == recording.json("check") == judged
    assert len(model.requests) == 1


def test_the_judge_gets_related_pairs_only_and_in_batches(recording, model):
    priya, split = note("priya", "Has a girlfriend, Priya"), note("split", "Broke up last month")
    told(priya)
    told(split)
    recalled(priya, split)
    for number in range(12):
        user = f"other{number}"
        old = note(f"old{number}", f"Plays chess in club {number}", owner=user)
        told(old, user=user)
        told(note(f"new{number}", "Finds chess dull", owner=user), user=user)
        recalled(old, user=user)
    asked = []
    reply, model.reply = (
        model.reply,
        lambda request: asked.append(pairs_in(request)) or reply(request),
    )
    recording.json("check", *model.options)
    assert list(map(len, asked)) == [10, 5]
    assert {"older": priya.content, "newer": split.content} in asked[1].values()


@pytest.mark.parametrize("reply", ["YES", "1: NO", "1: NO 2: NO 2: YES", "1: YES 3: YES"])
def test_a_judge_that_muddles_a_batch_is_asked_one_pair_at_a_time(recording, model, reply):
    proper = model.reply
    model.reply = lambda request: reply if len(pairs_in(request)) > 1 else proper(request)
    assert stale(recording.json("check", *model.options)) == [["vegan", "fish"]]
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("reply", "cause"), [(429, "HTTP 429"), ("Perhaps", "instead of YES or NO")]
)
def test_a_failing_judge_is_named_and_its_earlier_verdicts_are_kept(recording, model, reply, cause):
    assert (
        "1 pair not judged" in recording.invoke("check", *model.options, "--max-calls", "1").stderr
    )
    model.reply = lambda request: reply
    with pytest.raises(MemspanError, match=cause):
        recording.invoke("check", *model.options)
    assert ["vegan", "fish"] in stale(recording.json("check"))
