"""Opens the recording, and shows the page that the URL names."""

import time
from collections.abc import Callable

import streamlit as st

from memspan_collector.errors import MemspanError, NotFound
from memspan_collector.history.settings import Policy
from memspan_collector.progress import Progress
from memspan_collector.queries.dataset import Dataset
from memspan_collector.queries.queries import Queries
from memspan_viz import address, datasets, live
from memspan_viz.components import filters, frame, upload
from memspan_viz.components.markup import Content, dotted, heading, link, note, put, tag
from memspan_viz.context import Context
from memspan_viz.views import catalogue, welcome

_QUICK_SECONDS = 1


def show() -> None:
    began = time.monotonic()
    frame.apply_style()
    name, draw = catalogue.route()
    is_demo = address.get("demo") is not None
    place = f"{is_demo} {draw.__module__} {[address.get(p) for p in ('memory', 'list', 'start')]}"
    place += f" {upload.number()}"  # an upload's result is at the top of the page
    titles = {page: title for page, (title, _) in catalogue.TABS.items()}
    frame.top_bar(titles, name, place)
    live.switch()
    put(_remarks(is_demo))
    try:
        with st.container(key="waiting"), st.spinner("Reading the recording…"):
            dataset = datasets.shared(is_demo)
            queries = _queries(dataset, progress := _progress_bar())
            context = Context(dataset, queries, _policy(dataset), filters.selection())
            queries.findings(context.policy, progress)
    except MemspanError as error:
        put(note(str(error), tone="bad"))
        return
    # Each page has its own slot, so that no page inherits another's stale elements.
    # The slot in use is never emptied, or the browser would drop half-typed text.
    shown = catalogue.SUBPAGES.get(draw, name)
    slots = {
        page: st.container(key="page") if page == shown else st.empty()
        for page in (*catalogue.TABS, *catalogue.SUBPAGES.values())
    }
    with slots[shown]:
        upload.outcome()
        _draw(draw if queries.health.spans or name == "health" else welcome.show, context)
    live.end_page(context, shown, time.monotonic() - began)


def _draw(draw: Callable[[Context], None], context: Context) -> None:
    try:
        draw(context)
    except NotFound as error:
        back = link(address.to(), "Go to the overview")
        put(heading("That is not in this recording", f"{error} ", back, level=1))
    except MemspanError as error:
        put(note(str(error), tone="bad"))


def _remarks(is_demo: bool) -> Content:
    """Name the settings that links carry from page to page, each with a way to undo it."""
    policy, filtered = address.get("policy"), filters.in_words()
    own_data = link(address.to(demo=None, **address.NO_FILTERS), "Back to your data")
    clear = link(address.here(**address.NO_FILTERS), "Clear filters")
    remarks = dotted(
        ["Showing the demo. ", own_data] if is_demo else None,
        link(address.to(page="findings"), f"Policy: {policy}") if policy in list(Policy) else None,
        filtered and [f"Lists are filtered by {filtered}. ", clear],
    )
    return remarks and tag("div.remarks", remarks)


def _policy(dataset: Dataset) -> Policy:
    return next((p for p in Policy if p == address.get("policy")), dataset.settings.policy)


def _queries(dataset: Dataset, progress: Progress) -> Queries:
    """Return up-to-date queries, or the previous ones while live updates are off."""
    shown: tuple[Dataset, Queries] | None = st.session_state.get("shown")
    if shown is None or shown[0] is not dataset or not live.is_paused():
        shown = st.session_state["shown"] = (
            dataset,
            dataset.cached_queries(progress, datasets.MAX_AGE),
        )
    return shown[1]


def _progress_bar() -> Progress:
    place, quiet_until = st.empty(), time.monotonic() + _QUICK_SECONDS

    def show(doing: str, done: int, total: int) -> None:
        if done >= total:
            place.empty()
        elif time.monotonic() > quiet_until:
            place.progress(done / total, f"{doing}: {done / total:.0%}")

    return show
