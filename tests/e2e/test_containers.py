"""The container files, as far as they can be tried with no engine."""

import json
import re
import socket
import subprocess
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import kubernetes_validate
import pymysql
import pytest
import yaml

import duck
import manual
import minio_server
from harness import BINARY, ROOT, Site, until
from iceberg_rest import iceberg_rest_server
from installed import output_of
from kafka_connect import kafka_connect
from mariadb_server import mariadb_server
from server_process import LOOPBACK, dependency, free_ports, running

DEPLOY = ROOT / "deploy"
COMPOSE = DEPLOY / "compose"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
OBJECTS = {each["kind"]: each for each in yaml.safe_load_all((DEPLOY / "kubernetes" / "zipperd.yml").read_text())}
POD = OBJECTS["StatefulSet"]["spec"]["template"]["spec"]


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    made.name = "orders"
    yield made
    made.stop_all()


@pytest.fixture(scope="module")
def services():
    compose = dependency("compose/bin/docker-compose")
    return json.loads(output_of(compose, "--file", COMPOSE / "compose.yml", "config", "--format", "json"))["services"]


def replaced(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


def test_compose_accepts_the_stack_and_its_files_are_there(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    sources = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    build = services["zipperd"]["build"]
    assert sources and all(path.exists() for path in [*sources, Path(build["context"], build["dockerfile"])])
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {LOOPBACK}


def test_the_services_find_each_other(services):
    def address(service):
        return f"{service}:{services[service]['ports'][0]['target']}"

    [job] = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())["scrape_configs"]
    [source] = yaml.safe_load((COMPOSE / "grafana-datasource.yml").read_text())["datasources"]
    assert job["static_configs"] == [{"targets": [address("zipperd")]}]
    assert urlsplit(source["url"]).netloc == address("prometheus")

    kafka = urlsplit(services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]).netloc
    connector = json.loads((COMPOSE / "connector.json").read_text())
    assert kafka == services["debezium"]["environment"]["BOOTSTRAP_SERVERS"]
    assert kafka == connector["schema.history.internal.kafka.bootstrap.servers"]
    assert f'brokers = "{kafka}"' in (COMPOSE / "zipperd.conf").read_text()
    assert connector["database.hostname"] in services

    assert urlsplit(services["catalog"]["environment"]["CATALOG_S3_ENDPOINT"]).netloc == address("minio")
    for service in "minio", "catalog":
        assert f'"http://{address(service)}"' in (COMPOSE / "zipperd.conf").read_text()
    assert services["zipperd"]["environment"].items() <= services["catalog"]["environment"].items()


@pytest.fixture
def lake(services, tmp_path, monkeypatch):
    """Runs the stack's MinIO and catalog, and yields the address of each."""
    [port] = free_ports(1)
    minio = f"{LOOPBACK}:{port}"
    for name, value in (services["minio"]["environment"] | services["zipperd"]["environment"]).items():
        monkeypatch.setenv(name, value)
    *shell, script = services["minio"]["entrypoint"]
    here = {"/data": f"{tmp_path}/minio", ":9000": minio, "exec minio": f"exec {dependency('minio/bin/minio')}"}
    script = replaced(script, here | {" server ": f" server --certs-dir {tmp_path}/certs "})
    # The image turns each of its variables into a property in this way.
    properties = {
        name.removeprefix("CATALOG_").replace("__", "-").replace("_", ".").lower(): value.replace("minio:9000", minio)
        for name, value in services["catalog"]["environment"].items()
        if name.startswith("CATALOG_")
    }
    with (
        running("MinIO", [*shell, script], tmp_path / "minio.log", lambda: minio_server.is_ready(LOOPBACK, port)),
        iceberg_rest_server(properties) as catalog,
    ):
        yield minio, urlsplit(catalog).netloc


