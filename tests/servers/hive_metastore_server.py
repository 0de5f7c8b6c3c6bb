"""A throwaway Hive Metastore 2.3 on loopback, from the jars of pyspark, with its database in Derby."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jvm import SMALL_JVM
from server_process import LOOPBACK, dependency, free_ports, is_listening, running, scratch_folder

MAIN = Path(__file__).with_name("LoopbackMetastore.java")


@contextmanager
def hive_metastore() -> Iterator[int]:
    """Yields the port."""
    [jars] = dependency("venv/lib").glob("*/site-packages/pyspark/jars")
    [port] = free_ports(1)
    with scratch_folder("metastore") as folder:
        settings = {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "datanucleus.connectionPoolingType": "HikariCP",  # Locks need a pool, and pyspark lacks the default one.
            "hive.metastore.schema.verification": "false",
            "hive.metastore.warehouse.dir": folder / "warehouse",
        }
        command: list[str | Path] = ["java", "-Xmx512m", *SMALL_JVM, *(f"-D{k}={v}" for k, v in settings.items())]
        command += ["--add-opens=java.base/java.net=ALL-UNNAMED"]  # for Hive's Avro classes
        command += ["-cp", jars / "*", MAIN, LOOPBACK, str(port)]
        with running("Hive Metastore", command, folder / "metastore.log", lambda: is_listening(port)):
            yield port
