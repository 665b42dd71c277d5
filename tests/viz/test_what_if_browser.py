"""The what-if page in a browser, for a user who types and clicks without pausing."""

import json
import threading
from urllib.parse import urlencode

from playwright.sync_api import expect

from memspan_collector.whatif.regression import case_file
from scenario import SF, TEA, asked, note
from viz.test_browser import settled


def open_branch(page, url, turn, dropped):
    edits = json.dumps([{"action": "drop", "memory": dropped}])
    page.goto(f"{url}/?{urlencode({'turn': turn.id, 'try': edits})}")
    settled(page)


def fill(page, label, words):
    """Leaves the text uncommitted, as it is when the next thing that a user does is a click."""
    page.get_by_label(label, exact=True).fill(words)


def button(page, name):
    return page.get_by_role("button", name=name)


def test_asking_a_model_and_keeping_the_result(page, serve, recording, model):
    turn = asked(SF, note("tea", TEA.content, status="deprecated"))
    url = serve()
    open_branch(page, url, turn, "sf")
    ask_a_slow_model(page, model)
    fail_with_advice_that_fits(page, model)
    download_straight_after_typing(page)
    save_replace_and_delete(page, url, recording, turn)


def ask_a_slow_model(page, model):
    may_answer, body = threading.Event(), page.locator(".st-key-page")
    model.reply = lambda request: may_answer.wait(90) and str("Francisco" in str(request))
    fill(page, "Model", "m")
    fill(page, "OpenAI-compatible endpoint", model.url)
    button(page, "Re-run (2 model calls)").dblclick()
    expect(body).to_contain_text(f"Asking m at {model.url}: 0 of 2 calls answered")
    expect(button(page, "Find which memory decided")).to_be_disabled()
    button(page, "Cancel").click()
    expect(body).to_contain_text("Cancelled. 0 of 2 calls were answered.")
    assert len(model.requests) == 1

    button(page, "Find which memory decided (4 model calls)").click()
    expect(body).to_contain_text("0 of 4 calls answered")
    fill(page, "Name", "typed meanwhile")
    page.keyboard.press("Enter")
    expect(body).to_contain_text("memspan test typed-meanwhile")
    may_answer.set()
    expect(body).to_contain_text("The answer changes without “Lives in San Francisco”.")
    settled(page)
    assert len(model.requests) == 5


def fail_with_advice_that_fits(page, model):
    released, body = threading.Event(), page.locator(".st-key-page")
    model.reply = lambda request: 401
    button(page, "Re-run").click()
    expect(body).to_contain_text("Type its key under “API key”.")
    settled(page)
    model.reply = lambda request: released.wait(90) and ""
    fill(page, "API key", "typed-key")
    fill(page, "Seconds for a call", "1")
    button(page, "Re-run").click()
    expect(body).to_contain_text("timed out after 1 seconds. Try again, or raise “Seconds for")
    released.set()
    assert model.keys == {None, "Bearer typed-key"}
    settled(page)


def download_straight_after_typing(page):
    expect(page.get_by_text("The test allows every retired-loaded finding")).to_be_visible()
    for expected in ("Oakland", "No idea"):
        fill(page, "A right answer holds", expected)
        with page.expect_download() as download:
            button(page, "Download test").click()
        checks = [(e.check, e.text) for e in case_file.read(download.value.path()).expectations]
        assert checks == [("not_loaded", SF.content), ("no_findings", None), ("answer", expected)]
        settled(page)


def save_replace_and_delete(page, url, recording, turn):
    def saved():
        branches = recording.json("branch", turn.id)["branches"]
        return [(b["name"], b["edits"][0]["memory"], b.get("expect")) for b in branches]

    fill(page, "Name", "fix")
    button(page, "Save branch").click()
    expect(page.get_by_text("The saved branch fix")).to_be_visible()
    page.reload()
    expect(page.get_by_label("A right answer holds")).to_have_value("No idea")

    open_branch(page, url, turn, "tea")
    fill(page, "Name", "fix")
    button(page, "Save branch").click()
    expect(page.get_by_text("This turn has another branch named fix.")).to_be_visible()
    assert saved() == [("fix", "sf", "No idea")]
    button(page, "Replace it").click()
    button(page, "Delete branch").click()
    button(page, "No, keep it").click()
    expect(button(page, "Delete it")).to_have_count(0)
    assert saved() == [("fix", "tea", None)]
    button(page, "Delete branch").click()
    button(page, "Delete it").click()
    expect(page.locator(".ms-question")).to_be_visible()
    assert saved() == []
