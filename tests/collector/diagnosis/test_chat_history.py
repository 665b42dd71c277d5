"""`why` and `show` for an agent whose memory is its history, a summary, a tool or a file."""

import contextlib

import pytest

import memspan
from chat import AGENT, chatting
from memspan import Record
from model_server import ToolCall

TALK = [
    *("My son is allergic to penicillin.", "I will remember that."),
    *("We are moving to Bergen in March.", "A lovely place, if wet."),
    *("Which schools are good there?", "The one by the harbour."),
    *("Is there a tram?", "There is a light railway."),
]
ASK, ANSWER = "What should I tell the doctor?", "Bring the vaccination card."
SUMMARY = "The family is moving to Bergen in March and asked about schools."


@pytest.fixture
def chat(recording):
    with chatting() as chat:
        yield chat


def why(recording, expected, turn=-1):
    return recording.json("why", recording.turns()[turn]["id"], "--expect", expected)


def converse(chat, window, scope=contextlib.nullcontext):
    talk = [*TALK, ASK, ANSWER]
    for end in range(1, len(talk), 2):
        with scope(talk[end - 1]):
            chat.call(talk[end], *talk[max(end - window, 0) : end])


@pytest.mark.parametrize("session", [None, "s1"])
def test_a_trimmed_fact_is_followed_to_the_last_turn_that_had_it(recording, chat, session):
    converse(
        chat, 5, (lambda q: memspan.turn(q, session=session)) if session else contextlib.nullcontext
    )
    found = why(recording, "allergic to penicillin")
    assert found["stage"] == "dropped_from_history"
    assert "in turn 1 " in found["message"]
    assert "in the prompt until turn 3 " in found["message"]
    kept = why(recording, "allergic to penicillin", 2)
    assert (kept["stage"], "as chat history" in kept["message"]) == ("loaded", True)
    unsaid = why(recording, "plays the oboe")
    assert unsaid["stage"] == "unknown"
    assert "nor in the 4 earlier turns" in unsaid["message"]
    fates = [entry["fate"] for entry in recording.show(recording.turns()[-1]["id"])["history"]]
    assert fates == ["trimmed"] * 4 + ["kept"] * 4


def test_a_conversation_is_followed_across_processes(recording, chat):
    talk = [*TALK, ASK, ANSWER]
    for end in range(1, len(talk), 2):
        memspan.init(recording.path)
        chat.call(talk[end], *talk[max(end - 3, 0) : end])
    assert why(recording, "allergic to penicillin")["stage"] == "dropped_from_history"


@pytest.mark.parametrize("task", ["Summarise the conversation.", "Fasse das kurz zusammen."])
@pytest.mark.parametrize("declared", [True, False])
def test_a_summary_has_its_sources_and_is_blamed_for_what_it_lost(recording, chat, task, declared):
    scope = (lambda q: memspan.turn(q, session="s1")) if declared else contextlib.nullcontext
    for end in range(1, len(TALK), 2):
        with scope(TALK[end - 1]):
            chat.call(TALK[end], *TALK[:end])
    with scope(ASK):
        chat.call(SUMMARY, "\n".join(TALK[:6]), system=task)
        chat.call(ANSWER, *TALK[6:], ASK, system=f"{AGENT}\n\nSo far: {SUMMARY}")
    turns = recording.turns()
    assert [turn["input"] for turn in turns] == [*TALK[::2], ASK]
    lost, kept = why(recording, "allergic to penicillin"), why(recording, "moving to Bergen")
    assert (lost["stage"], "A summary" in lost["message"]) == ("dropped_from_history", True)
    assert (kept["stage"], "in the summary" in kept["message"]) == ("loaded", True)
    shown = recording.show(turns[-1]["id"])
    assert [entry["fate"] for entry in shown["history"]] == ["summarized"] * 6 + ["kept"] * 2
    assert [(s["text"], s["sources"]) for s in shown["summaries"]] == [
        (SUMMARY, [turn["id"] for turn in turns[:3]])
    ]
    assert "replaced by a summary (turns 1 to 3)" in recording.text("show", turns[-1]["id"])


def test_a_fact_that_the_second_summary_lost_is_blamed_on_that_one(recording, chat):
    first = "Their son is allergic to penicillin, and they are moving to Bergen."
    for end in (1, 3):
        chat.call(TALK[end], *TALK[:end])
    chat.call(first, "\n".join(TALK[:4]), system="Summarise this.")
    chat.call(TALK[5], TALK[4], system=f"{AGENT}\n\n{first}")
    chat.call(SUMMARY, "\n".join([first, *TALK[4:6]]), system="Summarise this.")
    chat.call(ANSWER, ASK, system=f"{AGENT}\n\n{SUMMARY}")
    found = why(recording, "allergic to penicillin")
    assert found["stage"] == "dropped_from_history"
    assert "kept it, but the present one does not" in found["message"]
    summaries = recording.show(recording.turns()[-1]["id"])["summaries"]
    assert [summary["text"] for summary in summaries] == [SUMMARY, first]


