"""Search, confirm on the bench if the search was on its twin, and test once."""

import math
from dataclasses import replace
from typing import Any

from mgrc_hw.device import Knob
from mgrc_hw.errors import option
from mgrc_hw.learning.reservoir import Range
from mgrc_hw.learning.twins import INPUT_GAIN
from mgrc_hw.progress import progress
from mgrc_hw.search.sampling import History, Space, search
from mgrc_hw.search.subject import Outcome, Subject
from mgrc_hw.search.workers import Pool, in_turn
from mgrc_hw.storage.journal import Journal
from mgrc_hw.storage.results import Findings, Unsaved

FINAL_STREAMS = 2
"""The test, and the short probe that every trained run keeps."""
TRUSTED_GAP = 0.1
"""By how much of the measured error the twin may be off before the user is told."""


def searched_for(subject: Subject, direct: bool) -> tuple[Subject, Subject]:
    """The subject, calibrated if need be, and what to search: itself, or its twin."""
    if direct or not (twin := subject.reservoir.twin(subject.seeds["mask"])):
        return subject, subject
    twin.close()  # Only its copies are used.
    subject = Subject.of(subject.reservoir, subject.problem, subject.fixed, subject.seeds)
    if "gamma" not in subject.by_hand or subject.fixed.keys() & {"input_low", "input_high"}:
        return subject, replace(subject, reservoir=twin)
    return subject, replace(
        subject,
        reservoir=twin,
        defaults=subject.defaults | {INPUT_GAIN: 1.0},
        knobs={**subject.knobs, INPUT_GAIN: Knob(INPUT_GAIN)},
        ranges={**subject.ranges, INPUT_GAIN: Range(0.1, 10, log=True)},
    )


def tune(
    subject: Subject,
    searched: Subject,
    space: Space,
    counts: tuple[int, int, int],
    pool: Pool,
    journal: Journal,
) -> Findings:
    """`counts` are the trials, the points to confirm, and the calibrations that were made."""
    (trials, confirm, calibrations), files = counts, list[Unsaved]()
    history = search(searched, space, trials, pool, journal)
    outcomes, confirmed = [outcome for _, outcome in history], list[dict[str, Any]]()
    runs = sum(outcome.played for outcome in outcomes)
    if searched is not subject and min(outcome.error for outcome in outcomes) < math.inf:
        confirmed, outcomes = _confirm(subject, history, confirm, journal)
        runs = calibrations + len(confirmed)
    notes = [
        f"{name} is turned by hand, so it was left alone. To search it, add {option('over', name)}."
        for name in subject.by_hand
        if name not in {*space, *subject.fixed}
    ]
    if any(
        abs(c["predicted_nrmse"] / (c["measured_nrmse"] or math.inf) - 1) > TRUSTED_GAP
        for c in confirmed
    ):
        notes.append(
            f"The twin is off by more than {TRUSTED_GAP:.0%}, so better settings may exist. Run "
            "mgrc calibrate and tune again, or search the bench itself with "
            f"{option('direct', True)}."
        )
    summary = {
        **subject.summary(),
        "searched": searched.reservoir.subject,
        "space": space,
        "best": subject.conclude(outcomes, journal, files),
        "calibration": subject.identity.get("calibration"),
        "bench_runs": 0 if subject.reservoir.role == "model" else runs + FINAL_STREAMS,
        "confirmed": confirmed,
        "notes": notes,
        "trials": [
            {**varied, "validation_nrmse": outcome.validation_nrmse, "status": outcome.status}
            for varied, outcome in history
        ],
    }
    details = {"subject": subject.reservoir.subject, "errors": [o.error for _, o in history]}
    return Findings("tune", summary, details | {"calibrations": calibrations}, files)


def _confirm(
    bench: Subject, history: History, count: int, journal: Journal
) -> tuple[list[dict[str, Any]], list[Outcome]]:
    """Play the twin's best points. One that the bench refuses sends nothing, and is passed over."""
    distinct = {tuple(varied.items()): (varied, outcome) for varied, outcome in history}
    confirmed: list[dict[str, Any]] = []
    outcomes = []
    with progress(f"Confirming on {bench.reservoir.subject}", count) as advance:
        for varied, predicted in sorted(distinct.values(), key=lambda pair: pair[1].error):
            if len(confirmed) == count or math.isinf(predicted.error):
                break
            (measured,) = bench.measure_all([predicted.settings], in_turn, journal, lambda n: 0)
            outcomes.append(measured)
            if measured.played:
                errors = {
                    "predicted_nrmse": predicted.error,
                    "measured_nrmse": measured.validation_nrmse,
                }
                confirmed.append({"settings": varied, **errors, "status": measured.status})
                advance(1)
    return confirmed, outcomes
