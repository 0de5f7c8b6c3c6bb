"""A narrow table with one key, which may have any number of versions."""

import hashlib
from pathlib import Path

import duck
import shop

from .check import require_equal
from .iceberg import EXTENSIONS
from .installation import Installation
from .topic import Topic

NAME, KEY = "counter", "1"
TABLE = f"""{{ name = "{NAME}"; source = "trade.{NAME}"; key = ["id"]; outputs = ["zipper"];
  columns = ({{ name = "id"; type = "long"; }}, {{ name = "v"; type = "string"; }}); }}"""
EVENT = (
    b'{"after":{"id":1,"v":"%b"},"before":null,"source":{"connector":"mysql","db":"trade","table":"counter",'
    b'"server_id":1,"ts_ms":%d,"file":"mysql-bin.000001","pos":%d,"row":0},"op":"%b","ts_ms":%d}\n'
)


def event(version: int) -> bytes:
    """Version N begins N seconds after the shop opens, and its value is the MD5 of N."""
    logged, value = (shop.OPENING_S + version) * 1000, hashlib.md5(b"%d" % version).hexdigest().encode()
    return EVENT % (value, logged, 200 * version, b"c" if version == 1 else b"u", logged + 5)


def write_events(path: Path, versions: int) -> Path:
    with path.open("wb", buffering=1 << 20) as output:
        output.writelines(map(event, range(1, versions + 1)))
    return path


def check_chain(source: str, versions: int) -> None:
    """`source` is a table function that reads the zipper table."""
    start, end = (f"to_timestamp({shop.OPENING_S + later} + zipper_version)" for later in (0, 1))
    end = f"if(zipper_version = {versions}, TIMESTAMPTZ '{shop.OPEN_END}+08', {end})"
    is_true = f"""id = {KEY} AND zipper_version BETWEEN 1 AND {versions} AND v = md5(zipper_version::VARCHAR)
        AND zipper_start_time = {start} AND zipper_end_time = {end}"""
    with duck.connect(*EXTENSIONS) as database:
        query = f"SELECT count(*), count(DISTINCT zipper_version) FILTER ({is_true}) FROM {source}"
        require_equal(f"{source}, in rows and true rows,", database.execute(query).fetchall(), [(versions, versions)])


class OneKey(Installation):
    """Has that table instead of the shop's."""

    def __init__(self, folder: Path, topic: Topic | None = None, flush: str = "") -> None:
        super().__init__(folder, topic, flush)
        self.table = self.table.with_name(NAME)
        self.zipper = self.table / "zipper"
        table = TABLE.replace("key =", f'topics = ["{topic.name}"]; key =') if topic else TABLE
        before, _, rest = self.config.read_text().partition("tables = (")
        after = rest.partition("\n});")[2]
        self.config.write_text(f"{before}tables = ({table});{after}")