def test_the_stacks_shop_connector_and_config_work_together_on_mariadb(lake, site, brokers):
    minio, catalog = lake
    prefix = f"shop{uuid.uuid4().hex}"
    here = {"/var/lib/zipperd": "var", "0.0.0.0:9464": f"{LOOPBACK}:{site.port}", "kafka:9092": brokers}
    here |= {"minio:9000": minio, "catalog:8181": catalog}
    site.config.write_text(replaced((COMPOSE / "zipperd.conf").read_text(), here | {'"shop.': f'"{prefix}.'}))
    shop = (COMPOSE / "shop.sql").read_text()
    assert manual.block_with("heartbeat", "mysql", manual.DOCS / "guides/complete-days.md") in shop

    def history_of_an_order():
        return subprocess.run(
            [BINARY, "history", "-c", site.config, "orders", "1", "--json"], capture_output=True, text=True
        ).stdout

    with mariadb_server() as port, pymysql.connect(host=LOOPBACK, port=port, user="root", autocommit=True) as link:
        link.query("SET GLOBAL event_scheduler = ON, GLOBAL time_zone = '+00:00', SESSION time_zone = '+00:00'")
        for statement in shop.split(";\n")[:-1]:
            link.query(statement)
        connector = json.loads((COMPOSE / "connector.json").read_text()) | {
            "name": prefix,
            "connector.class": "io.debezium.connector.mariadb.MariaDbConnector",
            "database.hostname": LOOPBACK,
            "database.port": port,
            "topic.prefix": prefix,
            "schema.history.internal.kafka.bootstrap.servers": brokers,
            "schema.history.internal.kafka.topic": f"{prefix}-history",
        }
        site.start()
        with kafka_connect(brokers, [connector], site.folder):
            until(lambda: '"closed"' in history_of_an_order(), "an order to run its course", 180, 1)
            link.query("DROP EVENT trade.buy")
            link.query("DROP EVENT trade.advance")
            with link.cursor() as cursor:
                cursor.execute("SELECT UNIX_TIMESTAMP()")
                [[closing_time]] = cursor.fetchall()
                until(
                    lambda: site.metric("zipperd_watermark_timestamp_seconds")[0] > closing_time + 1,
                    "the heartbeat to move the watermark",
                    90,
                )
                cursor.execute("SELECT id, status, pay_amount FROM trade.orders")
                orders = sorted(cursor.fetchall())
    site.call("flush")
    query = manual.block_with("orders_latest", "duckdb", manual.DOCS / "getting-started/installing.md")
    with duck.connect("httpfs", "avro", "iceberg") as connection:
        connection.execute(replaced(query, {"127.0.0.1:9000": minio, "127.0.0.1:8181": catalog}))
        assert connection.fetchall() == orders
    assert json.loads(site.call("status", "--json").stdout)["problems"] == []


@pytest.mark.parametrize("manifest", sorted((DEPLOY / "kubernetes").glob("*.yml")), ids=lambda path: path.name)
def test_kubernetes_schemas_accept_the_objects(manifest):
    for each in yaml.safe_load_all(manifest.read_text()):
        kubernetes_validate.validate(each, "1.33", strict=True)


def test_the_pod_fits_the_image():
    [container] = POD["containers"]
    assert container["image"] == output_of(BINARY, "--version").strip().replace(" ", ":")
    assert "\nUSER {runAsUser}:{runAsGroup}\n".format(**POD["securityContext"]) in DOCKERFILE
    assert container["args"][:3] == json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.MULTILINE)[1])


def test_the_pods_command_runs_on_its_volumes_and_passes_its_probes(site, request):
    no_broker = socket.socket()
    request.addfinalizer(no_broker.close)
    no_broker.bind((LOOPBACK, 0))
    closed_port = f"{LOOPBACK}:{no_broker.getsockname()[1]}"
    [container] = POD["containers"]
    mounts = {mount["mountPath"]: f"{site.folder}/{mount['name']}" for mount in container["volumeMounts"]}
    [listen] = (f"0.0.0.0:{port['containerPort']}" for port in container["ports"])
    config = replaced(
        OBJECTS["ConfigMap"]["data"]["zipperd.conf"], {listen: f"{LOOPBACK}:{site.port}", "kafka:9092": closed_port}
    )
    for path, folder in mounts.items():
        config = config.replace(path, folder)
    assert all(path.startswith(str(site.folder)) for path in re.findall(r'dir = "(.*?)"', config))
    site.config.write_text(config)
    site.spawn("run", *container["args"][3:])

    def probe(name):
        return site.get(container[name]["httpGet"]["path"])

    until(lambda: probe("startupProbe"), "the startup probe")
    assert probe("livenessProbe")
    with pytest.raises(OSError, match="503"):
        probe("readinessProbe")
