"""The software models that a bench is compared with, on the same problem and the same readout."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from mgrc_hw import plugins
from mgrc_hw.device import Floats, Knob
from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.learning.evaluation import fit_readout
from mgrc_hw.learning.reservoir import Point, Range, Reservoir
from mgrc_hw.models.esn import DEGREE
from mgrc_hw.models.process_network import ProcessNetwork
from mgrc_hw.models.ridge import check_width
from mgrc_hw.tasks.problem import Problem, Stream
from mgrc_hw.tasks.task import defaults_for

_NOT_SETTINGS = ("seed", "washout", "levels", "literal")
_CASES_AT_ONCE = 1024


class Network(Reservoir):
    """The registered estimator of the same name. Its parameters are the settings."""

    def __init__(self, name: str) -> None:
        self.name, self.network = name, plugins.load("estimators", name)()

    def knobs(self) -> dict[str, Knob]:
        own = type(self.network)().get_params()
        names = [name for name in vars(self.network) if name in own and name not in _NOT_SETTINGS]
        return {name: Knob(name, whole=type(own[name]) is int) for name in names}

    def configure(self, problem: Problem, settings: Overrides, seed: int) -> Point:
        self.network, knobs = type(self.network)(seed=seed), self.knobs()
        for name, value in settings.items():
            if name not in knobs:
                raise unknown(f"setting of {self.name}:", name, knobs)
            whole = isinstance(getattr(self.network, name), int) and not isinstance(value, str)
            self.network.set_params(**{name: int(value) if whole and not value % 1 else value})
        self.network.check_parameters()
        self.network.set_params(
            **{k: v for k, v in self._usual(problem).items() if k not in settings}
        )
        self.settings = {name: getattr(self.network, name) for name in knobs}
        return dict(self.settings)

    def _usual(self, problem: Problem) -> Mapping[str, Any]:
        """The task's defaults. Whatever does not suit the problem is refused here."""
        raise NotImplementedError


class Echo(Network):
    """The readout sees the states, and then the inputs."""

    usual: ClassVar = {
        "input_scale": Range(0.01, 30, log=True),
        "spectral_radius": Range(0.05, 1.5),
        "bias_scale": Range(0.03, 30, log=True),
        "leak": Range(0.1, 1),
    }

    def _usual(self, problem: Problem) -> Mapping[str, Any]:
        nodes, self.readout = self.network.nodes, None
        check_width(nodes + problem.inputs.shape[1])
        self.fits_targets = self.network.feedback_scale > 0
        if self.fits_targets and problem.cases is not None:
            raise BadInput(
                f"{problem.task} has no output at each step to feed back. Drop feedback_scale."
            )
        density = min(1.0, DEGREE / (nodes - 1))
        return defaults_for(problem, "echo") | {"density": density, "normalise": 1}

    def fit(self, problem: Problem) -> None:
        rows = problem.split.train
        self.network.draw(problem.training_inputs, problem.targets[rows])
        if self.fits_targets:
            taught = self.network.features(
                [problem.inputs[: rows[-1] + 1]], teacher=problem.targets
            )
            self.readout = self.network.readout_ = fit_readout(
                taught, problem, rows, self.untrained_readout
            )

    def states(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        return iter(self.network.features(inputs))

    def ranges(self, defaults: Point) -> Mapping[str, Range]:
        wavelets = {"wavelet_width": Range(2, 64, log=True)}
        return self.usual | (wavelets if type(self.network).wavelet_share else {})


class Cycles(Network):
    """A process network. Its hidden layer is fitted to the labels."""

    usual: ClassVar = {"nodes": Range(4, 256, True, True), "terms": Range(4, 128, True, True)}
    fits_targets, has_states = True, False

    def _usual(self, problem: Problem) -> Mapping[str, Any]:
        if problem.cases is None:
            raise BadInput(
                f"{self.name} classifies whole cycles, and {problem.task} has a target at every "
                f"step. Use it for classify, dynacards or waveforms, or choose "
                f"{option('model', 'esn')}."
            )
        return {}

    def fit(self, problem: Problem) -> None:
        assert problem.cases is not None
        cycles = [problem.inputs[start:stop] for start, stop in problem.cases[problem.split.train]]
        self.readout = self.network.fit_targets(
            cycles, problem.targets[problem.split.train]
        ).readout_

    def features(self, stream: Stream) -> Iterator[Floats]:
        assert stream.cases is not None
        for first in range(0, len(stream.cases), _CASES_AT_ONCE):
            spans = stream.cases[first : first + _CASES_AT_ONCE]
            yield self.network.hidden([stream.inputs[start:stop] for start, stop in spans])

    def describe(self, stream: Stream) -> dict[str, Any]:
        described, network = super().describe(stream), self.network
        if isinstance(network, ProcessNetwork):
            described["facts"] = {
                "centres": len(network.centres_),
                "polynomial share": network.mix_,
                "polynomial degree": network.degree_,
                "Gaussian width": network.width_,
            }
        return described

    def ranges(self, defaults: Point) -> Mapping[str, Range]:
        return self.usual | ({"penalty": Range(1e-4, 1, log=True)} if "penalty" in defaults else {})
