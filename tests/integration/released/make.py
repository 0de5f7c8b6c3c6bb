"""Packs a small state, output and backup, as the binary in ZIPPERD writes them, for later releases to open.

`./dev archive` runs it. It adds those that the present formats lack, and leaves the others as they were released.
"""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path
from random import Random

from databases_config import untyped
from harness import DAY, ID_AND_V, Row, Site, as_lines, brokers, debezium, messages_in, row, table_text
from masks import TOP
from published import newest_manifest
from state_editor import read_document

SHARDS = 3
LAKE_KEYS, MANY_TABLES = 10, 33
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


def fill_lake(site: Site) -> None:
    """A Parquet table, and a merge-on-read table that has a delete file."""
    tables = table_text(name="t"), table_text(name="m", settings='flush = { mode = "merge-on-read"; };')
    site.config.write_text(
        f'timezone = "Asia/Shanghai"; flush = {{ format = "parquet"; retain_s = 0; }}; tables = ({", ".join(tables)});'
    )
    # A file that is too small would be written again, and get no delete file.
    load(site, [debezium("c", key, row(Random(key).randbytes(2500).hex(), key)) for key in range(1, LAKE_KEYS + 1)])
    load(site, [debezium("u", 20, row("b", 1))])


def configure_many(site: Site, columns: str) -> None:
    tables = (table_text(name=f"t{n}", settings=f'source = "shop.t{n}";', columns=columns) for n in range(MANY_TABLES))
    site.config.write_text(
        f'timezone = "Asia/Shanghai"; flush = {{ folders = false; retain_s = 0; }}; tables = ({", ".join(tables)});'
    )


def fill_many(site: Site) -> None:
    """A manifest that has segments, and a file that lacks an appended column."""
    configure_many(site, ID_AND_V)
    load(site, [debezium("c", 1, row("a", 1), table="t0")])
    configure_many(site, MORE_COLUMNS)
    site.call("flush")


def fill_database(site: Site) -> None:
    """A discovered table that has gained, widened and lost columns, and one that has no key."""
    site.config.write_text('timezone = "Asia/Shanghai"; databases = ({ source = "shop.*"; });')
    rows = [row(1, gone=True), row(2.5, n=1), row(3, n=2)]
    load(site, [untyped("update", second, each) for second, each in enumerate(rows)])
    load(site, [debezium("c", 1, row("a"), table="keyless")], code=3)


def fill_history(site: Site) -> None:
    """Recovered, retained and imported versions, a horizon, a mask and an erasure."""
    site.table("keep_days = 5;", ID_AND_V.replace('"v";', '"v"; mask = "hash";'), top=TOP)
    load(site, [debezium("c", 0, row("a", 1)), debezium("u", DAY, row("b", 1)), debezium("c", 9 * DAY, row("c", 2))])
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    load(site, [debezium("c", 2 * DAY, row("old", 3)), debezium("c", 10 * DAY, row("erased", 4))])
    site.call("flush")
    bounds = "--start", "since", "--end", "until"
    site.call("import", "t", "-", *bounds, stdin="id,v,since,until\n5,imported,2024-10-04,\n")
    site.call("erase", "t", 4)


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def pack(site: Site, name: str, *more: Path) -> None:
    path = Path(__file__).parent / f"{name}.tar.gz"
    if not path.exists():
        with tarfile.open(path, "w:gz") as archive:
            for member in (site.config, site.folder / "var", *more):
                archive.add(member, member.name, filter=anonymous)


def state_format(site: Site) -> object:
    return read_document(site.folder / "var/state", "identity")["format"]


def archive_name(kind: str, site: Site, state: object) -> str:
    """By the formats of its manifest and its state. The first archives did not name the second."""
    return f"{kind}-{newest_manifest(site)['format']}" + f"-state-{state}" * (state != 1)


def internal_messages(site: Site) -> list[tuple[int, bytes]]:
    """What a load sends through the internal topic of a cluster, with each message's partition."""
    settings = site.config.read_text().replace("keep = 1;", "keep = 1; interval_s = 3600;")
    site.config.write_text(f'{settings}http = {{ listen = "127.0.0.1:{site.port}"; }};')
    site.serve()  # with no node running, the load would end with a backup, and trim the topic
    load(site, [debezium("u", DAY + 9, row("sent", key)) for key in (1, 3)])
    site.stop_all()
    return messages_in(newest_manifest(site)["charter"]["topic"], range(SHARDS))


def pack_internal_topic(site: Site) -> None:
    """A cluster as it was before a load, with the load's messages, as if no node had applied them yet."""
    site.table(SETTINGS, MORE_COLUMNS, top=f"{BACKUP} cluster = {{ shards = {SHARDS}; }};")
    site.call("reshard")
    with tempfile.TemporaryDirectory(prefix="zipperd-") as folder:
        shutil.copytree(site.folder, folder, dirs_exist_ok=True)
        copy = Site(Path(folder))
        copy.config.write_text(f'{copy.config.read_text()}kafka = {{ brokers = "{brokers()}"; }};')
        messages = internal_messages(copy)
        [log] = copy.out.glob("_cluster/*/log")  # the messages name its revision
        shutil.copytree(log, site.out / log.relative_to(copy.out), dirs_exist_ok=True)
    listing = site.folder / "messages.json"
    listing.write_text(json.dumps([(shard, value.hex()) for shard, value in messages]))
    pack(site, f"topic-{messages[0][1][2]}", listing)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="zipperd-") as folder:
        site = Site(Path(folder))
        fill(site)
        state = state_format(site)
        pack(site, archive_name("format", site, state))
        site.table(SETTINGS, MORE_COLUMNS, top=f"{BACKUP} cluster = {{ shards = {SHARDS}; }};")
        site.call("reshard")
        pack(site, archive_name("cluster", site, state))
    with tempfile.TemporaryDirectory(prefix="zipperd-") as folder:
        site = Site(Path(folder))
        fill(site)
        pack_internal_topic(site)
    kinds = {"lake": fill_lake, "many": fill_many, "database": fill_database, "history": fill_history}
    for kind, fill_site in kinds.items():
        with tempfile.TemporaryDirectory(prefix="zipperd-") as folder:
            site = Site(Path(folder))
            fill_site(site)
            pack(site, archive_name(kind, site, state))


if __name__ == "__main__":
    main()
