"""The `[rig]` tables of a bench file, told apart by `kind`.

Each has `open(player, node) -> Backend`, where `node` is the `[node]` table and may be left out.
"""

from typing import Annotated

from pydantic import Field

from mgrc_hw.drivers.rigs.analog_loop import AnalogLoopTable
from mgrc_hw.drivers.rigs.black_box import BlackBoxTable
from mgrc_hw.drivers.rigs.host_loop import HostLoopTable
from mgrc_hw.drivers.rigs.shaker import ShakerTable

RigTable = Annotated[AnalogLoopTable | ShakerTable | BlackBoxTable, Field(discriminator="kind")]
"""The rigs that any `Player` can drive."""
BurstRigTable = Annotated[
    AnalogLoopTable | HostLoopTable | ShakerTable | BlackBoxTable, Field(discriminator="kind")
]
"""The rigs that a `BurstPlayer` can drive."""
