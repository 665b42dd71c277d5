"""Real OpenInference, OpenLLMetry and Langfuse, read from the console exporter's output."""

import sys
from pathlib import Path

import pytest

from model_server import ToolCall, model_server

APP = Path(__file__).with_name("app.py")
TEA, CATS = "Likes green tea in the morning", "Owns two cats named Miso and Pip"
LIBRARIES = ["openinference", "openllmetry", "langfuse"]


def reply(request):
    has_result = any(message["role"] == "tool" for message in request.get("messages", ()))
    if "tools" in request and not has_result:
        return ToolCall("search_memory", {"query": "drink"})
    return "Green tea."


def replay(folder, library, *stories):
    """Return, for each story's turn, whether each hit was loaded."""
    settings = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}
    with model_server() as model:
        model.reply = reply
        done = folder.run(
            sys.executable, APP, library, model.url, *stories, env=folder.environment | settings
        )
    assert done.returncode == 0, done.stderr
    (file := folder.path.with_name("output.txt")).write_text(done.stdout)
    (report,) = folder.json("import", str(file))
    assert (report["format"], report["rejections"]) == ("console exporter", [])
    turns = folder.turns()
    said = [(turn["input"], turn["output"]) for turn in turns]
    assert said == [("What do I drink?", "Green tea.")] * len(stories)
    assert [len(folder.show(turn["id"])["searches"]) for turn in turns] == [1] * len(stories)
    rows = (folder.rows(turn["id"]).values() for turn in turns)
    return [sorted((row["content"], row["loaded"]) for row in turn) for turn in rows]


@pytest.mark.parametrize("library", LIBRARIES)
def test_langchains_retriever_and_tool(folder, library):
    chain, agent = replay(folder, library, "chain", "agent")
    assert chain == [(TEA, True), (TEA, True), (CATS, False)]
    assert agent == [(TEA, True), (CATS, True)]
    assert [len(folder.show(turn["id"])["prompts"]) for turn in folder.turns()] == [1, 2]


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_openai_client_with_a_tool_and_with_a_standard_retrieval(folder, library):
    tools, retrieval = replay(folder, library, "tools", "retrieval")
    assert tools == [(TEA, True), (CATS, True)]
    assert retrieval == [(TEA, True), (CATS, False)]
    assert folder.json("check") == []


@pytest.mark.parametrize("library", LIBRARIES)
def test_context_that_is_left_on_the_server(folder, library):
    assert replay(folder, library, "on_the_server") == [[(TEA, None), (CATS, None)]]


def test_chromas_hits_in_span_events(folder):
    assert replay(folder, "openllmetry", "chroma") == [[(TEA, True), (CATS, False)]]
    assert folder.column(folder.turns()[0]["id"], "score") == {"tea": 0, "cats": 2}
    assert folder.json("check") == []
