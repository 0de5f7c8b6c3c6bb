"""Reads the list of problems, as `status` gives it."""

import json

from harness import Row, Site


def problems(site: Site, code: str) -> list[Row]:
    return [p for p in json.loads(site.call("status", "--json").stdout)["problems"] if p["code"] == code]


def messages(site: Site, code: str) -> list[tuple[str | None, str]]:
    """The table and the message of each problem that has this code."""
    return [(p["table"], p["message"]) for p in problems(site, code)]
