"""One incident from its complaint to a report, and from its fix to a comparison."""

import json
from pathlib import Path

import streamlit as st
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

import memspan
from chat import AGENT, chatting
from memspan_viz.settings import SHARED_VARIABLE
from moving_agent import run
from recording import ROOT
from viz.test_browser import settled

ALLERGY = "I am allergic to peanuts."
SUMMARY = "The user is planning a weekend in Lisbon and likes museums."
BAD_ANSWER = "Try the satay stall at the market hall, and ask for extra sauce."


def record_a_lossy_summary(chat):
    history = []
    for question, answer in (
        (ALLERGY, "I will keep that in mind."),
        ("Plan a weekend in Lisbon for me.", "Start in Alfama."),
        ("Which museums are good?", "The tile museum is."),
    ):
        with memspan.turn(question, user="ann", session="trip"):
            history += [question, chat.call(answer, *history, question)["content"]]
    with memspan.turn(question := "Where should I eat?", user="ann", session="trip"):
        chat.call(SUMMARY, "\n".join(history), system="Summarise this conversation.")
        chat.call(BAD_ANSWER, question, system=f"{AGENT}\nSummary of the conversation: {SUMMARY}")
    with memspan.turn(question := "Where can I park my Vespa?", user="bo", session="errands"):
        chat.call("Try the garage behind the market hall.", question)


def test_a_pasted_complaint_leads_to_the_fact_that_a_summary_lost_and_to_a_report(
    page, folder, serve
):
    def download(name):
        with page.expect_download() as started:
            page.get_by_role("button", name=name, exact=True).click()
        return Path(started.value.path()).read_text("utf-8")

    memspan.init(folder.path)
    with chatting() as chat:
        record_a_lossy_summary(chat)
    memspan.shutdown()
    page.goto(serve())
    settled(page)
    page.get_by_role("textbox", name="Search").fill(BAD_ANSWER[:45])
    page.keyboard.press("Enter")
    expect(page.locator(".ms-turn-card").first).to_contain_text("Where should I eat?")
    page.locator(".ms-turn-card").first.click()
    expect(page.locator(".ms-answer")).to_have_text(BAD_ANSWER)
    settled(page)

    page.get_by_role("button", name="Feedback").click()
    page.get_by_label("The fact that it should have used").fill("allergic to peanuts")
    page.get_by_label("Note").fill("This could hurt her.")
    page.get_by_role("button", name="Bad answer").click()
    expect(page.locator(".ms-feedback")).to_have_text("bad: This could hurt her.")
    expect(page.locator(".ms-diagnosis")).to_contain_text("It dropped out of the chat history")
    expect(page.locator(".ms-diagnosis")).to_contain_text(SUMMARY)
    expect(page.get_by_role("button", name="Bad answer")).to_have_count(0)
    settled(page)

    page.get_by_role("button", name="Share").click()
    report, bare = download("Report"), download("Report, no text")
    assert "dropped_from_history" in bare
    assert "peanuts" not in bare
    assert "peanuts" not in download("This turn, no text")
    exported = download("This user")
    assert all(map(json.loads, exported.splitlines()))
    assert ALLERGY in exported
    assert "Vespa" not in report + exported

    page.goto("about:blank")
    page.set_content(report)
    expect(page.locator(".ms-diagnosis")).to_contain_text(ALLERGY)
    expect(page.locator(".ms-prompt", has_text=SUMMARY)).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def opened(folder, monkeypatch, **query):
    monkeypatch.setenv("MEMSPAN_DIR", str(folder.path))
    st.cache_resource.clear()
    app = AppTest.from_file(ROOT / "viz/memspan_viz/app.py", default_timeout=120)
    app.query_params.update(query)
    return app


def shown(app):
    assert not app.run().exception
    return " ".join(element.proto.body for element in app.get("html"))


def test_a_marked_problem_leaves_the_list_and_a_fixed_one_comes_back(folder, monkeypatch):
    def click(label):
        next(button for button in app.button if button.label == label).click()
        return shown(app)

    run(folder.path, ["ann", "bo"])
    app = opened(folder, monkeypatch, page="findings")
    assert "2 problems in 4 turns" in shown(app)
    assert "Lisbon" not in click("Accept")
    assert "No open problems found" in click("Mark as fixed")
    run(folder.path, ["ann", "bo"])
    text = shown(app)
    assert ("Came back" in text, "Francisco" in text, "Lisbon" in text) == (True, True, False)
    app.query_params["marked"] = "1"
    assert "Accepted" in shown(app)
    assert "Accepted" not in click("Reopen")
    (folder.path / "marks.json").write_text("<<<<<<<")
    assert "Marks are not shown" in shown(app)
    assert "not valid JSON" in click("Accept")
    assert (folder.path / "marks.json").read_text() == "<<<<<<<"


def test_the_compare_page_tells_a_buggy_run_from_the_fixed_one(folder, tmp_path, monkeypatch):
    buggy = run(tmp_path / "buggy", ["ann"])
    run(folder.path)
    app = opened(folder, monkeypatch, page="compare", other=str(buggy.path))
    text = shown(app)
    assert "0 new problems, 1 fixed" in text
    assert "Has a home in Oakland</span></ins>" in text
    app.query_params["this"] = "before"
    assert "1 new problem, 0 fixed" in shown(app)
    monkeypatch.setenv(SHARED_VARIABLE, "1")
    assert "Francisco" not in shown(app)
    app.file_uploader[0].upload("buggy.jsonl", buggy.invoke("export").stdout_bytes)
    assert "From this recording to buggy.jsonl" in shown(app)
    app.file_uploader[0].upload("notes.txt", b"no spans")
    assert "notes.txt cannot be compared" in shown(app)
