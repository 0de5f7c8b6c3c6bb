"""An HTTP proxy for one server on loopback, which records each request and fails those that a plan picks.

It passes the Host header on unchanged, so a signed request stays valid.
"""

import enum
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from server_process import LOOPBACK

HOP_HEADERS = {"connection", "content-length", "expect", "keep-alive", "transfer-encoding"}


class Fault(enum.Enum):
    DROP = "closes the connection, and never passes the request on"
    UNAVAILABLE = "answers 503"
    DELAY = "passes the request on after a pause"
    REPEAT = "passes the request on twice, and returns the second reply"
    LOSE_REPLY = "passes the request on, and closes the connection"
    CUT_REPLY = "passes the request on, and returns half of the reply's body"
    HOLD = "closes the connection, and passes the request on at deliver()"
    HANG = "never answers"


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)  # by lower-case name


@dataclass
class Request:
    method: str
    target: str  # the path and the query, as they were sent
    headers: dict[str, str]  # by lower-case name
    body: bytes


@dataclass
class Record:
    method: str
    target: str
    sent: int  # bytes of the request's body
    received: int = 0  # bytes of the reply's body
    fault: Fault | Reply | None = None


# It returns a fault, a reply to give in the server's place, or None. It may also edit the request, or block.
Plan = Callable[[Request], Fault | Reply | None]

PASSING_FAULTS = (Fault.DROP, Fault.UNAVAILABLE, Fault.DELAY, Fault.REPEAT, Fault.LOSE_REPLY, Fault.CUT_REPLY)


def no_faults(_: Request) -> None:
    return None


def at_random(seed: int, share: float, faults: tuple[Fault, ...] = PASSING_FAULTS) -> Plan:
    """Gives about that share of the requests one of the faults."""
    dice = random.Random(seed)
    return lambda _: dice.choice(faults) if dice.random() < share else None


def first(count: int, fault: Fault | Reply, matches: Callable[[Request], bool]) -> Plan:
    """Gives the fault to the first `count` requests that match."""
    left = iter(range(count))
    return lambda request: fault if matches(request) and next(left, None) is not None else None


class Gate:
    """A plan that makes the requests that match wait until it is opened."""

    def __init__(self, matches: Callable[[Request], object]) -> None:
        self._matches, self._has_request, self._is_open = matches, threading.Event(), threading.Event()

    def __call__(self, request: Request) -> None:
        if self._matches(request):
            self._has_request.set()
            self._is_open.wait(120)

    def await_request(self) -> None:
        assert self._has_request.wait(60), "no request has come to the gate"

    def open(self) -> None:
        self._is_open.set()


class FaultyProxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, upstream: str) -> None:
        super().__init__((LOOPBACK, 0), ProxiedCall)
        self.upstream = urlsplit(upstream).netloc
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.plan: Plan = no_faults
        self.records: list[Record] = []
        self.held: list[Request] = []
        self.closing = threading.Event()

    def forward(self, request: Request) -> Reply:
        with closing(HTTPConnection(self.upstream, timeout=120)) as connection:
            headers = {name: value for name, value in request.headers.items() if name not in HOP_HEADERS}
            connection.request(request.method, request.target, request.body or None, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), {name.lower(): value for name, value in reply.getheaders()})

    def deliver(self) -> list[Reply]:
        """Passes on the requests that were held, in order."""
        held, self.held = self.held, []
        return [self.forward(request) for request in held]

    def faults(self) -> list[Fault | Reply]:
        return [record.fault for record in self.records if record.fault is not None]

    def reply_to(self, request: Request, fault: Fault | Reply | None) -> Reply | None:
        match fault:
            case Reply():
                return fault
            case Fault.UNAVAILABLE:
                return Reply(503, b"<Error><Code>SlowDown</Code><Message>Please slow down.</Message></Error>")
            case Fault.DROP:
                return None
            case Fault.HOLD:
                self.held.append(request)
                return None
            case Fault.HANG:
                self.closing.wait()
                return None
            case Fault.DELAY:
                time.sleep(0.2)
            case Fault.REPEAT:
                self.forward(request)
        reply = self.forward(request)
        return None if fault is Fault.LOSE_REPLY else reply


class ProxiedCall(BaseHTTPRequestHandler):
    server: FaultyProxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        try:
            super().handle()
        except (OSError, HTTPException):  # a test has killed the client, or stopped the server
            self.close_connection = True

    def pass_on(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.rfile.read(length))
        if len(request.body) < length:
            raise ConnectionResetError
        record = Record(request.method, request.target, length)
        self.server.records.append(record)
        record.fault = self.server.plan(request)
        reply = self.server.reply_to(request, record.fault)
        self.close_connection |= reply is None or record.fault is Fault.CUT_REPLY
        if reply is None:
            return
        record.received = len(reply.body)
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            if name not in HOP_HEADERS:
                self.send_header(name, value)
        size = reply.headers.get("content-length", "0") if request.method == "HEAD" else str(len(reply.body))
        self.send_header("Content-Length", size)
        self.end_headers()
        if request.method != "HEAD":
            self.wfile.write(reply.body[: len(reply.body) // 2] if record.fault is Fault.CUT_REPLY else reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = pass_on

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def faulty_proxy(upstream: str) -> Iterator[FaultyProxy]:
    """`upstream` is the server's URL, such as http://127.0.0.1:9000."""
    with FaultyProxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()
