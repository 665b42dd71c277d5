"""Finds the facts that an add lost, from the model calls that its provider made during the add.

Providers swallow these failures and return an empty result, exactly as they do for small talk.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from memspan._core.model_request import Reply, Request
from memspan._text import extraction
from memspan._text.normalize import normalize

# Two requests that begin with this many equal characters are attempts at the same step.
_STEP_LENGTH = 200


class ExtractionFailed(Exception):
    """The request to the model failed. Each of these classes names an `error.type`."""


class ExtractionCutOff(Exception):
    """The model ran out of tokens."""


class ExtractionUnparseable(Exception):
    """The model was asked for JSON, and gave something else."""


class ExtractedNotStored(Exception):
    """The model listed facts that the provider did not write."""


class Loss(NamedTuple):
    error: Exception
    facts: Sequence[str] = ()


@dataclass(eq=False)
class ProviderModelCall:
    """A model call that a memory provider makes for its own work. It gets no span."""

    request: Request
    reply: Reply = field(default_factory=Reply)
    error: BaseException | str | None = None
    finished: bool = False

    def finish(self, error: BaseException | str | None = None) -> None:
        if not self.finished:
            self.finished, self.error = True, error or self.reply.error

    def prompt(self) -> str:
        read = self.request.read_item
        return "\n".join(message.text for item in self.request.items for message in read(item))


def find_loss(
    calls: Sequence[ProviderModelCall], given: str, written: int, texts: Iterable[str]
) -> Loss | None:
    """Return what an add of the text `given` lost. It wrote `written` memories, with `texts`."""
    if not (finished := [call for call in calls if call.finished]):
        return None
    if not written:
        last_attempts = {call.prompt()[:_STEP_LENGTH]: call for call in finished}
        if error := next(filter(None, map(_fault, last_attempts.values())), None):
            return Loss(error)
    last = finished[-1]
    facts = dict(extraction.facts_in(extraction.parse(last.reply.text), any_shape=not written))
    if len(facts) <= written:
        return None
    # The prompt lists the memories that exist already, and a provider rightly skips a repeat.
    known = normalize(last.prompt())
    said, stored = normalize(given), normalize("\n".join(texts))
    lost = [
        fact
        for fact, is_marked_new in facts.items()
        if (words := normalize(fact)) not in stored
        and (is_marked_new or known.count(words) <= said.count(words))
    ]
    # If more are missing than the counts explain, the provider has reworded or merged the facts.
    if not lost or len(lost) > len(facts) - written:
        return None
    return Loss(ExtractedNotStored(last.reply.text), lost)


def _fault(call: ProviderModelCall) -> Exception | None:
    reply = call.reply
    if call.error is not None:
        return ExtractionFailed(str(call.error))
    broken = [each.arguments for each in reply.tool_calls if isinstance(each.arguments, str)]
    if reply.unfinished and extraction.parse(reply.text) is None:
        return ExtractionCutOff(reply.text or "".join(broken))
    if broken:
        return ExtractionUnparseable(broken[0])
    wants_json = (
        call.request.structured
        or extraction.starts_as_json(reply.text)
        or (not call.request.tools and "JSON" in call.prompt())
    )
    if wants_json and not reply.tool_calls and extraction.is_unparseable(reply.text):
        return ExtractionUnparseable(reply.text)
    return None
