"""A cluster whose nodes are processes of this machine."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .bucket import Bucket
from .installation import Installation
from .service import Service, started
from .topic import Topic, delete_topic
from .truth import Digest


class Nodes:
    """Each has an installation's default settings. All write to the bucket, or else to the first one's output."""

    def __init__(self, folder: Path, topic: Topic, count: int, shards: int, bucket: Bucket | None = None) -> None:
        folder.mkdir()
        self.shards, self.brokers, self.bucket = shards, topic.brokers, bucket
        self.members = [Installation(folder / str(number), topic) for number in range(count)]
        self.first, self.out, group = self.members[0], folder / "0" / "var" / "out", f"bench-{uuid.uuid4().hex}"
        backups = f"{bucket.url if bucket else folder}/backups"
        for member in self.members:
            if bucket:
                bucket.take_output_of(member)
            text = member.config.read_text().replace('"var/out"', f'"{self.out}"')
            text = text.replace(f'group = "{topic.name}"', f'group = "{group}"')
            member.config.write_text(f'{text}backup = {{ dir = "{backups}"; }};\ncluster = {{ shards = {shards}; }};\n')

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

    def newest_manifest(self, folder: str) -> dict[str, Any]:
        if self.bucket is None:
            return dict(json.loads(max((self.out / folder).glob("0*.json")).read_bytes()))
        keys = self.bucket.store.sizes(self.bucket.name, f"out/{folder}/0")
        return dict(json.loads(self.bucket.store.get(self.bucket.name, max(k for k in keys if k.endswith(".json")))))

    def charter(self) -> dict[str, str]:
        manifest = self.newest_manifest("_manifests/0")
        return {"name": manifest["token"], "topic": manifest["charter"]["topic"]}

    def drop_topics(self) -> None:
        for ending in "", "-control":
            delete_topic(self.brokers, self.charter()["topic"] + ending)

    def publishing_epoch(self, shard: int) -> int:
        """The epoch of the shard's newest commit, or 0 if that commit is only a claim."""
        manifest = self.newest_manifest(f"_cluster/{self.charter()['name']}/shards/{shard}")
        return int(manifest["epoch"]) if manifest["commit"] > manifest["epoch"] else 0

    def check(self, truth: Digest) -> None:
        if self.bucket:
            self.bucket.move_to_disk(self.first)
        self.first.check(truth)

    def state_of(self, member: Installation, shard: int) -> Path:
        return member.state / self.charter()["name"] / str(shard)


def shards_of(service: Service) -> set[int]:
    return {int(n) for n in re.findall(r'(?m)^zipperd_shard_owner\{shard="(\d+)".*\} 1$', service.get("/metrics"))}
