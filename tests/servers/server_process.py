"""Runs a server as a child process that cannot outlive this one."""

import os
import pwd
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

LOOPBACK = "127.0.0.1"
DEPS = Path(__file__).resolve().parents[2] / ".deps"
START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 20

Command = Sequence[str | Path]


class ServerError(Exception):
    """A server is missing, or did not come up."""


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that nothing listens on."""
    probes = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def is_listening(port: int, host: str = LOOPBACK) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def dependency(relative_path: str) -> Path:
    """Something that ./dev puts into .deps."""
    path = DEPS / relative_path
    if not path.exists():
        raise ServerError(f"{path} is missing: run the tests through ./dev, which installs it")
    return path


@contextmanager
def scratch_folder(server: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=f"zipperd-{server}-") as folder:
        yield Path(folder)


def unprivileged(folder: Path) -> list[str]:
    """Databases must not run as root. For root, gives the folder to `nobody` and returns a prefix to run as them."""
    if os.geteuid() != 0:
        return []
    user = pwd.getpwnam("nobody")
    os.chown(folder, user.pw_uid, user.pw_gid)
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", "--pdeathsig=keep"]


def prepare(command: Command) -> None:
    """Runs a set-up step, and shows its output only if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd="/")
    if done.returncode != 0:
        raise ServerError(f"{' '.join(map(str, command))} exited {done.returncode}:\n{done.stdout}")


@contextmanager
def running(name: str, command: Command, log: Path, is_ready: Callable[[], bool]) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a server, waits until it is ready, and stops it afterwards."""
    with log.open("ab") as output:
        # A session of its own keeps Ctrl-C from stopping a server before its clients.
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not is_ready():
            if process.poll() is not None:
                raise ServerError(f"{name} exited {process.returncode}:\n{_tail(log)}")
            if time.monotonic() > deadline:
                raise ServerError(f"{name} is not ready after {START_TIMEOUT_S} s:\n{_tail(log)}")
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-40:])
