"""An agent for comparing runs: its ids, times and order differ, and its bug can be switched on."""

import uuid
from datetime import datetime

import memspan
from chat import chatting
from memspan import Record
from recording import Recording

HOMES = {"ann": ("San Francisco", "Oakland"), "bo": ("Lisbon", "Porto")}


def run(folder, stale=(), *, order=("ann", "bo"), down=False, stamped=False, **options):
    """An agent that loads the old address of the users in `stale`. Every id is random."""
    memspan.init(folder, **options)
    with chatting() as chat:
        for name in order:
            user, stamp = f"{name}-{uuid.uuid4()}", f"[{datetime.now()}] " * stamped
            old, new = (
                Record(uuid.uuid4().hex, f"{stamp}Has a home in {city}", owner=user)
                for city in HOMES[name]
            )
            with memspan.turn(f"I am {name}, and I moved.", user=user):
                memspan.store(old)
                memspan.supersede(old, new)
            with memspan.turn(question := f"Where does {name} live?", user=user):
                memspan.retrieve("home", [hit := old if name in stale else new])
                if down:
                    memspan.retrieve("pets", [], error=TimeoutError(uuid.uuid4().hex))
                chat.call(hit.content, question, system=f"You know: {hit.content}")
    memspan.shutdown()
    return Recording(folder)
