"""The scanner that the tests of erasure rely on finds values in every kind of file."""

import re

import pytest

from harness import debezium, row, table_text
from remains import holders, long_forms

KEY = 7_654_321_987
# Every codec shortens this, so it is not in any compressed block as it is.
VALUE = "ha" * 40 + "-secret"


def kinds(paths):
    return {re.sub(r"[-_]?\d.*?(?=\.|$)", "", path.name) for path in paths}


@pytest.mark.parametrize("form", ["avro", "parquet"])
def test_values_and_keys_are_found_in_compressed_files(site, form):
    site.table(top=f'backup = {{ dir = "var/backup"; }}; flush = {{ format = "{form}"; }};')
    site.load([*(debezium("c", key, row("ha" * 40, key)) for key in range(1, 3000)), debezium("c", 1, row(VALUE, KEY))])
    state, backup = site.folder / "var/state", site.folder / "var/backup"

    found = holders([VALUE], state, backup, site.out)
    assert kinds(found) >= {".sst", f"s.{form}"}
    assert any(backup in path.parents for path in found) and any(state in path.parents for path in found)
    assert not any(VALUE.encode() in path.read_bytes() for path in found if path.suffix in (".sst", ".avro"))
    assert kinds(holders(long_forms(KEY), state, site.out)) >= {".sst", "MANIFEST", ".json", "manifest.avro"}
    assert holders(["no such value", *long_forms(KEY + 1)], state, backup, site.out) == []


def test_a_value_is_found_in_the_write_ahead_log_and_in_a_dead_letter(site, topic):
    site.serve_without_flushing(table_text(topic))
    long = "x" * 70_000
    topic.send([(0, b"\xff" + VALUE.encode()), (0, debezium("c", 1, row(long)))])
    site.wait_for_changes(1)
    site.call("flush")
    assert ".log" in kinds(holders([long], site.folder / "var/state"))
    assert kinds(holders([VALUE], site.out)) == {".jsonl"}
