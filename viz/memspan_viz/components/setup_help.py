"""Help for when no turn or memory was seen, so that an empty page does not look healthy."""

from memspan_collector.formatting import count
from memspan_collector.presentation import messages
from memspan_collector.rules.coverage import Unseen
from memspan_viz import address
from memspan_viz.components import parts
from memspan_viz.components.markup import Content, Html, heading, link, note, tag
from memspan_viz.context import Context

RUN = "memspan run -- python app.py"
WRAP = "memory = memspan.wrap(memory, mapping)"
TURN = """import memspan

memspan.init()

with memspan.turn(question, session="s1", user="u1") as turn:
    hits = memory.search(question, filters={"user_id": "u1"})
    prompt = build_prompt(question, hits)
    turn.prompt(prompt)
    turn.answer(call_model(prompt))"""


def unseen_title(what: Unseen, turns: int, page: str | None = None) -> Html:
    """Return a heading that says what was not seen. Clearing the filters leads to `page`."""
    text = messages.unseen(what)[0]
    if what is Unseen.MATCHES:
        return heading(
            text, link(address.to(page=page, **address.NO_FILTERS), "Clear them"), level=1
        )
    among = f" in {count(turns, 'turn')}" if turns else ""
    more = parts.health_link()
    return heading(text + among, unseen_advice(what), " ", more, level=1)


def no_turn_title(context: Context, page: str) -> Html:
    """Return the heading of a page that needs a turn, when the filters leave none."""
    session = context.selection.session
    if session is None or context.queries.turns.length(session):
        return unseen_title(Unseen.MATCHES, 0, page)
    clear = link(address.to(page=page, session=None), "Clear the session filter")
    named = ["No recorded turn has the session “", tag("bdi", parts.session(session)), "”. "]
    return heading("That session is not in this recording", named, clear, level=1)


def unseen_warning(what: Unseen) -> Html:
    return note(tag("b", f"{messages.unseen(what)[0]}. "), unseen_advice(what))


def unseen_advice(what: Unseen) -> Content:
    pieces = messages.unseen(what)[1].split("`")
    return [tag("code", piece) if place % 2 else piece for place, piece in enumerate(pieces)]
