"""Decides whether a model call or a run only does a side task for an earlier turn.

Guardrails, routers, titles and summaries are side tasks. `purposes` recognises their wording.
"""

from __future__ import annotations

import re

from memspan._core import purposes
from memspan._core.call_log import CallInfo
from memspan._core.inference import recent_turns
from memspan._core.inference.ids import differ
from memspan._core.inference.recent_turns import JOIN_SECONDS
from memspan._core.pending_operations import MIN_QUOTE
from memspan._core.turn_state import TurnState
from memspan._text.messages import Prompt
from memspan.conventions import Purpose


def is_side_call_of(
    turn: TurnState, call: CallInfo, prompt: Prompt, history: set[str], *, is_own: bool
) -> bool:
    """Return whether the call does a side task on the turn's question or answer.

    If so, set `call.purpose`. With `is_own`, even a short quotation counts.
    """
    if call.has_tools:
        return False
    asked, said = call.asked or "", turn.texts
    answer = said[1]
    has_history = answer is not None and answer in history
    is_quoting = any(quotes(asked, text, is_own) for text in said) or (
        call.purpose is not None and quotes(call.system, answer)
    )
    if not (has_history or is_quoting):
        return False
    in_message = purposes.stated_in_message(asked, said)
    main_calls = [each for each in turn.calls.templates if each.stated_purpose is None]
    is_same_step = any(
        call.model == each.model and purposes.same_template(call.system, each.system)
        for each in main_calls or turn.calls.templates
        if call.purpose == each.stated_purpose
    )
    if has_history:
        # The user's next message comes with the history too, and may itself ask for a summary.
        has_new_message = prompt.messages[-1].role == "user"
        is_task = (
            in_message or call.purpose is Purpose.TITLE or (call.purpose and not has_new_message)
        )
        if is_same_step or not is_task:
            return False
    elif not in_message and (call.purpose is None or is_same_step):
        return False
    elif is_same_step and turn.calls.templates[0].purpose == in_message:
        return False  # the program's own template states this task, and quotes its history
    call.purpose = call.purpose or in_message
    return True


def is_side_run(question: object, instructions: object) -> bool:
    """Return whether a framework's run does a side task, and so needs no turn of its own."""
    purpose = purposes.stated_in_instructions(instructions if isinstance(instructions, str) else "")
    if not isinstance(question, str):
        return False
    for turn in recent_turns.active_within(JOIN_SECONDS):
        said = turn.texts
        if any(quotes(question, text) for text in said) and not turn.calls.has_only_side_calls:
            is_known = any(call.system == instructions for call in turn.calls.templates)
            return not is_known and bool(purpose or purposes.stated_in_message(question, said))
    return False


def reuse_guardrail_turn(
    question: object, session: object, user: object, inferred: str
) -> TurnState | None:
    """If a guardrail or router has just run on this question, give its turn to the guarded run."""
    for turn in recent_turns.active_within(JOIN_SECONDS):
        checks = [call.stated_purpose is Purpose.CHECK for call in turn.calls.templates]
        if turn.input == question and all(checks) and not differ(user, turn.user):
            if turn.inferred is None or turn.is_open:
                return None
            turn.session, turn.user, turn.inferred = session, user or turn.user, inferred
            turn.output, turn.answer_declared = None, False
            turn.inferred_ids.discard("session")
            turn.join_session()
            return turn
    return None


def quotes(text: str, quoted: str | None, allow_short: bool = False) -> bool:
    if not quoted or quoted not in text:
        return False
    if len(quoted) >= MIN_QUOTE:
        return True
    return allow_short and re.search(rf"(?<!\w){re.escape(quoted)}(?!\w)", text) is not None
