"""Tables are discovered, evolved, reloaded and rebuilt while a cluster runs."""

import signal

import iceberg
import masks
from databases_config import configure, listed, types, untyped, versions
from harness import ID_AND_V, OPEN, Topic, as_lines, debezium, insert, row, table_text, until
from problem_list import messages

FAST = "flush = { interval_s = 1; };"
WITH_N = f'{ID_AND_V}, {{ name = "n"; type = "long"; }}'


def shards_with_files(site, table):
    return {path.name.split("-")[0] for path in site.files(table=table)}


def wait_for_versions(site, wanted, *columns, table="shop_t"):
    until(lambda: versions(site, *columns, table=table) == wanted, f"{table} to have {wanted[:5]}")


def assert_none_restarted(cluster):
    assert all(len(node.processes) == 1 and node.process.poll() is None for node in cluster.nodes if node.processes)


def test_nodes_discover_and_evolve_the_same_tables_at_once(site, topic, cluster):
    configure(site, top=FAST, topics=topic.name, tables='{ name = "shop_t"; shards = 4; }')
    cluster.configure(shards=4)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)
    tables, keys = ["t", *(f"small{n}" for n in range(8))], range(20)
    topic.send((key, untyped("insert", 1, row(key, key), table)) for table in tables for key in keys)
    # Each partition, and so each node, brings another column, and widens `v` in its own way.
    later = [row([1 << 40, 2.5, "text", 7][key % 4], key, **{f"c{key % 4}": key}) for key in keys]
    topic.send((each["id"], untyped("update", 2, each)) for each in later)

    wait_for_versions(site, [(each["id"], str(value)) for each in later for value in (each["id"], each["v"])], "v")
    outsider.call("flush")
    assert types(outsider) == {"id": "long", "v": "string"} | {f"c{n}": "long" for n in range(4)}
    assert {r["id"]: r[f"c{r['id'] % 4}"] for r in site.rows(table="shop_t") if r["zipper_version"] == 2} == {
        key: key for key in keys
    }
    assert len(shards_with_files(site, "shop_t")) == 4
    for table in tables[1:]:
        assert site.ids(f"shop_{table}") == list(keys) and len(site.files(table=f"shop_{table}")) == 1
    assert len(set().union(*(shards_with_files(site, f"shop_{table}") for table in tables[1:]))) > 1
    assert listed(first).keys() == listed(outsider).keys() == {f"shop_{table}" for table in tables}
    for table in tables:
        iceberg.assert_follows(site, table=f"shop_{table}")

    first.kill()
    topic.send([(0, untyped("insert", 3, row("new", 1), "late"))])
    wait_for_versions(site, [(1, "new")], "v", table="shop_late")
    second.call("verify")


def test_a_reload_changes_one_table_and_leaves_the_files_of_the_others(site, topic, cluster):
    other, added = Topic(), Topic()
    kept = table_text(other, name="kept")
    site.tables(table_text(topic), kept)
    cluster.configure(shards=3)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)
    for each in topic, other, added:
        each.insert(range(12))
    site.wait_for_ids(range(12))
    site.wait_for_ids(range(12), "kept")
    files, shards = site.files(table="kept"), first.shards()

    site.tables(table_text(topic, columns=WITH_N), kept, table_text(added, name="added", settings="shards = 1;"))
    cluster.configure(shards=3)
    assert "warning" not in outsider.call("reload").stderr
    topic.send((key, debezium("u", 50, row("b", key, n=key))) for key in range(12))
    site.wait_for_ids(range(12), "added")
    site.wait_for_ids([*range(12)] * 2)
    first.call("flush")
    assert sorted(r["n"] for r in iceberg.assert_follows(site).rows() if r["v"] == "b") == list(range(12))
    assert site.files(table="kept") == files and len(shards_with_files(site, "added")) == 1
    assert first.shards() == shards
    assert_none_restarted(cluster)

    site.tables(table_text(topic, columns=WITH_N, key='"v"'), kept)
    cluster.configure(shards=3)
    assert "its key has changed" in first.call("reload", code=2).stderr
    site.tables(table_text(topic, columns=WITH_N, settings="shards = 1;"), kept)
    cluster.configure(shards=3)
    assert "'shards' has changed" in outsider.call("reload", code=2).stderr
    other.insert([12])
    site.wait_for_ids(range(13), "kept")


