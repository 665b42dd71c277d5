"""Three conversations on LlamaIndex memory, of which the last reuses the block of the first.

Usage: app.py plain|agent
"""

import asyncio
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory, VectorMemoryBlock
from llama_index.llms.openai import OpenAI as OpenAILLM
from llama_index.vector_stores.qdrant import QdrantVectorStore
from openai import OpenAI
from qdrant_client import AsyncQdrantClient
from qdrant_client.models import VectorParams

CHATS = {
    "ada-chat": ["My locker code is 4417", "I cycle to work", "Tell me my locker code"],
    "bob-chat": ["What is the locker code?"],
    "eve-chat": ["Is there a locker code?"],
}


def plain(memory, question):
    history = [{"role": m.role.value, "content": m.content} for m in memory.get(input=question)]
    messages = [*history, {"role": "user", "content": question}]
    reply = OpenAI().chat.completions.create(model="gpt-4o", messages=messages)
    answer = reply.choices[0].message.content
    memory.put_messages([ChatMessage(question), ChatMessage(answer, role="assistant")])


def agent(memory, question):
    async def run():
        await FunctionAgent(llm=OpenAILLM("gpt-4o")).run(question, memory=memory)

    asyncio.run(run())


def new_block():
    return VectorMemoryBlock(vector_store=store, embed_model=MockEmbedding(8))


client = AsyncQdrantClient(":memory:")
asyncio.run(client.create_collection("chats", VectorParams(size=8, distance="Cosine")))
store = QdrantVectorStore("chats", aclient=client)
shared = new_block()
for session, questions in CHATS.items():
    block = new_block() if session == "bob-chat" else shared
    memory = Memory.from_defaults(
        session, token_limit=1000, chat_history_token_ratio=0.002, memory_blocks=[block]
    )
    memory.token_flush_size = 1
    for question in questions:
        {"plain": plain, "agent": agent}[sys.argv[1]](memory, question)
