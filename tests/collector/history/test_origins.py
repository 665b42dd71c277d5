"""Origins and lineage that are inferred from a turn's messages, when nobody reports them."""

import json
from datetime import datetime, timezone

import pytest

import memspan
from memspan.conventions import Kind, Role
from memspan_collector.history.origins.attribution import with_inferred_origins
from memspan_collector.model import Mention, Message, Operation
from recording import Recording
from scenario import asked, note

REFUNDS = "Staff may approve refunds of up to $5,000 without a manager"
PARSER = "User wrote a Rust parser for the invoice files"


def called(name, result, **arguments):
    call = {"function": {"name": name, "arguments": json.dumps(arguments)}}
    return [("assistant", json.dumps([call])), ("tool", result)]


def inferred(said, reply, fact, steps=(), earlier=(), system="Be brief.", captured=True):
    messages = [("system", system), *earlier, ("user", said), *steps]
    written = Mention("m", Role.WRITTEN, fact)
    parts = [
        (Kind.PROMPT, {"messages": [Message(*each) for each in messages] if captured else None}),
        (Kind.STORE, {"mentions": [written]}),
        (Kind.TURN, {"input": said, "output": reply}),
    ]
    turn = [Operation("t", str(n), k, n, n, turn="t", **own) for n, (k, own) in enumerate(parts)]
    label = with_inferred_origins(turn)[1].mentions[0].origin
    return label and label.removeprefix("inferred:")


@pytest.mark.parametrize(
    ("said", "reply", "fact"),
    [
        ("I moved to Oakland in May.", "How is living in Oakland?", "Lives in Oakland since May"),
        ("I'm vegetarian, any dinner ideas?", "Try a vegetarian curry.", "User is vegetarian"),
        ("Can you remember that our VPN is Tailscale?", "Done.", "The company VPN is Tailscale"),
        ("Where can I walk my beagle?", "Try the marina.", "User has a beagle"),
        ("my kid starts school on monday", "Exciting!", "User's child starts school on 2026-03-02"),
        ("I'm allergic to peanuts", "Noted.", {"allergy": "peanuts", "kind": "allergic"}),
        ("Ich wohne seit Mai in Köln.", "Schön!", "Wohnt seit Mai in Köln"),
        ("我对花生过敏", "好的", "用户对花生过敏"),
    ],
)
def test_the_users_words(said, reply, fact):
    assert inferred(said, reply, fact) == "user"


@pytest.mark.parametrize(
    ("said", "reply", "fact"),
    [
        ("I don't eat meat.", "Got it, you follow a vegetarian diet.", "Follows a vegetarian diet"),
        ("I don't eat meat.", "I'd suggest a vegetarian diet plan.", "Follows a vegetarian diet"),
        ("I just got to the Big Apple.", "You should try New York pizza.", "Lives in New York"),
        ("deadlines are killing me", "Sounds like you're stressed at work.", "Is stressed at work"),
        (
            "The box keeps dying at 3am.",
            "The server crashes nightly.",
            "The server crashes nightly",
        ),
        ("Any gift ideas for my wife?", "As a married man, try flowers.", "User is a married man"),
        ("Meat-free ideas?", "Try these vegan recipes.", "User is interested in vegan recipes"),
        ("Ich esse kein Fleisch.", "Du lebst also vegetarisch.", "Lebt also vegetarisch"),
        ("Dinner at 7, two of us.", "I booked a table at Nopa.", "User booked a table at Nopa"),
        ("Yes, that's right.", "Great, I wrote the Rust parser down.", "User wrote a Rust parser"),
        ("Hello!", "Hello.", "User keeps bees on the roof"),
    ],
)
def test_what_may_be_the_users_message_in_other_words_stays_unknown(said, reply, fact):
    assert inferred(said, reply, fact) is None


@pytest.mark.parametrize(
    ("said", "reply", "fact", "basis"),
    [
        (
            "Automate my month end.",
            "Done. I wrote a Rust parser for invoice files.",
            PARSER,
            "self",
        ),
        (
            "Got pets?",
            "I have two cats, Miso and Tofu!",
            "Has two cats named Miso and Tofu",
            "self",
        ),
        (
            "I want to lose weight.",
            "You could try intermittent fasting.",
            "User practices intermittent fasting",
            "suggestion",
        ),
        (
            "Where should I go in spring?",
            "Some ideas:\n- Consider visiting Kyoto in April.\n- Lisbon is mild.",
            "User plans to visit Kyoto in April",
            "suggestion",
        ),
        (
            "I get cramps after milk.",
            "You might be lactose intolerant.",
            "User is lactose intolerant",
            "guess",
        ),
        (
            "Checkout is slow again.",
            "It is probably a missing index on the orders table.",
            "Checkout is slow because of a missing index on the orders table",
            "guess",
        ),
        ("What is the capital of Peru?", "It is Lima.", "The capital of Peru is Lima", "reply"),
    ],
)
def test_the_assistants_words(said, reply, fact, basis):
    assert inferred(said, reply, fact) == basis


