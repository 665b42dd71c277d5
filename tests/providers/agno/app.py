"""An Agno agent that keeps user memories, and is asked again by two users."""

import sys

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat

CHATS = [
    ("ada", "monday", "I live in Oslo"),
    ("ada", "tuesday", "Where do I live?"),
    ("bob", "friday", "Where do I live?"),
]

agent = Agent(
    model=OpenAIChat("gpt-4o"), db=SqliteDb(db_file=sys.argv[1]), update_memory_on_run=True
)
for user, session, said in CHATS:
    agent.run(said, user_id=user, session_id=session)
