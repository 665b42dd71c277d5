from dataclasses import asdict

import typer

from memspan_collector import phrases
from memspan_collector.cli import options, terminal
from memspan_collector.project import open_project


def doctor(
    context: typer.Context,
    json: options.Json = False,
    dir: options.Dir = None,
    db: options.Db = None,
) -> None:
    """Say where the data is, and what was lost, trimmed or unreadable."""
    with open_project(*options.location(context, dir, db)) as project:
        health = project.health()
    if json:
        terminal.print_json({"dir": str(project.folder), **asdict(health)})
        return
    gaps = [f"{number:,} × {gap}" for gap, number in health.gaps.items()]
    rejections = [f"{r.file}, line {r.line}: {r.cause}" for r in health.rejections]
    if health.rejected > len(rejections):
        rejections.append(f"and {health.rejected - len(rejections):,} more")
    recorded = f"{phrases.count(health.spans, 'span')}, {phrases.count(health.turns, 'turn')}"
    terminal.say(
        terminal.fields(
            ("Data folder", str(project.folder)),
            ("Recorded", recorded),
            ("Lost", f"{phrases.count(health.lost_spans, 'span')}, going by sequence numbers"),
            ("Trimmed", phrases.count(health.trimmed_values, "value")),
            ("Masked", phrases.count(health.masked_secrets, "secret-like string")),
            ("Gaps", "\n".join(gaps) or "none"),
            ("Unreadable", "\n".join(rejections) or "none"),
        )
    )
