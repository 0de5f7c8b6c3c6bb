"""A running `zipperd run`, seen from outside."""

import re
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from server_process import ServerError

from . import cpu
from .installation import Installation

PATIENCE_S = 300
QUIET_S, QUIET_CPU_S = 1, 0.05
WATCH_S = 0.05  # asking for the metrics more often would show in the CPU
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Service:
    def __init__(self, installation: Installation, process: subprocess.Popen[bytes], log: Path) -> None:
        self.address, self.process, self.log = installation.address, process, log

    def get(self, path: str) -> str:
        with DIRECT.open(f"http://{self.address}{path}", timeout=PATIENCE_S) as reply:
            return str(reply.read().decode())

    def metric(self, name: str) -> float:
        """The sum of the series with this name."""
        return sum(map(float, re.findall(rf"(?m)^{name}(?:{{.*}})? (\S+)$", self.get("/metrics"))))

    def wait(self, condition: Callable[[], object], what: str, every_s: float = 0.01) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if condition():
                    return
            except OSError:  # not listening, or not ready
                pass
            time.sleep(every_s)
        raise ServerError(f"zipperd stopped or took too long, before {what}:\n{self.log.read_text()[-2000:]}")

    def wait_until_ready(self) -> None:
        self.wait(lambda: self.get("/readyz") is not None, "it was ready")

    def wait_for_changes(self, count: int) -> None:
        self.wait(lambda: self.metric("zipperd_changes_total") >= count, f"it had applied {count} changes", WATCH_S)

    def wait_until_quiet(self) -> None:
        """Compactions left over from a load would slow whichever side ran next."""

        def is_quiet() -> bool:
            before = self.cpu_s()
            time.sleep(QUIET_S)
            return self.cpu_s() - before < QUIET_CPU_S

        self.wait(is_quiet, "it was quiet")

    def cpu_s(self) -> float:
        return cpu.of_process(self.process.pid)

    def peak_mib(self) -> float:
        return self._count("status", "VmHWM") / 1024

    def bytes_written(self) -> int:
        """To any file: the state and its compactions too."""
        return self._count("io", "write_bytes")

    def _count(self, file: str, name: str) -> int:
        [count] = re.findall(rf"(?m)^{name}:\s+(\d+)", Path(f"/proc/{self.process.pid}/{file}").read_text())
        return int(count)


@contextmanager
def started(installation: Installation) -> Iterator[Service]:
    """Does not wait for the service to be ready. Stops it cleanly afterwards, unless it has been killed."""
    log = installation.folder / "service.log"
    with log.open("ab") as output:
        command = ["setpriv", "--pdeathsig", "KILL", *installation.command("run")]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        yield Service(installation, process, log)
    finally:
        process.terminate()
        process.wait()
