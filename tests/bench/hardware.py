"""The machine and the versions that a run measured."""

import os
import platform
import re
import subprocess
from pathlib import Path

import duckdb

from server_process import Command

from .places import CACHE, CORES, FLINK_JARS, ROOT, ZIPPERD


def first_line(command: Command) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[0].strip()


def machine() -> str:
    names = re.findall(r"(?m)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    file_system = first_line(["findmnt", "--noheadings", "--output", "FSTYPE", "--target", CACHE.resolve()])
    return (
        f"{CORES} cores of {names[0] if names else platform.machine()}, {memory_gib:.0f} GiB of memory, {file_system}, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}"
    )


def jar_version(artifact: str) -> str:
    [jar] = FLINK_JARS.glob(f"{artifact}-*.jar")
    return jar.stem.rpartition("-")[2]


def peer_versions() -> str:
    flink, iceberg = jar_version("flink-runtime"), jar_version("iceberg-flink-runtime")
    java = " ".join(first_line(["java", "--version"]).split()[:2])
    librdkafka = first_line(["pkg-config", "--modversion", "rdkafka"])
    return f"DuckDB {duckdb.__version__}, Flink {flink} with Iceberg {iceberg} on {java}, librdkafka {librdkafka}"


def zipperd_version() -> str:
    return (
        f"{first_line([ZIPPERD, '--version'])} ({first_line(['git', '-C', ROOT, 'describe', '--always', '--dirty'])})"
    )
