"""A session in the formats that labs analyse in. All but .mat are written a chunk at a time."""

import io
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from mgrc_hw.device import Chunk, Floats
from mgrc_hw.errors import BadInput, import_extra, unknown
from mgrc_hw.progress import progress
from mgrc_hw.storage.outputs import new_file, require_space, to_json, write_csv
from mgrc_hw.storage.recording import Recording

VERSION = 2
MAX_MAT_BYTES = 2**31 - 1024
"""MATLAB reads no larger variable from a version 5 file."""
_CSV_BYTES_PER_VALUE = 20


def export_session(recording: Recording, path: Path) -> list[Path]:
    """Write `path` in the format that its suffix names, and return the files that were made."""
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise unknown("export format", path.suffix, _WRITERS)
    if not recording.steps:
        raise BadInput(f"{recording.path} holds no states yet, so there is nothing to export.")
    value_bytes = _CSV_BYTES_PER_VALUE if suffix == ".csv" else 8
    require_space(path, recording.steps * recording.width * value_bytes)
    return [path, *(_WRITERS[suffix](recording, path) or ())]


def _metadata(recording: Recording) -> dict[str, Any]:
    info = recording.header.info
    return {
        "export_version": VERSION,
        "status": recording.status,
        "units": {"time_s": "s", "states": info.reading.unit or "1"}
        | dict.fromkeys(("inputs", "mask", "node_bias"), "1"),
        "settings": dict(recording.settings),
        "slot_s": recording.settings.drive.slot_s,
        "electrodes": info.electrodes,
        "clipped": recording.clipped,
        "latched": recording.latched,
        "events": [asdict(event) for event in recording.events],
        "header": asdict(recording.header),
    }


def _times(recording: Recording) -> Floats:
    """When each step starts. Node n is read n + 1 slots later."""
    step_s = recording.nodes * recording.settings.drive.slot_s
    return step_s * np.arange(recording.steps, dtype=np.float64)


def _small_arrays(recording: Recording) -> dict[str, Any]:
    return {
        "time_s": _times(recording),
        "inputs": recording.inputs,
        "mask": recording.mask,
        "node_bias": recording.node_bias,
        "metadata": to_json(_metadata(recording), indent=None),
    }


def _chunks(recording: Recording) -> Iterator[Chunk]:
    with progress("Exporting", recording.steps) as advance:
        for chunk in recording.chunks():
            yield chunk
            advance(len(chunk.states))


def _npz(recording: Recording, path: Path) -> None:
    with new_file(path) as part:
        with part.open("wb") as file:
            np.savez(file, **_small_arrays(recording), **recording.settings)  # type: ignore[arg-type]
        with (
            zipfile.ZipFile(part, "a") as archive,
            archive.open("states.npy", "w", force_zip64=True) as member,
        ):
            shape = (recording.steps, recording.width)
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
            for chunk in _chunks(recording):
                member.write(chunk.states.astype("<f8").tobytes())


def _mat(recording: Recording, path: Path) -> None:
    if recording.steps * recording.width * 8 > MAX_MAT_BYTES:
        raise BadInput("A .mat variable holds at most 2 GB. Export to .nc, which MATLAB reads too.")
    metadata = _metadata(recording)
    values = _small_arrays(recording) | {key: metadata[key] for key in ("settings", "units")}
    values["mask"] = np.atleast_2d(recording.mask)
    with new_file(path) as part, part.open("wb") as file:
        savemat(file, values | {"states": recording.states}, oned_as="column")


def _csv(recording: Recording, path: Path) -> list[Path]:
    """A plain table, which every program reads. The settings and the mask go beside it."""
    inputs, times = recording.inputs.reshape(recording.steps, -1), _times(recording)
    unit = f" ({unit})" if (unit := recording.header.info.reading.unit) else ""
    header = ["time_s", *_input_names(recording), *(name + unit for name in recording.state_names)]

    def rows() -> Iterator[list[float]]:
        for chunk in _chunks(recording):
            steps = slice(chunk.start, chunk.start + len(chunk.states))
            yield from np.column_stack([times[steps], inputs[steps], chunk.states]).tolist()

    with new_file(beside := path.with_name(f"{path.name}.json")) as part:
        drive = {"mask": recording.mask, "node_bias": recording.node_bias}
        part.write_text(to_json(_metadata(recording) | drive), "utf-8")
        write_csv(path, header, rows())
    return [beside]


def _input_names(recording: Recording) -> list[str]:
    """The inputs are those that the bench was given, so a user's name says where they came from."""
    channels = len(np.atleast_2d(recording.mask))
    plain = ["input"] if channels == 1 else [f"input{k}" for k in range(channels)]
    sources = recording.header.notes.get("channels")
    if not isinstance(sources, list) or len(sources) != channels or sources == plain:
        return plain
    return [f"{name} from {source}" for name, source in zip(plain, sources, strict=True)]


class _Unfailing(io.FileIO):
    """Holds a failed write back until the file closes. HDF5 can crash if it is told of one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        whole = left = memoryview(data).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.error:
            raise self.error


def _netcdf(recording: Recording, path: Path) -> None:
    h5netcdf = import_extra("h5netcdf", "netcdf")
    metadata, arrays = _metadata(recording), _small_arrays(recording)
    channel = ("channel",) if recording.inputs.ndim == 2 else ()
    mask = recording.mask
    sizes = {"step": recording.steps, "node": recording.nodes, "channel": len(np.atleast_2d(mask))}
    with new_file(path) as part, _Unfailing(part, "w+") as disk, h5netcdf.File(disk, "w") as file:
        file.dimensions = sizes
        file.attrs.update(metadata["settings"])
        file.attrs.update({key: metadata[key] for key in ("export_version", "status", "slot_s")})
        file.attrs["metadata"] = arrays["metadata"]
        file.create_variable("time_s", ("step",), data=arrays["time_s"])
        file.create_variable("inputs", ("step", *channel), data=recording.inputs)
        file.create_variable("mask", ("channel", "node")[-mask.ndim :], data=mask)
        file.create_variable("node_bias", ("node",), data=recording.node_bias)
        if recording.electrodes:
            file.dimensions["state"] = recording.width
        column = "state" if recording.electrodes else "node"
        states = file.create_variable("states", ("step", column), "f8")
        for chunk in _chunks(recording):
            states[chunk.start : chunk.start + len(chunk.states)] = chunk.states
            if disk.error:
                break
        for name, unit in metadata["units"].items():
            file[name].attrs["units"] = unit


_Writer = Callable[[Recording, Path], list[Path] | None]
_WRITERS: dict[str, _Writer] = {".npz": _npz, ".mat": _mat, ".csv": _csv, ".nc": _netcdf}
