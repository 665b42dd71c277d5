"""Anthropic's memory tool, in which each file is one memory."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from memspan import conventions as names
from memspan.conventions import Kind, Role
from memspan.integrations.memory.tools import results
from memspan.integrations.memory.tools.facts import ToolFact
from memspan.integrations.memory.tools.names import words
from memspan.integrations.memory.tools.tool_use import ToolUse

_COMMANDS = ("view", "create", "str_replace", "insert", "delete", "rename")
_NUMBERED_LINE = re.compile(r" *(\d+)(?:\t|[:→|] ?|$)(.*)", re.DOTALL)
_LISTING = re.compile(r"Here(?:'re| are) the files|Directory\b|Contents of directory", re.I)
_REFUSAL = re.compile(r"No replacement was performed|Invalid `|(?:The path|File) \S+ (?:does|alr)")


def recognises(name: str, arguments: Mapping[str, Any]) -> bool:
    path = arguments.get("path", arguments.get("old_path"))
    if arguments.get("command") not in _COMMANDS or not isinstance(path, str):
        return False
    return "memory" in words(name) or f"{path}/".startswith("/memories/")


def record(use: ToolUse) -> None:
    arguments = use.arguments
    command, path = arguments["command"], arguments.get("path") or arguments.get("old_path", "")
    id_ = _file_id(use, path)
    if isinstance(use.result, str) and _REFUSAL.match(use.result):
        use.error = use.error or use.result
    if command == "view":
        _view(use, path, id_)
    elif command == "create":
        _write(use, Kind.STORE, id_, str(arguments.get("file_text", "")))
    elif command == "delete":
        _delete(use, id_)
    elif command == "rename":
        _rename(use, id_, _file_id(use, str(arguments.get("new_path", ""))))
    else:
        _edit(use, id_)


def _file_id(use: ToolUse, path: str) -> str:
    return use.memory_id(posixpath.normpath(f"/{path}").strip("/"))


def _view(use: ToolUse, path: str, id_: str) -> None:
    if use.error and results.says_nothing_found(use.error):
        use.error = None  # looking for a file that is not there yet is an empty search
        shown = None
    else:
        shown = None if use.error else _file_text(use.result_text, path)
    with use.start_span(Kind.RETRIEVE) as span:
        span.set_text(names.QUERY, path)
        if shown is None:
            return
        lines = use.arguments.get("view_range")
        if lines and lines != [1, -1] and _cached(use, id_) != shown:
            # A range of lines gets its own id, so that it is not taken for a new version.
            id_ = f"{id_}#{ToolFact(shown).fingerprint()}"
        else:
            _cache(use, id_, shown)
        span.describe(Role.HIT, use.to_record(id_, shown), rank=1)


def _file_text(shown: str, path: str) -> str | None:
    """Return a file's text without heading and line numbers, or None for a directory listing."""
    lines = shown.rstrip("\n").split("\n")
    if _LISTING.match(shown) or path.endswith("/") or path.strip("/") in ("memories", "", "."):
        return None
    if path in lines[0] and lines[0].endswith(":"):
        lines = lines[1:]
    numbered = [found for line in lines if (found := _NUMBERED_LINE.fullmatch(line))]
    if len(numbered) == len(lines):
        lines = [found[2] for found in numbered]
    elif not posixpath.splitext(path)[1] and all(_is_file_name(line) for line in lines):
        return None
    return "\n".join(lines).rstrip() or None


def _is_file_name(line: str) -> bool:
    return bool(re.fullmatch(r"(?:[-*] |\S+\t)?\S+(?:\.\w{1,5}|/)", line.strip()))


def _write(use: ToolUse, kind: Kind, id_: str, text: str) -> None:
    # Implementations differ in whether a file ends with a line break.
    with use.start_span(kind) as span:
        span.describe(Role.WRITTEN, use.to_record(id_, text.rstrip()))
    if not use.error:
        _cache(use, id_, text.rstrip())


def _edit(use: ToolUse, id_: str) -> None:
    arguments, before = use.arguments, _cached(use, id_)
    new = str(arguments.get("new_str", arguments.get("insert_text", "")))
    old, line = str(arguments.get("old_str", "")), arguments.get("insert_line")
    if use.error:
        _write(use, Kind.UPDATE, id_, new)
    elif before is not None and old and old in f"{before}\n":
        _write(use, Kind.UPDATE, id_, f"{before}\n".replace(old, new, 1))
    elif before is not None and isinstance(line, int):
        lines = before.split("\n") if before else []
        lines.insert(line, new.rstrip("\n"))
        _write(use, Kind.UPDATE, id_, "\n".join(lines))
    else:
        use.caches.files.pop(id_)
        with use.start_span(Kind.UPDATE) as span:
            span.describe(Role.WRITTEN, use.to_record(id_, None))
            if new.strip():  # the rest of the file is unknown, so the new part gets its own id
                part = use.to_record(f"{id_}#{ToolFact(new).fingerprint()}", new.rstrip())
                span.describe(Role.WRITTEN, part)


def _delete(use: ToolUse, id_: str) -> None:
    inside = _files_under(use, id_)
    is_folder = bool(inside) or (_cached(use, id_) is None and not posixpath.splitext(id_)[1])
    use.record_forget(inside or None if is_folder else [id_])
    for deleted in [] if use.error else [id_, *inside]:
        use.caches.files.pop(deleted)


def _rename(use: ToolUse, source: str, target: str) -> None:
    for old in _files_under(use, source) or [source]:
        new, text = target + old[len(source) :], _cached(use, old)
        with use.start_span(Kind.SUPERSEDE) as span:
            span.mention(Role.SUBJECT, old)
            span.describe(Role.WRITTEN, use.to_record(new, text))
            span.set_text(names.REASON, "renamed")
        if text is not None and not use.error:
            use.caches.files.pop(old)
            _cache(use, new, text)


def _files_under(use: ToolUse, folder: str) -> list[str]:
    return [id_ for id_, _ in use.caches.files.values() if id_.startswith(f"{folder}/")]


def _cached(use: ToolUse, id_: str) -> str | None:
    entry = use.caches.files.get(id_)
    return None if entry is None else entry[1]


def _cache(use: ToolUse, id_: str, text: str) -> None:
    use.caches.files.put(id_, (id_, text), weight=len(id_) + len(text))
