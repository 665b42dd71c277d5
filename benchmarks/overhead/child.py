"""Runs a part of a benchmark in a fresh process, in a folder that is then thrown away."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent


def output(*arguments: str, python: str | Path = sys.executable, first: str = "") -> str:
    """`first` lists folders to import from, ahead of the installed packages."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.pathsep.join(filter(None, [first, str(BENCHMARKS)]))
        settings = {"PYTHONPATH": path, "MEM0_DIR": folder}
        done = subprocess.run(
            [python, *arguments],
            cwd=folder,
            env=os.environ | settings,
            text=True,
            capture_output=True,
        )
    if done.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout
