"""A long session records only each prompt's new messages, and every prompt reads back whole."""

import json
import random
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import memspan
from memspan import Record
from memspan._text.match.candidate import Candidate
from memspan._text.match.matcher import match
from memspan._text.match.relevance import SearchedMessage, SessionMatcher
from memspan._text.messages import Message, Prompt
from recording import Recording

FACT = "This project indents with tabs"


def talk(length, seed=0):
    rng = random.Random(seed)
    said = [("system", FACT)]
    for n in range(length):
        said.append((("user", "assistant")[n % 2], f"message {n} {rng.randbytes(1000).hex()}"))
    return said


def record(messages, ends, user="ann"):
    turns = []
    for end in ends:
        with memspan.turn(f"question {end}", session=f"of-{user}", user=user) as turn:
            turn.retrieve("style", [Record(f"{user}/style", FACT, owner=user)])
            turn.prompt(messages[:end])
        turns.append(turn)
    return turns


def prompt_of(recording, turn):
    return [(m["role"], m["text"]) for m in recording.show(turn)["prompts"][0]]


def test_each_message_is_spooled_once_and_every_prompt_reads_back_whole(recording, tmp_path):
    messages = talk(40)
    early = record(messages, range(2, 20))
    assert prompt_of(recording, early[-1]) == messages[:19]
    late = record(messages, range(20, 42))  # these refer to lines that have been read already
    assert recording.spool_bytes().count(messages[5][1].encode()) == 1
    assert prompt_of(recording, late[-1]) == messages
    assert recording.column(late[-1], "loaded") == {"ann/style": True}

    imported = Recording(tmp_path / "imported")
    imported.invoke("import", str(recording.spool_files()[0]))
    assert prompt_of(imported, late[-1]) == messages
    assert recording.json("show", late[-1].id, "--no-prompts")["prompts"] == [None]


def test_a_lost_line_costs_its_own_messages_and_says_so(recording):
    messages = talk(10)
    turn = record(messages, range(2, 12))[-1]
    (file,) = recording.spool_files()
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(line for line in lines if messages[5][1].encode() not in line))
    assert prompt_of(recording, turn) == [*messages[:5], ("unknown", "[lost]"), *messages[6:]]
    assert "lost or erased" in " ".join(recording.show(turn)["notes"])


def test_a_file_that_the_cap_removes_spoils_no_later_prompt(folder):
    memspan.init(folder.path, max_spool_mb=0.5)
    messages = talk(20)
    turn = record(messages, [*range(2, 22), *[21] * 60])[-1]
    assert (folder.path / "spool" / "shed.log").exists()
    assert prompt_of(folder, turn) == messages


def test_a_secret_stays_masked_in_later_prompts(recording):
    messages = [*talk(4), ("user", "my password: hunter2hunter2"), *talk(4, seed=1)[1:]]
    turn = record(messages, range(6, 11))[-1]
    assert prompt_of(recording, turn)[5] == ("user", "my password: [secret]")
    assert b"hunter2" not in recording.spool_bytes()


def test_an_exported_span_has_the_whole_prompt(folder):
    provider, exported = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exported))
    memspan.init(folder.path, tracer_provider=provider, export_content=True)
    messages = talk(8)
    record(messages, range(2, 10))
    last = [span for span in exported.get_finished_spans() if span.name == "memspan.prompt"][-1]
    sent = json.loads(last.attributes["gen_ai.input.messages"])
    assert [(m["role"], m["parts"][0]["content"]) for m in sent] == messages
    assert last.attributes["memspan.schema"] == 1
    assert "memspan.messages.numbers" not in last.attributes


@pytest.mark.parametrize("erased", [("--user", "ann"), ("--memory", "ann/style")])
def test_erasing_leaves_other_conversations_whole_in_the_spool(recording, erased):
    anns, bobs = talk(8), [("system", "Be brief."), *talk(8)[1:]]
    last_of_ann = record(anns, range(2, 10))[-1]
    for end in range(2, 10):
        with memspan.turn("q", session="of-bob", user="bob") as turn:
            turn.prompt(bobs[:end])
    recording.invoke("erase", *erased, "--yes")
    assert FACT.encode() not in recording.spool_bytes()
    for file in recording.path.glob("memspan.db*"):
        file.unlink()
    assert prompt_of(recording, turn) == bobs
    if "--memory" in erased:
        assert prompt_of(recording, last_of_ann)[1:] == anns[1:]


MEMORIES = [
    "Lives in Oakland near the lake",
    "Lives in Oakland",
    "Has a greyhound called Biscuit that sleeps all day and will not walk in the rain at all " * 2,
    {"diet": "strictly vegetarian food", "drink": "green tea without sugar"},
    "Vegan",
]
PIECES = [
    *map(str, MEMORIES),
    *(
        "Lives in Oakland ne...",
        "Lives in…",
        "…the lake",
        "not",
        "Where do I live?",
        "Nothing much.",
        "",
    ),
    *(MEMORIES[2][:70], MEMORIES[2][40:130], MEMORIES[2][-60:], "green tea without sugar"),
    "XLives in Oakland near the lakeHas",
]
MESSAGES = st.builds(
    Message,
    st.sampled_from(["system", "user", "assistant", "tool"]),
    st.lists(st.sampled_from(PIECES + ["Filler."] * 20), max_size=2).map("\n".join),
)


@given(st.lists(MESSAGES, min_size=10, max_size=14), st.permutations(range(len(MEMORIES))))
def test_searching_only_relevant_messages_gives_the_verdicts_of_a_full_search(messages, order):
    candidates = [Candidate(str(n), MEMORIES[n], None) for n in order]
    matcher, searched = SessionMatcher(), [SearchedMessage(m.text) for m in messages]
    options = {
        "question": "Where do I live?",
        "was_spoken": lambda text: text == "Lives in Oakland",
    }
    for step, end in enumerate(range(8, len(messages) + 1)):
        prompt, sought = (
            Prompt(messages[:end]),
            (candidates[: 2 + step], candidates[4 + step :], []),
        )
        found = matcher.match(prompt, searched[:end], *sought, **options)
        assert found == match(prompt, *sought, **options)


@given(st.lists(MESSAGES, min_size=1, max_size=6), st.permutations(range(len(MEMORIES))))
def test_ruling_out_earlier_hits_first_changes_no_verdict(messages, order):
    own, *earlier = (Candidate(str(n), MEMORIES[n], None) for n in order)
    found = match(Prompt(messages), [own], earlier)
    with mock.patch("memspan._text.match.matcher._MAX_SCANNED", 0):
        assert found == match(Prompt(messages), [own], earlier)
