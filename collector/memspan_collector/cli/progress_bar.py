"""Shows long work on standard error: a bar in a terminal, and otherwise a line now and then."""

import sys
import time

_QUICK_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 10.0
_WIDTH = 30


class ProgressBar:
    def __init__(self) -> None:
        self._doing: str | None = None
        self._next_at = 0.0

    def __call__(self, doing: str, done: int, total: int) -> None:
        now, is_terminal = time.monotonic(), sys.stderr.isatty()
        if doing != self._doing:
            wait = _QUICK_SECONDS if is_terminal else _SECONDS_BETWEEN_LINES
            self._doing, self._next_at = doing, now + wait
        if done >= total:
            self._doing = None
        if now < self._next_at:
            return
        share = min(done / max(total, 1), 1)
        if is_terminal:
            line = f"{doing} [{'#' * int(share * _WIDTH):<{_WIDTH}}] {share:4.0%}"
            print(line if self._doing else " " * len(line), end="\r", file=sys.stderr, flush=True)
        elif self._doing:
            print(f"memspan: {doing}: {share:.0%}", file=sys.stderr, flush=True)
            self._next_at = now + _SECONDS_BETWEEN_LINES
