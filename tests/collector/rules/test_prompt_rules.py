"""Prompts that lack their question, were cut, repeat themselves or hold an error as a summary."""

import httpx
import pytest
from langchain_core.messages import convert_to_openai_messages, trim_messages
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

import memspan
from chat import chatting
from model_server import Raw, model_server
from rule_stories import alarms, findings, why
from scenario import SF, TEA, asked, note, told, turn

QUESTION = "Please cancel my Thursday booking at the climbing wall."
HISTORY = ["How long should rye dough rise?", "About twelve hours."]
SUMMARY = "Here is a summary of the conversation to date:\n\n"


@pytest.fixture
def chat(recording):
    with chatting() as made:
        yield made


@pytest.mark.parametrize(("budget", "expected"), [(30, ["question-missing"]), (300, [])])
def test_a_trim_that_drops_the_question(chat, recording, budget, expected):
    def agent(state):
        def size(messages):
            return sum(len(message.content) for message in messages)

        kept = trim_messages(state["messages"], max_tokens=budget, token_counter=size)
        return {"messages": [chat.call("How can I help?", *convert_to_openai_messages(kept))]}

    graph = StateGraph(MessagesState).add_node(agent).add_edge(START, "agent").compile()
    graph.invoke({"messages": [QUESTION]})
    assert alarms(recording) == expected
    stage, _ = why(recording, recording.turns()[0]["id"], "cancel my Thursday booking")
    assert stage == ("dropped_from_history" if expected else "loaded")


@pytest.mark.parametrize(
    ("messages", "ending"),
    [
        (HISTORY, "the assistant's own words"),
        (HISTORY[:1], "an earlier message"),
        ([SUMMARY + "They spoke of bread and of a booking."], "a summary took its place"),
        ([*HISTORY, QUESTION], None),
        ([*HISTORY, f"Context: none\nQuestion: {QUESTION.upper()}"], None),
        ([*HISTORY, "Bitte storniere meinen Termin am Donnerstag."], None),
        (["Bitte storniere meinen Termin.", "{"], None),
    ],
)
def test_what_stands_in_place_of_the_question(chat, recording, messages, ending):
    with turn(HISTORY[0]):
        chat.call(HISTORY[1], HISTORY[0])
    with turn(QUESTION):
        chat.call("All right.", *messages)
    found = findings(recording)
    assert [(f["rule"], ending in f["message"]) for f in found] == [
        ("question-missing", True)
    ] * bool(ending)


def test_a_server_that_compacts_the_prompt_was_asked_the_question(recording):
    blocks = [
        {"type": "compaction", "content": "They spoke of bread."},
        {"type": "text", "text": "It is cancelled."},
    ]
    reply = Raw({"type": "message", "role": "assistant", "content": blocks})
    with model_server() as server:
        server.reply = lambda request: reply
        asked_for = {"model": "m", "messages": [{"role": "user", "content": QUESTION}]}
        edits = {"context_management": {"edits": [{"type": "compact_20260112"}]}}
        httpx.post(f"{server.url}/messages", json=asked_for | edits)
    (recorded,) = recording.turns()
    assert why(recording, recorded["id"], "They spoke of bread")[0] == "loaded"
    assert findings(recording) == []


def test_a_job_and_a_partly_declared_prompt_have_no_question_to_lack(chat, recording):
    with turn("nightly digest"):
        chat.call("Nothing is new.", system="List what changed today.")
    asked(SF, prompt=[("system", SF.content)])
    assert findings(recording) == []


LEDGER = " ".join(f"Row {n} of the ledger was checked and is in order." for n in range(300))


