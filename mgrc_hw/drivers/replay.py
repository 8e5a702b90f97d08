"""A recorded session, played back as a `Device`. It answers only the drive that it recorded."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from mgrc_hw.device import Chunk, Finding, Floats, Settings
from mgrc_hw.drivers.backend import NodeTable
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.masks import with_node_bias
from mgrc_hw.physics.nonlinearity import Nonlinearity
from mgrc_hw.storage.calibrations import Calibration
from mgrc_hw.storage.recording import Recording


class Replay:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        info, gamma = recording.header.info, recording.settings.get("gamma", 1)
        self._inputs, self._mask = with_node_bias(
            recording.inputs, recording.mask, recording.node_bias, gamma
        )
        self.info = replace(
            info, identity=f"replay of {info.identity}", backend="replay", lookahead=0
        )

    def configure(self, **settings: float) -> Settings:
        recorded = self._recording.settings
        for name, value in settings.items():
            setting = recorded.details[name]
            if not any(math.isclose(value, v) for v in (setting.requested, setting.achieved)):
                raise BadInput(
                    f"The session was recorded with {name} = {setting.requested:g}, not "
                    f"{value:g}. Replay it with the settings that it was recorded with."
                )
        return recorded

    def node(self) -> Nonlinearity:
        provenance = self._recording.header.provenance
        if stored := provenance.get("calibration"):
            record = Calibration.model_validate({k: v for k, v in stored.items() if k != "id"})
            if not ("p" in self.info.knobs_by("software") and "p" in record.parameters):
                return record.curve()
        bench = provenance.get("bench", {})
        table, settings = NodeTable(**bench.get("node", {})), self._recording.settings
        scale_v = bench.get("rig", bench).get("scale_v", 1.0)
        return table.curve(scale_v, settings["p"] if table.has_p else None)

    @contextmanager
    def stream(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Iterator[Chunk]]:
        if fault := self._recording.fault:
            raise InstrumentFault(f"The run that made this session failed. {fault}")
        if not _same(mask, self._mask):
            raise BadInput(
                "The session was recorded with another mask or node bias. Replay it with the "
                "task, nodes and seed that it was recorded with."
            )
        with closing(self._recording.chunks()) as recorded:
            yield self._play(inputs, recorded)

    def self_check(self) -> list[Finding]:
        return []

    def close(self) -> None:
        """Nothing is held between streams."""

    def _play(self, inputs: Iterable[Floats], recorded: Iterator[Chunk]) -> Iterator[Chunk]:
        step = 0
        rest = Chunk(0, np.empty((0, 0)))
        for block in inputs:
            self._compare(block, step)
            stop = step + len(block)
            while step < stop:
                if not len(rest.states):
                    rest = next(recorded)
                part = replace(rest, states=rest.states[: stop - step])
                step += len(part.states)
                rest = Chunk(step, rest.states[len(part.states) :])
                yield part

    def _compare(self, block: Floats, step: int) -> None:
        steps = self._recording.steps
        if step + len(block) > steps:
            raise BadInput(f"The session holds {steps:,} steps, and more were asked for.")
        recorded = self._inputs[step : step + len(block)]
        if not _same(block, recorded):
            row = step + int(np.argmax(~np.isclose(block, recorded, 1e-9, 1e-12).all(axis=1)))
            raise BadInput(
                f"The inputs differ from the session's at step {row:,}. A replay can answer only "
                "the inputs that it recorded."
            )


def _same(given: Floats, recorded: Floats) -> bool:
    return given.shape == recorded.shape and np.allclose(given, recorded, 1e-9, 1e-12)
