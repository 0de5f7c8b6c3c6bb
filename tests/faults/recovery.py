"""Starts again from what a crash left in the middle of a step, as an operator would."""

from __future__ import annotations

import shutil
from pathlib import Path

from disk_model import Image
from faulty_site import FaultySite
from published import assert_no_segment_is_left_over
from story import Step
from trials import described, site_from


def assert_can_go_on(site: FaultySite, step: Step) -> None:
    with described("at the next load"):
        site.complete("load", step.sequel.prepare(site, backup=""))
        step.sequel.assert_is_published(site)
        assert_no_segment_is_left_over(site)


def restart(image: Image, step: Step, is_done: bool, parent: Path) -> None:
    """A load that was done is never run again."""
    with site_from(image, parent) as site:
        events = step.prepare(site)
        step.assert_is_interrupted_cleanly(site, is_done)
        site.complete(*(["flush"] if is_done else ["load", events]))
        step.assert_is_published(site)
        assert_can_go_on(site, step)


def restore(image: Image, step: Step, is_backed_up: bool, parent: Path) -> None:
    """The state is lost as well. The backups hold this step or, until it is done, at least the one before."""
    with described("with the state lost too"), site_from(image, parent) as site:
        events = step.prepare(site)
        shutil.rmtree(site.disk / "state")
        site.complete("restore")
        site.complete(*(["flush"] if is_backed_up else ["load", events]))
        step.assert_is_published(site)
        assert_can_go_on(site, step)
