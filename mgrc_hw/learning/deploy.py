"""From a trained run to the model with which a board answers by itself."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.bench import read_bench
from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.mcu import stored
from mgrc_hw.drivers.backends.mcu.stored import (
    SENSOR_PINS,
    SENSOR_V,
    AbsentBoard,
    Cases,
    StoredModel,
    StoredProbe,
)
from mgrc_hw.drivers.readout import MAX_WINDOW_SLOTS, Readout, Samples
from mgrc_hw.errors import BadInput, UnsafeDrive, option, unknown, whole
from mgrc_hw.learning.bench import bench_of
from mgrc_hw.learning.encoding import Encoding
from mgrc_hw.learning.trained import Trained
from mgrc_hw.masks import with_node_bias
from mgrc_hw.pico.uf2 import MODEL_BYTES, pico_uf2
from mgrc_hw.storage.outputs import Out, csv_line, new_file
from mgrc_hw.storage.results import Findings, Unsaved
from mgrc_hw.tasks.problem import Classes, Layout

MARGINS = (4, 2, 1, 0.5, 0.25, 0.125, 0.06, 0.03)
"""How far a sample may lie outside the trained range, in spans of it: the first that is safe."""
NOISE_MARGIN = 0.01
"""A sample that is no further outside gets no remark."""
PWM_MARGIN = 0.1
DIGITS = 5
"""An answer is printed to so many digits of its range."""
VOLTS = {"V": 1.0, "mV": 1e-3}
FEW_CODES = 200
SLOWEST_HZ = 1e-6


@dataclass(frozen=True)
class Wiring:
    """The options of `deploy`."""

    source: str | None = None
    rate: float | None = None
    pin_range: Any = None
    pwm_range: Any = None
    pwm_output: str | int | None = None
    window: int | None = None


def deploy(trained: Trained, wiring: Wiring, folder: Path | None, out: Out) -> Findings:
    """With `out` as True, the file goes into the run's `folder`, under a name that is free."""
    if out is True:
        home = folder.parent if folder and folder.is_file() else folder or Path()
        places = (home / f"deployed{f'-{k}' * (k > 1)}.uf2" for k in count(1))
        out = next(place for place in places if not place.exists())
    if out and Path(out).suffix.lower() != ".uf2":
        raise BadInput(f"{option('out')} names a file that ends in .uf2, as a Pico needs: {out}")
    model, summary = stored_model(trained, wiring)
    if len(model) > MODEL_BYTES:
        raise BadInput(
            f"With its probe, the model takes {len(model):,} bytes, and the Pico's flash holds "
            f"{MODEL_BYTES:,}. Train with shorter cases, or fewer inputs."
        )

    def write(path: Path) -> None:
        with new_file(path) as part:
            part.write_bytes(pico_uf2(model))

    file = Unsaved("deployed.uf2", write)
    if out:
        write(Path(out))
        file.path = Path(out).resolve()
    return Findings("deploy", {"run": folder, "uf2": file, **summary}, files=[file])


