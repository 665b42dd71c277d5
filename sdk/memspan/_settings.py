"""Finds and reads the settings file, for the SDK and the collector alike.

The keys that affect recording are checked here. The collector checks the values of the others.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memspan._signals import reraise_signal

FILE_VARIABLE = "MEMSPAN_CONFIG"

_MAX_BYTES = 1024 * 1024
_KEYS = (
    "policy",
    "viewer_url",
    "thresholds",
    "status",
    "suppress",
    "embedding_model",
    "memory_tools",
    "mappings",
)
_TOOL_KEYS = ("save", "search", "forget", "exclude")
_KINDS = {str: "text", list: "a list", dict: "a table", int: "a whole number", float: "a number"}


class SettingsError(ValueError):
    """A mistake in the settings file. The message names it."""


class SettingsFile(NamedTuple):
    path: Path | None = None
    table: Mapping[str, Any] = {}

    @property
    def memory_tools(self) -> Mapping[str, list[str]]:
        """Patterns of tool names, under `save`, `search`, `forget` and `exclude`."""
        return dict(self.table.get("memory_tools", {}))

    @property
    def mappings(self) -> list[str]:
        return list(self.table.get("mappings", []))


def read(path: Path | None, near: Iterable[Path]) -> SettingsFile:
    """Read `path`, or `$MEMSPAN_CONFIG`, or the first file in or above a folder of `near`."""
    if path is None and (named := os.environ.get(FILE_VARIABLE)):
        path = Path(named)
    folders = (folder for start in near for folder in (start, *start.parents))
    found = (folder / name for folder in folders for name in ("memspan.toml", "pyproject.toml"))
    for file in [path] if path else filter(os.path.isfile, found):
        try:
            table = _table_in(file)
            if table is not None:
                _check(table)
                return SettingsFile(file.absolute(), table)
            if path:
                raise SettingsError("it has no [tool.memspan] table")
        except (ValueError, RecursionError) as error:
            reraise_signal(error)
            raise SettingsError(f"{file}: {error}") from error
    return SettingsFile()


def _table_in(file: Path) -> Any:
    with file.open("rb") as opened:
        raw = opened.read(_MAX_BYTES + 1)
    if len(raw) > _MAX_BYTES:
        raise SettingsError("it is larger than 1 MiB")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeError:
        raise SettingsError("it is not UTF-8 text; save it as UTF-8") from None
    is_pyproject = file.name == "pyproject.toml"
    if is_pyproject and "memspan" not in text:  # so that other tools' mistakes go unreported
        return None
    # Imported here, so that a program with no settings starts sooner.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    document = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    if is_pyproject or document.keys() == {"tool"}:
        return typed(document.get("tool", {}), dict, "tool").get("memspan")
    return document


def _check(table: Any) -> None:
    known_keys(table, _KEYS, "")
    for mapping in typed(table.get("mappings", []), list, "mappings"):
        split_mapping(typed(mapping, str, "each of mappings"))
    tools = table.get("memory_tools", {})
    known_keys(tools, _TOOL_KEYS, "memory_tools.")
    listed_in: dict[str, str] = {}
    for key in tools:
        for name in typed(tools[key], list, f"memory_tools.{key}"):
            first = listed_in.setdefault(typed(name, str, f"each of memory_tools.{key}"), key)
            if first != key:
                raise SettingsError(
                    f"{name!r} is in both memory_tools.{first} and memory_tools.{key}"
                )


def split_mapping(reference: str) -> tuple[str, str]:
    """Return the module and the name of `MODULE:NAME`."""
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise SettingsError(
            f"a mapping is named as MODULE:NAME, such as my_mapping:ADAPTER, not {reference!r}"
        )
    return module, name


def known_keys(table: Any, keys: Collection[str], prefix: str) -> None:
    for key in typed(table, dict, prefix.rstrip(".") or "tool.memspan"):
        if key not in keys:
            raise SettingsError(f"unknown key {prefix}{key}. {hint(key, keys)}")


def typed(value: Any, kind: type, key: str) -> Any:
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise SettingsError(f"{key} must be {_KINDS[kind]}, not {value!r}")
    return value


def hint(given: str, choices: Collection[str]) -> str:
    """Return a suggestion for a word that is not among the choices."""
    import difflib  # slow to import

    names = list(map(str, choices))
    close = difflib.get_close_matches(given[:100].lower(), names, n=1)
    return f"Did you mean {close[0]}?" if close else f"The choices are {', '.join(names)}."
