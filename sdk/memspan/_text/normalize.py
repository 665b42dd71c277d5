"""The one text normaliser: it reduces text to its words, for every comparison of texts.

Case, spacing, punctuation and HTML, JSON or repr escapes stop mattering. Signs that change a
word's meaning are kept: C++ is not C, O+ is not O-, and 3.12 is not 3.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from memspan._text.serialize import valid_text
from memspan._text.substring_index import ReversedIndex, SubstringIndex

# Punctuation becomes one of four marks, which `str.split` treats as white space. The matcher reads
# the marks to tell a text that was cut short from a sentence that goes on.
BREAK, COLON, QUOTE, STOP = "\n", "\x1d", "\x1e", "\x1f"
ELLIPSIS = STOP * 3
# A word that is put between two messages, so that no match spans both.
MESSAGE_END = "\x00"

_WORD = re.compile(r"\S+")
_WORD_END = re.compile(r"\S(?=\s)")
_CHUNK_LENGTH = 512
_LENGTH_BEFORE_ELLIPSIS = 13
_ESCAPE = re.compile(
    r"(?<!\\)\\+(?:u(000[12][0-9a-f]{4}|[0-9a-f]{4})|x([0-9a-f]{2})|([nrtbf]))",
    re.IGNORECASE,
)
# One character of UTF-8, as Python prints bytes.
_ESCAPED_BYTES = re.compile(r"(?<!\\)\\+x[c-f][0-9a-f](?:\\+x[89ab][0-9a-f]){1,3}")
_ENTITY = re.compile(r"&(?:amp;){0,3}(#?\w{1,10};)")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_NON_ASCII_RUN = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]+")
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")

# Where a sign is part of a word. Each pattern starts with its sign, which scans much faster.
_SIGNS = {
    ".": re.compile(r"\.(?=[0-9])(?<=[0-9]\.)"),  # 3.12
    ",": re.compile(r",(?=[0-9])(?<=[0-9],)"),  # 1,000
    "-": re.compile(  # "is -5", O-, AB-
        r"-(?:(?=[0-9])(?<=[a-z] -)|(?![\w+-])(?:(?<=(?<![a-z0-9'])[a-z]-)|(?<=(?<![a-z])ab-)))",
        re.IGNORECASE | re.ASCII,
    ),
    "+": re.compile(r"\+(?:(?<=\w\+)(?!\w)|(?<=\w\+\+))", re.ASCII),  # O+, C++
    "#": re.compile(r"#(?<=\w#)(?![\w#])", re.ASCII),  # C#
    "<": re.compile(r"<(?<=\w <)(?==? )"),  # x < 5
    ">": re.compile(r">(?<=\w >)(?==? )"),
}
# These signs are kept only with `strict_numbers`, because a prompt's bullet or label before a
# memory that starts with a digit can look like "-5" or "3:30".
_STRICT_SIGNS = [
    *_SIGNS.items(),
    ("-", re.compile(r"-(?=[0-9])(?<![\w-]-)", re.ASCII)),  # -5
    (":", re.compile(r":(?=[0-9])(?<=[0-9]:)")),  # 3:30
]
# A sign that is kept is swapped for a control character while the other punctuation is replaced.
_PLACEHOLDERS = {sign: chr(code) for code, sign in enumerate(".,-+#<>:", 1)}
_KEPT_SIGNS = {placeholder: sign for sign, placeholder in _PLACEHOLDERS.items()}
_BETWEEN_LETTER_AND_DIGIT = re.compile(r"(?<=\d)(?=[^\W\d])|(?<=[^\W\d])(?=\d)")

_Replacer = Callable[[re.Match[str]], str]
_Substitute = Callable[[re.Pattern[str], _Replacer, str], str]


def normalize(text: str, *, keep_case: bool = False, strict_numbers: bool = False) -> str:
    """Return the text's words, separated by single spaces.

    With `strict_numbers`, a number also keeps any leading minus and the colon of a time.
    """
    return " ".join(_mark(text, keep_case, strict_numbers).split())


def contains(text: str, phrase: str) -> bool:
    """Return whether the text has the phrase's words, whole and in a row. "5kg" contains "5"."""
    sought, words = (
        _BETWEEN_LETTER_AND_DIGIT.sub(" ", normalize(each, strict_numbers=True))
        for each in (phrase, text)
    )
    if not sought:
        return bool(phrase.strip()) and phrase.strip() in text
    return f" {sought} " in f" {words} "


def is_sign_at(text: str, position: int) -> bool:
    """Return whether a sign here belongs to the word before it, as the ++ of C++ does."""
    sign = text[position : position + 1]
    return sign in ("+", "-", "#") and _SIGNS[sign].match(text, position) is not None


