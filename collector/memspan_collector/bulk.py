"""For code that makes many objects at once."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Python would walk the new objects again and again, which adds half to a large read."""
    if not gc.isenabled():  # whoever switched it off, perhaps in another thread, switches it on
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
