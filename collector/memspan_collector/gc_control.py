"""Tunes Python's garbage collector for code that makes many objects at once."""

import contextlib
import gc
from collections.abc import Iterator

# More objects than a few requests hold, so that a request's objects are freed unscanned.
_THRESHOLD = 100_000


def collect_less_often() -> None:
    """Raise the garbage collector's threshold, and have it skip the objects that exist already.

    Those come from imports, and scanning them would slow the exit.
    Call this only at the start of memspan's own processes.
    """
    gc.freeze()
    gc.set_threshold(_THRESHOLD)


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection, which would make a large read take half as long again."""
    if not gc.isenabled():  # whoever switched it off, perhaps in another thread, switches it on
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
