"""What filled the prompts, and re-running a tool call, in a browser."""

from playwright.sync_api import expect

from collector.queries.test_context import TALK, turn
from collector.whatif.test_tools import agent, books
from viz.test_browser import settled


def test_from_a_session_to_what_it_lost_and_from_a_tool_call_to_its_cause(
    page, serve, recording, model
):
    for end in range(0, len(TALK), 2):
        turn(*TALK[end : end + 2], TALK[max(end - 4, 0) : end])
    model.reply = books
    booking = agent(model, goes_on=True)
    url = serve(MEMSPAN_MODEL_BASE_URL=model.url, MEMSPAN_MODEL="m")

    page.goto(f"{url}/?page=timeline&session=s")
    expect(page.locator(".ms-prompt-column")).to_have_text(["1", "2", "3", "✂4"])
    expect(page.locator(".ms-session-context")).to_contain_text(TALK[0])
    page.locator(".ms-prompt-column.ms-lossy").click()
    expect(page.locator(".ms-came-and-went .ms-card")).to_contain_text([TALK[0], TALK[5]])

    page.goto(f"{url}/?turn={booking.id}")
    sizes = page.locator(".ms-call-context .ms-legend")
    expect(sizes).to_contain_text("Tool results")
    page.get_by_role("link", name="Call 1 of 2").click()
    expect(sizes).not_to_contain_text("Tool results")
    expect(sizes).to_contain_text("Tool definitions")

    page.get_by_role("link", name="Try other changes").click()
    expect(page.get_by_text("To see what decided that, choose call 1.")).to_be_visible()
    settled(page)
    page.get_by_label("The model call to change").fill("1")
    page.keyboard.press("Enter")
    expect(page.get_by_text("this is call 1.")).to_be_visible()
    settled(page)
    page.get_by_role("button", name="Find which memory decided").click()
    expect(page.locator(".ms-blame .ms-at-fault")).to_contain_text('book({"seat": "any"})')