def stored_model(trained: Trained, wiring: Wiring) -> tuple[bytes, dict[str, Any]]:
    """The model's bytes, and what a user must know to connect it."""
    _require_deployable(trained)
    layout, state, fitted = trained.layout, trained.model.state, trained.model.readout
    encoding, start = Encoding(**state["encoding"]), trained.probe.stream
    gamma, channels = state["achieved"]["gamma"], len(layout.input_names)
    played, mask = with_node_bias(
        encoding.encode(start.inputs), encoding.mask, encoding.node_bias, gamma
    )
    from_pins, notes = _reads_pins(layout, wiring), list[str]()
    cases, window = _rows(trained, wiring.window, from_pins, notes)
    readout = Readout(fitted.coef_, fitted.intercept_, window, 0 if cases else None)
    board = AbsentBoard(_record(state), mask, len(mask) > len(encoding.mask), state["bench"])
    idle = start.inputs[:1, :channels]
    trained_range = encoding.trained_range(start.inputs[0])[:channels]
    samples = _widest(board, encoding, layout, trained_range, idle)

    classes, answers = trained.model.classes(layout), _answer_ranges(trained)
    names = classes.names if classes else ()
    readout = replace(readout, samples=samples)
    scores = _class_scores(classes) if classes else np.empty((0, 0))
    least_s = board.shortest_period_s(readout, scores)
    period_s, pins = 0.0, np.empty((0, 2))
    if from_pins:
        period_s = _period_s(layout, wiring.rate, least_s)
        seen = answers if layout.by_changes else trained_range
        pins = _pin_ranges(layout, wiring.pin_range, seen, notes)
    output, pwm_range = _pwm(layout, wiring, answers)
    columns = ["case" if cases else "sample", *["decision"] * bool(names), *layout.output_names]
    spans = [start.span(row) for row in trained.probe.rows]
    model = StoredModel(
        readout=readout,
        probe=StoredProbe(played, spans, trained.probe.outputs, trained.probe.tolerance),
        washout=layout.washout if start.cases is None else 0,
        cases=cases,
        rest=(layout.rest or 0) * bool(cases),
        idle=idle[0],
        trained_ranges=_widened(trained_range, NOISE_MARGIN),
        by_changes=layout.by_changes,
        period_s=period_s,
        pin_ranges=pins,
        pwm_output=output,
        pwm_range=pwm_range,
        decimals=[
            min(max(math.ceil(DIGITS - math.log10(b - a or 1)), -24), 24) for a, b in answers
        ],
        class_scores=scores,
        texts=_texts(columns, names),
    )
    data = board.pack(model)
    inputs = [
        {
            "name": name,
            "pin": SENSOR_PINS[k] if from_pins else None,
            "pin_range": pins[k] if from_pins else None,
            "held_within": [samples.low[k], samples.high[k]],
        }
        for k, name in enumerate(layout.input_names)
    ]
    if encoding.node_bias is not None and not state.get("drift"):
        notes.append(
            "A trained drive is so exact that a node one degree warmer can fail the board's check. "
            f"For a room that changes, train with {option('settings', {'drift': 0.025})}."
        )
    if layout.by_changes:
        notes.append("The range that is held is that of the change from one sample to the next.")
    return data, {
        "task": layout.task,
        "bench": state["bench"],
        "source": "pin" if from_pins else "serial",
        "rate_hz": 1 / (period_s or least_s),
        "inputs": inputs,
        "columns": columns,
        "classes": names,
        "window": None if cases == Cases.END_AT_BLANKS else window,
        "pwm_output": None if classes else layout.output_names[output],
        "pwm_range": None if classes else pwm_range,
        "blank_samples": 0 if cases else model.washout + window - 1,
        "probe_s": len(played) * board.step_s + len(spans) * board.lead_in_s,
        "max_drive_v": board.limits.max_drive_v,
        "model_version": stored.VERSION,
        "model_bytes": len(data),
        "notes": notes,
    }


def _require_deployable(trained: Trained) -> None:
    layout, state = trained.layout, trained.model.state
    again = f"Train it again with {option('bench')} and a Pico's bench file."
    if "hardware" not in state:
        what = "states that were measured elsewhere" if layout.state_names else trained.model.name
        raise BadInput(f"Only a circuit can be deployed, and this run is of {what}. {again}")
    if layout.front_end:
        raise BadInput(
            "This run turns sound into its inputs with a front end, which a board does not have. "
            "Use mgrc predict, or train on the features that the board will be given."
        )
    if not state.get("board"):
        raise BadInput(
            f"The run was trained on {state['bench']}, which is not a Raspberry Pi Pico, and a "
            f"readout holds only for the rig that it was trained on. {again}"
        )
    if (channels := len(layout.input_names)) > stored.MAX_CHANNELS:
        raise BadInput(
            f"A board takes at most {stored.MAX_CHANNELS} input channels, and this run has "
            f"{channels}. Train with fewer."
        )


def _record(state: Any) -> dict[str, Any]:
    """With the limits that the bench file has now, if it is still there."""
    record: dict[str, Any] = state["board"]
    path = Path(bench_of(state) or "")
    if path.suffix == ".toml" and path.is_file():
        config = read_bench(path)
        if config.name == record["config"]["name"]:
            return record | {"config": record["config"] | {"limits": config.limits.model_dump()}}
    return record


