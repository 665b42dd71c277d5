import asyncio
import json
import re
import sys
import textwrap

import langmem
import openai
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.store.memory import InMemoryStore
from langmem.short_term import SummarizationNode, asummarize_messages, summarize_messages

import memspan
from conformance import Conformance, Subject
from model_server import ToolCall, model_server

HOME = "Lives in San Francisco"
MOVED = "I have moved to Oakland"
SUMMARY = "The user keeps a bicycle in the garden shed"
CONFIG = {"configurable": {"thread_id": "s1"}}


@pytest.fixture
def server():
    with model_server() as server:
        yield server


@pytest.fixture
def model(server):
    # Its default clients are shared, and would outlive a test's event loop.
    client = openai.DefaultAsyncHttpxClient()
    return ChatOpenAI(model="m", base_url=server.url, api_key="unused", http_async_client=client)


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def manager(model, store):
    return langmem.create_memory_store_manager(
        model, namespace=("notes",), store=store, enable_deletes=True
    )


@pytest.fixture(params=["sync", "async"])
def pick(request):
    """Calls the sync or the async one of two twins."""
    loop = asyncio.new_event_loop()

    def pick(plain, awaited):
        if request.param == "sync":
            return plain
        return lambda *args, **kwargs: loop.run_until_complete(awaited(*args, **kwargs))

    yield pick
    loop.close()


class ManagerSubject(Subject):
    def __init__(self, manager, pick):
        self.provider = manager
        self._put = pick(manager.put, manager.aput)
        self._search = pick(manager.search, manager.asearch)

    def wrap(self):
        memspan.wrap(self.provider.store)
        return super().wrap()

    def write(self, text):
        return self._put(text, {"kind": "Memory", "content": {"content": text}})

    def search(self, text):
        return self._search(query=text)

    def texts(self, result):
        return [item.value.content for item in result]

    def fail(self):
        self.write("Anything")
        return self._search(filter={"kind": {"$near": 1}})


class TestConformance(Conformance):
    @pytest.fixture
    def subject(self, manager, pick):
        return ManagerSubject(manager, pick)

    def test_a_malformed_result_is_a_gap(self, recording, model, pick, monkeypatch):
        """A manager itself fails on a store's malformed result, so this breaks a summary's."""
        module = sys.modules[summarize_messages.__module__]
        monkeypatch.setattr(module, "_prepare_summarization_result", lambda **_: 42)
        with memspan.turn("q") as turn:
            assert summarize(pick, model, talk(1)) == 42
        assert recording.show(turn)["searches"] == []
        assert recording.show(turn)["notes"][0].startswith("Not recorded")


def talk(count, subject="the weather"):
    kinds = [HumanMessage, AIMessage]
    return [kinds[n % 2](f"Remark {n} about {subject}", id=str(n)) for n in range(count)]


def summarize(pick, model, messages, running=None):
    """Four messages are too many. These functions were imported before any `init()`."""
    limits = {"max_tokens": 5, "max_tokens_before_summary": 4, "max_summary_tokens": 1}
    return pick(summarize_messages, asummarize_messages)(
        messages, running_summary=running, model=model, token_counter=len, **limits
    )


def summaries(recording):
    records = (json.loads(s.attributes["memspan.records"]) for s in recording.spans("summarize"))
    return [recording.memory(each[-1]["id"]) for each in records]


def test_a_summary_descends_from_its_messages_and_the_summary_before(
    recording, server, model, pick
):
    server.reply = lambda _: SUMMARY
    first = summarize(pick, model, talk(5)).running_summary
    server.reply = lambda _: f"{SUMMARY}, and a lock at the office"
    summarize(pick, model, talk(9), first)
    one, two = summaries(recording)
    sources = [recording.memory(id_)["content"] for id_ in one["derived_from"]]
    assert (one["content"], sources) == (SUMMARY, [m.content for m in talk(4)])
    assert (one["id"] in two["derived_from"], len(two["derived_from"])) == (True, 5)
    assert len(two["roots"]) == 8
    assert (recording.turns(), recording.json("check")) == ([], [])


def test_a_summary_from_before_the_recording_is_seen_in_a_later_prompt(folder, server, model, pick):
    server.reply = lambda _: SUMMARY
    running = summarize(pick, model, talk(5)).running_summary
    memspan.init(folder.path)
    with memspan.turn("q") as turn:
        model.invoke(summarize(pick, model, talk(7), running).messages)
    assert [(row["content"], row["loaded"]) for row in folder.rows(turn).values()] == [
        (SUMMARY, True)
    ]
    with memspan.turn("q"):
        model.invoke(talk(7))
        summarize(pick, model, talk(7), running)
    assert folder.json("check") == []
    with memspan.turn("q"):
        summarize(pick, model, talk(7), running)
        model.invoke(talk(7)[-1:])
    assert [finding["rule"] for finding in folder.json("check")] == ["not-in-prompt"]


