"""A proxy in front of PostgreSQL that makes a connector lag: it delays the log, but not the answers to queries."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Event, Thread

from server_process import LOOPBACK

CHUNK_BYTES = 65536


@contextmanager
def replication_delay(database_port: int, delay_s: float) -> Iterator[int]:
    """Yields the proxy's port. Clients must not use TLS, since the proxy looks for their START_REPLICATION."""

    class Connection(BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((LOOPBACK, database_port)) as database:
                _relay(self.request, database, delay_s)

    with ThreadingTCPServer((LOOPBACK, 0), Connection) as proxy:
        proxy.daemon_threads = True
        Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()


def _relay(client: socket.socket, database: socket.socket, delay_s: float) -> None:
    is_replicating = Event()
    answers: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

    def forward_requests() -> None:
        with suppress(OSError):
            while request := client.recv(CHUNK_BYTES):
                if b"START_REPLICATION" in request:
                    is_replicating.set()
                database.sendall(request)
            database.shutdown(socket.SHUT_WR)

    def receive_answers() -> None:
        with suppress(OSError):
            while answer := database.recv(CHUNK_BYTES):
                answers.put((time.monotonic() + (delay_s if is_replicating.is_set() else 0), answer))
        answers.put((0, b""))

    Thread(target=forward_requests, daemon=True).start()
    Thread(target=receive_answers, daemon=True).start()
    with suppress(OSError):
        for due, answer in iter(answers.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            client.sendall(answer)
