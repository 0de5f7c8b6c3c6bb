"""`verify` names each file that is not as it was committed, and `--repair` writes it again."""

import shutil
from pathlib import Path

import pytest

import shop
from harness import SEED, debezium, row
from published import contents
from story import Step, configure

CHANGES = list(shop.binlog(30, days=3, seed=SEED))
END = Step(CHANGES, dead_letters=1)


@pytest.fixture
def loaded(site):
    configure(site, flush="interval_s = 3600; retain_s = 0;")  # or an earlier Iceberg snapshot would name the lost file
    site.load([*map(shop.debezium, CHANGES), "not an event"], code=3)


def stored(site, path):
    return site.out / "orders" / "_store" / path.relative_to(site.out / "orders")


def findings(site, *options, code=1):
    return sorted(site.call("verify", *options, code=code).stdout.splitlines())


def remove_link(site, path):
    path.unlink()
    return f"missing {path}"


def remove_stored_file(site, path):
    stored(site, path).unlink()
    return f"missing {stored(site, path)}"


def remove_both(site, path):
    stored(site, path).unlink()
    return remove_link(site, path)


def flip_a_bit(site, path):
    content = bytearray(path.read_bytes())
    content[-30] ^= 1
    path.write_bytes(content)
    return f"damaged {path}"


def cut_short(site, path):
    path.write_bytes(path.read_bytes()[:-1])
    return f"damaged {path}"


def replace_link(site, path):
    path.unlink()
    path.write_text("something else")
    return f"damaged {path}"


HARMS = [remove_link, remove_stored_file, remove_both, flip_a_bit, cut_short, replace_link]


def test_sound_files_pass_and_a_repair_leaves_them_alone(site, loaded):
    before = site.files() | site.files("latest")
    assert findings(site, code=0) == findings(site, "--repair", code=0) == []
    assert site.files() | site.files("latest") == before


@pytest.mark.parametrize("output", ["zipper", "latest"])
@pytest.mark.parametrize("harm", HARMS)
def test_a_harmed_file_is_named_and_mended(site, loaded, harm, output):
    victim, *others = sorted(site.files(output))
    finding, before = harm(site, victim), contents(site.out)
    assert findings(site) == [finding]
    assert contents(site.out) == before

    assert findings(site, "--repair", code=0) == findings(site, code=0) == []
    END.assert_is_published(site)
    assert site.files(output) >= set(others)


def test_a_foreign_file_is_named_and_left_alone(site, loaded):
    foreign = min(site.files()).with_name("copy.avro")
    shutil.copy(min(site.files()), foreign)
    assert findings(site) == findings(site, "--repair") == [f"foreign {foreign}"]
    foreign.unlink()
    END.assert_is_published(site)


def test_the_running_service_verifies_and_repairs(site, loaded):
    site.serve()
    site.call("flush")
    harmed = sorted([flip_a_bit(site, min(site.files())), remove_both(site, max(site.files("latest")))])
    assert findings(site) == harmed
    site.call("verify", "--repair")
    END.assert_is_published(site)


@pytest.mark.parametrize("harm", [remove_stored_file, remove_both, flip_a_bit, cut_short])
def test_a_flush_writes_a_damaged_file_again_instead_of_building_on_it(site, harm):
    configure(site, partition="month", flush="retain_s = 0;")
    site.load(map(shop.debezium, CHANGES[:-1]))
    for path in site.files():
        harm(site, path)
    assert "written again from the state" in site.load([shop.debezium(CHANGES[-1])]).stderr
    assert findings(site, code=0) == []
    Step(CHANGES, partition="month").assert_is_published(site)


def test_a_lost_output_is_refused_until_it_is_written_again(site, loaded):
    shutil.rmtree(site.out)
    for command in ("run", "flush", "verify"):
        assert "verify --repair" in site.call(command, code=1).stderr
    assert not site.out.exists()
    site.call("verify", "--repair")
    END.assert_is_published(site)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("{")], ids=["missing", "damaged"])
def test_a_harmed_old_manifest_does_not_stop_expiry(site, harm):
    site.table()
    for second in range(1, 5):
        site.load([debezium("u", second, row(f"v{second}"))])
    harm(site.out / "_manifests/0/0000000002.json")
    site.table(top="flush = { retain_s = 0; };")
    assert "0000000002.json" in site.call("flush").stderr
    assert [path.name for path in site.out.glob("_manifests/0/*.json")] == ["0000000004.json"]
    assert findings(site, code=0) == []


def test_a_manifest_that_names_a_file_outside_the_output_is_refused(site):
    site.table(top="flush = { retain_s = 0; };")
    site.load([debezium("c", 1, row("a"))])
    [manifest] = site.out.glob("_manifests/0/*.json")
    manifest.write_text(manifest.read_text().replace('"replaced":[]', '"replaced":["../../zipperd.conf"]'))
    assert f"{manifest} is damaged" in site.call("flush", code=1).stderr
