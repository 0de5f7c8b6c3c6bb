"""A backup is damaged: the next one repairs it, `verify` finds it, and `restore` takes an older one."""

import shutil
from pathlib import Path

import pytest

from harness import insert, table_text, until
from problem_list import problems
from published import contents

BACKUP = 'backup = { dir = "var/backup"; keep = 3; };'


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


each_harm = pytest.mark.parametrize("harm", [flip_a_bit, cut_short, Path.unlink])


@pytest.fixture
def backups(site):
    """Backup N holds the keys up to N."""
    site.table(top=BACKUP)
    site.load([insert(1)])
    site.load([insert(2)])
    return site.folder / "var/backup"


def shared_files(folder, number):
    lines = (folder / "meta" / str(number)).read_text().splitlines()
    return {folder / line.split()[0] for line in lines if line.startswith("shared")}


def only_in_the_second(folder):
    return min(shared_files(folder, 2) - shared_files(folder, 1))


def restore_alone(site, *options):
    """Returns what `restore` said. The files then show what the backup held."""
    shutil.rmtree(site.folder / "var/state")
    shutil.rmtree(site.out)
    said = site.call("restore", *options).stderr
    site.call("verify", "--repair")
    return said


@each_harm
def test_the_next_backup_replaces_damaged_shared_files(site, backups, harm):
    before = contents(backups / "shared_checksum")
    for path in before:
        harm(path)
    assert "copied again from the state" in site.load([insert(3)]).stderr
    assert all(path.read_bytes() == before[path] for path in shared_files(backups, 3) & before.keys())
    site.call("verify")
    assert "falling back" not in restore_alone(site)
    assert site.ids() == [1, 2, 3]


def test_a_backup_fails_if_the_state_has_no_good_copy_either(site, backups):
    shared = only_in_the_second(backups)
    flip_a_bit(shared)
    # RocksDB does not read the padding of a file's footer, so the state still works.
    source = site.folder / "var/state/db" / f"{shared.name.split('_')[0]}.sst"
    content = bytearray(source.read_bytes())
    content[-14] ^= 1
    source.write_bytes(content)
    assert f"{shared} is damaged" in site.load([insert(3)], code=1).stderr
    assert sorted(path.name for path in (backups / "meta").iterdir()) == ["1", "2"]
    assert len(problems(site, "backup_failing")) == 1


@each_harm
@pytest.mark.parametrize("victim", [only_in_the_second, lambda b: b / "meta/2", lambda b: b / "private/2/CURRENT"])
def test_verify_names_the_damage_and_a_repair_makes_a_good_backup(site, backups, harm, victim):
    path = victim(backups)
    if path.parent.name == "meta" and harm is not cut_short:
        path.write_text("" if harm is Path.unlink else "\0not a list")
    else:
        harm(path)
    found = site.call("verify", code=1)
    assert found.stdout == f"{'damaged' if path.exists() else 'missing'} {path}\n"
    assert "backup can't be restored" in found.stderr
    assert str(path) in problems(site, "backup_failing")[0]["message"]

    site.call("verify", "--repair")
    assert problems(site, "backup_failing") == []
    assert "falling back" not in restore_alone(site)
    assert site.ids() == [1, 2]


def test_a_new_backup_dir_has_lost_nothing(site, backups):
    site.table(top=BACKUP.replace("var/backup", "var/elsewhere"))
    assert "holds no backup yet" in site.call("verify").stderr


def test_verify_notices_that_the_backups_are_gone(site, backups):
    shutil.rmtree(backups)
    assert f"missing {backups}" in site.call("verify", code=1).stdout
    site.call("verify", "--repair")
    restore_alone(site)
    assert site.ids() == [1, 2]


@each_harm
def test_restore_falls_back_to_an_older_backup_and_says_so(site, backups, harm):
    victim = only_in_the_second(backups)
    harm(victim)
    shutil.rmtree(site.folder / "var/state")
    said = site.call("restore").stderr
    assert f"backup 2 can't be restored: {victim} is " in said
    assert "falling back to the older backup 1" in said
    assert "publishes nothing" in said
    site.load([insert(2)])
    site.load([insert(3)])
    assert site.ids() == [1, 2, 3]
    site.call("verify")


