"""Wraps HTML with its style, as a whole page or as a fragment for a notebook."""

from importlib import resources

from memspan_collector.presentation.markup import Content, join, tag

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_PAGE_STYLE = """
:root { color-scheme: light dark; }
body { margin: 0 auto; padding: 1.5rem 1rem 3rem; max-width: 60rem; background: #fff; color: #1b2230; }
@media screen and (prefers-color-scheme: dark) { body { background: #11151c; color: #e9edf3; } }
"""  # noqa: E501


def fragment(*content: Content) -> str:
    style = resources.files(__package__).joinpath("style.css").read_text("utf-8")
    # Without the last two classes, Jupyter typesets the text between two dollar signs.
    html = (
        f'<div class="ms-report tex2jax_ignore mathjax_ignore"><style>{style}</style>'
        f"{join(*content)}</div>"
    )
    return html.encode("utf-8", "replace").decode()


def page(title: str, body: str) -> str:
    """Return a page around a fragment. It has no script, and is not allowed to load anything."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{tag('title', title)}<style>{_PAGE_STYLE}</style></head>\n<body>{body}</body></html>\n"
    )
