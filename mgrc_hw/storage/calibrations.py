"""Calibration records: written once, dated, and tied to one rig.

docs/reference/bench-files.md lists their keys.
"""

import hashlib
import os
import re
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import platformdirs
from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError, model_serializer

from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.nonlinearity import MAX_P, MIN_P, Nonlinearity, named, table
from mgrc_hw.storage.outputs import claim, new_file, to_json

VERSION = 2
RETIRED = ".retired"
FIRMWARE_SUFFIX = " with firmware protocol 1"
"""Up to 0.2.0, a board's identity ended in this. It is the same rig with newer firmware."""


@dataclass(frozen=True)
class Rig:
    name: str
    """The bench file's `name`, or else its full path."""
    identity: str
    """What the instruments call themselves."""
    plant: str
    """A digest of all that the bench file says about the plant."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rig) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[str, str, str]:
        return self.name, self.identity.removesuffix(FIRMWARE_SUFFIX), self.plant


@dataclass(frozen=True)
class Correction:
    """From commanded to physical values. As it stands, it changes nothing."""

    eta_factor: float = 1.0
    gamma_factor: float = 1.0
    """It holds for the bias too, which leaves by the same output."""
    bias_offset: float = 0.0
    theta_factor: float = 1.0
    delay_factor: float = 1.0
    state_factor: float = 1.0
    state_offset: float = 0.0
    """The state that is read when the node is at 0 V, before `state_factor`."""
    state_offset_per_eta: float = 0.0
    """The same where software closes the loop. It is then fed back, and so acts as a bias."""


@dataclass(frozen=True)
class Readout:
    """The converter and the noise at the node's output, x / eta, in the volts of `scale_v`."""

    bits: int
    range_v: float
    noise_v: float


@dataclass(frozen=True)
class Node:
    """The curve that was found. All is in units of x."""

    kind: str
    covered: tuple[float, float]
    """The range of the node's input over which the curve is known."""
    inputs: tuple[float, ...] = ()
    outputs: tuple[float, ...] = ()
    """The points of a table."""


class Calibration(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    version: Literal[1, 2] = 2
    created: AwareDatetime
    package_version: str
    rig: Rig
    commanded: dict[str, float]
    """The bench's own, uncorrected settings during the measurement."""
    manual: list[str]
    """Which of them are potentiometers."""
    slot_s: float
    parameters: dict[str, Estimate]
    """What the plant really did with them."""
    held: bool
    residual_share: float
    misfit_share: float
    readout: Readout | None = None
    correction: Correction | None = None
    """None if the fit left a value undetermined. Such a record is kept, but never used."""
    node: Node | None = None
    """Version 1 has none, and means Mackey-Glass."""

    @model_serializer(mode="wrap")
    def _as_its_version_had_it(self, serialize: Any) -> Any:
        """An old record keeps its id."""
        return {k: v for k, v in serialize(self).items() if k != "node" or self.version > 1}

    @property
    def kind(self) -> str:
        return self.node.kind if self.node else "mackey-glass"

    def curve(self) -> Nonlinearity:
        if self.node and self.node.inputs:
            return _table(self.node.inputs, self.node.outputs)
        p = self.value("p") if "p" in self.parameters else MIN_P
        return named(self.kind, min(max(p, MIN_P), MAX_P))

    def value(self, name: str) -> float:
        value = self.parameters[name].value
        if value is None:
            raise BadInput(f"Calibration {self.id} does not determine {name}. Calibrate again.")
        return value

    @property
    def id(self) -> str:
        """The date, and a digest of the contents."""
        return f"{self.created:%Y-%m-%d}-{digest(self.model_dump(mode='json'))}"


_table = lru_cache(maxsize=16)(table)


def digest(value: object) -> str:
    return hashlib.sha256(to_json(value, None).encode()).hexdigest()[:12]


def folder(rig: Rig) -> Path:
    home = os.environ.get("MGRC_HOME") or platformdirs.user_data_dir("mgrc_hw", appauthor=False)
    readable = re.sub(r"[^A-Za-z0-9]+", "-", PureWindowsPath(rig.name).stem)[:40]
    return Path(home).expanduser() / "calibrations" / f"{readable}-{digest(rig.name)}"


def save(calibration: Calibration) -> Path:
    """Add a record to its rig's folder. A number orders them, since clocks can be set back."""
    numbers = [int(path.name[:5]) for path in _files(calibration.rig)]
    path = folder(calibration.rig) / f"{max(numbers, default=0) + 1:05}-{calibration.id}.json"
    with new_file(path) as part:
        part.write_text(calibration.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return path


def history(rig: Rig) -> dict[Path, Calibration]:
    """Every record under this rig's name, oldest first, also those of an earlier plant."""
    return {path: load(path) for path in _files(rig)}


def latest(rig: Rig) -> Calibration | None:
    """The newest complete record of exactly this rig."""
    for path in reversed(_files(rig)):
        record = load(path)
        # Once the potentiometers have stood elsewhere, no older record tells where they are.
        if path.with_suffix(RETIRED).exists() or (record.rig != rig and record.manual):
            break
        if record.rig == rig and record.correction:
            return record
    return None


def retire(rig: Rig) -> None:
    """End the use of the rig's records, by an empty file beside the newest."""
    for path in _files(rig)[-1:]:
        if not path.with_suffix(RETIRED).exists():
            claim(path.with_suffix(RETIRED))


def turned_mark(rig: Rig) -> Path:
    """An empty file that exists while a potentiometer may not be where the bench file says."""
    return folder(rig) / f"{digest(astuple(rig))}.turned"


def load(path: Path) -> Calibration:
    remedy = "Restore it, or move it away and calibrate again."
    try:
        calibration = Calibration.model_validate_json(path.read_bytes())
    except OSError as error:
        raise BadInput(f"The calibration {path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        if any(e["loc"] == ("version",) for e in error.errors()):
            raise BadInput(f"{path} is newer than version {VERSION}. Upgrade mgrc_hw.") from None
        raise BadInput(f"The calibration {path} is damaged. {remedy}") from None
    if not path.stem.endswith(calibration.id):
        raise BadInput(f"The calibration {path} was edited after it was measured. {remedy}")
    return calibration


def _files(rig: Rig) -> list[Path]:
    return sorted(folder(rig).glob("[0-9]" * 5 + "-*.json"))
