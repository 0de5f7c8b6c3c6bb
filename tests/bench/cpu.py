"""The CPU time that another process has used so far, to the nanosecond."""

import ctypes
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LIBC = ctypes.CDLL(None)


class Thread(NamedTuple):
    name: str
    cpu_s: float


def of_process(pid: int) -> float:
    """With the threads that have ended. /proc has this sum only in ticks of 10 ms, more than a small flush takes."""
    clock = ctypes.c_int()
    if error := LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def of_threads(pid: int) -> dict[int, Thread]:
    """Those that are alive, by their ids."""
    threads = {}
    for folder in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            name = "main" if int(folder.name) == pid else (folder / "comm").read_text().strip()
            threads[int(folder.name)] = Thread(name, int((folder / "schedstat").read_text().split()[0]) / 1e9)
    return threads
