"""The adapters that come with memspan, and those that other packages register."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING

from memspan.adapters._adapter import Adapter

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "memspan.adapters"
# In the order that `memspan doctor` lists them: memory providers, then model clients.
_MODULES = (
    "mem0",
    "mem0_hosted",
    "langgraph",
    "langmem",
    "llamaindex",
    "graphiti",
    "google_adk",
    "agno",
    "crewai",
    "zep",
    "letta",
    "memnode",
    "chroma",
    "qdrant",
    "openai",
    "anthropic",
    "google_genai",
)


@functools.cache
def built_in() -> list[Adapter]:
    return [importlib.import_module(f"memspan.adapters.{name}").ADAPTER for name in _MODULES]


@functools.cache
def registered() -> list[EntryPoint]:
    """Each is named after its provider's module, and is loaded once the program imports that."""
    from importlib import metadata  # slow to import

    return list(metadata.entry_points(group=GROUP))


def load(entry: EntryPoint) -> Adapter:
    adapter = entry.load()
    if not isinstance(adapter, Adapter):
        raise TypeError(f"the entry point {entry.value} is not a memspan.Adapter")
    return adapter
