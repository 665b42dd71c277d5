"""Finds a prompt that the model's server cut, by comparing its token count with what was sent."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memspan.conventions import Kind
from memspan_collector.history.scene import Scene
from memspan_collector.model import Message, Operation

# Each match takes at least one token: a word, or two characters of Chinese or Japanese.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_AT_LEAST_A_TOKEN = re.compile(f"[{_UNSPACED}]{{1,2}}|[^\\W_{_UNSPACED}]+")
_FAR_FEWER = 0.8
# No context window is this small, so such a count is a proxy's or a mock's placeholder.
_MIN_COUNT = 200
# A prompt that is cut by the token fills the window, whose size is a multiple of this.
_WINDOW_STEP, _WINDOW_SLACK = 512, 8
_MAX_TOKENS_PER_WORD = 2.5


class Cut(NamedTuple):
    prompt: Operation
    reply: Operation
    counted: int
    at_least: int
    """The fewest tokens that the prompt, as it was sent, can have."""

    @property
    def may_be_a_cache(self) -> bool:
        """Whether the count fits the last message alone: some servers leave cached tokens out."""
        fills_a_window = -self.counted % _WINDOW_STEP <= _WINDOW_SLACK
        newest = _fewest_tokens((self.prompt.messages or [])[-1:])
        return not fills_a_window and newest <= self.counted <= newest * _MAX_TOKENS_PER_WORD

    def __str__(self) -> str:
        return (
            f"model's server counted {self.counted:,} tokens in a prompt of at least "
            f"{self.at_least:,}"
        )


def cuts(scene: Scene) -> Iterator[Cut]:
    """Yield each model call of the scene whose server counted far fewer tokens than were sent."""
    for reply in scene.of_kind(Kind.ANSWER):
        if (counted := reply.input_tokens or 0) < _MIN_COUNT or reply.failed:
            continue
        earlier = (op for op in reversed(scene.of_kind(Kind.PROMPT)) if op.ended <= reply.ended)
        prompt = next((op for op in earlier if reply.call in (None, op.call)), None)
        if prompt is None or not (messages := prompt.messages):
            continue
        # Counting words is slow, and no text has more than one for every two characters.
        if sum(len(message.text) for message in messages) * _FAR_FEWER < 2 * counted:
            continue
        if counted < _FAR_FEWER * (at_least := _fewest_tokens(messages)):
            yield Cut(prompt, reply, counted, at_least)


def _fewest_tokens(messages: Iterable[Message]) -> int:
    return sum(len(_AT_LEAST_A_TOKEN.findall(message.text)) for message in messages)
