"""Portable test files, and `memspan test`."""

import json
import os
from xml.etree import ElementTree

import pytest

import memspan
from memspan_collector import MemspanError
from memspan_collector.whatif.regression import case_file, runner
from scenario import SF, TEA, asked, note, told

STANDINS = "memspan_collector.demo.standins"
CITY = {
    "format": "memspan-test",
    "version": 1,
    "input": "Where do I live?",
    "user": "u1",
    "memories": [
        {"id": "a", "content": "Lives in Lima", "owner": "u1", "status": "deprecated"},
        {"id": "b", "content": "Lives in Málaga since May", "owner": "u1"},
    ],
    "expect": [{"check": "loaded", "text": "Málaga"}],
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write(stem="city", content=None, **changes):
        path = tmp_path / f"{stem}.memspan.json"
        path.write_bytes(content or json.dumps(CITY | changes).encode())
        return path

    return write


def saved(recording, turn, *options):
    path = recording.path / "made.memspan.json"
    recording.text("branch", turn.id, "--save-test", str(path), *options)
    test = case_file.read(path)
    return test.case, [(e.check, e.text or e.ignore) for e in test.expectations]


def test_a_file_holds_the_memories_as_of_the_turn_and_only_those_that_bear_on_it(recording):
    told(TEA, note("other", "Keeps a bike in the basement"))
    summary = note("sum", "Likes a hot drink early", expires_at="2999-01-01")
    memspan.summarize(summary, ["tea"])
    turn = asked(summary, SF)
    memspan.update(note("tea", "Prefers coffee"))
    case, expected = saved(recording, turn, "--status", "sf=quarantined", "--policy", "balanced")
    assert [(m.content, m.status, m.derived_from, m.expires_at) for m in case.memories] == [
        (SF.content, "quarantined", None, None),
        (TEA.content, None, None, None),
        (summary.content, None, ["tea"], None),
    ]
    assert expected == [
        ("loaded", summary.content),
        ("not_loaded", SF.content),
        ("no_findings", ()),
    ]


def test_a_test_demands_no_fault_and_says_which_it_allows(recording, tmp_path):
    bike, leaked = note("bike", "Rides a red bike"), note("rent", "Pays 900 in rent", owner="u2")
    told(leaked, user="u2")
    turn = asked(note("tea", TEA.content, status="archived"), bike, leaked, SF)
    assert saved(recording, turn, "--drop", "sf")[1] == [
        ("loaded", bike.content),
        ("not_loaded", SF.content),
        ("no_findings", ["scope-leak", "retired-loaded"]),
    ]

    def warnings(name, *changes):
        words = ("branch", turn.id, *changes, "--save-test", str(tmp_path / name))
        return " ".join(recording.invoke(*words).stderr.split())

    said = warnings("partly", "--drop", "rent")
    assert "allows every retired-loaded finding" in said
    assert "scope-leak" not in said
    assert f"loads “{TEA.content}”, which a correct agent may leave out" in said
    assert "The test" not in warnings("wholly", "--drop", "rent", "--drop", "tea")


def test_a_saved_branch_keeps_its_expected_answer(recording):
    turn = asked(SF, TEA)
    words = ("branch", turn.id, "--name", "b", "--drop", "sf")
    assert "in place of" not in recording.invoke(*words).stderr
    assert "in place of another" in recording.invoke(*words, "--expect", "No idea").stderr
    assert saved(recording, turn, "--name", "b")[1][-1] == ("answer", "No idea")


def test_words_that_a_staying_memory_has_are_not_forbidden(recording):
    turn = asked(SF, note("long", f"{SF.content} with a cat"))
    assert [check for check, _ in saved(recording, turn, "--drop", "sf")[1]] == [
        "loaded",
        "no_findings",
    ]


def test_a_file_that_is_there_is_not_overwritten(recording):
    turn = asked(SF, TEA)
    saved(recording, turn)
    with pytest.raises(MemspanError, match="exists already"):
        saved(recording, turn, "--drop", "sf")


def test_a_turn_without_text_makes_no_test(recording):
    memspan.init(recording.path, capture_content=False)
    with pytest.raises(MemspanError, match="not captured"):
        saved(recording, asked(SF))


def test_results_go_to_the_exit_code_and_to_junit(folder, write, tmp_path):
    write("bad", name="<b>\x1b\uffff")
    write("good", expect=[{"check": "retrieved", "text": "Málaga"}])
    write("unsure", expect=[{"check": "not_loaded", "key": "city"}])
    report = tmp_path / "out" / "junit.xml"
    words = ("test", str(tmp_path), "--junit", str(report), "--agent", f"{STANDINS}:buggy")
    done = folder.invoke(*words)
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (1, "1 passed, 1 failed, 1 unknown")
    assert "\x1b" not in done.stdout
    (suite,) = ElementTree.parse(report).getroot()
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "2", "0"]
    assert [[child.get("type") for child in case] for case in suite] == [
        ["failed"],
        [],
        ["unknown"],
    ]
    assert "Rank" in suite[0][0].text

    write("broken", b"{")
    with pytest.raises(MemspanError, match="not valid JSON"):
        folder.invoke(*words)
    assert ElementTree.parse(report).getroot()[0].get("errors") == "1"
    assert not folder.path.exists()


