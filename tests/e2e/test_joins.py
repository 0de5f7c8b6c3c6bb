"""An as-of join never sees half a transaction, where the log has commit times.

Concurrent writers run transactions back to back. Each keeps `orders.total = sum(items.amount)`, and breaks it between
its statements. MariaDB's log has statement times, so it also shows that the check can fail.
"""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

import pytest
from confluent_kafka import Consumer, TopicPartition

import databases
import duck
from harness import SEED, Site, Topic, until
from kafka_connect import kafka_connect

WRITERS, TRANSACTIONS_EACH, SHARED_ORDERS, PARTITIONS = 3, 300, 8, 3
WITH_COMMIT_TIMES = ["postgres", "mysql"]
NOTE = "whole seconds"

TABLES = {
    "orders": "id BIGINT PRIMARY KEY, total BIGINT NOT NULL",
    "items": "id BIGINT PRIMARY KEY, order_id BIGINT NOT NULL, amount BIGINT NOT NULL",
}

CONFIG = """
kafka = {{ brokers = "{brokers}"; }};
flush = {{ format = "parquet"; }};
databases = ({{ topics = ["^{prefix}[.]"]; source = "sales.*"; }});
"""

# The tables change only at a version's bounds, so these instants show every state that any query can see.
INSTANTS = """
CREATE TABLE instants AS
WITH bounds AS (
    SELECT unnest([zipper_start_time, zipper_end_time]) AS t FROM orders
    UNION SELECT unnest([zipper_start_time, zipper_end_time]) FROM items
)
SELECT t FROM bounds UNION SELECT t - INTERVAL 1 MICROSECOND FROM bounds
"""

# The full join also finds an item whose order does not exist.
BROKEN_INSTANTS = """
WITH totals AS (
    SELECT t, id, total FROM instants JOIN orders ON zipper_start_time <= t AND t < zipper_end_time
), sums AS (
    SELECT t, order_id AS id, sum(amount) AS amount
    FROM instants JOIN items ON zipper_start_time <= t AND t < zipper_end_time GROUP BY ALL
)
SELECT DISTINCT t::TEXT FROM totals FULL JOIN sums USING (t, id) WHERE total IS DISTINCT FROM coalesce(amount, 0)
"""


class Writer:
    """Every transaction first locks the orders that it touches, in the order of their ids, so none deadlocks."""

    def __init__(self, session, number):
        self.session, self.random = session, random.Random(SEED * WRITERS + number)
        self.new_ids = count((number + 1) * 1_000_000)
        self.own_orders = []
        self.changes = 0

    def run(self):
        kinds = [self.add_item, self.add_item, self.reprice, self.remove_item, self.move_item, self.place, self.cancel]
        for _ in range(TRANSACTIONS_EACH):
            with self.session.transaction():
                self.random.choice(kinds)()
        with self.session.transaction():
            self.add_item_slowly()
        return self.changes

    def change(self, statement, *values):
        self.changes += self.session.execute(statement, *values)

    def lock(self, how_many=1):
        orders = sorted(self.random.sample(range(SHARED_ORDERS), how_many))
        for order in orders:
            self.session.select(f"SELECT id FROM sales.orders WHERE id = {order} FOR UPDATE")
        return orders

    def first_item(self, order):
        return self.session.select(f"SELECT id, amount FROM sales.items WHERE order_id = {order} ORDER BY id LIMIT 1")

    def add_to_total(self, order, amount):
        self.change("UPDATE sales.orders SET total = total + %s WHERE id = %s", amount, order)

    def insert_item(self, order):
        amount = self.random.randint(1, 999)
        self.change("INSERT INTO sales.items VALUES (%s, %s, %s)", next(self.new_ids), order, amount)
        return amount

    def add_item(self):
        [order] = self.lock()
        self.add_to_total(order, self.insert_item(order))

    def add_item_slowly(self):
        """Its statements start in different seconds."""
        [order] = self.lock()
        amount = self.insert_item(order)
        self.session.select("SELECT pg_sleep(1.1)" if self.session.name == "postgres" else "SELECT SLEEP(1.1)")
        self.add_to_total(order, amount)

    def reprice(self):
        [order] = self.lock()
        for item in self.first_item(order):
            self.add_to_total(order, 7)
            self.change("UPDATE sales.items SET amount = amount + 7 WHERE id = %s", item["id"])

    def remove_item(self):
        [order] = self.lock()
        for item in self.first_item(order):
            self.change("DELETE FROM sales.items WHERE id = %s", item["id"])
            self.add_to_total(order, -item["amount"])

    def move_item(self):
        giver, taker = self.random.sample(self.lock(2), 2)
        for item in self.first_item(giver):
            self.add_to_total(giver, -item["amount"])
            self.change("UPDATE sales.items SET order_id = %s WHERE id = %s", taker, item["id"])
            self.add_to_total(taker, item["amount"])

    def place(self):
        order = next(self.new_ids)
        total = self.insert_item(order) + self.insert_item(order)
        self.change("INSERT INTO sales.orders VALUES (%s, %s)", order, total)
        self.own_orders.append(order)

    def cancel(self):
        if self.own_orders:
            order = self.own_orders.pop(0)
            self.change("DELETE FROM sales.orders WHERE id = %s", order)
            for item in self.session.select(f"SELECT id FROM sales.items WHERE order_id = {order}"):
                self.change("DELETE FROM sales.items WHERE id = %s", item["id"])


