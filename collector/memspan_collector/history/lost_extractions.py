"""Describes an add that returned normally, although its provider's extraction call lost facts."""

from __future__ import annotations

from memspan_collector.formatting import quote
from memspan_collector.model import Operation

NOT_STORED = "ExtractedNotStored"
# By the `error.type` that the SDK gives such a write. Its message is the reply, or the error.
_CAUSES = {
    "ExtractionFailed": "the request to the extraction model failed with {}",
    "ExtractionCutOff": "the extraction model ran out of tokens, and its reply stops short: {}",
    "ExtractionUnparseable": "the extraction model's reply is not valid JSON: {}",
    NOT_STORED: "the extraction model listed it, but the provider did not store it. The reply, "
    "which may be in the wrong shape, was {}",
}


def cause(op: Operation) -> str | None:
    """Say how the add lost its facts, or return None for any other operation."""
    if (wording := _CAUSES.get(op.error or "")) is None:
        return None
    is_empty = op.error_message is None and op.input is not None
    return wording.format("(empty)" if is_empty else quote(op.error_message))
