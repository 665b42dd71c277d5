"""Records the spans of a turn: its start and end, its prompts and its answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from memspan import conventions as names
from memspan._core import active, message_cache
from memspan._core.call_log import CallInfo
from memspan._core.model_request import ToolOffer
from memspan._core.pending_operations import PendingOperation
from memspan._core.span_builder import Error, SpanBuilder
from memspan._core.turn_state import TurnState
from memspan._text import tool_definitions
from memspan._text.match.matcher import MAX_PROMPT
from memspan._text.messages import Prompt, spoken_text
from memspan.conventions import IN_PROMPT, Kind, Role

if TYPE_CHECKING:
    from memspan._core.recorder import Recorder


def begin(turn: TurnState, claimed: Sequence[PendingOperation] = ()) -> None:
    """Open or reopen the turn. `claimed` are earlier operations that turn out to belong to it."""
    was_open, turn.is_open = turn.is_open, True
    if (recorder := active.recorder) is None:
        return
    # The start has its own span, so that a turn that never ends still has its question on record.
    with SpanBuilder(recorder, turn, Kind.TURN_START) as builder:
        is_first = turn.span is None
        if is_first:
            turn.join_session()
        for operation in claimed:
            turn.calls.memory_operations.append(operation.kind)
            turn.spans_sent.append(None)
        if not was_open or is_first:
            _start_span(turn, recorder, claimed)
        if not (is_first or claimed) and turn.calls.last is not None:
            builder.discard()  # a further model call of the same turn
            return
        turn.input = spoken_text(turn.input)
        builder.set_text(names.INPUT, turn.input)
        builder.set(names.INFERRED, turn.inferred)
        builder.set_list(names.CLAIMS, [operation.span for operation in claimed])


def _start_span(turn: TurnState, recorder: Recorder, claimed: Sequence[PendingOperation]) -> None:
    """Open the turn's span, so that the whole turn is sampled or none of it is."""
    started = min((operation.started for operation in claimed), default=None)
    turn.host_span_at_start = host = recorder.current_host_span()
    first = turn.first_span
    parent = None if host.get_span_context().is_valid else first
    span = recorder.start(f"memspan.{Kind.TURN}", parent, started)
    if first is not None:
        span.sampled = first.sampled
    elif claimed and span.parent_id is None:
        span.sampled = claimed[0].sampled
    turn.span, turn.first_span, turn.span_process = span, first or span, recorder.process


def end(turn: TurnState, error: Error) -> None:
    recorder, turn.is_open = active.recorder, False
    if recorder is None:
        return
    if isinstance(error, GeneratorExit):  # the consumer stopped reading; nothing failed
        error = None
    # After a fork, the span that was opened is the parent process's to end.
    opened = turn.span
    span = opened if turn.span_process == recorder.process else None
    with SpanBuilder(recorder, turn, Kind.TURN, error, span=span) as builder:
        builder.set_number(names.TURN_SPANS, len(turn.spans_sent))
        builder.set(names.INFERRED, turn.inferred)
        if turn.output is None and turn.calls.last:  # the reply may be half read
            turn.output = turn.calls.last.reply.text or None
        builder.set_text(names.INPUT, turn.input)
        builder.set_text(names.OUTPUT, turn.output)
        if calls := turn.calls.last_tool_calls:
            listed = [{"name": call.name, "arguments": call.arguments} for call in calls]
            builder.set_text(names.TOOL_CALLS, listed)
        _describe_tools(turn, builder, turn.calls.unrecorded_offer)
        for said in (turn.question, turn.output):
            if isinstance(said, str):
                turn.cache.note_spoken(said)
    if turn.span is opened:  # unless another thread has reopened the turn
        turn.span_process = None


def end_interrupted(turn: TurnState, error: Error) -> None:
    """End a turn whose `begin` or `end` may have been cut short by a signal handler's exception.

    If the turn's span was written already, it is written again under the same id, and stored once.
    """
    if turn.is_open or turn.span_process is not None:
        end(turn, error)


def record_session(turn_id: str, session: object, user: object) -> None:
    """Record that an earlier turn was the first of a session that has now been inferred."""
    turn = TurnState(None, session, user)
    turn.id, turn.inferred_ids = turn_id, {"session"}
    if (recorder := active.recorder) is not None:
        with SpanBuilder(recorder, turn, Kind.TURN_START):
            pass  # the span needs only the turn's ids, which every span carries


