"""Reads the README and the pages of docs/."""

import re

from recording import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def text(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.S)


def table(page, first_heading):
    """The cells of each row of the table whose first column has this heading."""
    rows = re.search(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", text(page), re.M)[1]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows.splitlines()]
