"""A throwaway Iceberg REST catalog on loopback: Iceberg's reference server, over its JDBC catalog and SQLite."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from jvm import java, write_properties
from server_process import LOOPBACK, free_ports, is_listening, running, scratch_folder

LAUNCHER = Path(__file__).with_name("LoopbackRestCatalog.java")


@contextmanager
def iceberg_rest_server(properties: Mapping[str, object] | None = None, host: str = LOOPBACK) -> Iterator[str]:
    """Gives the catalog's URI. The server writes metadata files into each table's own location.

    For tables on S3, `properties` needs `s3.endpoint`, `s3.path-style-access`, `s3.access-key-id`,
    `s3.secret-access-key` and `client.region`.
    """
    [port] = free_ports(1)
    with scratch_folder("iceberg-rest") as folder:
        defaults: dict[str, object] = {
            "catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
            "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
            "uri": f"jdbc:sqlite:{folder}/catalog.db",
            "jdbc.schema-version": "V1",
            "clients": 1,  # SQLite refuses a second writer
            "warehouse": (folder / "warehouse").as_uri(),
        }
        settings = write_properties(folder / "catalog.properties", defaults | dict(properties or {}))
        command = java("iceberg-rest", str(LAUNCHER), host, str(port), settings)
        with running("The REST catalog", command, folder / "catalog.log", lambda: is_listening(port, host)):
            yield f"http://{host}:{port}"
