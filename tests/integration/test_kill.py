"""SIGKILL at random under load. `./dev soak` does it 1,000 times."""

import pytest

from harness import SEED
from kills import kill_repeatedly


@pytest.mark.parametrize("merge_on_read", [False, True], ids=["copy-on-write", "merge-on-read"])
def test_twenty_kills_lose_nothing(site, topic, merge_on_read):
    figures = kill_repeatedly(site, topic, SEED, merge_on_read)
    assert figures["commits"] > 1, "no flush got through between the kills, so they tried little"
