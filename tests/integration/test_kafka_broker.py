"""On a broker of their own: TLS, SASL, ACLs, a damaged log and a restart. It is a Kafka 3, since Debian 12's librdkafka
cannot log in to Kafka 4 with SCRAM."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from certificates import new_identity
from harness import BINARY, Site, Topic, debezium, row, table_text, until
from kafka_broker import SCRAM_PASSWORD, SCRAM_USER, running_broker
from problem_list import messages


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    return new_identity(tmp_path_factory.mktemp("identity"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return new_identity(tmp_path_factory.mktemp("stranger"))


@pytest.fixture(scope="module")
def broker(identity):
    with running_broker(identity=identity, pom="kafka-3") as running:
        yield running


@pytest.fixture
def topic(broker):
    made = Topic(2, at=broker.address)
    made.insert(range(4))
    return made


def tls(authority, client) -> list[str]:
    own = [f"ssl.certificate.location={client.certificate}", f"ssl.key.location={client.key}"]
    return ["security.protocol=SSL", f"ssl.ca.location={authority.certificate}", *own]


def scram(authority, password: str) -> list[str]:
    login = ["sasl.mechanism=SCRAM-SHA-256", f"sasl.username={SCRAM_USER}", f"sasl.password={password}"]
    return ["security.protocol=SASL_SSL", f"ssl.ca.location={authority.certificate}", *login]


def configure(site: Site, topic: Topic, address: str, properties: list[str]) -> None:
    site.tables(table_text(topic), at=address, kafka=f"properties = {json.dumps(properties)};")


def readiness(site: Site) -> str:
    try:
        return site.get("/readyz")
    except HTTPError as refusal:
        return refusal.read().decode()


def all_that_is_shown(site: Site) -> str:
    """By a running service."""
    pages = [site.get(path) for path in ("/", "/status.json", "/metrics")]
    reports = [site.call("status", *form) for form in ([], ["--json"])]
    logs = [path.read_text() for path in site.folder.glob("*.log")]
    return "".join([*pages, readiness(site), *(said.stdout + said.stderr for said in reports), *logs])


def test_tls_with_a_client_certificate(site, topic, broker, identity):
    configure(site, topic, broker.tls_address, tls(identity, identity))
    site.call("backfill")
    topic.insert([4])
    site.start()
    site.wait_for_ids(range(5))
    assert "warning" not in site.log()


def test_scram_shows_no_password_even_when_debugging(site, topic, broker, identity, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", SCRAM_PASSWORD)
    configure(site, topic, broker.scram_address, [*scram(identity, "${KAFKA_PASSWORD}"), "debug=all"])
    site.spawn("run", "--log-level", "debug")
    site.wait_for_ids(range(4))
    until(lambda: topic.committed(site.group) == {0: 2, 1: 2}, "the group's offsets")
    checked = site.call("check", "--log-level", "debug")
    shown = all_that_is_shown(site) + checked.stdout + checked.stderr
    assert "sasl.password" in shown and SCRAM_PASSWORD not in shown


def test_init_logs_in_and_drafts_a_config_without_the_password(site, topic, broker, identity, monkeypatch):
    def init(password):
        properties = site.file("\n".join(["# The login", *scram(identity, password), "debug = all", ""]), ".txt")
        options = ["--brokers", broker.scram_address, "--topic", topic.name, "--properties", properties]
        done = subprocess.run([BINARY, "init", *options, "--log-level", "debug"], capture_output=True, text=True)
        assert password not in done.stdout + done.stderr
        return done

    assert "cannot log in" in init("swordfish-1932").stderr
    drafted = init(SCRAM_PASSWORD)
    assert drafted.returncode == 0, drafted.stderr[-600:]
    site.config.write_text(drafted.stdout + 'tables = ({ name = "shop_t"; key = ["id"]; });')
    assert "KAFKA_SASL_PASSWORD" in site.call("backfill", code=2).stderr
    monkeypatch.setenv("KAFKA_SASL_PASSWORD", SCRAM_PASSWORD)
    site.call("backfill")
    assert site.ids("shop_t") == [0, 1, 2, 3]


def test_each_wrong_credential_gives_one_clear_message(tmp_path, topic, broker, identity, stranger):
    wrong = "swordfish-1932"
    cases = {
        "password": (broker.scram_address, scram(identity, wrong), "cannot log in.*sasl.password"),
        "authority": (broker.scram_address, scram(stranger, wrong), "TLS.*certificate verify failed"),
        "client": (broker.tls_address, tls(identity, stranger), "TLS.*ssl.certificate.location"),
        "plaintext": (broker.tls_address, [], "security.protocol"),
    }

    def try_case(name):
        address, properties, clue = cases[name]
        (tmp_path / name).mkdir()
        site = Site(tmp_path / name)
        configure(site, topic, address, properties)
        try:
            site.start()
            checked = site.call("check", code=1)
            [said] = checked.stderr.splitlines()
            assert address in said and re.search(clue, said), said

            until(lambda: "warning" in site.log(), "the service to complain")
            # It repeats itself once in each minute of the clock.
            warnings = [line for line in site.log().splitlines() if "warning" in line]
            assert len(warnings) <= 2 and all(re.search(clue, line) for line in warnings), warnings
            until(lambda: re.search(clue, readiness(site)), "/readyz to name the cause")
            assert site.metric("zipperd_kafka_up") == [0]
            assert wrong not in all_that_is_shown(site) + checked.stdout + said
        finally:
            site.stop_all()

    # Side by side, since each waits out a timeout.
    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(try_case, cases))


@contextmanager
def only_allowed(topic, operation, kind, name):
    """Kafka refuses all else on the resources whose names start so."""
    rule = kind, name, ResourcePatternType.PREFIXED, "User:*", "*", operation, AclPermissionType.ALLOW
    [made] = topic.admin.create_acls([AclBinding(*rule)]).values()
    made.result(30)
    until(lambda: topic.admin.describe_acls(AclBindingFilter(*rule)).result(30), "the ACL to apply")
    try:
        yield
    finally:
        [deleted] = topic.admin.delete_acls([AclBindingFilter(*rule)]).values()
        deleted.result(30)


def test_one_machine_reads_on_without_the_groups_acl(site, topic, broker):
    site.tables(table_text(f"^{topic.name}"), at=broker.address)
    with only_allowed(topic, AclOperation.DELETE, ResourceType.GROUP, site.group):
        site.serve()
        until(lambda: f'cannot commit offsets to the group "{site.group}"' in site.log(), "a warning")
        Topic(1, f"{topic.name}-more", at=broker.address).insert([4])
        site.wait_for_ids(range(5))
    until(lambda: topic.committed(site.group) == {0: 2, 1: 2}, "the offsets to reach the group")


@pytest.mark.parametrize(
    ("operation", "code"), [(AclOperation.ALTER_CONFIGS, "topic_missing"), (AclOperation.DESCRIBE, "intake_stalled")]
)
def test_a_topic_without_its_acl_is_a_problem(site, topic, broker, operation, code):
    site.tables(table_text(topic), at=broker.address)
    with only_allowed(topic, operation, ResourceType.TOPIC, topic.name):
        site.start()
        until(lambda: site.metric("zipperd_problems", code=code, table="t") == [1], f"{code} to be listed")
    site.wait_for_ids(range(4))
    until(lambda: not messages(site, code), f"{code} to end")


@pytest.mark.parametrize("group", ["of the tables", "of the shards"])
def test_a_cluster_without_a_groups_acl_is_stalled(site, topic, broker, cluster, group):
    site.tables(table_text(topic), at=broker.address)
    cluster.configure(shards=2)
    node = cluster.nodes[0]
    # Every node has not joined its group at first, so that message says nothing about the group of the tables.
    name, sign = (site.group, site.group) if group == "of the tables" else ("zipperd-shards-", "not joined its group")
    with only_allowed(topic, AclOperation.DELETE, ResourceType.GROUP, name):
        node.start()
        until(lambda: "authorization failed" in node.log().lower(), "the log to name the cause")
        until(lambda: node.metric("zipperd_kafka_up") == [1], "the node to reach Kafka")
        until(lambda: any(sign in text for _, text in messages(node, "intake_stalled")), "the group to be named")
        assert node.metric("zipperd_problems", code="intake_stalled")
        with pytest.raises(HTTPError, match="503"):
            node.get("/readyz")
    site.wait_for_ids(range(4))
    until(lambda: not messages(node, "intake_stalled"), "the stall to end")


def test_a_corrupt_batch_is_named_and_never_applied(site, broker):
    topic = Topic(1, at=broker.address)
    topic.connect({"compression.type": "none"})
    for key, value in enumerate(["first", "second", "third"]):
        topic.send([(0, debezium("c", key, row(value, key)))])
    with open(broker.data / f"{topic.name}-0" / f"{0:020}.log", "r+b") as segment:
        segment.seek(segment.read().index(b"second"))
        segment.write(b"X")

    site.tables(table_text(topic), at=broker.address)
    for command in ("backfill", "run"):
        said = site.call(command, code=1).stderr.splitlines()[-1]
        assert f"{topic.name}[0]@1" in said and "CRC" in said and "kafka.md" in said
        assert site.ids() == [0]

    topic.expire(0, below=2)
    site.tables(table_text(topic), at=broker.address, kafka='on_gap = "continue";')
    site.start()
    site.wait_for_ids([0, 2])


def test_it_outlasts_a_restart_of_the_broker(site, topic, broker):
    configure(site, topic, broker.address, [])
    service = site.serve()
    site.wait_for_ids(range(4))
    broker.stop()
    try:
        until(lambda: site.metric("zipperd_kafka_up") == [0], "zipperd_kafka_up to fall")
        assert broker.address in readiness(site)
    finally:
        broker.start()
    until(lambda: site.metric("zipperd_kafka_up") == [1], "zipperd_kafka_up to rise")

    topic.insert([4])  # and then silence
    site.wait_for_ids(range(5))
    assert site.metric("zipperd_changes_total") == [5]
    site.stop(service)
    warnings = [line for line in site.log().splitlines() if "warning" in line]
    assert warnings and all(f"Kafka at {broker.address}" in line for line in warnings), warnings
