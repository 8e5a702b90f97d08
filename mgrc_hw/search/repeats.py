"""Several reservoirs over seeds and folds: each score's spread, and its lead over the baselines."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binom

from mgrc_hw.errors import BadInput, option, whole
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.learning.baselines import BASELINES
from mgrc_hw.learning.evaluation import evaluate, score_rows
from mgrc_hw.learning.free_running import scored_free_run
from mgrc_hw.learning.reservoir import Point, Reservoir
from mgrc_hw.learning.run import Played, Seeds, configured
from mgrc_hw.learning.trained import make_probe, new_reservoir
from mgrc_hw.progress import progress
from mgrc_hw.search.subject import fingerprint
from mgrc_hw.search.workers import Pool, in_turn
from mgrc_hw.storage.journal import Journal
from mgrc_hw.storage.results import Findings
from mgrc_hw.tasks.folds import folds_of
from mgrc_hw.tasks.problem import Problem

MAX_SEEDS, SEEDS_AT_ONCE = 1000, 16
CONFIDENCE = 0.95


def parse_seeds(given: Any) -> list[int]:
    """From a sequence of them, or from text such as 0-9 or 1,4,7."""
    seeds: list[int] = []
    for part in given.split(",") if isinstance(given, str) else np.atleast_1d(given).tolist():
        ends = re.fullmatch(r"\s*(\d+)\s*-\s*(\d+)\s*", str(part))
        first, last = (
            whole("seeds", end, 0, 2**32 - 1) for end in (ends.groups() if ends else [part] * 2)
        )
        seeds += range(first, min(last, first + MAX_SEEDS) + 1)
    if not 2 <= len(seeds) == len(set(seeds)) <= MAX_SEEDS:
        raise BadInput(
            f"Give 2 to {MAX_SEEDS:,} different seeds, as in {option('seeds', '0-9')}, or one with "
            f"{option('seed')}."
        )
    return seeds


@dataclass(frozen=True, eq=False)
class Repeats:
    problem: Callable[[int], Problem]
    """For the data's seed."""
    reservoirs: Sequence[Reservoir]
    controls: Sequence[Reservoir]
    settings: Overrides
    seeds: Sequence[Seeds]
    folds: int | str | None
    keep_states: bool

    def identity(self, first: Problem) -> dict[str, object]:
        """All that the scores depend on."""
        subjects = {r.name: r.identity({}, {}, False) for r in self.reservoirs}
        chosen = {key: getattr(self, key) for key in ("settings", "seeds", "folds")}
        return {
            "task and data": fingerprint(first),
            "models": subjects,
            "controls": len(self.controls),
            "free run": first.free_steps,
            **chosen,
        }

    def run(self, pool: Pool, journal: Journal) -> Findings:
        """Score what the journal still lacks."""
        everyone = [*self.reservoirs, *self.controls]
        everyone += [
            new_reservoir(name) for name in BASELINES if name not in (r.name for r in everyone)
        ]
        rows, resumed = list[dict[str, Any]](), len(journal)
        with progress(f"Repeating{journal.place}", len(everyone) * len(self.seeds)) as advance:
            for first in range(0, len(self.seeds), SEEDS_AT_ONCE):
                batch = self.seeds[first : first + SEEDS_AT_ONCE]
                problems = {data: self.problem(data) for data in {seeds["data"] for seeds in batch}}
                jobs = [
                    job
                    for seeds in batch
                    for job in self._jobs(everyone, problems[seeds["data"]], seeds, journal)
                ]
                missing = {
                    repr(job.key): job for job in jobs if journal.get(job.key) is None
                }.values()
                advance(len(jobs) - len(missing))
                for where, on_a_rig in ((in_turn, True), (pool, False)):
                    for job, scores in where(
                        _scores, [j for j in missing if j.on_a_rig == on_a_rig]
                    ):
                        journal.add(job.key, scores)
                        advance(1)
                rows += [
                    {"name": j.name, "seeds": j.seeds} | row
                    for j in jobs
                    for row in journal.get(j.key)
                ]
                rows += [
                    row
                    for seeds in batch
                    for row in self._persistence(problems[seeds["data"]], seeds)
                ]
        return self._findings(problems[batch[0]["data"]], rows, resumed)

    def _jobs(
        self, everyone: Sequence[Reservoir], problem: Problem, seeds: Seeds, journal: Journal
    ) -> Iterator["_Job"]:
        own, digest = (
            configured(problem, self.reservoirs, self.settings, seeds, self.controls),
            fingerprint(problem),
        )
        for place, reservoir in enumerate(everyone):
            name, copies = reservoir.name, reservoir.copies()
            # A baseline has no mask, so it is scored once for all the seeds that share its data.
            key = [name, digest, seeds["mask"] if name in own else None]
            session = None
            if (
                (reservoir.physical or self.keep_states)
                and reservoir.role == "bench"
                and journal.get(key) is None
            ):
                session = journal.fresh(
                    f"bench-{place + 1}-seed-{seeds['data']}-{seeds['mask']}.db"
                )
            opener = copies or partial(nullcontext, reservoir)
            yield _Job(
                key,
                name,
                opener,
                not copies or bool(session),
                problem,
                own.get(name, {}),
                seeds,
                self.folds,
                session,
            )

    def _persistence(self, problem: Problem, seeds: Seeds) -> Iterator[dict[str, Any]]:
        for fold, split in (
            folds_of(problem, self.folds).items() if problem.persistence is not None else ()
        ):
            metrics = score_rows(problem, problem.persistence, split.test)  # type: ignore[arg-type]
            yield {
                "name": "persistence",
                "seeds": seeds,
                "fold": fold,
                "metrics": metrics,
                "features": None,
            }

    def _findings(self, problem: Problem, rows: list[dict[str, Any]], resumed: int) -> Findings:
        metric, ours = "accuracy" if problem.classes else "nrmse", [r.name for r in self.reservoirs]
        by_name = {
            name: [row for row in rows if row["name"] == name]
            for name in dict.fromkeys(row["name"] for row in rows)
        }
        # Rows are seeds, and columns folds.
        values = {
            name: np.array([row["metrics"][metric] for row in own], float).reshape(
                len(self.seeds), -1
            )
            for name, own in by_name.items()
        }
        baselines, sign = (
            [name for name in values if name not in ours],
            1 if problem.classes else -1,
        )
        summary = [
            {"name": name, "metric": metric, "baseline": name in baselines, **spread(own)}
            | {"features": _median(row["features"] for row in by_name[name])}
            | {
                "against": {
                    other: spread(own - values[other])
                    | {"wins": int(np.sum(sign * (own - values[other]) > 0))}
                    for other in baselines
                    if name in ours
                }
            }
            for name, own in values.items()
        ]
        medians = {
            name: {key: _median(row["metrics"][key] for row in own) for key in own[0]["metrics"]}
            for name, own in by_name.items()
        }
        notes = [
            note
            for note in problem.notes
            if not (self.folds and re.search("test (part|cases)", note))
        ]
        notes += dict.fromkeys(note for row in rows for note in row.pop("notes", ()))
        found = {
            "task": problem.task,
            "summary": summary,
            "metrics": medians[ours[0]],
            "baselines": {name: medians[name] for name in baselines},
            "settings": {name: by_name[name][0]["settings"] for name in ours},
            "seeds": self.seeds,
            "folds": self.folds,
            "resumed": resumed,
            "calibration": next(
                (row["calibration"] for row in rows if row.get("calibration")), None
            ),
            "notes": notes,
            "repeats": rows,
        }
        return Findings(
            "repeat", found, {"layout": problem.layout, "by_case": problem.cases is not None}
        )


