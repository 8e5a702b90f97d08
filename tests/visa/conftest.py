from contextlib import ExitStack

import pytest

from sim.plants import make_plant
from sim.visa.bench import running
from sim.visa.wiring import Cables


@pytest.fixture
def virtual():
    """Start a virtual bench. Further keywords are those of `Cables`."""
    with ExitStack() as stack:

        def start(plant="wire", scope="keysight", generator="33500", eta=None, **cables):
            wired = make_plant(plant, eta=eta)
            if plant == "wire":  # Its tests find a scaling error of a tenth of a code.
                cables.setdefault("nonlinearity", 0)
            return stack.enter_context(running(wired, generator, scope, Cables(**cables)))

        yield start


@pytest.fixture(params=["keysight", "rigol"])
def scope(request):
    return request.param
