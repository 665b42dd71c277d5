"""A real Graphiti on Kuzu, whose language model says what a test tells it to."""

import ast
import asyncio
import json
import re
import warnings
from datetime import datetime, timezone
from typing import NamedTuple

from graphiti_core import Graphiti
from graphiti_core.cross_encoder import CrossEncoderClient
from graphiti_core.driver.kuzu_driver import KuzuDriver
from graphiti_core.embedder import OpenAIEmbedder, OpenAIEmbedderConfig
from graphiti_core.graph_queries import get_fulltext_indices
from graphiti_core.llm_client import LLMConfig
from graphiti_core.llm_client.openai_generic_client import OpenAIGenericClient


class Fact(NamedTuple):
    relation: str
    target: str
    text: str
    since: int = 2020
    until: int | None = None
    contradicts: tuple = ()


def year(number):
    return number and datetime(number, 1, 1, tzinfo=timezone.utc)


class _InOrder(CrossEncoderClient):
    async def rank(self, query, passages):
        return [(passage, 1 / rank) for rank, passage in enumerate(passages, 1)]


def open_graph(url):
    """Kuzu's driver needs its indexes and its `_database` set by hand."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        driver = KuzuDriver()
    driver._database = "ada"
    connection = driver.client.connections[0]
    for statement in get_fulltext_indices(driver.provider):
        connection.execute(statement)
    return Graphiti(
        graph_driver=driver,
        llm_client=OpenAIGenericClient(LLMConfig(api_key="unused", base_url=url, model="m")),
        embedder=OpenAIEmbedder(OpenAIEmbedderConfig(api_key="unused", base_url=url)),
        cross_encoder=_InOrder(),
    )


class Script:
    """Extracts `facts`, all about Ada."""

    facts = ()

    def __call__(self, request):
        if "response_format" not in request:
            return "In Oakland"
        schema = request["response_format"]["json_schema"]["name"]
        return json.dumps(self._reply(schema, request["messages"][-1]["content"]))

    def _reply(self, schema, prompt):
        names = ["Ada", *(fact.target for fact in self.facts)]
        entities = [{"name": name, "entity_type_id": 0} for name in names]
        if schema == "EdgeDuplicate":
            return {"duplicate_facts": [], "contradicted_facts": self._contradicted(prompt)}
        return {
            "extracted_entities": entities,
            "edges": [
                {
                    "source_entity_name": "Ada",
                    "target_entity_name": fact.target,
                    "relation_type": fact.relation,
                    "fact": fact.text,
                    "valid_at": year(fact.since).isoformat(),
                    "invalid_at": fact.until and year(fact.until).isoformat(),
                }
                for fact in self.facts
            ],
            "entity_resolutions": [],
            "summaries": [],
            "timestamps": [],
            "summary": "Ada and the places in her life",
            "description": "Ada's places",
        }

    def _contradicted(self, prompt):
        def section(name):
            return re.search(f"<{name}>\n(.*?)\n</{name}>", prompt, re.S)[1]

        known = ast.literal_eval(section("EXISTING FACTS"))
        known += ast.literal_eval(section("FACT INVALIDATION CANDIDATES"))
        wrong = [t for f in self.facts if f.text == section("NEW FACT") for t in f.contradicts]
        return [entry["idx"] for entry in known if entry["fact"] in wrong]


class Graph:
    def __init__(self, model):
        self.model = model
        self.script = model.reply = Script()
        self.loop = asyncio.new_event_loop()
        self.graphiti = open_graph(model.url)

    def wait(self, work):
        return self.loop.run_until_complete(work)

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.wait(getattr(self.graphiti, name)(*args, **kwargs))

    def tell(self, *facts, said=None, group="ada", **options):
        """Returns the episode's id, and then each fact's."""
        self.script.facts, self.graphiti.driver._database = facts, group
        said = said or "user: " + ". ".join(fact.text for fact in facts)
        added = self.add_episode("chat", said, "a chat", year(2026), group_id=group, **options)
        ids = {edge.fact: edge.uuid for edge in added.edges}
        return added.episode.uuid, *(ids[fact.text] for fact in facts)
