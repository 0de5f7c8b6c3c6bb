"""Checks the rules about modules that docs/internals/design.md gives.

Usage: check_layers.py FOLDER, where FOLDER holds the object files, as FOLDER/src/MODULE/FILE.c.o.
"""

from __future__ import annotations

import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
DESIGN = ROOT / "docs/internals/design.md"

# Besides `storage`, only the code for the local state may do this.
MAY_LINK_AND_RENAME = {"base", "storage", "store"}
LINKS_AND_RENAMES = {"link", "linkat", "rename", "renameat", "renameat2", "zd_file_rename"}


def layers() -> list[str]:
    """The modules from the top down, as the design's table lists them."""
    table = DESIGN.read_text().split("## Modules")[1].split("\n## ")[0]
    return re.findall(r"^\| `(\w+)` \|", table, re.M)


def check_includes(order: list[str]) -> Iterator[str]:
    for path in sorted([*ROOT.glob("src/*/*.[ch]*"), *ROOT.glob("include/zipperd/*/*.h")]):
        module, name = path.parent.name, path.relative_to(ROOT)
        if module not in order:
            yield f"{name}: the module {module} is not in the table of {DESIGN.relative_to(ROOT)}"
            continue
        for included in re.findall(r'^#include "(?:zipperd|\.\.)/(\w+)/', path.read_text(), re.M):
            if included not in order[order.index(module) :]:
                yield f"{name}: {module} may not include {included}, which is above it"


def symbols(objects: Path, *options: str) -> Iterator[tuple[str, str]]:
    """Each is a source file below src/, and a symbol of its object file."""
    sources = [path.relative_to(ROOT) for path in ROOT.glob("src/*/*.c*") if path.name != "main.c"]
    names = [f"{source}.o" for source in sources]
    listing = subprocess.run(["nm", "-A", "-g", *options, *names], cwd=objects, check=True, capture_output=True)
    for line in listing.stdout.decode().splitlines():
        yield line.split(".o:")[0].removeprefix("src/"), line.split()[-1]


def check_calls(objects: Path, without_cycles: list[str]) -> Iterator[str]:
    defined_in = {symbol: source for source, symbol in symbols(objects, "--defined-only") if symbol.startswith("zd_")}
    calls = defaultdict(set)
    for source, symbol in symbols(objects, "--undefined-only"):
        if symbol in LINKS_AND_RENAMES and source.split("/")[0] not in MAY_LINK_AND_RENAME:
            yield f"src/{source}: calls {symbol}; use zipperd/storage/storage.h"
        if symbol in defined_in and source.split("/")[0] in without_cycles:
            calls[source].add(defined_in[symbol])
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as cycle:
        yield f"these files call each other in a cycle: {' -> '.join(reversed(cycle.args[1]))}"


def main() -> int:
    order = layers()
    without_cycles = order[order.index("cluster") : order.index("store")]
    faults = [*check_includes(order), *check_calls(Path(sys.argv[1]), without_cycles)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