@dataclass(frozen=True, eq=False)
class _Job:
    key: list[Any]
    name: str
    opener: Callable[[], Any]
    on_a_rig: bool
    """Or for some other reason, in this process."""
    problem: Problem
    settings: Point
    seeds: Seeds
    folds: int | str | None
    session: Path | None


def _scores(job: _Job) -> list[dict[str, Any]]:
    """A row for each fold. The folds share one recording, unless the reservoir learns."""
    rows, played = [], None
    with job.opener() as reservoir:
        for number, (fold, split) in enumerate(folds_of(job.problem, job.folds).items()):
            problem = replace(job.problem, split=split)
            if played is None or reservoir.refits:
                reservoir.configure(problem, job.settings, job.seeds["mask"])
                session = job.session and (
                    job.session.with_stem(f"{job.session.stem}-fold-{number + 1}")
                    if number
                    else job.session
                )
                played = Played.of(problem, reservoir, job.seeds, session)
                result = played.evaluate()
                if reservoir.physical:
                    make_probe(problem, reservoir, played.recorded, result)
            else:
                result = evaluate(problem, reservoir, played.recorded)
            described, metrics = reservoir.describe(problem.stream), result.metrics
            if problem.free_steps and reservoir.name != "linear":
                free = scored_free_run(problem, reservoir, result.readout)
                metrics |= {key: free[key] for key in ("valid_steps", "valid_lyapunov_times")}
            recording = played.recorded.recording
            rows.append(
                {"fold": fold, "metrics": metrics, "features": result.readout.n_features_in_}
                | {"rows": {"train": len(split.fitted), "test": len(split.test)}}
                | {key: described.get(key) for key in ("settings", "calibration", "notes")}
                | {"session": recording and recording.path, **described.get("summary", {})}
            )
    return rows


def spread(values: np.ndarray) -> dict[str, Any]:
    """Of (seeds, folds) values. The median's interval assumes no distribution.

    It is a pair of order statistics, of the seeds if there are several, since folds overlap. With
    fewer than six, even their range is less sure than `CONFIDENCE`.
    """
    units = np.sort(np.median(values, axis=1) if len(values) > 1 else values[0])
    cut = max(0, int(binom.ppf((1 - CONFIDENCE) / 2, len(units), 0.5)) - 1)
    return {
        "values": values.ravel(),
        "median": np.median(values),
        "low": values.min(),
        "high": values.max(),
        "interval": [units[cut], units[-1 - cut]],
        "confidence": max(0.0, 1 - 2 * binom.cdf(cut, len(units), 0.5)),
    }


def _median(values: Iterator[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None
