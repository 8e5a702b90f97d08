"""What can be had without a reservoir. Every score stands beside these."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from mgrc_hw.device import Floats
from mgrc_hw.learning.reservoir import Range, Reservoir
from mgrc_hw.models.nvar import NVAR, Shape
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.tasks.problem import Problem, Stream

BASELINES = ("linear", "nvar")
FOLDS = 4
"""For the readout's penalty. Each costs as much as the fit."""


class Nvar(Reservoir):
    """Past inputs and their products, sized on the validation error wherever a setting is 0."""

    defaults: ClassVar = {"taps": 0, "spacing": 0, "degree": 0, "linear_taps": 0}
    usual: ClassVar = {"taps": Range(1, 30, True, True), "spacing": Range(1, 10, True, True)}
    has_states = False

    @property
    def reach(self) -> int:  # type: ignore[override]
        return self.network.reach_

    def fit(self, problem: Problem) -> None:
        sizes: dict[str, Any] = {"degree": 1, **self.settings}
        self.network = NVAR(**sizes).size(
            problem.inputs, problem.targets, problem.split.train, problem.cases
        )
        self.untrained_readout = RidgeReadout(folds=FOLDS)

    def states(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        return self.network.features(inputs)

    def features(self, stream: Stream) -> Iterator[Floats]:
        if stream.cases is None:
            return self.states([stream.inputs])
        return self.network.case_features(stream.inputs, stream.cases)

    def describe(self, stream: Stream) -> dict[str, Any]:
        shape = Shape(*self.network.shape_)._asdict()
        shown = {name: v for name, v in shape.items() if shape["taps"] or name.startswith("linear")}
        return super().describe(stream) | {"settings": shown}

    def state(self) -> dict[str, Any]:
        return {"network": self.network, "settings": self.settings}


class Linear(Nvar):
    """The last inputs, or samples across each case."""

    defaults: ClassVar = {"linear_taps": 0}
    usual: ClassVar = {"linear_taps": Range(1, 500, True, True)}
