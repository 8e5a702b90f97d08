"""From a bench's name or file to a guarded `Device`."""

import os
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mgrc_hw import plugins
from mgrc_hw.drivers.backend import BenchConfig
from mgrc_hw.drivers.calibrated import CalibratedDevice, stored_calibration
from mgrc_hw.drivers.guard import GuardedDevice, Operator
from mgrc_hw.drivers.locks import exclusive
from mgrc_hw.drivers.replay import Replay
from mgrc_hw.errors import BadInput, nearest_path, unknown
from mgrc_hw.progress import attending
from mgrc_hw.storage.calibrations import Calibration
from mgrc_hw.storage.session import SESSION, is_session, open_session
from mgrc_hw.storage.toml_file import read_toml

BUILT_IN = Path(__file__).parent / "benches"
VERSION = 1
BenchLike = str | os.PathLike[str] | GuardedDevice | None
"""A bench's name or file, an open bench, or None for the default."""


def device_for(bench: BenchLike, otherwise: str = "sim") -> GuardedDevice:
    if isinstance(bench, GuardedDevice):
        return bench
    return open_bench(bench_name(bench, otherwise), operator=attending.get())


def using(bench: BenchLike, otherwise: str = "sim") -> AbstractContextManager[GuardedDevice]:
    """A bench that has to be opened is closed afterwards. An open one stays open."""
    device = device_for(bench, otherwise)
    return nullcontext(device) if device is bench else device


def open_bench(
    bench: str | os.PathLike[str] | None = None,
    *,
    operator: Operator | None = None,
    calibration: Calibration | bool = True,
) -> GuardedDevice:
    """Open a bench behind its safety guard. Use it in a `with` block, which closes it.

    Args:
        bench: A built-in name, a bench file, or a session or a run's folder to replay. The default
            is `$MGRC_BENCH`, else "sim".
        operator: Called with an instruction when a manual knob has to be turned. Without one, such
            a change is refused.
        calibration: True applies the rig's newest calibration, unless `$MGRC_CALIBRATION` is
            `off`. False applies none. It may also be another of the rig's records.

    Returns:
        A [`Device`][mgrc_hw.device.Device].
    """
    name = bench_name(bench)
    path = locate(name)
    if is_session(path):
        recording = open_session(path)
        provenance = recording.header.provenance | {"replay_of": name}
        return GuardedDevice(Replay(recording), name, provenance=provenance)
    return open_config(read_bench(path), name, operator=operator, calibration=calibration)


def open_config(
    config: BenchConfig,
    name: str,
    *,
    operator: Operator | None = None,
    calibration: Calibration | bool = True,
) -> CalibratedDevice:
    """Open a bench that is already read, or was made in code. `name` is for messages."""
    with ExitStack() as held:
        for address in config.addresses():
            held.enter_context(exclusive(address))
        device = CalibratedDevice(config.open(), config, name, operator, held.pop_all())
        held.enter_context(device)
        if record := stored_calibration(device) if calibration is True else calibration:
            device.use(record)
        held.pop_all()
        return device


def bench_name(bench: str | os.PathLike[str] | None, otherwise: str = "sim") -> str:
    return os.fspath(bench or os.environ.get("MGRC_BENCH") or otherwise)


def locate(name: str) -> Path:
    """The file that a bench's name stands for."""
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = built_in.get(name, Path(name))
    if path.is_dir():
        path /= SESSION
    if not path.is_file():
        raise BadInput(
            f"There is no bench file or session {name}.{nearest_path(Path(name), built_in)} "
            f"The built-in benches are {', '.join(sorted(built_in))}. A real rig needs a bench "
            "file, with its port and its limits; the manual's page on each rig has one to copy."
        )
    return path


def read_bench(path: Path) -> BenchConfig:
    """Read and check a bench file, without touching any instrument."""
    table = read_toml(path, "bench file", VERSION)
    backend, known = str(table.get("backend", "")), plugins.names("backends")
    if known and backend not in known:
        raise unknown(f"backend in {path}:", backend, known)
    config = plugins.load("backends", backend)
    if not (isinstance(config, type) and issubclass(config, BenchConfig)):
        raise BadInput(f"The entry point of the backend {backend} must name a BenchConfig class.")
    # Two rigs may each have a bench.toml, and must not share calibrations.
    name = path.stem if path.parent == BUILT_IN else str(path.resolve())
    try:
        return config.model_validate({"name": name} | table, context={"folder": path.parent})
    except ValidationError as error:
        raise BadInput(f"In {path}, {'; '.join(map(_explain, error.errors()))}.") from None


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(map(str, problem["loc"]))
    match problem["type"]:
        case "extra_forbidden":
            return f"{key} is not a known key"
        case "missing":
            return f"{key} is missing"
        case "value_error":
            return f"{key}: {problem['ctx']['error']}".removeprefix(": ").removesuffix(".")
        case _:
            return f"{key} = {problem['input']!r} is wrong ({problem['msg'].lower()})"
