"""The search itself. It knows nothing of what it searches."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import optuna
from optuna import distributions

from mgrc_hw.errors import BadInput, option
from mgrc_hw.experiments.overrides import Value
from mgrc_hw.learning.reservoir import Point, Range
from mgrc_hw.progress import progress
from mgrc_hw.search.space import Axis
from mgrc_hw.search.subject import Outcome, Subject
from mgrc_hw.search.workers import Pool
from mgrc_hw.storage.journal import Journal

Space = Mapping[str, Range | tuple[Value, ...]]
History = list[tuple[Point, Outcome]]

GENERATION = 8
"""Trials that are measured at once. It is fixed, so that the result is the same on any machine."""
WIDE, NARROW = 0.12, 0.04
"""The standard deviation of each stage's first generation, as a share of each range."""
WIDE_SHARE = 0.4
"""Of the trials."""
UNUSABLE = 10.0
"""The NRMSE that the sampler is told for a point that was refused or clipped."""


def make_space(subject: Subject, axes: Sequence[Axis]) -> Space:
    """The subject's usual ranges, less what is fixed or turned by hand, with `axes` laid over."""
    left_out = {*subject.fixed, *subject.by_hand}
    space: dict[str, Range | tuple[Value, ...]] = {
        name: span for name, span in subject.ranges.items() if name not in left_out
    }
    for axis in axes:
        subject.check(axis)
        if axis.count:
            raise BadInput(
                f"A search takes a range of {axis.name} with no count. See {option('trials')}."
            )
        usual = subject.ranges.get(axis.name)
        if span := axis.range:
            whole = subject.knobs[axis.name].whole or bool(usual and usual.whole)
            if subject.knobs[axis.name].whole and (span.low % 1 or span.high % 1):
                raise BadInput(f"The range of {axis.name} must end on whole numbers.")
            space[axis.name] = replace(span, whole=whole and not (span.low % 1 or span.high % 1))
        else:
            space[axis.name] = axis.values or subject.ranges[axis.name]
    if not space:
        raise subject.nothing_to_vary()
    return space


def search(subject: Subject, space: Space, trials: int, pool: Pool, journal: Journal) -> History:
    """Each trial's searched values and outcome. The first trial is the subject's default.

    The error jumps from one whole delay to the next, as the delay resonates with the mask's
    length, and that hides the slopes of the other settings. So a wide search of all settings is
    followed by a narrow one from its best point, in which whole numbers and words stay put.

    The sampler is seeded, so a search that is resumed asks again for the points in the journal.
    """
    history: History = []
    smooth = {n: span for n, span in space.items() if isinstance(span, Range) and not span.whole}

    def stage(part: Space, start: Point, spread: float, until: int) -> None:
        """Vary `part` of the settings, and keep the others as in `start`."""
        first = {name: start[name] for name in part}
        study = optuna.create_study(sampler=_sampler(part, first, spread, subject.seeds["mask"]))
        study.enqueue_trial(first)
        shapes, count = {name: _distribution(span) for name, span in part.items()}, 1
        while len(history) < until:
            asked = [study.ask(shapes) for _ in range(min(count, until - len(history)))]
            varied = [start | {n: _rounded(t.params[n], part[n]) for n in part} for t in asked]
            points = [subject.defaults | point for point in varied]
            outcomes = subject.measure_all(points, pool, journal, advance)
            for trial, outcome in zip(asked, outcomes, strict=True):
                study.tell(trial, min(outcome.error, UNUSABLE))
            history.extend(zip(varied, outcomes, strict=True))
            count = GENERATION

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    defaults = {name: _nearest(subject.defaults.get(name), span) for name, span in space.items()}
    with progress(f"Searching{journal.place}", trials) as advance:
        stage(space, defaults, WIDE, math.ceil(WIDE_SHARE * trials) if smooth else trials)
        if smooth:
            stage(smooth, min(history, key=lambda t: t[1].error)[0], NARROW, trials)
    return history


def _sampler(space: Space, start: Point, spread: float, seed: int) -> optuna.samplers.BaseSampler:
    """CMA-ES follows the narrow valleys where good settings lie, but needs two ranges or more."""
    if len(space) > 1 and all(isinstance(span, Range) for span in space.values()):
        # Optuna 6 drops the starting point, hence the upper bound in pyproject.toml.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return optuna.samplers.CmaEsSampler(
                x0=start, sigma0=spread, popsize=GENERATION, seed=seed
            )
    return optuna.samplers.TPESampler(seed=seed)


def _distribution(span: Range | tuple[Value, ...]) -> distributions.BaseDistribution:
    if not isinstance(span, Range):
        return distributions.CategoricalDistribution(span)
    if span.whole:
        return distributions.IntDistribution(int(span.low), int(span.high), log=span.log)
    return distributions.FloatDistribution(span.low, span.high, log=span.log)


def _nearest(value: Value | None, span: Range | tuple[Value, ...]) -> Value:
    if not isinstance(span, Range):
        return value if value is not None and value in span else span[0]
    inside = min(max(value if isinstance(value, int | float) else 0, span.low), span.high)
    return round(inside) if span.whole else inside


def _rounded(value: Value, span: Range | tuple[Value, ...]) -> Value:
    """To four digits, so that the settings that are printed are those that were measured."""
    if not isinstance(span, Range) or span.whole:
        return value
    return min(max(float(f"{value:.4g}"), span.low), span.high)
