"""SIGHUP and `zipperd reload` apply an edited config to the running service."""

import signal

import pytest

from databases_config import configure, listed, untyped, versions
from harness import ID_AND_V, as_lines, debezium, insert, maxwell, row, table_text, until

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
    site.config = site.file(site.config.read_text() + "# a copy\n", ".conf")
    assert "not the file that you named" in site.call("reload", code=2).stderr
