"""Records a run once, then cuts the power after each of its file operations, in several ways."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import recovery
from disk_model import Disk, Entry, Image, Survivor, Version
from harness import SEED
from story import Step
from trials import Trials, site_from


def nothing_unsynced(path: str, versions: list[Version]) -> Version:
    return versions[0]


def some_of_each(path: str, versions: list[Version]) -> Version:
    """Each file and folder got some way, by a choice that stays put while it does. A write may be torn."""
    dice = random.Random(f"{SEED} {path} {len(versions)}")
    index = dice.randrange(len(versions))
    kept, before = versions[index], versions[max(index - 1, 0)]
    is_appended = isinstance(kept, bytes) and kept.startswith(before)
    return kept[: dice.randint(len(before), len(kept))] if is_appended and dice.random() < 0.5 else kept


WAYS: dict[str, Survivor] = {
    "all that is unsynced is lost": nothing_unsynced,
    "nothing is lost": lambda path, versions: versions[-1],
    "names stay but bytes are lost": lambda path, versions: versions[0 if isinstance(versions[0], bytes) else -1],
    "only the state loses its tail": lambda path, versions: versions[0 if path.startswith("state") else -1],
    "only the output loses its tail": lambda path, versions: versions[0 if path.startswith("out") else -1],
    "some of each is lost": some_of_each,
}


@dataclass
class Cut:
    image: Image
    circumstances: str
    is_done: bool  # the command had exited
    part: str  # of the disk, which was written last


def cuts_of(disk: Disk, journal: Iterable[Entry], every_way: bool) -> list[Cut]:
    """Each different disk that a cut can leave. Short of `every_way`, a point gets the first way and one other."""
    cuts: dict[tuple[Image, bool], Cut] = {}
    dice, (first, *others) = random.Random(SEED), WAYS

    def cut(when: str, ways: Iterable[str], is_done: bool, part: str) -> None:
        for way in ways:
            image = disk.image(WAYS[way])
            cuts.setdefault((image, is_done), Cut(image, f"power cut {when}, and {way}", is_done, part))

    for number, entry in enumerate(journal, 1):
        if disk.apply(entry):
            path = Path(entry.path).relative_to(disk.root)
            ways = WAYS if every_way else (first, dice.choice(others))
            cut(f"after operation {number} ({entry.operation} {path})", ways, False, "".join(path.parts[:1]))
    cut("after the exit", WAYS, True, "backup")
    return list(cuts.values())


def record(step: Step, parent: Path) -> tuple[Disk, list[Entry]]:
    """The disk before a step, with what earlier steps left unsynced, and the journal of the step."""
    with site_from((), parent) as site:
        disk, whole = Disk(site.disk), Disk(site.disk)
        for each in step.with_earlier():
            site.complete("load", each.prepare(site))
            each.assert_is_published(site)
            journal = site.take_journal()
            for entry in journal:
                whole.apply(entry)
            whole.assert_matches_the_real_one()
            if each is step:
                break
            for entry in journal:
                disk.apply(entry)
    return disk, journal


def cuts_in_a_load(step: Step, every_way: bool, parent: Path) -> list[Cut]:
    return [cut for cut in cuts_of(*record(step, parent), every_way) if cut.is_done or cut.part in ("", *step.parts)]


def try_cuts(step: Step, cuts: list[Cut], parent: Path) -> None:
    trials = Trials()
    for cut in cuts:
        with trials.one(cut.circumstances):
            recovery.restart(cut.image, step, cut.is_done, parent)
            if cut.part == "backup" and (cut.is_done or step.previous):
                recovery.restore(cut.image, step, cut.is_done, parent)
    trials.assert_none_failed()


def cuts_in_a_restore(step: Step, every_way: bool, parent: Path) -> list[Cut]:
    """Of the backup from before a step, beside the files from after it."""
    disk, journal = record(step, parent)
    backups = [entry for entry in disk.image() if entry[0].startswith("backup")]
    for entry in journal:
        disk.apply(entry)
    with site_from((*backups, *(entry for entry in disk.image() if entry[0].startswith("out"))), parent) as site:
        step.prepare(site)
        disk = Disk(site.disk)
        site.complete("restore")
        return cuts_of(disk, site.take_journal(), every_way)


def try_restore_cuts(step: Step, cuts: list[Cut], parent: Path) -> None:
    trials = Trials()
    for cut in cuts:
        with trials.one(cut.circumstances), site_from(cut.image, parent) as site:
            events = step.prepare(site)
            if not cut.is_done:
                again = site.attempt("restore")
                assert again.returncode == 0 or "holds a state" in again.stderr, again.stderr
            assert "publishes nothing" in site.attempt("flush").stderr, "the state forgot that it is behind"
            site.complete("load", events)
            step.assert_is_published(site)
    trials.assert_none_failed()


def count_sorted_files(journal: list[Entry]) -> int:
    """Those that the state took in whole, past its log."""
    return sum(entry.operation == "link" and entry.path.endswith(".sst") for entry in journal)


def without_syncs(journal: list[Entry], of: Callable[[str], bool]) -> list[Entry]:
    """The journal of a zipperd that forgot to sync some paths."""
    kept = [entry for entry in journal if not (entry.operation == "sync" and of(entry.path))]
    assert len(kept) < len(journal), "there is no such sync to leave out"
    return kept
