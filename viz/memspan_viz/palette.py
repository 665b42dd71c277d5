"""One colour and one shape for each status, so that neither has to be read alone."""

from typing import NamedTuple

from memspan_collector.analysis.rules.rule import Severity
from memspan_collector.analysis.status import Standing, Status


class Look(NamedTuple):
    colour: str
    glyph: str


# Mid tones, which hold up on both the light and the dark theme.
GREY = "#808793"
BLUE = "#3b82d9"
SEVERITY_COLOURS = {Severity.ERROR: "#dc4b3e", Severity.WARNING: "#d08a00", Severity.INFO: GREY}
_BY_WORD = {
    "provisional": Look("#8d7fd6", "○"),
    "supported": Look("#2b9fb8", "◐"),
    "canonical": Look("#1fa071", "●"),
    "quarantined": Look("#c75fa4", "⊘"),
    "expired": Look("#b0763a", "▽"),
    "forgotten": Look(GREY, "□"),
}
_BY_STANDING = {
    Standing.LIVE: Look("#1fa071", "◇"),
    Standing.DISPUTED: Look("#d08a00", "▲"),
    Standing.RETIRED: Look("#dc4b3e", "✕"),
    Standing.UNCLASSED: Look(GREY, "◇"),
}


def look(status: Status | None) -> Look:
    if status is None:
        return Look(GREY, "")
    return _BY_WORD.get(status.word) or _BY_STANDING[status.standing]


def tint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
