"""The Eval page, and an inferred origin on a memory's page, in one browser page."""

from pathlib import Path

from playwright.sync_api import expect

import memspan
from eval_story import QUESTIONS, record_a_fact_for_each_step
from viz.test_browser import settled


def test_from_an_uploaded_file_through_the_funnel_to_a_turn(page, viewer, tmp_path):
    url, folder = viewer
    memspan.init(folder.path)
    record_a_fact_for_each_step()
    memspan.flush()
    page.goto(f"{url}/?page=eval")
    settled(page)
    file = {"name": "set.csv", "mimeType": "text/csv", "buffer": QUESTIONS.encode()}
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("heading", level=1)).to_contain_text("1 of 5 expected facts")
    funnel, cases = page.locator(".ms-funnel"), page.locator(".ms-case")
    passed = funnel.locator(".ms-passed")
    expect(passed).to_have_count(4)
    widths = [bar.bounding_box()["width"] for bar in passed.all()]
    assert [round(5 * width / widths[0]) for width in widths] == [5, 4, 2, 1]
    expect(funnel.locator(".ms-guessed")).to_have_count(1)
    expect(cases).to_have_count(4)

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert len(Path(download.value.path()).read_text("utf-8-sig").splitlines()) == 7

    page.get_by_role("link", name="See them").click()
    expect(cases).to_have_count(1)
    expect(cases).to_contain_text("Do I own a [red]<b>boat</b>?")
    expect(cases).to_contain_text("No turn asked this.")
    funnel.get_by_role("link", name="The search did not return it: 2 (1 guess)").click()
    expect(cases).to_have_count(2)
    expect(cases.last).to_contain_text("(a guess)")
    cases.first.get_by_role("link", name="What am I allergic to?").click()
    expect(page.locator(".ms-diagnosis")).to_contain_text("The search did not return it")

    (bad := tmp_path / "bad.csv").write_text("query,gold\n")
    page.goto(f"{url}/?page=eval&file={bad}")
    expect(page.get_by_text("No row names the columns")).to_be_visible()
    page.goto(f"{url}/?memory=sesame")
    expect(page.get_by_text("It is from the user (inferred)")).to_be_visible()
