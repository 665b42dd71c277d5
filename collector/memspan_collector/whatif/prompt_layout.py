"""Finds where memories sit in a captured prompt, and rewrites the prompt with other memories.

A memory is removed or added as a whole list item: a line, a JSON value or an XML element.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from memspan.conventions import Presence
from memspan_collector.history import claims
from memspan_collector.history.facts import Fact
from memspan_collector.history.scene import Scene
from memspan_collector.history.tool_use import RESULT_ROLES
from memspan_collector.model import Message, Operation
from memspan_collector.queries import highlights

_HIDDEN = "\0"
_DIALOGUE = ("user", "assistant")
_TRANSCRIPT_SPEAKER = re.compile(
    r"(?:\[[^\]\n]{0,40}\] ?)?(?:human|user|ai|assistant):", re.IGNORECASE
)
_ELLIPSIS = re.compile(r" ?(?:\.{3}|…)")
_Range = tuple[int, int]

# How far from a memory's text its list item may begin or end.
_MAX_ITEM_DISTANCE = 4_000
_BULLET = re.compile(r"[ \t]*(?:[-*•–]|\[?(\d{1,4})[.)\]])[ \t]+")
_OPENING_TAG = re.compile(r"<([\w:-]+)[^<>]*>\s*\Z")
_LISTED = re.compile(r"(?:[\[,]\s*|\n[ \t]*|\A)\Z")
_SEPARATOR_AFTER = re.compile(r"\.?(?:[,;| ]\s*)?")
_SEPARATOR_BEFORE = re.compile(r"\s*[,;|]\s*\Z")
_WORD = re.compile(r"\w")


class TextRange(NamedTuple):
    message: int
    start: int
    end: int


class PromptLayout:
    def __init__(self, scene: Scene, prompt: Operation) -> None:
        self.prompt = prompt
        self.messages = prompt.messages or []
        self.places: dict[str, list[TextRange]] = {}
        """The ranges of each memory by its id, in order. A memory that was not found has none."""
        self._question = _last_copy(scene.question, self.messages)
        hidden = _hide(self.messages, self._question)
        marked = highlights.call(scene, replace(prompt, messages=hidden)).messages or []
        for index, message in enumerate(marked):
            for start, end, fact, partial in message.marks:
                dots = _ELLIPSIS.match(message.text, end) if partial else None
                place = TextRange(index, start, dots.end() if dots else end)
                self.places.setdefault(fact.id, []).append(place)
        absent = {m.id for m in prompt.mentions if m.presence is Presence.ABSENT}
        # Longer memories go first, so that their words are not taken for a shorter memory.
        for fact in sorted(scene.facts, key=lambda fact: -len(claims.plain(fact.content))):
            if fact.id in self.places or not (fact.loaded is False or fact.id in absent):
                self._find_copies(fact)

    def rewritten(
        self, removed: Collection[str], replaced: Mapping[str, str], added: Sequence[str]
    ) -> list[Message]:
        """Return the edited prompt. `replaced` maps a memory's id to the text to put there."""
        new_texts: dict[TextRange, str] = {}
        cuts = {place for id_ in removed for place in self.places.get(id_, ())}
        for id_, text in replaced.items():
            first, *others = self.places[id_]
            new_texts[first] = self._escaped(text, first)
            cuts.update(others)
        if added and self.places:
            last = max(self._all_places())
            if last in cuts:  # the list goes on from here, so this item is filled and not removed
                cuts.remove(last)
                new_texts[last], added = self._escaped(added[0], last), added[1:]
            at, more = _continue_list(self.messages[last.message].text, *last[1:], added)
            new_texts[TextRange(last.message, at, at)] = more
        texts = self._spliced(new_texts, cuts)
        messages = [
            Message(message.role, text)
            for message, text in zip(self.messages, texts, strict=True)
            if text.strip() or text == message.text or message.role in RESULT_ROLES
        ]
        return _with_a_list(messages, added) if added and not self.places else messages

    def _all_places(self) -> list[TextRange]:
        return [place for places in self.places.values() for place in places]

    def _spliced(
        self, new_texts: Mapping[TextRange, str], cuts: Collection[TextRange]
    ) -> list[str]:
        texts = [message.text for message in self.messages]
        remaining = {*self._question, *self._all_places()}
        # Edit from the end, so that earlier ranges stay valid.
        for place in sorted((*new_texts, *cuts), reverse=True):
            text, (index, start, end) = texts[place.message], place
            if place in cuts:
                remaining.remove(place)
                others = [other[1:] for other in remaining if other.message == index]
                start, end = _range_to_remove(text, start, end, others)
            texts[index] = text[:start] + new_texts.get(place, "") + text[end:]
            remaining = {
                _shifted(other, place, len(texts[index]) - len(text)) for other in remaining
            }
        return texts

    def _escaped(self, new: str, place: TextRange) -> str:
        text = self.messages[place.message].text
        is_in_json = text.endswith('"', 0, place.start) and text.startswith(('"', '."'), place.end)
        return json.dumps(new, ensure_ascii=False)[1:-1] if is_in_json else new

    def _find_copies(self, fact: Fact) -> None:
        """Find further copies of a memory, or the only copy of one too short for the matcher."""
        if not (wanted := claims.plain(fact.content).strip()):
            return
        known = self.places.get(fact.id, [])
        edge = ("", "") if claims.is_unspaced(wanted) else (r"(?<!\w)", r"(?!\w)")
        pattern = re.compile(re.escape(wanted).join(edge))
        home_messages = {place.message for place in known or self._question}
        copies = [
            TextRange(index, *found.span())
            for index, (role, text) in enumerate(self.messages)
            if (role not in _DIALOGUE or index in home_messages) and wanted in text
            for found in pattern.finditer(text)
        ]
        taken = [*self._question, *self._all_places()]
        copies = [copy for copy in copies if not any(_overlap(copy, other) for other in taken)]
        outside_transcript = [
            place for place in (*known, *copies) if not self._is_in_transcript(place)
        ]
        if known and (len(wanted.split()) > 1 or claims.is_unspaced(wanted)):
            self.places[fact.id] = sorted(outside_transcript or known)
        elif not known and len(outside_transcript) == 1:
            self.places[fact.id] = outside_transcript

    def _is_in_transcript(self, place: TextRange) -> bool:
        """Return whether the range is in a transcript line, and so is chat history."""
        text = self.messages[place.message].text
        return bool(
            _TRANSCRIPT_SPEAKER.match(text, text.rfind("\n", 0, place.start) + 1, place.start)
        )


