"""An ADK agent that remembers each conversation, and is asked again by two users."""

import asyncio

from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner
from google.adk.tools import preload_memory
from google.genai.types import Content, Part

CHATS = [
    ("ada", "monday", "My locker code is 4417"),
    ("ada", "tuesday", "What is my locker code?"),
    ("bob", "friday", "What is the locker code?"),
]


async def remember(callback_context):
    await callback_context.add_session_to_memory()


agent = Agent(
    name="helper", model="gemini-2.5-flash", tools=[preload_memory], after_agent_callback=remember
)
runner = InMemoryRunner(agent, app_name="gym")
for user, session, said in CHATS:
    sessions = runner.session_service
    asyncio.run(sessions.create_session(app_name="gym", user_id=user, session_id=session))
    message = Content(role="user", parts=[Part(text=said)])
    for _ in runner.run(user_id=user, session_id=session, new_message=message):
        pass
