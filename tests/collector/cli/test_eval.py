"""`memspan eval`: reading the questions, finding their turns, and counting the stages."""

import json

import pytest

from eval_story import QUESTIONS, record_a_fact_for_each_step
from memspan_collector import MemspanError
from memspan_collector.data import question_file
from scenario import OAKLAND, asked, told


@pytest.fixture
def evaluate(recording, tmp_path):
    def run(text, *options):
        (file := tmp_path / "questions.csv").write_text(text, "utf-8")
        return recording.invoke("eval", str(file), *options)

    return run


def test_the_stages_are_counted_with_their_guesses_and_cases(recording, evaluate):
    turns = record_a_fact_for_each_step()
    result = json.loads(evaluate(QUESTIONS, "--json").stdout)
    assert result["stages"] == {"never_stored": 1, "not_retrieved": 2, "not_loaded": 1, "loaded": 1}
    assert result["guesses"] == {**dict.fromkeys(result["stages"], 0), "not_retrieved": 1}
    assert [tuple(loss.values()) for loss in result["funnel"]] == [
        ("storage", 5, 1, 0),
        ("retrieval", 4, 2, 1),
        ("prompt", 2, 1, 0),
    ]
    assert [case["turn"] for case in result["cases"]] == [*(turn.id for turn in turns), None]
    first, *_, unasked = result["cases"]
    assert (first["question"], first["memories"]) == ("Where do I live?", ["oak"])
    assert (result["unmatched"], unasked["stage"], unasked["place"]) == (1, None, "line 7")

    printed = evaluate(QUESTIONS)
    assert printed.exit_code == 0
    assert "1 of 5 expected facts reached the prompt" in printed.stdout
    assert "The largest loss, 2 (1 guess), is in retrieval" in printed.stdout
    assert "[red]<b>boat</b>" in printed.stdout
    assert "Not counted, of 6 questions: 1 matched no turn." in printed.stderr


def test_each_way_of_finding_a_turn_or_none(recording):
    told(OAKLAND)
    old, new = (asked(OAKLAND, said="Where do I live?") for _ in range(2))
    mine, theirs = (asked(said="What is my city?", user=user) for user in ("u1", "u2"))
    templated = asked(OAKLAND, said="Answer briefly.\nQ: Which town is my home?")
    rows = [
        {"question": "where do I  LIVE"},
        {"turn": old.id[:8]},
        {"question": "What is my city?"},
        {"question": "What is my city?", "user": "u1"},
        {"question": "What is my city?", "user": "u3"},
        {"question": "Which town is my home?"},
        {"question": "Where did I live?"},
        {"turn": "no-such-turn"},
        {"question": "Which town is my home?", "turn": old.id[:4]},
        {"question": "Where do I live?", "expected": " "},
    ]
    project = recording.project()
    cases = project.eval([{"expected": "Oakland", **row} for row in rows]).cases
    assert [(case.match, case.turn and case.turn.id) for case in cases] == [
        *(("newest", new.id), ("one", old.id), ("ambiguous", None), ("one", mine.id)),
        *(("none", None), ("one", templated.id), *[("none", None)] * 3, ("incomplete", None)),
    ]
    assert cases[0].note == "2 turns asked this, and the newest was used."
    assert cases[1].question == "Where do I live?"
    assert [turn.id for turn in cases[2].candidates] == [theirs.id, mine.id]
    assert cases[4].note == "It was asked, but not by the user u3."
    assert "only part of that turn's message" in cases[5].note
    assert "The closest is" in cases[6].note
    assert "Where do I live?" in cases[6].note
    (case,) = project.eval([{"question": "What is my city?", "answer": "Lima"}], user="u2").cases
    assert case.turn.id == theirs.id


def test_a_file_that_matches_nothing_is_no_success(recording, evaluate):
    told(OAKLAND)
    done = evaluate("question,answer\nWho am I?,Ann\n")
    assert done.exit_code == 1
    assert "No question was matched to a turn" in done.stdout


ROWS = [("Où, exactly?", "café"), ("Which year?", "2022")]
OBJECTS = [{"question": "Où, exactly?", "answer": "café"}, {"Question": ROWS[1][0], "answer": 2022}]


@pytest.mark.parametrize(
    "data",
    [
        'question,expected\r\n"Où, exactly?",café\r\nWhich year?,2022'.encode("utf-8-sig"),
        "Question\tExpected answer\nOù, exactly?\tcafé\nWhich year?\t2022\n".encode("utf-16"),
        "sep=;\nQ3;;\n;;\n#; QUESTION ;answer\n1;Où, exactly?;café\n;;\n2;Which year?;2022;\n",
        'answer, question, expected\nx, "Où, exactly?", "café" \n'
        "question,expected\nx,Which year?,2022",
        '```csv\nquestion,expected\n"Où, exactly?",café\nWhich year?,2022\n```\n',
        json.dumps(OBJECTS, indent=2),
        json.dumps({"name": "set 1", "tags": ["a"], "qa": OBJECTS}),
        "\n\n".join(map(json.dumps, OBJECTS)),
    ],
)
def test_a_file_as_people_save_it(data):
    questions = question_file.parse(data.encode() if isinstance(data, str) else data, "f")
    assert [(each.question, each.expected) for each in questions] == ROWS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "It is empty"),
        (b"question,expected\n", "It has no questions"),
        (b"query,gold\na,b\n", "No row names the columns .* begins with “query,gold”"),
        (b"question,expected,Question\na,b,c\n", "the column `question` twice"),
        (b"question,expected\n\nWell, where?,Lima\n", "Line 3 has more cells than the header"),
        (b'question,expected\n"Where?,Lima\nWho?,Ann\n', "line 2 is not valid CSV"),
        ("question,expected\nOù?,café".encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04", "It is a workbook"),
        (b'{"question": "a", "expected": "b"}\n{"question": ', "not valid JSON.* line 2"),
        (b'// set 1\n[{"question": "a", "expected": "b"}]', "not valid JSON.* line 1"),
        (b'["Where?"]', "Item 1 is not an object"),
        (b"question,expected\n" + b"a,b\n" * 10_001, "more than 10,000 questions"),
        (b" " * (16 * 2**20 + 1), "larger than 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(MemspanError, match=f"^f: .*{cause}"):
        question_file.parse(data, "f")
