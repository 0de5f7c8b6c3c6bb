"""A proxy on loopback for one Thrift server, which records the calls and injects faults."""

import select
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from server_process import LOOPBACK

CHUNK = 1 << 20


class ThriftProxy(socketserver.ThreadingTCPServer):
    """Each hook gets a method's name. If it returns true, the proxy closes the connection at that point."""

    daemon_threads = True

    def __init__(self, target_port: int) -> None:
        super().__init__((LOOPBACK, 0), _Relay)
        self.target_port = target_port
        self.port: int = self.server_address[1]
        self.calls: list[str] = []
        self.before_call: Callable[[str], object] = lambda method: False
        self.before_reply: Callable[[str], object] = lambda method: False
        # The replies of these methods, which must be short and have a MetaException as field 2, become that exception.
        self.failing: set[str] = set()


def _with_meta_exception(reply: bytes) -> bytes:
    header, message = reply[: 12 + int.from_bytes(reply[4:8])], b"a listener failed"
    return header + b"\x0c\0\2\x0b\0\1" + len(message).to_bytes(4) + message + b"\0\0"


class _Relay(socketserver.BaseRequestHandler):
    server: ThriftProxy

    def handle(self) -> None:
        """A client sends its next call only after a reply, so a change of direction starts a message."""
        proxy, client = self.server, self.request
        with suppress(ConnectionError), socket.create_connection((LOOPBACK, proxy.target_port)) as server:
            last_sender, method = server, ""
            while True:
                sender = select.select([client, server], [], [])[0][0]
                data = sender.recv(CHUNK)
                if not data:
                    return
                if sender is not last_sender and sender is client:
                    method = data[8 : 8 + int.from_bytes(data[4:8])].decode()
                    proxy.calls.append(method)
                if sender is not last_sender and (proxy.before_call if sender is client else proxy.before_reply)(
                    method
                ):
                    return
                if sender is server and method in proxy.failing:
                    data = _with_meta_exception(data)
                last_sender = sender
                (server if sender is client else client).sendall(data)


@contextmanager
def thrift_proxy(target_port: int) -> Iterator[ThriftProxy]:
    with ThriftProxy(target_port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
