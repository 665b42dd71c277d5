"""Finds where a prompt only repeats what the user or the model said, which proves no load."""

import re
from collections.abc import Callable
from itertools import accumulate, pairwise

from memspan._matching.folding import MESSAGE_END, Folded
from memspan._matching.fragments import Place, occurrences
from memspan._matching.messages import Prompt

_TRANSCRIPT_LINE = re.compile(
    r"^(?:\[[^\]\n]{0,40}\] ?)?(?:human|user|ai|assistant): ?(.+)$", re.IGNORECASE | re.MULTILINE
)
_TIME_STAMP = re.compile(r"^\[[^\]\n]{0,40}\] ?")


class Dialogue:
    def __init__(
        self,
        prompt: Prompt,
        folded: Folded,
        question: str | None,
        was_spoken: Callable[[str], bool],
    ) -> None:
        ends = list(accumulate(len(words) + 1 for words in folded.words.split(MESSAGE_END)))
        extents = [Place(start, end - 2) for start, end in pairwise([0, *ends])]
        messages = list(zip(prompt.messages, extents, strict=False))
        chat = [(m, extent) for m, extent in messages if m.role in ("user", "assistant")]

        said = [*prompt.calls]
        for message in prompt.messages:
            said += [
                line[0] for line in _TRANSCRIPT_LINE.finditer(message.text) if was_spoken(line[1])
            ]
        self._covering = [place for text in said for place in _places(text, folded)]
        self._covering += [e for m, e in chat if was_spoken(_TIME_STAMP.sub("", m.text))]

        self._questions = _places(question or "", folded)
        from_user = [p for p in self._questions if any(p.within(extent) for _, extent in chat)]
        # A memory may be the question word for word, so only its last copy is surely the user's.
        self._covering += (from_user or self._questions)[-1:]
        # History that this process never saw: a user's message that got a reply.
        self._answered = [
            extent[:2]
            for (message, extent), (reply, _) in pairwise(messages)
            if (message.role, reply.role) == ("user", "assistant")
        ]

    def accounts_for(self, place: Place) -> bool:
        return (
            any(place.within(said) for said in self._covering)
            or any(place.within(asked) and place[:2] != asked[:2] for asked in self._questions)
            or place[:2] in self._answered
        )


def _places(text: str, folded: Folded) -> list[Place]:
    words = Folded.of(text).words
    return occurrences(words, folded) if words.strip() else []
