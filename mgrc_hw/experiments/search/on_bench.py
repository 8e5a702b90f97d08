"""A bench as the subject of a sweep or a search."""

import math
from dataclasses import asdict, replace
from functools import partial

from mgrc_hw.bench import locate, open_config, read_bench
from mgrc_hw.device import DeviceInfo
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.overrides import ENCODING_KEYS
from mgrc_hw.experiments.run.single import run_on_bench
from mgrc_hw.experiments.search.axes import Point, Range
from mgrc_hw.experiments.search.subject import Subject, fingerprint
from mgrc_hw.experiments.search.trial import NODES_WITHOUT_TASK, Trial, by_hand


def bench_subject(device: GuardedDevice, trial: Trial) -> Subject:
    info, problem = device.info, trial.problem
    if not isinstance(device, CalibratedDevice):
        raise BadInput(f"{device.bench} is a session, which holds one setting. Name a bench.")
    if trial.dynamics and info.plant != "mackey-glass":
        raise BadInput(
            "Bifurcation diagrams and exponents are those of a Mackey-Glass loop. mgrc shake maps "
            "a shaker's regimes."
        )
    defaults = trial.set_up(device, {})[0]
    knobs = [knob for knob in info.knobs if knob.control != "fixed"]
    measure = partial(trial.on, device)
    if info.simulated:
        config, calibration = read_bench(locate(device.bench)), device.calibration or False
        copy = partial(open_config, config, device.bench, calibration=calibration)
        measure = partial(trial.on_copy, copy)
    return Subject(
        name=device.bench,
        identity={
            "task and data": problem and fingerprint(problem),
            "seed": trial.seed,
            "--dynamics": trial.dynamics,
            "--set": trial.fixed,
            "settings": {k: v for k, v in defaults.items() if k not in by_hand(info, defaults)},
            "bench": asdict(device.rig) | {"limits": asdict(info.limits)},
            "calibration": device.calibration and device.calibration.id,
        },
        fixed=trial.fixed,
        defaults=defaults,
        names=[*(knob.name for knob in knobs), *(ENCODING_KEYS if problem else ())],
        whole=["nodes", *(knob.name for knob in knobs if knob.whole)],
        ranges=_ranges(info, defaults),
        measure=measure,
        parallel=info.simulated,
        by_hand=list(by_hand(info, defaults)),
        run=(lambda point, folder: run_on_bench(problem, device, point, trial.seed, folder))
        if problem
        else None,
    )


def _ranges(info: DeviceInfo, defaults: Point) -> dict[str, Range]:
    """Each usual range, widened to take in the default and then cut to what the knob can do."""
    values = {name: value for name, value in defaults.items() if not isinstance(value, str)}
    usual = {name: Range(v / 2, 2 * v, log=True) for name, v in values.items() if v > 0}
    if info.plant == "mackey-glass":
        nodes, ideal = values.get("nodes", NODES_WITHOUT_TASK), info.reading.bits is None
        # Converters would drown a weak input. Without them, a default may well be a tiny one.
        weakest = min(0.002, float(f"{values['gamma'] / 10:.3g}") or 1) if ideal else 0.03
        usual = {
            "eta": Range(0.25, 2.5),
            "gamma": Range(weakest, 2, log=True),
            "bias": Range(0.002, 1.5, log=True) if ideal else Range(0, 1.5),
            "theta": Range(0.1, 10, log=True),
            "delay": Range(math.ceil(nodes / 2), math.ceil(2.5 * nodes), whole=True),
        }
    ranges = {}
    for name, span in usual.items():
        if name in values and (knob := info.knob(name)):
            value = values[name] if values[name] > 0 or not span.log else span.low
            low, high = max(min(span.low, value), knob.low), min(max(span.high, value), knob.high)
            if low < high:
                ranges[name] = replace(span, low=low, high=high)
    return ranges
