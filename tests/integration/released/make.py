"""Packs a small state, output and backup, as the binary in ZIPPERD writes them, for later releases to open.

`./dev archive` runs it. It adds those that the present formats lack, and leaves the others as they were released.
"""

import tarfile
import tempfile
from pathlib import Path

from harness import DAY, ID_AND_V, Row, Site, as_lines, debezium, row
from published import newest_manifest

SETTINGS = 'outputs = ["zipper", "latest", "changes"]; truncates = "close";'
BACKUP = 'backup = { dir = "var/backup"; keep = 1; };'
MORE_COLUMNS = f'{ID_AND_V}, {{ name = "n"; type = "decimal(9,2)"; }}'


def load(site: Site, messages: list[Row | str], code: int = 0) -> None:
    """From stdin, so that the state holds no path."""
    site.call("load", "-", stdin=as_lines(messages), code=code)


def fill(site: Site) -> None:
    site.table(SETTINGS, top=BACKUP)
    inserts = [debezium("c", 1, row("a", 1)), debezium("c", 2, row("b", 2))]
    load(site, [*inserts, debezium("u", 3, row("c", 1)), debezium("t", 5, None), "not an event"], code=3)
    site.table(SETTINGS, MORE_COLUMNS, top=BACKUP)
    load(site, [debezium("c", DAY, row("订单", 3, n=1.25)), debezium("c", DAY + 1, row("e", 1, n=2))])


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def pack(site: Site, kind: str) -> None:
    path = Path(__file__).parent / f"{kind}-{newest_manifest(site)['format']}.tar.gz"
    if not path.exists():
        with tarfile.open(path, "w:gz") as archive:
            for name in (site.config.name, "var"):
                archive.add(site.folder / name, name, filter=anonymous)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="zipperd-") as folder:
        site = Site(Path(folder))
        fill(site)
        pack(site, "format")
        site.table(SETTINGS, MORE_COLUMNS, top=f"{BACKUP} cluster = {{ shards = 3; }};")
        site.call("reshard")
        pack(site, "cluster")


if __name__ == "__main__":
    main()