def test_backups_are_listed_and_chosen_by_number(site, backups):
    (backups / "private/2/CURRENT").unlink()
    lines = site.call("restore", "--list").stdout.splitlines()
    assert [(line.split()[0], line.endswith("damaged")) for line in lines] == [("1", False), ("2", True)]
    assert "(number 1)" in restore_alone(site, "--backup", 1)
    assert site.ids() == [1]


def test_a_chosen_backup_is_never_replaced_by_another(site, backups):
    flip_a_bit(only_in_the_second(backups))
    state = site.folder / "var/state"
    shutil.rmtree(state)
    assert "backup 2 can't be restored" in site.call("restore", "--backup", 2, code=1).stderr
    assert "no backup 7" in site.call("restore", "--backup", 7, code=1).stderr
    for options in (["--backup", "newest"], ["--backup", 0], ["--backup", 1, "--list"]):
        assert "--list" in site.call("restore", *options, code=2).stderr
    assert [path.name for path in state.iterdir()] == ["lock"]


def test_a_failed_restore_leaves_nothing_behind(site, backups):
    for path in contents(backups / "shared_checksum"):
        flip_a_bit(path)
    state = site.folder / "var/state"
    shutil.rmtree(state)
    site.call("restore", code=1)
    assert [path.name for path in state.iterdir()] == ["lock"]


def test_a_failing_backup_is_a_problem_until_one_succeeds(site):
    site.tables(table_text(), top=BACKUP)
    obstacle = site.folder / "var/backup"
    obstacle.parent.mkdir()
    obstacle.touch()
    site.load([insert(1)], code=1)
    [stopped] = problems(site, "backup_failing")
    assert (stopped["severity"], stopped["table"]) == ("error", None)
    assert str(obstacle) in stopped["message"]

    service = site.serve()
    assert problems(site, "backup_failing") == [stopped]
    service.kill()
    service.wait()
    obstacle.unlink()
    service = site.serve()
    until(lambda: problems(site, "backup_failing") == [], "a backup, long before the next is due")
    site.stop(service)
    assert problems(site, "backup_failing") == problems(site, "no_backup") == []


def test_having_no_backup_is_only_information(site):
    site.table()
    assert [p["severity"] for p in problems(site, "no_backup")] == ["info"]


def test_a_cluster_finds_and_repairs_a_damaged_backup(site, cluster, topic):
    site.tables(table_text(topic))
    cluster.configure(shards=2, backup_s=3600)
    node = cluster.nodes[0]
    topic.insert(range(1, 9))
    cluster.start(node)
    site.wait_for_ids(range(1, 9))
    node.leave()
    cluster.start(node)
    flip_a_bit(min(cluster.backups.glob("*/1/db/shared_checksum/*/*.sst")))
    assert "backup can't be restored" in node.call("verify", code=1).stderr
    assert len(problems(node, "backup_failing")) == 1
    node.kill()
    assert len(problems(cluster.nodes[1], "backup_failing")) == 1

    cluster.start(node)
    node.call("verify", "--repair")
    until(lambda: problems(node, "backup_failing") == [], "the node's next heartbeat")
    assert problems(node, "no_backup") == []


def test_a_node_keeps_its_state_until_a_backup_is_restored(site, cluster, topic):
    site.tables(table_text(topic))
    cluster.configure(shards=1, backup_s=3600)
    first, second = cluster.nodes[:2]
    for node, key in ((first, 1), (second, 2)):
        topic.insert([key])
        cluster.start(node)
        site.wait_for_ids(range(1, key + 1))
        node.leave()
    newest = max(cluster.backups.glob("*/0/db/private/*/*/CURRENT"), key=lambda path: int(path.parent.name))
    good = newest.read_bytes()
    flip_a_bit(newest)
    [local] = first.state.glob("*/0/db")
    before = contents(local)

    first.start()
    until(lambda: "is new enough" in first.log(), "the node to try each backup")
    assert contents(local) == before
    newest.write_bytes(good)
    topic.insert([3])
    site.wait_for_ids([1, 2, 3])
