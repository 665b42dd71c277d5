"""Record a LangGraph store that is used inside a compiled graph.

python examples/langgraph_agent.py && memspan turns
"""

from typing import TypedDict

from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

import memspan

NAMESPACE = ("users", "u1")


class Chat(TypedDict):
    said: str
    prompt: str


def remember(state: Chat) -> None:
    if state["said"].startswith("I live in "):
        city = state["said"].removeprefix("I live in ").rstrip(".")
        get_store().put(NAMESPACE, "home", {"text": f"Has a home in {city}"})


def build_prompt(state: Chat) -> dict[str, str]:
    known = "\n".join(f"- {item.value['text']}" for item in get_store().search(NAMESPACE))
    return {"prompt": f"You know:\n{known}\n\n{state['said']}"}


memspan.init()
builder = StateGraph(Chat).add_sequence([remember, build_prompt]).add_edge(START, "remember")
graph = builder.compile(store=InMemoryStore())

for said, reply in [
    ("I live in San Francisco.", "Noted."),
    ("I live in Oakland.", "Updated."),
    ("Where do I live?", "In Oakland."),
]:
    with memspan.turn(said, session="langgraph", user="u1") as turn:
        turn.prompt(graph.invoke({"said": said, "prompt": ""})["prompt"])
        turn.answer(reply)

print("memspan memory users/u1/home")