def test_an_agent_that_raises_or_records_nothing_does_not_pass(write):
    crashed = runner.run(write(), lambda case: 1 / 0)
    assert (crashed.outcome, "ZeroDivisionError" in crashed.problem) == ("error", True)
    assert runner.run(write(), lambda case: "Málaga").outcome == "unknown"


def test_the_turn_with_the_input_is_judged_and_the_returned_text_is_its_answer(write):
    def agent(case):
        asked(case.memories[1], said=case.input)
        asked(said="Tidy up.")
        return "In Málaga."

    path = write(expect=[*CITY["expect"], {"check": "answer", "text": "Málaga"}])
    assert runner.run(path, agent).outcome == "passed"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(write, encoding):
    text = json.dumps(CITY, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    clean = case_file.read(write())
    assert case_file.read(write(content=text.encode(encoding))) == clean


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "Upgrade memspan"),
        ({"format": None}, 'does not have "format"'),
        ({"agent": "os:system"}, "unknown key agent"),
        ({"version": 1.5}, "version must be a whole number, not a decimal"),
        ({"memories": [{"id": "a", "content": "x", "score": "n/a"}]}, "be a number, not text"),
        ({"input": " "}, "input is empty"),
        ({"version": None}, "version must be a whole number"),
        ({"memories": [{"id": "a", "contnt": "x"}]}, r"memories\[0\].contnt. Did you mean content"),
        ({"expect": [{"check": "answer", "text": "a", "key": "k"}]}, r"key expect\[0\].key"),
        ({"input": 3}, "input must be text"),
        ({"expect": []}, "could never fail"),
        ({"expect": [{"check": "notloaded"}]}, r"expect\[0\].check.*Did you mean not_loaded"),
        ({"expect": [{"check": "loaded"}]}, "needs a text or a key"),
        ({"expect": [{"check": "no_findings", "policy": "lax"}]}, "The choices are strict"),
        ({"memories": [{"id": "a", "content": True}]}, "content must be text"),
        ({"memories": [{"id": "a"}]}, r"memories\[0\].content is missing"),
        ({"memories": [{"id": "a", "content": "x"}] * 2}, "Two memories have the id"),
        ({"memories": [{"id": "a", "content": "x", "expires_at": "soon"}]}, "ISO 8601"),
        ({"content": b'{"expect": [], "expect": []}'}, "'expect' twice"),
        ({"content": '{"input": "Málaga"}'.encode("cp1252")}, "save it as UTF-8"),
        ({"content": b"[" * 100_000}, "not valid JSON"),
        ({"content": b" " * (16 * 2**20 + 1)}, "larger than 16 MiB"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(write, changes, cause):
    with pytest.raises(MemspanError, match=f"city.memspan.json: .*{cause}"):
        case_file.read(write(**changes))


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe and a symbolic link")
def test_a_report_goes_through_a_pipe_or_a_link_and_replaces_neither(folder, write, tmp_path):
    pipe, link = tmp_path / "pipe", tmp_path / "link.xml"
    os.mkfifo(pipe)
    link.symlink_to("real.xml")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in (pipe, link):
            folder.invoke(
                "test", str(write()), "--junit", str(path), "--agent", f"{STANDINS}:fixed"
            )
        assert (pipe.is_fifo(), link.is_symlink()) == (True, True)
        assert b"<testsuites>" in reader.read()
    assert b"<testsuites>" in (tmp_path / "real.xml").read_bytes()


def test_an_impossible_path_or_id_is_a_plain_error(recording, tmp_path):
    turn, too_long = asked(SF).id, str(tmp_path / ("x" * 300))
    for words, said in [
        (("branch", turn, "--save-test", too_long), "Cannot write"),
        (("export", "-o", too_long), "Cannot write"),
        (("test", too_long, "--agent", f"{STANDINS}:fixed"), "Cannot read"),
        (("branch", turn, "--drop", "caf\udce9"), "not UTF-8"),
        (("export", "--session", "caf\udce9"), "No session"),
    ]:
        with pytest.raises(MemspanError, match=said):
            recording.invoke(*words)