def test_two_conversations_with_the_same_message_ids_stay_apart(recording, server, model, pick):
    for subject in ("tea", "jazz"):
        server.reply = lambda _, subject=subject: f"They talked about {subject}"
        summarize(pick, model, talk(5, subject))
    one, two = summaries(recording)
    assert not {one["id"], *one["derived_from"]} & {two["id"], *two["derived_from"]}


def test_a_dropped_hedge_and_a_failed_summary_are_found(recording, server, model, pick):
    server.reply = lambda _: "The user is allergic to peanuts."
    summarize(pick, model, [HumanMessage("I might be allergic to peanuts.", id="a"), *talk(4)])
    assert [finding["rule"] for finding in recording.json("check")] == ["lossy-summary"]
    server.reply = lambda _: 400
    with pytest.raises(openai.BadRequestError):
        summarize(pick, model, talk(5))
    assert recording.json("check")[0]["rule"] == "lost-write"


EARLY_IMPORT = """
    import inspect
    from functools import partial

    from langchain_core.language_models import FakeListChatModel
    from langchain_core.messages import HumanMessage
    from langmem.short_term import asummarize_messages, summarize_messages

    import memspan

    talk = [HumanMessage("Remark", id=str(n)) for n in range(5)]
    limits = {"max_tokens": 4, "max_summary_tokens": 1, "token_counter": len}
    summarize = partial(summarize_messages, talk, running_summary=None, **limits)
    signature = inspect.signature(summarize_messages)
    for text in ("first", "undone", "second"):
        memspan.init(instrument=text != "undone")
        assert summarize(model=FakeListChatModel(responses=[text])).running_summary.summary == text
        assert inspect.signature(summarize_messages) == signature
        assert inspect.iscoroutinefunction(asummarize_messages)
        memspan.shutdown()
"""


def test_a_function_imported_early_follows_init_and_its_undoing(folder):
    done = folder.python(EARLY_IMPORT)
    assert done.returncode == 0, done.stderr
    assert sorted(summary["content"] for summary in summaries(folder)) == ["first", "second"]


def test_a_summarization_node_is_recorded_once(recording, server, model, pick):
    server.reply = lambda _: SUMMARY
    node = SummarizationNode(model=model, max_tokens=4, max_summary_tokens=1, token_counter=len)
    pick(node.invoke, node.ainvoke)({"messages": talk(5)})
    assert [summary["content"] for summary in summaries(recording)] == [SUMMARY]


def existing_id(request):
    return re.search(r"<instance id=(\w+)", json.dumps(request["messages"]))[1]


def insert(request):
    return ToolCall("Memory", {"content": "Lives in Oakland"})


def patch(request):
    change = {"op": "replace", "path": "/content", "value": "Lives in Oakland"}
    edit = {"json_doc_id": existing_id(request), "planned_edits": "Move", "patches": [change]}
    return ToolCall("PatchDoc", edit)


def remove(request):
    return ToolCall("RemoveDoc", {"json_doc_id": existing_id(request)})


def said(text=MOVED):
    return {"messages": [{"role": "user", "content": text}]}


def changes(recording, turn):
    return [change["change"] for change in recording.show(turn)["changes"]]


@pytest.mark.parametrize(
    ("reply", "change"), [(insert, "stored"), (patch, "updated"), (remove, "forgotten")]
)
def test_a_manager_shows_only_what_it_changed(recording, server, manager, pick, reply, change):
    manager.put("home", {"kind": "Memory", "content": {"content": HOME}})
    server.reply = reply
    with memspan.turn(MOVED) as turn:
        pick(manager.invoke, manager.ainvoke)(said())
    assert HOME in json.dumps(server.requests)
    shown = recording.show(turn)
    assert (shown["searches"], shown["prompts"], shown["output"]) == ([], [], None)
    assert changes(recording, turn) == [change]
    assert (len(recording.turns()), recording.json("check")) == (1, [])


def test_a_manager_whose_model_fails_has_lost_the_write(recording, server, manager, pick):
    server.reply = lambda _: 400
    with memspan.turn("q") as turn, pytest.raises(openai.BadRequestError):
        pick(manager.invoke, manager.ainvoke)(said())
    assert recording.json("why", turn.id, "--expect", "Oakland")["stage"] == "write_failed"


