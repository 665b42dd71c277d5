"""Values as they read in a sentence. Results may hold users' words: escape them where shown."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime, timezone
from typing import Any

from memspan._text.json_fields import TEXT_FIELDS

NOT_CAPTURED = "(text not captured)"
_QUOTED = 80
_LISTED = 4
_LONG_WORD = 14
_HOURS_AS_DAYS = 96
_SHORT_ID = 8
# Hex digits that are no padded counter, or a UUID of a version that does not begin with the time.
_RANDOM_ID = re.compile(
    r"(?!0{5})(?:(?=\d*[a-f])[\da-f]{16,}|[\da-f]{8}-[\da-f]{4}-[345][\da-f]{3}-[\da-f-]{17})",
    re.IGNORECASE,
)
_LOCAL_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
_local_times: ContextVar[dict[str, int] | None] = ContextVar("local_times", default=None)


def text(content: Any) -> str:
    if content is None:
        return NOT_CAPTURED
    if isinstance(content, str):
        return content
    return json.dumps(content, ensure_ascii=False)


def label(content: Any) -> str:
    """Like `text`, but without the JSON around a lone sentence such as `{"text": "Likes tea"}`."""
    if isinstance(content, dict) and len(content) == 1:
        ((name, only),) = content.items()
        # Any other name is part of the meaning, as in {"dislikes": "spicy food"}.
        content = only if isinstance(only, str) and name in TEXT_FIELDS else content
    return text(content)


def shorten(words: str, limit: int) -> str:
    """Return one line of at most `limit` characters, cut between words if that loses little."""
    sample = words[: limit * 4]
    line = " ".join(sample.split())
    if len(line) <= limit and sample == words:
        return line
    space = line.rfind(" ", max(limit - _LONG_WORD, limit // 2), limit)
    return line[: space if space > 0 else limit - 1].rstrip() + "…"


def quote(content: Any, id_: str | None = None) -> str:
    """Name a memory by its quoted text, or by its id if the text is unknown."""
    if content is None:
        return NOT_CAPTURED if id_ is None else f"memory {shorten(id_, _QUOTED)}"
    return f"“{shorten(label(content), _QUOTED)}”"


def short_id(id_: str) -> str:
    """Shorten an id for typing, if it is random: other ids may share a prefix."""
    return id_[:_SHORT_ID] if _RANDOM_ID.fullmatch(id_) else id_


def listing(items: Sequence[str]) -> str:
    if len(items) > _LISTED:
        items = [*items[: _LISTED - 1], f"{len(items) - _LISTED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(hours: float) -> str:
    """Format a duration, rounded down so that a threshold never reads as met too early."""
    if hours >= _HOURS_AS_DAYS:
        return count(int(hours / 24), "day")
    if hours >= 2:
        return f"{int(hours * 10) / 10:g} hours"
    return count(int(hours * 60), "minute") if hours * 60 >= 1 else "under a minute"


def iso_time(nanoseconds: int) -> str:
    return _datetime(nanoseconds).isoformat(timespec="microseconds")


def local_time(nanoseconds: int) -> str:
    text = f"{_datetime(nanoseconds).astimezone():%Y-%m-%d %H:%M:%S}"
    if (written := _local_times.get()) is not None:
        written[text] = nanoseconds
    return text


@contextlib.contextmanager
def local_times_written() -> Iterator[dict[str, int]]:
    """Collect what `local_time` returns in the block, for `in_local_zone` on another machine."""
    written: dict[str, int] = {}
    token = _local_times.set(written)
    try:
        yield written
    finally:
        _local_times.reset(token)


def in_local_zone(text: str, written: Mapping[str, int]) -> str:
    """Rewrite the times that `local_times_written` collected, in this machine's time zone."""
    return _LOCAL_TIME.sub(
        lambda time: local_time(written[time[0]]) if time[0] in written else time[0], text
    )


def _datetime(nanoseconds: int) -> datetime:
    seconds, rest = divmod(nanoseconds, 1_000_000_000)
    return datetime.fromtimestamp(seconds, timezone.utc).replace(microsecond=rest // 1000)
