"""Record an agent that keeps its memory in mem0.

python examples/mem0_agent.py && memspan turns
"""

import memspan
from offline_mem0 import open_memory

memspan.init()

with open_memory() as memory:
    for said in (
        "I live in San Francisco.",
        "I drink green tea.",
        "Since the move last week, I live in Oakland.",
    ):
        with memspan.turn(said, session="mem0", user="u1") as turn:
            memory.add(said, user_id="u1", infer=False)
            turn.answer("Noted.")

    question = "Where do I live?"
    with memspan.turn(question, session="mem0", user="u1") as turn:
        hits = memory.search(question, filters={"user_id": "u1"})["results"]
        # The bug: mem0 keeps both cities, and only the best hit goes in the prompt.
        turn.prompt(
            [
                {"role": "system", "content": f"The user told you: {hits[0]['memory']}"},
                {"role": "user", "content": question},
            ]
        )
        turn.answer("In San Francisco.")

print(f"memspan show {turn.id}")