def _last_copy(question: str | None, messages: Sequence[Message]) -> list[TextRange]:
    if question := (question or "").strip():
        for index, (role, text) in reversed(list(enumerate(messages))):
            if role == "user" and (start := text.rfind(question)) >= 0:
                return [TextRange(index, start, start + len(question))]
    return []


def _hide(messages: Sequence[Message], places: Iterable[TextRange]) -> list[Message]:
    hidden = list(messages)
    for index, start, end in places:
        role, text = hidden[index]
        hidden[index] = Message(role, text[:start] + _HIDDEN * (end - start) + text[end:])
    return hidden


def _overlap(one: TextRange, other: TextRange) -> bool:
    return one.message == other.message and one.start < other.end and other.start < one.end


def _shifted(place: TextRange, splice: TextRange, growth: int) -> TextRange:
    if place.message != splice.message or place.start < splice.start:
        return place
    return TextRange(place.message, place.start + growth * (place != splice), place.end + growth)


def _with_a_list(messages: list[Message], added: Sequence[str]) -> list[Message]:
    """Add the memories as a bulleted list, for a prompt that has no list to continue."""
    listed = "\n".join(f"- {text}" for text in added)
    if messages and messages[0].role in ("system", "developer"):
        return [Message(messages[0].role, f"{messages[0].text.rstrip()}\n{listed}"), *messages[1:]]
    return [Message("system", listed), *messages]


def _range_to_remove(text: str, start: int, end: int, others: Sequence[_Range]) -> _Range:
    """Return the range of the list item that holds a memory, without touching any of `others`."""

    def is_free(span: _Range) -> bool:
        return not any(span[0] < other[1] and other[0] < span[1] for other in others)

    start, end = next(filter(is_free, _containers(text, start, end)), (start, end))
    line_start, line_end = _line(text, start, end)
    beside = text[line_start:start] + text[end:line_end]
    is_alone = not _WORD.search(beside) and not set("[]{}") & set(beside)
    if is_free((line_start, line_end)) and (is_alone or _BULLET.match(text, line_start, start)):
        return (line_start - 1, line_end) if line_start else (0, min(line_end + 1, len(text)))
    after = _SEPARATOR_AFTER.match(text, end, line_end)
    assert after is not None
    if not after[0].strip(". ") and (before := _match_before(_SEPARATOR_BEFORE, text, start)):
        widened = (start - len(before[0]), end)
    else:
        widened = (start, after.end())
    return widened if is_free(widened) else (start, end)


def _continue_list(text: str, start: int, end: int, added: Sequence[str]) -> tuple[int, str]:
    """Return the position and the text that add memories to the list after this item."""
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


def _line(text: str, start: int, end: int) -> _Range:
    line_end = text.find("\n", end)
    return text.rfind("\n", 0, start) + 1, len(text) if line_end < 0 else line_end


def _containers(text: str, start: int, end: int) -> list[_Range]:
    """Return the XML elements or JSON values around the text that are list items, best first."""
    if tag := _element(text, start, end):
        return [tag[1]]
    quote = text[start - 1 : start]
    closing = re.compile(rf"[.!?]?{quote}").match(text, end) if quote in ("'", '"') else None
    if closing is None:
        return []
    spans = [(start - 1, closing.end())]
    while braces := _braces_around(text, *spans[-1]):
        spans.append(braces)
    return [span for span in spans if _match_before(_LISTED, text, span[0])]


def _element(text: str, start: int, end: int) -> tuple[str, _Range] | None:
    opening = _match_before(_OPENING_TAG, text, start)
    closing = opening and re.compile(rf"[.!?]?\s*</{opening[1]}>").match(text, end)
    return (opening[1], (opening.start(), closing.end())) if opening and closing else None


def _braces_around(text: str, start: int, end: int) -> _Range | None:
    first = _unmatched(text, range(start - 1, max(start - _MAX_ITEM_DISTANCE, -1), -1), "{", "}")
    last = _unmatched(text, range(end, min(end + _MAX_ITEM_DISTANCE, len(text))), "}", "{")
    return None if first is None or last is None else (first, last + 1)


def _unmatched(text: str, positions: range, wanted: str, opposite: str) -> int | None:
    depth = 0
    for position in positions:
        depth += (text[position] == opposite) - (text[position] == wanted)
        if depth < 0:
            return position
    return None


def _match_before(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str] | None:
    return pattern.search(text, max(position - _MAX_ITEM_DISTANCE // 10, 0), position)
