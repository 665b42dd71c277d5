"""Infers the origin of each write that reports none, from the words of its own turn.

An extractor rewords, and an assistant repeats what it was told. So the user gets the benefit of
the doubt, and a fact that could be a rewording of the user's message stays of unknown origin.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from memspan.conventions import Kind, Role
from memspan_collector.history import claims
from memspan_collector.history.origins import cues
from memspan_collector.history.origins.dialogue import Dialogue, Exchange, ToolResult
from memspan_collector.history.origins.inference import Basis, Inference
from memspan_collector.model import Mention, Operation

_Stems = frozenset[str]
_WRITES = (Kind.STORE, Kind.UPDATE, Kind.SUPERSEDE)
# Words that extractors add, whoever spoke.
_FRAMING = claims.claim(
    "assistant customer mentioned stated shared asked wants needs interested looking recently"
).stems
# Shares of a fact's content words.
_HALF, _MOST, _NEARLY_ALL = 0.5, 0.65, 0.75
# Fewer words than this can be a rewording of the user's message, or occur in a page by chance.
_TELLING = 3
_PASSAGE = 400
_PASSAGES_STEMMED = 6
# Nearly every stem begins as its word does for this many letters.
_PREFIX = 3


def with_inferred_origins(operations: list[Operation]) -> list[Operation]:
    """Return sorted operations of whole turns, with an `Inference.label` where one can be given."""
    writing = {op.turn for op in operations if op.kind in _WRITES and op.turn is not None}
    turns: dict[str | None, list[Operation]] = defaultdict(list)
    for op in operations if writing else ():
        if op.turn in writing:
            turns[op.turn].append(op)
    labelled = {op.span: op for turn in turns.values() for op in _labelled_writes(turn)}
    return [labelled.get(op.span, op) for op in operations] if labelled else operations


def _labelled_writes(turn: Sequence[Operation]) -> Iterator[Operation]:
    writes = [op for op in turn if op.kind in _WRITES and any(map(_lacks_origin, op.mentions))]
    if not writes or not (dialogue := Dialogue(turn)).exchanges:
        return
    for op in writes:
        mentions = [_labelled(m, op, dialogue) if _lacks_origin(m) else m for m in op.mentions]
        if mentions != op.mentions:
            yield replace(op, mentions=mentions)


def _lacks_origin(mention: Mention) -> bool:
    is_described = mention.origin is not None or mention.derived_from
    return mention.role is Role.WRITTEN and mention.content is not None and not is_described


def _labelled(mention: Mention, op: Operation, dialogue: Dialogue) -> Mention:
    found = _Attribution(claims.plain(mention.content), op, dialogue).infer()
    return mention if found is None else replace(mention, origin=found.label)


def states(message: str, fact: object) -> bool:
    """Return whether a user's message states nearly all of a fact, and does not deny it."""
    wanted = claims.claim(fact)
    return any(
        _share(said.stems, wanted.stems - _FRAMING) >= _NEARLY_ALL
        and said.negated == wanted.negated
        for said in map(claims.claim, cues.statements(message))
    )


