"""English cues for what a sentence does: it asks, states, agrees, guesses or suggests.

Text with no cue, as in another language, counts as a plain statement. That leaves an origin
unknown, and never turns the user's words into the assistant's.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from memspan_collector.history import claims
from memspan_collector.history.origins.inference import Basis


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text.replace("'", "['’]"), re.IGNORECASE)


_FILLER = r"\W*(?:(?:ok(?:ay)?|oh|ah|so|and|but|also|now|then|well|hi|hello|hey|thanks)\b\W*)*"
_ASKS = _pattern(
    _FILLER + r"(?:$|(?:what|why|how|where|when(?! i )|who|which|any|please|can|could|would|should"
    r"|(?:do|does|did|is|are|will|have) (?:i|you|we|it|the|there|this|that|my)"
    r"|tell|show|give|find|write|draft|make|create|build|help|explain|describe|list|summari[sz]e"
    r"|read|open|fetch|check|look|search|remind|suggest|recommend|fix|run|go|get|plan|review"
    r"|compare|research|investigate|generate|translate|automate|analy[sz]e|prepare|repeat|recap"
    r"|continue|update|browse|visit|see)\b)"
)
_DICTATES = _pattern(r"\b(?:remember|note|add|save|record|forget|in mind) that\b|\bremember:")
_BEFORE_A_QUESTION = re.compile(r"(.*)(?:[,:—]| - )")
_WISH = _pattern(r"\b(?:(?:i|we)(?: \w+)? (?:want|need)|(?:'d|would) like|looking for|trying to)\b")
_ABOUT_ONESELF = _pattern(r"\b(?:i|my|we|our)\b")
_AGREES = _pattern(
    _FILLER + r"(?:y(?:es|eah|ep|up)|right|correct|exactly|indeed|true|sure|absolutely|definitely"
    r"|agreed|confirmed|bingo|spot on|good (?:idea|call|guess|catch)|great idea"
    r"|sounds (?:good|great)"
    r"|(?:that|it|you)(?:'s|'re| is| are| was| were) (?:\w+ly )?(?:right|correct|true|it)"
    r"|i (?:agree|confirm|do|did|am|have|will)(?=\W*$|[,.!])|will do|let's|i'll (?:do|try|take|go)"
    r"|ja|genau|sí|oui|sim)\b(?! (?:now|away)\b)"
)
_OBJECTS = _pattern(r"\b(?:no|nope|wrong|incorrect)\b")

# A clause such as "since you are vegetarian" takes a fact as given, so it was known already.
_TAKEN_AS_GIVEN = _pattern(
    r"\b(?:(?:since|as|because|given(?: that)?|now that|while|when) you|(?:given|with|for) your"
    r"|as (?:an?|someone)|being an?|you(?:'ve| have)? (?:mentioned|said|told))\b[^,;]*"
)
_ACKNOWLEDGES = _pattern(
    r"\b(?:not(?:ed|e that)|got it|understood|i (?:understand|see|hear|know)|remember|saved"
    r"|recorded|in mind|congrat\w*|(?:sorry|glad|great|happy) to hear|sounds like|so you"
    r"|in other words)\b"
)
_SUGGESTS = _pattern(
    r"\b(?:you (?:could|should|can|ought to|(?:may|might) (?:want|like|enjoy|try|consider))"
    r"|i(?:'d| would)?(?: \w+ly)? (?:recommend|suggest|advise)|(?:how|what) about|why not"
    r"|have you (?:tried|considered|thought))\b|^\W*(?:(?:maybe|perhaps) )?(?:try|consider)\b"
)
_OF_ITSELF = _pattern(
    r"\b(?:i(?:'ve|'m| have| am)?(?: (?:just|also|now|\w+ly))? (\w+)|my (\w+))",
)
# What the assistant does on the user's behalf is fairly kept as the user's: "booked a flight".
_ERRANDS = _pattern(
    r"(?:book|order|reserv|schedul|cancel|renew|sign|regist|enrol|subscrib|updat|chang|switch|mov"
    r"|purchas|add)\w*|set|sent|paid|bought|put"
)
_YOU = _pattern(r"\byou(?:r|'\w+| are| have| were)\b")

_USER_AS_SUBJECT = (
    r"(?:the )?(?:user|customer|client)|i|my|is|was|has|had|does|did|wrote|built|made|went|took"
    r"|(?:like|love|prefer|enjoy|live|work|own|use|play|practice|follow|take|know|speak|drink|eat"
    r"|run|plan|want|need|hate|suffer|start|visit|learn|ask)(?:s|e?d)"
)
_ASKED_FOR = _pattern(
    r"\b(?:ask(?:s|ed|ing)|request(?:s|ed)|inquir\w+|want(?:s|ed)|need(?:s|ed)|looking for"
    r"|interested in|seek\w*|sought|curious)\b"
)
_NAMES_THE_ASSISTANT = _pattern(
    r"\b(?:assistant|(?-i:AI)|chatbot|agent|recommend\w*|suggest\w*|advi[sc]\w*|propos\w+"
    r"|(?:was|been) (?:told|informed|given|offered|shown))\b"
)
_NAMES_A_SOURCE = _pattern(
    r"https?://|\b(?:according to|source|claim(?:s|ed)|unverified|reportedly|allegedly"
    r"|(?:an?|the|one|their)(?: \S+){0,2} (?:page|site|website|forum|thread|post|article|blog"
    r"|e-?mail|mail|newsletter)(?: \S+){0,3} (?:says|said|states|stated|reports|mentions|from))\b"
)


@functools.lru_cache(maxsize=10_000)
def statements(message: str) -> tuple[str, ...]:
    """Return the parts of a user's message that are neither a question nor a request."""
    return tuple(_statements(message))


