"""Record a memory of your own, here a dict, with memspan's verbs.

python examples/manual_api.py && memspan turns
"""

import memspan
from memspan import Record

memspan.init()
notes: dict[str, Record] = {}

with memspan.turn("I live in San Francisco.", session="manual", user="u1") as turn:
    notes["sf"] = Record("sf", "Lives in San Francisco", owner="u1", origin="user", key="home_city")
    memspan.store(notes["sf"])
    turn.answer("Noted.")

with memspan.turn("I moved to Oakland.", session="manual", user="u1") as turn:
    notes["oak"] = Record("oak", "Lives in Oakland", owner="u1", origin="user", key="home_city")
    memspan.supersede("sf", by=notes["oak"], reason="the user moved")
    turn.answer("Updated.")

with memspan.turn("Where do I live?", session="manual", user="u1") as turn:
    hits = list(notes.values())
    memspan.retrieve("home", hits, owner="u1")
    # The bug: only the first hit is used, and it is the one that was replaced.
    turn.prompt(f"You know: {hits[0].content}\n\nWhere do I live?")
    turn.answer("In San Francisco.")

print(f"memspan show {turn.id}")
