"""Where one inferred turn ends and the next begins."""

import asyncio
import contextlib

import openai
import pytest

import memspan
from memspan import Record
from model_server import ToolCall, model_server


@pytest.mark.parametrize("first_reply", [400, ToolCall("extract", {})], ids=["error", "tool call"])
def test_the_next_user_asking_the_same_is_a_new_turn(recording, first_reply):
    replies = iter([first_reply, "By the sea."])
    with model_server() as model, openai.OpenAI(base_url=model.url, api_key="unused") as client:
        model.reply = lambda request: next(replies)
        for user in ("ann", "bob"):
            known = f"Lives in the town of {user}"
            memspan.retrieve("Where do I live?", [Record(user, known, owner=user)], owner=user)
            messages = [
                {"role": "system", "content": known},
                {"role": "user", "content": "Where do I live?"},
            ]
            with contextlib.suppress(openai.BadRequestError):
                client.chat.completions.create(model="m", messages=messages, user=user)
    loads = [(turn["user"], recording.column(turn["id"], "loaded")) for turn in recording.turns()]
    assert loads == [("ann", {"ann": True}), ("bob", {"bob": True})]
    assert recording.json("check") == []


def test_a_stream_dropped_just_before_its_loop_ends_closes_quietly(recording, caplog):
    async def events():
        try:
            yield "First"
        finally:
            await asyncio.ensure_future(asyncio.sleep(0))

    @memspan.turn
    async def run(question):
        async with contextlib.aclosing(events()) as stream:
            async for event in stream:
                yield event

    async def main():
        async for _ in run("q"):
            break

    asyncio.run(main())
    assert caplog.text == ""
    (turn,) = recording.turns()
    assert recording.show(turn["id"])["notes"] == []
