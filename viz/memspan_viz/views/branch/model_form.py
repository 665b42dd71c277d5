"""The form that says which model to ask, and what a right answer holds."""

import os
from typing import NamedTuple

import streamlit as st

from memspan_collector.errors import MemspanError
from memspan_collector.model_client import Endpoint
from memspan_collector.whatif.branch_store import SavedBranch
from memspan_collector.whatif.experiment import (
    KEY_VARIABLE,
    RETRIES,
    TIMED_OUT,
    TIMEOUT,
    UNAUTHORIZED,
    usual_temperature,
)
from memspan_viz.components.markup import note, put
from memspan_viz.settings import MODEL_URL_VARIABLE, MODEL_VARIABLE, SHARED_VARIABLE

_MAX_REPEATS, _MAX_SECONDS = 20, 3_600
_ONLY_CONFIGURED = (
    f"A shared viewer calls only the model that {MODEL_URL_VARIABLE} and {MODEL_VARIABLE} name "
    "when it starts."
)


class ModelChoice(NamedTuple):
    url: str
    model: str
    repeats: int
    seconds: int
    typed_key: str

    def endpoint(self) -> Endpoint:
        if not (self.url and self.model):
            advice = _ONLY_CONFIGURED if _is_shared() else "Type an endpoint and a model first."
            raise MemspanError(advice)
        # The configured API key goes only to the configured endpoint, never to a typed URL.
        configured = _setting(KEY_VARIABLE) if self.url == _setting(MODEL_URL_VARIABLE) else None
        key, temperature = self.typed_key or configured, usual_temperature(self.repeats)
        return Endpoint(self.url, self.model, key, self.seconds, temperature, RETRIES)


def show(turn: str) -> ModelChoice:
    url, model = _setting(MODEL_URL_VARIABLE), _setting(MODEL_VARIABLE)
    is_shared, key = _is_shared(), ""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        typed_url = st.text_input(
            "OpenAI-compatible endpoint",
            url,
            key="rerun-url",
            placeholder="http://127.0.0.1:11434/v1",
            disabled=is_shared,
            persist_state="session",
        )
        typed_model = st.text_input(
            "Model",
            model,
            key="rerun-model",
            disabled=is_shared,
            persist_state="session",
        )
        if not is_shared:
            url, model = typed_url.strip(), typed_model.strip()
            key = st.text_input(
                "API key",
                key="rerun-key",
                type="password",
                autocomplete="off",
                placeholder="optional; never saved",
                persist_state="session",
            )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input(
            "A right answer holds",
            key=_expect_key(turn),
            placeholder="optional",
            persist_state="session",
        )
        repeats = _number("Repeats", _MAX_REPEATS, 1)
        seconds = _number("Seconds for a call", _MAX_SECONDS, TIMEOUT)
    if is_shared and not (url and model):
        put(note(_ONLY_CONFIGURED))
    return ModelChoice(url, model, repeats, seconds, key.strip())


def expected(turn: str) -> str | None:
    """Return the text that the user says a right answer holds, if any."""
    return str(st.session_state.get(_expect_key(turn), "")).strip() or None


def expect_as_in(saved: SavedBranch | None) -> None:
    """When a saved branch is opened, fill in its expected answer."""
    if saved is not None and saved != st.session_state.get("opened-branch"):
        st.session_state[_expect_key(saved.turn)] = saved.expect or ""
    st.session_state["opened-branch"] = saved


def hints() -> dict[str, str]:
    """Return advice for failures, which names only what this form has."""
    restart = f"Start the viewer again, with its key in ${KEY_VARIABLE}."
    return {
        TIMED_OUT: "Try again, or raise “Seconds for a call”.",
        UNAUTHORIZED: restart if _is_shared() else "Type its key under “API key”.",
    }


def _number(label: str, most: int, default: int) -> int:
    return st.number_input(
        label, 1, most, default, key=f"rerun-{label}", width=150, persist_state="session"
    )


def _expect_key(turn: str) -> str:
    return f"rerun-expect-{turn}"


def _is_shared() -> bool:
    return bool(_setting(SHARED_VARIABLE))


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()
