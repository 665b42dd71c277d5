from dataclasses import asdict
from typing import Annotated, Any

import typer
from rich.table import Table

from memspan import Adapter
from memspan._instrument import entry_points
from memspan._otlp import destination
from memspan.integrations import catalogue
from memspan_collector.cli import options, terminal
from memspan_collector.formatting import count
from memspan_collector.history.selection import Selection
from memspan_collector.model import Health
from memspan_collector.presentation import messages
from memspan_collector.queries import export_state
from memspan_collector.rules.coverage import Unseen

_STYLES = {"supported": "green", "too old": "red", "untested": "yellow", "broken": "red"}
_NEXT_STEP = {
    Unseen.EVERYTHING: "Start your agent with `memspan run -- python app.py`, or name its data "
    "folder with --dir. OTEL_SDK_DISABLED=true in the agent's own code or .env file also stops "
    "recording, unless MEMSPAN_ENABLED=true.",
    Unseen.TURNS: "If the agent's model client is not listed below, put each question's work "
    "inside `with memspan.turn(question):`.",
    Unseen.MEMORY: "There was no search or write, and no prompt carried chat history from an "
    "earlier turn. If the agent's memory has no adapter below, record it with `memspan.wrap`.",
}
# Well-known libraries with no adapter: what memspan still sees, what it misses, and the packages.
_UNSUPPORTED = [
    (
        "model calls made over HTTP, with the chat history and tool calls in their prompts",
        "its runs, sessions and users, and its own memory classes",
        "ag2 atomic-agents beeai-framework camel-ai griptape haystack-ai langroid metagpt "
        "pyautogen semantic-kernel",
    ),
    (
        "only what the program records itself",
        "its model calls and memory, which run in another process",
        "claude-agent-sdk",
    ),
    (
        "its text once that is in a prompt, and calls to it through a memory tool",
        "its searches, writes and owners",
        "agent-memory-client bedrock-agentcore cognee hindsight-client honcho-ai memobase memori "
        "memorisdk memoryos memu-py supermemory txtai zep-python",
    ),
    (
        "its text once that is in a prompt, and its use through a library that has an adapter",
        "searches and writes made directly with its client",
        "faiss-cpu faiss-gpu lancedb pgvector pinecone pinecone-client pymilvus redisvl "
        "turbopuffer upstash-vector weaviate-client",
    ),
]


def doctor(
    location: options.Location,
    all: Annotated[bool, typer.Option("--all", help="Describe libraries not installed.")] = False,
    json: options.Json = False,
) -> None:
    """Check the set-up: the libraries found, where data goes, and what was lost."""
    dataset = location.open()
    health, adapters = dataset.queries().health, _adapters()
    export, unread = (
        export_state.export_state(dataset.storage),
        export_state.dropped_unread(dataset.storage),
    )
    switch, unseen = destination.disabled_by(), dataset.queries().unseen(Selection())
    others = _unsupported({adapter["package"] for adapter in adapters})
    if json:
        more = {"shed_unread": unread, "export": asdict(export), "adapters": adapters}
        more |= {"disabled_by": switch, "unseen": unseen, "unsupported": others}
        terminal.print_json({"dir": str(dataset.folder), **asdict(health), **more})
        return
    where = [("Data folder", str(dataset.folder)), ("Store", dataset.storage.name)]
    where += [("Export", _endpoint(export))]
    if switch:
        where.insert(0, ("Switched off", destination.WHY_DISABLED[switch]))
    blind = unseen and f"{messages.unseen(unseen)[0]}. {_NEXT_STEP[unseen]}"
    losses = "\n".join(export_state.loss_messages(export, unread)) or None
    terminal.say(
        terminal.fields(*where, *_data(health), ("Given up", losses), ("Coverage", blind)), ""
    )
    found = [a for a in adapters if all or a["support"] != "not installed"]
    terminal.say(_table(found) if found else "No library that memspan knows is installed here.")
    if others:
        terminal.say("", "Installed, but memspan has no adapter:", _unsupported_table(others))
    if absent := [adapter["name"] for adapter in adapters if adapter not in found]:
        terminal.say("", f"Not installed: {', '.join(absent)}. --all describes them.")
    terminal.say("Record any other provider with memspan.wrap(obj, mapping).")


def _endpoint(export: export_state.ExportState) -> str:
    if export.endpoint is None:
        said = export.problem or "the environment names no endpoint, so spans stay on this machine"
        said += ", unless the program passes one to init()"
    else:
        text = "with" if export.content else "without"
        said = f"{export.endpoint} over {export.protocol}, {text} users' text"
    waiting = f"\n{count(export.waiting, 'span')} waiting in the outbox"
    return said + waiting * bool(export.waiting)


def _data(health: Health) -> list[tuple[str, str]]:
    gaps = [f"{number:,} × {gap}" for gap, number in health.gaps.items()]
    rejections = [f"{r.file}, line {r.line}: {r.cause}" for r in health.rejections]
    if health.rejected > len(rejections):
        rejections.append(f"and {health.rejected - len(rejections):,} more")
    return [
        (
            "Recorded",
            f"{count(health.spans, 'span')}, {count(health.turns, 'turn')}",
        ),
        ("Lost", f"{count(health.lost_spans, 'span')}, going by sequence numbers"),
        ("No end", f"{count(health.unended_turns, 'turn')}, still running or cut off"),
        ("Trimmed", count(health.trimmed_values, "value")),
        ("Masked", count(health.masked_secrets, "secret-like string")),
        ("Gaps", "\n".join(gaps) or "none"),
        ("Unreadable", "\n".join(rejections) or "none"),
    ]


def _adapters() -> list[dict[str, Any]]:
    described = [_describe(adapter) for adapter in catalogue.built_in()]
    for entry in entry_points.registered():
        try:
            described.append(_describe(entry_points.load(entry)))
        except Exception as error:
            broken = Adapter(entry.name, [], misses=f"everything; {entry.value} failed: {error}")
            described.append(_describe(broken) | {"support": "broken"})
    return described


def _describe(adapter: Adapter) -> dict[str, Any]:
    version = adapter.installed_version()
    return {
        "name": adapter.name,
        "package": adapter.package,
        "installed": version,
        "supported": adapter.supported,
        "support": adapter.support(version) if adapter.package else "supported",
        "sees": adapter.sees,
        "misses": adapter.misses,
    }


def _table(adapters: list[dict[str, Any]]) -> Table:
    table = terminal.table("Library", "Version", "Sees", "Cannot see")
    table.show_lines = True
    for adapter in adapters:
        support = adapter["support"]
        version = "\n".join(filter(None, [adapter["installed"], support, adapter["supported"]]))
        table.add_row(
            terminal.plain(adapter["name"], "bold"),
            terminal.plain(version, _STYLES.get(support, "")),
            terminal.plain(adapter["sees"]),
            terminal.plain(adapter["misses"]),
        )
    return table


def _unsupported_table(libraries: list[dict[str, str]]) -> Table:
    table = terminal.table("Library", "Version", "Still sees", "Cannot see")
    table.show_lines = True
    for library in libraries:
        cells = (library[key] for key in ("package", "installed", "sees", "misses"))
        table.add_row(*map(terminal.plain, cells))
    return table


def _unsupported(covered: set[str | None]) -> list[dict[str, str]]:
    """Describe the installed libraries with no adapter. A plug-in may have `covered` some."""
    found = []
    for sees, misses, packages in _UNSUPPORTED:
        for package in packages.split():
            version = Adapter(package, [], package=package).installed_version()
            if version and package not in covered:
                found.append(
                    {"package": package, "installed": version, "sees": sees, "misses": misses}
                )
    return found