@pytest.mark.parametrize(
    ("extracts", "stage"), [(True, "never_stored"), (False, "dropped_from_history")]
)
def test_an_app_that_carries_no_history(recording, chat, extracts, stage):
    for question, answer in [TALK[:2], (ASK, ANSWER)]:
        with memspan.turn(question, session="s1", user="ann") as turn:
            chat.call(answer, question)
            if extracts:
                turn.store(Record(answer, "Has a child"))
    assert why(recording, "allergic to penicillin")["stage"] == stage


def test_history_on_the_server_is_unknown(recording, chat):
    for question, earlier in [(TALK[0], {}), (ASK, {"previous_response_id": "r1"})]:
        with memspan.turn(question, session="s1"):
            chat.server.reply = lambda request: ANSWER
            chat.client.responses.create(model="m", input=question, **earlier)
    assert why(recording, "allergic to penicillin")["stage"] == "unknown"


def test_pasted_text_and_a_tools_result_are_loaded_but_a_query_is_not(recording, chat):
    system = f"{AGENT}\n# Notes\n- Invoices go out on Mondays\n- The office is in Leeds"
    call = chat.call(ToolCall("look_up", {"query": "penicillin allergy"}), ASK, system=system)
    text = "No results for penicillin allergy. The clinic opens at nine."
    result = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": text}
    chat.call(ANSWER, ASK, call, result, system=system)
    assert "system prompt" in why(recording, "invoices go out on Mondays")["message"]
    assert "tool's result" in why(recording, "clinic opens at nine")["message"]
    for scattered in ("penicillin allergy", "invoices in Leeds", "tell the doctor"):
        assert why(recording, scattered)["stage"] != "loaded"


def test_a_memory_in_the_system_prompt_is_loaded_beside_the_call_that_saved_it(recording):
    fact = {"content": "Lives on a narrowboat in Leeds"}
    saving = {"role": "assistant", "content": [{"type": "tool_use", "name": "s", "input": fact}]}
    loaded = []
    for system in (f"Known: {fact}", "Nothing is known."):
        with memspan.turn(ASK) as turn:
            turn.retrieve(ASK, [Record("home", fact)])
            turn.prompt([("system", system), saving, ("user", ASK)])
        loaded.append(recording.column(turn, "loaded")["home"])
    assert loaded == [True, None]


def test_a_window_that_keeps_the_first_question_is_one_conversation(recording, chat):
    chat.call(TALK[1], TALK[0])
    chat.call(TALK[3], *TALK[:3])
    chat.call(ANSWER, TALK[0], TALK[3], ASK)
    sessions = {turn["session"] for turn in recording.turns()}
    assert len(sessions) == 1
    assert None not in sessions
    assert why(recording, "moving to Bergen")["stage"] == "dropped_from_history"


@pytest.mark.parametrize("old", [2, 3])
@pytest.mark.parametrize("declared", [True, False])
def test_a_summary_of_old_messages_with_its_task_last(recording, chat, old, declared):
    scope = (lambda q: memspan.turn(q, session="s1")) if declared else contextlib.nullcontext
    task = {"role": "system", "content": "Provide a concise summarization of the dialog."}
    for end in range(1, len(TALK), 2):
        with scope(TALK[end - 1]):
            chat.call(TALK[end], *TALK[:end])
            if end == len(TALK) - 1:
                chat.call(SUMMARY, *TALK[:old], task, system=None)
    with scope(ASK):
        chat.call(ANSWER, {"role": "assistant", "content": SUMMARY}, *as_messages([*TALK[4:], ASK]))
    assert [turn["output"] for turn in recording.turns()] == [*TALK[1::2], ANSWER]
    assert "A summary, written in turn 4 " in why(recording, "allergic to penicillin")["message"]


def as_messages(texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


@pytest.mark.parametrize("last_answer", [TALK[-1], "42"])
def test_a_reply_that_wraps_the_answer_is_history_and_no_summary(recording, chat, last_answer):
    talk, steps = [*TALK[:-1], last_answer, ASK, ANSWER], []
    for question, answer in zip(talk[::2], talk[1::2], strict=True):
        asked, reply = f"Task: {question}", f"<plan>Be brief.</plan>\n<answer>\n{answer}\n</answer>"
        with memspan.turn(question) as turn:
            chat.call(reply, *steps[-4:], asked)
            turn.answer(answer)
        steps += [asked, reply]
    assert "The history was then trimmed" in why(recording, "allergic to penicillin")["message"]
