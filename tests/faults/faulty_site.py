"""A site whose commands run with the library of calls.c preloaded."""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from disk_model import Entry
from harness import BINARY, Site


@functools.cache
def build_library() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="zipperd-faults-"))
    atexit.register(shutil.rmtree, folder)
    sources = sorted(Path(__file__).parent.glob("*.c"))
    flags = ["-shared", "-fPIC", "-O1", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-Wall", "-Wextra"]
    subprocess.run(["cc", *flags, "-o", folder / "faults.so", *sources, "-ldl"], check=True)
    return folder / "faults.so"


class FaultySite(Site):
    """Faults reach only `disk`, the folder that holds the state, the output and the backups."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder.resolve())
        self.disk, self.journal_file, self.full = (self.folder / name for name in ("var", "journal", "full"))
        self.disk.mkdir(parents=True)
        self.journal_file.touch()
        self.next_fault: tuple[int, str] = (0, "")  # for the next process: the number of an operation, and a kind
        self.faults_among = "*"  # see plan.h

    def environment(self) -> dict[str, str]:
        (number, kind), self.next_fault = self.next_fault, (0, "")
        return os.environ | {
            "LD_PRELOAD": str(build_library()),
            "FAULTS_ROOT": str(self.disk),
            "FAULTS_JOURNAL": str(self.journal_file),
            "FAULTS_FULL": str(self.full),
            "FAULTS_AMONG": self.faults_among,
            "FAULTS_AT": str(number),
            "FAULTS_KIND": kind,
        }

    def attempt(self, command: str, *args: Any) -> subprocess.CompletedProcess[str]:
        """Runs a command that may fail, but only by exit code 1 and with a reason, or by a planned kill."""
        codes = (0, 1, 3, -signal.SIGKILL) if self.next_fault[1] == "kill" else (0, 1, 3)
        arguments = [BINARY, command, "-c", str(self.config), *map(str, args)]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=60, env=self.environment())
        assert done.returncode in codes, f"{command} exited {done.returncode}: {done.stderr[-600:]}"
        assert done.returncode != 1 or "error" in done.stderr, f"{command} failed and gave no reason"
        return done

    def complete(self, command: str, *args: Any) -> subprocess.CompletedProcess[str]:
        done = self.attempt(command, *args)
        assert done.returncode != 1, f"{command} failed: {done.stderr[-600:]}"
        return done

    def start(self) -> subprocess.Popen[bytes]:
        with open(self.folder / "service.log", "ab") as log:
            arguments = [BINARY, "run", "-c", str(self.config)]
            self.processes.append(subprocess.Popen(arguments, stdout=log, stderr=log, env=self.environment()))
        return self.processes[-1]

    def take_journal(self) -> list[Entry]:
        """What has happened since the last call. Nothing may be running."""
        lines = self.journal_file.read_text().split("\n")[:-1]  # a kill can cut the last one short
        self.journal_file.write_text("")
        return [Entry(*line.split("\t")) for line in lines]

    def fill(self, name: str) -> None:
        """Leaves no space below one folder of the disk."""
        self.full.symlink_to(self.disk / name)

    def make_space(self) -> None:
        self.full.unlink()