class Shop:
    """One database, its topics, and the zipperd that reads them."""

    def __init__(self, database, folder):
        folder.mkdir()
        self.database, self.site = database, Site(folder)
        self.prefix = f"{database.name}_{uuid.uuid4().hex[:8]}"
        self.topics = [Topic(PARTITIONS, f"{self.prefix}.sales.{table}") for table in TABLES]
        self.site.config.write_text(CONFIG.format(brokers=self.topics[0].brokers, prefix=self.prefix))
        self.rows = {}

        database.execute("CREATE SCHEMA sales")
        for table, columns in TABLES.items():
            database.execute(f"CREATE TABLE sales.{table} ({columns})")
        if database.name == "postgres":
            database.execute("ALTER PUBLICATION orders ADD TABLE sales.orders, sales.items")
        self.changes = sum(database.execute("INSERT INTO sales.orders VALUES (%s, 0)", n) for n in range(SHARED_ORDERS))

    def connector(self):
        return self.database.debezium_settings(self.prefix, self.site.folder) | {
            "name": self.prefix,
            "topic.prefix": self.prefix,
            "table.include.list": "sales.orders,sales.items",
            "tombstones.on.delete": False,
        }

    def wait_for_kafka(self):
        partitions = [TopicPartition(topic.name, number) for topic in self.topics for number in range(PARTITIONS)]
        with closing(Consumer({"bootstrap.servers": self.topics[0].brokers, "group.id": self.prefix})) as consumer:

            def has_every_change():
                return sum(consumer.get_watermark_offsets(each, timeout=30)[1] for each in partitions) >= self.changes

            until(has_every_change, f"Debezium to send {self.changes} changes; see {self.site.folder.parent}", 180, 0.2)

    def write(self):
        def run_writer(number):
            with self.database.session() as session:
                return Writer(session, number).run()

        with ThreadPoolExecutor(WRITERS) as pool:
            self.changes += sum(pool.map(run_writer, range(WRITERS)))
        self.rows = {table: self.database.select(f"SELECT * FROM sales.{table} ORDER BY id") for table in TABLES}

    def query(self, text):
        with duck.connect() as lake:
            for table in TABLES:
                lake.execute(f"CREATE TABLE {table} AS FROM '{self.site.out}/sales_{table}/zipper/**/*.parquet'")
            lake.execute(INSTANTS)
            return lake.sql(text).to_arrow_table().to_pylist()


@pytest.fixture(scope="module")
def shops(brokers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("joins")
    with ExitStack() as stack:
        servers = databases.postgres(), databases.mysql(gtids=True), databases.mariadb()
        made = [Shop(database, folder / database.name) for database in map(stack.enter_context, servers)]
        stack.enter_context(kafka_connect(brokers, [shop.connector() for shop in made], folder))
        for shop in made:
            shop.wait_for_kafka()
            shop.write()
        for shop in made:
            shop.wait_for_kafka()
            shop.site.call("backfill")
    return {shop.database.name: shop for shop in made}


@pytest.mark.parametrize("name", [*WITH_COMMIT_TIMES, "mariadb"])
def test_the_current_rows_equal_the_database(shops, name):
    for table, rows in shops[name].rows.items():
        current = f"SELECT {', '.join(rows[0])} FROM {table} WHERE year(zipper_end_time) = 9999 ORDER BY id"
        assert shops[name].query(current) == rows


@pytest.mark.parametrize("name", WITH_COMMIT_TIMES)
def test_a_total_is_the_sum_of_its_items_at_every_instant(shops, name):
    [instants] = shops[name].query("SELECT count(*) AS n FROM instants")
    assert instants["n"] > TRANSACTIONS_EACH
    assert shops[name].query(BROKEN_INSTANTS) == []


@pytest.mark.parametrize("name", WITH_COMMIT_TIMES)
def test_check_has_no_note_on_commit_times(shops, name):
    assert NOTE not in shops[name].site.call("check").stdout


def test_on_mariadb_a_join_sees_half_a_transaction_and_check_says_so(shops):
    assert shops["mariadb"].query(BROKEN_INSTANTS) != []
    said = shops["mariadb"].site.call("check").stdout
    assert NOTE in said and said.endswith("All is well.\n")
