"""Train and test one reservoir, or several, on one problem."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.learning.baselines import BASELINES
from mgrc_hw.learning.evaluation import Evaluation, evaluate
from mgrc_hw.learning.reservoir import BENCH, Point, Reservoir
from mgrc_hw.learning.summary import Baselines, described, test_part
from mgrc_hw.learning.trained import (
    MODEL,
    Fitted,
    Trained,
    make_probe,
    new_reservoir,
    sample_of,
    save_trained,
)
from mgrc_hw.progress import listening
from mgrc_hw.storage.outputs import output_folder, rename
from mgrc_hw.storage.results import Findings, Unsaved, kept_session
from mgrc_hw.storage.session import SESSION
from mgrc_hw.storage.settings_file import SETTINGS, write_settings
from mgrc_hw.tasks.problem import Problem
from mgrc_hw.tasks.seen import Seen

Seeds = Mapping[str, int]
"""Of the `data` and of the `mask`."""


@dataclass(frozen=True, eq=False)
class Played:
    """A reservoir that has been fitted to a problem and given all of it."""

    problem: Problem
    """With the split that the reservoir asked for."""
    reservoir: Reservoir
    recorded: Reservoir

    @classmethod
    def of(
        cls, problem: Problem, reservoir: Reservoir, seeds: Seeds, session: Path | None = None
    ) -> "Played":
        if reservoir.needs_validation:
            problem = replace(problem, split=problem.split.with_validation())
        reservoir.fit(problem)
        reservoir.admit(problem.stream, problem.stream.span(problem.split.fitted[-1])[1])
        channels = problem.embedding.names(problem.input_names)
        notes = {"task": problem.task, "seed": seeds["data"], "seeds": seeds, "channels": channels}
        recorded = reservoir.record(problem.stream, session, notes)
        while reservoir.improved(problem, recorded):
            if session:
                rename(session, session.with_stem(f"{session.stem}-before-refining"))
            recorded = reservoir.record(problem.stream, session, notes)
        return cls(problem, reservoir, recorded)

    def evaluate(self) -> Evaluation:
        return evaluate(self.problem, self.reservoir, self.recorded)


def run(
    problem: Problem,
    reservoirs: Sequence[Reservoir],
    settings: Overrides,
    seeds: Seeds,
    folder: Path | None,
    controls: Sequence[Reservoir] = (),
) -> Findings:
    """One reservoir's files go into the folder; those of several, each into one of its name."""
    configured(problem, reservoirs, settings, seeds, controls)
    baselines = fitted_baselines(problem)
    for control in controls:
        baselines[control.name] = control, Played.of(problem, control, seeds).evaluate()
    return trained_and_tested(problem, reservoirs, baselines, seeds, folder)


def trained_and_tested(
    problem: Problem,
    reservoirs: Sequence[Reservoir],
    baselines: Baselines,
    seeds: Seeds,
    folder: Path | None,
    earlier: Trained | None = None,
) -> Findings:
    """Of reservoirs that are set up. One that is refreshed keeps what it knew `earlier`."""
    kept = {name: Fitted.of(*pair) for name, pair in baselines.items() if name in BASELINES}
    seen = Seen.of(problem, problem.stream, problem.targets, problem.split.fitted)
    summaries, details, trained, files, recordings = {}, {}, {}, [], []
    for reservoir in reservoirs:
        name, place = reservoir.name, f"{reservoir.name}/" if reservoirs[1:] else ""
        with output_folder(folder / place, name) if folder and place else nullcontext(folder) as at:
            played = Played.of(problem, reservoir, seeds, at and at / SESSION)
        result, recording = played.evaluate(), played.recorded.recording
        probe = make_probe(problem, reservoir, played.recorded, result)
        own: dict[str, Any] = {"model": Fitted.of(reservoir, result), "probe": probe}
        if earlier:
            trained[name] = replace(earlier, **own)
        else:
            sample = sample_of(problem, result) if reservoir.drifts else None
            trained[name] = Trained(
                problem.layout, baselines=kept, seen=seen, sample=sample, seeds=seeds, **own
            )
        files.append(model := Unsaved(place + MODEL, partial(save_trained, trained[name])))
        summary, details[name] = described(problem, reservoir, played.recorded, result, baselines)
        summaries[name] = {"task": problem.task, "seed": seeds["data"], **summary, "model": model}
        summaries[name]["session"] = kept_session(recording, place + SESSION, files)
        recordings.append(recording)
        if drive := details[name].get("drive"):
            origin = f"A drive for {problem.task}, trained on {reservoir.subject}."
            write = partial(write_settings, settings={}, origin=origin, seeds=seeds, drive=drive)
            files.append(Unsaved(place + SETTINGS, write))
            summaries[name]["settings_file"] = files[-1]
    first = summaries[reservoirs[0].name] | ({"models": summaries} if reservoirs[1:] else {})
    shared = test_part(problem, baselines)
    return Findings("run", first, shared | {"models": details}, files, trained, recordings[0])


