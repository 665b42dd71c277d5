import shlex
from typing import Annotated

import typer

from memspan_collector.cli import options, terminal, ui
from memspan_collector.cli.show import print_replay
from memspan_collector.demo import script
from memspan_collector.errors import MemspanError
from memspan_collector.project import open_project


def demo(
    context: typer.Context,
    no_ui: Annotated[bool, typer.Option("--no-ui", help="Replay it in the terminal.")] = False,
    port: options.Port = None,
    no_open: options.NoOpen = False,
    dir: options.Dir = None,
    db: options.Db = None,
) -> None:
    """Record a scripted agent with four memory bugs, and open it. Needs no key or network."""
    location = options.location(context, dir, db)
    with open_project(*location) as project:
        if set(project.health().services) - {script.SERVICE}:
            terminal.say(
                f"{project.folder} holds your own recordings, so the demo goes beside them."
            )
            location = options.Location(project.folder / "demo", None)
    with open_project(*location) as project:
        if not project.health().spans:
            script.record(project.folder)
    with open_project(*location) as project:
        turns = project.turns()
        if not turns:
            raise MemspanError(f"Cannot write to {project.folder}. Name another folder with --dir.")
        terminal.say(f"The demo's {len(turns)} turns are recorded in {project.folder}")
        if no_ui or not ui.viewer_is_installed():
            for turn in turns:
                if incident := script.INCIDENTS.get(turn.input or ""):
                    terminal.say("", terminal.plain(f"── {incident}", "bold cyan"), "")
                    print_replay(project.replay(turn.id))
            terminal.say(
                "", f"To list every turn: memspan turns --dir {shlex.quote(str(project.folder))}"
            )
            if not no_ui:
                terminal.say(ui.INSTALL_VIEWER)
            return
    ui.serve(location, port, open_browser=not no_open)