@pytest.mark.parametrize(
    ("text", "counted", "severity"),
    [
        (LEDGER, 2048, "warning"),
        (LEDGER, 1730, "warning"),
        ("台帳の行を確認しました。" * 600, 2048, "warning"),
        (LEDGER, len(LEDGER) // 4, None),
        (LEDGER, 9, None),
        ("=" * 20_000 + " " * 20_000, 600, None),
    ],
    ids=["full window", "messages dropped", "Japanese", "whole", "placeholder", "long tokens"],
)
def test_a_server_that_counts_far_fewer_tokens(recording, text, counted, severity):
    with turn("What do I drink?") as current:
        current.retrieve("q", [TEA])
        current.prompt([("system", TEA.content), ("user", text), ("user", "What do I drink?")])
        current.answer("I cannot tell.", input_tokens=counted)
    found = [(f["rule"], f["severity"]) for f in findings(recording)]
    assert found == [("prompt-cut", severity)] * bool(severity)
    assert why(recording, current, TEA.content)[0] == ("truncated" if severity else "loaded")


def test_a_count_that_fits_the_last_message_may_come_from_a_cache(recording):
    with turn(said := LEDGER[:1500]) as current:
        current.prompt([("user", LEDGER), ("assistant", "Read."), ("user", said)])
        current.answer("Read.", input_tokens=400)
    assert [(f["rule"], f["severity"]) for f in findings(recording)] == [("prompt-cut", "info")]


@pytest.mark.parametrize(("cached", "expected"), [(0, ["prompt-cut"]), (3600, [])])
def test_the_count_is_read_from_the_reply(chat, recording, cached, expected):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Read."}}
    usage = {"prompt_tokens": 512, "cache_read_input_tokens": cached}
    chat.call(Raw({"choices": [choice], "usage": usage}), LEDGER)
    assert alarms(recording) == expected


def test_one_passage_under_several_ids(recording):
    chunks = [
        note(f"chunk-{n}", "Refunds take five working days", tier="episodic") for n in range(3)
    ]
    once = asked(*chunks, prompt=chunks[0].content)
    twice, thrice = asked(*chunks[:2]), asked(*chunks)
    found = {f["turn"]: f["severity"] for f in findings(recording)}
    assert (found.get(once.id), found[twice.id], found[thrice.id]) == (None, "info", "warning")


def test_a_transcript_may_hold_the_same_reply_many_times(recording):
    replies = [
        note(f"event-{n}", "Noted, thank you very much", tier="episodic", origin="model")
        for n in range(3)
    ]
    asked(*replies)
    assert findings(recording) == []


@pytest.mark.parametrize("piles_up", [True, False])
def test_memories_that_pile_up_in_the_history(chat, recording, piles_up):
    store, history = InMemoryStore(), []
    store.put(("users", "u1"), "tea", {"text": TEA.content})
    for said in ("What do I drink?", TEA.content, "Order some.", "And a cake."):
        with turn(said):
            notes = " ".join(item.value["text"] for item in store.search(("users", "u1")))
            added = [{"role": "system", "content": f"Notes: {notes}"}]
            history.append({"role": "user", "content": said})
            reply = chat.call(f"You said: {TEA.content}", *added, *history, system=None)
            history += [reply, *added * piles_up]
    assert alarms(recording) == ["repeated-passage"] * 2 * piles_up


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("Error generating summary: Error code: 429 - {'message': 'Rate limit'}", True),
        ("[Summary unavailable]", True),
        ("openai.APITimeoutError: Request timed out.", True),
        ('{"error": {"type": "overloaded_error"}}', True),
        ("Previous conversation was too long to summarize.", True),
        ("I'm sorry, but I can't help with that.", True),
        ("Error handling in the billing service was discussed.", False),
        ("The user hit a RateLimitError: retry later.", False),
        ("Unable to summarize her thesis in one page, she asked for help.", False),
    ],
)
def test_a_summary_that_is_an_error_message(chat, recording, text, is_error):
    told(SF, TEA)
    memspan.summarize(note("digest", text), ["sf", "tea"])
    InMemoryStore().put(("chats", "c1"), "state", {"summary": text})
    chat.call("All right.", SUMMARY + text, "Go on.", QUESTION)
    assert alarms(recording) == ["error-summary"] * 3 * is_error


def test_a_memory_may_be_about_an_error(recording):
    told(log := note("log", "KeyError: 'user_id' is raised by the export job"))
    memspan.summarize(note("digest", "KeyError: 'user_id' is raised by the export job."), [log])
    assert "error-summary" not in alarms(recording)


@pytest.mark.parametrize(
    ("options", "loaded", "is_noted"),
    [
        ({}, [TEA], True),
        ({"dropped": {"sf": "over the token budget"}, "selected": []}, [], True),
        ({"dropped": {"sf": "the reranker put it last"}, "selected": ["tea"]}, [TEA], False),
        ({}, [SF], False),
    ],
)
def test_the_top_hit_cut_by_a_budget(recording, options, loaded, is_noted):
    with turn("Where do I live?") as current:
        current.retrieve("q", [SF, TEA], **options)
        current.prompt(f"{[each.content for each in loaded]} Where do I live?")
    found = [(f["rule"], f["severity"], f["memories"]) for f in findings(recording)]
    assert found == [("not-in-prompt", "info", ["sf"])] * is_noted
