"""The settings that govern analysis, from memspan.toml or `[tool.memspan]` in pyproject.toml."""

import math
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from memspan import _settings
from memspan._settings import SettingsError, SettingsFile, known_keys
from memspan_collector import embedding_model
from memspan_collector.errors import MemspanError, cannot
from memspan_collector.history.settings import Policy, Settings, Suppression, Thresholds
from memspan_collector.history.status import Standing
from memspan_collector.validation import check_choice, convert

_STANDINGS = (Standing.LIVE, Standing.DISPUTED, Standing.RETIRED)


def read(path: Path | None, near: Iterable[Path]) -> SettingsFile:
    """Read the settings from `path`, or else from the first file in or above `near`."""
    try:
        return _settings.read(path, near)
    except OSError as error:
        raise cannot(f"read {error.filename}", error) from error
    except SettingsError as error:
        raise MemspanError(str(error)) from error


def load(path: Path | None, near: Iterable[Path], rule_ids: Collection[str]) -> Settings:
    file = read(path, near)
    table = file.table
    try:
        return Settings(
            policy=convert(table.get("policy", Settings.policy), Policy, "policy"),
            viewer_url=convert(table.get("viewer_url", Settings.viewer_url), str, "viewer_url"),
            thresholds=_thresholds(table.get("thresholds", {})),
            status_words=_status_words(table.get("status", {})),
            suppressions=_suppressions(table.get("suppress", []), rule_ids),
            embedding_model=_embedding_model(file),
        )
    except (MemspanError, SettingsError) as error:
        raise MemspanError(f"{file.path}: {error}") from error


def _embedding_model(file: SettingsFile) -> str:
    """Return the model's name. A folder in the settings file is relative to that file."""
    if named := os.environ.get(embedding_model.VARIABLE):
        return os.path.expanduser(named)
    named = convert(
        file.table.get("embedding_model", Settings.embedding_model), str, "embedding_model"
    )
    folder = (file.path or Path()).parent / os.path.expanduser(named)
    return str(folder) if named != embedding_model.OFF and os.path.isdir(folder) else named


def _thresholds(table: Any) -> Thresholds:
    thresholds = convert(table, Thresholds, "thresholds")
    for key in table:
        value = getattr(thresholds, key)
        least = 1 if isinstance(value, int) else 0
        if not least <= value < math.inf:
            raise MemspanError(f"thresholds.{key} must be at least {least}")
    return thresholds


def _status_words(table: Any) -> dict[str, Standing]:
    known_keys(table, _STANDINGS, "status.")
    standings: dict[str, Standing] = {}
    for key, listed in table.items():
        for word in convert(listed, list[str], f"status.{key}"):
            if (first := standings.setdefault(word.strip().lower(), Standing(key))) != key:
                raise MemspanError(f"{word!r} is in both status.{first} and status.{key}")
    return standings


def _suppressions(entries: Any, rule_ids: Collection[str]) -> tuple[Suppression, ...]:
    suppressions = convert(entries, tuple[Suppression, ...], "suppress")
    for number, suppression in enumerate(suppressions):
        check_choice(suppression.rule, rule_ids, f"suppress[{number}].rule")
        if not suppression.reason.strip():
            raise MemspanError(f"suppress[{number}].reason is empty. Say why the rule is hidden.")
    return suppressions
