"""The results as Markdown, whose tables line up in a terminal too."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from . import sizing
from .chart import chart
from .figures import figures
from .results import Results
from .targets import verdicts

# The groups that are not on the main page.
PAGES = {
    "reference/lake-performance.md": ("parquet", "s3", "metadata", "merge-on-read"),
    "reference/database-performance.md": ("tables",),
    "reference/history-performance.md": ("history",),
    "guides/sizing.md": ("cluster", "failover"),
}
BEGIN, END = (
    "<!-- From here to the next comment, `./dev bench --publish` writes the text. -->",
    "<!-- End of results. -->",
)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def targets_table(results: Results) -> str:
    words = {True: "yes", False: "**no**", None: ""}
    rows = [(each.measure, each.result, each.target, words[each.met]) for each in verdicts(results)]
    return table(("Measure", "Result", "Target", "Met"), rows)


def runs_table(results: Results) -> str:
    def row(group: str, side: str) -> list[str]:
        median, walls = results.median(side), results.values(side, "wall_s")
        count = median.get("events", median.get("changes"))
        return [
            f"`{group}`",
            side,
            f"{count:,.0f}" if count else "",
            str(len(walls)),
            f"{median['wall_s']:.2f}" + (f" ({min(walls):.2f} to {max(walls):.2f})" if len(walls) > 1 else ""),
            f"{median['events'] / median['wall_s']:,.0f}" if "events" in median else "",
            f"{median['cpu_s']:.2f}",
            f"{median['peak_mib']:,.0f}",
        ]

    rows = [
        row(name, side)
        for name, group in results.groups.items()
        for side, samples in group.sides.items()
        if "wall_s" in samples[0]
    ]
    return table(("Group", "Side", "Events", "Runs", "Wall, s (range)", "Events/s", "CPU, s", "Peak, MiB"), rows)


def setting_table(results: Results) -> str:
    """Where groups differ, says which had what."""

    def values(member: str) -> str:
        groups_of: dict[str, list[str]] = {}
        for name, group in results.groups.items():
            groups_of.setdefault(str(getattr(group, member)), []).append(f"`{name}`")
        if len(groups_of) == 1:
            return next(iter(groups_of))
        return "; ".join(f"{value} for {', '.join(names)}" for value, names in groups_of.items())

    names = {"machine": "Machine", "zipperd": "zipperd", "peers": "Peers", "orders": "`--orders`", "date": "Date"}
    return table(("", "Measured with"), [(title, values(member)) for member, title in names.items()])


def markdown(results: Results) -> str:
    sections = {"Against the targets": targets_table(results)}
    if others := figures(results):
        sections["Other figures"] = table(("Measure", "Result"), others)
    if results.has("Three nodes"):
        sections["Measured, for each change"] = table(("Measure", "Result"), sizing.inputs(results))
        sections["S3 requests"] = table(("Requests", "In a day"), sizing.requests(results))
        sections["Calculated, not measured"] = table(("", *sizing.LOADS), sizing.needs(results))
    sections["The runs"] = f"Each figure is the median of its runs.\n\n{runs_table(results)}"
    sections["Hardware"] = setting_table(results)
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items())


def replace_results(page: Path, text: str) -> None:
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{page} needs the lines {BEGIN} and {END}")
    page.write_text(f"{before}{BEGIN}\n\n{text}\n\n{END}{after}")


def publish(results: Results, docs: Path) -> None:
    """A page is left alone if the results have none of its groups."""
    if (alone := results.of(*chain(*PAGES.values()), inverted=True)).groups:
        (docs / "reference/performance.svg").write_text(chart(alone))
        image = "![Wall time and peak memory of zipperd and its peers](performance.svg)"
        replace_results(docs / "reference/performance.md", f"{image}\n\n{markdown(alone)}")
    for page, groups in PAGES.items():
        if (part := results.of(*groups)).groups:
            replace_results(docs / page, markdown(part))