def test_a_node_with_the_old_config_waits_and_says_so_until_it_has_the_new_one(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    edited, stale, _ = cluster.nodes
    cluster.start(edited, stale)
    site.tables(table_text(topic, columns=WITH_N))
    cluster.configure(shards=2, only=edited)
    assert "does not have the new config yet" in edited.call("reload").stderr
    topic.send((key, debezium("c", 1, row("a", key, n=key))) for key in range(12))
    until(lambda: any("tables.t.columns" in text for _, text in messages(edited, "intake_stalled")), "the problem")
    assert "waits until its config file" in edited.call("flush", code=1).stderr
    assert messages(edited, "kafka_down") == []
    stale.process.send_signal(signal.SIGHUP)
    until(lambda: "goes on with the config that it had" in stale.log(), "the old config to be refused")

    cluster.configure(shards=2)
    site.wait_for_ids(range(12))
    assert sorted(r["n"] for r in site.rows()) == list(range(12))
    until(lambda: not messages(edited, "intake_stalled"), "the problem to end")
    assert_none_restarted(cluster)


def test_a_table_gets_a_new_key_while_its_changes_keep_coming(site, topic, cluster):
    other = Topic()
    kept = table_text(other, name="kept")
    site.tables(table_text(topic), kept)
    cluster.configure(shards=3)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)
    other.insert(range(12))
    topic.send((key, debezium("c", key, row(f"v{key}", key % 3))) for key in range(30))
    site.wait_for_ids(key % 3 for key in range(30))
    site.wait_for_ids(range(12), "kept")
    files = site.files(table="kept")

    site.tables(table_text(topic, key='"v"'), kept)
    cluster.configure(shards=3)
    rebuild, count = outsider.spawn("backfill", "--rebuild", "--table", "t"), 30

    def send_another():
        nonlocal count
        topic.send([(count, debezium("c", count, row(f"v{count}", count % 3)))])
        count += 1
        return rebuild.poll() is not None

    until(send_another, "the rebuild to end", within_s=90)
    assert rebuild.returncode == 0, (outsider.folder / "command.log").read_text()
    send_another()
    wanted = sorted((key % 3, f"v{key}", key, OPEN) for key in range(count))
    until(lambda: sorted(site.chains()) == wanted, "every change to be a chain of its own")
    first.call("flush")
    iceberg.assert_follows(site)
    assert site.files(table="kept") == files
    assert first.process.poll() is None and second.process.poll() is None
    first.call("verify")


def test_a_rebuild_that_would_lose_changes_is_refused_unless_it_is_forced(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    first, second, _ = cluster.nodes
    topic.insert(range(8))
    first.call("backfill")
    first.load(map(insert, range(8, 11)))
    assert "would lack 3 of" in second.call("backfill", "--rebuild", code=1).stderr
    assert site.ids() == list(range(11))

    cluster.start(first, second)
    assert "would lack 3 of" in second.call("backfill", "--rebuild", code=1).stderr
    topic.insert([11])
    site.wait_for_ids(range(12))
    first.call("backfill", "--rebuild", "--force")
    topic.insert([12])
    site.wait_for_ids([*range(8), 11, 12])
    first.call("verify")


def test_a_discovered_table_is_rebuilt_into_more_shards(site, topic, cluster):
    configure(site, top=FAST, topics=topic.name)
    cluster.configure(shards=3)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)

    def add(keys):
        topic.send((key, untyped("insert", key, row("a", key), table)) for table in "tu" for key in keys)
        for table in "tu":
            site.wait_for_ids(range(keys.stop), f"shop_{table}")

    add(range(20))
    configure(site, top=FAST, topics=topic.name, tables='{ name = "shop_t"; shards = 3; }')
    cluster.configure(shards=3)
    outsider.call("backfill", "--rebuild", "--table", "shop_t")
    add(range(20, 40))
    assert [len(shards_with_files(site, table)) for table in ("shop_t", "shop_u")] == [3, 1]
    assert_none_restarted(cluster)
    first.call("verify")


def test_a_listed_table_that_is_then_discovered_keeps_its_keys_in_their_shards(site, topic, cluster):
    listing = f'{{ name = "shop_t"; topics = ["{topic.name}"]; source = "shop.t"; evolve = true; }}'
    configure(site, top=FAST, topics=topic.name, tables=listing)
    cluster.configure(shards=3)
    node = cluster.nodes[0]
    cluster.start(node)
    topic.send((key, untyped("insert", 1, row("a", key))) for key in range(6))
    site.wait_for_ids(range(6), "shop_t")

    configure(site, top=FAST, topics=topic.name)
    cluster.configure(shards=3)
    node.call("reload")
    topic.send((key, untyped("update", 2, row("b", key))) for key in range(6))
    advice = '{ name = "shop_t"; shards = 3; }'
    until(lambda: sum(advice in letter["reason"] for letter in site.rejected()) >= 6, "the updates to be rejected")
    configure(site, top=FAST, topics=topic.name, tables=advice)
    cluster.configure(shards=3)
    node.call("reload")
    node.call("load", "--rejected")
    assert versions(site, "v", "zipper_version") == [(key, v, n) for key in range(6) for n, v in enumerate("ab", 1)]


