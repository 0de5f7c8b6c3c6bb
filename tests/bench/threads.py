"""Watches a command's threads, to tell the kinds that share their work from those that do it alone."""

import subprocess
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from server_process import Command

from . import cpu

SAMPLE_S = 0.01
AT_WORK_S = 0.002  # of CPU between two samples. A thread that wakes and finds nothing to do uses far less.


class Usage(NamedTuple):
    cpu_s: dict[str, float]  # by name, as last seen before each thread ended
    pools: set[str]  # the names of which two threads were seen alive and at work together


def watch_threads(command: Command) -> Usage:
    usage, seen_s = Usage(defaultdict(float), set()), defaultdict[int, float](float)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            at_work = Counter[str]()
            for number, thread in cpu.of_threads(process.pid).items():
                used_s, seen_s[number] = thread.cpu_s - seen_s[number], thread.cpu_s
                usage.cpu_s[thread.name] += used_s
                at_work[thread.name] += used_s >= AT_WORK_S
            usage.pools.update(name for name, count in at_work.items() if count > 1)
            time.sleep(SAMPLE_S)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(dict(usage.cpu_s), usage.pools)
