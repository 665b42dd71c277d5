"""Repeats a step of background work, and backs off while it fails."""

from collections.abc import Callable

POLL_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30


def poll(
    step: Callable[[], bool],
    wait: Callable[[float], bool | None],
    retried: type[Exception],
    report: Callable[[Exception], None],
) -> None:
    """Call `step`, with a `wait` before each call, until `wait` returns True.

    A step that returns True has more to do, so the next wait is for no time.
    An error of the type `retried` is reported, unless the step before failed with the same message.
    If the error has a `retry_after`, the next try waits at least that many seconds.
    """
    pause, last_error = 0.0, None
    while not wait(pause):
        try:
            pause, last_error = 0 if step() else POLL_SECONDS, None
        except retried as error:
            if last_error != (last_error := str(error)):
                report(error)
            pause = min(2 * max(pause, POLL_SECONDS), _MAX_BACKOFF_SECONDS)
            pause = max(pause, getattr(error, "retry_after", None) or 0)
