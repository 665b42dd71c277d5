import functools
import itertools
import json
import socket
import threading

import pytest

import memspan
from memspan._text.normalize import contains
from memspan_collector import MemspanError, model_client
from memspan_collector.cli import models
from memspan_collector.cli.app import app
from model_server import Raw, model_server
from scenario import OAKLAND, SF, TEA, asked, note, recalled, told


def system(request):
    return request["messages"][0]["content"]


def city(request):
    return next((f"{c}." for c in ("San Francisco", "Oakland") if c in system(request)), "No idea.")


@pytest.fixture
def model():
    with model_server() as server:
        server.reply = city
        server.options = ("--base-url", server.url, "--model", "m")
        yield server


@pytest.fixture
def waits(monkeypatch):
    seconds = []

    class NeverWaiting(threading.Event):
        def wait(self, timeout):
            seconds.append(timeout)

    endpoint = functools.partial(model_client.Endpoint, cancel=NeverWaiting())
    monkeypatch.setattr(models, "Endpoint", endpoint)
    return seconds


def failing(recording, capsys, *words):
    """The JSON that a command prints before it fails."""
    with pytest.raises(MemspanError):
        app([*words, "--json", "--dir", str(recording.path)], standalone_mode=False)
    return json.loads(capsys.readouterr().out)


def test_the_unchanged_prompt_goes_first_and_the_key_is_not_kept(recording, model, monkeypatch):
    monkeypatch.setenv("MEMSPAN_MODEL_API_KEY", "hush-hush")
    told(OAKLAND)
    turn = asked(SF)
    done = recording.invoke("branch", turn.id, "--swap", "sf=oak", "--name", "b", *model.options)
    assert list(map(city, model.requests)) == ["San Francisco.", "Oakland."]
    assert "Making 2 model calls to m at" in done.stderr
    assert "simulated" in done.stdout
    for words in ("reproduced the recorded answer.", "The branch changes", "a mere rewording"):
        assert words in done.stdout
    assert (model.keys, model.requests[0]["temperature"]) == ({"Bearer hush-hush"}, 0)
    assert not any(b"hush" in p.read_bytes() for p in recording.path.rglob("*") if p.is_file())


def test_an_answer_that_is_not_reproduced_is_said_to_be(recording, model):
    turn = asked(SF, answer="In Paris.")
    words = ("branch", turn.id, "--drop", "sf", *model.options)
    assert "did not reproduce the recorded answer, so" in recording.text(*words)
    assert "answer, so" in recording.text(*words, "--expect", "Oakland")  # which neither holds
    assert recording.json(*words)["rerun"]["reproduced"] is False


def test_what_a_prompt_lacks_is_named(recording, model):
    prompt = [
        ("system", f"Use password: hunter22\n- {SF.content}"),
        ("tool", "x " * 140_000),
        ("user", "Where?"),
    ]
    words = ("blame", asked(SF, prompt=prompt).id, *model.options, "--expect", "Francisco")
    caveats = recording.json(*words)["caveats"]
    for lack, caveat in zip(("trimmed", "masked", "Tool results"), caveats, strict=True):
        assert lack in caveat
    assert [m["role"] for m in model.requests[0]["messages"]] == ["system", "user", "user"]


def test_with_no_prompt_nothing_is_sent(recording, model):
    with pytest.raises(MemspanError, match="No prompt was captured"):
        recording.invoke("blame", recalled(SF).id, *model.options)
    memspan.init(recording.path, capture_content=False)
    with pytest.raises(MemspanError, match="text was not captured"):
        recording.invoke("branch", asked(SF).id, "--drop", "sf", *model.options)
    assert model.requests == []


def test_blame_names_the_memory_that_decides(recording, model):
    blame = recording.json("blame", asked(TEA, SF).id, *model.options)
    assert (blame["decisive"], blame["calls"], len(model.requests)) == (["sf"], 4, 4)
    assert [(run["without"], run["answers"], run["changed"]) for run in blame["runs"]] == [
        ([], ["San Francisco."] * 2, None),
        (["tea"], ["San Francisco."], False),
        (["sf"], ["No idea."], True),
    ]


@pytest.mark.parametrize("lineage", [True, False])
def test_echoes_are_left_out_together(recording, model, lineage):
    texts = ("Home is San Francisco", "Based in San Francisco") if lineage else [SF.content] * 2
    echoes = [note(f"e{n}", t, derived_from=["sf"] * lineage) for n, t in enumerate(texts)]
    blame = recording.json("blame", asked(SF, TEA, *echoes).id, *model.options)
    assert blame["decisive"] == ["sf", "e0", "e1"]
    assert [run["changed"] for run in blame["runs"][1:]] == [False] * 4 + [True]


def test_a_family_is_not_blamed_for_one_of_its_members(recording, model):
    kin = [note(memory.id, memory.content, source="intro") for memory in (SF, TEA)]
    assert recording.json("blame", asked(*kin).id, *model.options)["decisive"] == ["sf"]


def test_a_sampling_model_blames_nothing_until_a_text_is_expected(recording, model):
    calls = itertools.count()
    model.reply = lambda request: f"Take {next(calls)}: {city(request)}"
    words = ("blame", asked(SF, TEA).id, *model.options)
    blame = recording.json(*words)
    assert (blame["decisive"], [run["changed"] for run in blame["runs"]]) == ([], [None] * 3)
    assert "answers vary" in blame["caveats"][0]
    blame = recording.json(*words, "--repeats", "3", "--expect", "san francisco")
    assert (blame["decisive"], [run["expected"] for run in blame["runs"]]) == (["sf"], [3, 0, 3])
    assert "temperature" not in model.requests[-1]


