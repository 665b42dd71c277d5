"""Folds text to its words, so that case, spacing, bullets and escaping stop mattering."""

from __future__ import annotations

import html
import re
import unicodedata
from functools import cached_property

# Punctuation is reduced to four marks, which tell a cut from a sentence that goes on.
BREAK, COLON, QUOTE, STOP = "\n", "\x1d", "\x1e", "\x1f"
# Stands between two messages as a word of its own, so that no match spans both.
MESSAGE_END = "\x00"

_WORD = re.compile(r"\S+")  # all four marks count as white space
_ESCAPE = re.compile(
    r"(?<!\\)\\+(?:u(000[12][0-9a-f]{4}|[0-9a-f]{4})|x([0-9a-f]{2})|([nrtbf]))",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:amp;){0,3}(#?\w{1,10};)")
# A point, comma or minus that is part of a number: 3.12 is not 3, and -5 is not 5.
_IN_NUMBER = re.compile(r"[.,-](?=[0-9])(?:(?<=[0-9][.,])|(?<=[a-z] -))")
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_WITHIN_WORDS = "+#"  # C++ and C# are not C


class _Marks(dict[int, str]):
    """A `str.translate` table, filled in as characters are met."""

    def __missing__(self, code: int) -> str:
        self[code] = folded = _fold_character(chr(code))
        return folded


def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if character in "\n\r\u2028\u2029;|<>" or category in ("Ps", "Pe"):
        return BREAK
    if character in "'\"`" or category in ("Pi", "Pf"):
        return QUOTE
    if character == ":":
        return COLON
    if character in ".!?。।؟":
        return STOP
    if category == "Cf" or character in "\ufe0e\ufe0f\u0307":  # invisible, or the dot of İ
        return ""
    if character == "ı":
        return "i"
    if character in _WITHIN_WORDS:
        return character
    if category[0] in "LMN":
        unspaced = is_wide(character) or unicodedata.name(character, "").startswith(
            _UNSPACED_SCRIPTS
        )
        return f" {character} " if unspaced else character
    if category == "Sc" and character != "$":
        return f" {character} "
    return f" {character} " if category == "So" and is_wide(character) else " "


_MARKS = _Marks()


def is_wide(character: str) -> bool:
    """Ideographs, kana, Hangul and emoji: each says about as much as a short word."""
    return unicodedata.east_asian_width(character) == "W"


def _unescape(match: re.Match[str]) -> str:
    code = match[1] or match[2]
    if code:
        return chr(int(code, 16))
    return "\n" if match[3] in "nrNR" else " "


def _mark(text: str) -> str:
    # Memory and prompt are unescaped alike, so a real backslash, as in C:\new, still matches.
    if "\\" in text:
        text = _ESCAPE.sub(_unescape, text)
    if "&" in text:
        text = _ENTITY.sub(lambda match: html.unescape(f"&{match[1]}"), text)
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return _IN_NUMBER.sub("#", text.lower()).translate(_MARKS)


class Folded:
    """`words` has one space before and after every word, so a plain search finds whole words."""

    def __init__(self, marked: str) -> None:
        self._marked = marked
        self.words = " ".join(["", *marked.split(), ""])

    @classmethod
    def of(cls, *texts: str) -> Folded:
        return cls(f"{BREAK}{MESSAGE_END}{BREAK}".join(map(_mark, texts)))

    @cached_property
    def mirrored(self) -> Folded:
        """Back to front, so that code which finds a beginning also finds an ending."""
        return Folded(self._marked[::-1])

    def gap_at(self, position: int) -> str:
        """The marks that stood where `words` has the space at `position`."""
        return self._gaps[self.words.count(" ", 0, position)]

    @cached_property
    def _gaps(self) -> list[str]:
        return _WORD.split(f"{BREAK}{self._marked}{BREAK}")