def _reads_pins(layout: Layout, wiring: Wiring) -> bool:
    enough = len(layout.input_names) <= len(SENSOR_PINS)
    of_pins = [name for name in ("rate", "pin_range") if getattr(wiring, name) is not None]
    source = wiring.source or ("pin" if of_pins or (enough and layout.rest is None) else "serial")
    if source not in ("pin", "serial"):
        raise unknown("source", str(source), ["pin", "serial"])
    if source == "serial" and of_pins:
        raise BadInput(f"{option(of_pins[0])} is for pins. Lines are played as they come.")
    if source == "pin" and not enough:
        raise BadInput(
            f"The Pico has {len(SENSOR_PINS)} pins for sensors, and this run has "
            f"{len(layout.input_names)} input channels. Use {option('source', 'serial')}."
        )
    return source == "pin"


def _rows(trained: Trained, window: Any, from_pins: bool, notes: list[str]) -> tuple[Cases, int]:
    """What gets an answer, and the steps in its mean."""
    layout, cases = trained.layout, trained.probe.stream.cases
    longest = MAX_WINDOW_SLOTS // trained.model.readout.n_features_in_
    if window is not None:
        if layout.by_changes:
            raise BadInput(f"{option('window')} does not apply to a forecast of changes.")
        return Cases.NONE, whole("window", window, 1, longest)
    if cases is None:
        return Cases.NONE, 1
    usual = round(np.median(np.diff(cases)))
    if from_pins:
        notes.append(
            f"Nothing on a pin marks a case, so each answer is for the last {usual:,} samples."
        )
        return Cases.NONE, usual
    if layout.rest is None:
        return Cases.OF_ONE_LENGTH, usual
    notes.append("A blank line ends a case.")
    return Cases.END_AT_BLANKS, longest


def _widest(
    board: AbsentBoard, encoding: Encoding, layout: Layout, trained: Floats, idle: Floats
) -> Samples:
    """Several channels at their ends at once may pass the peak, which the board then refuses."""
    for margin in (*MARGINS, 0):
        low, high = _widened(trained, margin + 1e-9).T
        samples = Samples(low, high, encoding.scale, encoding.shift, layout.embedding, idle)
        if margin and board.fits(samples) and board.stays_below_peak(samples):
            with suppress(UnsafeDrive):
                board.require_safe(samples)
                return samples
    board.require_safe(samples)
    if not board.fits(samples) or (len(encoding.mask) == 1 and not board.stays_below_peak(samples)):
        raise UnsafeDrive(
            f"Within the trained range of the input, the drive could pass max_drive_v = "
            f"{board.limits.max_drive_v:g}. Train again within that limit."
        )
    return samples


def _widened(ranges: Floats, margin: float) -> Floats:
    """A channel that was constant in training has no weight, and so may have any value."""
    spans = np.diff(ranges)
    return ranges + np.where(spans > 0, margin * spans, 1e300) * np.array([-1, 1])


def _answer_ranges(trained: Trained) -> Floats:
    """(outputs, 2), over the rows that the run has kept."""
    sample = trained.sample
    assert sample
    values = sample["targets"] + (0 if sample["levels"] is None else sample["levels"])
    return np.column_stack([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])


def _period_s(layout: Layout, rate: float | None, least_s: float) -> float:
    if rate is not None and not SLOWEST_HZ <= rate < math.inf:
        raise BadInput(f"{option('rate')} is in samples a second, and cannot be {rate:g}.")
    period_s = 1 / rate if rate else layout.sample_interval_s or least_s
    if period_s < least_s * (1 - 1e-9):
        whose = f"{option('rate')} is" if rate else "The training data has"
        most = 1 / least_s
        unit = 10.0 ** (math.floor(math.log10(most)) - 3)
        raise BadInput(
            f"{whose} {1 / period_s:.6g} samples a second, and the board answers at most "
            f"{math.floor(most / unit) * unit:.4g}. Train with fewer nodes or a smaller theta, or "
            f"state a lower {option('rate')} for a slower signal."
        )
    return period_s


