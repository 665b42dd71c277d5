"""Puts an operation that ran outside any turn into the inferred turn that later claimed it."""

import sqlite3
from dataclasses import replace

from memspan_collector.model import ALONE, Operation

_JOIN = """
    UPDATE operations
    SET turn = :turn, details = json_patch(details, json_object('session', :session, 'user', :user))
    WHERE span = :span AND turn IS NULL AND form = 'native'
"""


def add(connection: sqlite3.Connection, claimer: Operation) -> None:
    for span in claimer.claims or () if claimer.turn else ():
        claim: dict[str, object] = {"span": bytes.fromhex(span), "turn": claimer.turn}
        claim |= {"session": claimer.session, "user": claimer.user}
        connection.execute("REPLACE INTO claims VALUES (:span, :turn, :session, :user)", claim)
        if connection.execute(_JOIN, claim).rowcount:
            revision = (ALONE + span, claimer.started)
            connection.execute("INSERT INTO revisions VALUES (NULL, ?, ?)", revision)


def remove(connection: sqlite3.Connection, claimer: Operation) -> None:
    spans = [(bytes.fromhex(span),) for span in claimer.claims or ()]
    connection.executemany("DELETE FROM claims WHERE span = ?", spans)


def applied(connection: sqlite3.Connection, op: Operation) -> Operation:
    """For one that arrives after its claim."""
    query = "SELECT turn, session, user FROM claims WHERE span = ?"
    claim = None if op.turn else connection.execute(query, (bytes.fromhex(op.span),)).fetchone()
    return op if claim is None else replace(op, turn=claim[0], session=claim[1], user=claim[2])
