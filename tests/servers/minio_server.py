"""A throwaway MinIO on loopback."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from s3_server import KEY_ID, SECRET, S3Server
from server_process import LOOPBACK, dependency, free_ports, is_listening, running, scratch_folder


def is_ready(host: str, port: int) -> bool:
    if not is_listening(port, host):
        return False
    with closing(HTTPConnection(host, port, timeout=60)) as connection:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200


@contextmanager
def minio_server(host: str = LOOPBACK) -> Iterator[S3Server]:
    [port] = free_ports(1)
    with scratch_folder("minio") as folder:
        command = [
            "env",
            f"MINIO_ROOT_USER={KEY_ID}",
            f"MINIO_ROOT_PASSWORD={SECRET}",
            "MINIO_BROWSER=off",
            "MINIO_UPDATE=off",
            str(dependency("minio/bin/minio")),
            "server",
            "--quiet",
            f"--address={host}:{port}",
            f"--certs-dir={folder}/certs",
            f"{folder}/data",
        ]
        with running("MinIO", command, folder / "minio.log", lambda: is_ready(host, port)):
            yield S3Server(f"http://{host}:{port}")
