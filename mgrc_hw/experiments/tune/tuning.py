"""`mgrc tune`: search, confirm on the bench if the search was on its twin, and test once."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mgrc_hw.experiments.search.axes import Point
from mgrc_hw.experiments.search.best import Best, conclude
from mgrc_hw.experiments.search.job import Job
from mgrc_hw.experiments.search.on_model import model_subject
from mgrc_hw.experiments.search.subject import Outcome, Subject, nothing_usable, usable_nrmse
from mgrc_hw.experiments.search.workers import Pool, in_turn, measure_all, pool_for
from mgrc_hw.experiments.tune.sampling import Space, make_space, search
from mgrc_hw.experiments.tune.venue import Venue, bench_venue
from mgrc_hw.progress import progress
from mgrc_hw.storage.journal import Journal, journalled

FINAL_STREAMS = 2
"""The test, and the short probe that every trained run keeps."""
TRUSTED_GAP = 0.1
"""By how much of the measured error the twin may be off before the user is told."""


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
    folder: Path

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


@contextmanager
def tuning(job: Job, trials: int, confirm: int, direct: bool) -> Iterator[Tuning]:
    """Search on from what the job's folder holds. The folder stays locked while it is reported."""
    with job.device() as device:
        if device:
            venue = bench_venue(device, job.trial, direct)
        else:
            venue = Venue(model_subject(job.model, job.trial))
        space = make_space(venue.searched, job.axes)
        plan = {"command": "tune", "--over": repr(space), "--direct": direct}
        with (
            pool_for(venue.searched, job.cores, job.scheduler) as pool,
            journalled(job.out, f"tune-{job.task}", {**venue.subject.identity, **plan}) as journal,
        ):
            yield tune(venue, space, trials, confirm, job.trial.seed, pool, journal)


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
    best = conclude(venue.subject, chosen, journal)
    return Tuning(venue, space, history, confirmations, best, journal.folder)


def _confirm(
    bench: Subject, history: Sequence[tuple[Point, Outcome]], count: int, journal: Journal
) -> tuple[list[Confirmation], list[Outcome]]:
    """Play the twin's best points. One that the bench refuses sends nothing, and is passed over."""
    distinct = {tuple(varied.items()): (varied, outcome) for varied, outcome in history}
    ranked = sorted(distinct.values(), key=lambda pair: usable_nrmse(pair[1]))
    confirmations: list[Confirmation] = []
    outcomes = []
    with progress(f"Confirming on {bench.name}", count) as advance:
        for varied, predicted in ranked:
            if len(confirmations) == count or math.isinf(usable_nrmse(predicted)):
                break
            (measured,) = measure_all(bench, [predicted.settings], in_turn, journal, lambda n: 0)
            outcomes.append(measured)
            if measured.played:
                confirmations.append(Confirmation(varied, usable_nrmse(predicted), measured))
                advance(1)
    return confirmations, outcomes
