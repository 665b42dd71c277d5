import importlib.util
import os
import socket
import subprocess
import sys

import typer

from memspan_collector.cli import options
from memspan_collector.errors import MemspanError

INSTALL_VIEWER = 'The viewer needs the viz extra: run `pip install ".[viz]"` in memspan\'s clone.'
_USUAL_PORTS = range(8501, 8600)


def ui(
    context: typer.Context,
    port: options.Port = None,
    no_open: options.NoOpen = False,
    dir: options.Dir = None,
    db: options.Db = None,
    config: options.Config = None,
) -> None:
    """Open the viewer, on 127.0.0.1."""
    if not viewer_is_installed():
        raise MemspanError(INSTALL_VIEWER)
    serve(options.location(context, dir, db, config), port, open_browser=not no_open)


def viewer_is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("streamlit", "plotly"))


def serve(location: options.Location, port: int | None, *, open_browser: bool) -> None:
    """Hand this process over to the viewer, which the collector may not import."""
    project = location.open()
    project.health()  # a bad store is reported here, not in a browser
    arguments = ["--dir", str(project.folder), "--port", str(_free_port(port))]
    arguments += ["--config", str(location.config)] if location.config else []
    arguments += ["--db", location.db] if location.db else []
    arguments += ["--open"] if open_browser else []
    # Not `-m`, which would let a file in the working folder shadow the viewer's imports.
    launcher = "import sys; sys.path = list(filter(None, sys.path)); "
    launcher += "from memspan_viz.server import main; main()"
    command = [sys.executable, "-c", launcher, *arguments]
    sys.stdout.flush()
    if os.name == "nt":  # where exec starts a second process and returns to the shell
        raise typer.Exit(subprocess.call(command))
    os.execv(sys.executable, command)


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else _USUAL_PORTS:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
        else:
            return port
    raise MemspanError(f"Cannot listen on port {port}: {cause}. Choose another with --port.")
