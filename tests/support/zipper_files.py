"""Writes zipper tables as a warehouse would, and imports them."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable
from typing import Any

from harness import OPEN, Site, clock

BOUNDS = ("--start", "s", "--end", "e")


def import_files(site: Site, *arguments: Any, code: int = 0) -> subprocess.CompletedProcess[str]:
    """Imports into the site's table, by the fields s and e."""
    return site.call("import", site.name, *arguments, *BOUNDS, code=code)


def as_csv(versions: Iterable[tuple[Any, ...]], fields: str = "id,v") -> str:
    """Each version is its values, and then its bounds as `Site.chains` gives them."""
    lines = [[*values, clock(start), "" if end == OPEN else clock(end)] for *values, start, end in versions]
    return f"{fields},s,e\n" + "".join(",".join(map(str, line)) + "\n" for line in lines)


def import_versions(
    site: Site, versions: Iterable[tuple[Any, ...]], fields: str = "id,v", code: int = 0
) -> subprocess.CompletedProcess[str]:
    return import_files(site, site.file(as_csv(versions, fields), ".csv"), code=code)