def configured(
    problem: Problem,
    reservoirs: Sequence[Reservoir],
    settings: Overrides,
    seeds: Seeds,
    controls: Sequence[Reservoir] = (),
) -> dict[str, Point]:
    """Set each up, so that none is refused after an hour on the bench. Return what each was given.

    The controls are set as the first bench is.
    """
    own, reached = _shared_out(settings, reservoirs), {}
    for reservoir in reservoirs:
        reached[reservoir] = reservoir.configure(problem, own[reservoir.name], seeds["mask"])
        if problem.free_steps:
            reservoir.require_closed_loop()
    for control in controls:
        bench = next(reservoir for reservoir in reservoirs if reservoir.role == BENCH)
        own[control.name] = bench.control_settings(control.name, reached[bench])
        control.configure(problem, own[control.name], seeds["mask"])
    return own


def fitted_baselines(problem: Problem) -> Baselines:
    baselines = {}
    with listening(None):
        for reservoir in map(new_reservoir, BASELINES):
            reservoir.configure(problem, {}, 0)
            reservoir.fit(problem)
            baselines[reservoir.name] = reservoir, evaluate(problem, reservoir)
    return baselines


def plan(
    problem: Problem, reservoirs: Sequence[Reservoir], seeds: int, folds: int, keep: bool
) -> Findings:
    """What configured reservoirs would cost, over so many seeds and folds. Nothing is sent."""
    costs: dict[str, Any] = {}
    for reservoir in reservoirs:
        reservoir.admit(problem.stream, problem.stream.span(problem.split.fitted[-1])[1])
        runs = seeds * (folds if reservoir.refits else 1)
        if cost := reservoir.cost(problem):
            cost["rig_time_s"] *= runs
            cost["disk_bytes"] *= runs * (keep or reservoir.physical)
            costs[reservoir.subject] = cost | {"runs": runs}
    totals = {
        key: sum(cost[key] for cost in costs.values()) for key in ("rig_time_s", "disk_bytes")
    }
    peak_v = max((cost["peak_drive_v"] for cost in costs.values()), default=None)
    summary = {"task": problem.task, "steps": len(problem.inputs), **totals, "peak_drive_v": peak_v}
    return Findings("dry-run", summary | {"benches": costs})


def _shared_out(settings: Overrides, reservoirs: Sequence[Reservoir]) -> dict[str, Point]:
    """KEY goes to each reservoir that has it, and MODEL.KEY, which wins, to that one alone."""
    known = {reservoir.name: reservoir.knobs() for reservoir in reservoirs}
    own: dict[str, Point] = {name: {} for name in known}
    for key in sorted(settings, key=lambda key: "." in key):
        model, _, name = key.rpartition(".")
        takers = [r.name for r in reservoirs if model in (r.name, r.role)]
        if model and not takers:
            raise BadInput(f"{key} is for {model}, which is not run. Add {option('model', model)}.")
        takers = takers or [m for m in known if name in known[m] or len(known) == 1]
        if not takers:
            raise unknown("setting", name, dict.fromkeys(n for ns in known.values() for n in ns))
        for taker in takers:
            own[taker][name] = settings[key]
    return own
