"""Masks strings that look like credentials."""

import re

from memspan.conventions import MASK

_NAMES = (
    r"pass(?:word|wd|phrase)|api[ _-]?key|secret[ _-]?(?:access[ _-]?)?key|private[ _-]?key"
    r"|client[ _-]?secret|(?:access|auth|api|refresh|session)[ _-]?token"
)
_SECRET_FIELD = re.compile(rf"(?:.*[_.-])?(?:{_NAMES}|secret|authorization)", re.IGNORECASE)

# A pattern runs only when one of its lower-case hints is in the text: most texts have none.
# Its `kept` group is context, which stays readable.
_PATTERNS = [
    (hints, re.compile(pattern))
    for hints, pattern in [
        (("sk-",), r"\bsk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,}"),
        (("k_live_", "k_test_"), r"\b[sr]k_(?:live|test)_\w{16,}"),
        (("akia", "asia"), r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
        (
            ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "hf_", "glpat-"),
            r"\b(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|hf_[A-Za-z0-9]{30,}|glpat-[\w-]{20,})",
        ),
        (("xox",), r"\bxox[abeprs]-[\w-]{10,}"),
        (("aiza",), r"\bAIza[\w-]{30,}"),
        (("eyj",), r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"),
        (
            ("private key-----",),
            r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
        ),
        (("bearer ",), r"(?i)(?P<kept>\bbearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{16,}"),
        (("://",), r"(?P<kept>://[^\s:/@]{0,100}:)[^\s/@]{1,200}(?=@)"),
        (
            ("pass", "key", "secret", "token"),
            # "The password is expired" and "API key: rotated every month" are prose.
            rf"(?i)(?P<kept>(?:{_NAMES})(?:[\"']?[ \t]{{0,3}}[:=][ \t]{{0,3}}[\"']?"
            r"| is [\"']?(?=[!-~]{0,200}[\d@#$%^&*])))(?!\[secret\]|(?<= )[a-z]+ [a-z])"
            r"[!#-&(-~]{5,}(?<![,.;])",
        ),
    ]
]


def mask(text: str) -> tuple[str, int]:
    """The text with its secrets replaced, and how many there were."""
    lowered = text.lower()
    found = 0
    for hints, pattern in _PATTERNS:
        for hint in hints:
            if hint in lowered:
                text, count = pattern.subn(_masked, text)
                found += count
                break
    return text, found


def names_a_secret(field: str) -> bool:
    """Whether a JSON field of this name holds a credential, whatever its value looks like."""
    return len(field) < 80 and _SECRET_FIELD.fullmatch(field) is not None


def _masked(match: re.Match[str]) -> str:
    return (match.groupdict().get("kept") or "") + MASK
