"""Fixtures for every suite: the starter model and a real llama-server."""

import os

import pytest
from llama_server import llama_server

from unbraid._site import models


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="run only the tests marked as large")


def pytest_configure(config):
    """Give each of pytest-xdist's workers cores of its own.

    llama.cpp's threads spin while they wait, so two models on the same cores all but stop.
    """
    worker = getattr(config, "workerinput", None)
    if worker and hasattr(os, "sched_setaffinity"):
        number, cores = int(worker["workerid"].removeprefix("gw")), sorted(os.sched_getaffinity(0))
        own = cores[number % worker["workercount"] :: worker["workercount"]] or cores
        os.sched_setaffinity(0, own)
        os.environ["LLAMA_ARG_THREADS"] = str(len(own))


def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("--large")
    left_out = [item for item in items if bool(item.get_closest_marker("large")) != wanted]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def starter():
    return models.obtain(models.STARTER).files[0]


@pytest.fixture(scope="session")
def server_url(starter):
    with llama_server(starter) as (url, _):
        yield url
