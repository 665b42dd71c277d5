import json
import re
from dataclasses import replace

import pytest

import memspan
from manual import blocks
from memspan_collector import MemspanError, Project, config
from scenario import OAKLAND, SF, TEA, WEB, note, recalled, told


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text, name="memspan.toml", **how: (tmp_path / name).write_text(text, **how)


def rules(recording, *options):
    return [finding["rule"] for finding in recording.json("check", *options)]


def test_the_demos_four_incidents_come_out_on_top(folder):
    folder.text("demo", "--no-ui")
    *top, last = folder.json("check")
    assert [(finding["rule"], finding["memories"][0]) for finding in top] == [
        ("retired-loaded", "home-sf"),
        ("laundered-trust", "refund-policy"),
        ("echo", "digest-daily"),
        ("conflict-loaded", "deploy-target"),
    ]
    assert (last["rule"], last["turn"]) == ("lossy-summary", None)
    for finding in top:
        assert finding["url"] == f"http://127.0.0.1:8501/?turn={finding['turn']}"
        (shown,) = folder.show(finding["turn"])["findings"]
        assert shown.items() <= finding.items()


def test_one_problem_over_many_turns_reads_as_one_with_a_count(recording):
    memspan.supersede("sf", by=OAKLAND)
    for _ in range(5):
        recalled(SF)
    assert [finding["count"] for finding in recording.json("check")] == [5] * 5
    printed = recording.text("check")
    assert printed.count("retired-loaded") == 1
    assert re.search(r"Seen +5 turns", printed)


def test_the_exit_code_follows_fail_on(recording):
    def codes():
        levels = ("error", "warning", "info", "never")
        return [recording.invoke("check", "--fail-on", level).exit_code for level in levels]

    assert codes() == [0, 0, 0, 0]
    assert "No turn" in recording.invoke("check").stderr
    told(note("hi", "Thanks!"))
    assert (codes(), recording.invoke("check").exit_code) == ([0, 0, 1, 0], 0)
    told(TEA, replace(TEA, id="copy"))
    assert (codes(), recording.invoke("check").exit_code) == ([0, 1, 1, 0], 1)


def test_filters_choose_turns_but_rules_see_all_of_history(recording):
    told(TEA)
    recalled(TEA, user="u2")
    assert (
        rules(recording, "--user", "u2") == rules(recording, "--session", "s-u2") == ["scope-leak"]
    )
    assert rules(recording, "--since", "1h") == ["scope-leak"]
    assert rules(recording, "--user", "u1") == rules(recording, "--until", "2020-01-01") == []
    with pytest.raises(MemspanError, match="--since cannot be 'lately'"):
        recording.invoke("check", "--since", "lately")


def test_policies(recording, configure):
    configure("[thresholds]\nworking_hours = 0")
    scratch = note("scratch", "Is editing the invoice", tier="working")
    told(scratch)
    recalled(replace(SF, status="deprecated"))
    recalled(replace(TEA, status="disputed"), WEB, scratch, note("weak", score=0.1))
    assert rules(recording) == ["retired-loaded"]
    assert rules(recording, "--policy", "forensic") == []
    strict = ["retired-loaded", "disputed-loaded", "foreign-loaded", "aged-out", "weak-match"]
    assert rules(recording, "--policy", "strict") == strict


def test_what_could_not_be_judged_is_said(recording):
    with memspan.turn("q") as turn:
        turn.retrieve("q", [SF])
    said = recording.invoke("check").stderr
    assert "In 1 turn it is not known whether" in said
    assert "1 turn with no user" in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_documented_settings_work(recording, configure, encoding):
    configure(blocks("reference.md", "toml")[0], encoding=encoding, newline="\r\n")
    recalled(replace(SF, status="STALE"))
    told(replace(TEA, id="faq-1"), replace(TEA, id="faq-2"))
    assert rules(recording) == ["retired-loaded"]
    assert "Suppressed 1 × duplicate: " in recording.text("check")


def test_settings_in_pyproject(recording, configure):
    configure('[tool.memspan]\npolicy = "forensic"', "pyproject.toml")
    recalled(replace(SF, status="deprecated"))
    assert (rules(recording), rules(recording, "--policy", "balanced")) == ([], ["retired-loaded"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('polcy = "strict"', r"unknown key polcy\. Did you mean policy\?"),
        ('policy = "Strict"', r"policy cannot be 'Strict'\. Did you mean strict\?"),
        ("[thresholds]\necho_sise = 2", r"unknown key thresholds\.echo_sise"),
        ('[thresholds]\nuses = "3"', r"thresholds\.uses must be a whole number"),
        ("[thresholds]\nmax_tension = nan", r"thresholds\.max_tension must be at least 0"),
        ('[status]\nretired = "old"', r"status\.retired must be a list"),
        ('[status]\nlive = ["a"]\nretired = ["A"]', "in both"),
        ('[[suppress]]\nrule = "echo"', r"suppress\[0\]\.reason is missing"),
        ('[[suppress]]\nrule = "echo"\nreason = " "', r"suppress\[0\]\.reason is empty"),
        ("[thresholds]\nuses = 0", r"thresholds\.uses must be at least 1"),
        ('[[suppress]]\nrule = "ecco"\nreason = "x"', r"Did you mean echo\?"),
        ("policy = strict", "line 1"),
    ],
)
def test_a_mistake_in_the_settings_is_named(folder, configure, text, message):
    configure(text)
    with pytest.raises(MemspanError, match=rf"memspan\.toml: .*{message}"):
        folder.invoke("check")


def test_the_documented_rule_runs_from_the_command_line_and_as_a_plugin(recording, tmp_path):
    (tmp_path / "my_rules.py").write_text(blocks("rules.md", "python")[0])
    recalled(*(note(f"m{n}") for n in range(25)))
    done = recording.command("check", "--json", "--rule", "my_rules:crowded", cwd=tmp_path)
    assert [finding["rule"] for finding in json.loads(done.stdout)] == ["crowded"]

    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[memspan.rules]\ncrowded = my_rules:crowded\n")
    installed = recording.command(
        "check", "--json", env=recording.environment | {"PYTHONPATH": str(tmp_path)}
    )
    assert installed.stdout == done.stdout
    assert "Cannot load the rule" in recording.command("check", "--rule", "nowhere:x").stderr


def test_the_documented_notebook_runs_on_the_demo(folder):
    folder.text("demo", "--no-ui")
    done = folder.python(blocks("debug.md", "python")[-1])
    assert (done.stderr, done.stdout.splitlines()[1:]) == ("", ["not_loaded", "deprecated"])


def test_a_project_sees_new_spans(recording):
    project = Project(recording.path)
    assert project.check().findings == []
    recalled(replace(SF, status="deprecated"))
    assert len(project.check().findings) == 1


def test_settings_may_hold_any_character_and_an_endless_number_is_refused(tmp_path):
    path = tmp_path / "other.toml"
    path.write_text("# pasted\u2028text\rpolicy = 'strict'\r\n", "utf-8")
    assert config.load(path, [], []).policy == "strict"
    path.write_text("[thresholds]\nstable_hours = " + "9" * 5000)
    with pytest.raises(MemspanError, match=r"other\.toml"):
        config.load(path, [], [])
