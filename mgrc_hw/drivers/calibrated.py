"""A device with its rig's calibration: which record holds, and when it stops holding."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from mgrc_hw.device import Device, Settings
from mgrc_hw.drivers.backend import Backend, BenchConfig
from mgrc_hw.drivers.corrected import Corrected
from mgrc_hw.drivers.guard import GuardedDevice, Operator
from mgrc_hw.errors import BadInput
from mgrc_hw.storage import calibrations
from mgrc_hw.storage.calibrations import Calibration, Correction, Rig
from mgrc_hw.storage.outputs import claim

NOT_THE_PLANT = re.compile(
    r"name|limits|seed|port|address|resource|server|device|grpc.*|.*timeout_s|host_latency_s"
)
"""Keys of a bench file that may change without voiding its calibration."""


class CalibratedDevice(GuardedDevice):
    def __init__(
        self,
        backend: Backend,
        config: BenchConfig,
        bench: str,
        operator: Operator | None,
        held: ExitStack,
    ) -> None:
        def prompt(instruction: str) -> None:
            assert operator
            self.retire()  # First, since the knob may be turned and the run then interrupted.
            operator(instruction)

        self._corrected = Corrected(backend)
        provenance: dict[str, object] = {"bench": config.model_dump(mode="json")}
        super().__init__(
            self._corrected, bench, provenance=provenance, operator=operator and prompt, held=held
        )
        plant = _plant(config.model_dump(mode="json", exclude_defaults=True))
        self.rig = Rig(config.name or bench, self.info.identity, calibrations.digest(plant))
        self.calibration: Calibration | None = None
        self.measuring = False
        """True while the bench shows its own values."""
        self.proven: set[object] = set()
        """The slot lengths and the calibrations that have passed a probe."""
        self._ask = operator
        declared = self.configure()
        self._declared = {name: declared[name] for name in self.info.knobs_by("manual")}
        self._unconfirmed = calibrations.turned_mark(self.rig).exists()

    def use(self, calibration: Calibration) -> None:
        """From now on, the settings that were asked for are physical values by this record."""
        self._require_idle()
        if calibration.rig != self.rig or not calibration.correction:
            cause = "is of another rig" if calibration.correction else "left values undetermined"
            raise BadInput(f"Calibration {calibration.id} {cause}. Calibrate {self.bench} again.")
        # A simulator that was found to be exact stays exact.
        exact = self.info.simulated and calibration.correction == Correction()
        self._corrected.use(None if exact else calibration)
        self.calibration, self.info = calibration, self._corrected.info
        record = {"id": calibration.id} | calibration.model_dump(mode="json")
        self.provenance = self.provenance | {"calibration": record}

    def configure(self, **settings: float) -> Settings:
        self._corrected.accept(settings)
        return super().configure(**settings)

    def retire(self) -> None:
        """A potentiometer is being turned, so no later run can trust the records so far."""
        calibrations.retire(self.rig)
        if self._declared and not (mark := calibrations.turned_mark(self.rig)).exists():
            claim(mark)

    def settings_for(self, nodes: int) -> Settings:
        """Every stream starts here, so none is labelled with a position that is out of date."""
        settings = super().settings_for(nodes)
        if self._unconfirmed and not (self.calibration or self.measuring):
            places = ", ".join(f"{name} at {settings[name]:g}" for name in self._declared)
            if self._ask is None:
                raise BadInput(
                    f"An earlier run turned a potentiometer of {self.bench}, so nothing shows that "
                    f"it has {places}. Run mgrc calibrate, state the new value in the bench file, "
                    "or confirm it by running from a terminal."
                )
            self._ask(f"An earlier run turned a potentiometer. Set {places}.")
            self._unconfirmed = False
            if all(settings[name] == value for name, value in self._declared.items()):
                calibrations.turned_mark(self.rig).unlink(missing_ok=True)
        return settings

    @contextmanager
    def uncorrected(self) -> Iterator[None]:
        """Show the bench's own values, and afterwards put every software knob back."""
        self._require_open()
        self._require_idle()
        saved = self._delay_follows_nodes, self.info, self.provenance
        self.measuring = True
        try:
            with self._corrected.suspended():
                self.info, self.provenance = self._corrected.info, {"bench": saved[2]["bench"]}
                yield
        finally:
            self._delay_follows_nodes, self.info, self.provenance = saved
            self.measuring = False


def calibration_of(device: Device) -> Calibration | None:
    """The record that a device corrects its settings by."""
    return device.calibration if isinstance(device, CalibratedDevice) else None


def calibration_is_off() -> bool:
    switch = os.environ.get("MGRC_CALIBRATION") or "on"
    if switch not in ("on", "off"):
        raise BadInput(f"MGRC_CALIBRATION is {switch!r}. Set it to on or off.")
    return switch == "off"


def stored_calibration(device: CalibratedDevice) -> Calibration | None:
    """The record that a newly opened device should use."""
    if calibration_is_off():
        return None
    found = calibrations.latest(device.rig)
    if not found and any(r.correction for r in calibrations.history(device.rig).values()):
        logging.getLogger(__name__).warning(
            "%s runs uncalibrated: its bench file, its instruments or a potentiometer changed "
            "after the last calibration. Run mgrc calibrate.",
            device.bench,
        )
    return found


def _plant(table: dict[str, object]) -> dict[str, object]:
    return {
        key: _plant(value) if isinstance(value, dict) else value
        for key, value in sorted(table.items())
        if not NOT_THE_PLANT.fullmatch(key)
    }
