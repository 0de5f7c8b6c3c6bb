"""A throwaway Apache Kafka: one KRaft node on loopback.

As a program, it serves until it is interrupted, or runs a command with KAFKA_BROKERS set.
"""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from certificates import Identity
from jvm import java, write_properties
from server_process import LOOPBACK, ServerError, free_ports, is_listening, prepare, running, scratch_folder

CLUSTER_ID = "zipperd-test-cluster-A"
SCRAM_USER, SCRAM_PASSWORD = "zipperd", "open-sesame-4711"


class Broker:
    """It keeps its ports and its data from one start to the next.

    With an identity it also listens for SSL, where a client must show that same certificate, and for SASL_SSL.
    It then enforces ACLs too, on the resources that have any.
    `pom` chooses the version of Kafka, and `overrides` has settings that replace the usual ones.
    """

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        identity: Identity | None = None,
        pom: str = "kafka",
        overrides: Mapping[str, object] | None = None,
    ) -> None:
        controller, self.address, self.tls_address, self.scram_address = (f"{LOOPBACK}:{n}" for n in free_ports(4))
        if port:
            self.address = f"{LOOPBACK}:{port}"
        self._folder, self._pom, self._process = folder, pom, ExitStack()
        self.data = folder / "data"
        settings: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self.data,
            # Tests send messages with old timestamps, which must not expire under them.
            "log.retention.ms": -1,
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
        }
        formatting = ["format", "--cluster-id", CLUSTER_ID]
        if identity:
            settings |= {
                "listeners": f"{settings['listeners']},SSL://{self.tls_address},SASL_SSL://{self.scram_address}",
                "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": identity.key_and_certificate,
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": identity.certificate,
                "ssl.client.auth": "required",
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "allow.everyone.if.no.acl.found": "true",
                "sasl.enabled.mechanisms": "SCRAM-SHA-256",
                "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": (
                    "org.apache.kafka.common.security.scram.ScramLoginModule required;"
                ),
            }
            formatting += ["--add-scram", f"SCRAM-SHA-256=[name={SCRAM_USER},password={SCRAM_PASSWORD}]"]
        self._settings = write_properties(folder / "server.properties", settings | dict(overrides or {}))
        prepare(java(pom, "kafka.tools.StorageTool", *formatting, "--config", self._settings))

    def start(self, wait: bool = True) -> None:
        log = self._folder / "kafka.log"
        log.unlink(missing_ok=True)
        command = java(self._pom, "kafka.Kafka", self._settings)
        self.process = self._process.enter_context(running("Kafka", command, log, lambda: not wait or self.is_ready()))

    def is_ready(self) -> bool:
        return b"Kafka Server started" in (self._folder / "kafka.log").read_bytes()

    def kill(self) -> None:
        self.process.kill()
        self.stop()

    def stop(self) -> None:
        self._process.close()


@contextmanager
def running_broker(port: int = 0, identity: Identity | None = None, pom: str = "kafka") -> Iterator[Broker]:
    """Port 0 picks a free one."""
    if port and is_listening(port):
        raise ServerError(f"{LOOPBACK}:{port} is in use; choose another with --port")
    with scratch_folder("kafka") as folder:
        broker = Broker(folder, port, identity, pom)
        broker.start()
        try:
            yield broker
        finally:
            broker.stop()


@contextmanager
def replicated_brokers(host: str, count: int = 3) -> Iterator[list[Broker]]:
    """One Kafka cluster, which loses nothing and goes on while one broker is down. They may still be starting."""
    ports = free_ports(2 * count)
    with ExitStack() as stack:
        brokers = []
        for number in range(count):
            address = f"{host}:{ports[count + number]}"
            overrides = {
                "node.id": number,
                "listeners": f"PLAINTEXT://{address},CONTROLLER://{LOOPBACK}:{ports[number]}",
                "controller.quorum.voters": ",".join(f"{n}@{LOOPBACK}:{ports[n]}" for n in range(count)),
                "default.replication.factor": count,
                "offsets.topic.replication.factor": count,
                "min.insync.replicas": count - 1,
            }
            broker = Broker(stack.enter_context(scratch_folder("kafka")), overrides=overrides)
            broker.address = address
            stack.callback(broker.kill)
            broker.start(wait=False)
            brokers.append(broker)
        yield brokers


@contextmanager
def kafka_broker(port: int = 0) -> Iterator[str]:
    """Yields the broker's address."""
    with running_broker(port) as broker:
        yield broker.address


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev kafka", description="Runs a throwaway Kafka broker on loopback.")
    parser.add_argument("--port", type=int, default=9092, help="0 picks a free one (default: 9092)")
    parser.add_argument("command", nargs="*", help="after --, a command to run with KAFKA_BROKERS set")
    arguments = parser.parse_args()
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        with kafka_broker(arguments.port) as address:
            print(f"Kafka is ready: KAFKA_BROKERS={address}", file=sys.stderr)
            if arguments.command:
                return run_client(arguments.command, address)
            signal.pause()
    except ServerError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass
    return 130 if arguments.command else 0


def run_client(command: list[str], brokers: str) -> int:
    with subprocess.Popen(command, env=os.environ | {"KAFKA_BROKERS": brokers}) as client:
        # A terminal sends Ctrl-C to the client too. Either way, the broker stays until the client has cleaned up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for stop_signal in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop_signal, lambda *_: client.send_signal(signal.SIGINT))
        return client.wait()


if __name__ == "__main__":
    sys.exit(main())
