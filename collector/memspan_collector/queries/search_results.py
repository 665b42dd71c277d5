"""Ranks the candidates of a text search, and cuts a page of them down to excerpts."""

from collections.abc import Sequence
from dataclasses import replace

from memspan_collector import formatting
from memspan_collector.history.excerpts import Excerpts
from memspan_collector.history.selection import Slice, cut
from memspan_collector.history.text_search import Query, TurnMatch, without_near_misses
from memspan_collector.queries.memories import Tally

_TURN_EXCERPT, _MEMORY_EXCERPT = 120, 240


def page_of_turns(
    query: Query, matches: Sequence[TurnMatch], start: int, limit: int
) -> Slice[TurnMatch]:
    said = without_near_misses([(m.fit, m) for m in matches if m.fact is None])
    page = cut([*said, *(match for match in matches if match.fact)], limit, start)
    questions = Excerpts(query.text, (match.turn.input or "" for match in matches))
    answers = Excerpts(query.text, (match.turn.output or "" for match in matches))

    def shortened(match: TurnMatch) -> TurnMatch:
        turn = match.turn
        question = turn.input and questions.of(turn.input, _TURN_EXCERPT)
        answer = turn.output and answers.of(turn.output, _TURN_EXCERPT)
        return replace(match, shortened=replace(turn, input=question, output=answer))

    return replace(page, items=list(map(shortened, page.items)))


def page_of_memories(
    query: Query, candidates: Sequence[Tally], start: int, limit: int
) -> Slice[Tally]:
    """The best match is first, and the order of `candidates` breaks ties."""
    scored = [
        (fit, (tally, version))
        for tally in candidates
        for fit, version in [query.fit_memory(tally.memory)]
        if fit
    ]
    page = cut(without_near_misses(sorted(scored, key=lambda each: -each[0])), limit, start)
    texts = {version: formatting.label(version.content) for _, (_, version) in scored if version}
    excerpts = Excerpts(query.text, texts.values())
    tallies = []
    for tally, version in page.items:
        present = tally.memory.state.version
        is_old = version and present and version.fingerprint != present.fingerprint
        excerpt = excerpts.of(texts[version], _MEMORY_EXCERPT) if version else None
        tallies.append(replace(tally, old_version=version if is_old else None, excerpt=excerpt))
    return Slice(tallies, page.start, page.total)