def test_one_stray_answer_in_three_is_unknown(recording, model):
    calls = itertools.count()
    model.reply = lambda request: "Hm." if next(calls) == 4 else city(request)
    blame = recording.json("blame", asked(TEA, SF).id, *model.options, "--repeats", "3")
    assert [run["changed"] for run in blame["runs"][1:]] == [None, True]


def test_a_load_that_is_not_in_the_prompt_is_reported_as_untested(recording, model):
    with memspan.turn("Where?") as turn:
        turn.retrieve("q", [SF, note("short", "vegan")])
        turn.load(["sf", "short"])
        turn.prompt(f"- {SF.content}\n- VEGAN")
    assert recording.json("blame", turn.id, *model.options)["untested"] == ["short"]


def test_calls_are_counted_before_any_is_made(recording, model):
    words = ("blame", asked(SF, TEA).id, *model.options, "--repeats", "40")
    assert "would take 120 model calls" in recording.invoke(*words, "--dry-run").stderr
    with pytest.raises(MemspanError, match="--max-calls 120"):
        recording.invoke(*words)
    assert model.requests == []


def test_a_rate_limit_is_waited_out_and_then_keeps_what_there_is(recording, model, waits, capsys):
    turn = asked(SF, TEA)
    model.reply = lambda request: 429 if len(model.requests) == 2 else city(request)
    assert (recording.json("blame", turn.id, *model.options)["error"], waits) == (None, [1])
    model.reply = lambda request: city(request) if TEA.content in system(request) else 429
    blame = failing(recording, capsys, "blame", turn.id, *model.options)
    assert (blame["decisive"], blame["runs"][2]["changed"], waits) == (["sf"], None, [1, 1, 2])
    assert "HTTP 429" in blame["error"]
    assert "3 of 4 calls were answered" in blame["error"]


def test_a_time_out_keeps_what_there_is(recording, model, capsys):
    released = threading.Event()
    model.reply = lambda request: "" if len(model.requests) > 1 and released.wait(60) else "Here."
    words = ("branch", asked(SF).id, "--drop", "sf", *model.options, "--timeout", "1")
    rerun = failing(recording, capsys, *words)["rerun"]
    released.set()
    assert (rerun["unchanged"]["answers"], rerun["branch"]["changed"]) == (["Here."], None)
    assert "timed out after 1 seconds" in rerun["error"]


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_reply_that_trickles_is_hung_up_on_at_the_time_limit(start):
    hung_up = threading.Event()

    def trickle():
        with server.accept()[0] as client:
            try:
                client.sendall(start)
                while not hung_up.wait(0.02):
                    client.sendall(b" ")
            except OSError:
                hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        with pytest.raises(model_client.NoAnswer, match="timed out"):
            model_client.Endpoint(url, "m", timeout=1).answer([("user", "Hello")])
        assert hung_up.wait(60)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (401, r"scripted failure.*MEMSPAN_MODEL_API_KEY"),
        (Raw({"choices": [{"message": {"content": None}}]}), "with no text"),
    ],
)
def test_another_failure_is_named(recording, model, reply, cause):
    model.reply = lambda request: reply
    with pytest.raises(MemspanError, match=cause):
        recording.invoke("blame", asked(SF).id, *model.options)


@pytest.mark.parametrize("url", ["127.0.0.1:1/v1", "file:///v1", "http://me:hush@127.0.0.1:1/v1"])
def test_a_url_that_is_not_a_plain_web_address_is_refused(url):
    with pytest.raises(MemspanError, match="URL") as caught:
        model_client.Endpoint(url, "m")
    assert "hush" not in str(caught.value)


def test_the_users_function_answers_and_records_nothing(recording, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import memspan\n"
        f"memspan.init({str(recording.path)!r})\n"
        "async def reply(messages):\n"
        f"    memspan.init({str(recording.path)!r})\n"
        "    print('noise')\n"
        "    with memspan.turn('simulated'):\n"
        "        return str('Francisco' in messages[0]['content'])\n"
    )
    turn, before = asked(SF, TEA), recording.spool_bytes()
    done = recording.command("blame", turn.id, "--call", "mine:reply", "--json", cwd=tmp_path)
    assert (json.loads(done.stdout)["decisive"], recording.spool_bytes()) == (["sf"], before)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("json", "as module:function"),
        ("no_such_module:f", "Cannot load"),
        ("json:loads", "raised TypeError"),
        ("builtins:len", "returned int"),
    ],
)
def test_a_function_that_will_not_do_is_named(recording, monkeypatch, reference, cause):
    monkeypatch.syspath_prepend(".")  # so that the path is put back
    with pytest.raises(MemspanError, match=cause):
        recording.invoke("blame", asked(SF).id, "--call", reference)


@pytest.mark.parametrize(
    ("text", "wanted", "holds"),
    [
        ("You live in **OAKLAND**’s hills.", "oakland", True),
        ("San\nFrancisco!", "san francisco", True),
        ("I do not know.", "no", False),
        ("It is 3.12, or -5.", "3", False),
        ("It is 3.12, or -5.", "5", False),
        ("Uses C++", "C", False),
        ("你住在奥克兰。", "奥克兰", True),
        ("वह दिल्ली में रहता है", "दिल्ली", True),
        ("Why?", "!", False),
        ("Your blood type is O-.", "O+", False),
        ("Your blood type is O+.", "o+", True),
        ("Keep x < 5", "x > 5", False),
        ("An x-ray", "x ray", True),
    ],
)
def test_words_are_compared_whole(text, wanted, holds):
    assert contains(text, wanted) is holds
