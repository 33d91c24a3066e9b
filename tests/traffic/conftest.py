import asyncio

import pytest

from tests.traffic.world import KNOWN, tickets
from ucpof import Classifier


@pytest.fixture(scope="session")
def fast(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all"})


@pytest.fixture(scope="session")
def shop(fast, tmp_path_factory):
    """The folder of a classifier that knows all topics but the garden."""
    folder = tmp_path_factory.mktemp("traffic") / "shop"
    asyncio.run(Classifier.fit(*tickets(dict.fromkeys(KNOWN, 25), seed=99), config=fast)).save(folder)
    return folder
