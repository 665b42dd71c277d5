class MemspanError(Exception):
    """A problem that the user can fix. The message names the cause and what to do."""


class NotFound(MemspanError):
    """An id or prefix names no turn or memory, or names several."""
