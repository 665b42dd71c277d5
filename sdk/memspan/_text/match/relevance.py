"""Matches a long prompt by searching only the messages that resemble a memory.

Each prompt of a session repeats the messages of the one before. What a message resembles is
therefore cached with the message, and only new messages and new memories cost a search.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from memspan._text.match import fragments
from memspan._text.match.candidate import Candidate
from memspan._text.match.matcher import MAX_PROMPT, Match, match, sought_texts
from memspan._text.messages import Message, Prompt
from memspan._text.normalize import NormalizedText
from memspan._text.substring_index import HEAD, present_in_each

# Below this many messages, searching all of them is quicker than choosing among them.
_MIN_MESSAGES = 8
_NO_PROBES: frozenset[str] = frozenset()


class SearchedMessage:
    """A message, and the probes found in it. A probe is the start of a text to search for."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_new = True
        self.probes_tried = _NO_PROBES
        self.probes_found = _NO_PROBES

    @cached_property
    def words(self) -> str:
        return NormalizedText.of(self.text).words


class SessionMatcher:
    """Gives the same verdicts as `match`, for the successive prompts of one session."""

    def __init__(self) -> None:
        self._probes: tuple[object, frozenset[str]] = (None, _NO_PROBES)
        self._relevant: tuple[object, Sequence[SearchedMessage], list[int]] = (None, [], [])
        self._verdicts: tuple[object, list[Match]] = (None, [])

    def match(
        self,
        prompt: Prompt,
        searched: Sequence[SearchedMessage],
        own: Sequence[Candidate],
        earlier: Sequence[Candidate],
        competing: Sequence[Candidate],
        *,
        question: str | None,
        was_spoken: Callable[[str], bool],
    ) -> list[Match]:
        """`searched` has an entry for each message of the prompt."""
        candidates = (own, earlier, competing)
        is_cacheable = len(searched) >= _MIN_MESSAGES and prompt.size <= MAX_PROMPT
        # Caching what each message holds saves time only if messages recur, so a prompt that is
        # mostly new text is searched directly.
        if not (is_cacheable and (own or earlier)) or 2 * _mark_as_seen(searched) > prompt.size:
            return match(prompt, *candidates, question=question, was_spoken=was_spoken)

        sought = (*map(tuple, candidates), question)
        for_sought, probes = self._probes
        if for_sought != sought:
            probes = frozenset(_probes(own, [*earlier, *competing], question))
            self._probes = (sought, probes)
        for_probes, known, relevant = self._relevant
        if for_probes is not probes or searched[: len(known)] != known:
            known, relevant = [], []
        _try_probes(new := searched[len(known) :], probes)
        relevant = relevant + [n for n, each in enumerate(new, len(known)) if each.probes_found]
        self._relevant = (probes, searched, relevant)
        places, reduced = _reduced(prompt, relevant)

        inputs = [(m.role, m.text, was_spoken(m.text)) for m in reduced.messages]
        key = (sought, inputs, prompt.complete, prompt.partly_on_server)
        for_key, verdicts = self._verdicts
        if for_key != key:
            verdicts = match(reduced, *candidates, question=question, was_spoken=was_spoken)
            self._verdicts = (key, verdicts)
        return [v if v.message is None else v._replace(message=places[v.message]) for v in verdicts]


def _mark_as_seen(searched: Sequence[SearchedMessage]) -> int:
    """Return the length of the messages that had not been seen before."""
    new = [message for message in searched if message.is_new]
    for message in new:
        message.is_new = False
    return sum(len(message.text) for message in new)


def _probes(
    own: Sequence[Candidate], others: Sequence[Candidate], question: str | None
) -> Iterator[str]:
    """Yield the probes. A message that holds none of them cannot affect a verdict."""
    texts = [*sought_texts(own, others), NormalizedText.of(question or "").words]
    for candidate in (*own, *others):
        if (main := candidate.patterns.main) is not None:
            texts += fragments.shortest_ends(main)
        texts.append(candidate.patterns.ending or "")
    # Without its outer spaces, a probe is also found where words were run together.
    return filter(None, (text[: 2 * HEAD].strip() for text in texts))


def _try_probes(searched: Sequence[SearchedMessage], probes: frozenset[str]) -> None:
    outdated: dict[frozenset[str], list[SearchedMessage]] = defaultdict(list)
    for message in [each for each in searched if each.probes_tried is not probes]:
        outdated[message.probes_tried].append(message)
    for tried, messages in outdated.items():
        untried = probes - tried
        texts = [message.words if untried else "" for message in messages]
        for message, found in zip(messages, present_in_each(untried, texts), strict=True):
            message.probes_found = (message.probes_found & probes).union(found)
            message.probes_tried = probes


def _reduced(prompt: Prompt, relevant: list[int]) -> tuple[list[int], Prompt]:
    """Return the original index of each relevant message, and a prompt of those messages.

    The message after each is kept without its text, since the matcher asks whether it is a reply.
    """
    kept = set(relevant)
    places = sorted(kept.union(index + 1 for index in relevant) - {len(prompt.messages)})
    messages = [
        prompt.messages[i] if i in kept else Message(prompt.messages[i].role, "") for i in places
    ]
    reduced = Prompt(messages, partly_on_server=prompt.partly_on_server)
    reduced.complete = prompt.complete
    return places, reduced
