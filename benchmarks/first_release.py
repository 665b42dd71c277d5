"""Unpacks memspan 0.1.0 from git, so that a child process can import it in place of this one."""

import atexit
import functools
import io
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from zipfile import ZipFile

_COMMIT = "b868c84"
_PACKAGES = ("sdk", "collector")


@functools.cache
def python_path() -> str:
    """Return a value for PYTHONPATH. This needs a clone with its history."""
    command = ["git", "archive", "--format=zip", _COMMIT, *_PACKAGES]
    archive = subprocess.check_output(command, cwd=Path(__file__).resolve().parent.parent)
    folder = tempfile.mkdtemp(prefix="memspan-0.1.0-")
    atexit.register(shutil.rmtree, folder)
    ZipFile(io.BytesIO(archive)).extractall(folder)
    return os.pathsep.join(os.path.join(folder, package) for package in _PACKAGES)
