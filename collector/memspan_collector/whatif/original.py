"""A recorded turn, with everything that a branch of it may draw on."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from memspan.conventions import IN_PROMPT, Kind
from memspan_collector import prose
from memspan_collector.analysis.findings import Finding, check
from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.memory import Memory
from memspan_collector.analysis.replay import Replay, replay
from memspan_collector.analysis.rules.rule import Rule
from memspan_collector.analysis.scene import Scene
from memspan_collector.analysis.settings import Policy
from memspan_collector.analysis.story import Story
from memspan_collector.model import Operation, TextPair
from memspan_collector.whatif.layout import Layout

Rewrite = Callable[[list[Operation]], list[Operation]]


class Original:
    """`fetch` gives a memory as of the turn by its id or a prefix, from anywhere in the store."""

    def __init__(
        self,
        scene: Scene,
        inquiry: Inquiry,
        rules: Sequence[Rule],
        verdicts: Mapping[TextPair, bool],
        policy: Policy,
        fetch: Callable[[str], Story],
    ) -> None:
        assert scene.turn is not None
        self.turn = scene.turn
        self.scene = scene
        self.inquiry = inquiry
        self.policy = policy
        self._rules = rules
        self._verdicts = verdicts
        self._fetch = fetch
        self._fetched: dict[str, Memory] = {}

    def replay(self, policy: Policy | None = None) -> Replay:
        return replay(self.inquiry, self.turn.id, self._rules, policy or self.policy)

    def findings_after(self, rewrite: Rewrite, policy: Policy) -> list[Finding]:
        """What the rules would find in this turn, had history been rewritten so."""
        fetched = (event.operation for m in self._fetched.values() for event in m.events)
        operations = {op.position: op for op in (*fetched, *self.inquiry.history.operations)}
        turns = [scene.turn for scene in self.inquiry.turns.values() if scene.turn]
        imagined = Inquiry(
            rewrite(list(operations.values())), turns, self.inquiry.settings, self._verdicts
        )
        return check(imagined, [imagined.turns[self.turn.id]], self._rules, policy).findings

    def memory(self, given: str) -> Memory:
        """By its id or a unique prefix. The turn's own memories are tried first."""
        own = {fact.id: fact.memory for fact in self.scene.facts}
        if found := own.get(given) or self._fetched.get(given):
            return found
        begun = [memory for id_, memory in own.items() if id_.startswith(given)]
        if len(begun) == 1 and given not in self.inquiry.history.memories:
            return begun[0]
        story = self._fetch(given)
        return self._fetched.setdefault(story.id, story.history.memory(story.id))

    def named(self, id_: str) -> str:
        fact = next((fact for fact in self.scene.facts if fact.id == id_), None)
        return self.memory(id_).named(self.moment) if fact is None else fact.name

    @cached_property
    def layouts(self) -> list[Layout]:
        return [Layout(self.scene, prompt) for prompt in self.scene.of_kind(Kind.PROMPT)]

    @cached_property
    def layout(self) -> Layout | None:
        """Of the model call that answered: the last that held a memory, or else the last."""
        holding = [
            layout
            for layout in self.layouts
            if layout.places or any(m.presence in IN_PROMPT for m in layout.prompt.mentions)
        ]
        return next(reversed(holding or self.layouts), None)

    @property
    def moment(self) -> Operation:
        """When the context was put together."""
        if self.layout is not None:
            return self.layout.prompt
        before_writes = self.scene.of_kind(Kind.LOAD) or self.scene.of_kind(Kind.RETRIEVE)
        return before_writes[-1] if before_writes else self.scene.last

    @property
    def which_call(self) -> str | None:
        if self.layout is None or len(self.layouts) == 1:
            return None
        number = self.layouts.index(self.layout) + 1
        return (
            f"The turn made {prose.count(len(self.layouts), 'model call')}; this is call {number}."
        )
