"""The faults. Each is a context manager, which heals its fault when it ends."""

import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import ROOT, until
from network import KAFKA, STORAGE

AT_ONCE, STEP_S, SKEW_S = 2, (1, 9), 25
[FAKETIME] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")


def clock_libraries(folder):
    """libfaketime does not see the deadlines of C11's threads, which librdkafka uses, unless those use POSIX's."""
    library = folder / "c11_threads.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, ROOT / "tests/sanitizers/c11_threads.c"], check=True)
    return f"{library} {FAKETIME}"


class Machine:
    def __init__(self, node, namespace):
        self.node, self.namespace, self.clock = node, namespace, node.folder / "clock"
        self.set_clock(0)
        node.launcher = [
            *namespace.launcher,
            "env",
            f"LD_PRELOAD={clock_libraries(node.folder)}",
            f"FAKETIME_TIMESTAMP_FILE={self.clock}",
            "FAKETIME_CACHE_DURATION=1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
            "FAKETIME_FORCE_MONOTONIC_FIX=0",
        ]

    def set_clock(self, ahead_s):
        self.node.file(f"{ahead_s:+}", ".clock").replace(self.clock)


@contextmanager
def kill(machine):
    machine.node.kill()
    yield
    machine.node.start()


@contextmanager
def lose_disk(machine):
    with kill(machine):
        shutil.rmtree(machine.node.state, ignore_errors=True)
        yield


@contextmanager
def terminate(machine):
    """It is killed if it has not stopped by the end of the fault."""
    machine.node.process.terminate()
    yield
    assert machine.node.process.poll() in (None, 0, 1, -signal.SIGTERM), machine.node.log()[-2000:]
    machine.node.kill()
    machine.node.start()


@contextmanager
def freeze(machine):
    machine.node.process.send_signal(signal.SIGSTOP)
    yield
    machine.node.process.send_signal(signal.SIGCONT)


@contextmanager
def switched_off(switch, server):
    switch(server, False)
    yield
    switch(server, True)


@contextmanager
def kill_broker(broker):
    broker.kill()
    yield
    broker.start(wait=False)


def cut_off_from_kafka(machine):
    return switched_off(machine.namespace.set_link, KAFKA)


def cut_off_from_storage(machine):
    return switched_off(machine.namespace.set_link, STORAGE)


def lose_replies_of_kafka(machine):
    return switched_off(machine.namespace.set_replies, KAFKA)


def lose_replies_of_storage(machine):
    return switched_off(machine.namespace.set_replies, STORAGE)


FAULTS = [
    kill,
    lose_disk,
    terminate,
    freeze,
    cut_off_from_kafka,
    cut_off_from_storage,
    lose_replies_of_kafka,
    lose_replies_of_storage,
    kill_broker,
]


class Nemesis:
    """The seed decides the faults, their targets and their durations. Each has its turn before any comes again."""

    def __init__(self, machines, brokers, seed):
        self.machines, self.brokers, self.dice = machines, brokers, random.Random(seed)
        self.active, self.figures = {}, Counter()  # the first is by machine, or by KAFKA for any broker
        self.began = time.monotonic()

    def run(self, duration_s, check):
        waiting = []
        while time.monotonic() - self.began < duration_s:
            waiting = waiting or self.dice.sample(FAULTS, len(FAULTS))
            self.inject(waiting.pop())
            if self.dice.random() < 0.5:
                self.dice.choice(self.machines).set_clock(self.dice.randint(-SKEW_S, SKEW_S))
                self.figures["skew clock"] += 1
            self.let_time_pass(check)
            if len(self.active) == AT_ONCE:
                self.heal(next(iter(self.active)))
                self.let_time_pass(check)
        for target in list(self.active):
            self.heal(target)

    def inject(self, fault):
        if fault is kill_broker:
            if KAFKA in self.active:
                self.heal(KAFKA)
            until(lambda: all(each.is_ready() for each in self.brokers), "the brokers", within_s=180)
            victim = self.dice.choice(self.brokers)
        else:
            victim = self.dice.choice([machine for machine in self.machines if machine not in self.active])
        self.active[KAFKA if fault is kill_broker else victim] = stack = ExitStack()
        stack.enter_context(fault(victim))
        self.figures[fault.__name__.replace("_", " ")] += 1
        self.note(fault.__name__, victim)

    def heal(self, target):
        self.active.pop(target).close()
        self.note("heal", target)

    def note(self, event, target):
        name = target.node.folder.name if isinstance(target, Machine) else "a broker"
        print(f"{time.strftime('%H:%M:%S', time.gmtime())} {event} {name}", flush=True)

    def let_time_pass(self, check):
        time.sleep(self.dice.uniform(*STEP_S))  # the length of the fault, not a wait for anything
        check()
        for machine in self.machines:
            node = machine.node
            assert machine in self.active or node.process.poll() is None, node.log()[-2000:]
