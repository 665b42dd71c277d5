"""Reads settings from memspan.toml, or from `[tool.memspan]` in pyproject.toml."""

import codecs
import dataclasses
import math
import os
import sys
import typing
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from memspan_collector import prose
from memspan_collector.analysis.settings import Policy, Settings, Suppression, Thresholds
from memspan_collector.analysis.status import Standing
from memspan_collector.errors import MemspanError, cannot

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_BYTES = 1024 * 1024
_KEYS = ("policy", "viewer_url", "thresholds", "status", "suppress")
_STANDINGS = (Standing.LIVE, Standing.DISPUTED, Standing.RETIRED)
_KINDS = {str: "text", list: "a list", dict: "a table", int: "a whole number", float: "a number"}


class _Invalid(Exception):
    pass


def load(path: Path | None, near: Iterable[Path], rule_ids: Collection[str]) -> Settings:
    """From `path`, or else from the first file found in or above one of the folders `near`."""
    folders = (folder for start in near for folder in (start, *start.parents))
    found = (folder / name for folder in folders for name in ("memspan.toml", "pyproject.toml"))
    for file in [path] if path else filter(os.path.isfile, found):
        try:
            table = _table_in(file)
            if table is not None:
                return _settings(table, rule_ids)
            if path:
                raise _Invalid("it has no [tool.memspan] table")
        except OSError as error:
            raise cannot(f"read {file}", error) from error
        except (_Invalid, ValueError, RecursionError) as error:
            raise MemspanError(f"{file}: {error}") from error
    return Settings()


def _table_in(file: Path) -> Any:
    with file.open("rb") as opened:
        raw = opened.read(_MAX_BYTES + 1)
    if len(raw) > _MAX_BYTES:
        raise _Invalid("it is larger than 1 MiB")
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeError:
        raise _Invalid("it is not UTF-8 text; save it as UTF-8") from None
    is_pyproject = file.name == "pyproject.toml"
    if is_pyproject and "memspan" not in text:  # someone else's mistakes are not ours to report
        return None
    document = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    if is_pyproject or document.keys() == {"tool"}:
        return _typed(document.get("tool", {}), dict, "tool").get("memspan")
    return document


def _settings(table: Any, rule_ids: Collection[str]) -> Settings:
    _known_keys(table, _KEYS, "")
    suppressions = _typed(table.get("suppress", []), list, "suppress")
    return Settings(
        policy=Policy(_one_of(table.get("policy", Settings.policy), list(Policy), "policy")),
        viewer_url=_typed(table.get("viewer_url", Settings.viewer_url), str, "viewer_url"),
        thresholds=_thresholds(table.get("thresholds", {})),
        status_words=_status_words(table.get("status", {})),
        suppressions=tuple(_suppression(entry, rule_ids) for entry in suppressions),
    )


def _thresholds(table: Any) -> Thresholds:
    kinds = typing.get_type_hints(Thresholds)
    _known_keys(table, kinds, "thresholds.")
    for key, value in table.items():
        least = 1 if kinds[key] is int else 0
        if not least <= _typed(value, kinds[key], f"thresholds.{key}") < math.inf:
            raise _Invalid(f"thresholds.{key} must be at least {least}")
    return Thresholds(**table)


def _status_words(table: Any) -> dict[str, Standing]:
    _known_keys(table, _STANDINGS, "status.")
    standings: dict[str, Standing] = {}
    for key, listed in table.items():
        for spelled in _typed(listed, list, f"status.{key}"):
            word = _typed(spelled, str, f"each of status.{key}").strip().lower()
            if standings.setdefault(word, Standing(key)) != key:
                raise _Invalid(f"{spelled!r} is in both status.{standings[word]} and status.{key}")
    return standings


def _suppression(table: Any, rule_ids: Collection[str]) -> Suppression:
    _known_keys(table, [field.name for field in dataclasses.fields(Suppression)], "suppress.")
    for key, value in table.items():
        _typed(value, str, f"suppress.{key}")
    for key in ("rule", "reason"):
        if not table.get(key, "").strip():
            raise _Invalid(f"every [[suppress]] needs a {key}")
    _one_of(table["rule"], rule_ids, "suppress.rule")
    return Suppression(**table)


def _known_keys(table: Any, keys: Collection[str], prefix: str) -> None:
    for key in _typed(table, dict, prefix.rstrip(".") or "tool.memspan"):
        if key not in keys:
            raise _Invalid(f"unknown key {prefix}{key}. {prose.hint(key, keys)}")


def _one_of(value: Any, choices: Collection[str], key: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise _Invalid(f"{key} cannot be {value!r}. {prose.hint(str(value), choices)}")
    return value


def _typed(value: Any, kind: type, key: str) -> Any:
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise _Invalid(f"{key} must be {_KINDS[kind]}, not {value!r}")
    return value
