"""A crew with memory, which is told something and then asked about it."""

import sys

from crewai import LLM, Agent, Crew, Memory, Task

llm = LLM("gpt-4o")
embedder = {"provider": "openai", "config": {"api_base": sys.argv[2]}}
memory = Memory(llm=llm, embedder=embedder, storage=sys.argv[1])
agent = Agent(role="Helper", goal="Help the user", backstory="Patient", llm=llm)
task = Task(description="{question}", expected_output="A short reply", agent=agent)
crew = Crew(agents=[agent], tasks=[task], memory=memory)
for said in ("I live in Oslo", "Where do I live?"):
    crew.kickoff({"question": said, "user_id": "ada", "session_id": "monday"})
