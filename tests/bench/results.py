"""The results file. Each group of measures replaces its own part, so one can be repeated alone."""

import copy
import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from .timing import Sample, Samples


@dataclass
class Group:
    date: str
    machine: str
    peers: str
    zipperd: str
    orders: int
    sides: Samples


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        saved = json.loads(path.read_text()) if path.exists() else {}
        self.groups = {name: Group(**members) for name, members in saved.items()}

    def save(self, name: str, group: Group) -> None:
        self.groups[name] = group
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".part")
        draft.write_text(json.dumps({name: asdict(each) for name, each in self.groups.items()}, indent=1) + "\n")
        draft.rename(self.path)

    def of(self, *names: str, inverted: bool = False) -> "Results":
        """Only these groups, or all but these."""
        part = copy.copy(self)
        part.groups = {name: group for name, group in self.groups.items() if (name in names) != inverted}
        return part

    @property
    def sides(self) -> Samples:
        return {name: samples for group in self.groups.values() for name, samples in group.sides.items()}

    def has(self, *sides: str) -> bool:
        return set(sides) <= self.sides.keys()

    def values(self, side: str, quantity: str) -> list[float]:
        return [sample[quantity] for sample in self.sides[side]]

    def median(self, side: str) -> Sample:
        """Of each quantity by itself."""
        return {quantity: statistics.median(self.values(side, quantity)) for quantity in self.sides[side][0]}
