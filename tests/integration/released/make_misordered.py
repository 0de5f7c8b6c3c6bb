"""Packs the states and outputs that the binary in ZIPPERD makes of the cases of order_cases.py.

misordered-1.tar.gz is what release 0.1.0 made of them, with state format 1. A new case needs an archive of its own.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from make import anonymous, load

from harness import ID_AND_V, Site, maxwell, row
from order_cases import CASES, SECOND_HALF_PAST_TWO


def new_site(folder: Path, name: str) -> Site:
    (folder / name).mkdir()
    return Site(folder / name)


def fill(folder: Path) -> None:
    for name, case in CASES.items():
        site = new_site(folder, name)
        site.table(columns=case.columns)
        for messages in case.files:
            load(site, [*messages], code=3 if name.startswith("mongodb") else 0)

    site = new_site(folder, "repeated_hour")
    site.table('time = "at";', ID_AND_V + ', { name = "at"; type = "timestamp"; timezone = "Europe/Berlin"; }')
    load(site, [maxwell("insert", SECOND_HALF_PAST_TWO + 1, row("a", at="2024-10-27 02:30:00"))])


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="zipperd-") as folder, tarfile.open(sys.argv[1], "x:gz") as archive:
        fill(Path(folder))
        for site in sorted(Path(folder).iterdir()):
            archive.add(site, site.name, filter=anonymous)


if __name__ == "__main__":
    main()
