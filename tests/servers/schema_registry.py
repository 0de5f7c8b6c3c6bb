"""A stand-in for a schema registry, with the calls of Confluent's interface that a serializer and zipperd make."""

import base64
import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

from server_process import LOOPBACK

Answer = tuple[int, Any]


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), RegistryCall)
        self.address = f"{LOOPBACK}:{self.server_port}"
        self.credentials = "zipperd:open-sesame"
        self.prefix = ""  # of every path
        self.schemas: list[dict[str, Any]] = []  # by id, from 1
        self.subjects: dict[str, dict[str, Any]] = {}  # each has only version 1
        self.fetches = 0
        self.fault: Answer | None = None  # to answer every fetch with

    def register(self, entry: dict[str, Any]) -> int:
        self.schemas.append(entry)
        return len(self.schemas)

    def look_up(self, path: str) -> Answer:
        if not path.startswith(self.prefix):
            return 404, "no such page"
        match path.removeprefix(self.prefix).split("/")[1:]:
            case ["schemas", "ids", number] if 1 <= int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case ["schemas", "ids", number] if int(number) < 2**31:
                return 404, {"error_code": 40403, "message": f"Schema {number} not found"}
            case ["subjects", subject, "versions", "1?deleted=true"] if unquote(subject) in self.subjects:
                return 200, self.subjects[unquote(subject)]
            case ["subjects", *_]:
                return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class RegistryCall(BaseHTTPRequestHandler):
    server: Registry

    def answer(self, status: int, body: Any) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self) -> None:
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(200, {"id": self.server.register({"schema": sent["schema"]})})

    def do_GET(self) -> None:
        registry = self.server
        registry.fetches += 1
        if self.headers["Authorization"] != f"Basic {base64.b64encode(registry.credentials.encode()).decode()}":
            self.answer(401, {"error_code": 401, "message": "Unauthorized"})
        else:
            self.answer(*(registry.fault or registry.look_up(self.path)))

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def schema_registry(tls: ssl.SSLContext | None = None) -> Iterator[Registry]:
    with Registry() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
