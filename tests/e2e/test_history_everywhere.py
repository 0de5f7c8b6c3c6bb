"""One history through every command that changes it, in both write modes and on every kind of storage."""

import shutil
from contextlib import ExitStack
from functools import partial

import pytest

import iceberg
from harness import DAY, OPEN, Site, Topic, clock, debezium, seconds, table_text
from hdfs_cluster import hdfs_cluster
from hdfs_site import HdfsSite
from masks import CLEAR, NEW_PHONE, PHONE, THIRD_PHONE, TOP, columns, hashed, person
from minio_server import minio_server
from remains import holders, long_forms
from s3_site import s3_site

MODES = {"copy-on-write": "", "merge-on-read": 'mode = "merge-on-read"; format = "parquet";'}
ERASED = 1_000_000_007


@pytest.fixture(scope="module", params=["disk", "minio", "hdfs"])
def server(request):
    with ExitStack() as stack:
        start = {"minio": minio_server, "hdfs": hdfs_cluster}.get(request.param)
        yield request.param, start and stack.enter_context(start())


class Output:
    """Hides where the output is. It is read through Iceberg, from a copy if it is remote."""

    def __init__(self, server, folder, stack):
        self.kind, running = server
        if self.kind == "minio":
            self.site = stack.enter_context(s3_site(folder, running))
        else:
            self.site = HdfsSite(folder, running) if self.kind == "hdfs" else Site(folder)
            stack.callback(self.site.stop_all)

    def configure(self, table, flush):
        site = self.site
        site.tables(table, top=TOP, flush=f"interval_s = 3600; {flush}")
        if self.kind == "minio":
            site.use_s3(direct=True)
        elif self.kind == "hdfs":
            site.use_hdfs()

    def local(self, uri):
        return self.site.out / uri.partition("/out/")[2]

    def versions(self):
        if self.kind == "minio":
            self.site.mirror("t")
        elif self.kind == "hdfs":
            self.site.download()
        rows = sorted(iceberg.Table(iceberg.root(self.site)).rows(), key=lambda r: (r["id"], r["zipper_version"]))
        return [(r["id"], r["phone"], seconds(r["zipper_start_time"]), seconds(r["zipper_end_time"])) for r in rows]

    def holders(self, values):
        self.versions()
        return holders(values, self.site.out, self.site.folder / "var/state")


@pytest.fixture
def output(server, tmp_path, monkeypatch):
    with ExitStack() as stack:
        made = Output(server, tmp_path, stack)
        monkeypatch.setattr(iceberg, "local", made.local)
        yield made


@pytest.mark.parametrize("mode", MODES)
def test_a_history_is_imported_fixed_masked_erased_recovered_and_expired(output, mode):
    site, topic = output.site, Topic(1)
    table = partial(table_text, topic, settings='partition = "none";')
    output.configure(table(columns=columns("")), MODES[mode])
    service = site.serve()

    old = [(1, PHONE, 0, 10), (1, NEW_PHONE, 10, OPEN), (2, PHONE, 0, OPEN), (ERASED, PHONE, 0, OPEN)]
    lines = (f"{key},{phone},30,{clock(start)},{'' if end == OPEN else clock(end)}\n" for key, phone, start, end in old)
    site.call("import", "t", site.file("id,phone,age,s,e\n" + "".join(lines), ".csv"), "--start", "s", "--end", "e")
    assert output.versions() == old

    dump = site.file(f"id,phone,age\n1,{THIRD_PHONE},30\n{ERASED},{PHONE},30\n", ".csv")
    compare = partial(site.call, "compare", "t", dump, "--at", clock(100))
    compare(code=1)
    compare("--fix")
    fixed = [(1, PHONE, 0, 10), (1, NEW_PHONE, 10, 100), (1, THIRD_PHONE, 100, OPEN), (2, PHONE, 0, 100), old[-1]]
    assert output.versions() == fixed and output.holders(CLEAR)

    output.configure(table(columns=columns("hash")), MODES[mode])
    site.call("reload")
    site.call("flush")
    masked = [(key, hashed(phone), start, end) for key, phone, start, end in fixed]
    assert output.versions() == masked and output.holders(CLEAR) == []
    compare()

    assert output.holders(long_forms(ERASED))
    site.call("erase", "t", ERASED)
    assert output.versions() == masked[:-1] and output.holders(long_forms(ERASED)) == []

    site.stop(service)
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    assert output.versions() == masked[:-1]

    output.configure(table(columns=columns("hash"), settings='partition = "none"; keep_days = 1;'), MODES[mode])
    topic.send([(0, debezium("c", 5, person(key=ERASED))), (0, debezium("u", 5 * DAY, person(PHONE)))])
    site.serve()
    site.wait_for_changes(2)
    site.call("flush")
    assert output.versions() == [(1, hashed(THIRD_PHONE), 100, 5 * DAY), (1, hashed(PHONE), 5 * DAY, OPEN)]
    site.call("verify")
