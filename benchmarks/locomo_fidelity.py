"""Compare `memspan show` with what examples/locomo.py really did.

python examples/locomo.py locomo10.json --log asked.json
python benchmarks/locomo_fidelity.py asked.json
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from typer.testing import CliRunner

from memspan_collector.cli.app import app


def compare(asked: list[dict[str, Any]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for question in asked:
        printed = CliRunner().invoke(
            app, ["show", question["turn"], "--json"], catch_exceptions=False
        )
        shown = {
            memory["id"]: {name: memory[name] for name in ("id", "rank", "loaded")}
            for memory in json.loads(printed.stdout)["memories"]
        }
        totals["questions"] += 1
        for hit in question["hits"]:
            row = shown.pop(hit["id"], None)
            totals["hits"] += 1
            totals["loaded"] += hit["loaded"]
            totals["wrong"] += row != hit
            if row != hit:
                print(f"turn {question['turn']}: did {hit}, shown {row}")
        totals["extra rows"] += len(shown)
    return totals


def main(log: str) -> int:
    totals = compare(json.loads(Path(log).read_bytes()))
    print(", ".join(f"{number:,} {name}" for name, number in totals.items()))
    return 0 if totals["hits"] and not totals["wrong"] and not totals["extra rows"] else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
