"""The events and truths of one size of shop. Each is made when first asked for, and kept under .deps/bench."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import shop
from server_process import Command
from shop import Row

from . import variants
from .places import CACHE, PEERS, REPEAT_SHOP
from .truth import Digest, digests

TENFOLD = 10
RECENT_REPEATS = 2  # the last 60 days
NEVER_S = 1 << 40


def lines_of(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=1 << 20) as lines:
        yield from lines


def output_of(command: Command) -> Iterator[bytes]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=1 << 20) as process:
        assert process.stdout
        yield from process.stdout
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)


def present_s(repeats: int) -> int:
    """When the last order has been created. The recent ones still have most of their changes ahead."""
    return shop.OPENING_S + repeats * variants.DAYS * shop.DAY


class Inputs:
    def __init__(self, orders: int) -> None:
        self.orders = orders

    def events(self, producer: str = "debezium") -> Path:
        render = shop.FORMATS[producer]
        return self._file(f"{producer}.jsonl", lambda: (f"{render(c)}\n".encode() for c in shop.binlog(self.orders)))

    def count(self) -> int:
        return int(self._file("count", lambda: [b"%d" % sum(1 for _ in lines_of(self.events()))]).read_text())

    def with_uuids(self) -> Path:
        return self._file("uuid.jsonl", lambda: map(variants.event_with_uuid, lines_of(self.events())))

    def with_schemas(self) -> Path:
        return self._file("schema.jsonl", lambda: map(variants.event_with_schema, lines_of(self.events())))

    def in_varied_forms(self) -> Path:
        return self._file("varied.jsonl", lambda: map(variants.event_in_varied_form, lines_of(self.events())))

    def open_orders(self, count: int) -> Path:
        inserts = (variants.open_order(number, count) for number in range(1, count + 1))
        return self._file(f"open-{count}.jsonl", lambda: (f"{shop.debezium(each)}\n".encode() for each in inserts))

    def stream(self, repeats: int, first: int = 0, from_s: int = 0, to_s: int = NEVER_S) -> Command:
        """Prints the binlog of a shop with `repeats` times the orders over as many times the days."""
        numbers = (self.orders, variants.DAYS, first, repeats, from_s, to_s)
        return [REPEAT_SHOP, self.events(), *map(str, numbers)]

    def past(self, repeats: int) -> Command:
        return self.stream(repeats, to_s=present_s(repeats))

    def future(self, repeats: int) -> Path:
        """The rest of that stream, which the live measures send bit by bit."""
        return self._file(f"future-{repeats}.jsonl", lambda: output_of(self.stream(repeats, from_s=present_s(repeats))))

    def recent_parquet(self) -> Path:
        """DuckDB's table of the tenfold past, for the orders of its last 60 days."""

        def make(folder: Path) -> None:
            recent = self.stream(TENFOLD, first=TENFOLD - RECENT_REPEATS, to_s=present_s(TENFOLD))
            events = folder.with_suffix(".jsonl")
            with events.open("wb") as output:
                subprocess.run(recent, stdout=output, check=True)
            subprocess.run([sys.executable, PEERS / "duck.py", "batch", events, folder], check=True)
            events.unlink()

        return self._cached("recent-parquet", make)

    def truth(self) -> Digest:
        return self._truths("truth.json", [lambda row: row])[0]

    def truth_with_uuids(self) -> Digest:
        return self._truths("truth-uuid.json", [variants.row_with_uuid])[0]

    def truth_of_stream(self, repeats: int, first: int = 0) -> Digest:
        each = self._truths("truth-repeats.json", [variants.row_in_repeat(self.orders, n) for n in range(TENFOLD)])
        return sum(each[first:repeats], Digest())

    def _truths(self, name: str, edits: Sequence[Callable[[Row], Row]]) -> list[Digest]:
        path = self._file(name, lambda: [json.dumps([asdict(d) for d in digests(self.orders, edits)]).encode()])
        return [Digest(**members) for members in json.loads(path.read_text())]

    def _file(self, name: str, content: Callable[[], Iterable[bytes]]) -> Path:
        def make(path: Path) -> None:
            with path.open("wb", buffering=1 << 20) as output:
                output.writelines(content())

        return self._cached(name, make)

    def _cached(self, name: str, make: Callable[[Path], None]) -> Path:
        path = CACHE / str(self.orders) / name
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            draft = path.with_name(f"{name}.part")
            path.parent.mkdir(parents=True, exist_ok=True)
            if draft.is_dir():
                shutil.rmtree(draft)
            make(draft)
            draft.rename(path)
        return path
