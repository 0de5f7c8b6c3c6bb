"""The hdfs section, and name nodes that can't be used. tests/e2e has the tests with a real HDFS."""

import json

import pytest

from faulty_proxy import Reply, faulty_proxy
from harness import insert

STANDBY = {"exception": "StandbyException", "message": "Operation category READ is not supported in state standby"}
DENIED = {"exception": "AccessControlException", "message": "Denied: /a?delegation=s3cret\n\tat org.apache.hadoop"}


def configure(site, top, output_dir="hdfs://lake/a b"):
    site.table(top=top)
    site.config.write_text(site.config.read_text().replace("var/out", output_dir))


def refusal(exception):
    return Reply(403, json.dumps({"RemoteException": exception}).encode())


@pytest.mark.parametrize(
    ("top", "output_dir", "message"),
    [
        ('hdfs = { web = ["nn1:9870"]; };', "hdfs://lake/a", "'web' takes the HTTP address of each name node"),
        ('hdfs = { web = "http://nn1:9870,http://nn2:9870"; };', "hdfs://lake/a", "'web' takes the HTTP address"),
        ('hdfs = { web = "http://etl:s3cret@nn1:9870"; };', "hdfs://lake/a", "'web' takes the HTTP address"),
        ("hdfs = { web = []; };", "hdfs://lake/a", "'web'"),
        ('hdfs = { user = ""; };', "hdfs://lake/a", "'user' can't be empty"),
        ("hdfs = { kerbros = true; };", "hdfs://lake/a", "kerberos"),
        ("", "hdfs:///a", "name the name node, as in hdfs://HOST:8020/PATH, or set hdfs.web"),
        ("", "hdfs://lake/12:00", "can't hold a colon"),
        (
            'hdfs = { web = "http://nn1:9870"; }; backup = { dir = "hdfs://other/b"; };',
            "hdfs://lake/a",
            "must name the same HDFS",
        ),
    ],
)
def test_a_wrong_setting_is_refused(site, top, output_dir, message):
    configure(site, top, output_dir)
    error = site.call("check", code=2).stderr
    assert message in error and "s3cret" not in error


def test_every_name_node_is_tried_and_named(site, closed_port):
    with faulty_proxy(f"http://{closed_port}") as standby:
        standby.plan = lambda _: refusal(STANDBY)
        configure(site, f'hdfs = {{ web = ["http://{closed_port}", "{standby.url}"]; }};')
        error = site.load([insert(1)], code=1).stderr
    assert f"{closed_port}: Couldn't connect" in error and "StandbyException" in error
    assert not list(site.folder.glob("hdfs*"))


def test_a_refusal_shows_neither_a_token_nor_a_stack_trace(site, closed_port, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "e&tl")
    with faulty_proxy(f"http://{closed_port}") as server:
        server.plan = lambda _: refusal(DENIED)
        configure(site, f'hdfs = {{ web = "{server.url}/webhdfs/v1/"; }};')
        error = site.load([insert(1)], code=1).stderr
    assert "AccessControlException" in error and "s3cret" not in error and "org.apache" not in error
    assert all(r.target.startswith("/webhdfs/v1/a%20b") and "&user.name=e%26tl" in r.target for r in server.records)


@pytest.mark.parametrize("status", [200, 404])
def test_another_kind_of_server_is_not_taken_for_an_empty_hdfs(site, closed_port, status):
    with faulty_proxy(f"http://{closed_port}") as server:
        server.plan = lambda _: Reply(status, b"<html></html>")
        configure(site, f'hdfs = {{ web = "{server.url}"; }};')
        assert "check that hdfs.web names a WebHDFS or HttpFS server" in site.load([insert(1)], code=1).stderr
