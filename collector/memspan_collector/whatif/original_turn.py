"""The recorded turn that a branch starts from, with its history, rules and prompts."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import chain

from memspan.conventions import IN_PROMPT, Kind
from memspan_collector import formatting
from memspan_collector.errors import NotFound
from memspan_collector.formatting import count
from memspan_collector.history import tool_use
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory
from memspan_collector.history.scene import Scene
from memspan_collector.history.settings import Policy
from memspan_collector.model import Operation
from memspan_collector.model_client import Reply
from memspan_collector.queries.queries import Queries
from memspan_collector.rules.findings import Finding, Replay, replay
from memspan_collector.rules.rule import Rule
from memspan_collector.whatif.prompt_layout import PromptLayout

Rewrite = Callable[[list[Operation]], list[Operation]]
_CALLS_SHOWN = 160


class OriginalTurn:
    """`resolve` gives the id of any memory in the store, from the id or a unique prefix.

    `call` is the number of the model call to change and re-run, from 1, if the user chose one.
    """

    def __init__(
        self,
        scene: Scene,
        inquiry: Inquiry,
        rules: Sequence[Rule],
        policy: Policy,
        resolve: Callable[[str], str],
        call: int | None = None,
    ) -> None:
        assert scene.turn is not None
        self.turn = scene.turn
        self.scene = scene
        self.inquiry = inquiry
        self.policy = policy
        self._rules = rules
        self._resolve = resolve
        self.prompts, self.chosen_call = scene.of_kind(Kind.PROMPT), call
        if call is not None and not 1 <= call <= len(self.prompts):
            known = count(len(self.prompts), "model call")
            raise NotFound(f"The turn has no call {call}; it has {known} on record.")

    @classmethod
    def load(
        cls, queries: Queries, turn: str, policy: str | None = None, call: int | None = None
    ) -> "OriginalTurn":
        rules, resolve = queries.view.config.rules, partial(queries.resolve, "memory")
        return cls(*queries.scene(turn), rules, queries.policy(policy), resolve, call)

    def replay(self, policy: Policy | None = None) -> Replay:
        return replay(self.scene, self.inquiry, self._rules, policy or self.policy)

    def findings_after(
        self, rewrite: Rewrite, memories: Iterable[Memory], policy: Policy
    ) -> list[Finding]:
        """Return the findings after `rewrite` is applied to this turn and these memories."""
        keys = {self.scene.key, *(op.scene for memory in memories for op in memory.operations)}
        operations = [op for scene in self.inquiry.load(keys) for op in scene.operations]
        counterfactual = self.inquiry.counterfactual(rewrite(operations))
        return replay(
            counterfactual.scenes[self.scene.key], counterfactual, self._rules, policy
        ).findings

    def memory(self, given: str) -> Memory:
        """Find a memory by its id or a unique prefix, trying the turn's own memories first."""
        with_prefix = [fact.memory for fact in self.scene.facts if fact.id.startswith(given)]
        if (exact := self.inquiry.history.memory(given)).operations:
            return exact
        return (
            with_prefix[0]
            if len(with_prefix) == 1
            else self.inquiry.history.memory(self._resolve(given))
        )

    def named(self, id_: str) -> str:
        if fact := next((fact for fact in self.scene.facts if fact.id == id_), None):
            return fact.name
        try:
            return self.memory(id_).named(self.moment)
        except NotFound:  # a saved branch may outlive a memory that was pruned
            return formatting.quote(None, id_)

    @cached_property
    def layout(self) -> PromptLayout | None:
        """The chosen prompt, or else the last with a memory in it, or else the last."""
        if self.chosen_call is not None:
            return PromptLayout(self.scene, self.prompts[self.chosen_call - 1])
        layouts = (PromptLayout(self.scene, prompt) for prompt in reversed(self.prompts))
        if (last := next(layouts, None)) is None or not self.scene.facts:
            return last
        holding = (each for each in chain([last], layouts) if each.places or _loads(each.prompt))
        return next(holding, last)

    @property
    def call(self) -> int | None:
        """The number of the model call whose prompt a branch changes, from 1."""
        numbered = enumerate(self.prompts, 1)
        return next((n for n, op in numbered if self.layout and op is self.layout.prompt), None)

    @cached_property
    def offer(self) -> tool_use.Offer | None:
        return tool_use.offers(self.scene).get(self.layout.prompt.span) if self.layout else None

    @cached_property
    def reply(self) -> Reply | None:
        """What a re-run should reproduce: the call's tool calls, or else the recorded answer."""
        text = self.turn.output
        if self.layout is not None:
            prompt = self.layout.prompt
            if calls := tool_use.calls_replying_to(self.scene, prompt):
                return Reply("", tuple(calls))
            if self.chosen_call not in (None, len(self.prompts)):
                own = (op for op in self.scene.of_kind(Kind.ANSWER) if op.call == prompt.call)
                text = next((op.output for op in own), None)
        return None if text is None else Reply(text)

    @property
    def moment(self) -> Operation:
        """The operation at which the turn's context was put together."""
        if self.layout is not None:
            return self.layout.prompt
        before_writes = self.scene.of_kind(Kind.LOAD) or self.scene.of_kind(Kind.RETRIEVE)
        return before_writes[-1] if before_writes else self.scene.last

    @cached_property
    def which_call(self) -> str | None:
        """Say which call is changed, and whether the memories had already shaped an earlier one."""
        if self.call is None or len(self.prompts) == 1:
            return None
        said = f"The turn made {count(len(self.prompts), 'model call')}; this is call {self.call}."
        for number, prompt in enumerate(self.prompts[: self.call - 1], 1):
            if _loads(prompt) and (calls := tool_use.calls_replying_to(self.scene, prompt)):
                called = formatting.shorten(", ".join(map(str, calls)), _CALLS_SHOWN)
                return (
                    f"{said} Call {number} had memories too, and called {called}, which stays as "
                    f"it was recorded. To see what decided that, choose call {number}."
                )
        return said


def _loads(prompt: Operation) -> bool:
    return any(mention.presence in IN_PROMPT for mention in prompt.mentions)
