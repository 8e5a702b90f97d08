"""`mgrc tune`: search, confirm on the bench if the search was on its twin, and test once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from mgrc_hw.drivers.calibrated import calibration_is_off, calibration_of
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.search.best import Best, conclude
from mgrc_hw.experiments.search.on_bench import bench_subject
from mgrc_hw.experiments.search.on_twin import needs_twin, twin_subject
from mgrc_hw.experiments.search.subject import Outcome, Point, Subject, nothing_usable, usable_nrmse
from mgrc_hw.experiments.search.trial import Trial
from mgrc_hw.experiments.search.workers import Pool, measure_all, on_cores
from mgrc_hw.experiments.tune.sampling import Space, search
from mgrc_hw.progress import progress
from mgrc_hw.storage.journal import Journal

FINAL_STREAMS = 2
"""The test, and the short probe that every trained run keeps."""
TRUSTED_GAP = 0.1
"""By how much of the measured error the twin may be off before the user is told."""


@dataclass(frozen=True, eq=False)
class Venue:
    """Where the search is made, and where its result has to hold."""

    searched: Subject
    bench: Subject | None = None
    """The real bench, if `searched` is its twin."""
    calibration_runs: int = 0


@dataclass(frozen=True)
class Confirmation:
    varied: Point
    predicted: float
    measured: Outcome

    @property
    def gap(self) -> float | None:
        measured = self.measured.validation_nrmse
        return self.predicted / measured - 1 if measured else None


@dataclass(frozen=True, eq=False)
class Tuning:
    venue: Venue
    space: Space
    trials: Sequence[tuple[Point, Outcome]]
    confirmations: Sequence[Confirmation]
    best: Best

    @property
    def bench_runs(self) -> int:
        """The streams that the bench played, with calibration and the final test."""
        if self.venue.bench:
            return self.venue.calibration_runs + len(self.confirmations) + FINAL_STREAMS
        played = sum(outcome.played for _, outcome in self.trials)
        return 0 if self.venue.searched.role == "model" else played + FINAL_STREAMS

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{name} is turned by hand, so it was left alone. To search it, add --over {name}."
            for name in self.venue.searched.by_hand
            if name not in {*self.space, *self.venue.searched.fixed}
        ]
        gaps = [c.gap for c in self.confirmations]
        if any(gap is None or abs(gap) > TRUSTED_GAP for gap in gaps):
            notes.append(
                f"The twin is off by more than {TRUSTED_GAP:.0%}, so better settings may exist. "
                "Run mgrc calibrate and tune again, or search the bench itself with --direct."
            )
        return notes

    def summary(self) -> dict[str, object]:
        return {
            "searched": self.venue.searched.name,
            "space": {k: v if isinstance(v, tuple) else vars(v) for k, v in self.space.items()},
            "best": self.best.summary(),
            "calibration": self.venue.searched.identity.get("calibration"),
            "bench_runs": self.bench_runs,
            "confirmed": [
                {
                    "settings": c.varied,
                    "predicted_nrmse": c.predicted,
                    "measured_nrmse": c.measured.validation_nrmse,
                    "status": c.measured.status,
                }
                for c in self.confirmations
            ],
            "notes": self.notes,
            "trials": [
                {**varied, "validation_nrmse": outcome.validation_nrmse, "status": outcome.status}
                for varied, outcome in self.trials
            ],
        }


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


def tune(
    venue: Venue, space: Space, trials: int, confirm: int, seed: int, pool: Pool, journal: Journal
) -> Tuning:
    history = search(venue.searched, space, trials, seed, pool, journal)
    outcomes = [outcome for _, outcome in history]
    confirmations: list[Confirmation] = []
    if venue.bench and min(map(usable_nrmse, outcomes)) < math.inf:
        confirmations, outcomes = _confirm(venue.bench, history, confirm, journal)
    chosen = min(outcomes, key=usable_nrmse)
    if math.isinf(usable_nrmse(chosen)):
        raise nothing_usable(outcomes)
    best = conclude(venue.bench or venue.searched, chosen, journal)
    return Tuning(venue, space, history, confirmations, best)


def _confirm(
    bench: Subject, history: Sequence[tuple[Point, Outcome]], count: int, journal: Journal
) -> tuple[list[Confirmation], list[Outcome]]:
    """Play the twin's best points. One that the bench refuses sends nothing, and is passed over."""
    distinct = {tuple(varied.items()): (varied, outcome) for varied, outcome in history}
    ranked = sorted(distinct.values(), key=lambda pair: usable_nrmse(pair[1]))
    confirmations: list[Confirmation] = []
    outcomes, here = [], partial(on_cores, 1)
    with progress(f"Confirming on {bench.name}", count) as advance:
        for varied, predicted in ranked:
            if len(confirmations) == count or math.isinf(usable_nrmse(predicted)):
                break
            (measured,) = measure_all(bench, [predicted.settings], here, journal, lambda n: 0)
            outcomes.append(measured)
            if measured.played:
                confirmations.append(Confirmation(varied, usable_nrmse(predicted), measured))
                advance(1)
    return confirmations, outcomes
