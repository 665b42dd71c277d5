import asyncio
import sys
from pathlib import Path

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import (
    BaseMemoryBlock,
    FactExtractionMemoryBlock,
    Memory,
    StaticMemoryBlock,
    VectorMemoryBlock,
)
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.llms.openai import OpenAI
from llama_index.vector_stores.qdrant import QdrantVectorStore
from openai import BadRequestError
from qdrant_client import AsyncQdrantClient

import memspan
from conformance import FACT, OTHER, Conformance, Subject
from model_server import ToolCall, model_server
from offline_mem0 import hashed_words


class Embedding(MockEmbedding):
    async def _aget_query_embedding(self, query):
        if query == "unembeddable":
            raise TimeoutError("the embedder is down")
        return hashed_words(query)

    async def _aget_text_embedding(self, text):
        return hashed_words(text)


def vector_block(**options):
    store = QdrantVectorStore("chats", aclient=AsyncQdrantClient(":memory:"))
    block = VectorMemoryBlock(vector_store=store, embed_model=Embedding(1), **options)
    put(block, "The collection exists once it has a point", session="elsewhere")
    return block


def put(block, text, session="chat"):
    asyncio.run(block.aput([ChatMessage(text)], session_id=session))


def memory_of(*blocks, session="chat"):
    """All but the last exchange goes to the blocks."""
    memory = Memory.from_defaults(session, token_limit=1000, memory_blocks=list(blocks))
    memory.chat_history_token_ratio, memory.token_flush_size = 0.002, 1
    return memory


def facts(*texts):
    return "".join(f"<fact>{text}</fact>" for text in texts)


def alarms(recording):
    return [(f["rule"], f["message"]) for f in recording.json("check") if f["severity"] != "info"]


def loads(recording, turn):
    return {row["content"]: row["loaded"] for row in recording.show(turn)["memories"]}


@pytest.fixture
def server():
    with model_server() as server:
        server.reply = lambda request: "Noted, thank you"
        yield server


@pytest.fixture
def llm(server):
    return OpenAI("gpt-4o", api_base=server.url, api_key="unused", max_retries=0)


def script(server, *replies):
    waiting = list(replies)
    server.reply = lambda request: waiting.pop(0)


def run(agent, *args, **options):
    async def awaited():
        return await agent.run(*args, **options)

    return asyncio.run(awaited())


class Blocks(Subject):
    def __init__(self, method):
        self.block = vector_block()
        self.provider = memory_of(self.block)
        self.searches_with = (self.provider, method)

    def write(self, text):
        put(self.block, text)

    def search(self, text):
        return getattr(*self.searches_with)(input=text)

    def texts(self, result):
        lines = [line for message in result for line in message.content.splitlines()]
        return [line for line in lines if line.startswith("<message")]

    def fail(self):
        return self.search("unembeddable")


class TestConformance(Conformance):
    @pytest.fixture(params=["get", "aget"])
    def subject(self, request):
        return Blocks(request.param)


@pytest.mark.parametrize("style", ["plain", "agent"])
def test_an_unchanged_program_replays_and_its_shared_block_leaks(folder, server, style):
    address = {"OPENAI_BASE_URL": server.url, "OPENAI_API_BASE": server.url}
    environment = {**folder.environment, **address, "OPENAI_API_KEY": "unused"}
    app = Path(__file__).with_name("app.py")
    done = folder.command("run", "--", sys.executable, app, style, env=environment)
    assert done.returncode == 0, done.stderr
    turns = [folder.show(turn["id"]) for turn in folder.turns()]
    assert [(turn["session"], turn["input"], turn["output"]) for turn in turns] == [
        ("ada-chat", "My locker code is 4417", "Noted, thank you"),
        ("ada-chat", "I cycle to work", "Noted, thank you"),
        ("ada-chat", "Tell me my locker code", "Noted, thank you"),
        ("bob-chat", "What is the locker code?", "Noted, thank you"),
        ("eve-chat", "Is there a locker code?", "Noted, thank you"),
    ]
    for turn, request in zip(turns, server.requests, strict=True):
        sent = request["messages"][0]["content"]
        assert len(turn["searches"]) == 1
        assert len(turn["memories"]) == sent.count("<message role='user'>")
        for row in turn["memories"]:
            assert row["content"] in sent
            assert (row["retrieved"], row["loaded"], row["load_evidence"]) == (1, 1, "observed")
    told = [any("4417" in row["content"] for row in turn["memories"]) for turn in turns[2:]]
    assert told == [True, False, True]
    memory_spans = folder.spans("retrieve") + folder.spans("store")
    assert {span.attributes["gen_ai.provider.name"] for span in memory_spans} == {"llamaindex"}
    assert folder.doctor()["gaps"] == {}

    eves = turns[-1]
    assert eves["searches"][0]["owner"] == "ada-chat"
    found = {(f["rule"], f["severity"], f["turn"]) for f in folder.json("check")}
    assert found == {("scope-leak", "error", eves["id"])}
    shown = " ".join(folder.text("show", eves["id"]).split())
    assert "belongs to the session ada-chat, but was loaded in the session eve-chat" in shown


