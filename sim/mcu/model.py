"""The host's model of the virtual board: the simulator's held loop, with the same converters."""

from mgrc_hw.device import Floats
from mgrc_hw.masks import with_node_bias
from mgrc_hw.physics.loop import Converters, Loop, LoopParameters
from mgrc_hw.physics.nonlinearity import mackey_glass
from mgrc_hw.storage.recording import Recording
from sim.mcu.board import ADC_RANGE, DAC_RANGE

DAC_STEP, ADC_STEP = DAC_RANGE / 2048, ADC_RANGE / 2048


def codes_from_model(recording: Recording) -> Floats:
    """How far each recorded state is from the model's, in ADC codes."""
    settings = recording.settings
    loop = Loop(
        LoopParameters.of(settings, mackey_glass(settings["p"])),
        Converters(ADC_STEP, ADC_RANGE, DAC_STEP),
    )
    inputs = recording.inputs.reshape(recording.steps, -1)
    expected = loop.run(
        *with_node_bias(inputs, recording.mask, recording.node_bias, settings["gamma"])
    )
    return (recording.states - expected) / settings["eta"] / ADC_STEP
