"""A request to a model and its reply, in the same form whichever API they travelled through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from memspan._text.messages import Message, ToolCall


class ToolOffer(NamedTuple):
    """A request's tools, as a re-run needs them."""

    definitions: object
    """As the request has them; `memspan._text.tool_definitions` reads them."""
    choice: str
    """The value of `memspan.tool_choice`."""


@dataclass
class Request:
    provider: str
    model: object
    items: list[Any]
    """The JSON messages that the model is given, system text first. Leave out those that the
    server ignores. They must not be changed afterwards: later requests are compared with them."""
    read_item: Callable[[Any], Sequence[Message]]
    """Turns one item into messages. It depends on the item alone, and is a module's own function,
    because its results are cached. Each tool result becomes a message of its own."""
    _: KW_ONLY
    user: object = None
    session: object = None
    """The id of a conversation that the server keeps."""
    previous_reply: str | None = None
    """The `Reply.id` that the server is asked to go on from."""
    resumes: bool = False
    """The request asks for the rest of an unfinished reply without sending that reply back."""
    partly_on_server: bool = False
    """The model may see text that is not in `items`, so no memory is known to be absent."""
    tools: Sequence[str] = ()
    """The names of the tools that the model is free to call."""
    offer: ToolOffer | None = None
    structured: bool = False
    """The reply must be JSON, or a call to one forced tool whose arguments are the answer."""
    items_after_edits: Callable[[Reply], list[Any]] | None = None
    """Returns the edited items, for a server that edits the prompt and reports how in its reply.
    The prompt is then recorded when the reply is over."""


@dataclass
class Reply:
    """A wire format fills this in as the reply arrives."""

    id: str | None = None
    texts: list[str] = field(default_factory=list)
    """The pieces of the answer. Reasoning, and commentary ahead of the answer, are left out."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """The calls that the program is to carry out and report back on."""
    unfinished: bool = False
    """The model paused or ran out of tokens, and a further request may resume this answer."""
    input_tokens: int | None = None
    """The size of the prompt as the server counted it, including any cached part."""
    summary: str | None = None
    """What the server replaced the earlier messages with, if it compacted them."""
    edits: Any = None
    """The server's report for `Request.items_after_edits`."""
    error: str | None = None
    """A failure that the server reported inside a successful response, such as an error event."""
    done: bool = False
    """The last event has arrived."""

    @property
    def text(self) -> str:
        return "".join(self.texts)
