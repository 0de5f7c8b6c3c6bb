"""A real HDFS that takes only Kerberos, over HTTPS."""

import re

import pytest

from harness import Topic, as_lines, insert
from hdfs_cluster import KERBEROS_USER, hdfs_cluster
from hdfs_site import HdfsSite


@pytest.fixture(scope="module")
def hdfs():
    with hdfs_cluster(kerberos=True) as cluster:
        yield cluster


@pytest.fixture
def site(hdfs, tmp_path, monkeypatch):
    monkeypatch.setenv("KRB5_CONFIG", str(hdfs.krb5_conf))
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/tickets")
    monkeypatch.setenv("KRB5_CLIENT_KTNAME", str(hdfs.client_keytab))
    made = HdfsSite(tmp_path, hdfs)
    made.configure(hdfs=f'kerberos = true; ca = "{hdfs.certificate}";')
    yield made
    made.stop_all()


def test_a_keytab_works_and_so_do_the_tickets_that_it_leaves(site, hdfs, monkeypatch):
    site.load([insert(1)])
    monkeypatch.setenv("KRB5_CLIENT_KTNAME", "/nonexistent")
    site.load([insert(2)])
    site.call("verify")
    assert site.download().ids() == [1, 2]
    assert hdfs.command("owner", f"{site.root}/out/_manifests") == KERBEROS_USER


def test_one_delegation_token_serves_a_process_until_it_is_refused(site, hdfs):
    before = int(hdfs.command("count-tokens"))
    site.load([insert(1)])
    assert int(hdfs.command("count-tokens")) - before <= 2  # one for the output, and one for the backups

    site.configure(topic := Topic(), hdfs=f'kerberos = true; ca = "{hdfs.certificate}";')
    service = site.serve()
    site.call("flush")
    hdfs.command("forget-tokens")
    topic.insert([2])
    site.wait_for_changes(1)
    site.call("flush")
    site.stop(service)
    assert site.download().ids() == [1, 2]


def test_no_token_reaches_the_log_when_a_data_node_refuses(site, hdfs):
    site.load([insert(1)])
    hdfs.command("dfsadmin", "-setSpaceQuota", "1", site.root.rsplit("/", 1)[0])
    log = site.call("load", "--log-level", "debug", site.file(as_lines([insert(2)]), ".jsonl"), code=1).stderr
    assert "DSQuotaExceededException" in log
    assert "delegation" not in log and not re.search(r"[\w-]{80}", log)


def test_each_missing_piece_is_named(site, hdfs, monkeypatch):
    monkeypatch.setenv("KRB5_CLIENT_KTNAME", "/nonexistent")
    assert "run kinit" in site.load([insert(1)], code=1).stderr
    site.configure(hdfs=f'ca = "{hdfs.certificate}";')
    assert "set hdfs.kerberos = true" in site.load([insert(1)], code=1).stderr
    site.configure(hdfs="kerberos = true;")
    assert "certificate" in site.load([insert(1)], code=1).stderr