def is_wide(character: str) -> bool:
    """Return whether this is an ideograph, kana, Hangul or emoji, which counts as a short word."""
    return unicodedata.east_asian_width(character) == "W"


def decode(text: str) -> str:
    """Undo escapes, and replace compatibility characters such as full-width letters."""
    text = _unescape(text)
    return text if text.isascii() else unicodedata.normalize("NFKC", valid_text(text))


def _mark(text: str, keep_case: bool = False, strict_numbers: bool = False) -> str:
    """Return the normalised words with the four punctuation marks still between them."""
    if "\\" in text or "&" in text or not text.isascii():
        text = decode(text)
    return _translate(_protect_signs(text if keep_case else _fold_case(text), strict_numbers))


def _unescape(text: str, substitute: _Substitute = re.Pattern.sub) -> str:
    # Both sides of a comparison are unescaped, so a real backslash, as in C:\new, still matches.
    if "\\" in text:
        text = substitute(_ESCAPE, _read_escape, substitute(_ESCAPED_BYTES, _read_bytes, text))
    if "&" in text:
        import html  # slow to import

        text = substitute(_ENTITY, lambda match: html.unescape(f"&{match[1]}"), text)
    return text


def _read_escape(match: re.Match[str]) -> str:
    if code := match[1] or match[2]:
        return chr(int(code, 16))
    return "\n" if match[3] in "nrNR" else " "


def _read_bytes(match: re.Match[str]) -> str:
    try:
        return bytes.fromhex(match[0].replace("\\", "").replace("x", "")).decode()
    except UnicodeDecodeError:
        return match[0]


def _fold_case(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text.casefold())


def _protect_signs(text: str, strict_numbers: bool = False) -> str:
    """Swap each sign that is part of a word for its placeholder. The length does not change."""
    for placeholder in _KEPT_SIGNS:
        if placeholder in text:
            text = text.replace(placeholder, " ")
    for sign, pattern in _STRICT_SIGNS if strict_numbers else _SIGNS.items():
        if sign in text:
            text = pattern.sub(_PLACEHOLDERS[sign], text)
    return text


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
    if category[0] in "LMN":
        unspaced = is_wide(character) or unicodedata.name(character, "").startswith(
            _UNSPACED_SCRIPTS
        )
        return f" {character} " if unspaced else character
    if (category == "Sc" and character != "$") or character in "≤≥≠":
        return f" {character} "
    if category == "So" and is_wide(character):
        return f" {character} "
    return _KEPT_SIGNS.get(character, " ")


class _TranslationTable(dict[int, str]):
    """A `str.translate` table that is filled in as characters are met."""

    def __missing__(self, code: int) -> str:
        self[code] = folded = _fold_character(chr(code))
        return folded


_MARKS = _TranslationTable()
_ASCII = bytes(range(128))
_ASCII_MARKS = bytes.maketrans(_ASCII, _ASCII.decode().translate(_MARKS).encode())
_FEW_CHARACTERS = 16


def _translate(text: str) -> str:
    """Return `text.translate(_MARKS)`, which a single accent would make fifty times slower."""
    encoded = text.encode()
    others = () if text.isascii() else set(encoded.translate(None, _ASCII).decode())
    if len(others) > _FEW_CHARACTERS:
        return text.translate(_MARKS)
    text = encoded.translate(_ASCII_MARKS).decode()
    for character in others:
        if (folded := _MARKS[ord(character)]) != character:
            text = text.replace(character, folded)
    return text


