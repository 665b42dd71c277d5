"""Record a home-made memory, a plain SQLite table, with a mapping.

python examples/sqlite_table.py && memspan turns
"""

import sqlite3

import memspan
from memspan import Verb


class Notes:
    def __init__(self) -> None:
        self.db = sqlite3.connect(":memory:")
        self.db.row_factory = sqlite3.Row
        self.db.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, user, topic, text)")

    def add(self, user: str, topic: str, text: str) -> int | None:
        insert = "INSERT INTO notes VALUES (NULL, ?, ?, ?)"
        return self.db.execute(insert, (user, topic, text)).lastrowid

    def find(self, user: str, topic: str) -> list[sqlite3.Row]:
        select = "SELECT * FROM notes WHERE user = ? AND topic = ?"
        return self.db.execute(select, (user, topic)).fetchall()

    def remove(self, note: int) -> None:
        self.db.execute("DELETE FROM notes WHERE id = ?", (note,))


memspan.init()
notes = memspan.wrap(
    Notes(),
    {
        "add": Verb("store", id="result", content="text", owner="user", key="topic"),
        "find": Verb(
            "retrieve",
            query="topic",
            owner="user",
            each="result",
            id="item.id",
            content="item.text",
        ),
        "remove": Verb("forget", id="note"),
    },
)

notes.add("u1", "home", "Lives in San Francisco")
notes.add("u1", "home", "Lives in Oakland")

with memspan.turn("Where do I live?", user="u1") as turn:
    rows = notes.find("u1", "home")
    turn.prompt(f"Known: {rows[0]['text']}\nWhere do I live?")  # the bug: the oldest row is first
    turn.answer("In San Francisco.")

print(f"memspan show {turn.id}")
