"""An inferred origin, and the label that carries it in a mention."""

from __future__ import annotations

from typing import NamedTuple

from memspan.conventions import Word

_PREFIX = "inferred:"


class Basis(Word):
    """The part of a turn in which a written fact was found."""

    USER = "user"
    CONFIRMED = "confirmed"
    """The assistant or a page said it first, and then the user agreed or said it too."""
    TOOL = "tool"
    EXTERNAL = "external"
    """The result of a tool that reads the web or mail."""
    REPLY = "reply"
    GUESS = "guess"
    SUGGESTION = "suggestion"
    SELF = "self"
    """What the assistant said about itself."""


_ORIGINS_AND_PLACES = {
    Basis.USER: ("user", "the user's message"),
    Basis.CONFIRMED: ("user", "the user's confirmation"),
    Basis.TOOL: ("tool", "a tool's result"),
    Basis.EXTERNAL: ("external", "web or mail content in a tool's result"),
    Basis.REPLY: ("model", "the assistant's own words"),
    Basis.GUESS: ("model", "a guess by the assistant"),
    Basis.SUGGESTION: ("model", "a suggestion by the assistant"),
    Basis.SELF: ("model", "what the assistant said about itself"),
}


class Inference(NamedTuple):
    basis: Basis
    tool: str | None = None

    @property
    def origin(self) -> str:
        return _ORIGINS_AND_PLACES[self.basis][0]

    @property
    def place(self) -> str:
        """Where the fact was found, as a phrase for a message."""
        return _ORIGINS_AND_PLACES[self.basis][1] + (f" ({self.tool})" if self.tool else "")

    @property
    def label(self) -> str:
        """The value for `Mention.origin`, where it outlives a turn that is pruned or left out."""
        return _PREFIX + ":".join(filter(None, self))


def from_label(label: str | None) -> Inference | None:
    """Return the inference in a mention's origin, or None if the origin is a reported one."""
    if label is None or not label.startswith(_PREFIX):
        return None
    basis, _, tool = label.removeprefix(_PREFIX).partition(":")
    return Inference(Basis(basis), tool or None) if basis in _ORIGINS_AND_PLACES else None