def record_answer(turn: TurnState, answer: object, input_tokens: object = None) -> None:
    """Record an answer that the program or a framework declared."""
    if (recorder := active.recorder) is not None:
        with SpanBuilder(recorder, turn, Kind.ANSWER) as builder:
            said = spoken_text(answer)
            if not turn.answer_declared and isinstance(said, str) and said == turn.output:
                builder.discard()  # already recorded as the model's reply
            turn.output, turn.answer_declared = said, True
            builder.set_text(names.OUTPUT, said)
            builder.set_input_tokens(input_tokens)


def record_reply(turn: TurnState, call: CallInfo, error: Error) -> None:
    is_answer = turn.calls.replied(call) and not turn.answer_declared
    text = call.reply.text and call.resumes + call.reply.text
    # A side call's reply is kept as well: a summary turns up in later prompts.
    is_kept = bool(text) and (is_answer or call.purpose is not None)
    recorder = active.recorder
    if recorder is None or (error is None and not is_kept):
        return
    with SpanBuilder(recorder, turn, Kind.ANSWER, error, started=call.started) as builder:
        _describe_call(builder, call)
        builder.set_input_tokens(call.reply.input_tokens)
        if is_answer:
            turn.output = text
        if is_kept:
            builder.set_text(names.OUTPUT, text)


def record_prompt(turn: TurnState, prompt: Prompt, call: CallInfo, offer: ToolOffer | None) -> None:
    if (recorder := active.recorder) is not None:
        with SpanBuilder(recorder, turn, Kind.PROMPT) as builder:
            _describe_call(builder, call)
            describe_prompt(turn, builder, prompt, call, offer)


def describe_prompt(
    turn: TurnState,
    builder: SpanBuilder,
    prompt: Prompt,
    call: CallInfo | None,
    offer: ToolOffer | None = None,
) -> None:
    """Find the turn's memories in the prompt. `call` is None for a declared prompt."""
    text_hash = prompt.text_hash
    if turn.last_prompt == (text_hash, call is None):  # both declared and seen in the request
        turn.last_prompt = None
        turn.calls.unrecorded_offer = offer or turn.calls.unrecorded_offer
        builder.discard()
        return
    turn.last_prompt = (text_hash, call is not None)
    cache = message_cache.of_session(turn.session_key)
    messages = cache.entries(prompt)
    own, earlier, written = turn.cache.candidates()
    if call is not None and call.stated_purpose is not None:
        earlier = []  # a side call may read earlier hits, but does not load them for the answer
    for found in cache.matcher.match(
        prompt,
        messages,
        own,
        earlier,
        written,
        question=turn.question,
        was_spoken=turn.cache.was_spoken,
    ):
        turn.loaded_any |= found.presence in IN_PROMPT
        builder.mention(
            Role.CHECKED,
            found.candidate.id,
            fingerprint=found.candidate.fingerprint,
            presence=found.presence,
            message=found.message,
        )
    if not prompt.complete:
        builder.gap("part of the prompt could not be read; pass a string or a list of messages")
    if prompt.partly_on_server:
        builder.gap("part of the prompt is kept on the model's server", log=False)
    if prompt.size > MAX_PROMPT:
        builder.gap(f"the prompt is over {MAX_PROMPT:,} characters, and was not searched")
    builder.set_messages(cache, messages)
    _describe_tools(turn, builder, offer)


def _describe_tools(turn: TurnState, builder: SpanBuilder, offer: ToolOffer | None) -> None:
    """Tool definitions are long, so a turn records them again only when they change."""
    if offer is not None:
        builder.set(names.TOOL_CHOICE, offer.choice)
        encoded = tool_definitions.encoded(offer.definitions)
        if hash(encoded) != turn.calls.recorded_tools:
            builder.set_masked_text(names.TOOLS, encoded)
            turn.calls.recorded_tools = hash(encoded)


def _describe_call(builder: SpanBuilder, call: CallInfo) -> None:
    builder.set_number(names.CALL, call.number)
    builder.set(names.PURPOSE, call.purpose)
    builder.set(names.PROVIDER, call.provider)
    builder.set(names.MODEL, call.model)
