"""Holds the README and docs/ to the program. Their SQL is run by tests/e2e/test_docs_queries.py."""

import json
import re
import shlex
import subprocess
import tempfile
import uuid
from collections import Counter
from datetime import datetime

import pytest

import duck
import manual
import shop
from harness import BINARY, ROOT, SCHEMAS, SHANGHAI, T0, Topic, assert_same, debezium, row, seconds, table_text, until
from manual import DOCS, FIRST_TABLE, README

CHAINS, METRICS = DOCS / "reference/chains.md", DOCS / "reference/metrics.md"
CONNECTORS = DOCS / "getting-started/connectors.md"
LISTS = {"tables", "databases"}
# Configs are fenced as conf, or left plain.
CONFIGS = [block for block in manual.blocks("conf", "") if block.language or re.match(r"\w+ = ", block.text)]


def output_of(*arguments):
    return subprocess.check_output([BINARY, *arguments], text=True)


def commands():
    return re.findall(r"^  (\w+)  ", output_of("--help").split("Commands:")[1].split("Examples:")[0], re.MULTILINE)


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def accepted_settings(group="{}"):
    """The names that zipperd offers for an unknown setting in the place of {}."""
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(group.replace("{}", "zzzzzzzzzzzz = 1;"))
        config.flush()
        message = subprocess.run([BINARY, "status", "-c", config.name], capture_output=True, text=True).stderr
    return set(re.findall(r"\w+", message.partition("choose from")[2])) - {"and"}


def documented_settings(heading):
    return {cells[0] for table in manual.tables(DOCS / "reference/settings.md", heading) for cells in table}


def second_of(text):
    """A time such as "10-04 09:00", as seconds after T0."""
    return int(datetime.fromisoformat(f"2024-{text}").replace(tzinfo=SHANGHAI).timestamp()) - T0


def assert_holds_the_shop(site, truth):
    bounds = ("zipper_start_time", "zipper_end_time", "pt")

    # The first table has no address, so a move in the same second as a payment is no version of it.
    def lasting(rows, *columns):
        return [[r[name] for name in columns + bounds] for r in rows if r["zipper_start_time"] != r["zipper_end_time"]]

    assert_same(
        lasting(site.rows(), "order_status", "pay_amount"), lasting(truth.zipper, "order_status_code", "pay_amt")
    )


def test_the_readme_leads_from_a_broker_to_a_query(site, monkeypatch):
    changes, _ = manual.simulate_shop()
    manual.follow_the_readme(site, changes)

    monkeypatch.chdir(site.folder)
    with duck.connect() as database:
        database.execute(manual.block_with("CREATE VIEW", "duckdb"))
        found = database.execute(manual.block_with("Orders by status", "sql")).fetchall()
    assert len(found) > 1 and dict(found) == manual.statuses_at(changes, "2024-10-05 12:00:00")


def test_the_first_table_leads_from_a_create_table_and_a_topic_to_the_files(site):
    changes, truth = manual.simulate_shop()
    topic = Topic(name=f"{uuid.uuid4().hex}.trade.trade_order")
    try:
        topic.send(((change.after or change.before)["id"], shop.debezium(change)) for change in changes)
        manual.draft_first_table(site, topic.brokers)
        # Other tests' topics on this broker may match the guessed pattern too.
        [pattern] = re.findall(r'topics = \["(.*?)"\]', site.config.read_text())
        assert re.match(pattern, topic.name)
        site.config.write_text(site.config.read_text().replace(pattern, topic.name))
        printed = manual.shell(manual.block_with("zipperd backfill", "sh", FIRST_TABLE), site.folder)
    finally:
        topic.admin.delete_topics([topic.name])[topic.name].result(30)
    assert "Version 1, from 2024-10-01 00:00:00" in printed
    assert "trade_order_zipper" in (site.folder / "tables.sql").read_text()
    assert_holds_the_shop(site, truth)