class Offsets:
    """Maps positions in a text's normalised words back to the text.

    This repeats the steps of `normalize` and records their edits, which is much slower.
    """

    def __init__(self, text: str) -> None:
        # For each step, its replacements as (new start, new end, old start, old end).
        self._steps: list[list[tuple[int, int, int, int]]] = []
        text = _unescape(text, self._substitute)
        text = self._replace(text, _unicode_edits(text)).lower()
        text = _protect_signs(text)
        text = self._substitute(_NON_ASCII, lambda match: _MARKS[ord(match[0])], text)
        found = list(_WORD.finditer(text.encode().translate(_ASCII_MARKS).decode()))
        self.words = " ".join(["", *(word[0] for word in found), ""])
        """The same as `NormalizedText.words`."""
        self._spans = [word.span() for word in found]
        self._starts = list(accumulate((len(word[0]) + 1 for word in found), initial=1))

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Return where the text has the whole words that `words[start:end]` touches."""
        first = bisect_right(self._starts, start + (self.words[start] == " ")) - 1
        last = bisect_right(self._starts, end - 1) - 1
        start, end = self._spans[first][0], self._spans[last][1]
        for edits in reversed(self._steps):
            start, end = _source(edits, start)[0], _source(edits, end - 1)[1]
        return start, end

    def _substitute(self, pattern: re.Pattern[str], replacer: _Replacer, text: str) -> str:
        return self._replace(text, ((*m.span(), replacer(m)) for m in pattern.finditer(text)))

    def _replace(self, text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
        pieces, edits, done, growth = [], [], 0, 0
        for start, end, new in replacements:
            pieces += [text[done:start], new]
            edits.append((start + growth, start + growth + len(new), start, end))
            done, growth = end, growth + len(new) - (end - start)
        self._steps.append(edits)
        return "".join(pieces) + text[done:]


def _source(edits: list[tuple[int, int, int, int]], position: int) -> tuple[int, int]:
    """Return the range that the character at this position had before the edits."""
    count = bisect_right(edits, position, key=lambda edit: edit[0])
    _, new_end, start, end = edits[count - 1] if count else (0, 0, 0, 0)
    if position < new_end:
        return start, end
    return position - new_end + end, position - new_end + end + 1


def _unicode_edits(text: str) -> Iterator[tuple[int, int, str]]:
    """Normalise and case-fold each smallest group of characters that do not affect the next."""

    def fold(piece: str) -> str:
        return _fold_case(unicodedata.normalize("NFKC", valid_text(piece)))

    for run in _NON_ASCII_RUN.finditer(text):
        start = run.start()
        for end in range(start + 1, run.end() + 1):
            after = text[end : min(end + 1, run.end())]
            if after and unicodedata.combining(unicodedata.normalize("NFKD", after)[0]):
                continue
            folded = fold(text[start:end])
            if fold(text[start:end] + after) == folded + fold(after):
                yield start, end, folded
                start = end


class NormalizedText:
    """A text's words and the punctuation between them, for the prompt matcher.

    `words` has one space before and after every word, so a plain search finds whole words.
    """

    def __init__(self, marked: str) -> None:
        self._marked = marked = f"{BREAK}{marked}{BREAK}"
        # The text is split into chunks that begin with a gap, so `gap_at` reads only one chunk.
        self._cuts, self._starts, folded = [0], [0], [""]
        while word_end := _WORD_END.search(marked, self._cuts[-1] + _CHUNK_LENGTH):
            folded.append(" ".join(marked[self._cuts[-1] : word_end.end()].split()))
            self._cuts.append(word_end.end())
            self._starts.append(self._starts[-1] + len(folded[-1]) + 1)
        self.words = " ".join([*folded, *marked[self._cuts[-1] :].split(), ""])
        self._cuts.append(len(marked))

    @classmethod
    def of(cls, *texts: str) -> NormalizedText:
        return cls(f"{BREAK}{MESSAGE_END}{BREAK}".join(map(_mark, texts)))

    @cached_property
    def index(self) -> SubstringIndex:
        return SubstringIndex(self.words)

    def gap_at(self, position: int) -> str:
        """Return the punctuation marks that stood where `words` has the space at `position`."""
        number = bisect_right(self._starts, position) - 1
        piece = self._marked[self._cuts[number] : self._cuts[number + 1]]
        before = self.words.count(" ", self._starts[number], position)
        # Splitting off the words before the gap also strips the gap from the rest.
        rest = piece.split(None, before)[before:]
        up_to_gap_end = piece[: len(piece) - len(rest[0])] if rest else piece
        return up_to_gap_end[len(up_to_gap_end.rstrip()) :]

    @cached_property
    def has_ellipsis(self) -> bool:
        return ELLIPSIS in self._marked

    @cached_property
    def before_ellipses(self) -> str:
        """The last few characters of `words` ahead of each ellipsis."""
        endings = [""]
        for stretch in self._marked.split(ELLIPSIS)[:-1]:
            last_words = stretch.rsplit(None, _LENGTH_BEFORE_ELLIPSIS)[-_LENGTH_BEFORE_ELLIPSIS:]
            endings.append(" ".join([endings[-1], *last_words])[-_LENGTH_BEFORE_ELLIPSIS:])
        return "".join(endings)


class ReversedText(NormalizedText):
    """A text back to front, so that code which finds a beginning can also find an ending."""

    def __init__(self, original: NormalizedText) -> None:
        self._marked = original._marked[::-1]
        self.words = original.words[::-1]
        self._original = original

    @cached_property
    def index(self) -> SubstringIndex:
        return ReversedIndex(self.words, self._original.index)

    def gap_at(self, position: int) -> str:
        return self._original.gap_at(len(self.words) - 1 - position)[::-1]
