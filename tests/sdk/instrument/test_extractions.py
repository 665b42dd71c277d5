"""An add that lost its facts is told from small talk by the provider's own model call."""

import json

import pytest

import memspan
from chat import chatting
from model_server import Raw
from offline_mem0 import open_memory
from rule_stories import findings, why
from scenario import turn

SAID, FACT = "I am allergic to sesame.", "User is allergic to sesame"
WHOLE = json.dumps({"memory": [{"text": FACT}]})


def out_of_tokens(text):
    message = {"role": "assistant", "content": text}
    return Raw({"choices": [{"index": 0, "message": message, "finish_reason": "length"}]})


@pytest.fixture(scope="module")
def mem0():
    with open_memory() as memory, chatting() as chat:
        memory.llm.client = chat.client
        yield memory, chat.server


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (out_of_tokens(WHOLE[:-12]), "ran out of tokens"),
        (out_of_tokens(""), "ran out of tokens"),
        (WHOLE[:-12], "not valid JSON"),
        ("Sure! The user is allergic to sesame.", "not valid JSON"),
        (json.dumps({"facts": [FACT]}), "did not store it"),
        ('{"memory": []}', None),
        ("There is nothing to remember.", None),
        (f"<think>Is {{this}} a fact?</think>```json\n{WHOLE}\n```", None),
    ],
)
def test_what_mem0s_extractor_replied(mem0, recording, tmp_path, reply, cause):
    (memory, server), user = mem0, tmp_path.name
    server.reply = lambda _: reply
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": SAID}]
    with turn(SAID, user):
        memory.add(messages, user_id=user)
    found = findings(recording)
    assert [f["rule"] for f in found] == ["lost-write"] * bool(cause)
    if cause:
        assert found[0]["message"].startswith(f"The add of “{SAID}” raised no error")
        assert cause in found[0]["message"]
        with turn("What am I allergic to?", user) as later:
            memory.search("allergic", filters={"user_id": user})
        stage, message = why(recording, later, "allergic to sesame")
        assert (stage, cause in message) == ("write_failed", True)


def test_a_fact_that_mem0_already_has_is_not_lost(mem0, recording):
    memory, server = mem0
    server.reply = lambda _: WHOLE
    for _ in range(2):
        with turn(SAID):
            memory.add(SAID, user_id="u1")
    assert findings(recording) == []


class Notebook:
    """A provider of the app's own, which asks its model again once, and keeps `limit` facts."""

    def __init__(self, chat, replies, limit):
        self.chat, self.replies, self.limit = chat, replies, limit

    def remember(self, text):
        for reply in self.replies:
            said = self.chat.call(reply, text, system="List the facts as JSON.")["content"]
            if said.endswith("]"):
                return [{"id": fact, "text": fact} for fact in json.loads(said)[: self.limit]]
        return []


BOTH = json.dumps([FACT, "User plays the cello"])


@pytest.mark.parametrize(
    ("replies", "limit", "lost"),
    [
        ([BOTH], 1, "lost “User plays the cello”"),
        ([BOTH[:-5], BOTH[:-5]], 2, "stored nothing"),
        ([BOTH[:-5], BOTH], 2, None),
        ([BOTH[:-5], "[]"], 2, None),
    ],
)
def test_a_mapped_provider(recording, replies, limit, lost):
    with chatting() as chat:
        verb = memspan.Verb("store", each="result", id="item.id", content="item.text")
        notebook = memspan.wrap(Notebook(chat, replies, limit), {"remember": verb})
        notebook.remember("I play the cello, and I am allergic to sesame.")
    assert [lost in f["message"] for f in findings(recording)] == [True] * bool(lost)