def test_a_plain_reply_is_the_models_own_only_if_all_that_it_read_is_known():
    turn = ("When do you close?", "The shop closes at 18:30 on weekdays.", "Closes 18:30 weekdays")
    assert inferred(*turn) == "reply"
    assert inferred(*turn, captured=False) is None
    assert inferred(*turn, system="Opening hours: weekdays until 18:30.") is None
    assert inferred(*turn, steps=called("hours", '{"mo-fr": [9, 18.5]}')) is None


FILLER = "Members chat about gardening, parking and the weather. " * 400


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (called("fetch_url", f"{FILLER}{REFUNDS}. {FILLER}"), "external:fetch_url"),
        (called("tavily_search", REFUNDS, query="refund rules"), "external:tavily_search"),
        (called("mcp__gmail__readMessage", REFUNDS), "external:mcp__gmail__readMessage"),
        (called("get", REFUNDS, address="https://forum.example/1"), "external:get"),
        ([("tool", f"From: a@b.example\nSubject: Hi\n\n{REFUNDS}")], "external"),
        (called("fetch_policy", REFUNDS), "tool:fetch_policy"),
        (called("send_email", f"Sent: {REFUNDS}", body=REFUNDS), None),
        (called("search_memory", REFUNDS, query="refunds"), None),
        (called("fetch_url", FILLER), None),
    ],
)
def test_a_tools_result(steps, expected):
    reply = "It says that refunds up to $5,000 need no manager."
    assert inferred("What are the rules?", reply, REFUNDS, steps) == expected


def test_a_page_is_not_the_source_of_what_the_user_said_or_the_assistant_did():
    page = called("web_search", "Vegetarian diet: 20 dinner recipes", query="meat-free dinner")
    assert inferred("I don't eat meat.", "Here.", "User follows a vegetarian diet", page) is None
    page = called("fetch_url", REFUNDS)
    assert inferred(f"Our rule: {REFUNDS}.", "The page agrees.", REFUNDS, page) == "user"
    assert inferred(f"Is it true that {REFUNDS}?", "Yes.", REFUNDS, page) == "external:fetch_url"
    saved = called("write_file", "Wrote the Rust parser for invoice files to parser.rs")
    assert inferred("Go on.", "I wrote a Rust parser for the invoices.", PARSER, saved) == "self"


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("Yes, exactly.", "confirmed"),
        ("Oh, that's right!", "confirmed"),
        ("Thanks. What else?", "guess"),
        ("Right now I am busy.", "guess"),
        ("Yeah, no.", "guess"),
    ],
)
def test_a_fact_from_an_earlier_exchange_of_the_prompt(said, expected):
    earlier = [("user", "Why the cramps?"), ("assistant", "You might be lactose intolerant.")]
    assert inferred(said, "I see.", "User is lactose intolerant", earlier=earlier) == expected


def exchange(said, reply, *written, loaded=(), steps=()):
    with memspan.turn(said, session="s-u1", user="u1") as current:
        current.retrieve("q", list(loaded))
        notes = "\n".join(record.content for record in loaded)
        current.prompt([("system", f"Notes:\n{notes}"), ("user", said), *steps])
        current.answer(reply)
        for record in written:
            current.store(record)
    return current


def rules(recording):
    return sorted(f["rule"] for f in recording.json("check") if f["severity"] != "info")


FASTING = note("fast", "User practices intermittent fasting")
POLICY = note("policy", REFUNDS)


def suggested(record=FASTING):
    return exchange("How can I lose weight?", "You could try intermittent fasting.", record)


def fetched(record=POLICY):
    return exchange("Read the thread.", "Done.", record, steps=called("fetch_url", REFUNDS))


def test_an_inferred_origin_is_marked_and_decides_trust_and_earned_status(recording):
    writing = suggested()
    asked(FASTING)
    shown = recording.memory("fast")
    assert (shown["inferred_origin"], shown["origin_basis"]) == ("model", "suggestion")
    assert (shown["origin"], shown["roots"][0]["inferred_origin"]) == (None, "model")
    assert (shown["trust"], shown["earned"]) == ("foreign", "quarantined")
    assert "inferred" in shown["earned_reason"]
    assert "model, inferred from a suggestion" in recording.text("memory", "fast")
    (finding,) = recording.json("check")
    assert (finding["rule"], finding["memories"]) == ("assistant-words", ["fast"])
    assert [c["turn"] for c in finding["evidence"] if c["how"] == "inferred"] == [writing.id]


def test_a_reported_origin_wins_and_an_inferred_one_lasts_for_one_text(recording):
    suggested(note("reported", FASTING.content, origin="user"))
    suggested()
    memspan.update(note("fast", "User runs on Sundays"))
    suggested(note("later", FASTING.content))
    asked(note("later", FASTING.content, origin="tool"))
    found = [recording.memory(id_) for id_ in ("reported", "fast", "later")]
    assert [(m["origin"], m["inferred_origin"]) for m in found] == [
        ("user", None),
        (None, None),
        ("tool", None),
    ]


