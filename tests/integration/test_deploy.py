"""The sample config, the systemd unit and the cluster's manifests."""

import re
import shlex
import socket
import subprocess
import textwrap
import uuid
from decimal import Decimal

from harness import BINARY, ROOT, brokers, clock, debezium, row, table_text, until
from nodes import S3Cluster

SAMPLE = (ROOT / "deploy" / "zipperd.conf").read_text()
UNIT = dict(re.findall(r"^(\w+)=(.*)", (ROOT / "deploy" / "zipperd.service").read_text(), re.MULTILINE))
SINGLE, NODES, RESHARD = (
    (ROOT / "deploy" / "kubernetes" / f"{name}.yml").read_text() for name in ("zipperd", "cluster", "reshard")
)


def test_the_sample_builds_a_table_in_the_folder_that_the_unit_allows(site):
    assert SAMPLE.count(f'_dir = "/var/lib/{UNIT["StateDirectory"]}/') == 2
    site.config.write_text(SAMPLE.replace(f"/var/lib/{UNIT['StateDirectory']}", "var"))
    order = {"id": 1, "status": "closed", "pay_amount": 9.5, "address": {"city": "Lima"}}
    site.load([debezium("c", 1, order | {"created_at": clock(1), "updated_at": clock(1)}, db="trade", table="orders")])
    [version] = site.rows(table="orders")
    assert (version["amount"], version["city"], version["zipper_status"]) == (Decimal("9.50"), "Lima", "history")


def test_the_settings_in_its_comments_are_valid_too(site, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "secret")
    text, uncommented = re.subn(r'# (schema_registry|properties| +"sasl)', r"\1", SAMPLE)
    site.config.write_text(text.replace("/var/lib/zipperd", "var"))
    assert uncommented == 3 and "CREATE" in site.call("ddl", "orders", "--dialect", "hive").stdout


def test_a_bad_config_ends_the_units_command_with_the_code_that_stops_restarts(site):
    site.config.write_text("tabels = ();")
    *arguments, _ = shlex.split(UNIT["ExecStart"])[1:]
    done = subprocess.run([BINARY, *arguments, site.config], capture_output=True, text=True, timeout=60)
    assert "tabels" in done.stderr and str(done.returncode) == UNIT["RestartPreventExitStatus"]


def test_it_tells_systemd_when_it_takes_commands_and_when_it_stops(site, closed_port, monkeypatch):
    assert UNIT["Type"] == "notify"
    site.tables(table_text("orders"), at=closed_port)
    name = uuid.uuid4().hex
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(40)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        service = site.start()
        assert manager.recv(100) == b"READY=1"
        assert site.get("/healthz") == "ok\n" and "has been running" in site.call("status").stdout
        site.stop(service)
        assert manager.recv(100) == b"STOPPING=1"


def test_the_nodes_and_the_reshard_have_the_image_user_and_mounts_of_the_single_pod():
    def setup(manifest):
        return re.findall(
            r"(?:image|runAs\w+|fsGroup|secretRef|configMap): .*|name: (?!warehouse)\w+, mountPath: .*", manifest
        )

    assert len(setup(SINGLE)) == 9 and setup(SINGLE) == setup(NODES) == setup(RESHARD)
    [pods] = re.findall(r"kind: StatefulSet\nmetadata:\n  name: (\S+)", NODES)
    [state] = re.findall(r"volumeClaimTemplates:\n.*\n +name: (\S+)", NODES)
    assert re.findall(r"claimName: (\S+)", RESHARD) == [f"{state}-{pods}-0"]
    assert "claimName" not in NODES and "ReadWriteMany" not in NODES


def command_of(manifest):
    """The container's arguments, but for the config."""
    command, option, config, *others = re.search(r"args: \[(.*)\]", manifest)[1].split(", ")
    assert (option, config) == ("-c", "/etc/zipperd/zipperd.conf")
    return [command, *others]


def test_the_clusters_config_runs_on_a_bucket_passes_its_probes_and_is_resharded_by_the_job(lake, topic, request):
    site, cluster = lake, S3Cluster(lake)
    request.addfinalizer(cluster.stop_all)
    node = cluster.nodes[0]
    config = textwrap.dedent(re.search(r"zipperd.conf: \|\n(.*?)^---", NODES, re.DOTALL | re.MULTILINE)[1])
    mounts = dict(re.findall(r"name: (\w+), mountPath: ([\w/]+)", NODES))
    [port] = re.findall(r"containerPort: (\d+)", NODES)
    for old, new in {
        mounts["state"]: f"{node.folder}/var",
        "s3://lake/zipperd": site.url,
        "s3 = {": f's3 = {{ endpoint = "{site.proxy.url}";',
        f"0.0.0.0:{port}": f"127.0.0.1:{node.port}",
        '"kafka:9092";': f'"{brokers()}"; group = "{site.group}";',
        "shop.trade.orders": topic.name,
    }.items():
        assert old in config
        config = config.replace(old, new)
    state, *shared = re.findall(r'dir = "(.*?)"', config)
    assert state == str(node.state) and [path.startswith(site.url) for path in shared] == [True] * 2
    site.name, cluster.shards = "orders", 8
    node.config.write_text(config)

    topic.send([(0, debezium("c", 1, row("a") | {"status": "paid"}, db="trade", table="orders"))])
    node.spawn(*command_of(NODES))
    until(lambda: len(node.shards()) == cluster.shards, "the node to open every shard")
    for path in re.findall(r"httpGet: { path: (\S+),", NODES):
        until(lambda path=path: node.get(path), path)
    node.wait_for_changes(1)
    node.process.terminate()
    assert node.process.wait(60) == 0

    node.config.write_text(config.replace("shards = 8;", "shards = 2;"))
    node.call(*command_of(RESHARD))
    assert cluster.charter()["charter"]["shards"] == 2
    assert [version["status"] for version in site.rows()] == ["paid"]
