"""A program without memspan that prints its spans: app.py LIBRARY MODEL_URL STORY..."""

import sys

import openai
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

LIBRARY, URL, *STORIES = sys.argv[1:]
TEA, CATS = "Likes green tea in the morning", "Owns two cats named Miso and Pip"
QUESTION = "What do I drink?"

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
callbacks = []


def instrument_openinference():
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    # With both, each of LangChain's model calls would be in two traces.
    (LangChainInstrumentor if "chain" in STORIES else OpenAIInstrumentor)().instrument()


def instrument_openllmetry():
    from opentelemetry.instrumentation.chromadb import ChromaInstrumentor
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    for instrumentor in (ChromaInstrumentor, LangchainInstrumentor, OpenAIInstrumentor):
        instrumentor().instrument()


def instrument_langfuse():
    import langfuse.openai
    from langfuse.langchain import CallbackHandler
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    keys = {"public_key": "unused", "secret_key": "unused", "base_url": URL}
    langfuse.Langfuse(**keys, span_exporter=InMemorySpanExporter(), tracer_provider=provider)
    callbacks.append(CallbackHandler())


def request():
    return trace.get_tracer("app").start_as_current_span("request")


def chain():
    """LangChain's usual retrieval chain. The store holds one text twice."""
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_openai import ChatOpenAI

    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    store.add_texts([TEA, TEA, CATS])

    def about_tea(documents):
        return "\n".join(d.page_content for d in documents if "tea" in d.page_content)

    context = (lambda given: given["question"]) | store.as_retriever() | about_tea
    steps = (
        {"context": context, "question": lambda given: given["question"]}
        | ChatPromptTemplate.from_template("Use this:\n{context}\n\nand answer: {question}")
        | ChatOpenAI(base_url=URL, api_key="unused")
    )
    steps.invoke({"question": QUESTION}, {"callbacks": callbacks})


def agent():
    """A tool that LangChain runs, and whose result goes to the model."""
    from langchain_core.runnables import RunnableLambda
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    @tool
    def search_memory(query: str) -> str:
        """Search what is known of the user."""
        return f"- {TEA}\n- {CATS}"

    model = ChatOpenAI(base_url=URL, api_key="unused").bind_tools([search_memory])

    def run(question):
        messages = [("user", question), asked := model.invoke(question)]
        return model.invoke([*messages, search_memory.invoke(asked.tool_calls[0])])

    RunnableLambda(run).invoke(QUESTION, {"callbacks": callbacks})


def tools():
    """A tool loop with no span around it, so that each model call is a trace."""
    offered = [{"type": "function", "function": {"name": "search_memory"}}]
    messages = [{"role": "user", "content": QUESTION}]
    asked = model.chat.completions.create(model="m", messages=messages, tools=offered)
    message = asked.choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id}
    messages += [message.model_dump(exclude_none=True), result | {"content": f"- {TEA}\n- {CATS}"}]
    model.chat.completions.create(model="m", messages=messages, tools=offered)


def retrieve():
    """Report a search with OpenTelemetry's own helper."""
    from opentelemetry.util.genai.handler import get_telemetry_handler

    with get_telemetry_handler().retrieval(data_source_id="facts") as retrieval:
        retrieval.query_text = QUESTION
        retrieval.documents = [{"id": "tea", "content": TEA}, {"id": "cats", "content": CATS}]


def retrieval():
    with request():
        retrieve()
        messages = [{"role": "user", "content": f"{TEA}. So: {QUESTION}"}]
        model.chat.completions.create(model="m", messages=messages)


def on_the_server():
    with request():
        retrieve()
        model.responses.create(model="m", input=QUESTION, previous_response_id="earlier")


def chroma():
    import chromadb

    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    facts = client.create_collection("facts", embedding_function=None)
    facts.add(ids=["tea", "cats"], documents=[TEA, CATS], embeddings=[[0, 1], [1, 0]])
    with request():
        best = facts.query(query_embeddings=[[0.0, 1.0]], n_results=2)["documents"][0][0]
        messages = [{"role": "user", "content": f"Context: {best}\nQuestion: {QUESTION}\nAnswer:"}]
        model.chat.completions.create(model="m", messages=messages)


globals()[f"instrument_{LIBRARY}"]()
model = openai.OpenAI(base_url=URL, api_key="unused")
for story in STORIES:
    print(f"Now: {story}")
    globals()[story]()
