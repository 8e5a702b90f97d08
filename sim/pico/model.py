"""A model of the virtual Pico's rig that shares no code or method with firmware or harness.

The simulator's loop has an ideal DAC. At the Pico's speed the real one's settling shows.
"""

from collections.abc import Mapping

import numpy as np
from scipy.signal import lfilter

from mgrc_hw.device import Floats
from mgrc_hw.storage.recording import Recording
from sim.pico.board import DEFAULTS

DAC_STEP, ADC_STEP = DEFAULTS["dac_range"] / 2048, DEFAULTS["adc_range"] / 2048


def codes_from_model(recording: Recording) -> Floats:
    """How far each recorded state is from the model's, in ADC codes."""
    masked = recording.inputs.reshape(recording.steps, -1) @ np.atleast_2d(recording.mask)
    return codes_off(recording.states, recording.settings, masked, recording.node_bias)


def codes_off(
    measured: Floats,
    settings: Mapping[str, float],
    masked: Floats,
    node_bias: Floats | float = 0.0,
    settling_s: float = DEFAULTS["settling_s"],
) -> Floats:
    eta, delay, decay = settings["eta"], round(settings["delay"]), np.exp(-settings["theta"])
    drive = np.ravel(settings["gamma"] * masked + settings["bias"] + node_bias)

    def curve(x: Floats) -> Floats:
        return x / (1 + np.abs(x) ** settings["p"])

    # A share s = exp(-t / pole) of each step is still to come. Integrate over s, by Gauss's rule.
    pole = settling_s / np.log(2**17) / DEFAULTS["time_constant_s"]
    roots, weights = np.polynomial.legendre.leggauss(8)
    shares = (roots + 1) / 2
    weights = weights / 2 * pole * decay / shares ** (1 + pole)

    states, last, node = np.zeros(delay + len(drive)), 0.0, 0.0
    for start in range(0, len(drive), delay):
        block = drive[start : start + delay]
        levels = DAC_STEP * np.rint((block + states[start : start + len(block)]) / DAC_STEP)
        on_the_way = levels[:, None] - np.diff(levels, prepend=last)[:, None] * shares
        pushes = (1 - decay) * curve(levels) + (
            curve(on_the_way) - curve(levels)[:, None]
        ) @ weights
        output = lfilter([1], [1, -decay], pushes, zi=[decay * node])[0]
        states[delay + start :][: len(block)] = eta * ADC_STEP * np.rint(output / ADC_STEP)
        last, node = levels[-1], output[-1]
    return (measured - states[delay:].reshape(measured.shape)) / eta / ADC_STEP
