"""Several nodes as processes of one machine, and a shop that keeps them busy."""

from __future__ import annotations

import json
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import shop
from harness import SEED, Row, Site, Topic, assert_same, canonical, until
from s3_site import S3Site

SESSION_S = 3


class Node(Site):
    """It has its own folder, config, state and port. The output is the cluster's."""

    def __init__(self, folder: Path, out: Path) -> None:
        folder.mkdir()
        super().__init__(folder)
        self.out = out

    @property
    def process(self) -> subprocess.Popen[bytes]:
        return self.processes[-1]

    @property
    def state(self) -> Path:
        return self.folder / "var" / "state"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def leave(self) -> None:
        self.stop(self.process)

    def shards(self) -> set[int]:
        """Those that it has open."""
        return {int(n) for n in re.findall(r'zipperd_shard_owner\{shard="(\d+)".*\} 1\n', self.get("/metrics"))}


class Cluster:
    """Nodes that write to the site's output. The site's config is the model for theirs."""

    def __init__(self, site: Site, size: int = 3) -> None:
        self.site, self.shards = site, 0
        self.backups = site.folder / "backups"
        self.nodes = [Node(site.folder / f"node{n}", site.out) for n in range(size)]

    def places(self, backup_s: int) -> str:
        return f'output_dir = "{self.site.out}";\nbackup = {{ dir = "{self.backups}"; interval_s = {backup_s}; }};\n'

    def configure(self, shards: int, backup_s: int = 2, session_s: int = SESSION_S, only: Node | None = None) -> None:
        """Gives each node the site's config, with this many shards. With 0, they are single machines."""
        self.shards = shards
        text = re.sub(r"(?m)^(output_dir|http) = .*$", "", self.site.config.read_text())
        # No callback of a rebalance may wait, so the shortest poll interval that Kafka allows must do.
        properties = [f"{name}={session_s * 1000}" for name in ("session.timeout.ms", "max.poll.interval.ms")]
        text = text.replace("kafka = {", f"kafka = {{ properties = {json.dumps(properties)};") + self.places(backup_s)
        text += f"cluster = {{ shards = {shards}; }};\n" if shards else ""
        for node in [only] if only else self.nodes:
            node.name = self.site.name
            draft = node.file(f'{text}http = {{ listen = "127.0.0.1:{node.port}"; }};\n', ".conf")
            draft.replace(node.config)  # a running node may read it at any time

    def start(self, *nodes: Node) -> None:
        """These, or else all. It returns once the shards are shared out."""
        for node in nodes or self.nodes:
            node.start()
        self.settle()

    def running(self) -> list[Node]:
        return [node for node in self.nodes if node.processes and node.process.poll() is None]

    def settle(self, *nodes: Node) -> None:
        """Waits until these nodes, or else all that run, share the shards evenly."""
        among = list(nodes) or self.running()

        def is_even() -> bool:
            for node in among:
                assert node.process.poll() is None, f"a node exited {node.process.returncode}: {node.log()[-900:]}"
            owned = [node.shards() for node in among]
            sizes = [len(shards) for shards in owned]
            return sorted(s for shards in owned for s in shards) == list(range(self.shards)) and (
                max(sizes) - min(sizes) <= 1
            )

        until(is_even, "the shards to be shared out", within_s=90)

    def leave(self) -> None:
        for node in self.running():
            node.process.terminate()
        for node in self.nodes:
            assert not node.processes or node.process.wait(60) in (0, -signal.SIGKILL), node.log()[-900:]

    def stop_all(self) -> None:
        for node in self.nodes:
            node.stop_all()

    def charter(self) -> Row:
        found: Row = json.loads(max((self.site.out / "_manifests" / "0").glob("*.json")).read_bytes())
        return found

    @property
    def topic(self) -> str:
        return str(self.charter()["charter"]["topic"])

    def folder(self, shard: int) -> Path:
        return self.site.out / "_cluster" / str(self.charter()["token"]) / "shards" / str(shard)

    def last_commit(self, shard: int) -> int:
        return max((int(path.stem) for path in self.folder(shard).glob("*.json")), default=0)

    def last_commits(self) -> list[int]:
        return [self.last_commit(shard) for shard in range(self.shards)]

    def wait_for_commits(self, shards: Iterable[int], count: int = 1) -> None:
        goals = {shard: self.last_commit(shard) + count for shard in shards}
        until(lambda: all(self.last_commit(shard) >= goal for shard, goal in goals.items()), "the shards to commit")

    def uncommitted(self, shard: int) -> list[Path]:
        """The files of a flush that is under way."""
        return list((self.site.out / self.site.name / "_store").rglob(f"s{shard}-{self.last_commit(shard) + 1}-*"))

    def freeze_in_a_flush(self, node: Node) -> list[Path]:
        """Leaves the node stopped with files written and not committed, and returns those."""
        shards, found = node.shards(), list[Path]()

        def is_caught() -> bool:
            if not any(map(self.uncommitted, shards)):
                return False
            node.process.send_signal(signal.SIGSTOP)
            tasks = Path(f"/proc/{node.process.pid}/task")
            until(lambda: all(") T " in stat.read_text() for stat in tasks.glob("*/stat")), "the node to freeze")
            found.extend(path for shard in shards for path in self.uncommitted(shard))
            if not found:
                node.process.send_signal(signal.SIGCONT)
            return bool(found)

        until(is_caught, "a flush to be under way", within_s=90, every_s=0.001)
        return found

    def status(self, node: Node | None = None) -> Row:
        found: Row = json.loads((node or self.nodes[0]).call("status", "--json").stdout)
        return found

    def assert_rows_become(self, rows: list[Row]) -> None:
        wanted = canonical(rows)
        try:
            until(lambda: canonical(self.site.rows()) == wanted, "the rows to be right", within_s=90, every_s=0.3)
        except AssertionError:
            assert_same(self.site.rows(), rows)
            raise


