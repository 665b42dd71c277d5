"""Reads a data folder or a trace file into a `Snapshot`, for comparing it with another."""

import tempfile
from pathlib import Path

from memspan_collector.errors import MemspanError
from memspan_collector.ingest.files.importing import import_file
from memspan_collector.queries.comparison import Snapshot
from memspan_collector.queries.dataset import Dataset


def read(path: Path, config: Path | None, policy: str | None, name: str | None = None) -> Snapshot:
    """`path` is a data folder, the project folder around one, or a trace file."""
    name = name or str(path)
    if path.is_dir():
        folder = path / ".memspan" if (path / ".memspan").is_dir() else path
        return Snapshot(Dataset(folder, config=config).queries(), policy, name)
    if not path.exists():
        raise MemspanError(f"{name} does not exist. Name a data folder, or a trace file.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        dataset = Dataset(temporary, config=config)
        if problems := import_file(dataset.storage, path, name=name).problems:
            raise MemspanError(
                f"{name} cannot be compared, as it was not read whole. {problems[0]}"
            )
        return Snapshot(dataset.queries(), policy, name)