class _Attribution:
    """Looks for one fact in one dialogue."""

    def __init__(self, text: str, write: Operation, dialogue: Dialogue) -> None:
        self._text, self._write, self._dialogue = text, write, dialogue
        claim = claims.claim(text)
        self._stems, self._specifics = claim.stems - _FRAMING, claim.specifics
        self._is_personal = cues.is_about_the_user(text, write.user)

    def infer(self) -> Inference | None:
        exchanges = self._dialogue.exchanges
        if not self._stems:
            return None
        if any(map(self._was_stated, reversed(exchanges))):
            return Inference(Basis.USER)
        for exchange, following in zip(exchanges, [*exchanges[1:], None], strict=True):
            deed = self._own_deed(exchange)
            if not deed and (result := self._result_with_it(exchange)):
                return Inference(Basis.EXTERNAL if result.is_external else Basis.TOOL, result.tool)
            if following is not None and self._is_confirmed(exchange, following):
                return Inference(Basis.CONFIRMED)
            if basis := self._assistants_part(exchange):
                return Inference(basis)
        return Inference(Basis.USER) if self._was_implied(exchanges[-1]) else None

    def _was_stated(self, exchange: Exchange) -> bool:
        stated = self._found_in(cues.statements(exchange.said))
        share = _share(stated, self._stems)
        if share < _HALF and (len(stated) < 2 or share < _HALF / 2):
            return False
        added = self._added_after(exchange)
        if exchange is not (own := self._dialogue.exchanges[-1]):
            added |= self._added_after(own) - stated
        if added & self._specifics:
            return False
        return share >= _NEARLY_ALL or len(added) <= (share >= _HALF)

    def _was_implied(self, exchange: Exchange) -> bool:
        """Return whether a question gave the fact away, as "Where can I walk my dog?" does."""
        said = self._found_in([exchange.said])
        recalled = (self._found_in([memory]) for memory in self._dialogue.memories)
        return (
            self._is_personal
            and _share(said, self._stems) >= _HALF
            and not self._added_after(exchange)
            and not any(said <= words for words in recalled)
        )

    def _added_after(self, exchange: Exchange) -> _Stems:
        """Return the fact's words that a tool or the assistant used, and the user did not."""
        if not (rest := self._stems - self._found_in([exchange.said])):
            return rest
        spoken = (part for reply in exchange.replies for part in self._assertions(reply))
        fetched = (_best_passage(result.text, rest, self._text) for result in exchange.results)
        return rest & self._found_in(spoken).union(*fetched)

    def _result_with_it(self, exchange: Exchange) -> ToolResult | None:
        if self._is_personal and cues.reports_a_request(self._text):
            return None
        said = self._found_in(cues.statements(exchange.said))
        asked = self._found_in([exchange.said])
        could_be_reworded = self._is_personal and self._has_disclosed(exchange)
        best, most = None, 0
        for result in exchange.results:
            # A result often repeats the call's arguments, which are the model's words.
            wanted = self._stems - said - (self._found_in([result.call]) - asked)
            found = _best_passage(result.text, wanted, self._text)
            is_telling = len(found) >= _TELLING or (
                not could_be_reworded and bool((found - asked) & self._specifics)
            )
            needed = _NEARLY_ALL if could_be_reworded else _HALF
            is_enough = _share(found, wanted) >= needed and self._covers(found | asked, _HALF)
            if is_telling and is_enough and len(found) > most:
                best, most = result, len(found)
        return best

    def _is_confirmed(self, exchange: Exchange, following: Exchange) -> bool:
        if not cues.agrees(following.said):
            return False
        return self._covers(self._found_in([*exchange.replies[-1:], following.said]), _HALF)

    def _own_deed(self, exchange: Exchange) -> bool:
        """Return whether the fact retells what the assistant did, which its tools will echo."""
        deed = cues.own_deed(self._best_sentence(exchange, self._stems)) if exchange.results else ""
        return self._is_personal and bool(deed and self._found_in([deed]))

    def _assistants_part(self, exchange: Exchange) -> Basis | None:
        """Return how the assistant said the fact, if it cannot have had it from anyone else."""
        if cues.agrees(exchange.said) or (self._is_personal and cues.reports_a_request(self._text)):
            return None
        new = self._stems - self._found_in(each.said for each in self._dialogue.exchanges)
        sentence = self._best_sentence(exchange, new)
        basis = cues.kind_of_reply(sentence)
        spoken = (part for reply in exchange.replies for part in self._assertions(reply))
        own = new & self._found_in([sentence])
        if len(own) < 2 and not own & self._specifics:
            return None
        if (is_long := len(claims.sentences(self._text)) > 1) or basis is Basis.SELF:
            own = new & self._found_in(
                part for part in spoken if is_long or not cues.addresses_user(part)
            )
        # What the assistant says of itself is no rewording of the user, so less of it is enough.
        if _share(own, new) < (_HALF if basis is Basis.SELF else _MOST):
            return None
        if self._could_be_reworded(exchange, basis, own) or self._was_given(own):
            return None
        could_be_fetched = exchange.results or not self._dialogue.is_whole
        # A hedge that the fact has too may be a source's, or a permission: "staff may".
        is_plain = basis is Basis.REPLY or claims.HEDGE.search(self._text)
        return None if is_plain and could_be_fetched else basis

    def _could_be_reworded(self, exchange: Exchange, basis: Basis, own: _Stems) -> bool:
        """Return whether the assistant may only have put the user's message in other words."""
        if basis is Basis.REPLY:
            if self._is_personal and not cues.names_the_assistant(self._text):
                return self._has_disclosed(exchange) or cues.mentions_oneself(exchange.said)
            return cues.discloses(exchange.said) and not self._is_verbatim(exchange)
        if not self._is_personal:
            return False
        if not self._has_disclosed(exchange):
            return not self._covers(own, _HALF)
        if basis is Basis.GUESS and own == self._stems:
            return False
        return len(own) < _TELLING or not self._covers(own, _HALF if basis is Basis.SELF else _MOST)

    def _is_verbatim(self, exchange: Exchange) -> bool:
        """Return whether the write is the whole reply, as in a store that keeps every message."""
        return self._text.strip() == exchange.replies[-1].strip()

    def _has_disclosed(self, exchange: Exchange) -> bool:
        earlier = (each.said for each in self._dialogue.exchanges)
        return cues.discloses(exchange.said) or any(
            cues.mentions_oneself(said) and cues.discloses(said) for said in earlier
        )

    def _was_given(self, own: _Stems) -> bool:
        """Return whether the app's own text, or the provider's input, has half of these words."""
        given = self._write.input or ""
        for exchange in self._dialogue.exchanges if given else ():
            for text in (exchange.said, *exchange.replies):
                given = given.replace(text, "")
        texts = (*self._dialogue.background, given.replace(self._text, ""))
        return any(_share(_best_passage(text, own, self._text), own) > _HALF for text in texts)

    def _best_sentence(self, exchange: Exchange, wanted: _Stems) -> str:
        parts = (part for reply in exchange.replies for part in self._assertions(reply))
        # Of equally good sentences take the last, which is the answer and not a tool's call.
        return max(
            reversed(list(parts)),
            key=lambda part: len(claims.claim(part).stems & wanted),
            default="",
        )

    def _assertions(self, reply: str) -> Iterator[str]:
        if self._found_in([reply]):
            yield from filter(None, map(cues.asserted, claims.sentences(reply)))

    def _found_in(self, texts: Iterable[str]) -> _Stems:
        return frozenset().union(*(claims.claim(text).stems & self._stems for text in texts))

    def _covers(self, found: _Stems, share: float) -> bool:
        return _share(found, self._stems) >= share


def _share(found: _Stems, wanted: _Stems) -> float:
    return len(found & wanted) / len(wanted) if wanted else 0


def _best_passage(text: str, wanted: _Stems, fact: str) -> _Stems:
    """Return the most of the wanted words that one passage of a text of any length has."""
    size = max(_PASSAGE, 2 * len(fact))
    passages = [text[start : start + size] for start in range(0, len(text), size // 2)]
    if len(passages) > _PASSAGES_STEMMED:  # stemming is slow, so rank by a cheap test first
        prefixes = {stem[:_PREFIX] for stem in wanted}
        passages.sort(key=lambda passage: -sum(map(passage.lower().__contains__, prefixes)))
    found = (claims.claim(passage).stems & wanted for passage in passages[:_PASSAGES_STEMMED])
    return max(found, key=len, default=frozenset())
