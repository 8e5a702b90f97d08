"""Where a search is made: on the bench itself, on its twin, or on a software model."""

from dataclasses import dataclass

from mgrc_hw.drivers.calibrated import calibration_is_off, calibration_of
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.search.on_bench import bench_subject
from mgrc_hw.experiments.search.subject import Subject
from mgrc_hw.experiments.search.trial import Trial
from mgrc_hw.experiments.tune.on_twin import needs_twin, twin_subject


@dataclass(frozen=True, eq=False)
class Venue:
    """Where the search is made, and where its result has to hold."""

    searched: Subject
    bench: Subject | None = None
    """The real bench, if `searched` is its twin."""
    calibration_runs: int = 0

    @property
    def subject(self) -> Subject:
        """What the result is for."""
        return self.bench or self.searched


def bench_venue(device: GuardedDevice, trial: Trial, direct: bool) -> Venue:
    """The bench itself if it is ideal or `direct` is set, else its twin, calibrating if need be."""
    bench = bench_subject(device, trial)
    if direct or not needs_twin(device.info):
        return Venue(bench)
    if device.info.plant != "mackey-glass":
        raise BadInput(
            f"A {device.info.plant} has no twin. Search the bench itself with --direct, and a "
            "number of --trials that it can bear."
        )
    if calibration_is_off():
        raise BadInput("A twin needs a calibration. Unset MGRC_CALIBRATION, or pass --direct.")
    streams = 0
    if calibration_of(device) is None:
        found = calibrate(device, seed=trial.seed)
        if found.record.correction is None:
            raise InstrumentFault(
                f"The calibration of {device.bench} left values undetermined, so it has no twin. "
                "Run mgrc calibrate to see which, or search the bench itself with --direct."
            )
        bench, streams = bench_subject(device, trial), 1
    return Venue(twin_subject(device, bench, trial), bench, streams)
