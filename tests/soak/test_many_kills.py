"""SIGKILL at random under load. ZIPPERD_SEED changes the shops and the moments, and ZIPPERD_KILLS how many."""

import math
import os

import pytest

from harness import SEED, Site, Topic
from kills import KILLS_A_ROUND, kill_repeatedly

ROUNDS = math.ceil(int(os.environ.get("ZIPPERD_KILLS", "1000")) / KILLS_A_ROUND)


@pytest.mark.parametrize("seed", range(SEED * ROUNDS, (SEED + 1) * ROUNDS))
def test_a_round_of_kills_loses_nothing(tmp_path, report, seed):
    site = Site(tmp_path)
    try:
        report(kill_repeatedly(site, Topic(), seed, merge_on_read=seed % 2 == 1))
    finally:
        site.stop_all()
