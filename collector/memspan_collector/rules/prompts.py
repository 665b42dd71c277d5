"""Rules that find a prompt that lacks its question, was cut by the server, or repeats itself."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from memspan.conventions import Kind
from memspan_collector.formatting import quote
from memspan_collector.history import chat_history, claims, prompt_tokens, user_passages
from memspan_collector.history.chat_history import PromptText
from memspan_collector.history.facts import Fact
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.model import Message, Operation
from memspan_collector.rules import clues
from memspan_collector.rules.rule import Severity, Sighting, rule

# A prompt has a reworded question if one of its messages has this share of the question's words.
_REWORDED = 0.5
_MAX_PREFILL_WORDS = 3
# A shorter text, such as "Likes tea", turns up by chance.
_MIN_PASSAGE = 16
_SEVERAL = 3
_SPOKEN = re.compile(r"^\W*(?:user|human|assistant|ai)\W*:.*", re.IGNORECASE | re.MULTILINE)


@rule(
    "question-missing",
    Severity.WARNING,
    "Keep the user's newest message out of trimming and summarising, and add it before sending.",
    without_text="could not run",
)
def question_missing(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    question, prompts = scene.typed.strip(), scene.main_prompts
    if not question or not prompts or not scene.whole:
        return
    if not all(map(chat_history.is_fully_recorded, prompts)):
        return
    sent = [message for prompt in prompts for message in prompt.messages or ()]
    if any(question in message.text for message in reversed(sent)):
        return
    if (instead := _in_place_of_the_question(prompts[0], question, scene, inquiry)) is None:
        return
    if not PromptText(sent).holds(question):
        yield Sighting(
            f"The model was never asked {quote(question)}: {instead}.",
            evidence=[clues.observed("the question is in none of the turn's prompts", prompts[0])],
            problem="question",
        )


def _in_place_of_the_question(
    prompt: Operation, question: str, scene: Scene, inquiry: Inquiry
) -> str | None:
    """Say how the prompt ends, or return None if it may hold the question in other words."""
    if prompt.messages and prompt.messages[-1].role == "summary":
        return None  # the model's server was sent the question, and compacted the whole prompt
    spoken = [m for m in prompt.messages or () if m.role not in ("system", "developer", "summary")]
    last = spoken[-1] if spoken else None
    summary = next(filter(None, map(chat_history.introduced_summary, prompt.messages or ())), None)
    if last and last.role == "user" and not chat_history.introduced_summary(last):
        # A declared prompt may be only the part that holds the memories.
        key = user_passages.key(last.text)
        if prompt.call is None or scene.user is None or not key:
            return None
        is_old = inquiry.activity.has_said(scene.user, key, scene.started - 1)
        if not is_old or _has_reworded(question, prompt.messages or ()):
            return None
        return f"the prompt ends with an earlier message, {quote(last.text)}"
    if last and last.role not in ("user", "assistant"):
        return None  # the turn carries on after a tool call
    if last and last.role == "assistant" and _is_prefill(last.text):
        return None
    if _went_into_a_summary(question, scene) or (summary and prompt.call is not None):
        return "a summary took its place" + (f", {quote(summary.text)}" if summary else "")
    if _has_reworded(question, [m for m in prompt.messages or () if m not in spoken]):
        return None
    if last:
        return f"the prompt ends with the assistant's own words, {quote(last.text)}"
    # The input of a declared turn may be only the name of a job.
    is_asked = question.endswith(("?", "？")) or bool(scene.turn and scene.turn.inferred)
    return "the prompt has only instructions" if is_asked and prompt.call is not None else None


def _is_prefill(text: str) -> bool:
    return not text.rstrip().endswith((".", "!", "?", "。")) and (
        len(text.split()) <= _MAX_PREFILL_WORDS or text.rstrip().endswith(":")
    )


def _has_reworded(question: str, messages: Sequence[Message]) -> bool:
    asked = claims.claim(question)
    return any(claims.share(asked, claims.claim(m.text)) > _REWORDED for m in messages)


def _went_into_a_summary(question: str, scene: Scene) -> bool:
    sources = (
        scene.history.memory(id_).at(write.position).content
        for write in scene.writes
        if write.operation.kind is Kind.SUMMARIZE
        if write.position < scene.main_prompts[0].position
        for id_ in write.others
    )
    return any(question in claims.plain(content) for content in sources)


@rule(
    "prompt-cut",
    Severity.WARNING,
    "Raise the server's context window, such as Ollama's num_ctx, or send a shorter prompt.",
    without_text="could not run",
)
def prompt_cut(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    if (cut := max(prompt_tokens.cuts(scene), key=_certainty, default=None)) is None:
        return
    outcome = "It seems to have dropped the rest, which is usually the start or the oldest messages"
    if cut.may_be_a_cache:
        outcome = "It may have dropped all but the last message, or left cached tokens uncounted"
    yield Sighting(
        f"The {cut}. {outcome}.",
        [fact.id for fact in scene.loaded],
        [
            clues.observed(f"the prompt has {cut.at_least:,} words", cut.prompt),
            clues.reported(f"the server counted {cut.counted:,} tokens", cut.reply),
        ],
        Severity.INFO if cut.may_be_a_cache else None,
        problem=repr((cut.prompt.provider, cut.prompt.model)),
    )


def _certainty(cut: prompt_tokens.Cut) -> tuple[bool, int]:
    return not cut.may_be_a_cache, cut.at_least


@rule(
    "repeated-passage",
    Severity.WARNING,
    "Drop hits that repeat a text, and replace the last turn's memories instead of adding to them.",
    without_text="finds equal memories only",
)
def repeated_passage(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    by_text: dict[str, list[Fact]] = defaultdict(list)
    for fact in scene.loaded:
        # A store of chat messages rightly has a copy of "Noted, thanks" for each time it was said.
        is_stock_reply = fact.then.is_transcript and fact.then.origin == "model"
        if fact.version is not None and not is_stock_reply:
            by_text[fact.version.fingerprint].append(fact)
    repeated = []
    for facts in by_text.values():
        content = facts[0].content
        text = "" if content is None else claims.plain(content).strip()
        if content is None or len(text) >= _MIN_PASSAGE:
            copies = max(len(facts), _copies_in_prompt(facts[0], text, scene))
            if copies > 1:
                repeated.append((copies, facts))
    if not repeated:
        return
    copies, facts = max(repeated, key=lambda each: each[0])
    how = f"as {len(facts)} separate memories" if len(facts) > 1 else "though it is stored once"
    others = f" So were {len(repeated) - 1} more." if len(repeated) > 1 else ""
    yield Sighting(
        f"{facts[0].name} was loaded {copies} times, {how}.{others}",
        [fact.id for fact in facts],
        [clues.used(fact) for fact in facts[:_SEVERAL]],
        None if copies >= _SEVERAL else Severity.INFO,
        problem="stored several times" if len(facts) > 1 else "added several times",
    )


def _copies_in_prompt(fact: Fact, text: str, scene: Scene) -> int:
    """Count the copies that the app put in: not what was said, nor the results of tool calls."""
    if not text or fact.check is None:
        return 0
    added = [
        message.text
        for message in fact.check[0].messages or ()
        if message.role not in ("assistant", "tool") and text in message.text
        # A user's message that is mostly this text is where the memory came from.
        if message.role != "user" or len(message.text) > 2 * len(text)
    ]
    if sum(each.count(text) for each in added) < 2:
        return 1
    longer = {claims.plain(other.content).strip() for other in scene.loaded} - {text}
    if any(text in other for other in longer):
        return 1
    # A transcript may be pasted into one message.
    copies = [_SPOKEN.sub("", each).count(text) for each in added]
    return sum(copies) if sum(copies) >= _SEVERAL else max(copies)
