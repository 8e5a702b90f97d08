"""A hardware-in-the-loop controller for physical reservoir computing."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mgrc_hw.acquisition import acquire as acquire
    from mgrc_hw.bench import open_bench as open_bench
    from mgrc_hw.datafiles import read_signal as read_signal
    from mgrc_hw.masks import make_mask as make_mask
    from mgrc_hw.models.delay_reservoir import DelayReservoir as DelayReservoir
    from mgrc_hw.models.esn import CESN as CESN
    from mgrc_hw.models.esn import SESN as SESN
    from mgrc_hw.models.esn import SHESN as SHESN
    from mgrc_hw.models.esn import EchoStateNetwork as EchoStateNetwork
    from mgrc_hw.models.process_network import (
        GaussianProcessNetwork as GaussianProcessNetwork,
    )
    from mgrc_hw.models.process_network import PlainProcessNetwork as PlainProcessNetwork
    from mgrc_hw.models.process_network import ProcessNetwork as ProcessNetwork
    from mgrc_hw.models.ridge import RidgeReadout as RidgeReadout
    from mgrc_hw.models.ridge import RidgeReadoutClassifier as RidgeReadoutClassifier
    from mgrc_hw.models.rls import RLSReadout as RLSReadout
    from mgrc_hw.storage.model_file import load_model as load_model
    from mgrc_hw.storage.model_file import save_model as save_model
    from mgrc_hw.storage.session import open_session as open_session

__version__ = "0.2.0"

# Imported on first use, so that the command line starts without Numba and scikit-learn.
_HOMES = {
    "DelayReservoir": "models.delay_reservoir",
    "EchoStateNetwork": "models.esn",
    "CESN": "models.esn",
    "SESN": "models.esn",
    "SHESN": "models.esn",
    "ProcessNetwork": "models.process_network",
    "GaussianProcessNetwork": "models.process_network",
    "PlainProcessNetwork": "models.process_network",
    "RLSReadout": "models.rls",
    "RidgeReadout": "models.ridge",
    "RidgeReadoutClassifier": "models.ridge",
    "acquire": "acquisition",
    "load_model": "storage.model_file",
    "make_mask": "masks",
    "open_bench": "bench",
    "open_session": "storage.session",
    "read_signal": "datafiles",
    "save_model": "storage.model_file",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
