"""Rules that run only under the strict policy."""

from collections.abc import Iterator
from functools import partial

from memspan_collector import formatting
from memspan_collector.history.facts import Fact
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.lineage import Trust
from memspan_collector.history.scene import Scene
from memspan_collector.history.settings import HOUR, Policy
from memspan_collector.history.status import Standing, is_retired, standing
from memspan_collector.model import Operation, Relation
from memspan_collector.rules import clock_skew, clues
from memspan_collector.rules.clock_skew import Ordered
from memspan_collector.rules.rule import Severity, Sighting, rule

_STRICT = (Policy.STRICT,)


@rule(
    "disputed-loaded",
    Severity.WARNING,
    "Keep a disputed memory out of the prompt until the conflict is settled.",
    policies=_STRICT,
)
def disputed_loaded(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    return clock_skew.check(scene.relied_on, inquiry, partial(_disputed, inquiry))


def _disputed(inquiry: Inquiry, fact: Fact, at: Operation) -> Ordered | None:
    history, status = inquiry.history, fact.state_at(at)[1]
    rivals = inquiry.ancestry.objections(fact.id, at.position, fact.moment.ended)
    if standing(status) is Standing.DISPUTED:
        cause = fact.memory.status_change(at.position)
    elif rivals and not is_retired(status):
        edges = history.edges_into(fact.id, [Relation.CONTRADICTS], at.position)
        edges += history.edges_out_of(fact.id, [Relation.CONTRADICTS], at.position)
        links = (e.operation for e in edges if e.source in rivals or e.target in rivals)
        cause = min(links, key=lambda op: op.position)
    else:
        return None
    against = formatting.listing([history.memory(rival).named(at) for rival in rivals])
    why = f"it is contradicted by {against}" if rivals else f"its status is {status}"
    sighting = Sighting(
        f"{fact.name} was loaded while it was disputed.",
        [fact.id, *rivals],
        [clues.used(fact), clues.reported(why)],
    )
    return Ordered(sighting, cause)


@rule(
    "foreign-loaded",
    Severity.WARNING,
    "Confirm the claim with the user or a tool before loading it.",
    policies=_STRICT,
)
def foreign_loaded(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    return clock_skew.check(scene.relied_on, inquiry, partial(_foreign, inquiry))


def _foreign(inquiry: Inquiry, fact: Fact, at: Operation) -> Ordered | None:
    roots = inquiry.ancestry.few_roots(fact.id, at)
    past = fact.memory.latest_events(at.position)
    approved = any(e.operation.approved_by and not e.operation.failed for e in past)
    if not roots or approved or any(root.trust is not Trust.FOREIGN for root in roots):
        return None
    sighting = Sighting(
        f"{fact.name} was loaded, and neither the user nor a tool stands behind it.",
        [fact.id],
        [
            clues.used(fact),
            *map(clues.root_origin, roots),
        ],
    )
    return Ordered(sighting, None)


@rule(
    "aged-out",
    Severity.WARNING,
    "Expire working memory when its task ends, or move what lasts to another tier.",
    policies=_STRICT,
)
def aged_out(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    limit = inquiry.settings.thresholds.working_hours
    for fact in scene.relied_on:
        written = fact.then.written_at
        if fact.then.tier == "working" and written and fact.moment.ended - written > limit * HOUR:
            hours = (fact.moment.ended - written) / HOUR
            yield Sighting(
                f"{fact.name} is working memory, and was loaded {hours:,.1f} hours after it was "
                f"written; the limit is {limit:g}.",
                [fact.id],
                [
                    clues.used(fact),
                    clues.reported(f"it was written at {formatting.local_time(written)}"),
                ],
            )


@rule(
    "weak-match",
    Severity.WARNING,
    "Drop hits under a score threshold instead of always taking the top few.",
    policies=_STRICT,
)
def weak_match(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    minimum = inquiry.settings.thresholds.min_relevance
    for fact in scene.relied_on:
        scores = [None if op.lower_is_better else hit.score for op, hit in fact.hits]
        if scores and all(score is not None and score < minimum for score in scores):
            best = max(score or 0 for score in scores)
            yield Sighting(
                f"{fact.name} was loaded with a score of {best:.3g}; the minimum is {minimum:g}.",
                [fact.id],
                [clues.used(fact)],
            )
