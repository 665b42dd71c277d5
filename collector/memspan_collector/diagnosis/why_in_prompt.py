"""Looks for an expected fact in prompts: in history, summaries, tool results and files."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memspan_collector import formatting
from memspan_collector.diagnosis.matching import FactMatcher
from memspan_collector.diagnosis.stages import Diagnosis, Stage
from memspan_collector.formatting import quote
from memspan_collector.history import chat_history, text_search
from memspan_collector.history.chat_history import EarlierMessage, PromptText, SessionHistory
from memspan_collector.model import IN_TURN, Message, Operation, TurnSummary

_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n|\\n")
# Longer text with no sentence breaks, such as a JSON dump, is read in overlapping windows.
_WINDOW = 400
# A search's query and its empty result repeat the words of a fact without stating it.
_ONLY_LOOKS_FOR = re.compile(
    r"\bno (?:\w+ )?(?:results?|memor|match|notes?|records?)|\bnothing (?:found|about)|\bnot found"
    r"|\bquery\\*[\"']\s*:",
    re.IGNORECASE,
)
_TURNS_READ = 30
_COMPARED_BY_MEANING = 60


class Passage(NamedTuple):
    message: Message
    text: str


class PromptSearch:
    def __init__(self, conversation: SessionHistory, matcher: FactMatcher) -> None:
        self._conversation, self._matcher = conversation, matcher
        self._scene = conversation.scene
        self._prompt = chat_history.answering_prompt(self._scene)
        self._beginnings = [word[:3] for word in text_search.beginnings(matcher.expected.text)]
        self._statement_cache: dict[str, str | None] = {}
        matcher.compare(self._worth_comparing())

    def loaded(self, *, in_question: bool) -> Diagnosis | None:
        """Diagnose a fact that the model was given. With `in_question`, the question counts."""
        if (prompt := self._prompt) is None:
            return None
        question = self._scene.question
        if found := self._passage(_model_input(prompt, question)):
            return self._loaded(found.text, self._describe(found))
        summary = self._conversation.history.summary
        for other in reversed(self._scene.main_prompts):
            # Another agent of the same turn, such as a researcher, has a prompt of its own.
            messages = other.messages or []
            is_summariser = summary is not None and summary.made_in is self._scene.turn
            if messages[:1] != (prompt.messages or [])[:1] and not is_summariser:
                found = self._passage(
                    m for m in _model_input(other, question) if m.role != "assistant"
                )
                if found:
                    number = self._scene.main_prompts.index(other) + 1
                    where = f"{self._describe(found)}, in model call {number} but not in the last"
                    return self._loaded(found.text, where)
        text = self._statement(question or "") if in_question else None
        # A question is close in meaning to its answer, so only the same words count in it.
        if text and self._matcher.expected.fit(text):
            return self._loaded(text, "in the user's own message of this turn")
        return None

    def dropped(self, *, app_has_a_store: bool) -> Diagnosis | None:
        """Diagnose a fact that the chat had, and that the prompt's history has lost."""
        conversation, prompt = self._conversation, self._prompt
        if prompt is None or prompt.messages is None:
            return None
        said = (m for m in reversed(conversation.messages) if m.role == "user")
        message = next((m for m in said if self._statement(m.text)), None)
        if message is None:
            return self._dropped_result(prompt)
        found = self._dropped_message(message, prompt, app_has_a_store)
        return found and self._qualified(found, self._statement(message.text))

    def _dropped_message(
        self, message: EarlierMessage, prompt: Operation, app_has_a_store: bool
    ) -> Diagnosis | None:
        history, last_holder = self._conversation.history, self._last_turn_holding(message)
        statement = quote(self._statement(message.text))
        told = f"The user said {statement} in {self._name(message.turn)}"
        if not chat_history.is_fully_recorded(prompt):
            return Diagnosis(Stage.UNKNOWN, f"{told}. {_partly_recorded(prompt)}")
        if not history.is_carried and last_holder is message.turn:
            if app_has_a_store:
                return None
            return Diagnosis(Stage.DROPPED_FROM_HISTORY, f"{told}, but the prompt has no history.")
        if last_holder is not message.turn:
            told += f", and it was in the prompt until {self._name(last_holder)}"
        if (summary := history.replacing(message)) is None:
            kept = list(history.fates.values()).count(chat_history.Fate.KEPT)
            gone = f"The history was then trimmed: this prompt has {kept:,} of its "
            gone += f"{formatting.count(len(history.fates), 'earlier message')}."
        else:
            made = "" if summary.made_in is None else f", written in {self._name(summary.made_in)},"
            later = history.summary if self._statement(summary.text) else None
            if later is None:
                gone = f"A summary{made} replaced it and left it out: {quote(summary.text)}."
            else:
                gone = f"A summary{made} kept it, but the present one does not: "
                gone += f"{quote(later.text)}."
        return Diagnosis(Stage.DROPPED_FROM_HISTORY, f"{told}. {gone}")

    def never_said(self) -> str | None:
        """Return a sentence on what `loaded` and `dropped` searched without finding the fact."""
        prompt, conversation = self._prompt, self._conversation
        if prompt and chat_history.is_fully_recorded(prompt) and conversation.history.is_carried:
            turns = formatting.count(len(conversation.turns) - 1, "earlier turn")
            return f"It was not found in the prompt, nor in the {turns} of this chat."
        return None

    def _dropped_result(self, prompt: Operation) -> Diagnosis | None:
        """Diagnose a fact in a tool result that an earlier prompt had and this prompt lacks."""
        turns = {IN_TURN + t.id: t for t in list(self._conversation.turns)[: -_TURNS_READ - 1 : -1]}
        for scene in self._conversation.load_all(list(turns.values())):
            turn = turns[scene.key]
            for earlier in reversed(scene.main_prompts):
                results = (m for m in earlier.messages or () if m.role == "tool")
                if found := self._passage(results):
                    had = f"A tool's result had {quote(found.text)} in {self._name(turn)}"
                    if not chat_history.is_fully_recorded(prompt):
                        return Diagnosis(Stage.UNKNOWN, f"{had}. {_partly_recorded(prompt)}")
                    lost = "but the prompt that was answered no longer has that result"
                    dropped = Diagnosis(Stage.DROPPED_FROM_HISTORY, f"{had}, {lost}.")
                    return self._qualified(dropped, found.text)
        return None

    def _last_turn_holding(self, message: EarlierMessage) -> TurnSummary:
        """Find the last turn whose prompt had the message. History loses its oldest first."""
        later = [turn for turn, n in self._conversation.turns.items() if n > message.number]

        def has_lost_it(turn: TurnSummary) -> bool:
            scene = self._conversation.load(turn)
            prompt = scene and chat_history.answering_prompt(scene)
            messages = chat_history.before_the_question(prompt, turn.input) if prompt else []
            return not PromptText(messages).holds(message.text)

        return [message.turn, *later][bisect_left(later, True, key=has_lost_it)]

    def _name(self, turn: TurnSummary) -> str:
        if turn is self._scene.turn:
            return "this turn"
        return f"turn {self._conversation.turns[turn]} ({formatting.short_id(turn.id)})"

    def _describe(self, found: Passage) -> str:
        conversation, within = self._conversation, PromptText([found.message])
        summary = conversation.history.summary
        is_summary = summary and within.holds(summary.text) and self._statement(summary.text)
        if found.message.role == "summary" or is_summary:
            return "in the summary of the conversation"
        if found.message.role == "tool":
            return "as a tool's result"
        for message in reversed(conversation.messages):
            if self._statement(message.text) and within.holds(message.text):
                return f"as chat history: the {message.role} said it in {self._name(message.turn)}"
        if found.message.role in ("system", "developer"):
            return "as text in the system prompt, pasted from a place that is not recorded"
        if found.message.role == "attached":
            return "as text that was sent with the question"
        return f"as chat history, in a message of the {found.message.role}'s"

    def _loaded(self, text: str, where: str) -> Diagnosis:
        message = f"{quote(text)} reached the prompt {where}."
        return self._qualified(Diagnosis(Stage.LOADED, message), text)

    def _qualified(self, diagnosis: Diagnosis, statement: str | None) -> Diagnosis:
        return self._matcher.qualified(diagnosis, self._matcher.score(statement))

    def _worth_comparing(self) -> list[str]:
        """Return the sentences to compare by meaning: by words shared, then the user's latest."""
        if not self._matcher.has_meaning:
            return []
        said = [m.text for m in reversed(self._conversation.messages) if m.role == "user"]
        given = _model_input(self._prompt, self._scene.question) if self._prompt else []
        texts = [*said, *(m.text for m in reversed(given) if m.role != "assistant")]
        sentences = dict.fromkeys(sentence for text in texts for sentence in _sentences(text))
        return sorted(sentences, key=self._words_in, reverse=True)[:_COMPARED_BY_MEANING]

    def _passage(self, messages: Iterable[Message]) -> Passage | None:
        """Return a passage that states the fact, preferring a user's or tool's to the model's."""
        ordered = sorted(messages, key=lambda message: message.role == "assistant")
        return next((Passage(m, text) for m in ordered if (text := self._statement(m.text))), None)

    def _statement(self, text: str) -> str | None:
        """Return the sentence of the text that states the fact, if there is one."""
        if text not in self._statement_cache:
            fitting = filter(self._matcher.fit, filter(self._may_hold, _sentences(text)))
            self._statement_cache[text] = max(fitting, key=self._matcher.score, default=None)
        return self._statement_cache[text]

    def _may_hold(self, text: str) -> bool:
        """Return False for text that cannot hold the fact, to skip the slow comparison."""
        has_words = not text.isascii() or 2 * self._words_in(text) >= len(self._beginnings)
        return has_words or self._matcher.is_compared(text)

    def _words_in(self, text: str) -> int:
        lowered = text.lower()
        return sum(word in lowered for word in self._beginnings)


def _sentences(text: str) -> Iterator[str]:
    """Yield the sentences of the text that may state something."""
    for sentence in _SENTENCE_END.split(text):
        if not sentence.rstrip().endswith(("?", "？")) and not _ONLY_LOOKS_FOR.search(sentence):
            for start in range(0, max(len(sentence) - _WINDOW // 2, 1), _WINDOW // 2):
                yield sentence[start : start + _WINDOW].strip(" -*")


def _model_input(prompt: Operation, question: str | None) -> list[Message]:
    """Return the prompt without the turn's question and the model's own words since then."""
    messages = prompt.messages or []
    places = range(len(messages) - 1, -1, -1)
    asked = (
        i for i in places if messages[i].role == "user" and (question or "") in messages[i].text
    )
    if (place := next(asked, None)) is None:
        return messages
    before, _, after = messages[place].text.rpartition(question or messages[place].text or " ")
    later = [message for message in messages[place + 1 :] if message.role != "assistant"]
    return [*messages[:place], Message("attached", f"{before}\n{after}"), *later]


def _partly_recorded(prompt: Operation) -> str:
    cause = prompt.gaps[0] if prompt.gaps else "the prompt was trimmed when it was recorded"
    return f"It is not in the recorded prompt, but {cause}."
