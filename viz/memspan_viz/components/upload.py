"""The widget that imports an uploaded trace file."""

import tempfile
from pathlib import Path

import streamlit as st

from memspan_collector.errors import MemspanError
from memspan_collector.ingest.files.importing import import_file
from memspan_collector.queries.dataset import Dataset
from memspan_viz import address
from memspan_viz.components import parts
from memspan_viz.components.markup import Html, aside, heading, note, put, tag

_PROBLEMS_SHOWN = 5


def show(dataset: Dataset) -> None:
    # A new key after each upload empties the widget, so that no file is imported twice.
    key = f"upload-{number()}"

    def import_files() -> None:
        st.session_state["uploads"] = number() + 1
        notes = [_import(dataset, file.name, file.getvalue()) for file in st.session_state[key]]
        st.session_state["imported"] = address.here(), notes
        st.session_state.pop("shown", None)  # show the import even while live updates are off

    with st.container(border=True):
        formats = (
            "OTLP, a memspan spool file, the console exporter's output, or a download from "
            "Jaeger, Tempo, Phoenix, Langfuse or Engram."
        )
        put(heading("Add a trace file", formats, level=3))
        st.file_uploader(
            "Trace files",
            accept_multiple_files=True,
            key=key,
            on_change=import_files,
            label_visibility="collapsed",
        )


def number() -> int:
    """Return how many uploads this visitor has made."""
    return int(st.session_state.get("uploads", 0))


def outcome() -> None:
    """Show the result of the last upload, until the user opens another page."""
    where, notes = st.session_state.get("imported", (None, None))
    if where != address.here():
        st.session_state.pop("imported", None)
    put(tag("div.stack", notes) if where == address.here() else None)


def _import(dataset: Dataset, name: str, data: bytes) -> Html:
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "upload")
            path.write_bytes(data)
            report = import_file(dataset.storage, path, name=name)
    except (MemspanError, OSError) as error:
        return note(f"{name}: {error}", tone="bad")
    if report.not_traces:
        title = tag("b", f"{name}: this is not a trace file that memspan can read.")
        return note(title, aside(parts.sentence(report.rejections[0].cause)), tone="bad")
    is_clean = (report.added or report.known) and not report.rejected
    problems = map(aside, report.problems[:_PROBLEMS_SHOWN])
    return note(tag("b", report.summary), problems, tone="plain" if is_clean else "warning")