def test_why_names_the_filter_that_hid_the_second_sessions_own_memory(recording):
    block = vector_block()
    memory_of(block, session="ada-chat").get(input="Hello there")
    put(block, FACT, session="bob-chat")
    with memspan.turn("Where is the bicycle?", session="bob-chat") as turn:
        turn.prompt(memory_of(block, session="bob-chat").get(input="Where is the bicycle?"))
    why = recording.json("why", turn.id, "--expect", "garden shed")
    assert why["stage"] == "other_scope"
    assert "the search asked for ada-chat" in why["message"]


def test_why_tells_a_memory_that_ranked_too_low(recording):
    block = vector_block(similarity_top_k=1)
    put(block, FACT)
    put(block, OTHER)
    with memspan.turn("Where is the lock?", session="chat") as turn:
        turn.prompt(memory_of(block).get(input=OTHER))
    assert recording.json("why", turn.id, "--expect", "garden shed")["stage"] == "not_retrieved"


def test_hits_that_a_postprocessor_drops_are_not_selected(recording):
    block = vector_block(node_postprocessors=[SimilarityPostprocessor(similarity_cutoff=0.6)])
    put(block, FACT)
    put(block, OTHER)
    for question, selected in ((FACT, [True, False]), ("bicycle", [False, False])):
        with memspan.turn("q") as turn:
            turn.prompt([*memory_of(block).get(input=question), ChatMessage("q")])
        rows = recording.show(turn)["memories"]
        assert [row["selected"] for row in rows] == [row["loaded"] for row in rows] == selected
        assert rows[0]["score"] > rows[1]["score"]
    assert alarms(recording) == []


def test_a_block_cut_for_the_token_limit_is_retrieved_and_not_loaded(recording, llm):
    fixed = StaticMemoryBlock(static_content="You answer for the bicycle shop")
    memory = memory_of(fixed, FactExtractionMemoryBlock(llm=llm, facts=[FACT], priority=1))
    memory.token_limit = 10
    with memspan.turn("q") as turn:
        turn.prompt(memory.get())
    assert loads(recording, turn) == {FACT: False, "You answer for the bicycle shop": True}


def test_condensation_is_a_summary_with_lineage(recording, server, llm):
    block = FactExtractionMemoryBlock(llm=llm, max_facts=2)
    merged, kept = "Ada has a bicycle in the shed and a spare lock", "Ada drinks green tea"
    script(server, facts(FACT, kept), facts(FACT, OTHER), facts(merged, kept))
    put(block, "My bicycle is in the shed, and I drink green tea")
    put(block, "I keep a spare lock at the office")
    with memspan.turn("q") as turn:
        turn.prompt(memory_of(block).get())
    assert loads(recording, turn) == {merged: True, kept: True}
    summary, untouched = (recording.memory(id_) for id_ in recording.rows(turn))
    sources = [recording.memory(id_) for id_ in summary["derived_from"]]
    assert {(s["content"], s["status"]) for s in sources} == {
        (FACT, "forgotten"),
        (OTHER, "forgotten"),
    }
    assert recording.changes(untouched["id"]) == ["stored"]
    assert len(recording.turns()) == 1, "the extractor's model calls are no turns"
    assert alarms(recording) == []


def test_facts_are_kept_when_only_their_condensation_fails(recording, server, llm):
    block = FactExtractionMemoryBlock(llm=llm, max_facts=1)
    script(server, facts(FACT, OTHER), 400)
    with memspan.turn("q") as turn, pytest.raises(BadRequestError):
        put(block, "About my bicycle")
    assert [change["change"] for change in recording.show(turn)["changes"]] == ["stored"] * 2
    assert recording.spans("summarize")[0].attributes["error.type"] == "BadRequestError"


def test_a_failed_extraction_is_a_lost_write(recording, server, llm):
    script(server, 400)
    with pytest.raises(BadRequestError):
        put(FactExtractionMemoryBlock(llm=llm), FACT)
    ((rule, message),) = alarms(recording)
    assert (rule, FACT in message) == ("lost-write", True)


def test_the_facts_of_two_blocks_are_apart(recording, server, llm):
    script(server, *(facts("Drinks green tea", f"Lives in {city}") for city in ("Oslo", "Rome")))
    blocks = {name: FactExtractionMemoryBlock(llm=llm) for name in ("ada-chat", "bob-chat")}
    for session, block in blocks.items():
        put(block, "About me", session)
    ids = set()
    for session, block in blocks.items():
        with memspan.turn("q", session=session) as turn:
            turn.prompt(memory_of(block, session=session).get())
        ids |= recording.rows(turn).keys()
    assert [recording.changes(id_) for id_ in ids] == [["stored"]] * 4
    assert recording.json("check") == []


