"""Record what an agent's memory did, as OpenTelemetry spans.

PYTEST_DONT_REWRITE: pytest would warn that it was imported first, as under `memspan run`.
"""

from memspan._lifecycle import flush, init, shutdown
from memspan._record import Record
from memspan._turn import Turn, current_turn, turn
from memspan._verbs import (
    forget,
    link,
    load,
    retrieve,
    store,
    summarize,
    supersede,
    transition,
    update,
)
from memspan.adapters._adapter import Adapter, Target
from memspan.adapters._mapping import Verb
from memspan.adapters._registry import wrap

__all__ = [
    "Adapter",
    "Record",
    "Target",
    "Turn",
    "Verb",
    "current_turn",
    "flush",
    "forget",
    "init",
    "link",
    "load",
    "retrieve",
    "shutdown",
    "store",
    "summarize",
    "supersede",
    "transition",
    "turn",
    "update",
    "wrap",
]
