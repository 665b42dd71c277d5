"""The URL says what is shown, so every view survives a reload, the Back button and new data."""

from urllib.parse import urlencode

import streamlit as st

NO_FILTERS: dict[str, None] = dict.fromkeys(("session", "user", "provider", "time", "from", "to"))
"""The filters' URL parameters. Pass these to `to` or `here` for a link that clears them."""
# These URL parameters are kept from page to page.
_CARRIED = ("demo", "policy", *NO_FILTERS)
_MAX_DIGITS = 12


def get(name: str) -> str | None:
    return st.query_params.get(name)


def number(name: str) -> int | None:
    value = get(name) or ""
    return int(value) if value.isdecimal() and len(value) <= _MAX_DIGITS else None


def to(**parameters: str | int | None) -> str:
    """Return the URL of another view."""
    return _href(_carrying(parameters))


def here(**changes: str | int | None) -> str:
    """Return this view's URL with some parameters changed. None removes a parameter."""
    return _href(_present({**st.query_params.to_dict(), **changes}))


def go(**parameters: str | int | None) -> None:
    """From a widget's callback: follow `to(**parameters)`."""
    st.query_params.from_dict(_carrying(parameters))


def change(**changes: str | int | None) -> None:
    """From a widget's callback: follow `here(**changes)`."""
    st.query_params.from_dict(_present({**st.query_params.to_dict(), **changes}))


def _carrying(parameters: dict[str, str | int | None]) -> dict[str, str]:
    current = st.query_params.to_dict()  # each call to Streamlit is slow, and a page has many links
    carried = {name: current.get(name) for name in _CARRIED if name not in parameters}
    return _present({**parameters, **carried})


def _present(parameters: dict[str, str | int | None]) -> dict[str, str]:
    return {name: str(value) for name, value in parameters.items() if value is not None}


def _href(parameters: dict[str, str]) -> str:
    return "?" + urlencode(parameters)
