"""A stand-in for the sources of a role: STS, a container agent, and the instance metadata service."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from server_process import LOOPBACK

ROLES = "/latest/meta-data/iam/security-credentials/"
INSTANCE_TOKEN, AGENT_TOKEN, SECRET = "instance-token", "agent-token", "secret-of-the-role"


class Roles(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), RoleCall)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.lifetime_s = 3600
        self.is_down = False
        self.issued: list[str] = []  # the key ids, each of which is its source and a number
        self.sts_calls: list[dict[str, str]] = []  # the parameters of each, and its Authorization

    def issue(self, source: str) -> dict[str, str]:
        self.issued.append(f"{source}-{len(self.issued) + 1}")
        expires = datetime.now(UTC) + timedelta(seconds=self.lifetime_s)
        return {
            "AccessKeyId": self.issued[-1],
            "SecretAccessKey": SECRET,
            "Token": f"token-of-{self.issued[-1]}",
            "Expiration": expires.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }


class RoleCall(BaseHTTPRequestHandler):
    server: Roles

    def answer(self, status: int, text: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_PUT(self) -> None:
        is_valid = self.path == "/latest/api/token" and "X-aws-ec2-metadata-token-ttl-seconds" in self.headers
        self.answer(*((200, INSTANCE_TOKEN) if is_valid else (400, "")))

    def do_GET(self) -> None:
        has_token = self.headers["X-aws-ec2-metadata-token"] == INSTANCE_TOKEN
        if self.server.is_down:
            self.answer(404)
        elif self.path == "/agent" and self.headers["Authorization"] == AGENT_TOKEN:
            self.answer(200, json.dumps(self.server.issue("container")))
        elif self.path == ROLES and has_token:
            self.answer(200, "etl")
        elif self.path == f"{ROLES}etl" and has_token:
            self.answer(200, json.dumps(self.server.issue("instance")))
        else:
            self.answer(401)

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.sts_calls.append(form | {"Authorization": self.headers.get("Authorization", "")})
        if self.server.is_down:
            error = f"<Code>InvalidIdentityToken</Code><Message>{form.get('WebIdentityToken')}</Message>"
            self.answer(400, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>")
            return
        action = form["Action"]
        issued = self.server.issue(action)
        issued["SessionToken"] = issued.pop("Token")
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in issued.items())
        result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
        self.answer(200, f"<{action}Response>{result}</{action}Response>")

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def aws_roles() -> Iterator[Roles]:
    with Roles() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
