"""Writes that destroy true facts, and the deliberate changes that resemble them."""

import pytest
from langgraph.store.memory import InMemoryStore

import memspan
from chat import chatting
from offline_mem0 import open_memory
from rule_stories import alarms, findings, why
from scenario import note, recalled, told, turn

HOME = ("users", "u1")
BEES, SESAME = "Keeps bees on the roof.", "Is allergic to sesame."


class Profile:
    def __init__(self, **fields):
        self.store = InMemoryStore()
        self.write(fields)

    def read(self):
        return self.store.get(HOME, "profile").value

    def write(self, fields):
        self.store.put(HOME, "profile", fields)


@pytest.mark.parametrize("reads_again", [False, True])
def test_a_slow_job_writes_back_its_old_copy(recording, reads_again):
    profile = Profile(text=f"{BEES} {BEES}")
    copy = profile.read()
    with turn(SESAME):
        profile.write({"text": f"{profile.read()['text']} {SESAME}"})
    with turn():
        profile.read()
    copy = profile.read() if reads_again else copy
    profile.write({"text": copy["text"].replace(f"{BEES} ", "", 1)})
    with turn("What am I allergic to?") as last:
        profile.read()
    if reads_again:
        assert findings(recording) == []
    else:
        (found,) = findings(recording)
        assert (found["rule"], found["memories"]) == ("lost-update", ["users/u1/profile"])
        assert found["message"].endswith(f"It lost “{SESAME}”.")
        assert "from an outdated read" in why(recording, last, "allergic to sesame")[1]


def test_two_tools_of_one_turn_each_change_a_field(recording):
    profile = Profile(city="Lima", diet="vegan")
    with turn("I moved to Oslo, and I eat fish now."):
        first, second = profile.read(), profile.read()
        profile.write(first | {"city": "Oslo"})
        profile.write(second | {"diet": "pescatarian"})
    (found,) = findings(recording)
    assert found["message"].endswith("It lost “city: Oslo”.")


def test_two_sessions_that_each_keep_a_copy(recording):
    with open_memory() as mem0:
        id_ = mem0.add(BEES, user_id="u1", infer=False)["results"][0]["id"]
        with memspan.turn("Hello.", user="u1", session="phone"):
            kept = mem0.get(id_)["memory"]
        with memspan.turn(SESAME, user="u1", session="laptop"):
            mem0.update(id_, f"{mem0.get(id_)['memory']} {SESAME}")
        with memspan.turn("I work nights.", user="u1", session="phone"):
            mem0.update(id_, f"{kept} Works nights.")
    assert alarms(recording) == ["lost-update"]


def test_deliberate_changes_are_no_lost_updates(recording):
    profile = Profile(text=BEES, city="Lima")
    start = profile.read()
    for city in ("Quito", "Oslo", "Lima"):
        profile.write(start | {"city": city})
    with turn(SESAME):
        profile.write(profile.read() | {"text": f"{BEES} {SESAME}"})
    with turn("Forget my allergy."):
        profile.write(profile.read() | {"text": BEES})
    with turn("Lock it, and then unlock it."):
        unlocked = profile.read()
        profile.write(unlocked | {"lock": "held"})
        profile.write(unlocked)
    assert findings(recording) == []


def test_a_removal_after_an_inferred_turn_has_its_read_in_that_turn(recording):
    profile = Profile(text=BEES)
    profile.read()
    with chatting() as chat:
        for said, text in (("Note my allergy.", f"{BEES} {SESAME}"), ("Undo that.", "Keeps bees.")):
            chat.call("Done.", said, system=profile.read()["text"])
            profile.write({"text": text})
    assert findings(recording) == []


ADA = ["Ada is allergic to sesame", "Ada works at Acme", "Ada plays the cello"]


@pytest.mark.parametrize(
    ("new", "old", "severity"),
    [
        ("Ada visited Porto", ADA, "warning"),
        ("Ada works at Initech", ADA, "warning"),
        ("User got a dog", ["User is a nurse", "User is vegan", "User is from Peru"], "warning"),
        ("Ada visited Porto", ADA[:2], "info"),
        ("Eats steak now", ["Is vegetarian"], None),
        ("Lives in Oslo", ["Lives in Lima", "Lives in Quito", "Lives in Rome"], None),
        ("Budget is 700", ["Budget is 400", "Budget is 500", "Budget is 600"], None),
        ("Ada left Acme", [ADA[1], "Ada leads billing at Acme", "Ada parks at Acme"], None),
        ("Moved to Oslo", ["Lives in Lima", "Rents a flat in Lima", "Cycles around Lima"], None),
        ("Ada avoids sesame, left Acme and sold her cello", ADA, None),
    ],
)
@pytest.mark.parametrize("in_a_turn", [True, False])
def test_one_fact_that_retires_several(recording, new, old, severity, in_a_turn):
    told(*(note(text, text) for text in old))

    def replace():
        memspan.store(note("new", new))
        for id_ in old:
            memspan.supersede(id_, "new")

    if in_a_turn:
        with turn(new):
            replace()
    else:
        replace()
    recalled(note("new", new))
    found = [f for f in findings(recording) if f["rule"] == "unrelated-retired"]
    assert [f["severity"] for f in found[:1]] == [severity] * bool(severity)
    assert not found or old[0] in found[0]["memories"]


def test_clearing_memory_on_request_is_no_replacement(recording):
    told(*(note(text, text) for text in ADA))
    with turn("Forget all that. I am in Porto.") as current:
        current.forget(ADA)
        current.store(note("new", "Ada visited Porto"))
    assert findings(recording) == []
