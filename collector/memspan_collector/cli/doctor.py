from dataclasses import asdict

import typer

from memspan_collector import prose
from memspan_collector.cli import options, terminal


def doctor(
    context: typer.Context,
    json: options.Json = False,
    dir: options.Dir = None,
    db: options.Db = None,
    config: options.Config = None,
) -> None:
    """Say where the data is, and what was lost, trimmed or unreadable."""
    project = options.location(context, dir, db, config).open()
    health = project.health()
    if json:
        terminal.print_json({"dir": str(project.folder), **asdict(health)})
        return
    gaps = [f"{number:,} × {gap}" for gap, number in health.gaps.items()]
    rejections = [f"{r.file}, line {r.line}: {r.cause}" for r in health.rejections]
    if health.rejected > len(rejections):
        rejections.append(f"and {health.rejected - len(rejections):,} more")
    recorded = f"{prose.count(health.spans, 'span')}, {prose.count(health.turns, 'turn')}"
    terminal.say(
        terminal.fields(
            ("Data folder", str(project.folder)),
            ("Recorded", recorded),
            ("Lost", f"{prose.count(health.lost_spans, 'span')}, going by sequence numbers"),
            ("Trimmed", prose.count(health.trimmed_values, "value")),
            ("Masked", prose.count(health.masked_secrets, "secret-like string")),
            ("Gaps", "\n".join(gaps) or "none"),
            ("Unreadable", "\n".join(rejections) or "none"),
        )
    )
