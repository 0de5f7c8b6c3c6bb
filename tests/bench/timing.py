"""Times whole processes, in turn."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from server_process import Command

Sample = dict[str, float]  # what one run measured, with the unit in each name
Samples = dict[str, list[Sample]]  # by side
BLOCK_BYTES = 512  # the unit in which getrusage counts writes


class Finished(NamedTuple):
    sample: Sample
    stdout: str


def warm(path: Path) -> None:
    """Brings a file, or all in a folder, into the page cache."""
    buffer = bytearray(1 << 20)
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass


def make_durable(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder, folder.parent]:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def timed(command: Command, feeder: Command | None = None, unsynced: Path | None = None, exits: int = 0) -> Finished:
    """Runs `command`, with the output of `feeder` as its input. CPU, memory and writes are those of `command` alone.

    A peer that does not sync its files names their folder as `unsynced`, and the clock runs until they are durable.
    """
    os.sync()  # so that no side waits for another's writes
    with ExitStack() as stack:
        usage = Path(stack.enter_context(tempfile.NamedTemporaryFile()).name)
        started = time.perf_counter()
        feed = stack.enter_context(subprocess.Popen(feeder, stdout=subprocess.PIPE)) if feeder else None
        # Through GNU time, because a child of this process would inherit its peak memory.
        done = subprocess.run(
            ["time", "--quiet", "--format", "%U %S %M %O", "--output", usage, *command],
            stdin=feed.stdout if feed else subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode != exits:
            raise subprocess.CalledProcessError(done.returncode, command, done.stdout, done.stderr)
        if unsynced:
            make_durable(unsynced)
        wall_s = time.perf_counter() - started
        user_s, system_s, peak_kib, blocks = map(float, usage.read_text().split())
    if feed and feed.returncode != 0:
        raise subprocess.CalledProcessError(feed.returncode, feed.args)
    sample = {"wall_s": wall_s, "cpu_s": user_s + system_s, "peak_mib": peak_kib / 1024}
    return Finished(sample | {"written_bytes": blocks * BLOCK_BYTES}, done.stdout)


def in_turn(rounds: int, sides: Mapping[str, Callable[[], Sample]]) -> Samples:
    """Runs each side once a round, so that a slow spell of the machine falls on all of them."""
    samples: Samples = {name: [] for name in sides}
    for number in range(1, rounds + 1):
        for name, side in sides.items():
            samples[name].append(side())
            print(f"{name} ({number} of {rounds}): {samples[name][-1]['wall_s']:.3f} s", file=sys.stderr)
    return samples
