"""What `check` says about servers that are not a working Hive Metastore. tests/e2e has the real one."""

import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from server_process import LOOPBACK, free_ports


def sized(text):
    return len(text).to_bytes(4) + text


def reply(call, result):
    """Answers with the name and the sequence number of the call."""
    return b"\x80\1\0\2" + call[4 : 12 + int.from_bytes(call[4:8])] + result + b"\0"


@pytest.fixture
def server():
    """Starts a server that answers each call with a function of it, and returns its URI."""

    def serve(listener, answer):
        with suppress(OSError), listener.accept()[0] as connection:
            while (call := connection.recv(65536)) and (data := answer(call)):
                connection.sendall(data)

    with ExitStack() as stack:

        def start(answer):
            listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
            threading.Thread(target=serve, args=(listener, answer), daemon=True).start()
            return f"thrift://{LOOPBACK}:{listener.getsockname()[1]}"

        yield start


def check(site, uri, code):
    site.table(top=f'catalog = {{ type = "hive"; uri = "{uri}"; namespace = "dw"; }};')
    done = site.call("check", code=code)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"\4" + sized(b"Invalid status -128"), "it requires SASL (Kerberos), which zipperd does not support"),
        (b"\x15\3\3\0\2\2\x50", "it requires TLS"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "it speaks HTTP"),
        (b"SSH-2.0-OpenSSH\r\n", "its reply is not valid: it is not in Thrift's binary protocol"),
        (b"", "it closed the connection"),
    ],
)
def test_another_protocol_is_named(site, server, answer, message):
    uri = server(lambda call: answer)
    assert f"Hive Metastore at {uri.removeprefix('thrift://')}: {message}" in check(site, uri, 1)


def test_an_exception_is_shown_without_its_stack_trace(site, server):
    exception = b"\x0c\0\2" + b"\x0b\0\1" + sized(b"Permission denied\n\tat org.apache.Thing") + b"\0"
    said = check(site, server(lambda call: reply(call, exception)), 1)
    assert "Hive Metastore answered get_database with MetaException: Permission denied" in said
    assert "org.apache" not in said


def test_the_next_server_is_tried(site, server):
    [closed] = free_ports(1)
    working = server(lambda call: reply(call, b"\x0c\0\0\0"))
    check(site, f"thrift://{LOOPBACK}:{closed}, {server(lambda call: b'')},{working}", 0)
