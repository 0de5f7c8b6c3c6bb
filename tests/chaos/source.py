"""A database that changes rows, alters its tables and creates new ones, and remembers all that it has sent."""

import random
import threading
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from databases_config import untyped
from harness import as_text

LISTED = "orders"  # the other tables are discovered
SECONDS_PER_CHANGE, CHANGES_PER_SECOND = 300, 10
TABLES_MAX, COLUMNS_MAX = 6, 12


def values_of(row):
    """A column of numbers may have become one of text, and a new column is null in older rows."""
    return {name: str(value) for name, value in row.items() if value is not None and not name.startswith("zipper_")}


@dataclass
class Change:
    second: int
    row: dict | None  # None for a delete
    partition: int
    offset: int | None = None  # until Kafka has acknowledged it

    @cached_property
    def values(self):
        return values_of(self.row)


class SourceTable:
    def __init__(self, topic):
        self.topic, self.added_columns, self.text_columns = topic, [], set()
        self.changes = defaultdict(list)  # by key

    def alter(self, dice):
        """Adds a column of numbers, or turns one into text."""
        numbers = [name for name in self.added_columns if name not in self.text_columns]
        if numbers and dice.random() < 0.4:
            self.text_columns.add(dice.choice(numbers))
        elif len(self.added_columns) < COLUMNS_MAX:
            self.added_columns.append(f"c{len(self.added_columns)}")

    def row(self, key, serial):
        added = {name: f"#{serial}" if name in self.text_columns else serial for name in self.added_columns}
        return {"id": key, "v": serial} | added


class Source:
    """It waits for each acknowledgement, so Kafka gets the changes in the order of their times."""

    def __init__(self, listed_topic, database_topic, seed, expected_changes):
        self._dice, self._database_topic = random.Random(seed), database_topic
        self._alter_share = min(0.02, 150 / expected_changes)  # so that the columns last to the end
        self.tables = {LISTED: SourceTable(listed_topic), "t0": SourceTable(database_topic)}
        self.sent = self.alterations = 0
        self.stopping = threading.Event()

    def run(self):
        while not self.stopping.wait(1 / CHANGES_PER_SECOND):
            if self._dice.random() < self._alter_share:
                self._alter()
            self._change(self._dice.choice([LISTED, self._dice.choice(list(self.tables))]))

    def _alter(self):
        self.alterations += 1
        if len(self.tables) < TABLES_MAX and self._dice.random() < 0.2:
            name = f"t{len(self.tables) - 1}"
            self.tables[name] = SourceTable(self._database_topic)
            self._change(name)
        else:
            self._dice.choice(list(self.tables.values())).alter(self._dice)

    def _change(self, name):
        table, self.sent = self.tables[name], self.sent + 1
        key = self._dice.randrange(20 + self.sent // 20)
        earlier = table.changes.get(key)
        exists = earlier is not None and earlier[-1].row is not None
        kind = "insert" if not exists else "delete" if self._dice.random() < 0.1 else "update"
        row = table.row(key, self.sent)
        change = Change(self.sent * SECONDS_PER_CHANGE, None if kind == "delete" else row, key % table.topic.partitions)
        table.changes[key].append(change)

        def note_offset(error, message):
            assert error is None, error
            change.offset = message.offset()

        value = as_text(untyped(kind, change.second, row, name))
        table.topic.producer.produce(table.topic.name, value, partition=change.partition, on_delivery=note_offset)
        assert table.topic.producer.flush(240) == 0, "Kafka has taken nothing for four minutes"
