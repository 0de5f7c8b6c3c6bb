"""Kills the service again and again while the shop's binlog flows through Kafka."""

from __future__ import annotations

import random
import subprocess
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import shop
from harness import Site, Topic, as_lines, until
from published import (
    assert_iceberg_is_readable,
    assert_visible_files_are_whole,
    committed_files,
    newest_manifest,
    visible_paths,
)
from story import MERGE_ON_READ, Step, add_idle_tables, catch_up, configure, keyed

KILLS_A_ROUND = 20
ORDERS_A_KILL = 10
MOMENTS = {"starting": 2, "reading": 2, "flushing": 4, "backing up": 2}


def is_applying(site: Site, service: subprocess.Popen[bytes]) -> bool:
    assert service.poll() is None, f"the service did not come back: {site.log()[-600:]}"
    return sum(site.metric("zipperd_changes_total")) > 0


def tell_and_wait(site: Site, folder: Path, command: str, *arguments: Path) -> None:
    """Until the service has begun to write below the folder, or has done as it was told."""
    before = set(folder.rglob("*"))
    client = site.spawn(command, *arguments)
    until(lambda: client.poll() is not None or set(folder.rglob("*")) - before, f"{command} to begin", every_s=0.002)


def live_once(site: Site, topic: Topic, changes: list[shop.Change], dice: random.Random) -> str:
    """Says what the service was doing shortly before it was killed."""
    [doing] = dice.choices(list(MOMENTS), list(MOMENTS.values()))
    topic.send(keyed(changes[: len(changes) // 2]))
    service = site.start()
    if doing != "starting":
        until(lambda: is_applying(site, service), "the service to apply a change", every_s=0.015)
    topic.send(keyed(changes[len(changes) // 2 :]))
    if doing == "flushing":
        tell_and_wait(site, site.out / site.name / "_store", "flush")
    elif doing == "backing up":
        repeat = site.folder / "repeat.jsonl"
        repeat.write_text(as_lines([shop.debezium(changes[0])]))
        tell_and_wait(site, site.folder / "var/backup", "load", repeat)

    # From 0.1 ms to 0.1 s, evenly by magnitude, so that kills fall inside that work on a disk of any speed.
    time.sleep(10 ** dice.uniform(-2 if doing == "starting" else -4, -1))
    assert service.poll() is None, f"the service did not come back: {site.log()[-600:]}"
    site.stop_all()
    site.processes.clear()
    return doing


def wreckage(site: Site, commit: int) -> list[str]:
    """Signs of what the kill has put to the test."""
    found = {
        "kills that left files of an unfinished commit": any(site.out.glob(f"orders/_store/*/**/s0-{commit + 1}-*")),
        "kills that left the folders behind the commit": visible_paths(site) not in (set(), set(committed_files(site))),
        "kills of a table that had delete files": any("deletes_from" in f for f in committed_files(site).values()),
    }
    return [sign for sign, is_there in found.items() if is_there]


def with_bulky_names(changes: list[shop.Change]) -> list[shop.Change]:
    """Makes the files too large for merge-on-read to rewrite them at every flush."""

    def bulky(row: shop.Row | None) -> shop.Row | None:
        return row and row | {"buyer_name": random.Random(row["id"]).randbytes(1000).hex()}

    return [replace(change, before=bulky(change.before), after=bulky(change.after)) for change in changes]


def committed_versions(site: Site) -> int:
    return sum(-file["rows"] if "deletes_from" in file else file["rows"] for file in committed_files(site).values())


def kill_repeatedly(site: Site, topic: Topic, seed: int, merge_on_read: bool, idle_tables: int = 0) -> Counter[str]:
    """One round, of one shop from its first change to its last. Returns its figures."""
    dice = random.Random(seed)
    changes = list(shop.binlog(KILLS_A_ROUND * ORDERS_A_KILL, days=2, seed=seed))
    if merge_on_read:
        changes = with_bulky_names(changes)
    configure(site, topic, flush=f"interval_s = 1; retain_s = 1; {MERGE_ON_READ * merge_on_read}", backup="keep = 2;")
    add_idle_tables(site, idle_tables)
    figures, reached = Counter({"kills": KILLS_A_ROUND, "changes sent": len(changes)}), (0, 0)
    for kill in range(KILLS_A_ROUND):
        share = changes[kill * len(changes) // KILLS_A_ROUND : (kill + 1) * len(changes) // KILLS_A_ROUND]
        figures[f"kills while {live_once(site, topic, share, dice)}"] += 1

        assert_visible_files_are_whole(site)
        assert_iceberg_is_readable(site)
        commit, versions = newest_manifest(site)["commit"], committed_versions(site)
        assert commit >= reached[0] and versions >= reached[1], f"after kill {kill + 1}, the table went back in time"
        reached = commit, versions
        figures.update(wreckage(site, commit))

    catch_up(site, topic)
    end = Step(changes, merge_on_read=merge_on_read)
    end.assert_is_published(site)
    site.call("verify")
    return figures + Counter({"commits": newest_manifest(site)["commit"], "versions compared": len(end.truth.zipper)})