def test_an_old_config_on_another_machine_changes_nothing(site, topic, cluster):
    site.tables(table_text(topic), table_text(name="kept"))
    cluster.configure(shards=2)
    node, _, outsider = cluster.nodes
    site.tables(table_text(topic), table_text(name="kept", columns=WITH_N))
    cluster.configure(shards=2, only=node)
    cluster.start(node)
    for command in ["reload"], ["backfill", "--rebuild", "--table", "t"]:
        assert (
            "tables.kept.columns differs in the config file of a running node" in outsider.call(*command, code=1).stderr
        )
    topic.insert([1])
    site.wait_for_ids([1])


def start_held_rebuild(machine, table, node):
    """It reads its input before the topics, so it goes on once that is closed."""
    rebuild = machine.spawn("backfill", "--rebuild", "--table", table, "-")
    until(lambda: node.metric("zipperd_problems", code="rebuild_unfinished") == [1], "the rebuild to begin")
    return rebuild


def test_columns_that_come_during_a_rebuild_keep_their_field_ids(site, topic, cluster):
    configure(site, top=FAST, topics=topic.name)
    cluster.configure(shards=2)
    node, _, outsider = cluster.nodes
    cluster.start(node)
    topic.send([(0, untyped("insert", 1, row("a", 0)))])
    site.wait_for_ids([0], "shop_t")
    rebuild = start_held_rebuild(outsider, "shop_t", node)
    # The rebuild reads the partitions in another order than that of these changes.
    for count, (partition, more) in enumerate([(3, {"n": 7}), (2, {"o": 2.5}), (1, {"m": "x"})], 2):
        topic.send([(partition, untyped("insert", count, row("a", count - 1, **more)))])
        site.wait_for_ids(range(count), "shop_t")
    node.call("flush")
    fields = {field["name"]: field for field in iceberg.assert_follows(site, table="shop_t").fields()}
    node.process.send_signal(signal.SIGHUP)
    until(lambda: "reloaded" in node.log(), "the node to reload")

    rebuild.stdin.close()
    assert rebuild.wait(60) == 0, (outsider.folder / "command.log").read_text()
    assert {field["name"]: field for field in iceberg.assert_follows(site, table="shop_t").fields()} == fields
    assert versions(site, "n", "m") == [(0, None, None), (1, 7, None), (2, None, None), (3, None, "x")]


def test_a_killed_rebuild_shows_until_a_reload_and_one_after_an_erasure_succeeds(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=3)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)
    topic.insert(range(9))
    site.wait_for_ids(range(9))
    start_held_rebuild(outsider, "t", first).kill()
    assert "a rebuild is under way" in first.call("erase", "t", 0, code=1).stderr
    assert messages(outsider, "rebuild_unfinished") != []
    outsider.call("reload")
    assert messages(outsider, "rebuild_unfinished") == []

    first.call("erase", "t", 0)
    outsider.call("backfill", "--rebuild")
    assert site.ids() == list(range(1, 9))
    assert "no longer has the offset" not in first.log() + second.log()


def test_a_failed_rebuild_with_an_edited_config_stops_no_table_and_can_be_repeated(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)
    topic.insert(range(8))
    dump = outsider.file(as_lines(map(insert, range(8, 11))), ".jsonl")
    outsider.call("load", dump)
    site.tables(table_text(topic, settings="shards = 1;"))
    cluster.configure(shards=2)
    assert "would lack 3 of" in outsider.call("backfill", "--rebuild", code=1).stderr
    topic.insert([11])
    site.wait_for_ids(range(12))

    outsider.call("backfill", "--rebuild", dump)
    assert site.ids() == list(range(12)) and len(shards_with_files(site, "t")) == 1


