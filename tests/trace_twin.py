"""Traces in three dialects as OTLP, against which each other file format is compared."""

import json

from otlp import (
    CAT,
    OPERATION,
    TEA,
    agent,
    chat,
    document,
    everything,
    key_values,
    search,
    span,
    take_in,
)
from recording import Recording

# Every layer of quoting gets this text wrong in its own way.
KEY = "The spare key isn't under the \"blue\" pot;\nit's at Zoë's, in C:\\keys"
QUESTION = "Where is the key?"
BIG = 0xB4B4B4B4B4B4B4B4B4B4B4B4B4B4B4B4


def _own(number, operation, attributes):
    common = {
        "memspan.schema": 1,
        "memspan.operation": operation,
        "memspan.process": "1234567890123456",
        "memspan.sequence": number - 40,
        "memspan.turn.id": "own",
        "gen_ai.conversation.id": "007",
        "user.id": "42",
    }
    place = {"at": (41, 45)} if operation == "turn" else {"parent": 44}
    return span(number, common | attributes, trace=BIG + 2, **place)


def _records(role, **fields):
    return {"memspan.records": json.dumps([{"id": "bus", "role": role, **fields}])}


OPENINFERENCE = [
    span(
        0xA1,
        {"openinference.span.kind": "CHAIN", "input.value": QUESTION, "session.id": "s0"},
        at=(1, 9),
    ),
    span(
        2,
        {
            "openinference.span.kind": "RETRIEVER",
            "input.value": '{"not": json',
            "retrieval.documents.0.document.content": KEY,
            "retrieval.documents.0.document.score": 0.5,
            "retrieval.documents.0.document.metadata": '{"room": {"floor": 2}}',
            "retrieval.documents.1.document.id": "007",
            "retrieval.documents.1.document.content": "The alarm code was changed in May",
            "retrieval.documents.1.document.score": -0.25,
        },
        parent=0xA1,
    ),
    span(
        3,
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": "m",
            "llm.input_messages.0.message.role": "system",
            "llm.input_messages.0.message.content": f"Known: {KEY}",
            "llm.input_messages.1.message.role": "user",
            "llm.input_messages.1.message.content": QUESTION,
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": "At Zoë's.",
        },
        parent=0xA1,
    ),
]
GENAI = [
    agent(20, "What do I drink?", "u1", trace=BIG, at=(20, 29)),
    search(21, TEA, CAT, trace=BIG, parent=20),
    chat(22, "Known: Likes green tea", "Green tea.", trace=BIG, parent=20),
    span(
        23,
        {OPERATION: "delete_memory", "gen_ai.memory.record.id": "cat"},
        trace=BIG,
        parent=20,
        status={"code": 2, "message": "the store is down"},
    ),
]
_HIT = {"id": "bike", "distance": 0.25, "document": "Cycles to work every day"}
EVENTS = [
    span(
        30,
        {"db.system": "chroma"},
        trace=BIG + 1,
        events=[
            {
                "name": "db.query.result",
                "timeUnixNano": span(30, {})["startTimeUnixNano"],
                "attributes": key_values({f"db.query.result.{k}": v for k, v in _HIT.items()}),
            }
        ],
    )
]
OWN = [
    _own(41, "turn_start", {"memspan.input": "123"}),
    _own(
        42,
        "retrieve",
        {
            **_records("hit", rank=1, content_index=0),
            "gen_ai.memory.records": '[{"content": "Commutes by bus"}]',
            "memspan.lower_is_better": True,
            "memspan.gaps": ["a filter could not be read"],
        },
    ),
    _own(
        43,
        "prompt",
        {
            **_records("checked", presence="whole", message=0),
            "gen_ai.input.messages": json.dumps(
                [{"role": "system", "parts": [{"content": "Commutes by bus"}]}]
            ),
        },
    ),
    _own(44, "turn", {"memspan.turn.spans": 3, "memspan.output": "NA"}),
]
SPANS = [*OPENINFERENCE, *GENAI, *EVENTS, *OWN]
TWIN = document(*SPANS)


def replay(recording):
    """All that a user can read, except the service, which only some formats keep."""
    turns, shown, memories, findings, health = everything(recording)
    health.pop("services")
    return turns, shown, memories, findings, health


def replay_of(path, *spans):
    recording = Recording(path / "twin")
    take_in(recording, *spans)
    return replay(recording)