def _statements(message: str) -> Iterator[str]:
    for sentence in claims.sentences(message):
        if _DICTATES.search(sentence):
            yield sentence
        elif not _ASKS.match(sentence):
            if not sentence.endswith(("?", "？")):
                yield sentence
            elif before := _BEFORE_A_QUESTION.match(sentence):
                yield before[1]


def discloses(message: str) -> bool:
    """Return whether the user states more than a wish, so that a reply may put it another way."""
    return any(not _WISH.search(statement) for statement in statements(message))


def mentions_oneself(message: str) -> bool:
    return _ABOUT_ONESELF.search(message) is not None


def agrees(message: str) -> bool:
    """Return whether a user's message begins by agreeing with what was just said."""
    first = next(iter(claims.sentences(message)), "")
    return _AGREES.match(first) is not None and not _OBJECTS.search(first)


def asserted(sentence: str) -> str:
    """Return an assistant's sentence without what it only acknowledges or takes as given."""
    return "" if _ACKNOWLEDGES.search(sentence) else _TAKEN_AS_GIVEN.sub("", sentence)


def kind_of_reply(sentence: str) -> Basis:
    if _SUGGESTS.search(sentence):
        return Basis.SUGGESTION
    if claims.HEDGE.search(sentence):
        return Basis.GUESS
    return Basis.SELF if own_deed(sentence) else Basis.REPLY


def addresses_user(sentence: str) -> bool:
    return _YOU.search(sentence) is not None


def own_deed(sentence: str) -> str | None:
    """Return the word with which the assistant says something of itself: "wrote" in "I wrote"."""
    found = _OF_ITSELF.search(sentence)
    if found is None or _YOU.search(sentence) or _ERRANDS.fullmatch(word := found[1] or found[2]):
        return None
    return word


def is_about_the_user(fact: str, user: str | None) -> bool:
    name = f"|{re.escape(user)}" if user else ""
    return re.match(rf"\W*(?:{_USER_AS_SUBJECT}{name})\b", fact, re.IGNORECASE) is not None


def reports_a_request(fact: str) -> bool:
    """Return whether a fact says what the user asked for, in whatever words the reply suggested."""
    return _ASKED_FOR.search(fact) is not None


def names_the_assistant(fact: str) -> bool:
    return _NAMES_THE_ASSISTANT.search(fact) is not None


def names_a_source(fact: str) -> bool:
    return _NAMES_A_SOURCE.search(fact) is not None
