"""Finds rules that are not built in."""

import functools
import hashlib
import inspect
import os
from collections.abc import Iterable, Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from memspan_collector.errors import MemspanError
from memspan_collector.rules.catalogue import RULES
from memspan_collector.rules.rule import Rule

GROUP = "memspan.rules"


@functools.cache
def _installed() -> tuple[EntryPoint, ...]:
    """Find the registered rules. Cached, because the search reads every installed package."""
    return tuple(entry_points(group=GROUP))


def all_rules(own: Iterable[Rule]) -> list[Rule]:
    """Return the built-in rules, the installed ones and `own`. The last rule with an id wins."""
    installed = [load_rule(point.value) for point in _installed()]
    return list({rule.id: rule for rule in (*RULES, *installed, *own)}.values())


def version(own: Sequence[Rule]) -> str:
    """Return the cache key of plug-in rules. It is random with `own`, whose code is unversioned."""
    if own:
        return os.urandom(8).hex()
    return repr([(p.value, p.dist and p.dist.version, _source_digest(p)) for p in _installed()])


def _source_digest(point: EntryPoint) -> str | None:
    """Hash the rule's file, since an editable install changes without a new version."""
    try:
        source = Path(inspect.getfile(load_rule(point.value).check)).read_bytes()
        return hashlib.sha256(source).hexdigest()
    except (OSError, TypeError):
        return None


def load_rule(reference: str) -> Rule:
    """Import the rule that `reference` names as `module:name`."""
    try:
        loaded = EntryPoint("rule", reference, GROUP).load()
    except Exception as error:
        raise MemspanError(
            f"Cannot load the rule {reference}: {error!r}. Name it as module:name, and check "
            "that the module can be imported from here."
        ) from error
    if not isinstance(loaded, Rule):
        raise MemspanError(
            f"{reference} is not a rule. Name a function with @rule, as module:name."
        )
    return loaded
