"""The list item that holds a memory's text in a prompt: a line, a JSON value or an XML element."""

import json
import re
from collections.abc import Sequence

Span = tuple[int, int]

# How far from its text an item may begin or end.
_REACH = 4_000
_BULLET = re.compile(r"[ \t]*(?:[-*•–]|\[?(\d{1,4})[.)\]])[ \t]+")
_OPENING_TAG = re.compile(r"<([\w:-]+)[^<>]*>\s*\Z")
_LISTED = re.compile(r"(?:[\[,]\s*|\n[ \t]*|\A)\Z")
_SEPARATOR_AFTER = re.compile(r"\.?(?:[,;| ]\s*)?")
_SEPARATOR_BEFORE = re.compile(r"\s*[,;|]\s*\Z")
_WORD = re.compile(r"\w")


def extent(text: str, start: int, end: int, others: Sequence[Span]) -> Span:
    """What goes when the memory does. It never reaches into one of `others`."""

    def is_free(span: Span) -> bool:
        return not any(span[0] < other[1] and other[0] < span[1] for other in others)

    start, end = next(filter(is_free, _containers(text, start, end)), (start, end))
    line_start, line_end = _line(text, start, end)
    beside = text[line_start:start] + text[end:line_end]
    is_alone = not _WORD.search(beside) and not set("[]{}") & set(beside)
    if is_free((line_start, line_end)) and (is_alone or _BULLET.match(text, line_start, start)):
        return (line_start - 1, line_end) if line_start else (0, min(line_end + 1, len(text)))
    after = _SEPARATOR_AFTER.match(text, end, line_end)
    assert after is not None
    if not after[0].strip(". ") and (before := _behind(_SEPARATOR_BEFORE, text, start)):
        widened = (start - len(before[0]), end)
    else:
        widened = (start, after.end())
    return widened if is_free(widened) else (start, end)


def continuation(text: str, start: int, end: int, added: Sequence[str]) -> tuple[int, str]:
    """Where, and as what, more memories go on from the last one."""
    line_start, line_end = _line(text, start, end)
    if bullet := _BULLET.match(text, line_start, start):
        marks = [
            bullet[0].replace(bullet[1], str(int(bullet[1]) + n), 1) if bullet[1] else bullet[0]
            for n in range(1, len(added) + 1)
        ]
        return line_end, "".join(f"\n{mark}{new}" for mark, new in zip(marks, added, strict=True))
    if tag := _element(text, start, end):
        name, (_, after) = tag
        return after, "".join(f"\n<{name}>{new}</{name}>" for new in added)
    if containers := _containers(text, start, end):
        first, after = containers[0]
        field = re.search(r"""(["']\w+["']:\s*)["']\Z""", text[first:start])
        quoted = (json.dumps(new, ensure_ascii=False) for new in added)
        return after, "".join(f", {{{field[1]}{q}}}" if field else f", {q}" for q in quoted)
    if _WORD.search(text, end, line_end):  # the sentence goes on
        return end, "".join(f"; {new}" for new in added)
    return line_end, "".join(f"\n{new}" for new in added)


def _line(text: str, start: int, end: int) -> Span:
    line_end = text.find("\n", end)
    return text.rfind("\n", 0, start) + 1, len(text) if line_end < 0 else line_end


def _containers(text: str, start: int, end: int) -> list[Span]:
    """Those that could be taken out of their list whole, the best first."""
    if tag := _element(text, start, end):
        return [tag[1]]
    quote = text[start - 1 : start]
    closing = re.compile(rf"[.!?]?{quote}").match(text, end) if quote in ("'", '"') else None
    if closing is None:
        return []
    spans = [(start - 1, closing.end())]
    while braces := _braces_around(text, *spans[-1]):
        spans.append(braces)
    return [span for span in spans if _behind(_LISTED, text, span[0])]


def _element(text: str, start: int, end: int) -> tuple[str, Span] | None:
    opening = _behind(_OPENING_TAG, text, start)
    closing = opening and re.compile(rf"[.!?]?\s*</{opening[1]}>").match(text, end)
    return (opening[1], (opening.start(), closing.end())) if opening and closing else None


def _braces_around(text: str, start: int, end: int) -> Span | None:
    first = _unmatched(text, range(start - 1, max(start - _REACH, -1), -1), "{", "}")
    last = _unmatched(text, range(end, min(end + _REACH, len(text))), "}", "{")
    return None if first is None or last is None else (first, last + 1)


def _unmatched(text: str, positions: range, wanted: str, opposite: str) -> int | None:
    depth = 0
    for position in positions:
        depth += (text[position] == opposite) - (text[position] == wanted)
        if depth < 0:
            return position
    return None


def _behind(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str] | None:
    return pattern.search(text, max(position - _REACH // 10, 0), position)
