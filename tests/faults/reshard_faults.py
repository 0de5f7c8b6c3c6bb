"""A reshard in which one file operation fails, and which is then run again."""

import itertools
import shutil
from pathlib import Path

import iceberg
from faulty_site import FaultySite
from harness import assert_same, insert, table_text
from trials import described


def configure(site: FaultySite, shards: int) -> None:
    cluster = f"cluster = {{ shards = {shards}; }};" if shards else ""
    site.tables(table_text(), top=f'backup = {{ dir = "var/backup"; }}; {cluster}')


def try_faults(parent: Path, before: int, after: int, first: int, step: int) -> int:
    """From one number of shards to another, where 0 is one machine. Returns how many faults were tried."""
    site, saved = FaultySite(parent / "site"), parent / "saved"
    configure(site, 0)
    site.load([*map(insert, range(1, 9)), "{broken"], code=3)
    configure(site, before)
    site.call("reshard")
    rows, letters = site.rows(), site.rejected()
    shutil.move(site.disk, saved)

    for tried, number in enumerate(itertools.count(first, step)):
        shutil.rmtree(site.disk, ignore_errors=True)
        shutil.copytree(saved, site.disk)
        configure(site, after)
        site.take_journal()
        site.next_fault = (number, "EIO")
        with described(f"from {before} shards to {after}, with EIO at operation {number}"):
            site.attempt("reshard")
            if not any(entry.operation == "fault" for entry in site.take_journal()):
                return tried
            assert {r["id"] for r in site.rows()} == set(range(1, 9))
            site.call("reshard")
            site.call("flush")
            assert_same(site.rows(), rows)
            assert_same(site.rejected(), letters)
            assert iceberg.Table(iceberg.root(site, "zipper", "")).paths()
            site.call("verify")
    raise AssertionError("unreachable")
