"""Some loads of a tiny shop, with what is true after each. Faults and power cuts interrupt them."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random

import iceberg
import shop
from harness import SEED, Row, Site, Topic, as_lines, assert_same, table_text, until
from published import assert_visible_files_are_whole, committed_files, committed_rows, visible_paths

OUTPUTS = ("zipper", "latest")
MERGE_ON_READ = 'format = "parquet"; mode = "merge-on-read";'


def order_of(change: shop.Change) -> int:
    row = change.after or change.before
    assert row
    return int(row["id"])


def truth_of(changes: list[shop.Change]) -> shop.Truth:
    """The shop's history as far as these, the first changes of its binlog."""
    lives, truth = defaultdict(list), shop.Truth()
    for change in changes:
        lives[order_of(change)].append(change)
    for life in lives.values():
        truth.note(life)
    return truth


def keyed(changes: list[shop.Change]) -> list[tuple[int, str]]:
    """For Topic.send."""
    return [(order_of(change), shop.debezium(change)) for change in changes]


def configure(
    site: Site, topic: Topic | None = None, partition: str = "day", flush: str = "interval_s = 1;", backup: str = ""
) -> None:
    """The shop's table. With no topic, the service needs no broker. `backup` holds settings of that group."""
    site.orders('"zipper", "latest"', topic, flush)
    text = site.config.read_text().replace("  outputs =", f'  partition = "{partition}";\n  outputs =')
    text = text if topic else re.sub(r"  topics = .*\n", "", text)
    text += "memory_mb = 128;\n"  # the least, so that the smallest input counts as large
    site.config.write_text(text + (f'backup = {{ dir = "var/backup"; {backup} }};\n' if backup else ""))


def add_idle_tables(site: Site, count: int) -> None:
    """Tables that get no changes. With 32 of them, the manifest has segments."""
    tables = (table_text(name=f"idle{n}", settings=f'source = "idle.t{n}";') for n in range(count))
    site.config.write_text(
        site.config.read_text().replace("tables = (", "tables = (" + "".join(f"{t}, " for t in tables))
    )


def catch_up(site: Site, topic: Topic) -> None:
    """Runs the service until it says that it has read everything."""
    service = site.serve()
    until(lambda: site.metric("zipperd_consumer_lag") == [0] * topic.partitions, "the service to catch up")
    site.stop(service)


@dataclass
class Step:
    """The shop after some changes, and the load that brings it there from the step before."""

    changes: list[shop.Change]
    dead_letters: int = 0
    partition: str = "day"
    previous: Step | None = None
    parts: tuple[str, ...] = ("state", "out", "backup")  # of the disk, where it does something that others do not
    merge_on_read: bool = False
    idle_tables: int = 0

    @cached_property
    def truth(self) -> shop.Truth:
        return truth_of(self.changes)

    @cached_property
    def events(self) -> str:
        before = self.previous or Step([])
        lines = [shop.debezium(change) for change in self.changes[len(before.changes) :]]
        return as_lines(lines + ["not an event"] * (self.dead_letters - before.dead_letters))

    @cached_property
    def sequel(self) -> Step:
        """Every order is deleted. Its files come right only if the state has each chain, and knows where it lies."""
        second, number = self.changes[-1].second + 1, self.changes[-1].number + 1
        rows = {order_of(change): change.after for change in self.changes}.values()
        live = [row for row in rows if row and not row["is_del"]]
        deletes = [shop.Change(second, row, None, number + i) for i, row in enumerate(live)]
        return replace(self, changes=self.changes + deletes, previous=self)

    def with_earlier(self) -> list[Step]:
        return [*(self.previous.with_earlier() if self.previous else []), self]

    def prepare(self, site: Site, backup: str = "keep = 1;") -> Path:
        """Writes the config, and returns the file to load. Old files and backups go at once, so that is tried too."""
        flush = f"interval_s = 3600; retain_s = 0; {MERGE_ON_READ * self.merge_on_read}"
        configure(site, partition=self.partition, flush=flush, backup=backup)
        add_idle_tables(site, self.idle_tables)
        path = site.folder / "events.jsonl"
        path.write_text(self.events)
        return path

    def rows(self, output: str, partition: str = "") -> list[Row]:
        length = len("2024-10-04" if (partition or self.partition) == "day" else "2024-10")
        return [row | {"pt": row["pt"][:length]} for row in getattr(self.truth, output)]

    def is_committed(self, site: Site, partition: str = "") -> bool:
        return all(are_same(committed_rows(site, output), self.rows(output, partition)) for output in OUTPUTS)

    def assert_is_interrupted_cleanly(self, site: Site, is_done: bool) -> None:
        """The files are whole, and the newest commit holds all of this step or, until it is done, none."""
        assert_visible_files_are_whole(site)
        before = self.previous or Step([])
        assert self.is_committed(site) or (
            not is_done and (before.is_committed(site) or before.is_committed(site, self.partition))
        ), "the newest commit is not a state that the shop was in, or is an old one"

    def assert_is_published(self, site: Site) -> None:
        for output in OUTPUTS:
            shown = set() if self.merge_on_read else set(committed_files(site, output))
            assert visible_paths(site, output) == shown, f"{output} lags its commit"
            if not are_same(committed_rows(site, output), self.rows(output)):
                assert_same(committed_rows(site, output), self.rows(output))
            if self.merge_on_read:
                assert are_same(iceberg.assert_is_true(site, output).rows(), self.rows(output)), "Iceberg lags"
            else:
                iceberg.assert_follows(site, output)
        assert len(site.rejected()) == self.dead_letters, "a dead letter is lost or repeated"
        assert_visible_files_are_whole(site)


