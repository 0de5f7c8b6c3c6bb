import socket

import pytest

from harness import Site, Topic
from moto_server import moto_server
from nodes import Cluster
from s3_site import s3_site


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    made.stop_all()


@pytest.fixture
def cluster(site):
    made = Cluster(site)
    yield made
    made.stop_all()


@pytest.fixture
def topic():
    return Topic()


@pytest.fixture
def closed_port():
    """A loopback address that is held for the test, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="module")
def moto():
    with moto_server() as server:
        yield server


@pytest.fixture
def lake(tmp_path, moto):
    with s3_site(tmp_path, moto) as made:
        yield made
