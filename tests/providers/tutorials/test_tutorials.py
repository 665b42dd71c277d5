"""The memory tutorials of five frameworks, unchanged, under `memspan run`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from model_server import ToolCall, model_server
from recording import MEMSPAN, Recording

TALK = [
    ("My son is allergic to penicillin.", "I will remember that."),
    ("What is the weather in Bergen?", "It is raining there, so take a coat."),
    ("Which schools are good there?", "The one by the harbour."),
    ("We are moving there in March.", "A lovely place, if wet."),
    ("What should I tell the doctor?", "Bring the vaccination card."),
]
SUMMARIES = [
    "The user spoke of their family, and the assistant took note.",
    "The user spoke of their family and asked about the weather, which is wet.",
    "The user asked about the weather and the schools in Bergen.",
]
CITY = {"city": "Bergen"}


def _around_a_tool(call, answer=str):
    first, *rest = (answer(text) for _, text in TALK)
    return [first, call, *rest]


def _code(code):
    return f"Thought: I know what to do next.\n<code>\n{code}\n</code>"


def _fields(**fields):
    return "\n\n".join(f"<{name}>\n{value}\n</{name}>" for name, value in fields.items())


def _react():
    def step(name, **arguments):
        calls = json.dumps({"tool_calls": [{"name": name, "args": arguments}]})
        return _fields(next_thought="I know what to do next.", tool_calls=calls)

    tools = {
        0: step("store_memory", content="The user's son is allergic to penicillin"),
        3: step("store_memory", content="The family is moving there in March"),
        4: step("search_memories", query="moving"),
    }
    for number, (_, answer) in enumerate(TALK):
        yield from [tools[number]] if number in tools else []
        yield step("submit", response=answer)


REPLIES = {
    "ag2": _around_a_tool(ToolCall("weather", CITY)),
    "haystack": _around_a_tool(ToolCall("weather", CITY)),
    "semantic_kernel": _around_a_tool(ToolCall("Weather-weather", CITY)),
    "smolagents ToolCallingAgent": _around_a_tool(
        ToolCall("weather", CITY), lambda text: ToolCall("final_answer", {"answer": text})
    ),
    "smolagents CodeAgent": _around_a_tool(
        _code("print(weather('Bergen'))"), lambda text: _code(f"final_answer({text!r})")
    ),
    "dspy history": [_fields(plan="That is all I need.", answer=text) for _, text in TALK],
    "dspy tools": list(_react()),
}


def run(recording, name):
    """Runs the program under `memspan run`, and returns the requests that the model got."""
    app, *arguments = name.split()
    replies, summaries = iter(REPLIES[name]), iter(SUMMARIES)

    def reply(request):
        is_summary = "summarization of the entire dialog" in json.dumps(request)
        return next(summaries if is_summary else replies, 400)

    with model_server() as server:
        server.reply = reply
        settings = {
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_BASE": server.url,
        }
        done = recording.run(
            *(MEMSPAN, "run", "--", sys.executable, Path(__file__).with_name(f"app_{app}.py")),
            *arguments,
            input="".join(f"{question}\n" for question, _ in TALK),
            env=recording.environment | settings,
        )
    assert done.stdout.splitlines() == [answer for _, answer in TALK], done.stderr
    return server.requests


ALLERGY = "allergic to penicillin"
TRIMMED = "dropped_from_history", "The history was then trimmed"
LOST = {
    # AG2's window keeps the first message for good.
    "ag2": ("Rain in Bergen", "dropped_from_history", "A tool's result had"),
    "haystack": (ALLERGY, *TRIMMED),
    "semantic_kernel": (ALLERGY, "dropped_from_history", f"left it out: “{SUMMARIES[0]}"),
    "smolagents ToolCallingAgent": (ALLERGY, *TRIMMED),
    "smolagents CodeAgent": (ALLERGY, *TRIMMED),
    "dspy history": (ALLERGY, *TRIMMED),
    "dspy tools": (ALLERGY, "not_retrieved", "the search for “moving”"),
}
each_program = pytest.mark.parametrize("name", REPLIES)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    made = {name: Recording(tmp_path_factory.mktemp("tutorial")) for name in REPLIES}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, made.values(), made))
    return made


def why(recording, expected):
    return recording.json("why", recording.turns()[-1]["id"], "--expect", expected)


@each_program
def test_each_request_is_one_turn_with_its_question_and_answer(recordings, name):
    turns = recordings[name].turns()
    assert [(turn["input"], turn["output"]) for turn in turns] == TALK
    (session,) = {turn["session"] for turn in turns}
    assert (session is None) == (name == "dspy tools")


@each_program
def test_why_tells_a_loaded_fact_from_a_lost_one_and_one_never_said(recordings, name):
    recording, (fact, stage, reason) = recordings[name], LOST[name]
    assert why(recording, "moving in March")["stage"] == "loaded"
    lost = why(recording, fact)
    assert lost["stage"] == stage
    assert reason in lost["message"]
    unsaid = why(recording, "plays the oboe")
    if name == "dspy tools":
        # Without the embedding model, a stored memory may say it in other words.
        assert (unsaid["stage"], unsaid["memories"]) == ("unknown", [])
        assert "No memory was found to hold" in unsaid["message"]
    else:
        assert "nor in the 4 earlier turns" in unsaid["message"]


@each_program
def test_check_sees_the_memory_and_raises_no_alarm(recordings, name):
    checked = recordings[name].invoke("check", "--require-coverage")
    assert checked.exit_code == 0
    assert checked.stdout.startswith("No findings in 5 turns")