def test_a_rebuild_needs_its_config_on_every_owner_both_at_its_start_and_at_its_end(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    committer, other, outsider = cluster.nodes
    cluster.start(committer, other)
    if 0 not in committer.shards():
        committer, other = other, committer
    topic.insert(range(12))
    old, refusal = other.config.read_text(), "tables.t.key differs in the config file of a running node"
    site.tables(table_text(topic, key='"id", "v"'))
    cluster.configure(shards=2)
    rebuild = start_held_rebuild(outsider, "t", committer)
    assert "a rebuild is under way" in outsider.call("run", code=2).stderr
    other.config.write_text(old)
    rebuild.stdin.close()
    assert rebuild.wait(60) == 1 and refusal in (outsider.folder / "command.log").read_text()
    assert refusal in outsider.call("backfill", "--rebuild", code=1).stderr
    cluster.configure(shards=2)
    other.config.write_text(other.config.read_text().replace(f":{other.port}", f":{outsider.port}"))
    assert "'http.listen' needs a restart" in outsider.call("backfill", "--rebuild", code=1).stderr
    topic.insert([12])
    site.wait_for_ids(range(13))


def start_held_load(site, node):
    """It has sent the key 100, and goes on until its input is closed."""
    load = node.spawn("load", "-")
    load.stdin.write(as_lines([insert(100)]).encode())
    load.stdin.flush()
    until(lambda: 100 in site.ids(), "the load's first row")
    return load


def test_a_load_that_a_rebuild_has_overtaken_does_not_claim_success(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    node, loader, outsider = cluster.nodes
    cluster.start(node)
    load = start_held_load(site, loader)
    start_held_rebuild(outsider, "t", node)
    load.stdin.close()
    assert load.wait(60) == 1 and "busy with a rebuild" in (loader.folder / "command.log").read_text()
    assert "busy with a rebuild" in loader.call("load", "--rejected", code=1).stderr


def test_a_command_on_a_node_does_not_keep_it_from_following_a_reload(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    node, _, outsider = cluster.nodes
    cluster.start(node)
    load = start_held_load(site, node)
    site.tables(table_text(topic, columns=WITH_N))
    cluster.configure(shards=2)
    assert "warning" not in outsider.call("reload").stderr
    assert load.wait(60) == 1 and "the node must reload" in (node.folder / "command.log").read_text()
    topic.insert(range(8))
    site.wait_for_ids([*range(8), 100])


def test_a_rebuild_changes_a_mask_but_adds_none(site, topic, cluster):
    def mask(v, n="", fields='"v"'):
        masked = f'{{ name = "v"; from = [{fields}]; type = "string"; mask = "{v}"; }}'
        columns = f'{{ name = "id"; type = "long"; }}, {masked}, {{ name = "n"; type = "long"; {n} }}'
        site.tables(table_text(topic, columns=columns), top=masks.TOP)
        cluster.configure(shards=2)

    mask("last4")
    node, _, outsider = cluster.nodes
    cluster.start(node)
    topic.send([(0, debezium("c", 1, row(masks.PHONE, 1, n=5)))])
    site.wait_for_ids([1])
    for addition in {"n": 'mask = "null";'}, {"fields": '"v", "w"'}:
        mask("hash", **addition)
        assert "zipperd reshard" in outsider.call("backfill", "--rebuild", "--force", code=2).stderr
    mask("hash")
    assert "backfill --rebuild" in outsider.call("reload", code=2).stderr
    outsider.call("backfill", "--rebuild", "--force")
    topic.send([(0, debezium("c", 2, row(masks.PHONE, 2, n=5)))])
    site.wait_for_ids([1, 2])
    assert [each["v"] for each in site.rows()] == [masks.hashed(masks.PHONE)] * 2


def test_a_rebuild_changes_the_mask_of_a_part_of_a_field_but_not_which_part(site, topic, cluster):
    def mask(kind, field="v", path="$.a"):
        masked = f'{{ name = "part"; from = "{field}"; path = "{path}"; type = "string"; mask = "{kind}"; }}'
        site.tables(table_text(topic, columns=f'{{ name = "id"; type = "long"; }}, {masked}'), top=masks.TOP)
        cluster.configure(shards=2)

    mask("last4")
    node, _, outsider = cluster.nodes
    cluster.start(node)
    topic.send([(0, debezium("c", 1, row({"a": masks.PHONE, "b": "in clear"}, 1, w={"a": "in clear"})))])
    site.wait_for_ids([1])
    for other_part in {"path": "$.b"}, {"field": "w"}:
        mask("hash", **other_part)
        assert "zipperd reshard" in outsider.call("backfill", "--rebuild", "--force", code=2).stderr
    mask("hash")
    outsider.call("backfill", "--rebuild", "--force")
    assert [each["part"] for each in site.rows()] == [masks.hashed(masks.PHONE)]


def test_a_rebuild_changes_the_mask_key_once_every_owner_has_the_new_one(site, topic, cluster):
    def use_key(secret, *nodes):
        site.tables(table_text(topic, columns=masks.columns()), top=f'mask_key = "{secret}";')
        for node in nodes:
            cluster.configure(shards=2, only=node)

    first, second, outsider = cluster.nodes
    new_secret = masks.SECRET[::-1]
    use_key(masks.SECRET, *cluster.nodes)
    cluster.start(first, second)
    topic.send((key, debezium("c", 1, masks.person(key=key))) for key in range(4))
    site.wait_for_ids(range(4))
    use_key(new_secret, first, outsider)
    assert "mask_key differs" in outsider.call("backfill", "--rebuild", "--force", code=1).stderr
    use_key(new_secret, second)
    outsider.call("backfill", "--rebuild", "--force")
    topic.send((key, debezium("c", 1, masks.person(key=key))) for key in range(4, 8))
    site.wait_for_ids(range(8))
    assert {each["phone"] for each in site.rows()} == {masks.hashed(masks.PHONE, new_secret)}
