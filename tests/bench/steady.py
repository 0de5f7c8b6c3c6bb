"""Sends events to a topic at an even rate."""

import time

from .future import adds_a_row
from .topic import Topic

EVENTS_PER_S = 1000
EVENTS_PER_SEND = 20


def send_steadily(topic: Topic, events: list[bytes]) -> list[float]:
    """Returns when each event that adds a row was due to be sent, so a slow broker can't hide a delay."""
    began, due_times = time.monotonic(), []
    for first in range(0, len(events), EVENTS_PER_SEND):
        due, batch = began + first / EVENTS_PER_S, events[first : first + EVENTS_PER_SEND]
        time.sleep(max(0, due - time.monotonic()))
        topic.send(batch)
        due_times += [due] * sum(map(adds_a_row, batch))
    return due_times
