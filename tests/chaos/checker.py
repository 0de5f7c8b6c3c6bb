"""Checks each commit of each shard, and each Iceberg snapshot, before it expires."""

import functools
import json
import threading
from collections import Counter, defaultdict

from data_files import file_rows
from harness import T0, seconds
from iceberg import Metadata
from source import LISTED, values_of

NEVER = seconds("9999-12-31 00:00:00")


def table_name(source_table):
    return source_table if source_table == LISTED else f"shop_{source_table}"


def commits_of(summary):
    return [int(number) for number in summary["zipperd.shard-commits"].split(",")]


def chain_of(changes):
    ends = [*(change.second for change in changes[1:]), NEVER]
    return [(each.values, each.second, end) for each, end in zip(changes, ends, strict=False) if each.row]


def count_applied(table, rows):
    """Asserts that each key's rows are the chain of its first changes, and returns how many those are."""
    chains, applied = defaultdict(list), Counter()
    for row in sorted(rows, key=lambda row: row["zipper_version"]):
        chains[row["id"]].append((values_of(row), seconds(row["zipper_start_time"]), seconds(row["zipper_end_time"])))
    for key, chain in chains.items():
        _, start, end = chain[-1]
        changes = [each for each in table.changes.get(key, []) if each.second <= (start if end == NEVER else end)]
        assert chain == chain_of(changes), f"key {key}"
        applied[key] = len(changes)
    return applied


class Checker:
    def __init__(self, cluster, source, load_from_catalog):
        self.site, self.source, self.load_from_catalog = cluster.site, source, load_from_catalog
        charter = cluster.charter()
        self.folders = [f"_cluster/{charter['token']}/shards/{shard}" for shard in range(cluster.shards)]
        self.commits = [{charter["commit"]: {"epoch": 0, "owner": None, "offsets": {}}} for _ in self.folders]
        self.versions, self.shown = Counter(), {}
        self.checked, self.figures = set(), Counter()
        self.counts = {}  # the latest results of count_applied, by manifest list
        self.read = functools.lru_cache(maxsize=1024)(lambda uri: file_rows(self.site.read(uri)))
        self.stopping = threading.Event()

    def run(self):
        while not self.stopping.wait(2):
            self.check_what_is_new()

    def check_what_is_new(self):
        self.check_commits()
        for name in list(self.source.tables):
            folder = f"{table_name(name)}/_iceberg/zipper/metadata"
            while version := self.document(f"{folder}/v{self.versions[name] + 1}.metadata.json"):
                self.versions[name] += 1
                self.check_snapshots(name, version, "the storage")
            if version := self.load_from_catalog(table_name(name)):
                self.check_snapshots(name, version, "the catalog")

    def assert_missed_nothing(self):
        for name, version in self.versions.items():
            assert int(self.site.read(f"{table_name(name)}/_iceberg/zipper/metadata/version-hint.text")) <= version

    def document(self, path):
        try:
            return json.loads(self.site.read(path))
        except self.site.store.client.exceptions.NoSuchKey:
            return None

    def check_commits(self):
        for folder, commits in zip(self.folders, self.commits, strict=True):
            while manifest := self.document(f"{folder}/{(number := max(commits) + 1):010}.json"):
                writer, before = (manifest["epoch"], manifest["owner"]), commits[number - 1]
                is_claim = manifest["epoch"] == number
                assert is_claim or writer == (before["epoch"], before["owner"]), f"{folder}/{number} is by {writer}"
                named = manifest["intake"]["offsets"].items()
                offsets = {(name.split()[-2], int(name.split()[-1])): offset for name, offset in named}
                assert all(offsets[each] >= then for each, then in before["offsets"].items()), f"{folder}/{number}"
                commits[number] = {"epoch": writer[0], "owner": writer[1], "offsets": offsets}
                self.figures.update({"commits of shards": 1, "epochs": is_claim})

    def check_snapshots(self, name, version, place):
        table = Metadata(version, self.read)
        for snapshot in table.snapshots:
            identity = place, name, snapshot["snapshot-id"]
            if identity in self.checked:
                continue
            try:
                self.check_snapshot(name, place, snapshot["summary"], self.applied_in(name, table, snapshot))
            except AssertionError as error:
                raise AssertionError(f"{identity}, with {snapshot['summary']}") from error
            self.checked.add(identity)
            self.figures[f"snapshots in {place}"] += 1
        if table.snapshots:
            current = table.by_id("snapshots", "snapshot-id", version["current-snapshot-id"])
            assert commits_of(current["summary"]) == self.shown[place, name], f"{name} has gone back in {place}"

    def applied_in(self, name, table, snapshot):
        """The storage and the catalog name the same manifest lists. Reading each once keeps up with expiry."""
        files = snapshot["manifest-list"]
        if files not in self.counts:
            rows = table.rows(snapshot)
            self.counts = dict(list(self.counts.items())[-500:]) | {
                files: count_applied(self.source.tables[name], rows)
            }
            self.figures["rows in those snapshots"] += len(rows)
        return self.counts[files]

    def check_snapshot(self, name, place, summary, applied):
        table = self.source.tables[name]
        numbers = commits_of(summary)
        assert all(now >= then for now, then in zip(numbers, self.shown.get((place, name), numbers), strict=True))
        self.shown[place, name] = numbers
        offsets = self.offsets_of(table.topic, numbers, summary)
        watermark = int(summary.get("zipperd.watermark-ms", 0)) / 1000 - T0
        for key, changes in list(table.changes.items()):
            for missing in changes[applied[key] :][:1]:
                assert missing.offset is None or missing.offset >= offsets[missing.partition], f"it lacks {missing}"
                assert missing.second >= watermark, f"a day is complete without {missing}"
        self.figures["snapshots that had offsets and a watermark"] += any(offsets) and watermark > 0

    def offsets_of(self, topic, numbers, summary):
        """The higher of what the snapshot says, and what all of its shards' commits say."""
        self.check_commits()
        stated = json.loads(summary.get("zipperd.kafka-offsets", "{}")).get(topic.name, {})
        parts = [each[number]["offsets"] if number else {} for each, number in zip(self.commits, numbers, strict=True)]
        return [
            max(stated.get(str(partition), 0), min(part.get((topic.name, partition), 0) for part in parts))
            for partition in range(topic.partitions)
        ]
