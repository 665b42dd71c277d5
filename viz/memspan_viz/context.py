"""The argument of each page's `show`: the dataset, its queries and the chosen policy."""

from dataclasses import dataclass

import streamlit as st

from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy
from memspan_collector.model import TurnSummary
from memspan_collector.queries.dataset import Dataset
from memspan_collector.queries.findings import FindingQueries
from memspan_collector.queries.queries import Queries


@dataclass(frozen=True)
class Context:
    """What every page is given."""

    dataset: Dataset
    queries: Queries
    """Made once for each page load, so that the index is updated only once."""
    policy: Policy
    selection: Selection
    """The filters in the URL."""

    @property
    def findings(self) -> FindingQueries:
        return self.queries.findings(self.policy)

    def remember(self, turn: TurnSummary) -> None:
        st.session_state["last-turn"] = turn.id

    def default_turn(self) -> TurnSummary | None:
        """Among the filtered turns, return the one last viewed, else the worst, else the newest."""
        turns, seen = self.queries.turns, st.session_state.get("last-turn")
        if seen and turns.is_selected(seen, self.selection):
            return self.queries.turn(seen)
        if worst := self.findings.suspects(self.selection, 0, 1).items:
            return worst[0].turn
        return next(iter(turns.newest_turns(self.selection, 1)), None)
