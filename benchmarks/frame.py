"""What every benchmark shares: the row that it yields, and rounds that take turns."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class Row(NamedTuple):
    what: str
    target: str
    measured: str
    compared_with: str = ""
    met: bool | None = None
    """None for a figure that has no target."""

    def markdown(self) -> str:
        verdict = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {' | '.join([*self[:4], verdict])} |"


Benchmark = Callable[[], Iterator[Row]]


def interleaved(
    contenders: Mapping[str, Callable[[], Result]], rounds: int
) -> dict[str, list[Result]]:
    """Each contender's result in each round. They take turns, so that noise falls on all alike.

    One more round is run first, to warm up, and is left out.
    """
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            results[name].append(contender())
    return {name: each[1:] for name, each in results.items()}