def are_same(rows: list[Row], others: list[Row]) -> bool:
    """Much quicker than assert_same, which says how they differ."""

    def place(row: Row) -> tuple[str, int]:
        return row["order_id"], row.get("zipper_version", 0)

    return sorted(rows, key=place) == sorted(others, key=place)


def large_intake(after: shop.Change) -> list[shop.Change]:
    """New orders, whose keys are so long that they and their index each go into the state as a sorted file."""
    model = next(shop.binlog(1, days=1, seed=SEED)).after
    assert model
    times = dict.fromkeys(shop.TIMES, after.second)
    rows = [model | times | {"id": n, "order_no": str(n).ljust(4000, "-")} for n in range(10**6, 10**6 + 270)]
    return [shop.Change(after.second, None, row, after.number + i) for i, row in enumerate(rows, 1)]


def bulky_orders(model: shop.Row, second: int) -> list[shop.Change]:
    """Open orders whose file is too large for merge-on-read to rewrite it for a few changes."""
    dice, times = Random(SEED), dict.fromkeys(shop.TIMES, second)
    rows = [model | times | {"id": n, "order_no": f"b{n}", "buyer_name": dice.randbytes(700).hex()} for n in range(30)]
    return [shop.Change(second, None, row | {"id": 10**5 + n}, 10**4 + n) for n, row in enumerate(rows)]


def updated(changes: list[shop.Change], last: shop.Change) -> list[shop.Change]:
    """The next change of each of these orders, a second after `last`."""
    values = {"modify_time": last.second + 1, "feature": str(last.number)}
    rows = [change.after for change in changes if change.after]
    return [shop.Change(last.second + 1, row, row | values, last.number + n) for n, row in enumerate(rows, 1)]


def merge_on_read_steps(before: Step) -> dict[str, Step]:
    """The table changes its format and mode, gets delete files, and is then compacted."""
    assert before.changes[0].after
    bulky = bulky_orders(before.changes[0].after, before.changes[-1].second + 1)
    few = updated(bulky[:2], bulky[-1])
    more = updated([few[0], bulky[2]], few[-1])
    steps = {}
    for name, changes, parts in [
        ("change to merge-on-read", bulky, ("out",)),
        ("position deletes", few + more, ("state", "out")),
        ("compaction", updated([*more, *bulky[3:10]], more[-1]), ("state", "out")),
    ]:
        steps[name] = before = Step(before.changes + changes, 1, before.partition, before, parts, merge_on_read=True)
    return steps


def tell() -> dict[str, Step]:
    changes = list(shop.binlog(3, days=1, seed=SEED))
    first = Step(changes[: len(changes) // 3])
    second = Step(changes[:-1], 1, "day", first)
    third = Step(changes, 1, "month", second, ("out",))
    fourth = Step(changes + large_intake(changes[-1]), 1, "month", third, ("state",))
    steps = {"first load": first, "second load": second, "new layout": third, "large load": fourth}
    return steps | merge_on_read_steps(third)


STEPS = tell()
