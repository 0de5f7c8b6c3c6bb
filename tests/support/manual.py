"""Takes the examples out of the README and docs/, so that tests run what a reader sees."""

from __future__ import annotations

import json
import os
import re
import subprocess
import textwrap
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import shop
from harness import BINARY, ROOT, Site
from mock_kafka import MockTopic, mock_cluster

README = ROOT / "README.md"
DOCS = ROOT / "docs"
FIRST_TABLE = DOCS / "getting-started/first-table.md"
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PATH_WITH_ZIPPERD = f"{Path(BINARY).parent}{os.pathsep}{os.environ['PATH']}"


class Block(NamedTuple):
    page: Path
    language: str
    text: str

    @property
    def title(self) -> str:
        """The first line, without its comment mark."""
        return self.text.splitlines()[0].lstrip("-# ")


def blocks(*languages: str) -> list[Block]:
    return [
        Block(page, language, textwrap.dedent(text))
        for page in PAGES
        for _, language, text in FENCE.findall(page.read_text())
        if language in languages
    ]


def block_with(words: str, language: str, page: Path = README) -> str:
    [text] = [block.text for block in blocks(language) if block.page == page and words in block.text]
    return text


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def tables(page: Path, heading: str) -> list[list[list[str]]]:
    """The rows of each table directly under a heading, without the header or the backticks."""
    [section] = re.findall(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", prose(page), re.MULTILINE | re.DOTALL)
    return [
        [[cell.strip() for cell in line.replace("`", "").split("|")[1:-1]] for line in table.splitlines()[2:]]
        for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)
    ]


def shell(script: str, folder: Path) -> str:
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": PATH_WITH_ZIPPERD},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, f"{script}exited {done.returncode}: {done.stderr[-600:]}"
    return done.stdout


def simulate_shop(orders: int = 1000) -> tuple[list[shop.Change], shop.Truth]:
    truth = shop.Truth()
    return list(shop.binlog(orders, truth=truth)), truth


def load_orders(site: Site, changes: list[shop.Change]) -> None:
    """The table that the docs query."""
    site.orders('"zipper", "latest", "changes"')
    site.load(map(shop.debezium, changes))


def draft_first_table(site: Site, brokers: str = "localhost:9092") -> None:
    """The first step of first-table.md, with the edits that it asks for."""
    site.name = "trade_order"
    (site.folder / "trade_order.sql").write_text(block_with("CREATE TABLE", "sql", FIRST_TABLE))
    shell(block_with("zipperd init --ddl", "sh", FIRST_TABLE), site.folder)
    config = site.config.read_text()
    *changed, added = block_with("timezone", "conf", FIRST_TABLE).replace("localhost:9092", brokers).splitlines()
    for line in changed:
        config, count = re.subn(rf"^{line.split()[0]} = .*", line, config, flags=re.MULTILINE)
        assert count == 1, f"init printed no line for {line}"
    site.config.write_text(f"{config}{added}\n")


def load_first_table(site: Site) -> None:
    """That page's way round having no topic."""
    (site.folder / "tests").symlink_to(ROOT / "tests")
    shell(block_with("shop.py", "sh", FIRST_TABLE), site.folder)


def follow_the_readme(site: Site, changes: list[shop.Change]) -> None:
    """The README's commands, on a broker that has only the shop's orders."""
    site.name = "trade_orders"
    with mock_cluster() as cluster:
        topic = MockTopic(cluster, "shop.trade.orders", partitions=4)
        for change in changes:
            key = (change.after or change.before or {})["id"]
            event = shop.debezium(change).replace('"table":"trade_order"', '"table":"orders"')
            topic.producer.produce(topic.name, event, json.dumps({"id": key}), partition=key % topic.partitions)
        assert topic.producer.flush(30) == 0

        shell(block_with("zipperd init", "sh").replace("localhost:9092", cluster.address), site.folder)
        # Tests run side by side, so they cannot share the default port.
        site.config.write_text(f'{site.config.read_text()}http = {{ listen = "127.0.0.1:{site.port}"; }};\n')
        assert block_with("zipperd run", "sh").split() == ["zipperd", "run", "-c", site.config.name]
        try:
            service = site.serve()
            site.wait_for_changes(len(changes))
            site.call("flush")
            site.stop(service)
        finally:
            site.stop_all()


def statuses_at(changes: list[shop.Change], moment: str) -> Counter[int]:
    """How many of the source's rows had each status, including those that are only flagged as deleted."""
    rows = {(c.after or c.before or {})["id"]: c.after for c in changes if shop.clock(c.second) <= moment}
    return Counter(row["order_status"] for row in rows.values() if row)
