"""Addresses of branches. A branch that is not saved lives in the URL alone."""

import json
from collections.abc import Sequence

from memspan_collector.errors import MemspanError
from memspan_collector.validation import convert
from memspan_collector.whatif import json_files
from memspan_collector.whatif.edits import Edit
from memspan_viz import address
from memspan_viz.components.markup import Content, Html, link


def is_asked_for() -> bool:
    return address.get("try") is not None or address.get("branch") is not None


def asked_edits() -> list[Edit]:
    try:
        return convert(json_files.parse(address.get("try") or "[]"), list[Edit], "try")
    except MemspanError as error:
        raise MemspanError(f"This address does not describe a branch. {error}") from error


def link_to(turn: str, edits: Sequence[Edit], *label: Content, style: str = "") -> Html:
    return link(address.to(turn=turn, **_parameter(edits)), *label, style=style)


def go(turn: str, edits: Sequence[Edit], **changes: str | int | None) -> None:
    address.go(turn=turn, **{**_parameter(edits), **changes})


def _parameter(edits: Sequence[Edit]) -> dict[str, str | None]:
    listed = [edit.as_json() for edit in edits]
    tried = json.dumps(listed, ensure_ascii=False, separators=(",", ":"))
    return {"try": tried, "at": address.get("at")}
