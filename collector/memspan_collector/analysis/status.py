"""Status words, and what each means for a prompt."""

from memspan.conventions import Word

DEPRECATED, EXPIRED, FORGOTTEN = "deprecated", "expired", "forgotten"


class Standing(Word):
    """Whether a memory of some status belongs in a prompt."""

    LIVE = "live"
    DISPUTED = "disputed"
    RETIRED = "retired"
    UNCLASSED = "unclassed"


_RETIRED = (
    *(DEPRECATED, "quarantined", EXPIRED, FORGOTTEN),
    # Providers' own words.
    *("superseded", "invalid", "rejected", "suppressed", "archived", "forensic_only"),
    *("resolved_forensic_residue", "evidence_only", "pending_review"),
)
_STANDINGS = {
    **dict.fromkeys(("provisional", "supported", "canonical"), Standing.LIVE),
    "disputed": Standing.DISPUTED,
    **dict.fromkeys(_RETIRED, Standing.RETIRED),
}


def standing(status: str | None) -> Standing:
    return _STANDINGS.get((status or "").strip().lower(), Standing.UNCLASSED)


def same_word(one: str | None, other: str | None) -> bool:
    return (one or "").strip().lower() == (other or "").strip().lower()