def test_the_first_table_has_a_way_with_no_topic_that_ends_in_duckdb(site, monkeypatch):
    manual.draft_first_table(site)
    manual.load_first_table(site)
    truth = manual.simulate_shop()[1]
    assert_holds_the_shop(site, truth)

    monkeypatch.chdir(site.folder)
    with duck.connect() as database:
        database.execute(manual.block_with("CREATE VIEW", "duckdb", FIRST_TABLE))
        found = database.execute(manual.block_with("Orders by status", "sql", FIRST_TABLE)).fetchall()
    at_noon = [r for r in truth.zipper if r["zipper_start_time"] <= "2024-10-05 12:00:00" < r["zipper_end_time"]]
    assert at_noon and dict(found) == Counter(r["order_status_code"] for r in at_noon)


def test_the_chinese_readme_has_the_same_examples():
    def without_comments(page):
        texts = (text for _, _, text in manual.FENCE.findall(page.read_text()))
        return [re.sub(r" *(#|-- ).*", "", text) for text in texts]

    assert without_comments(ROOT / "README.zh-CN.md") == without_comments(README)


def test_the_mysql_connector_has_the_settings_of_the_compose_stack():
    documented = json.loads(manual.block_with("MySqlConnector", "json", CONNECTORS))
    assert json.loads((ROOT / "deploy/compose/connector.json").read_text()).items() <= documented.items()


def test_every_python_example_is_run():
    assert [block.title for block in manual.blocks("python")] == ["Current orders, by status", "One commit in Spark"]


def test_python_counts_the_current_orders(site, monkeypatch, capsys):
    changes, truth = manual.simulate_shop()
    manual.load_orders(site, changes)
    monkeypatch.chdir(site.folder)
    monkeypatch.setenv("PATH", manual.PATH_WITH_ZIPPERD)
    exec(manual.block_with("Current orders, by status", "python", DOCS / "guides/querying.md"), {})
    assert capsys.readouterr().out == f"{sorted(Counter(r['order_status_code'] for r in truth.latest).items())}\n"


def test_the_cut_over_gives_unbroken_chains(site):
    changes, truth = manual.simulate_shop()
    stream_starts, dumped_at = shop.OPENING_S + 10 * shop.DAY, shop.OPENING_S + 11 * shop.DAY
    table = {(c.after or c.before)["id"]: c.after for c in changes if c.second < dumped_at}
    rows = [shop.with_clock(r) for r in table.values() if r]
    lines = [",".join(rows[0])] + [
        ",".join(r"\N" if v is None else '"{}"'.format(str(v).replace('"', '""')) for v in r.values()) for r in rows
    ]
    (site.folder / "trade_order.csv").write_text("\n".join(lines))
    site.orders()
    manual.shell(
        manual.block_with("trade_order.csv", "sh", DOCS / "getting-started/from-nightly-sql.md").splitlines()[0],
        site.folder,
    )
    site.load(shop.debezium(change) for change in changes if change.second >= stream_starts)

    def after_the_dump(rows):
        return [r | {"zipper_version": 0} for r in rows if r["zipper_end_time"] >= shop.clock(dumped_at)]

    assert_same(after_the_dump(site.rows()), after_the_dump(truth.zipper))


def whole_config(example):
    """The example, with whatever else a config needs."""
    names = set(re.findall(r"^(\w+) = ", example, re.MULTILINE))
    if "tables" in names:
        return example
    if names <= accepted_settings():
        return f"{example}tables = ({table_text(name='orders')});\n"
    if "columns" in names:
        key = "" if "key" in names else f"key = [{re.findall(r'name = (.*?);', example)[0]}];"
        return f'tables = ({{ name = "orders"; {key}\n{example}}});\n'
    orders = re.sub(rf"^  ({'|'.join(names)}) = .*\n", "", (SCHEMAS / "orders.conf").read_text(), flags=re.MULTILINE)
    return orders.replace("  columns = (", f"{example}  columns = (")


