"""The list of pages. To add one, write a module with `show(context)` and enter it in `TABS`."""

from collections.abc import Callable

from memspan_viz import address
from memspan_viz.components import branch_url
from memspan_viz.context import Context
from memspan_viz.views import (
    compare,
    evaluation,
    findings,
    health,
    memories,
    memory,
    overview,
    timeline,
)
from memspan_viz.views.branch import page as branch
from memspan_viz.views.replay import page as replay

Page = Callable[[Context], None]

TABS: dict[str, tuple[str, Page]] = {
    "overview": ("Overview", overview.show),
    "replay": ("Replay", replay.show),
    "memories": ("Memory", memories.show),
    "timeline": ("Timeline", timeline.show),
    "findings": ("Findings", findings.show),
    "eval": ("Eval", evaluation.show),
    "compare": ("Compare", compare.show),
    "health": ("Health", health.show),
}
"""Each tab's title and page, by the value of the URL parameter `page`."""
SUBPAGES: dict[Page, str] = {memory.show: "memory", branch.show: "branch"}
"""The names of the pages that have no tab of their own."""


def route() -> tuple[str, Page]:
    """Return the tab and the page that the URL asks for."""
    if address.get("turn"):
        return "replay", branch.show if branch_url.is_asked_for() else replay.show
    if address.get("memory"):
        return "memories", memory.show
    name = address.get("page")
    name = name if name in TABS else "overview"
    return name, TABS[name][1]