def _pin_ranges(layout: Layout, given: Any, seen: Floats, notes: list[str]) -> Floats:
    if given is not None:
        ranges = _ranges("pin_range", given)
        if len(ranges) not in (1, len(seen)):
            raise BadInput(f"Give {option('pin_range')} once, or for each of {len(seen)} inputs.")
        ranges = np.broadcast_to(ranges, seen.shape)
    else:
        ranges = np.array([_rounded_out(*ends) for ends in seen])
        # The range is worked back from the scaling, so 0 V may come out as a little less.
        inner = seen + 1e-9 * np.diff(seen) * np.array([1, -1])
        for k, unit in enumerate(layout.units):
            if unit in VOLTS and inner[k, 0] >= 0 and inner[k, 1] * VOLTS[unit] <= SENSOR_V:
                ranges[k] = 0, SENSOR_V / VOLTS[unit]
    for name, (low, high), ends in zip(layout.input_names, seen, ranges, strict=True):
        codes = stored.SENSOR_CODES * (high - low) / (np.ptp(ends) or 1)
        if 0 < codes < FEW_CODES:
            notes.append(
                f"The trained range of {name} spans only {codes:.0f} codes of its pin, whose noise "
                f"is a few codes. Amplify the sensor, and state that with {option('pin_range')}."
            )
    return ranges


def _pwm(layout: Layout, wiring: Wiring, answers: Floats) -> tuple[int, tuple[float, float]]:
    if layout.classes:
        for name in ("pwm_range", "pwm_output"):
            if getattr(wiring, name) is not None:
                raise BadInput(f"{option(name)} does not apply, since the pin gives the class.")
        return 0, (-1, len(layout.classes.names) - 1)  # So that 0 is left for no answer.
    names, chosen = layout.output_names, str(1 if wiring.pwm_output is None else wiring.pwm_output)
    numbered = {str(k + 1): k for k in range(len(names))} | {n: k for k, n in enumerate(names)}
    if chosen not in numbered:
        raise unknown("output", chosen, names)
    low, high = answers[output := numbered[chosen]]
    if wiring.pwm_range is None:
        room = PWM_MARGIN * (high - low or 1)
        return output, _rounded_out(low - room, high + room)
    (low, high), *more = _ranges("pwm_range", wiring.pwm_range)
    if more:
        raise BadInput(f"Give {option('pwm_range')} once.")
    return output, (low, high)


def _rounded_out(low: float, high: float) -> tuple[float, float]:
    """To two digits of the span, so that a user can build to it."""
    places = 1 - math.floor(math.log10(high - low or 1))
    unit = 10.0**-places
    ends = math.floor(low / unit + 1e-6), math.ceil(high / unit - 1e-6)
    return round(ends[0] * unit, places), round(ends[1] * unit, places)


def _ranges(keyword: str, given: Any) -> Floats:
    """(ranges, 2), from LOW:HIGH, a pair, or a list of either."""
    with suppress(TypeError, ValueError):
        parts: Sequence[Any] = [given] if isinstance(given, str) else given
        pairs = [part.split(":") if isinstance(part, str) else part for part in parts]
        ranges = np.atleast_2d(np.array(pairs, float))
        if ranges.shape[1:] == (2,) and np.isfinite(ranges).all() and np.diff(ranges).all():
            return ranges
    raise BadInput(f"{option(keyword)} is two different numbers, LOW:HIGH, not {given!r}.")


def _class_scores(classes: Classes) -> Floats:
    """Both ways of deciding as the largest of some linear scores."""
    if classes.thresholds is None:
        return np.column_stack([classes.codes, -(classes.codes**2).sum(axis=1) / 2])
    return np.column_stack([np.arange(len(classes.names)), -np.cumsum([0, *classes.thresholds])])


def _texts(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    """The heading and each class's name, as CSV that stays on one line."""

    def line(*cells: str) -> str:
        return csv_line("".join(c if c.isprintable() else " " for c in cell) for cell in cells)

    for name in names:
        if len(line(name).encode()) > stored.LONGEST_NAME:
            raise BadInput(
                f"A board gives a class's name in at most {stored.LONGEST_NAME} bytes, and "
                f"{name[:40]!r}... is longer. Train with shorter labels."
            )
    heading = line(*columns).encode()[: stored.LONGEST_HEADING].decode(errors="ignore")
    return [f"# {heading}\n", *map(line, names)]
