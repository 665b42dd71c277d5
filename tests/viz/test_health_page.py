import io
import sqlite3
import zipfile

from playwright.sync_api import expect

import memspan
from scenario import TEA, asked
from viz.test_browser import settled


def upload(page, name, data):
    settled(page)
    picker = page.locator("input[type=file]")
    page.get_by_text("Add a trace file").scroll_into_view_if_needed()
    picker.set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})
    result = page.locator(".ms-note", has_text=name).first
    expect(result).to_be_in_viewport(ratio=1)
    settled(page)
    return result


def test_health_owns_up_to_what_is_missing(page, viewer, tmp_path):
    url, folder = viewer
    memspan.init(tmp_path / "elsewhere")
    asked(TEA, said="Cut short?")
    whole = next(tmp_path.glob("elsewhere/spool/*.jsonl")).read_bytes()
    memspan.init(folder.path, capture_content=False)
    asked(TEA)
    page.goto(f"{url}/?page=health")
    title = page.locator("h1")
    expect(title).to_contain_text("Nothing is known to be lost")
    expect(page.locator("h3", has_text="Answers' text")).to_contain_text("missing for 1 of 1")

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("spans.jsonl", whole)
    sqlite3.connect(tmp_path / "a.db").execute("CREATE TABLE t (a)").connection.close()
    for name, data in {
        "a.zip": archive.getvalue(),
        "a.png": b"\x89PNG\r\n\x1a\n" + bytes(50),
        "a.db": (tmp_path / "a.db").read_bytes(),
    }.items():
        expect(upload(page, name, data)).to_contain_text("this is not a trace file")
    expect(title).to_contain_text("Nothing is known to be lost")

    # This is what an agent leaves that is killed before its turn's last span.
    upload(page, "killed.jsonl", b"".join(whole.splitlines(keepends=True)[:-1]))
    expect(title).to_have_text("1 turn with no end; spans may be missing")
    expect(page.get_by_role("link", name="Cut short?")).to_be_visible()

    expect(upload(page, "spans.jsonl", whole[:-40])).to_contain_text("1 unreadable")
    expect(title).to_have_text("Part of the recording is missing")
    expect(page.locator(".ms-losses")).to_contain_text("imported file spans.jsonl")
    upload(page, "spans.jsonl", whole)
    expect(title).to_contain_text("Nothing is known to be lost")
