"""A stand-in for a schema registry, with the calls of Confluent's interface that a serializer and zipperd make.

It also has the calls of Apicurio's own interface that zipperd makes.
"""

import base64
import json
import ssl
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

from server_process import LOOPBACK

Answer = tuple[int, Any]
APICURIO_API = "/apis/registry/v2"


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), RegistryCall)
        self.address = f"{LOOPBACK}:{self.server_port}"
        self.credentials = "zipperd:open-sesame"
        self.prefix = ""  # of every path
        self.schemas: list[dict[str, Any]] = []  # by id, from 1
        self.subjects: dict[str, dict[str, Any]] = {}  # each has only version 1
        # Apicurio's schemas and their lists of references, by path
        self.artifacts: dict[str, Any] = {}
        self.fetches = 0
        self.fault: Answer | None = None  # to answer every fetch with

    def register(self, entry: dict[str, Any]) -> int:
        self.schemas.append(entry)
        return len(self.schemas)

    def guid_of(self, number: int) -> uuid.UUID:
        return uuid.uuid5(uuid.NAMESPACE_OID, str(number))

    def look_up_artifact(self, path: str) -> Answer:
        if path in self.artifacts:
            return 200, self.artifacts[path]
        name = "NotFoundException" if path.endswith("/references") else "ArtifactNotFoundException"
        return 404, {"error_code": 404, "name": name}

    def look_up(self, path: str) -> Answer:
        if path.startswith(APICURIO_API):
            return self.look_up_artifact(path.removeprefix(APICURIO_API))
        if not path.startswith(self.prefix):
            return 404, "no such page"
        match path.removeprefix(self.prefix).split("/")[1:]:
            case ["schemas", "ids", number] if 1 <= int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case ["schemas", "ids", number] if int(number) < 2**31:
                return 404, {"error_code": 40403, "message": f"Schema {number} not found"}
            case ["schemas", "guids", guid]:
                by_guid = {str(self.guid_of(n)): entry for n, entry in enumerate(self.schemas, 1)}
                return (200, by_guid[guid]) if guid in by_guid else (404, {"error_code": 40403})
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
        number = self.server.register({"schema": sent["schema"]})
        self.answer(200, {"id": number, "guid": str(self.server.guid_of(number))})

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
