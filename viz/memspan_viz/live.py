"""Live updates. Each page says what it shows, and `browser.js` asks whether there is more."""

import hashlib
from dataclasses import dataclass
from urllib.parse import urlencode

import msgspec
import streamlit as st
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from memspan_collector.errors import MemspanError
from memspan_collector.formatting import count
from memspan_collector.history.counts import Count
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy
from memspan_collector.queries.queries import Queries
from memspan_viz import address, datasets
from memspan_viz.components import frame
from memspan_viz.components.markup import put, tag
from memspan_viz.context import Context

_PATH = "new-data"
# When a page offers new data with a button instead of redrawing. These pages have lists that new
# data reorders, which would move or close what the user is reading.
_HOLDS = {
    **dict.fromkeys(("findings", "eval", "compare"), "always"),
    **dict.fromkeys(("overview", "memories", "memory"), "while-reading"),
}


@dataclass(frozen=True)
class _Snapshot:
    is_demo: bool
    policy: Policy
    selection: Selection
    revision: str
    turns: int
    findings: int


def switch() -> None:
    with st.container(key="live"):
        st.toggle("Live", value=True, key="is-live", help="Show new data as it is recorded.")


def is_paused() -> bool:
    return not st.session_state.get("is-live", True)


def end_page(context: Context, page: str, seconds_to_draw: float) -> None:
    """Tell the browser which address and which data were drawn."""
    is_demo = address.get("demo") is not None
    shown = _snapshot(context.queries, is_demo, context.policy, context.selection)
    poll = f"{_PATH}?{urlencode({'shown': msgspec.json.encode(shown)})}"
    has_list = shown.findings or page != "findings"
    hold = "always" if address.number("start") else _HOLDS.get(page) if has_list else None
    put(
        tag(
            "div.drawn",
            tag("button.new-data", hidden=""),
            data_address=address.here(),
            data_width=str(frame.window_width()),
            data_poll=None if is_paused() else poll,
            data_hold=hold,
            data_milliseconds=str(round(1_000 * seconds_to_draw)),
        )
    )


def _new_data(request: Request) -> Response:
    """Answer with a few words on what is new since the page was drawn, or with null."""
    try:
        shown = msgspec.json.decode(request.query_params.get("shown", ""), type=_Snapshot)
        queries = datasets.shared(shown.is_demo).cached_queries(max_age=datasets.MAX_AGE)
        if _revision(queries) == shown.revision:
            return JSONResponse(None)
        now = _snapshot(queries, shown.is_demo, shown.policy, shown.selection)
    except (msgspec.DecodeError, MemspanError) as error:
        return Response(str(error), 400, media_type="text/plain")
    added = {"new finding": now.findings - shown.findings, "new turn": now.turns - shown.turns}
    return JSONResponse(next((count(n, noun) for noun, n in added.items() if n > 0), "New data"))


def _snapshot(queries: Queries, is_demo: bool, policy: Policy, selection: Selection) -> _Snapshot:
    turns = queries.turns.totals(selection)[Count.TURNS]
    findings = queries.findings(policy).count(selection)
    return _Snapshot(is_demo, policy, selection, _revision(queries), turns, findings)


def _revision(queries: Queries) -> str:
    return hashlib.sha256(repr(queries.revision).encode()).hexdigest()[:16]


ROUTE = Route(f"/{_PATH}", _new_data)
