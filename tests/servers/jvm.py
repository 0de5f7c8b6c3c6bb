"""Command lines and settings files for the Java servers."""

from collections.abc import Mapping
from pathlib import Path

from server_process import dependency

# Tests are short and share a small machine, so start-up time and memory matter more than peak speed.
SMALL_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]


def java(
    pom: str, main_class: str, *arguments: str | Path, runtime: str | Path = "java", resources: Path | None = None
) -> list[str | Path]:
    """Runs a class from the jars of poms/<pom>.xml. The folder `resources` comes first on the class path."""
    jars = dependency(f"jars/{pom}") / "*"
    return [
        runtime,
        "-Xmx512m",
        *SMALL_JVM,
        "-cp",
        f"{resources}:{jars}" if resources else jars,
        main_class,
        *arguments,
    ]


def write_properties(path: Path, settings: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path
