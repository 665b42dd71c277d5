"""Reads and writes the small JSON files that hold branches, tests and baselines."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memspan_collector import atomic_write
from memspan_collector.errors import MemspanError, cannot
from memspan_collector.validation import convert

_MAX_MIB = 16


@contextlib.contextmanager
def reading(path: Path, format_: str, version: int) -> Iterator[dict[str, Any]]:
    """Yield the file's keys other than its format and version. Errors get the file's name."""
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_MIB * 2**20 + 1)
        if len(raw) > _MAX_MIB * 2**20:
            raise MemspanError(f"It is larger than {_MAX_MIB} MiB. Remove some of its contents.")
        document = convert(parse(raw), dict[str, Any])
        if document.pop("format", None) != format_:
            raise MemspanError(f'It does not have "format": "{format_}". Name a file that does.')
        if (found := convert(document.pop("version", None), int, "version")) != version:
            upgrade = " Upgrade memspan." * (found > version)
            raise MemspanError(f"It has version {found}; this memspan reads {version}.{upgrade}")
        yield document
    except OSError as error:
        raise cannot(f"read {path}", error) from error
    except MemspanError as error:
        raise MemspanError(f"{path}: {error}") from error


def parse(raw: bytes | str) -> Any:
    try:
        return json.loads(raw, object_pairs_hook=_without_repeats)
    except UnicodeError:
        raise MemspanError("It is not UTF-8 text; save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise MemspanError(f"It is not valid JSON: {error}.") from None


def encode(format_: str, version: int, fields: dict[str, Any]) -> bytes:
    document = {"format": format_, "version": version, **fields}
    encoded = (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode("utf-8", "replace")
    if len(encoded) > _MAX_MIB * 2**20:
        raise MemspanError(f"The file would be larger than {_MAX_MIB} MiB. Choose a smaller turn.")
    return encoded


def write(path: Path, content: bytes) -> None:
    """Write the file atomically, creating its folder if needed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot(f"write {path}", error) from error
    with atomic_write.replacing(path) as file:
        file.write(content)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key: the last would win silently, and a check could go unrun."""
    if len(fields := dict(pairs)) < len(pairs):
        name, _ = Counter(name for name, _ in pairs).most_common(1)[0]
        raise MemspanError(f"One object has the field {name!r} twice. Remove one.")
    return fields
