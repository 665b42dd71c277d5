"""Every page's code runs, its commands exist, and its links lead somewhere."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import memspan
from manual import MANUAL, PAGES, blocks, text
from memspan_collector.cli.app import app
from model_server import model_server
from offline_mem0 import open_memory
from recording import ROOT, Recording

COMMANDS = typer.main.get_command(app).commands
# These start a server or a program, or name one. Their lines are parsed, but not run.
NOT_RUN = {"collect", "ui", "demo", "run", "--endpoint", "--watch", "--db", "--agent"}


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)])


@pytest.fixture(scope="module")
def recorded_demo(tmp_path_factory):
    demo = Recording(tmp_path_factory.mktemp("demo") / ".memspan")
    demo.text("demo", "--no-ui")
    demo.turn = next(f["turn"] for f in demo.json("check") if f["rule"] == "retired-loaded")
    return demo


@pytest.fixture
def demo(recorded_demo, folder, tmp_path, monkeypatch):
    shutil.copytree(recorded_demo.path, folder.path)
    monkeypatch.chdir(tmp_path)
    folder.turn = recorded_demo.turn
    return folder


@pages_with("python")
def test_the_python_runs(page, demo, caplog):
    before = len(demo.spans())
    with open_memory() as memory:
        memory.add("I live in Oakland", user_id="u1", infer=False)
        names = {
            "memory": memory,
            "question": "Where do I live?",
            "build_prompt": lambda question, hits: str(hits),
            "call_model": lambda prompt: "Oakland",
        }
        for block in blocks(page, "python"):
            exec(block, names)
        memspan.shutdown()
    assert [record.message for record in caplog.records if record.name == "memspan"] == []
    if page == "README.md":
        assert list(demo.column(demo.turns()[-1]["id"], "loaded").values()) == [True]
    if page == "integrations.md":
        assert len(demo.spans()) == before + 2


@pages_with("sh")
def test_the_commands_run(page, demo):
    lines = "".join(blocks(page, "sh")).replace("TURN", demo.turn)
    lines = lines.replace("--session s1", "--session 'demo: personal assistant'")
    for table in blocks(page, "csv"):
        Path("questions.csv").write_text(table, "utf-8")
    with model_server() as model:
        model.reply = lambda request: "NO"
        lines = lines.replace("http://127.0.0.1:11434/v1", model.url)
        for line in re.findall(r"(?:^| )memspan (.*)", lines, re.M):
            name, *arguments = words = shlex.split(line, comments=True)
            COMMANDS[name].make_context(name, arguments)
            if NOT_RUN.isdisjoint(words):
                finds_faults = name == "check" and "baseline" not in line
                assert demo.invoke(*words).exit_code == int(finds_faults), line


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_and_options_in_the_prose_exist(page):
    def options(*commands):
        params = (param for command in commands for param in command.params)
        return {"--help", *(name for p in params for name in (*p.opts, *p.secondary_opts))}

    for code in re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text(page), flags=re.S)):
        if command := re.match(r"memspan\s+([a-z]+)", code):
            known = options(COMMANDS[command[1]])
        elif code.startswith("--") and page != "benchmarks/README.md":
            known = options(*COMMANDS.values())
        else:
            continue
        assert set(re.findall(r"--[a-z][a-z-]*", code)) <= known, code


@pages_with("json")
def test_the_json_is_valid(page):
    assert all(map(json.loads, blocks(page, "json")))


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.+)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = PAGES[page].parent / Path(path) if path else PAGES[page]
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in MANUAL if f"](docs/{page})" not in text("README.md")] == []


def test_the_command_reference_is_up_to_date():
    generated = runpy.run_path(ROOT / "docs" / "command_reference.py")["page"]()
    assert text("commands.md") == generated, "Run `make docs`."
