"""Spark and Trino read the Iceberg tables, set up as docs/guides/iceberg.md says."""

import threading
from collections import defaultdict

import pytest

import manual
from every_type import OUTPUTS, changes, loaded_site, plain, written
from harness import DAY, ID_AND_V, Site, Topic, assert_same, debezium, row, table_text
from iceberg import Table, assert_follows, root
from trino import trino_server

PAGE = manual.DOCS / "guides/iceberg.md"


def documented(words, language, site):
    return manual.block_with(words, language, PAGE).replace("/data/out", str(site.out))


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.stop_all()


def reader(spark, site):
    """Runs statements in a session of its own, whose catalog `zipperd` is this site."""
    session = spark.newSession()
    for line in documented("SparkCatalog", "properties", site).splitlines():
        session.conf.set(*line.split(maxsplit=1))

    def query(statement):
        return [{k.lower(): plain(v) for k, v in each.asDict().items()} for each in session.sql(statement).collect()]

    return query


def test_spark_reads_every_type_and_layout(tmp_path, spark):
    site = loaded_site(tmp_path)
    query = reader(spark, site)
    site.load(changes(40 * DAY))
    for table, output in OUTPUTS:
        assert_same(query(f"SELECT * FROM zipperd.{table}._iceberg.{output}"), written(site, table, output))


def test_spark_skips_files(site, spark):
    query = reader(spark, site)
    site.name = "orders"
    site.tables(table_text(name="orders"))
    site.load(debezium("c", key // 10 * DAY + key, row("a", key)) for key in range(30))
    rows = [each for each in written(site, "orders", "zipper") if each["pt"] == "2024-10-05"]
    counting, listing, _ = documented("count(*)", "spark", site).split(";")
    assert query(counting) == [{"count(1)": 10}]
    assert [each["snapshot_id"] for each in query(listing)] == [Table(root(site)).snapshots[0]["snapshot-id"]]

    # A query that opened another day's files would now fail.
    for path in site.out.glob("orders/_store/zipper/*/*/*"):
        if "pt=2024-10-05" not in path.parts:
            path.unlink()
    everything = "SELECT * FROM zipperd.orders._iceberg.zipper"
    assert_same(query(f"{everything} WHERE pt = '2024-10-05'"), rows)
    assert_same(query(f"{everything} WHERE id = 15"), [each for each in rows if each["id"] == 15])
    with pytest.raises(Exception, match="NotFoundException"):
        query(everything)


def test_spark_reads_earlier_snapshots_across_changes_of_the_config(site, spark):
    query = reader(spark, site)
    narrow, added = ID_AND_V.replace("long", "int"), ', { name = "n"; type = "int"; }'
    steps = [("none", narrow), ("none", narrow), ("day", narrow), ("day", narrow + added), ("month", ID_AND_V + added)]
    everything, seen = "SELECT * FROM zipperd.t._iceberg.zipper", {}
    for day, (partition, columns) in enumerate(steps):
        site.table(f'partition = "{partition}";', columns)
        site.load([debezium("c", day * DAY, row("a", day, n=day)), debezium("u", day * DAY + 1, row(f"v{day}", 0))])
        if day == 0:
            site.call("snapshot", "t", "2024-10-04")
        rows = seen[assert_follows(site).snapshots[-1]["snapshot-id"]] = written(site, "t", "zipper")
        assert_same(query(everything), rows)
    assert len(seen) == len(steps)
    for snapshot, rows in seen.items():
        assert_same(query(f"{everything} VERSION AS OF {snapshot}"), rows)
    # This file is as it was written, with an int and without the added column.
    assert query("SELECT * FROM zipperd.t._iceberg.snapshot WHERE id = 0") == [
        {"id": 0, "v": "v0", "n": None, "pt": "2024-10-04"}
    ]

    for partition in "ymd", "none":
        site.table(f'partition = "{partition}";')
        site.call("flush")
        assert_same(query(everything), written(site, "t", "zipper"))
        assert len(query("SELECT * FROM zipperd.t._iceberg.zipper.files")) == len(site.files())


def assert_chains_are_whole(rows, keys):
    chains = defaultdict(list)
    for each in sorted(rows, key=lambda each: each["zipper_version"]):
        chains[each["id"]].append(each)
    assert sorted(chains) == list(keys)
    for chain in chains.values():
        assert [each["zipper_version"] for each in chain] == list(range(1, len(chain) + 1))
        ends = [each["zipper_end_time"] for each in chain]
        assert ends[:-1] == [each["zipper_start_time"] for each in chain[1:]] and ends[-1] > "2098"
        assert len({each["zipper_status"] for each in chain}) == 1


def test_queries_beside_a_flush_every_second_see_whole_commits(site, spark, brokers):
    query, topic, keys = reader(spark, site), Topic(), range(40)
    # Chains close and open again, so each flush moves rows between folders.
    settings = 'outputs = ["zipper", "latest"]; closed_when = { column = "v"; in = ["closed"]; };'
    site.tables(table_text(topic, settings=settings), flush="interval_s = 1;")
    topic.send((key, debezium("c", key % 5 * DAY, row("open", key))) for key in keys)
    site.serve()
    site.wait_for_ids(keys)
    done = threading.Event()

    def keep_changing():
        turn = 0
        while not done.wait(0.1):
            turn += 1
            state = "closed" if turn // len(keys) % 2 else f"open {turn}"
            topic.send([(turn % len(keys), debezium("u", 5 * DAY + turn, row(state, turn % len(keys))))])

    writer = threading.Thread(target=keep_changing)
    writer.start()
    sizes = []
    try:
        while len(set(sizes)) < 20 and len(sizes) < 2000:
            rows = query("SELECT * FROM zipperd.t._iceberg.zipper")
            assert_chains_are_whole(rows, keys)
            assert sorted(each["id"] for each in query("SELECT id FROM zipperd.t._iceberg.latest")) == list(keys)
            sizes.append(len(rows))
    finally:
        done.set()
        writer.join()
    assert len(set(sizes)) == 20 and sizes == sorted(sizes)


def test_trino_reads_a_table_and_follows_when_it_is_registered_again(tmp_path):
    site = loaded_site(tmp_path)

    def call(procedure, table, output):
        statement = documented(f"system.{procedure}", "trino", site).rstrip(";\n")
        statement = statement.replace("orders/_iceberg/zipper", f"{table}/_iceberg/{output}")
        trino.query(statement.replace("'orders'", f"'{table.lower()}_{output}'"))

    def read(table, output):
        rows = trino.query(f"SELECT * FROM iceberg.shop.{table}_{output}")
        return [{k: v.removesuffix(" UTC") if isinstance(v, str) else v for k, v in each.items()} for each in rows]

    with trino_server() as trino:
        trino.query("CREATE SCHEMA iceberg.shop")
        before = {place: written(site, *place) for place in OUTPUTS}
        for place in OUTPUTS:
            call("register_table", *place)
        site.load(changes(40 * DAY))
        for place in OUTPUTS:
            assert_same(read(*place), before[place])
            call("unregister_table", *place)
            call("register_table", *place)
            assert_same(read(*place), written(site, *place))

        trino.query("DROP TABLE iceberg.shop.flat_latest")
    findings = site.call("verify", code=1).stdout
    assert findings == f"missing {root(site, 'latest', 'flat')}/metadata/v1.metadata.json\n"
    site.call("verify", "--repair")
    assert_follows(site, "latest", "flat")
