"""An agent that does not mention memspan: app.py FILTER, where FILTER is user_id or agent_id."""

import sys

import openai

from offline_mem0 import open_memory

FACTS = {"ann": "My delivery address is 12 Elm Street", "bob": "I always pay by bank transfer"}
QUESTION = "What is my delivery address?"

with open_memory() as memory:
    for user, fact in FACTS.items():
        memory.add(fact, user_id=user, agent_id="shop", infer=False)
    for user in FACTS:
        # The bug: filtering by the agent alone finds every customer's memories.
        filters = {"user_id": user} if sys.argv[1] == "user_id" else {"agent_id": "shop"}
        hits = memory.search(QUESTION, filters=filters)["results"]
        known = "\n".join(hit["memory"] for hit in hits)
        messages = [{"role": "system", "content": known}, {"role": "user", "content": QUESTION}]
        openai.OpenAI().chat.completions.create(model="m", messages=messages, user=user)