def test_each_reflection_lands_in_the_turn_that_submitted_it(recording, server, manager, store):
    server.reply = insert
    payload, turns, futures = said(), [], []
    with langmem.ReflectionExecutor(manager, store=store) as executor:
        for user in ("u1", "u2"):
            with memspan.turn(MOVED, user=user) as turn:
                config = {"configurable": {"thread_id": user}}
                futures.append(executor.submit(payload, config, after_seconds=0.05))
            turns.append(turn)
        keys = [future.result(60)[0]["key"] for future in futures]
        executor.submit(payload, {"configurable": {"thread_id": "none"}}).result(60)
    for turn, key in zip(turns, keys, strict=True):
        shown = recording.show(turn)
        assert [change["memory"] for change in shown["changes"]] == [f"notes/{key}"]
        assert (shown["searches"], shown["prompts"]) == ([], [])
    assert (len(recording.turns()), len(recording.spans("store"))) == (2, 3)


def test_work_that_follows_an_inferred_turn_joins_it(recording, server, model, manager, store):
    server.reply = lambda request: insert(request) if "tools" in request else "Noted."
    with langmem.ReflectionExecutor(manager, store=store) as executor:
        model.invoke(MOVED)
        executor.submit(said(), CONFIG).result(60)
    manager.invoke(said())
    manager.invoke(said("Something from another conversation"))
    (turn,) = recording.turns()
    assert (turn["output"], changes(recording, turn["id"])) == ("Noted.", ["stored"] * 2)
    assert memspan.current_turn() is None


def test_helpers_that_only_call_a_model_make_no_turn(recording, server, model, pick):
    replies = {
        "Memory": {"content": HOME},
        "SummarizeThread": {"title": "Moving", "summary": MOVED},
    }

    def reply(request):
        if "tools" not in request:
            return json.dumps({"logic": "Shorter", "update_prompt": True, "new_prompt": "Be brief"})
        name = request["tools"][0]["function"]["name"]
        return ToolCall(name, replies[name])

    server.reply = reply
    optimizer = langmem.create_prompt_optimizer(model, kind="prompt_memory")
    for helper, given in [
        (langmem.create_memory_manager(model), said()),
        (langmem.create_thread_extractor(model), said()),
        (optimizer, {"trajectories": [(said()["messages"], "Too long")], "prompt": "Be kind"}),
    ]:
        assert pick(helper.invoke, helper.ainvoke)(given)
    assert (len(server.requests), recording.spans()) == (3, [])


APP = """
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.store.memory import InMemoryStore
    from langmem import ReflectionExecutor, create_memory_store_manager, create_search_memory_tool

    model, store = ChatOpenAI(model="m"), InMemoryStore()
    tools = [create_search_memory_tool(("notes", "{user_id}"))]
    manager = create_memory_store_manager(model, namespace=("notes", "{user_id}"))
    reflections = []

    def agent(state):
        reply = model.bind_tools(tools).invoke(state["messages"])
        if not reply.tool_calls:
            reflections.append(executor.submit(state))
        return {"messages": [reply]}

    builder = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode(tools))
    builder.add_edge(START, "agent").add_edge("tools", "agent")
    graph = builder.add_conditional_edges("agent", tools_condition).compile(store=store)
    with ReflectionExecutor(manager, store=store) as executor:
        for text in ("I have moved to Oakland", "Where do I live?"):
            config = {"configurable": {"thread_id": "s1", "user_id": "u1"}}
            graph.invoke({"messages": [("user", text)]}, config)
            reflections[-1].result()
"""


def test_an_unchanged_agent_replays_under_run(folder, server, tmp_path, monkeypatch):
    def reply(request):
        if request["tools"][0]["function"]["name"] != "search_memory":
            return insert(request) if MOVED in json.dumps(request) else "Nothing new."
        if request["messages"][-1]["role"] == "user":
            return ToolCall("search_memory", {"query": "home"})
        return "Oakland, then."

    server.reply = reply
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    (tmp_path / "app.py").write_text(textwrap.dedent(APP))
    done = folder.command("run", "--", sys.executable, "app.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    told, asked = folder.turns()
    assert [asked[name] for name in ("input", "output", "user", "session")] == [
        *("Where do I live?", "Oakland, then.", "u1", "s1")
    ]
    (change,) = folder.show(told["id"])["changes"]
    assert folder.column(asked["id"], "loaded") == {change["memory"]: True}
    shown = folder.show(asked["id"])
    assert (len(shown["searches"]), len(shown["prompts"]), folder.json("check")) == (1, 2, [])
