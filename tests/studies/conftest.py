import functools

import pytest
from distributed import Client
from studies.examples import start_cluster

import bayesbar as bb


@pytest.fixture(scope="module")
def client():
    """One worker inside this process, which saves starting Python for each test."""
    with start_cluster(n_workers=1) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def compare(client):
    return functools.partial(bb.compare, client=client, progress=False)
