"""SIGHUP and `zipperd reload` apply an edited config to the running service."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from databases_config import configure, listed, untyped, versions
from harness import ID_AND_V, Topic, as_lines, debezium, insert, maxwell, row, table_text, until

WITH_N = ID_AND_V + ', { name = "n"; type = "long"; }'


@pytest.mark.parametrize("how", ["command", "signal"])
def test_a_table_is_added_and_another_changed_while_messages_flow(site, topic, how):
    site.tables(table_text(topic))
    service = site.serve()
    topic.insert(range(50))
    site.tables(table_text(topic, columns=WITH_N), table_text(topic, name="u"))
    if how == "command":
        site.call("reload")
    else:
        service.send_signal(signal.SIGHUP)
    topic.insert(range(50, 100))
    until(lambda: "reloaded" in site.log(), "the reload")
    topic.send([(0, debezium("c", 100, row("a", 100, n=7)))])
    for table in ("t", "u"):
        site.wait_for_ids(range(101), table)
    assert {r["n"] for r in site.rows()} == {None, 7}
    assert "another config" not in site.call("status").stderr
    assert site.metric("zipperd_changes_total", table="u") == [101]
    site.stop(service)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tables =", "tabels =", "unknown setting 'tabels'"),
        ('key = ["id"]', 'key = ["v"]', "its key has changed"),
        ('"var/out"', '"var/elsewhere"', "'output_dir' needs a restart"),
        ("group =", 'properties = ["no.such=1"]; group =', "no.such"),
    ],
)
def test_a_bad_config_is_refused_and_the_old_one_goes_on(site, topic, old, new, message):
    site.tables(table_text(topic))
    service = site.serve()
    topic.insert([1])
    site.wait_for_ids([1])
    site.config.write_text(site.config.read_text().replace(old, new).replace('name = "v"', 'name = "v"; doc = "new"'))
    assert message in site.call("reload", code=2).stderr
    service.send_signal(signal.SIGHUP)
    until(lambda: message in site.log(), "the refusal")
    assert "goes on with the config that it had" in site.log()
    topic.insert([2])
    site.wait_for_ids([1, 2])
    site.stop(service)


def test_a_reload_gives_a_discovered_table_its_key(site, topic):
    settings = {"top": "flush = { interval_s = 1; };", "topics": topic.name}
    configure(site, **settings)
    site.serve()
    topic.send([(0, maxwell("insert", 1, row("a"))), (0, untyped("insert", 1, row("b"), "u"))])
    site.wait_for_ids([1], "shop_u")
    configure(site, tables='{ name = "shop_t"; key = ["id"]; }', **settings)
    site.call("reload")
    site.call("load", "--rejected")
    assert (versions(site, "v"), listed(site)["shop_t"]["state"]) == ([(1, "a")], "active")


def test_a_signal_waits_for_the_command_under_way(site):
    site.tables(table_text())
    service = site.serve()
    load = site.spawn("load", "-")
    load.stdin.write(as_lines([insert(1)]).encode())
    load.stdin.flush()
    site.wait_for_changes(1)
    site.tables(table_text(columns=WITH_N))
    service.send_signal(signal.SIGHUP)
    load.communicate(as_lines([insert(2)]).encode())
    assert load.returncode == 0
    until(lambda: [r.get("n", "none") for r in site.rows()] == [None, None], "the new column")


def test_reload_needs_the_service_and_its_file(site):
    site.tables(table_text())
    assert "no service is running" in site.call("reload", code=1).stderr
    site.serve()
    site.config.write_text(site.config.read_text().replace("var/state", "var/moved"))
    assert "If you have changed 'state_dir', restart" in site.call("reload", code=1).stderr
    site.tables(table_text())
    site.config = site.file(site.config.read_text() + "# a copy\n", ".conf")
    assert "not the file that you named" in site.call("reload", code=2).stderr


def counters(site):
    samples = (line.rsplit(" ", 1) for line in site.get("/metrics").splitlines() if line[0] != "#")
    return {series: float(value) for series, value in samples if "_total" in series or "flush_duration" in series}


def test_the_counts_the_uptime_and_the_trend_carry_on(site, topic):
    site.tables(table_text(topic))
    site.serve()
    topic.insert(range(5))
    topic.send([(0, "no JSON")])
    site.wait_for_ids(range(5))
    until(lambda: sum(site.metric("zipperd_rejected_total")) == 1, "the dead letter")
    before, page = counters(site), json.loads(site.get("/status.json"))

    site.tables(table_text(name="first"), table_text(topic, columns=WITH_N))
    site.call("reload")
    after, later = counters(site), json.loads(site.get("/status.json"))
    assert [series for series in before if after[series] < before[series]] == []
    assert after["zipperd_flush_duration_seconds_count"] > before["zipperd_flush_duration_seconds_count"]
    assert later["uptime_seconds"] >= page["uptime_seconds"]
    assert later["trend"]["uptime"][: len(page["trend"]["uptime"])] == page["trend"]["uptime"]
    topic.insert([5])
    site.wait_for_ids(range(6))
    site.call("reload")
    assert [site.metric("zipperd_changes_total", table=table) for table in ("t", "first")] == [[6], [0]]
    assert sum(site.metric("zipperd_rejected_total")) == 1


def test_probes_scrapes_and_commands_see_no_gap(site, topic):
    site.tables(table_text(topic))
    site.serve()
    topic.insert([0])
    site.wait_for_ids([0])

    def reload_often():
        for key in range(1, 6):
            topic.insert([key])
            site.call("reload")

    def call_until_done(reloads):
        while not reloads.done():
            assert json.loads(site.call("status", "--json").stdout)["running"]

    with ThreadPoolExecutor() as pool:
        reloads, changes = pool.submit(reload_often), []
        commands = pool.submit(call_until_done, reloads)
        while not reloads.done():
            assert site.get("/readyz") == "ready\n"
            assert site.metric("zipperd_kafka_up") == [1] and len(site.metric("zipperd_consumer_lag")) == 4
            changes += site.metric("zipperd_changes_total")
        reloads.result()
        commands.result()
    assert changes == sorted(changes) and changes[0] >= 1
    site.wait_for_ids(range(6))


def test_what_was_read_is_in_the_files_before_the_new_config_applies(site, topic):
    site.serve_without_flushing(table_text(topic), table_text(topic, name="u"))
    topic.insert([1])
    site.wait_for_changes(2)
    site.tables(table_text(topic), flush="interval_s = 3600;")
    site.call("reload")
    assert site.ids("u") == [1]


def test_reloads_do_not_put_the_backups_off(site):
    site.tables(table_text(), top='backup = { dir = "var/backup"; interval_s = 3; };')
    site.serve()

    def reloads_and_has_backup():
        site.call("reload")
        return site.metric("zipperd_backup_timestamp_seconds") != [0]

    until(reloads_and_has_backup, "a backup")


def test_brokers_that_do_not_answer_are_refused(site, topic, closed_port):
    site.tables(table_text(topic))
    site.serve()
    site.tables(table_text(topic), at=closed_port)
    said = site.call("reload", code=1).stderr
    assert closed_port in said and "goes on with the config that it had" in said
    topic.insert([1])
    site.wait_for_ids([1])


def test_a_config_that_fails_to_start_gives_way_to_the_old_one(site, topic):
    expiring = Topic(1)
    both = table_text(topic), table_text(expiring, name="u")
    expiring.insert([1])
    site.tables(*both)
    site.call("backfill")
    expiring.insert([2, 3])
    expiring.expire(0, below=3)
    site.tables(both[0])
    service = site.serve()
    topic.insert([1])
    site.wait_for_ids([1])

    site.tables(*both)
    said = site.call("reload", code=1).stderr
    assert "goes on with the config that it had" in said and "offsets 1 to 2" in said
    assert site.get("/readyz") == "ready\n"
    topic.insert([2])
    site.wait_for_ids([1, 2])
    assert site.metric("zipperd_changes_total") == [2]
    site.stop(service)


def test_text_in_closed_when_is_refused_for_a_discovered_number(site):
    configure(site)
    site.serve()
    site.load([untyped("insert", 1, row(5))])
    configure(site, tables='{ name = "shop_t"; closed_when = { column = "v"; in = ["done"]; }; }')
    for command in ("check", "reload"):
        assert 'lists "done", which the long column "v" can never hold' in site.call(command, code=2).stderr
