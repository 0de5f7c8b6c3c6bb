"""Commands that need much memory wait their turn in the running service."""

import subprocess

import pytest

from harness import BINARY, Site, as_lines, insert, table_text, until

WAITING = "waiting for other commands to finish"


@pytest.fixture
def service(site, topic):
    return site.serve_without_flushing(table_text(topic))


@pytest.fixture
def busy(site, service):
    """A load that has stored key 1, and then reads for ever without being blocked."""
    load = site.spawn("load", site.file(as_lines([insert(1)]), ".jsonl"), "/dev/zero")
    site.wait_for_changes(1)
    return load


def said(site: Site) -> str:
    return (site.folder / "command.log").read_text()


def spawn_import(site: Site, key: int) -> subprocess.Popen[bytes]:
    """It needs all the memory for commands."""
    path = site.file(f"id,v,s,e\n{key},a,2020-01-01 00:00:00,2021-01-01 00:00:00\n", ".csv")
    return site.spawn("import", "t", path, "--start", "s", "--end", "e")


def wait_until_queued(site: Site, count: int) -> None:
    until(lambda: said(site).count(WAITING) == count, f"{count} commands to say that they wait")


def test_commands_that_fit_run_together(site, busy):
    assert WAITING not in site.load([insert(2)]).stderr
    assert WAITING not in site.call("backfill").stderr


def test_commands_start_in_order_of_arrival(site, busy):
    large = spawn_import(site, 2)
    wait_until_queued(site, 1)
    small = site.spawn("load", site.file(as_lines([insert(3)]), ".jsonl"))
    wait_until_queued(site, 2)
    site.call("flush")
    assert site.ids() == [1]
    busy.kill()
    assert (large.wait(60), small.wait(60)) == (0, 0) and site.ids() == [1, 2, 3]


def test_light_commands_and_bad_usage_do_not_wait(site, busy):
    waiting = spawn_import(site, 2)
    wait_until_queued(site, 1)
    for command in ("status", "tables", "flush", "history t 1", "rejected list", "erase --list"):
        assert WAITING not in site.call(*command.split()).stderr
    assert WAITING not in site.call("snapshot", "tt", "2024-10-04", code=2).stderr
    assert "busy with another command" in site.call("reload", code=1).stderr
    assert waiting.poll() is None


def test_an_interrupted_command_gives_up_its_turn(site, busy):
    large = spawn_import(site, 2)
    wait_until_queued(site, 1)
    large.terminate()
    large.wait(30)
    site.load([insert(3)])
    assert site.ids() == [1, 3] and busy.poll() is None


def test_the_service_stops_though_a_command_waits(site, service, busy):
    waiting = spawn_import(site, 2)
    wait_until_queued(site, 1)
    site.stop(service)
    assert waiting.wait(30) == 1 and "nothing was done" in said(site) and site.ids() == [1]


def test_loads_from_open_pipes_do_not_hold_up_the_rest(site, service):
    loads = [site.spawn("load", "-") for _ in range(6)]
    for key, load in enumerate(loads):
        load.stdin.write(as_lines([insert(key)]).encode())
        load.stdin.flush()
    site.wait_for_changes(6)
    assert spawn_import(site, 6).wait(60) == 0
    for load in loads:
        load.stdin.close()
    assert [load.wait(60) for load in loads] == [0] * 6 and site.ids() == list(range(7))


def test_output_that_is_not_read_does_not_hold_up_the_rest(site, service):
    site.load([insert(1), insert(2) | {"after": {"id": 2, "v": "x" * 4_000_000}}])
    with subprocess.Popen([BINARY, "history", "-c", site.config, "t", "2", "--json"], stdout=subprocess.PIPE) as unread:
        assert unread.stdout and unread.stdout.read(1) == b"["
        assert site.call("history", "t", 1).stdout
        assert len(unread.stdout.read()) > 4_000_000