@pytest.mark.parametrize("example", CONFIGS, ids=lambda block: f"{block.page.stem}-{block.text.split()[0]}")
def test_a_config_example_is_accepted(site, example, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", example.text):
        monkeypatch.setenv(name, "secret")
    # Each URL of a storage becomes a relative path, since its server does not exist.
    site.config.write_text(re.sub(r'"(s3|hdfs)://', '"', whole_config(example.text)))
    done = site.call("wait", "orders", "2024-10-04", "--timeout", 0, code=1)  # it connects to nothing
    assert "orders has no watermark yet" in done.stderr


def test_every_setting_is_documented():
    table = f"tables = ({table_text()});"
    groups = {name: accepted_settings(f"{table} {name} = {{ {{}} }};") for name in accepted_settings() - LISTS}
    top = {f"{group}.{name}" for group, names in groups.items() for name in names}
    assert documented_settings("The process") == top | {name for name, names in groups.items() if not names} | LISTS
    of_table, of_database = accepted_settings("tables = ({ {} });"), accepted_settings("databases = ({ {} });")
    assert documented_settings("A table") == of_table
    assert documented_settings("A database") | (of_table & of_database) == of_database
    assert documented_settings("A column") == accepted_settings('tables = ({ name = "t"; columns = ({ {} }); });')


def test_every_command_and_option_is_documented():
    sections = dict(
        re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", (DOCS / "reference/commands.md").read_text(), re.M | re.S)
    )
    assert sorted(sections) == sorted(commands())
    for command, section in sections.items():
        assert options_in(section) == options_in(output_of(command, "--help")), command
    common = output_of("--help").split("Common options:")[1].split("Examples:")[0]
    assert options_in(common) <= options_in((DOCS / "reference/commands.md").read_text().split("## demo")[0])


def test_help_names_every_option_that_a_command_takes():
    known = re.findall(r'\] = \{"([a-z-]+)"', (ROOT / "src/cli/arguments.c").read_text())
    common = options_in(output_of("--help").split("Common options:")[1].split("Examples:")[0])
    for command in commands():
        named = options_in(output_of(command, "--help")) | common
        for option in {f"--{name}" for name in known} - named:
            done = subprocess.run([BINARY, command, "--help", option, "x"], capture_output=True, text=True)
            assert f"takes no {option}" in done.stderr


def test_command_lines_use_real_commands_and_options():
    lines = [
        line
        for block in manual.blocks("sh")
        for line in re.findall(r"(?:^|\| )zipperd ([^|>&#\n]*)", block.text, re.MULTILINE)
    ]
    assert len(lines) > 10
    for line in lines:
        # With --help, the options are parsed but the command is not run.
        assert output_of(*shlex.split(line), "--help").startswith(f"Usage: zipperd {line.split()[0]}")


def test_every_metric_and_status_member_is_documented(site, topic):
    site.tables(table_text(topic), top='backup = { dir = "var/backup"; }; cluster = { shards = 1; };')
    site.serve()
    topic.insert([1])
    site.wait_for_ids([1])
    until(lambda: site.metric("zipperd_consumer_lag"), "the lag to be known")
    topic.send([(0, "{broken")])
    until(lambda: site.metric("zipperd_problems"), "the dead letter to be a problem")

    metrics = site.get("/metrics")
    [documented] = manual.tables(METRICS, "Metrics")
    assert {cells[0] for cells in documented} == set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
    for name, labels, _ in documented:
        series = re.findall(rf"^{name}\{{(.*?)\}}", metrics, re.MULTILINE)
        assert set(re.findall(r"\w+", labels)) == set(re.findall(r'(\w+)="', " ".join(series))), name

    status = json.loads(site.call("status", "--json").stdout)
    [members] = manual.tables(METRICS, "Status as JSON")
    described = {name: set(re.findall(r"\w+", text)) for names, text in members for name in names.split(", ")}
    assert set(described) == set(status)
    assert {*status["kafka"], *status["kafka"]["partitions"][0]} <= described["kafka"]
    assert set(status["tables"][0]) <= described["tables"]
    assert set(status["problems"][0]) <= described["problems"]
    assert set(status["commit"]) <= described["commit"]
    assert set(status["flush"]) <= described["flush"]
    assert set(status["backup"]) <= described["backup"]
    assert {*status["cluster"], *status["cluster"]["shards"][0]} <= described["cluster"]


def test_the_runbook_has_a_section_for_each_alert():
    alerts = re.findall(r"- alert: (\w+)", (ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert alerts and re.findall(r"^## (\w+)", (DOCS / "guides/runbook.md").read_text(), re.MULTILINE) == alerts


def test_the_design_names_every_module_and_the_stored_formats(site):
    design = DOCS / "internals/design.md"
    assert {cells[0] for cells in manual.tables(design, "Modules")[0]} == {p.name for p in (ROOT / "src").iterdir()}
    [state_format] = re.findall(r"ZD_STATE_FORMAT = (\d+)", (ROOT / "include/zipperd/store/store.h").read_text())
    assert f"## The state: format {state_format}\n" in design.read_text()

    site.table()
    site.load([debezium("c", 0, row("a"))])
    manifest = json.loads((site.out / "_manifests/0/0000000001.json").read_text())
    [members] = manual.tables(design, f"The manifest: format {manifest['format']}")
    assert {name for names, _ in members for name in names.split(", ")} == set(manifest)


def test_the_dead_letter_example(site):
    letter = json.loads(manual.block_with("reason", "json", DOCS / "reference/files.md"))
    site.table()
    site.call("load", "-", stdin=letter["message"], code=3)
    assert site.rejected() == [letter]


def test_the_example_of_order(site):
    changes = manual.tables(CHAINS, "Order")[1]
    site.table()
    site.load(
        debezium("u", second_of(f"10-04 {logged}"), row(status), captured=second_of(f"10-04 {seen}"), pos=int(position))
        for status, logged, position, seen, _ in changes
    )
    assert {r["v"]: r["zipper_version"] for r in site.rows()} == {cells[0]: int(cells[-1]) for cells in changes}


def test_the_example_of_merging(site):
    [merges] = manual.tables(CHAINS, "Merging")
    [sent] = re.findall(r"With the values\s(.*) sent in turn", CHAINS.read_text())
    names = [json.loads(cells[0]) for cells in merges]
    columns = [f'{{ name = "{name}"; from = "v"; type = "int"; merge = "{name}"; }}' for name in names]
    site.table(columns=", ".join(['{ name = "id"; type = "long"; }', '{ name = "turn"; type = "int"; }', *columns]))
    site.load(debezium("u", turn, row(value, turn=turn)) for turn, value in enumerate(json.loads(f"[{sent}]")))
    for name, (_, _, held) in zip(names, merges, strict=True):
        assert [version[1] for version in site.chains(name)] == json.loads(f"[{held}]"), name


def test_the_example_of_the_fold(site):
    changes, versions = manual.tables(CHAINS, "An example")
    expected = {}
    for setting, status, start, end in versions:
        chain = expected.setdefault(setting or list(expected)[-1], [])
        chain.append((status, second_of(start), end if end == "open" else second_of(end)))
    assert len(expected) > 1

    ops = {"insert": "c", "update": "u", "delete": "d"}
    for setting, chain in expected.items():
        site.table(f"{setting};")
        site.load(debezium(ops[op], second_of(logged), row(status)) for logged, op, status in changes)
        assert chain == [
            (
                r["v"] + (", deleted" if r.get("zipper_deleted") else ""),
                seconds(r["zipper_start_time"]),
                seconds(r["zipper_end_time"]),
            )
            for r in sorted(site.rows(), key=lambda r: r["zipper_version"])
        ], setting


def anchors(page):
    headings = re.findall(r"^#+ (.*)", manual.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    links = [(page, link) for page in manual.PAGES for link in re.findall(r"\]\((?!http)(.*?)\)", manual.prose(page))]
    assert links
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_index_lists_every_page_under_its_group():
    index = DOCS / "README.md"
    listed = set()
    for group in ("Getting started", "Guides", "Reference", "Internals"):
        [pages] = manual.tables(index, group)
        paths = {DOCS / re.findall(r"\]\((.*)\)", cells[0])[0] for cells in pages}
        assert {path.parent.name for path in paths} == {group.lower().replace(" ", "-")}
        listed |= paths
    assert listed == set(DOCS.rglob("*.md")) - {index}
