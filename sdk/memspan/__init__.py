"""Record what an agent's memory did, as OpenTelemetry spans.

PYTEST_DONT_REWRITE: pytest would warn that it was imported first, as under `memspan run`.
"""

from memspan._core.record import Record
from memspan._core.verbs import (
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
from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.mapping import Verb
from memspan._lifecycle import flush, init, shutdown
from memspan._registry import wrap
from memspan._turn import Turn, current_turn, feedback, turn

__all__ = [
    "Adapter",
    "Record",
    "Target",
    "Turn",
    "Verb",
    "current_turn",
    "feedback",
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
