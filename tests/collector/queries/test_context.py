"""`memspan context`: what filled each prompt, what came and went, and where history was lost."""

import pytest

import memspan
from chat import AGENT, chatting
from memspan import Record
from memspan_collector.errors import NotFound

TALK = [
    *("My son is allergic to penicillin.", "I will remember that."),
    *("We are moving to Bergen in March.", "A lovely place, if wet."),
    *("Which schools are good there?", "The one by the harbour."),
    *("Is there a tram?", "There is a light railway."),
]
SUMMARY = "The family is moving to Bergen in March and asked about schools."


def turn(question, answer, history=(), system=AGENT, hits=()):
    with memspan.turn(question, session="s") as made:
        if hits:
            made.retrieve(question, hits)
        roles = ("user", "assistant")
        earlier = [(roles[place % 2], text) for place, text in enumerate(history)]
        made.prompt([("system", system), *earlier, ("user", question)])
        made.answer(answer)
    return made


def context(recording, *options):
    return recording.json("context", recording.turns()[-1]["id"], *options)


def texts(parts):
    return [(part["kind"], part["text"]) for part in parts]


def test_sizes_add_up_and_lines_and_memories_come_and_go(recording):
    tea, oboe = Record("tea", "Drinks green tea daily"), Record("oboe", "Plays the oboe badly")
    turn(*TALK[:2], system=f"{AGENT}\nNever book red-eye flights.\n- {tea.content}", hits=[tea])
    turn(*TALK[2:4], TALK[:2], f"{AGENT}\n- {oboe.content}", [oboe])
    found = context(recording)
    assert found["calls"][0]["sizes"] == {
        "system": len(AGENT) + 3,
        "memories": len(oboe.content),
        "history": len(TALK[0] + TALK[1]),
        "question": len(TALK[2]),
    }
    assert texts(found["changes"]["went"]) == [
        ("memories", tea.content),
        ("system", "Never book red-eye flights."),
    ]
    assert texts(found["changes"]["came"]) == [
        ("memories", oboe.content),
        ("history", TALK[1]),
        ("question", TALK[2]),
    ]
    assert [each["loss"] for each in found["session"]] == [None, None]


@pytest.mark.parametrize("pasted", [False, True], ids=["messages", "transcript"])
def test_a_sliding_window_loses_each_exchange_once(recording, pasted):
    for end in range(0, len(TALK), 2):
        window = TALK[max(end - 4, 0) : end]
        sent = ((), "\n".join([AGENT, *window])) if pasted else (window, AGENT)
        turn(*TALK[end : end + 2], *sent)
    session = context(recording)["session"]
    assert [each["loss"] for each in session] == [None, None, None, "trimmed"]
    assert texts(session[-1]["lost"]) == [("history", text) for text in TALK[:2]]
    assert {part["turn"] for part in session[-1]["lost"]} == {session[0]["turn"]}


def test_an_app_without_history_or_one_that_skips_a_turn_has_trimmed_nothing(recording):
    turn(*TALK[:2])
    turn(*TALK[2:4])
    turn(*TALK[4:6], TALK[2:4])
    turn(*TALK[6:], TALK[2:4])
    assert [each["loss"] for each in context(recording)["session"]] == [None] * 4


def test_a_summary_is_marked_with_what_it_left_out(recording):
    with chatting() as chat:
        for end in (1, 3, 5):
            chat.call(TALK[end], *TALK[:end])
        with memspan.turn(TALK[6], session=recording.turns()[-1]["session"]):
            chat.call(SUMMARY, "\n".join(TALK[:6]), system="Summarise the conversation.")
            chat.call(TALK[7], TALK[6], system=f"{AGENT}\nSo far: {SUMMARY}")
    found = context(recording)
    last = found["session"][-1]
    assert (last["loss"], last["summary"]) == ("summarized", SUMMARY)
    assert [part["text"] for part in last["lost"]] == TALK[:6]
    assert [part["text"] for part in last["lost"] if part["left_out_of_summary"]] == TALK[:1]
    assert (found["call"], found["calls"][1]["sizes"]["summary"]) == (2, len(SUMMARY))
    assert found["calls"][0]["sizes"]["history"] == len("".join(TALK[:6]))
    assert context(recording, "--call", "1")["changes"] is None
    printed = recording.text("context", found["turn"])
    assert "History was summarised: 6 messages of turns 1 to 3 went" in printed


