"""A running flink/UpsertJob.java, seen from outside."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from server_process import ServerError

from .. import cpu
from ..places import FLINK_JARS
from ..topic import PATIENCE_S, Topic
from . import FLINK_JVM

# The JVM would otherwise end idle compiler threads, and their CPU time could no longer be read.
KEEP_COMPILERS = "-XX:-UseDynamicNumberOfCompilerThreads"
COMPILER = re.compile(r"C[12] Compiler")
WATCH_S = 0.2

# A new broker gives these until it has created the topic of the groups' offsets.
NO_COORDINATOR_YET = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
)


class UpsertJob:
    def __init__(self, process: subprocess.Popen[bytes], topic: Topic, folder: Path) -> None:
        self.process, self.topic = process, topic
        self.table, self.log = folder / "live" / "table", folder / "flink.log"

    def cpu_s(self) -> float:
        return cpu.of_process(self.process.pid)

    def jit_s(self) -> float:
        return sum(cpu_s for name, cpu_s in cpu.of_threads(self.process.pid).values() if COMPILER.match(name))

    def peak_mib(self) -> float:
        [kib] = re.findall(r"(?m)^VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return int(kib) / 1024

    def offset(self, rehearsing: bool = False) -> int:
        """Of the last checkpoint. The topic has one partition."""
        group = f"{self.topic.name}-{'rehearsal' if rehearsing else 'live'}"
        with closing(Consumer({"bootstrap.servers": self.topic.brokers, "group.id": group})) as consumer:
            try:
                return max(0, consumer.committed([TopicPartition(self.topic.name, 0)], PATIENCE_S)[0].offset)
            except KafkaException as failure:
                if failure.args[0].code() not in NO_COORDINATOR_YET:
                    raise
                return 0

    def wait_for_offset(self, offset: int, rehearsing: bool = False) -> None:
        self._wait(lambda: self.offset(rehearsing) >= offset, f"it had a checkpoint at offset {offset}")

    def wait_until_finished(self) -> None:
        self._wait(lambda: self.process.poll() == 0, "it had finished")

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if self.process.poll() or time.monotonic() > deadline:
                raise ServerError(f"Flink failed or took too long, before {what}:\n{self.log.read_text()[-4000:]}")
            time.sleep(WATCH_S)


@contextmanager
def upserting(classes: Path, topic: Topic, folder: Path, interval_s: int, ends: tuple[int, int]) -> Iterator[UpsertJob]:
    """`ends` are the offsets at which the rehearsal and the job itself finish."""
    folder.mkdir()
    java = ["java", *FLINK_JVM, KEEP_COMPILERS, f"-Djava.io.tmpdir={folder}", "-cp", f"{classes}:{FLINK_JARS}/*"]
    job = ["UpsertJob", topic.brokers, topic.name, *map(str, (folder, interval_s, *ends))]
    with (folder / "flink.log").open("wb") as log:
        process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *java, *job], stdout=log, stderr=log)
    try:
        yield UpsertJob(process, topic, folder)
    finally:
        process.kill()
        process.wait()
