"""A cluster whose nodes are processes of this machine."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .installation import Installation
from .service import Service, started
from .topic import Topic, delete_topic


class Nodes:
    """Each has an installation's default settings. All write to the first one's output."""

    def __init__(self, folder: Path, topic: Topic, count: int, shards: int, flush: str = "") -> None:
        folder.mkdir()
        self.shards, self.brokers, self.out = shards, topic.brokers, folder / "0" / "var" / "out"
        self.members = [Installation(folder / str(number), topic, flush) for number in range(count)]
        self.first, group = self.members[0], f"bench-{uuid.uuid4().hex}"
        for member in self.members:
            text = member.config.read_text().replace('"var/out"', f'"{self.out}"')
            text = text.replace(f'group = "{topic.name}"', f'group = "{group}"')
            text += f'backup = {{ dir = "{folder / "backups"}"; }};\ncluster = {{ shards = {shards}; }};\n'
            member.config.write_text(text)

    @contextmanager
    def running(self) -> Iterator[list[Service]]:
        with ExitStack() as stack:
            services = [stack.enter_context(started(member)) for member in self.members]
            try:
                yield services
            finally:
                for service in services:  # together, so that none takes over from another
                    service.process.terminate()

    def wait_until_shared_out(self, services: list[Service]) -> None:
        def is_even() -> bool:
            counts = [len(shards_of(service)) for service in services]
            return sum(counts) == self.shards and max(counts) - min(counts) <= 1

        services[0].wait(is_even, "the shards were shared out", every_s=0.2)

    def charter(self) -> dict[str, str]:
        [path] = (self.out / "_manifests" / "0").glob("*.json")
        manifest = json.loads(path.read_bytes())
        return {"name": manifest["token"], "topic": manifest["charter"]["topic"]}

    def drop_topic(self) -> None:
        delete_topic(self.brokers, self.charter()["topic"])

    def last_commit(self, shard: int) -> int:
        folder = self.out / "_cluster" / self.charter()["name"] / "shards" / str(shard)
        return max(int(path.stem) for path in folder.glob("*.json"))

    def state_of(self, member: Installation, shard: int) -> Path:
        return member.state / self.charter()["name"] / str(shard)


def shards_of(service: Service) -> set[int]:
    return {int(n) for n in re.findall(r'(?m)^zipperd_shard_owner\{shard="(\d+)".*\} 1$', service.get("/metrics"))}