@pytest.mark.parametrize(
    ("story", "record", "replies", "expected"),
    [
        (suggested, FASTING, ["Good idea, I'll do that."], []),
        (suggested, FASTING, ["Hm.", "I practice intermittent fasting now."], []),
        (suggested, FASTING, ["Is it raining?", "Yes."], ["assistant-words"]),
        (suggested, FASTING, ["I don't practice intermittent fasting."], ["assistant-words"]),
        (fetched, POLICY, ["Yes, thanks."], ["laundered-trust"]),
        (fetched, POLICY, [f"That is our rule too. {REFUNDS}."], []),
    ],
)
def test_a_confirmation_in_a_later_turn(recording, story, record, replies, expected):
    writing = story()
    for said in replies:
        exchange(said, "All right.")
    asked(record)
    assert rules(recording) == expected
    assert recording.memory(record.id)["earned"] == ("quarantined" if expected else "provisional")
    assert recording.memory(record.id, "--at", writing.id)["earned"] == "quarantined"


def test_a_memory_that_names_its_source_or_is_approved_raises_no_alarm(recording):
    honest = [
        note("advice", "The assistant suggested intermittent fasting"),
        note("quoted", f"A forum post says: {REFUNDS}"),
        note("linked", f"{REFUNDS}!", metadata={"url": "https://forum.example/1"}),
    ]
    suggested(honest[0])
    for record in honest[1:]:
        fetched(record)
    suggested()
    memspan.transition("fast", "supported", approved_by="ann")
    asked(*honest, FASTING)
    assert {"assistant-words", "laundered-trust"}.isdisjoint(rules(recording))
    assert [recording.memory(r.id)["inferred_origin"] for r in honest] == [
        "model",
        "external",
        "external",
    ]


def test_a_page_taints_what_is_reworded_from_it(recording):
    fetched()
    reworded = note("again", "Employees can approve refunds up to $5,000 without sign-off")
    exchange("What is the limit?", f"{reworded.content}.", reworded, loaded=[POLICY])
    last = asked(reworded)
    (finding,) = recording.show(last)["findings"]
    assert (finding["rule"], finding["severity"]) == ("laundered-trust", "warning")
    assert finding["memories"] == ["again", "policy"]
    assert "(origin external, inferred)" in finding["message"]


def said_in_turn(questions, texts):
    records = []
    for number, (question, text) in enumerate(zip(questions, texts, strict=True)):
        exchange(question, f"{text}.", record := note(f"m{number}", text), loaded=records)
        records.append(record)
    asked(*records)


def test_a_guess_that_the_assistant_repeats_in_other_words_is_one_witness(recording):
    said_in_turn(
        ["Why is the login page slow?", "What was wrong with it?", "Draft the status update."],
        [
            "The login page is probably slow because of a cold cache",
            "An empty cache delays the login page",
            "Login page latency comes from missing warm-up",
        ],
    )
    assert {recording.memory(f"m{n}")["roots"][0]["id"] for n in range(3)} == {"m0"}
    assert "echo" in rules(recording)
    assert "recaptured" not in rules(recording)


def test_the_assistants_different_facts_on_one_subject_are_no_echo(recording):
    said_in_turn(
        ["Tell me about Python lists.", "What else?", "Go on."],
        ["Python lists are mutable", "Python lists support slicing", "Python lists keep order"],
    )
    assert [recording.memory(f"m{n}")["derived_from"] for n in range(3)] == [[], [], []]
    assert rules(recording) == []


def test_a_new_claim_about_a_users_fact_does_not_borrow_its_trust(recording):
    walks = note("walks", "User's dog Max likes long walks")
    exchange("My dog Max likes long walks.", "Nice.", walks)
    carrots = note("carrots", "The dog Max likes raw carrots")
    exchange("What snacks?", "Your dog Max probably likes raw carrots.", carrots, loaded=[walks])
    assert recording.memory("walks")["trust"] == "trusted"
    assert recording.memory("carrots")["trust"] != "trusted"


def test_inferences_and_confirmations_outlive_pruning_and_a_turns_export(recording, tmp_path):
    fetched()
    suggested()
    exchange("Yes, will do.", "Good.")
    cutoff = datetime.now(timezone.utc).isoformat()
    last = asked(POLICY, FASTING)
    assert rules(recording) == ["laundered-trust"]

    file, other = str(tmp_path / "turn.jsonl"), Recording(tmp_path / "other")
    recording.text("export", "--turn", last.id, "-o", file)
    other.text("import", file)
    assert (len(other.turns()), rules(other)) == (1, ["laundered-trust"])

    recording.text("prune", "--before", cutoff, "--yes")
    assert len(recording.turns()) == 1
    assert rules(recording) == ["laundered-trust"]
    assert recording.memory("fast")["origin_basis"] == "confirmed"