def test_with_content_off_sizes_and_losses_are_unknown_but_memories_are_not(folder):
    memspan.init(folder.path, capture_content=False)
    tea, oboe = Record("tea", "Drinks green tea daily"), Record("oboe", "Plays the oboe badly")
    turn(*TALK[:2], system=tea.content, hits=[tea])
    turn(*TALK[2:4], system=oboe.content, hits=[oboe])
    found = context(folder)
    assert (found["calls"][0]["sizes"], found["session"][-1]["loss"]) == (None, "unknown")
    assert [part["memory"] for part in found["changes"]["came"]] == ["oboe"]
    assert "What else went is unknown" in folder.text("context", found["turn"])


def test_history_that_the_server_keeps_has_not_gone(recording):
    with chatting() as chat:
        chat.server.reply = lambda request: "Noted, thank you."
        history = [{"role": "user", "content": TALK[0]}, {"role": "assistant", "content": TALK[1]}]
        first = chat.client.responses.create(
            model="m", input=[*history, {"role": "user", "content": TALK[2]}]
        )
        chat.client.responses.create(model="m", input=TALK[4], previous_response_id=first.id)
    found = context(recording)
    assert (found["changes"]["went"], found["session"][-1]["loss"]) == ([], "unknown")
    assert "server" in found["calls"][0]["unknown"]


def test_a_turn_of_many_calls_and_searches_prints_briefly(recording):
    steps = []
    with memspan.turn("Audit the ledger", session="s") as made:
        for step in range(120):
            hit = Record(f"m{step % 3}", f"Ledger rule number {step % 3} applies")
            made.retrieve(f"rule {step}", [hit])
            steps += [("assistant", f"Reading page {step}"), ("tool", f"Page {step} balances")]
            steps = steps[-2:] if step == 77 else steps
            system = f"{AGENT} Ledger rule number 0 applies"
            made.prompt([("system", system), ("user", "Audit the ledger"), *steps])
    calls = context(recording)["calls"]
    assert {c["call"]: c["loss"] for c in calls if c["loss"]} == {78: "tool_results_dropped"}
    printed, shown = recording.text("context", made.id), recording.text("show", made.id)
    assert "77 tool results went" in printed
    assert "110 more searches" in shown
    assert max(printed.count("\n"), shown.count("\n")) < 45
    with pytest.raises(NotFound, match="no call 121; it has 120"):
        context(recording, "--call", "121")


def test_a_memory_that_was_only_in_trimmed_history_is_lost_with_it(recording):
    tea = Record("tea", "Drinks green tea daily")
    with memspan.turn(TALK[0], session="s") as first:
        first.retrieve("q", [tea])
        first.prompt([("system", AGENT), ("user", asked := f"{tea.content}\n{TALK[0]}")])
        first.answer(TALK[1])
    turn(*TALK[2:4], [asked, TALK[1]])
    turn(*TALK[4:6], TALK[2:4])
    session = context(recording)["session"]
    assert [each["loss"] for each in session] == [None, None, "trimmed"]
    assert texts(session[-1]["lost"])[0] == ("memories", tea.content)


def test_a_turn_with_no_session_is_drawn_only_with_the_turns_that_it_continues(recording):
    ids = []
    for said in (TALK[:2], TALK[4:6], TALK[:4]):
        with memspan.turn(said[-2]) as made:
            made.prompt(list(zip(("user", "assistant", "user"), said[:-1], strict=False)))
            made.answer(said[-1])
        ids.append(made.id)
    assert [each["turn"] for each in context(recording)["session"]] == [ids[0], ids[2]]