class S3Cluster(Cluster):
    """Its nodes share nothing but Kafka and a bucket."""

    site: S3Site

    def places(self, backup_s: int) -> str:
        return (
            f'output_dir = "{self.site.url}";\ns3 = {{ endpoint = "{self.site.proxy.url}"; }};\n'
            f'backup = {{ dir = "s3://{self.site.bucket}/backups"; interval_s = {backup_s}; }};\n'
        )

    def charter(self) -> Row:
        found: Row = json.loads(self.site.read(self.site.keys("_manifests/0/0")[-1]))
        return found

    def manifests(self, shard: int) -> list[str]:
        keys = self.site.keys(f"_cluster/{self.charter()['token']}/shards/{shard}/")
        return [key for key in keys if re.search(r"/\d+\.json$", key)]

    def last_commit(self, shard: int) -> int:
        return max((int(Path(key).stem) for key in self.manifests(shard)), default=0)


class Trade:
    """Sends the shop's binlog: a trickle while it is open, and the rest when it is closed.

    `partition_of` is given the change. The default spreads one order's changes over all partitions.
    """

    def __init__(
        self,
        topic: Topic,
        orders: int = 1500,
        form: str = "debezium",
        partition_of: Callable[[shop.Change], int] = lambda change: change.number,
    ) -> None:
        self.topic, self.truth, self.sent = topic, shop.Truth(), 0
        changes = shop.binlog(orders, days=3, seed=SEED, truth=self.truth)
        self._messages = [(partition_of(change), shop.FORMATS[form](change)) for change in changes]
        self._closing = threading.Event()

    def _trickle(self) -> None:
        while not self._closing.wait(0.05):
            self.send(2)

    def send(self, count: int) -> None:
        self.topic.send(self._messages[self.sent : self.sent + count])
        self.sent = min(self.sent + count, len(self._messages))

    def __enter__(self) -> Trade:
        self._closing.clear()
        self._thread = threading.Thread(target=self._trickle, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._closing.set()
        self._thread.join()

    def close(self) -> list[Row]:
        """Sends the rest, and returns the rows that are then true."""
        self.send(len(self._messages))
        return self.truth.zipper
