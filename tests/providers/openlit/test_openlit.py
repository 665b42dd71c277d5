"""Real openlit, on real mem0, exporting to a real collector."""

import textwrap

from model_server import Raw, ToolCall, model_server
from otlp import collector
from recording import ROOT

AGENT = """
    import os
    import openai
    import openlit
    from opentelemetry import trace
    from offline_mem0 import open_memory

    os.environ["MEM0_TELEMETRY"] = "False"
    # With a price list of its own, openlit fetches none.
    openlit.init(
        otlp_endpoint=COLLECTOR, pricing_json=PRICES, disable_metrics=True, disable_events=True,
        max_content_length=LIMIT,
    )
    model = openai.OpenAI(base_url=MODEL, api_key="unused")
    start = trace.get_tracer("agent").start_as_current_span
    attributes = {"gen_ai.operation.name": "invoke_agent", "user.id": "u1"}

    def answer(memory, question):
        hits = memory.search(query=question, filters={"user_id": "u1"})["results"]
        messages = [
            {"role": "system", "content": "Known: " + hits[0]["memory"]},
            {"role": "user", "content": question},
        ]
        model.chat.completions.create(model="scripted", messages=messages)
        return hits
"""


def run(folder, tmp_path, work, limit=None, reply=lambda request: "Green tea."):
    (tmp_path / "prices.json").write_text("{}")
    with model_server() as model, collector(folder) as running:
        model.reply = reply
        settings = {
            "COLLECTOR": running.url,
            "LIMIT": limit,
            "MODEL": model.url,
            "PRICES": f"{tmp_path}/prices.json",
        }
        source = "".join(f"{name} = {value!r}\n" for name, value in settings.items())
        source += textwrap.dedent(AGENT) + textwrap.dedent(work)
        done = folder.python(
            source, env=folder.environment | {"PYTHONPATH": str(ROOT / "examples")}
        )
        assert done.returncode == 0, done.stderr


def test_a_turn_is_replayed_from_openlit_alone(folder, tmp_path):
    run(
        folder,
        tmp_path,
        """
        with open_memory() as memory:
            memory.add("Likes green tea in the morning", user_id="u1", infer=False)
            memory.add("Drinks no coffee in the morning", user_id="u1", infer=False)
            with start("agent", attributes=attributes):
                hits = answer(memory, "Which green tea in the morning?")
            memory.delete(memory_id=hits[1]["id"])
        """,
    )
    turns = folder.turns()
    assert len(turns) == 4
    assert (turns[2]["input"], turns[2]["output"]) == (
        "Which green tea in the morning?",
        "Green tea.",
    )
    rows = [
        (r["content"], r["loaded"], r["status_now"]) for r in folder.rows(turns[2]["id"]).values()
    ]
    assert rows == [
        ("Likes green tea in the morning", True, None),
        ("Drinks no coffee in the morning", False, "forgotten"),
    ]
    assert folder.json("check") == []
    health = folder.doctor()
    assert (health["lost_spans"], health["rejected"]) == (0, 0)
    assert list(health["gaps"].values()) == [2]  # openlit does not record what an add stored


def test_beside_memspan_it_adds_no_twins(folder, tmp_path):
    run(
        folder,
        tmp_path,
        """
        import memspan
        memspan.init()
        with open_memory() as memory:
            with memspan.turn("I like green tea", user="u1"):
                memory.add("Likes green tea in the morning", user_id="u1", infer=False)
            with memspan.turn("Tea?", user="u1"):
                answer(memory, "Which green tea?")
            with start("agent", attributes=attributes), memspan.turn("Again?", user="u1"):
                answer(memory, "Which green tea, again?")
        """,
    )
    turns = folder.turns()
    assert [turn["input"] for turn in turns] == ["I like green tea", "Tea?", "Again?"]
    assert [len(folder.show(turn["id"])["searches"]) for turn in turns] == [0, 1, 1]


SEARCH = """
        import json
        FACTS = ["Likes green tea in the morning", "Owns two cats named Miso and Pip"]
        def search():
            documents = json.dumps([{"content": fact} for fact in FACTS])
            found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents}
            with start("retrieval", attributes=found):
                pass
"""


def loads(folder):
    return [[row["loaded"] for row in folder.rows(t["id"]).values()] for t in folder.turns()]


def test_text_past_max_content_length_is_unknown(folder, tmp_path):
    work = """
        for role, facts in (("user", FACTS), ("system", FACTS), ("user", FACTS[:1])):
            with start("agent", attributes=attributes):
                search()
                messages = [{"role": role, "content": "\\n".join(facts)}]
                messages.append({"role": "user", "content": "Hello"})
                model.chat.completions.create(model="scripted", messages=messages)
    """
    run(folder, tmp_path, SEARCH + work, limit=55)
    # openlit also records the system prompt whole, as the instructions.
    assert loads(folder) == [[True, None], [True, True], [True, False]]
    assert folder.json("check") == []


def test_a_tool_is_read_unless_its_output_is_dropped(folder, tmp_path):
    def reply(request):
        if "input" in request:  # openlit records nothing of a response that has no usage
            usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
            usage["input_tokens_details"] = {"cached_tokens": 0}
            usage["output_tokens_details"] = {"reasoning_tokens": 0}
            return Raw({"id": "r", "status": "completed", "output": [], "usage": usage})
        return "Tea." if request["messages"][1:] else ToolCall("search_memory", {"query": "tea"})

    work = """
        question = {"role": "user", "content": "What do I drink?"}
        with start("agent", attributes=attributes):
            # openlit records a reply's tool calls only if the request offered tools.
            tools = [{"type": "function", "function": {"name": "search_memory"}}]
            first = model.chat.completions.create(model="m", messages=[question], tools=tools)
            asked = first.choices[0].message
            result = {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": FACTS[0]}
            model.chat.completions.create(model="m", messages=[question, asked.to_dict(), result])
        with start("agent", attributes=attributes):
            search()
            call = {"type": "function_call", "call_id": "c", "name": "look_up", "arguments": "{}"}
            result = {"type": "function_call_output", "call_id": "c", "output": FACTS[0]}
            model.responses.create(model="m", input=[question, call, result])
    """
    run(folder, tmp_path, SEARCH + work, reply=reply)
    assert loads(folder) == [[True], [None, None]]
    assert [len(folder.show(turn["id"])["prompts"]) for turn in folder.turns()] == [2, 1]
