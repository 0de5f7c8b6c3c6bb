"""Takes the examples out of the README and docs/, so that tests run what a reader sees."""

from __future__ import annotations

import os
import re
import subprocess
import textwrap
from pathlib import Path
from typing import NamedTuple

import shop
from harness import BINARY, ROOT, Site

README = ROOT / "README.md"
DOCS = ROOT / "docs"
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


def draft_readme_config(site: Site, brokers: str = "localhost:9092") -> None:
    """The README's first step, with the edits that it asks for."""
    site.name = "trade_order"
    (site.folder / "trade_order.sql").write_text(block_with("CREATE TABLE", "sql"))
    shell(block_with("zipperd init", "sh"), site.folder)
    config = site.config.read_text()
    *changed, added = block_with("timezone", "conf").replace("localhost:9092", brokers).splitlines()
    for line in changed:
        config, count = re.subn(rf"^{line.split()[0]} = .*", line, config, flags=re.MULTILINE)
        assert count == 1, f"init printed no line for {line}"
    site.config.write_text(f"{config}{added}\n")


def load_readme_shop(site: Site) -> None:
    """The README's way round having no topic."""
    (site.folder / "tests").symlink_to(ROOT / "tests")
    shell(block_with("shop.py", "sh"), site.folder)
