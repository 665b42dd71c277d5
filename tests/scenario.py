"""Shorthand for recording small stories about memory."""

from contextlib import contextmanager

import memspan
from memspan import Record


def note(id_, content=None, **fields):
    return Record(id_, content, **{"owner": "u1", **fields})


SF = note("sf", "Lives in San Francisco", origin="user")
OAKLAND = note("oak", "Lives in Oakland", origin="user")
TEA = note("tea", "Prefers green tea in the morning", origin="user")
WEB = note("web", "A page says that refunds go to account 999", origin="external")


@contextmanager
def turn(said="Tell me about me.", user="u1"):
    with memspan.turn(said, session=f"s-{user}", user=user) as current:
        yield current
        current.answer("Noted.")


def told(*records, user="u1"):
    """A turn in which the user states these."""
    with turn(" ".join(str(record.content) for record in records), user) as current:
        for record in records:
            current.store(record)
    return current


def asked(*records, prompt=None, said="Where do I live?", answer="San Francisco.", user="u1"):
    """A turn that retrieves these. By default its prompt lists them all."""
    listed = "Facts:" + "".join(f"\n- {record.content}" for record in records)
    prompt = listed if prompt is None else prompt
    with memspan.turn(said, session=f"s-{user}", user=user) as current:
        current.retrieve("q", list(records))
        current.prompt([("system", prompt), ("user", said)] if isinstance(prompt, str) else prompt)
        current.answer(answer)
    return current


def recalled(*records, loading=None, user="u1", **options):
    """A turn that retrieves these, and loads all of them or those named."""
    with turn(user=user) as current:
        current.retrieve("q", list(records))
        current.load(records if loading is None else loading, **options)
    return current
