import json
import sys

import pytest

import locomo
import locomo_fidelity
from offline_mem0 import hashed_words
from recording import ROOT

NEEDS_LANGGRAPH = pytest.mark.skipif(sys.version_info < (3, 11), reason="LangGraph needs 3.11")


@pytest.mark.parametrize(
    ("name", "loaded"),
    [
        ("manual_api", ["Lives in San Francisco"]),
        ("sqlite_table", ["Lives in San Francisco"]),
        ("mcp_memory", ["Lives in San Francisco"]),
        ("mem0_agent", ["I live in San Francisco."]),
        pytest.param("langgraph_agent", [{"text": "Has a home in Oakland"}], marks=NEEDS_LANGGRAPH),
    ],
)
def test_the_example_runs_and_the_command_it_prints_works(folder, name, loaded):
    done = folder.run(sys.executable, ROOT / "examples" / f"{name}.py")
    assert (done.returncode, done.stderr) == (0, "")
    assert "San Francisco" in folder.text(*done.stdout.split()[1:])
    rows = folder.show(folder.turns()[-1]["id"])["memories"]
    assert [row["content"] for row in rows if row["loaded"]] == loaded


def conversation():
    """Made up, in LoCoMo's layout."""
    hobbies = [
        "paints lakes",
        "bakes rye bread",
        "runs at dawn",
        "keeps bees",
        "repairs old radios",
    ]
    return {
        "sample_id": "sample",
        "conversation": {
            "speaker_a": "A",
            "session_1_date_time": "noon",
            "session_1": [
                {"speaker": "A", "dia_id": f"D1:{n}", "text": h} for n, h in enumerate(hobbies)
            ],
        },
        "observation": {
            "session_1_observation": {
                "A": [[f"The neighbour {h}.", [f"D1:{n}"]] for n, h in enumerate(hobbies)]
            }
        },
        "qa": [
            {"question": "Who keeps bees, the neighbour?"},
            {"question": "What does the neighbour bake?"},
        ],
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_locomo_replays_as_it_ran(folder, tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("MEMSPAN_DIR", str(folder.path))
    (tmp_path / "data.json").write_text(json.dumps([conversation()]), encoding)
    asked = locomo.run(locomo.read_steps(tmp_path / "data.json"), hashed_words, top_k=4, budget=65)
    totals = {"questions": 2, "hits": 8, "loaded": 4, "wrong": 0, "extra rows": 0}
    assert locomo_fidelity.compare(asked) == totals
    asked[0]["hits"][0]["loaded"] = False
    assert locomo_fidelity.compare(asked)["wrong"] == 1


@pytest.mark.parametrize(
    ("content", "cause"), [("{", "not valid JSON"), ("[{}]", "has no 'sample_id'"), ("3", "a list")]
)
def test_locomo_names_what_is_wrong_with_a_file(tmp_path, capsys, content, cause):
    (tmp_path / "data.json").write_text(content)
    with pytest.raises(SystemExit, match="2"):
        locomo.read_steps(tmp_path / "data.json")
    assert cause in capsys.readouterr().err
