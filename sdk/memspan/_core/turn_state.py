"""The state of a turn that is being recorded. `memspan.Turn` is the program's handle to it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from memspan._core.call_log import CallLog
from memspan._core.session_cache import SessionCache
from memspan.conventions import Kind

if TYPE_CHECKING:
    from memspan._otlp.span import Span

_NOT_ABOUT_MEMORY = frozenset(
    [Kind.TURN_START, Kind.PROMPT, Kind.ANSWER, Kind.FEEDBACK, Kind.TURN, Kind.GAP]
)


class TurnState:
    def __init__(
        self, input: object, session: object, user: object, inferred: str | None = None
    ) -> None:
        self.id = os.urandom(8).hex()
        self.session = session
        self.user = user
        self.inferred = inferred
        """What the turn was inferred from, or None if the program declared it."""
        self.input = input
        self.input_is_exact = True
        """Whether `input` is only the user's words, with no template or memories around them."""
        self.output: object = None
        self.answer_declared = False
        self.is_open = False
        self.handle: weakref.ref[Any] | None = None
        self.activations: list[Activation] = []
        """The `with` blocks of the turn that are still running."""

        # Memories and prompts.
        self.session_key: Hashable = self.id
        """The key under which the caches keep what this turn shares with later turns."""
        self.cache = SessionCache()
        self.calls = CallLog()
        self.last_prompt: tuple[int, bool] | None = None
        """The hash of the last prompt, and whether it was read from a request to a model."""
        self.loaded_any = False

        # Inference of the user, the session and the turn's later calls.
        self.inferred_ids: set[str] = set()
        """Which of "user" and "session" were inferred."""
        self.searched_users: set[str] = set()
        self.request_user: object = None
        """The user field of the turn's first request to a model, which may be a hash."""
        self.waiting_keys: list[Hashable] = []
        """The keys under which `inference.recent_turns` expects a further call."""
        self.past_turn: PastTurn | None = None

        # The turn's own span.
        self.span: Span | None = None
        self.first_span: Span | None = None
        """An inferred turn gets a new span each time that a model call continues it."""
        self.span_process: str | None = None
        """The id of the process that opened `span`, until the span is ended."""
        self.host_span_at_start: object = None
        self.spans_sent: list[None] = []  # a list, because appending is safe across threads

    @property
    def question(self) -> str | None:
        """The input, if it is known to be the user's own words."""
        return self.input if self.input_is_exact and isinstance(self.input, str) else None

    @property
    def texts(self) -> tuple[str | None, str | None]:
        """The input and the output, stripped. Each is None unless it is text."""
        asked, said = (t.strip() if isinstance(t, str) else None for t in (self.input, self.output))
        return asked, said

    def join_session(self) -> None:
        """Share hits and writes with the other turns of the session that this turn names."""
        if "session" in self.inferred_ids:
            return
        # An inferred turn seldom has a session, and then its user serves as the session.
        if self.session is not None or (self.inferred and self.user is not None):
            self.session_key = (str(self.session), str(self.user))
        if self.inferred or self.session is not None:
            self.cache.join(self.session_key)

    def note_operation(self, kind: Kind, user: object) -> None:
        """Called for each of the turn's spans, with the user that a provider's call named."""
        if kind is Kind.RETRIEVE:
            self.note_searched_user(user)
        elif self.searched_users:  # not sooner, since the next search may name someone else
            self.infer_user()
        if kind not in _NOT_ABOUT_MEMORY:
            self.calls.memory_operations.append(kind)

    def note_searched_user(self, user: object) -> None:
        if user is not None and self.user is None:
            self.searched_users.add(str(user))

    def infer_user(self) -> None:
        """Give the turn a user, if it has none and all its searches name the same user."""
        if self.user is None and len(self.searched_users) == 1:
            (self.user,) = self.searched_users
            self.inferred_ids.add("user")


@dataclass(eq=False, slots=True)
class Activation:
    """One stretch of code in which a turn is current. See `turn_context`."""

    turn: TurnState
    outer: Activation | None
    frame_id: int | None = None
    """The id of the generator's frame, if the turn was opened in a generator."""
    consumer: int | None = None
    """The task or thread that was running that generator."""
    open: bool = True
    closed_elsewhere: bool = False
    """It was closed in another context, so the context that opened it still lists it."""
    sets_span: bool = False
    """It made the turn OpenTelemetry's current span, and that has not been undone yet."""


@dataclass(eq=False, slots=True)
class PastTurn:
    """The little that is kept of a turn to recognise it in a later request's chat history."""

    turn_id: str
    session: object
    user: object
    session_key: Hashable
    questions: tuple[int, ...]
    """Hashes of the question, and of the message that the question was sent in."""
    is_continued: bool = False
