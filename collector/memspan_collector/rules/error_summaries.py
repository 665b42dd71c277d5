"""The `error-summary` rule: a summariser failed, and its error message was kept as the summary."""

import re
from collections.abc import Iterator

from memspan._text.json_fields import leaves
from memspan.conventions import Kind
from memspan_collector.formatting import quote
from memspan_collector.history import chat_history, claims
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Event
from memspan_collector.history.scene import Scene
from memspan_collector.rules import clues
from memspan_collector.rules.rule import Severity, Sighting, rule

_SUMMARY = r"(?:summar|compact|compress|condens)\w*"
# These say that summarising failed, and so count wherever they are stored.
_FAILED_TO_SUMMARIZE = (
    rf"(?:error|exception|failed|failure|unable|could ?n[o']t|cannot)\b[^.:\n]{{0,40}}\b{_SUMMARY}"
    rf"(?: (?:the |this )?(?:conversation|chat|history|messages))?(?:\s*[.:(\]]|\s*$| due )"
    rf"|{_SUMMARY}(?: generation)? (?:failed|error|unavailable|timed out)(?:\s*[.:(\]]|\s*$| due )"
    r"|(?:previous |the )?conversation (?:was|is) too long to summari[sz]e"
)
# These are any program's errors, which a memory may rightly be about.
_ANY_ERROR = (
    r"(?:(?:api|llm|model|http|connection|request|internal server) )?(?:error|exception)"
    r"(?: code)?(?: \d{3})?(?:[\"']?\s*[:\]]|\.?\s*$)"
    r"|(?-i:[\w.]*[a-zA-Z](?:Error|Exception|Timeout))\s*[:(]|traceback \(most recent call last\)"
    r"|an? (?:\w+ )?error (?:has )?occurred\s*(?:[.:(]|$|while (?:gen|proc|call|summ))"
    r"|(?:http )?[45]\d\d:? (?:too many requests|bad gateway|service unavailable|unauthorized"
    r"|internal server error|gateway time-?out|bad request|client error|server error)"
    r"|(?:request|read|connection) timed out|rate limit (?:exceeded|reached)"
    r"|this model's maximum context length|you exceeded your current quota"
    r"|(?:i['’]m sorry,? (?:but )?|sorry,? )?i (?:can(?:no|['’])t|am unable to|['’]m unable to)"
    r" (?:summari[sz]e|(?:help|assist) with (?:that|this))"
)
_SAYS_SUMMARY_FAILED = re.compile(rf"\W{{0,4}}(?:{_FAILED_TO_SUMMARIZE})", re.IGNORECASE)
_IS_AN_ERROR = re.compile(rf"\W{{0,4}}(?:{_FAILED_TO_SUMMARIZE}|{_ANY_ERROR})", re.IGNORECASE)
_NAMES_A_SUMMARY = re.compile(r"summar|digest|recap", re.IGNORECASE)
_OPENING = 120
# Apps put a summary before the messages that they keep.
_FIRST_MESSAGES = 3


@rule(
    "error-summary",
    Severity.WARNING,
    "Let the summariser's error be raised, and keep the old messages until a summary succeeds.",
    without_text="could not run",
)
def error_summary(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    written = [(write, text) for write in scene.writes if (text := _error_in(write, scene))]
    for write, text in written:
        yield Sighting(
            f"An error message was stored as a summary: {quote(text)}.",
            [write.memory, *write.others],
            [
                clues.reported("it was written", write.operation),
                clues.inferred("it reads as an error"),
            ],
            problem="error",
        )
    prompt = None if written else next(reversed(scene.main_prompts), None)
    for message in (prompt.messages or ())[:_FIRST_MESSAGES] if prompt else ():
        if message.role in ("assistant", "tool") or message.text == scene.question:
            continue
        summary = chat_history.introduced_summary(message)
        pattern = _IS_AN_ERROR if summary else _SAYS_SUMMARY_FAILED
        text = summary.text if summary else message.text
        if prompt and (summary or message.role != "user") and pattern.match(text[:_OPENING]):
            yield Sighting(
                f"The prompt's summary of the conversation is an error message: {quote(text)}.",
                evidence=[
                    clues.observed("it is in the prompt", prompt),
                    clues.inferred("it reads as an error"),
                ],
                problem="error",
            )
            return


def _error_in(write: Event, scene: Scene) -> str | None:
    """Return the text of a write that keeps an error message as a summary."""
    if write.version is None or write.version.content is None:
        return None
    op, state = write.operation, write.after
    for field, value in leaves(write.version.content):
        if not isinstance(value, str) or not _IS_AN_ERROR.match(opening := value[:_OPENING]):
            continue
        is_summary = op.kind is Kind.SUMMARIZE or _NAMES_A_SUMMARY.search(
            f"{field} {write.memory} {state.key}"
        )
        sources = (scene.history.memory(id_).before(op.position).content for id_ in write.others)
        # A summary of a conversation about an error may begin by quoting that error.
        quoted = claims.sentences(opening)[0].rstrip(".")
        is_quote = any(quoted in claims.plain(text) for text in (scene.question, *sources))
        if (is_summary or _SAYS_SUMMARY_FAILED.match(opening)) and not is_quote:
            return value
    return None
