"""The adapters that come with memspan, and those that other packages register."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from typing import TYPE_CHECKING

from memspan import adapters
from memspan.adapters._adapter import Adapter

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "memspan.adapters"


@functools.cache
def built_in() -> list[Adapter]:
    names = [module.name for module in pkgutil.iter_modules(adapters.__path__)]
    return [
        importlib.import_module(f"memspan.adapters.{name}").ADAPTER
        for name in names
        if not name.startswith("_") and name != "catalogue"
    ]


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
