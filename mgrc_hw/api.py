"""One function for each command, with the command's options as keywords.

Data may be a path, an array or a pandas DataFrame. A column is a name, or a number from 1. These
keywords mean the same in every function that has them:

- `bench`: a built-in name, a bench file, or a device that you have opened, which is left open. The
  default is `$MGRC_BENCH`, else "sim".
- `settings`: a dict such as `{"nodes": 50}`, a settings file, or a list of those in which the later
  ones win.
- `seed`: seeds all that is drawn at random. `data_seed` and `mask_seed` set the two apart.
- `read`: a dict that settles how an ambiguous file reads, such as `{"decimal": "comma"}`.
- `jobs`: the most cores to use; by default, all. `scheduler` is the address of a Dask cluster.
- `out`: a new folder to write to, or True for a dated one under ./runs. Without it nothing is
  written, except that a real bench always gets a folder, so that a kill loses nothing.
- `report`: False leaves report.html out of that folder.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mgrc_hw.calls import command, finished, noted, one_way
from mgrc_hw.errors import BadInput, option

if TYPE_CHECKING:
    from mgrc_hw.bench import BenchLike
    from mgrc_hw.experiments.overrides import Overrides
    from mgrc_hw.results import Answers, Prediction, Result, Run
    from mgrc_hw.search.subject import Subject
    from mgrc_hw.storage.outputs import Out

    Settings = Overrides | str | Path | Sequence[Overrides | str | Path] | None
    """Values by name, or a settings file, or a list of those in which the later ones win."""
    Over = str | Sequence[str] | Mapping[str, Any] | None
    Read = Mapping[str, Any] | None


# Libraries are imported inside each function, which keeps `mgrc --help` quick.
@command
def run(
    task: str,
    *,
    model: str | Sequence[str] = "bench",
    bench: BenchLike | Sequence[BenchLike] = None,
    settings: Settings = None,
    controls: bool = False,
    seeds: str | Sequence[int] | None = None,
    folds: int | str | None = None,
    keep_states: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    live: bool = False,
    seed: int | None = None,
    data_seed: int | None = None,
    mask_seed: int | None = None,
    out: Out = None,
    report: bool = True,
    **options: Any,
) -> Any:
    """Play a task through a reservoir, train the readout, and test it.

    With seeds, folds or several benches, the result is each score's spread in place of one trained
    run. To resume such a comparison, repeat it with its folder as the output.

    Args:
        task: A benchmark such as "narma10", or "forecast", "regress" or "classify" for your data.
        model: "bench", a software model such as "esn", or a list of those to compare.
        controls: Also score the open loop and a linear node.
        seeds: Repeat the run with each of these, as `range(10)` or "0-9".
        folds: Test on each of so many blocks in turn, or on each member of the group of this name.
        keep_states: Keep the session of each simulated repeat too.
        dry_run: Play nothing, and return `rig_time_s`, `disk_bytes` and `peak_drive_v`.
        live: Show the states and the running score in a window.
        **options: The task's options, named as the flags of `mgrc run` are: `train`, `test`,
            `data`, `column` and so on. Arrays go in as `inputs`, (steps,) or (steps, channels),
            and `targets`, (steps,) or (steps, outputs).

    Returns:
        A `Run`, or for a comparison or a dry run, a `Result`.
    """
    from mgrc_hw.learning import run as single
    from mgrc_hw.learning.trained import controls_of, new_reservoirs
    from mgrc_hw.progress import attending
    from mgrc_hw.search.repeats import Repeats, parse_seeds
    from mgrc_hw.search.workers import pool_for
    from mgrc_hw.storage.journal import journalled
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.storage.settings_file import chosen_settings
    from mgrc_hw.tasks.folds import folds_of
    from mgrc_hw.tasks.task import make_task

    repeated = (
        seeds is not None
        or folds is not None
        or (isinstance(bench, list | tuple) and len(bench) > 1)
    )
    one_way({"seeds": set(), "one seed": {"seed"}}, locals())
    if repeated and live:
        raise BadInput(f"{option('live', True)} shows one run, not several.")
    chosen = [
        chosen_settings(settings, k, data_seed, mask_seed)
        for k in ([seed] if seeds is None else parse_seeds(seeds))
    ]
    (changes, first), problem_for = chosen[0], lambda seed: make_task(task, seed, **options)
    problem = problem_for(first["data"])
    splits = len(folds_of(problem, folds))
    if folds and changes.get("mask") == "stored":
        raise BadInput("A stored drive has seen the folds' test rows. Use mask=trained with folds.")
    with ExitStack() as stack:
        if dry_run:  # Nobody is asked to turn a knob.
            stack.callback(attending.reset, attending.set(None))
        reservoirs = new_reservoirs(stack, model, bench, problem.measured is not None)
        for reservoir in reservoirs if repeated else ():
            reservoir.name = reservoir.subject
        if len({reservoir.name for reservoir in reservoirs}) < len(reservoirs):
            raise BadInput("Two of the benches have one name. Give each a bench file of its own.")
        single.configured(problem, reservoirs, changes, first)
        if dry_run:
            return finished(
                single.plan(problem, reservoirs, len(chosen), splits, keep_states or not repeated)
            )
        others = controls_of(stack, reservoirs, controls)
        place = out or live or keep_states or any(reservoir.physical for reservoir in reservoirs)
        if repeated:
            every = Repeats(
                problem_for, reservoirs, others, changes, [s for _, s in chosen], folds, keep_states
            )
            pool = stack.enter_context(pool_for(None, jobs, scheduler))
            journal = stack.enter_context(journalled(place, task, every.identity(problem)))
            found, folder = every.run(pool, journal), journal.folder
            only = None if chosen[1:] else first
            return finished(found, folder, report and bool(out), only, problem.files)
        folder = stack.enter_context(output_folder(place, task))
        if live:
            from mgrc_hw.reports.live import live_window

            stack.enter_context(live_window(problem, reservoirs, folder))
        found = single.run(problem, reservoirs, changes, first, folder, others)
        found = replace(found, device=bench if hasattr(bench, "stream") else None)
        return finished(found, folder, report and bool(out), first, problem.files)


@command
def predict(
    run: Run | str | Path,
    *,
    model: str | None = None,
    bench: BenchLike = None,
    settings: Settings = None,
    free_run: int | None = None,
    out: Out = None,
    **options: Any,
) -> Prediction:
    """Apply a trained run to new input, by default on the bench that it was trained on.

    Args:
        run: A run, or its folder.
        model: Which one to use, if the run compared several.
        free_run: Continue a series for so many steps past its end, feeding each forecast back.
        **options: The new input, as `data` or as an array `inputs`. `input`, `target`, `column`
            and `states` choose columns whose names differ from those in training.

    Returns:
        The answers, with their scores if the data also holds the targets.
    """
    from mgrc_hw.learning.predict import predict
    from mgrc_hw.results import trained_in
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.storage.settings_file import chosen_settings
    from mgrc_hw.tasks.new_data import new_data

    trained, origin = trained_in(run, model)
    new = new_data(trained.layout, trained.probe.stream.inputs[:1], **options)
    with (
        trained.model.reservoir(bench, bool(trained.layout.state_names)) as reservoir,
        output_folder(out or reservoir.physical, "predict") as folder,
    ):
        reservoir.restore(trained.model.state, chosen_settings(settings)[0])
        found = predict(trained, reservoir, new, free_run, folder)
        found.summary["run"] = origin
        return finished(found, folder)


@noted
def stream(
    run: Run | str | Path,
    source: Iterable[Any],
    *,
    model: str | None = None,
    bench: BenchLike = None,
    settings: Settings = None,
    out: Out = None,
    **options: Any,
) -> Answers:
    """Answer each input of `source` as it comes, as `mgrc predict RUN --data -` does.

    The bench is opened and probed at once.

    Args:
        run: A run, or its folder.
        source: Yields the inputs. Each is a number, a value for each channel, a mapping by name,
            or a line of text. For `classify` it may be a whole case.
        model: Which one to use, if the run compared several.
        **options: `input`, `column`, `states`, `case`, `gaps` and `read`, as for `predict`.

    Returns:
        An iterator over the rows that `Run.predict` gives for all the inputs together.
    """
    from mgrc_hw.learning.live import answering
    from mgrc_hw.results import Answers, trained_in
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.storage.results import Findings
    from mgrc_hw.storage.session import SESSION
    from mgrc_hw.storage.settings_file import chosen_settings
    from mgrc_hw.tasks.arriving import arrivals

    trained, origin = trained_in(run, model)
    arriving, call = arrivals(trained.layout, source, options), copy_context()

    def folder_then_answers() -> Generator[Any, None, None]:
        with (
            trained.model.reservoir(bench, bool(trained.layout.state_names)) as reservoir,
            output_folder(out or reservoir.physical, "predict") as folder,
        ):
            reservoir.restore(trained.model.state, chosen_settings(settings)[0])
            folder = folder and folder.resolve()  # The caller may change directory meanwhile.
            used = reservoir.subject if reservoir.drifts else None
            session, rows = folder and folder / SESSION, 0
            try:
                with answering(trained, reservoir, arriving, session) as answers:
                    yield folder
                    for rows, answer in enumerate(answers, 1):  # noqa: B007
                        yield answer
            finally:
                # Being stopped is the usual end of a stream, and no failure.
                if folder and not isinstance(sys.exception(), Exception):
                    summary: dict[str, Any] = {
                        "task": trained.layout.task,
                        "model_name": trained.model.name,
                    }
                    summary |= {"run": origin, "rows": rows, "bench": used}
                    summary |= {"session": session if session and session.exists() else None}
                    call.run(finished, Findings("stream", summary), folder)

    return Answers(folder_then_answers(), trained.layout)


@command
def refresh(
    run: Run | str | Path,
    *,
    model: str | None = None,
    bench: BenchLike = None,
    out: Out = None,
    report: bool = True,
) -> Run:
    """Fit a run's readout again to the rig as it is now, with little rig time, into a new run.

    Args:
        run: A run on a bench, or its folder. It is not changed.
        model: Which one to refresh, if the run compared several.
    """
    from mgrc_hw.learning.refresh import refresh
    from mgrc_hw.results import trained_in
    from mgrc_hw.storage.outputs import output_folder

    trained, _ = trained_in(run, model)
    with (
        trained.model.reservoir(bench, bool(trained.layout.state_names)) as reservoir,
        output_folder(out or reservoir.physical, "refresh") as folder,
    ):
        found = replace(
            refresh(trained, reservoir, folder), device=bench if hasattr(bench, "stream") else None
        )
        return finished(found, folder, report and bool(out), trained.seeds)


@command
def deploy(
    run: Run | str | Path,
    *,
    model: str | None = None,
    source: str | None = None,
    rate: float | None = None,
    pin_range: Any = None,
    pwm_range: Any = None,
    pwm_output: str | int | None = None,
    window: int | None = None,
    out: Out = None,
) -> Result:
    """Write a UF2 with which a Raspberry Pi Pico runs a trained model by itself.

    The run must have been trained on that Pico. No board need be attached now.

    Args:
        run: A run on a Pico, or its folder.
        model: Which one to deploy, if the run compared several.
        source: "pin" samples GP26 to GP28, and "serial" reads lines of text on the USB port. The
            default is "pin", unless the run has separate cases or more than three inputs.
        rate: Samples a second on a pin. By default the training data's rate, else one a step.
        pin_range: The inputs that 0 V and 3.3 V stand for, as a pair, or a pair for each pin.
        pwm_range: The answers that a duty of 0% and of 100% stand for, as a pair.
        pwm_output: The output that the PWM pin gives, by name or by number from 1.
        window: Answer each sample with the mean over so many, up to it.
        out: A new .uf2 file, or True for one in the run's folder.
    """
    from mgrc_hw.learning.deploy import Wiring, deploy
    from mgrc_hw.results import trained_in

    trained, folder = trained_in(run, model)
    wiring = Wiring(source, rate, pin_range, pwm_range, pwm_output, window)
    return finished(deploy(trained, wiring, folder, out))


@command
def sweep(
    task: str | None = None,
    *,
    over: Over = None,
    dynamics: bool = False,
    model: str = "bench",
    bench: BenchLike = None,
    settings: Settings = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    seed: int | None = None,
    data_seed: int | None = None,
    mask_seed: int | None = None,
    out: Out = None,
    report: bool = True,
    **options: Any,
) -> Result:
    """Map the validation error, or the loop's dynamics, over one or two settings.

    To resume a sweep that stopped, repeat it with its folder as the output.

    Args:
        task: As for `run`. Without one, only the dynamics are mapped.
        over: One or two settings, as "eta=0.5:2.5:9" or `{"nodes": [50, 100]}`. By default, eta
            and gamma.
        dynamics: Add Lyapunov exponents and a bifurcation diagram.
        model: "bench", or a software model.
        **options: The task's options, as for `run`.

    Returns:
        `points`, `best` and `best_run`. `to_frame()` has a row for each point.
    """
    from mgrc_hw.search.space import parse_axes
    from mgrc_hw.search.sweep import make_grid, sweep
    from mgrc_hw.search.workers import pool_for
    from mgrc_hw.storage.journal import journalled

    axes = parse_axes(over)
    with ExitStack() as stack:
        seeds = seed, data_seed, mask_seed
        subject = _subject(stack, task, options, model, bench, settings, seeds, dynamics)
        subject = subject.resuming(out)
        grid, rig = make_grid(subject, axes), subject.reservoir.physical
        plan = {**subject.identity, "command": "sweep", "--over": list(grid.items())}
        pool = stack.enter_context(pool_for(subject.reservoir, jobs, scheduler))
        journal = stack.enter_context(journalled(out or rig, f"sweep-{task or 'dynamics'}", plan))
        found = sweep(subject, grid, pool, journal)
        return finished(found, journal.folder, report and bool(out), subject.seeds)


@command
def tune(
    task: str,
    *,
    over: Over = None,
    trials: int = 200,
    confirm: int = 5,
    direct: bool = False,
    model: str = "bench",
    bench: BenchLike = None,
    settings: Settings = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    seed: int | None = None,
    data_seed: int | None = None,
    mask_seed: int | None = None,
    out: Out = None,
    report: bool = True,
    **options: Any,
) -> Result:
    """Search eta, gamma, bias, theta and delay, and write settings for a run.

    A real bench is calibrated if it has to be, and searched through its digital twin. To resume a
    search that stopped, repeat it with its folder as the output.

    Args:
        task: As for `run`.
        over: Other ranges, or further settings to search, as "gamma=0.01:1:log".
        trials: How many points to try.
        confirm: How many of the twin's best points to try on the bench.
        direct: Run every trial on the bench, and not on its twin.
        model: "bench", or a software model.
        **options: The task's options, as for `run`.

    Returns:
        `trials`, `best` and `best_run`.
    """
    from mgrc_hw.search.sampling import make_space
    from mgrc_hw.search.space import parse_axes
    from mgrc_hw.search.tune import searched_for, tune
    from mgrc_hw.search.workers import pool_for
    from mgrc_hw.storage.journal import journalled

    axes = parse_axes(over)
    with ExitStack() as stack:
        subject = _subject(
            stack, task, options, model, bench, settings, (seed, data_seed, mask_seed)
        ).resuming(out)
        before = subject.identity.get("calibration")
        subject, searched = searched_for(subject, direct)
        space, identity = make_space(searched, axes), subject.identity
        plan = {**identity, "command": "tune", "--over": repr(space), "--direct": direct}
        pool = stack.enter_context(pool_for(searched.reservoir, jobs, scheduler))
        rig, counts = (
            subject.reservoir.physical,
            (trials, confirm, int(before != identity.get("calibration"))),
        )
        journal = stack.enter_context(journalled(out or rig, f"tune-{task}", plan))
        found = tune(subject, searched, space, counts, pool, journal)
        return finished(found, journal.folder, report and bool(out), subject.seeds)


def _subject(
    stack: ExitStack,
    task: str | None,
    options: Mapping[str, Any],
    model: str,
    bench: BenchLike,
    settings: Settings,
    seed_options: Sequence[int | None],
    dynamics: bool = False,
) -> Subject:
    from mgrc_hw.learning.trained import new_reservoirs
    from mgrc_hw.search.subject import Subject
    from mgrc_hw.storage.settings_file import chosen_settings
    from mgrc_hw.tasks.task import make_task

    if task is None and options:
        raise BadInput(f"{option(min(options))} describes a task's data. Name the task.")
    fixed, seeds = chosen_settings(settings, *seed_options)
    problem = None if task is None else make_task(task, seeds["data"], **options)
    measured = problem is not None and problem.measured is not None
    (reservoir,) = new_reservoirs(stack, [model], bench, measured)
    return Subject.of(reservoir, problem, fixed, seeds, dynamics)


@command
def characterize(
    *,
    data: Any = None,
    input: Any = None,
    states: Any = None,
    read: Read = None,
    max_delay: int | None = None,
    max_degree: int = 5,
    steps: int | None = None,
    bench: BenchLike = None,
    settings: Settings = None,
    seed: int = 0,
    out: Out = None,
    report: bool = True,
) -> Result:
    """Measure a reservoir's memory, capacity, rank and consistency.

    Args:
        data: A record of input and states that you measured, in place of a bench.
        input: The input's column in `data`, or the input itself, (steps,).
        states: The states' columns in `data`, or the states themselves, (steps, nodes).
        max_delay: The longest memory to look for, in steps; by default 100.
        max_degree: The highest degree of nonlinearity to look for.
        steps: How many steps to play on a bench; by default 10,000.
    """
    from mgrc_hw.learning.bench import Bench
    from mgrc_hw.learning.characterize import Depth, characterize, characterize_measured
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.storage.settings_file import chosen_settings

    measured = data is not None or not isinstance(input, str | int | None)
    ways = {"data": {"input", "states", "read"}, "a bench": {"bench", "settings", "steps"}}
    one_way(ways, locals() | {"data": measured})
    depth = Depth(max_delay, max_degree)
    with (
        nullcontext() if measured else Bench(bench=bench) as reservoir,
        output_folder(out or bool(reservoir and reservoir.physical), "characterize") as folder,
    ):
        if reservoir:
            found = characterize(
                reservoir, chosen_settings(settings)[0], depth, steps, seed, folder
            )
        else:
            found = characterize_measured(data, input, states, read, depth, seed)
        return finished(found, folder, report and bool(out))


@command
def calibrate(
    *,
    bench: BenchLike = None,
    settings: Settings = None,
    data: Any = None,
    input: str | int | None = None,
    column: str | int | None = None,
    read: Read = None,
    watch: bool = False,
    tolerance: float | None = None,
    readings: int | None = None,
    history: bool = False,
    seed: int = 0,
    out: Out = None,
    report: bool = True,
) -> Result:
    """Measure eta, gamma and the rest of the loop, on a bench or from a record.

    A bench's calibration is stored, and later runs on that bench use it.

    Args:
        data: A record of time, drive and node voltage, to fit in place of a bench.
        input: The drive's column in `data`.
        column: The node voltage's column in `data`.
        watch: Show eta and gamma live while you turn them towards `settings`.
        tolerance: With `watch`, the relative error that counts as on target; by default 0.005.
        readings: With `watch`, stop after so many.
        history: List the bench's stored calibrations, and measure nothing.
    """
    from mgrc_hw.bench import using
    from mgrc_hw.experiments.calibrate import from_file, probe, record
    from mgrc_hw.experiments.calibrate.watch import watch as watch_dials
    from mgrc_hw.reports import calibration, dials
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.storage.settings_file import chosen_settings

    ways = {
        "data": {"input", "column", "read"},
        "history": {"bench"},
        "watch": {"bench", "settings", "readings", "tolerance"},
        "a bench": {"bench", "settings"},
    }
    one_way(ways, locals())
    changes = chosen_settings(settings)[0]
    with (
        output_folder(None if history and out is True else out, "calibrate") as folder,
        using(bench) if data is None else nullcontext() as device,
    ):
        if device is None:
            found = calibration.of_record(from_file.fit_file(data, input, column, read), data)
        elif history:
            found = calibration.of_history(probe.require_loop(device))
        elif watch:
            with dials.live_dials() as show:
                watched = watch_dials(
                    device, changes, show, tolerance=tolerance, readings=readings, seed=seed
                )
            found = dials.of_watch(watched, device.bench)
        else:
            result = record.calibrate(device, settings=changes, seed=seed)
            found = calibration.of_bench(result, device.bench)
        return finished(found, folder, report)


@command
def check(*, bench: BenchLike = None) -> Result:
    """First contact with a bench: identity, loopback, latency, noise and parking.

    Returns:
        `ok`, and each of the `steps`. A step that fails raises nothing, but sets `failure`.
    """
    from mgrc_hw.bench import using
    from mgrc_hw.experiments.check import check_bench, passed, require_passed
    from mgrc_hw.storage.results import Findings

    steps = check_bench(partial(using, bench))
    found = Findings("check", {"ok": passed(steps), "steps": steps})
    return finished(found).failing(partial(require_passed, steps))


@command
def shake(
    *,
    frequency: Any = None,
    amplitude: Any = None,
    map: bool = False,
    duration: float | None = None,
    settle: int = 300,
    watch: bool | Callable[[Any], object] = False,
    hold: str | None = None,
    bench: BenchLike = None,
    settings: Settings = None,
    seed: int = 0,
    out: Out = None,
    report: bool = True,
) -> Result:
    """Drive the shaker at one tone, map its regimes, or hold it chaotic.

    The default bench is $MGRC_BENCH, else sim-shaker. To resume a map that stopped, repeat it with
    its folder as the output.

    Args:
        frequency: In hertz. A range "LOW:HIGH:N" makes a map.
        amplitude: In peak volts. A range makes a map.
        map: Map the regimes, by default over all that the limits allow.
        duration: In seconds, of each record or of a hold.
        settle: Cycles to wait before each record.
        watch: True prints a running verdict. A function is called with it instead.
        hold: "chaos" steers the drive to find chaos and to keep it.
    """
    from mgrc_hw.bench import using
    from mgrc_hw.experiments.shake import hold as holding
    from mgrc_hw.experiments.shake import record, regime_map, tones
    from mgrc_hw.reports.shake import of_map, of_shake
    from mgrc_hw.storage.journal import journalled
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.storage.settings_file import chosen_settings

    request = tones.parse_request(frequency, amplitude, map, bool(watch), hold)
    watcher = partial(print, file=sys.stderr, flush=True) if watch is True else watch or None
    with using(bench, "sim-shaker") as device:
        shaker, place = (
            tones.Shaker(device, chosen_settings(settings)[0]),
            out or not device.info.simulated,
        )
        if request.is_map:
            grid = regime_map.plan_grid(shaker, *request.axes(shaker), settle, duration)
            with journalled(place, "shake-map", regime_map.plan(shaker, grid)) as journal:
                found = of_map(regime_map.map_regimes(shaker, grid, journal))
                return finished(found, journal.folder, report and bool(out))
        with output_folder(place, "shake") as folder:
            tone = request.tone(shaker)
            if hold:
                shaken = holding.hold_chaos(shaker, tone, folder, duration, seed, watcher)
            else:
                shaken = record.record_tone(shaker, tone, folder, duration, settle, watcher)
            return finished(of_shake(shaken), folder, report and bool(out))


@command
def judge_chaos(
    data: Any,
    *,
    column: Any = None,
    method: str | None = None,
    weights: str | Path | None = None,
    read: Read = None,
    out: Out = None,
) -> Result:
    """Tell whether vibration is chaotic, periodic, quasiperiodic or noise.

    Args:
        data: A record of vibration, or a list of records.
        column: The channels to judge. By default all, and the least regular one counts.
        method: "classical", the default, or "cnn", which needs the extra of that name.
        weights: A network that `train_cnn` wrote.

    Returns:
        A verdict for each record. An unreadable one raises nothing, but sets `failure`.
    """
    from mgrc_hw.chaos import files
    from mgrc_hw.reports.chaos import of_files
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.tasks.series import listed, sequences, signal_of

    records = [
        Path(x) if isinstance(x, str | Path) else signal_of(x, read) for x in sequences(data)
    ]
    network = Path(weights) if weights else None
    method = files.chosen_method(method, network)
    with output_folder(out, "chaos") as folder:
        judge = files.window_judge(method, network)
        judged = files.judge_files(records, listed(column), read or {}, judge)
        result = finished(of_files(judged, method), folder, report=True)
    return result.failing(partial(files.require_readable, judged))


@command
def train_cnn(
    data: Any = None,
    *,
    column: Any = None,
    read: Read = None,
    images: int | None = None,
    epochs: int = 8,
    seed: int = 0,
    out: Out = None,
) -> Result:
    """Train the network that judges chaos with the method cnn.

    Args:
        data: A folder with your records in subfolders named chaotic, periodic, quasiperiodic and
            noise. Without it, the shipped weights are made again from simulation.
        column: The channels to use.
        images: How many simulated images to train on; by default 24,000, or 2,000 with `data`.
        epochs: Passes over the images.
    """
    from mgrc_hw.chaos.training import train_cnn
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.tasks.series import listed

    with output_folder(out, "train-cnn") as folder:
        return finished(train_cnn(data, listed(column), read or {}, images, epochs, seed), folder)


@command
def inspect(data: Any, *, read: Read = None) -> Result:
    """Say how a data file or a session reads, even one being written.

    Args:
        data: A data file, data in memory, a session, a run or a run's folder.
    """
    from mgrc_hw.results import recorded_in
    from mgrc_hw.storage.inspection import inspect
    from mgrc_hw.storage.results import Findings

    return finished(Findings("inspect", inspect(recorded_in(data), read or {})))


@command
def export(session: Any, out: str | Path) -> Result:
    """Write a session's states, inputs and settings in another format.

    Args:
        session: A session file, a `Recording`, a run or a run's folder.
        out: A new file, whose suffix chooses the format: .npz, .mat, .csv or .nc.
    """
    from mgrc_hw.results import recorded_in
    from mgrc_hw.storage.export import export_session
    from mgrc_hw.storage.results import Findings
    from mgrc_hw.storage.session import open_session

    session = recorded_in(session)
    recording = open_session(session) if isinstance(session, str | Path) else session
    summary = {"files": export_session(recording, Path(out)), "status": recording.status}
    return finished(
        Findings("export", summary | {"steps": recording.steps, "nodes": recording.nodes})
    )


@command
def firmware(*, out: Out = True) -> Result:
    """Write the Raspberry Pi Pico's firmware as a UF2 file, to copy to the board.

    Args:
        out: A new .uf2 file. By default, mgrc-pico.uf2 in the current folder.
    """
    from mgrc_hw.pico.uf2 import NOTICES, pico_uf2
    from mgrc_hw.storage.outputs import new_file
    from mgrc_hw.storage.results import Findings

    path = Path(out if isinstance(out, str | Path) else "mgrc-pico.uf2")
    if path.suffix.lower() != ".uf2":
        raise BadInput(f"{option('out')} must name a new .uf2 file, not {path}.")
    with new_file(path) as part:
        part.write_bytes(pico_uf2())
    return finished(Findings("firmware", {"file": path, "notices": NOTICES}))


@command
def reproduce(
    paper: str | None = None,
    *,
    quick: bool = False,
    seed: int = 0,
    out: Out = None,
    report: bool = True,
) -> Result:
    """Repeat a paper's experiments, and set its figures beside ours.

    Args:
        paper: "bao", "tang", "lu", "wang" or "li". By default, all.
        quick: Use smaller sizes and fewer seeds.
    """
    from mgrc_hw.papers import reproduce
    from mgrc_hw.storage.outputs import output_folder

    with output_folder(out, "reproduce") as folder:
        return finished(reproduce(paper, quick, seed), folder, report)


@command
def runs(
    folder: str | Path = "runs",
    *,
    task: str | None = None,
    bench: str | None = None,
    model: str | None = None,
    since: Any = None,
) -> Result:
    """List past runs, oldest first. A damaged or unfinished folder is named and skipped.

    Args:
        folder: Where to look, subfolders included.
        task: List only this task. Here and in the next two, `*` matches any text.
        bench: List only the bench of this name.
        model: List only this model.
        since: List only runs from this date on, as "2026-01-31".
    """
    from mgrc_hw.storage.listing import list_results

    return finished(
        list_results(Path(folder), {"task": task, "bench": bench, "model": model}, since)
    )


@command
def report(
    run: Result | str | Path,
    *,
    figures: str = "pdf",
    width: float | str = "single",
    out: Out = None,
) -> Result:
    """Write a result's figures, their data, its tables and its methods, for a manuscript.

    By default they go into a new folder inside the result's own.

    Args:
        run: Any result that has figures or tables, or its folder.
        figures: Their format: "pdf", "svg" or "png".
        width: "single" (85 mm), "double" (175 mm), or 50 to 300 millimetres.
    """
    from mgrc_hw.reports.manuscript import write_manuscript
    from mgrc_hw.results import load_result
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.storage.results import Findings

    result = load_result(run) if isinstance(run, str | Path) else run
    if isinstance(out, bool | None) and result.folder:
        places = (result.folder / f"manuscript{f'-{k}' * (k > 1)}" for k in count(1))
        out = next(place for place in places if not place.exists())
    with output_folder(out or True, "manuscript") as folder:
        assert folder
        written = write_manuscript(result.view(), folder.resolve(), figures, width)
    return finished(Findings("report", written))
