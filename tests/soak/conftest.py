import math
import os
import random
from collections import Counter, defaultdict

import pytest

from harness import SEED

ONE_IN = int(os.environ.get("ZIPPERD_SOAK_ONE_IN", "1"))


def sample_of(items):
    """One in ONE_IN of the items, and at least one, chosen by the seed and in their order."""
    chosen = random.Random(SEED).sample(range(len(items)), math.ceil(len(items) / ONE_IN))
    return [items[index] for index in sorted(chosen)]


def pytest_collection_modifyitems(items):
    """Keeps a sample of each test's cases."""
    cases = defaultdict(list)
    for item in items:
        cases[item.function].append(item)
    items[:] = [item for of_one_test in cases.values() for item in sample_of(of_one_test)]


@pytest.fixture
def sample():
    """For a test that has one long case."""
    return sample_of


@pytest.fixture
def report(record_property):
    """Adds to the figures that the run ends with."""
    return lambda figures: record_property("figures", dict(figures))


def pytest_terminal_summary(terminalreporter):
    totals = Counter()
    for passed in terminalreporter.getreports("passed"):
        for _, figures in passed.user_properties:
            totals.update(figures)
    terminalreporter.section(f"figures of the tests that passed, with seed {SEED}")
    for name, count in sorted(totals.items()):
        terminalreporter.line(f"| {name[0].upper()}{name[1:]} | {count:,} |")
