import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

import memspan
from chat import chatting
from memspan_collector import embedding_model
from memspan_collector.diagnosis import candidates
from scenario import asked, note, turn

FACTS = {
    "home": "Lives in Oakland since May",
    "diet": "Is vegetarian and avoids gelatin",
    "dog": "Has a beagle named Biscuit",
    "films": "Dislikes horror films",
    "knee": "Has a torn meniscus in the left knee",
    "swim": "Goes swimming on Tuesdays",
    "rent": "Pays $2,100 a month in rent",
}
NOTES = {id_: note(id_, text) for id_, text in FACTS.items()}


@pytest.fixture
def why(recording):
    for each in NOTES.values():
        memspan.store(each)

    def ask(turn, expected, *options):
        return recording.json("why", turn.id, "--expect", expected, *options)

    return ask


def vectors(recording):
    with closing(sqlite3.connect(recording.path / "memspan.db.index")) as index:
        return index.execute("SELECT count(*) FROM embeddings").fetchone()[0]


@pytest.mark.parametrize(
    ("question", "typed", "holder"),
    [
        ("Where do I live?", "I moved to Oakland", "home"),
        ("When do I exercise?", "I go to the pool every Tuesday", "swim"),
        ("Which movie should we skip?", "I can't stand scary movies", "films"),
        ("Why can't I do squats?", "a knee injury", "knee"),
        ("Any plans?", "Biscuit", "dog"),
    ],
)
def test_a_fact_is_found_in_other_words(why, question, typed, holder):
    for hits, stage in [([NOTES[holder]], "loaded"), ([NOTES["rent"]], "not_retrieved")]:
        found = why(asked(*hits, said=question), typed)
        assert (found["stage"], found["memories"]) == (stage, [holder])


@pytest.mark.parametrize(
    ("question", "typed", "rival"),
    [
        ("Where do I live?", "no longer in Oakland", "home"),
        ("Where do I live?", "Denver", "home"),
        ("What is my rent?", "my rent is $1,800", "rent"),
        ("What is my blood type?", "my blood group is O negative", None),
    ],
)
def test_a_missing_fact_names_the_loaded_memory_that_says_otherwise(why, question, typed, rival):
    found = why(asked(NOTES["home"], NOTES["rent"], NOTES["dog"], said=question), typed)
    assert (found["stage"], found["competitors"]) == ("never_stored", [rival] if rival else [])


@pytest.mark.parametrize(
    ("stored", "question", "typed", "stage"),
    [
        ("Lives in San Francisco", "Where do I live?", "Oakland", "never_stored"),
        ("Lives in Munich", "Where do I live?", "I moved to Berlin", "never_stored"),
        ("Meeting is on Monday", "When is the meeting?", "Tuesday", "never_stored"),
        ("Favourite colour is blue", "What is my favourite colour?", "green", "unknown"),
        ("Plays the violin", "What instrument do I play?", "cello", "unknown"),
        ("Lives in New York", "Where do I live?", "NYC", "loaded"),
        ("Works as a physician", "What is my job?", "doctor", "loaded"),
        ("Does not eat meat", "What is my diet?", "vegetarian", "loaded"),
    ],
)
def test_a_value_of_the_same_kind_is_not_the_same_value(recording, stored, question, typed, stage):
    memspan.store(only := note("only", stored))
    question = asked(only, said=question)
    assert recording.json("why", question.id, "--expect", typed)["stage"] == stage


def test_a_store_that_predates_the_recording_may_hold_more(why):
    found = why(asked(note("old", "Plays the oboe")), "my blood group is O negative")
    assert found["stage"] == "unknown"
    assert "predates the recording" in found["message"]


def test_the_fact_is_preferred_to_the_message_that_it_came_from(why):
    said = "Big news, we finally bought a sailing boat last week!"
    with turn(said) as current:
        current.store(note("message", f"user: {said}"))
        current.store(note("fact", "Owns a sailboat"))
    assert why(asked(said="Do I have a boat?"), "bought a sailing boat")["memories"] == ["fact"]


def test_trimmed_history_is_found_in_other_words(recording):
    talk = ["My son reacts badly to penicillin.", "Noted.", "Is there a tram?", "There is."]
    with chatting() as chat:
        chat.call(talk[1], talk[0])
        chat.call(talk[3], *talk[:3])
        chat.call("I do not know.", *talk[2:], "Which drug must my boy avoid?")
    last = recording.turns()[-1]["id"]
    found = recording.json("why", last, "--expect", "my child has a penicillin allergy")
    assert found["stage"] == "dropped_from_history"


def test_memories_left_out_for_speed_make_it_unknown_until_it_is_thorough(why, monkeypatch):
    monkeypatch.setattr(candidates, "_NEWEST", 2)
    monkeypatch.setattr(candidates, "_BEST_BY_WORDS", 0)
    question, typed = asked(said="Which movie should we skip?"), "I can't stand scary movies"
    quick = why(question, typed)
    assert quick["stage"] == "unknown"
    assert "5 older memories of 7" in quick["message"]
    assert why(question, typed, "--thorough")["memories"] == ["films"]


def test_texts_are_embedded_once_and_erased_with_their_user(recording, why, monkeypatch):
    question = asked(NOTES["home"])
    first = why(question, "I moved to Oakland")
    assert vectors(recording) > len(FACTS)
    with monkeypatch.context() as patch:
        patch.delattr(embedding_model.EmbeddingModel, "embed")
        assert why(question, "I moved to Oakland") == first
    memspan.shutdown()
    recording.invoke("erase", "--user", "u1", "--yes")
    recording.turns()
    assert vectors(recording) == 0


def test_the_agent_never_loads_the_model(folder):
    ran = folder.python("""
        import sys, memspan
        memspan.init()
        with memspan.turn("Where do I live?") as turn:
            turn.retrieve("home", [memspan.Record("home", "Lives in Oakland")])
        memspan.shutdown()
        print("onnxruntime" in sys.modules)
    """)
    assert ran.stdout == "False\n"


def offline(recording, tmp_path, question, **variables):
    """Run `why` with nothing downloaded, and with no way to download."""
    empty = {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    words = ["why", question.id, "--expect", "I can't stand scary movies", "--json"]
    memspan.flush()
    return recording.command(*words, env={**recording.environment, **empty, **variables})


def test_offline_it_says_so_and_compares_words(recording, why, tmp_path):
    ran = offline(recording, tmp_path, asked(said="Which movie should we skip?"))
    assert json.loads(ran.stdout)["stage"] == "unknown"
    assert "compared by their words alone" in ran.stderr


def test_a_model_is_taken_from_a_folder(recording, why, tmp_path):
    cached = Path(try_to_load_from_cache(embedding_model.DEFAULT, "tokenizer.json")).parent
    copy = shutil.copytree(cached, tmp_path / "model")
    question = asked(said="Which movie should we skip?")
    ran = offline(recording, tmp_path, question, MEMSPAN_EMBEDDING_MODEL=str(copy))
    assert (json.loads(ran.stdout)["memories"], ran.stderr) == (["films"], "")

    (copy / "tokenizer.json").write_text("{}")
    ran = offline(recording, tmp_path, question, MEMSPAN_EMBEDDING_MODEL=str(copy))
    assert ran.returncode == 2
    assert "Cannot load the embedding model" in ran.stderr
