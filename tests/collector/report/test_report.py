"""`memspan report` and notebook cells: what they show, and what they must not."""

import json
import re
from html.parser import HTMLParser

import pytest

import memspan
from chat import chatting
from memspan import Record
from memspan_collector import MemspanError, Project
from model_server import ToolCall

HOSTILE = "</style><script>alert(1)</script><img src=//127.0.0.2:9/a> $x$ \ud83d"
BOS = (
    "Takes “lithium” for bipolar disorder, and has not told anyone at work about the new diagnosis"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += "" if self.lasttag == "style" else data


def report(folder, turn, *options):
    return folder.text("report", turn.id, "-o", "-", *options)


def moved(note="I told you that I moved to Oakland."):
    old = Record("ann/frisco", "Lives in San Francisco", owner="ann")
    new = Record("ann/oakland", "Lives in Oakland", owner="ann")
    with memspan.turn("I moved to Oakland.", user="ann", session="ann-chat") as turn:
        turn.store(old)
        turn.supersede(old, new, reason="she mentioned Oakland")
        turn.answer("Welcome to Oakland.")
    with memspan.turn("Is BART nearby?", user="bo") as turn:
        turn.store(Record("bo/pills", BOS, owner="bo"))
    with memspan.turn("Which city is mine?", user="ann", session="ann-chat") as turn:
        turn.retrieve("which city", [old, new])
        turn.retrieve("her city", [], error=TimeoutError("no city for Ann"))
        turn.prompt([("system", f"Recall: {old.content}"), ("user", "Which city is mine?")])
        turn.store(Record("ann/asked", "Asked about her city", owner="ann"))
        turn.answer("San Francisco.")
        turn.feedback(False, note)
    return turn


def test_a_report_has_the_incident_and_loads_nothing(folder, tmp_path, monkeypatch):
    memspan.init(folder.path)
    turn = moved(f"I told you that I live in Oakland. {HOSTILE}")
    memspan.shutdown()
    monkeypatch.chdir(tmp_path)
    html = (tmp_path / folder.json("report", turn.id[:8])["file"]).read_text("utf-8")
    page = Page(html)
    for words in (
        *("Which city is mine?", "San Francisco.", HOSTILE[:-1], "not_loaded", "retired-loaded"),
        *("she mentioned Oakland", "Recall: Lives in San Francisco", "Asked about her city"),
    ):
        assert words in page.text
    assert not re.search("BART|lithium|withheld", html)
    assert page.tags.isdisjoint({"script", "img", "link", "a"})
    assert page.attributes.isdisjoint({"src", "href"})
    assert "url(" not in html
    with pytest.raises(MemspanError, match="Cannot write"):
        folder.invoke("report", turn.id, "-o", str(tmp_path / "nowhere" / "report.html"))


def test_a_report_without_text_keeps_the_verdicts(folder):
    memspan.init(folder.path)
    turn = moved()
    memspan.shutdown()
    html = report(folder, turn, "--no-content", "--expect", "lives in Oakland")
    assert re.findall(r"(?i)oakland|fr.+?isco|city\b|\bann\b|recall:", html) == []
    for words in ("not_loaded", "retired-loaded", "Memory 1 and Memory 2", "TimeoutError"):
        assert words in Page(html).text


@pytest.mark.parametrize("pasted", [BOS, BOS[:50], f"{BOS.upper()} (source: Dr. Jekyll)"])
def test_another_users_memory_is_withheld_wherever_it_got_to(folder, pasted):
    memspan.init(folder.path)
    leaked, own = Record("m1", BOS, owner="bo"), Record("m2", "Prefers green tea", owner="ann")
    with memspan.turn("Keep this private.", user="bo") as turn:
        turn.store(leaked)
    with memspan.turn("What do you know?", user="ann") as turn:
        turn.retrieve("all", [leaked, own])
        turn.prompt([("system", f"{pasted}\n{own.content}"), ("user", "What do you know?")])
        turn.answer(f"This: {BOS}. And you like tea.")
        turn.forget(leaked)
    memspan.shutdown()
    text = Page(report(folder, turn, "--expect", "bipolar disorder")).text
    assert re.findall(r"(?i)lithium|diagnosis|Jekyll|Keep this", text) == []
    for words in ("scope-leak", "Prefers green tea", "This: [withheld]", "involves another user"):
        assert words in text


@pytest.mark.parametrize("session", [None, "default"])
def test_a_shared_chat_history_is_withheld_even_if_its_finding_is_suppressed(
    folder, tmp_path, session
):
    memspan.init(folder.path)
    history = []
    for user, question, answer in (
        ("bo", "My card ends in 4417 and I live on Elm Street.", "Elm Street is noted."),
        ("bo", "Yes", "Your Visa is on file."),
        ("ann", "Which plan am I on?", "The basic one."),
    ):
        with memspan.turn(question, user=user, session=session) as turn:
            turn.prompt([*history, ("user", question)])
            turn.answer(answer)
        history += [("user", question), ("assistant", answer)]
    memspan.shutdown()
    config = tmp_path / "quiet.toml"
    config.write_text('[[suppress]]\nrule = "message-leak"\nreason = "known"\n')
    for options in ([], ["--config", str(config)]):
        text = Page(report(folder, turn, *options, "--expect", "card ends in")).text
        assert re.findall("4417|Elm|Visa", text) == []
        assert ("message-leak" in text) == (not options)
        assert "The basic one." in text


def test_a_leak_through_a_tool_is_withheld_in_its_turn_and_in_later_ones(folder):
    def ask(question, tool, arguments, result):
        call = chat.call(ToolCall(tool, arguments), question)
        done = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": result}
        return [question, call, done, chat.call("It is done.", question, call, done)]

    secret = "Is going through a divorce this spring"
    memspan.init(folder.path)
    with chatting() as chat:
        with memspan.turn("Keep this private.", user="bo"):
            ask("Keep this private.", "save_memory", {"fact": secret}, "saved")
        with memspan.turn("Any news?", user="ann", session="s") as leaking:
            history = ask("Any news?", "search_memory", {"query": "news"}, json.dumps([secret]))
        with memspan.turn("Thank you.", user="ann", session="s") as later:
            chat.call("You are welcome.", *history, "Thank you.")
    memspan.shutdown()
    assert [finding["rule"] for finding in folder.show(leaking)["findings"]] == ["scope-leak"]
    for turn in (leaking, later):
        assert "divorce" in folder.text("show", turn.id, "--prompt")
        assert "divorce" not in report(folder, turn)


def test_a_user_who_was_inferred_from_a_crossed_search_is_not_trusted(folder):
    class Notes:
        def find(self, user):
            return [BOS]

    find = memspan.Verb("retrieve", owner="user", each="result", id="item", content="item")
    memspan.init(folder.path)
    with memspan.turn("Keep this private.", user="bo") as turn:
        turn.store(Record(BOS, BOS, owner="bo"))
    with memspan.turn("Hello.", user="ann"):
        pass
    with memspan.turn("I drive a van.") as turn:
        memspan.wrap(Notes(), {"find": find}).find("bo")
        turn.store(Record("m2", "Drives a van", owner="ann"))
    memspan.shutdown()
    assert folder.project().show(turn.id).turn.user_inferred
    text = Page(report(folder, turn)).text
    assert ("crossed-users" in text, "lithium" in text) == (True, False)


def test_why_does_not_quote_another_users_memory_or_turn(folder):
    memspan.init(folder.path)
    turn = moved()
    memspan.shutdown()
    assert "lithium" in folder.json("why", turn.id, "--expect", "bipolar disorder")["message"]
    for expected in ("bipolar disorder", "has a bipolar cousin", "nearby trains"):
        assert not re.search("lithium|BART", report(folder, turn, "--expect", expected))


def test_a_notebook_shows_each_result(folder):
    memspan.init(folder.path)
    turn = moved(HOSTILE)
    memspan.shutdown()
    project = folder.project()
    assert project.show(turn.id)._repr_html_() == project.report(turn.id)._repr_html_()
    for result, words in (
        (project.show(turn.id), HOSTILE[:-1]),
        (project.check(), "A retired memory was put in the prompt"),
        (project.why(turn.id, "lives in Oakland"), "left out of the prompt"),
        (project.memory("ann/frisco"), "superseded by “Lives in Oakland”"),
        (project.turns(), "Is BART nearby?"),
        (Project(folder.path / "empty").check(), "No turn or memory is recorded"),
    ):
        page = Page(result._repr_html_())
        assert words in page.text
        assert page.tags.isdisjoint({"script", "img", "html", "body"})