def test_a_custom_block_is_what_it_returns_and_its_model_calls_are_hidden(recording, llm):
    class Notes(BaseMemoryBlock[str]):
        async def _aget(self, messages=None, **options):
            await llm.achat([ChatMessage("Pick the notes")])
            return FACT

        async def _aput(self, messages):
            await llm.achat(messages)

    put(block := Notes(name="notes"), "Take a note")
    llm.chat([*memory_of(block).get(), ChatMessage("Where is it?")])
    (turn,) = recording.turns()
    assert (turn["input"], turn["session"]) == ("Where is it?", "chat")
    assert loads(recording, turn["id"]) == {FACT: True}


def test_a_healthy_agent_with_every_block_raises_no_alarm(recording, server, llm):
    told = {"I live in Oslo": "Lives in Oslo", "I am allergic to peanuts": "Allergic to peanuts"}

    def reply(request):
        texts = [message["content"] for message in request["messages"]]
        if "fact extraction" in texts[-1]:
            return facts(*(fact for said, fact in told.items() if said in texts))
        return "You are allergic to peanuts" if texts[-1].endswith("?") else "Noted, thank you"

    server.reply = reply
    fixed = StaticMemoryBlock(static_content="You answer for the corner bakery")
    memory = memory_of(fixed, vector_block(), FactExtractionMemoryBlock(llm=llm))
    for said in [*told, "Good morning", "What am I allergic to?", "And once more?", "Bye", "Bye"]:
        run(FunctionAgent(llm=llm), said, memory=memory)
    turns = [recording.show(turn["id"]) for turn in recording.turns()]
    assert [len(turn["prompts"]) for turn in turns] == [1] * 7
    assert {row["loaded"] for turn in turns for row in turn["memories"]} == {True}
    assert loads(recording, turns[3]["id"])["Allergic to peanuts"]
    assert recording.json("check") == []


def test_a_handover_is_one_turn_and_its_second_search_counts(recording, server, llm):
    script(server, ToolCall("handoff", {"to_agent": "back", "reason": "bikes"}), "In the shed")
    agents = [FunctionAgent(name=name, description=name, llm=llm) for name in ("front", "back")]
    memory = Memory.from_defaults("chat", memory_blocks=[StaticMemoryBlock(static_content=FACT)])
    run(AgentWorkflow(agents, root_agent="front"), user_msg="Where is it?", memory=memory)
    (turn,) = (recording.show(turn["id"]) for turn in recording.turns())
    assert (turn["input"], turn["output"]) == ("Where is it?", "In the shed")
    assert (len(turn["searches"]), turn["memories"][0]["in_prompts"]) == (2, [0, 1])


def test_concurrent_streamed_runs_do_not_mix(recording, server, llm):
    server.reply = lambda request: f"Re: {request['messages'][-1]['content']}"
    agent = FunctionAgent(llm=llm)

    async def chat(number):
        block = StaticMemoryBlock(static_content=f"The locker is number {number}")
        handler = agent.run(f"Question {number}", memory=memory_of(block, session=str(number)))
        return [event async for event in handler.stream_events()], await handler

    async def everyone():
        await asyncio.gather(*map(chat, range(8)))

    asyncio.run(everyone())
    turns = recording.turns()
    assert len(turns) == 8
    for turn in turns:
        number = turn["session"]
        assert (turn["input"], turn["output"]) == (f"Question {number}", f"Re: Question {number}")
        assert loads(recording, turn["id"]) == {f"The locker is number {number}": True}


def test_a_run_that_is_only_streamed_ends_well(recording, llm):
    async def stream():
        async for _ in FunctionAgent(llm=llm).run("Hello there").stream_events():
            pass

    asyncio.run(stream())
    (turn,) = (recording.show(turn["id"]) for turn in recording.turns())
    assert (turn["output"], turn["error"], turn["notes"]) == ("Noted, thank you", None, [])


def test_a_failed_run_ends_its_turn_and_a_declared_turn_is_kept(recording, server, llm):
    script(server, 400, "In the shed")
    with pytest.raises(BadRequestError):
        run(FunctionAgent(llm=llm), "First")
    with memspan.turn("Second", user="ada") as declared:
        run(FunctionAgent(llm=llm), "Second, reworded")
    failed, second = recording.turns()
    assert recording.show(failed["id"])["error"].startswith("BadRequestError")
    assert (second["id"], second["output"]) == (declared.id, "In the shed")
