"""Runs each folder here in an environment of its own, built from its requirements.txt.

Usage: run.py [--pin] [FOLDER...] [-- PYTEST ARGUMENTS]. `--pin` renews each requirements.txt from
its requirements.in, and runs no test.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def pin(name):
    sources = [HERE / name / "requirements.in", ROOT / "pyproject.toml", "-"]
    options = ["--universal", "--python-version", "3.11", "--no-annotate", "--no-header"]
    output = ["-o", HERE / name / "requirements.txt"]
    subprocess.run(
        [*UV, "pip", "compile", *sources, *options, *output],
        input=b"hypothesis\npytest",
        check=True,
    )


def test(name, arguments):
    environment = ROOT / ".venvs" / name
    python = environment / "bin" / "python"
    install = [*UV, "pip", "install", "--python", python]
    steps = [
        [*UV, "venv", "--allow-existing", "--python", sys.executable, environment],
        [*install, "--compile-bytecode", "-r", HERE / name / "requirements.txt", "-e", ROOT],
        [python, "-m", "pytest", "-q", "--no-skips", HERE / name, *arguments],
    ]
    for step in steps:
        done = subprocess.run(
            step, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        if done.returncode:
            break
    print(f"== {name}\n{done.stdout}", flush=True)
    return done.returncode == 0


def main(words):
    cut = words.index("--") if "--" in words else len(words)
    names = [word for word in words[:cut] if word != "--pin"]
    names = names or sorted(file.parent.name for file in HERE.glob("*/requirements.in"))
    if "--pin" in words:
        for name in names:
            pin(name)
        return None
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda name: test(name, words[cut + 1 :]), names))
    failed = [name for name, ok in zip(names, passed, strict=True) if not ok]
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
