"""A throwaway one-node Trino on loopback, whose Hive and Iceberg connectors read local files."""

import json
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jvm import SMALL_JVM, write_properties
from server_process import LOOPBACK, ServerError, dependency, free_ports, running, scratch_folder


class Trino:
    """One session in hive.default, over Trino's HTTP protocol."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.settings: list[str] = []
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(self, statement: str) -> list[dict[str, Any]]:
        reply = self._call(f"http://{LOOPBACK}:{self.port}/v1/statement", statement.encode())
        rows = reply.get("data", [])
        while "nextUri" in reply:
            reply = self._call(reply["nextUri"], None)
            rows += reply.get("data", [])
        if "error" in reply:
            raise ServerError(f"Trino refused {statement}: {reply['error']['message']}")
        names = [column["name"] for column in reply.get("columns", [])]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def _call(self, url: str, body: bytes | None) -> Any:
        headers = {
            "X-Trino-User": "test",
            "X-Trino-Catalog": "hive",
            "X-Trino-Schema": "default",
            "X-Trino-Session": ",".join(self.settings),
            # Without this, times are cut to milliseconds on the way here.
            "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
        }
        with self.opener.open(urllib.request.Request(url, body, headers), timeout=60) as reply:
            self.settings += reply.headers.get_all("X-Trino-Set-Session", [])
            return json.load(reply)


def _configure(folder: Path, home: Path, port: int) -> Path:
    # Each plugin takes time and memory to load, so give it only these.
    (folder / "plugin").mkdir()
    for plugin in "hive", "iceberg":
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    (folder / "etc/catalog").mkdir(parents=True)
    write_properties(
        folder / "etc/catalog/hive.properties",
        {
            "connector.name": "hive",
            "hive.metastore": "file",
            "hive.metastore.catalog.dir": (folder / "metastore").as_uri(),
            "hive.security": "allow-all",
        },
    )
    write_properties(
        folder / "etc/catalog/iceberg.properties",
        {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "iceberg.register-table-procedure.enabled": "true",
            "hive.metastore.catalog.dir": (folder / "iceberg-metastore").as_uri(),
        },
    )
    return write_properties(
        folder / "etc/config.properties",
        {
            "node.environment": "test",
            "node.bind-ip": LOOPBACK,
            "node.internal-address": LOOPBACK,
            "http-server.http.port": port,
            "discovery.uri": f"http://{LOOPBACK}:{port}",
        },
    )


def _can_scan(client: Trino) -> bool:
    """For some seconds after it starts, the node has not yet discovered that it has the catalog."""
    try:
        client.query("CREATE SCHEMA IF NOT EXISTS default")
        client.query("CREATE TABLE IF NOT EXISTS probe AS SELECT 1 AS n")
        return client.query("SELECT n FROM probe") == [{"n": 1}]
    except ServerError as refusal:
        if "nodes available" not in str(refusal):
            raise
        return False


@contextmanager
def trino_server(catalogs: Mapping[str, Mapping[str, object]] | None = None) -> Iterator[Trino]:
    """`catalogs` has the settings of further catalogs, by name."""
    home = dependency("trino/opt/trino-server")
    [port] = free_ports(1)
    with scratch_folder("trino") as folder:
        config = _configure(folder, home, port)
        for name, settings in (catalogs or {}).items():
            write_properties(folder / f"etc/catalog/{name}.properties", settings)
        command: list[str | Path] = ["java", "-Xmx768m", *SMALL_JVM, f"-Dconfig={config}"]
        command += ["-cp", home / "lib/*", "io.trino.server.TrinoServer"]
        log = folder / "trino.log"
        client = Trino(port)
        with running("Trino", command, log, lambda: b"SERVER STARTED" in log.read_bytes() and _can_scan(client)):
            yield client
