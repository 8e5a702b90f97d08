"""Equalising a nonlinear wireless channel, after Jaeger and Haas (2004)."""

import numpy as np

from mgrc_hw.errors import BadInput
from mgrc_hw.tasks.problem import GAP, WASHOUT, Classes, Problem, Split
from mgrc_hw.tasks.task import Task, presets

SYMBOLS = np.array([-3.0, -1.0, 1.0, 3.0])
ECHOES = (0.08, -0.12, 1.0, 0.18, -0.1, 0.09, -0.05, 0.04, 0.03, 0.01)
"""The weights of symbols n+2 down to n-7 in sample n."""
CURVE = {12.0: 0.5, 16.0: 0.5, 20.0: 1, 24.0: 2, 28.0: 5, 32.0: 10}
"""Each level of the curve in dB, and its length in test parts. Rare errors need more symbols."""


def channel(seed: int, train: int = 5000, test: int = 10_000, *, snr_db: float = 24.0) -> Problem:
    """Recover symbol n-2 from the received samples up to n.

    After the test part, the stream goes on at each level of `CURVE`. The same readout
    and thresholds are scored there, which gives the symbol error rate against SNR.
    """
    if not -20 <= snr_db <= 200:
        raise BadInput(f"The signal-to-noise ratio must be from -20 to 200 dB, not {snr_db:g}.")
    rng = np.random.default_rng(seed)
    lengths = [WASHOUT + train + GAP + test, *(GAP + int(test * n) for n in CURVE.values())]
    level_db, ends = np.repeat([snr_db, *CURVE], lengths), np.cumsum(lengths)
    sent = rng.choice(SYMBOLS, len(level_db) + len(ECHOES) - 1)
    mixed = np.convolve(sent, ECHOES, "valid")
    clean = mixed + 0.036 * mixed**2 - 0.011 * mixed**3
    received = clean + clean.std() * 10 ** (-level_db / 20) * rng.standard_normal(len(clean))
    return Problem(
        received[:, None],
        sent[5:-4, None],  # Sample 0 is centred on symbol 7.
        Split.in_turn(WASHOUT, train, GAP, test),
        classes=Classes(
            tuple(f"{symbol:+g}" for symbol in SYMBOLS),
            SYMBOLS[:, None],
            "symbol_error_rate",
            levels=True,
        ),
        input_names=("received",),
        output_names=("symbol",),
        conditions={db: np.arange(ends[k] + GAP, ends[k + 1]) for k, db in enumerate(CURVE)},
        notes=(f"Trained and scored at a signal-to-noise ratio of {snr_db:g} dB.",),
    )


CHANNEL = Task(channel, presets("channel"))
