"""Corrections that nobody linked. The pairs are model-labelled."""

import json

import pytest

from memspan_collector import MemspanError
from memspan_collector.history.changed_values import changed_value
from model_server import model_server
from scenario import OAKLAND, SF, note, recalled, told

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
    ("Prefers tea to coffee", "Does not prefer coffee to tea"),
    ("Likes spicy food", "Does not like sweet food"),
    ("Likes coffee with milk", "Does not like coffee without milk"),
]


@pytest.mark.parametrize(("old", "new"), CORRECTIONS)
def test_a_correction_is_found(old, new):
    assert changed_value(old, new) is not None


@pytest.mark.parametrize(("old", "new"), COMPATIBLE)
def test_compatible_facts_are_left_alone(old, new):
    assert changed_value(old, new) is changed_value(new, old) is None


def test_a_move_from_somewhere_else_corrects_nothing():
    assert changed_value("Lives in Oakland", "Moved from Jira to Linear") is None


@pytest.fixture
def model(recording):
    vegan, fish = note("vegan", "Follows a vegan diet"), note("fish", "Has added fish to the diet")
    for record in (vegan, SF, fish, OAKLAND):
        told(record)
    recalled(vegan, SF)
    with model_server() as server:
        server.reply = lambda request: "Yes." if "fish" in json.dumps(request) else "NO"
        server.options = ("--base-url", server.url, "--model", "m")
        yield server


def stale(findings):
    return [finding["memories"] for finding in findings]


def test_a_judge_adds_and_vetoes_and_is_asked_once_and_only_on_request(recording, model):
    assert stale(recording.json("check")) == [["sf", "oak"]]
    assert model.requests == []
    judged = recording.json("check", *model.options)
    assert (stale(judged), judged[0]["severity"]) == ([["vegan", "fish"]], "warning")
    assert len(model.requests) == 3
    assert recording.json("check", *model.options) == recording.json("check") == judged
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("reply", "cause"), [(429, "HTTP 429"), ("Perhaps", "instead of YES or NO")]
)
def test_a_failing_judge_is_named_and_its_earlier_verdicts_are_kept(recording, model, reply, cause):
    assert (
        "2 pairs not judged" in recording.invoke("check", *model.options, "--max-calls", "1").stderr
    )
    model.reply = lambda request: reply
    with pytest.raises(MemspanError, match=cause):
        recording.invoke("check", *model.options)
    assert ["vegan", "fish"] in stale(recording.json("check"))
