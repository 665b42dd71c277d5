"""The known providers, and the two ways to record them: all instances, or a wrapped one."""

import functools
import sys
from types import ModuleType
from typing import TypeVar

from memspan._guard import Guard
from memspan.adapters import _patching, langgraph, mem0

Provider = TypeVar("Provider")

# Each adapter names the MODULE that defines its CLASSES, and can `install` itself there.
_ADAPTERS = (mem0, langgraph)


def wrap(provider: Provider) -> Provider:
    """Record this provider's calls, and return the very same object.

    Raises:
        TypeError: memspan has no adapter for it.
    """
    for adapter in _ADAPTERS:
        module = sys.modules.get(adapter.MODULE)
        classes = tuple(getattr(module, name) for name in adapter.CLASSES if hasattr(module, name))
        if module is not None and isinstance(provider, classes):
            _install(adapter, module)
            _patching.wrapped[id(provider)] = provider
            return provider
    kind = type(provider)
    raise TypeError(
        f"memspan has no adapter for {kind.__module__}.{kind.__qualname__}. It wraps mem0's Memory "
        "and AsyncMemory, and LangGraph stores; record any other provider with memspan.store(), "
        "memspan.retrieve() and the other verbs."
    )


def record_every_instance(enabled: bool) -> None:
    _patching.every_instance = enabled
    if enabled:
        _install_on_import()


@functools.cache
def _install_on_import() -> None:
    import wrapt  # only a program that records pays for this import

    for adapter in _ADAPTERS:
        wrapt.register_post_import_hook(functools.partial(_install, adapter), adapter.MODULE)


@functools.cache
def _install(adapter: ModuleType, module: ModuleType) -> None:
    with Guard(f"instrument {adapter.MODULE}"):
        adapter.install(module)
