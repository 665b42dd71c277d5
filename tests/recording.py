"""Reads a test's data folder back the way a user would: through the command line."""

import functools
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import typer.testing
from typer.testing import CliRunner

from memspan._otlp import json_decoder
from memspan_collector import Project
from memspan_collector.cli.app import app

MEMSPAN = str(Path(sys.executable).with_name("memspan"))
ROOT = Path(__file__).parent.parent

# The runner would build every command again for each call.
typer.testing._get_command = functools.cache(typer.main.get_command)


def until(look):
    """Return the first true value that `look` gives."""
    deadline = time.monotonic() + 300
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Recording:
    def __init__(self, path):
        self.path = path

    @property
    def environment(self):
        return {**os.environ, "MEMSPAN_DIR": str(self.path)}

    def invoke(self, *words):
        return CliRunner().invoke(app, [*words, "--dir", str(self.path)], catch_exceptions=False)

    def text(self, *words):
        return self.invoke(*words).stdout

    def json(self, *words):
        return json.loads(self.text(*words, "--json"))

    def turns(self):
        return self.json("turns", "--limit", "0")

    def show(self, turn):
        return self.json("show", getattr(turn, "id", turn))

    def rows(self, turn):
        return {row["id"]: row for row in self.show(turn)["memories"]}

    def column(self, turn, name):
        return {id_: row[name] for id_, row in self.rows(turn).items()}

    def memory(self, id_, *options):
        return self.json("memory", id_, *options)

    def changes(self, id_):
        return [event["change"] for event in self.memory(id_)["history"]]

    def project(self):
        return Project(self.path)

    def doctor(self):
        return self.json("doctor")

    def spool_files(self):
        return sorted((self.path / "spool").glob("*.jsonl"))

    def spool_bytes(self):
        return b"".join(file.read_bytes() for file in self.spool_files())

    def spans(self, operation=None):
        lines = self.spool_bytes().splitlines()
        spans = [span for line in lines for span in json_decoder.spans(json.loads(line))]
        return [s for s in spans if operation in (None, s.attributes["memspan.operation"])]

    def run(self, *command, **options):
        options = {"env": self.environment, "timeout": 120, **options}
        return subprocess.run(command, capture_output=True, text=True, **options)

    def command(self, *words, **options):
        """The installed program, for exit codes and standard error."""
        return self.run(MEMSPAN, *words, **options)

    def python(self, source, **options):
        return self.run(sys.executable, "-c", textwrap.dedent(source), **options)
