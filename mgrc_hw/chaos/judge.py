"""The network as a judge of windows, for `judge_record`."""

from pathlib import Path

from mgrc_hw.analysis.chaos.classical import MOSTLY_UNREPEATED, Finding, irregular_beside_drive
from mgrc_hw.analysis.chaos.conditioning import Trace
from mgrc_hw.analysis.chaos.orbit import window_images
from mgrc_hw.analysis.chaos.recurrence import Recurrence
from mgrc_hw.analysis.chaos.verdict import NEARLY_PERIODIC, WindowJudge
from mgrc_hw.chaos.network import SHIPPED_WEIGHTS, load_network


def cnn_judge(weights: Path | None = None) -> WindowJudge:
    """Load a network once, by default the shipped one, and judge any number of windows with it."""
    network = load_network(weights or SHIPPED_WEIGHTS)

    def judge(window: Trace, recurrence: Recurrence) -> Finding:
        chances = network.probabilities(window_images(window, recurrence)[None])[0]
        kind = network.classes[chances.argmax()]
        # A tangle of chaos and a tangle of filtered noise look alike, and so do faint traces of
        # either on a strong tone. The record's test of determinism decides.
        tangle = kind == "chaotic" and recurrence.unrepeated > NEARLY_PERIODIC
        faint = kind == "periodic" and irregular_beside_drive(window, recurrence)
        if tangle or faint or kind == "noise" or recurrence.unrepeated > MOSTLY_UNREPEATED:
            kind = "irregular"
        names = [f"p_{name}" for name in network.classes]
        return Finding(kind, dict(zip(names, chances.tolist(), strict=True)))

    return judge
