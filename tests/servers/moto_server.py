"""moto's imitation of S3, on loopback. It keeps its objects in memory, and checks no signature."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from s3_server import S3Server
from server_process import LOOPBACK, free_ports, is_listening, running, scratch_folder


@contextmanager
def moto_server() -> Iterator[S3Server]:
    [port] = free_ports(1)
    with scratch_folder("moto") as folder:
        command = [sys.executable, "-m", "moto.server", "--host", LOOPBACK, "--port", str(port)]
        with running("moto", command, folder / "moto.log", lambda: is_listening(port)):
            yield S3Server(f"http://{LOOPBACK}:{port}")
