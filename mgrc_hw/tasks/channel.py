"""Equalising a nonlinear wireless channel, after Jaeger and Haas (2004)."""

import numpy as np

from mgrc_hw.errors import BadInput
from mgrc_hw.tasks.problem import GAP, WASHOUT, Classes, Problem, Split
from mgrc_hw.tasks.task import Task, presets

SYMBOLS = np.array([-3.0, -1.0, 1.0, 3.0])
ECHOES = (0.08, -0.12, 1.0, 0.18, -0.1, 0.09, -0.05, 0.04, 0.03, 0.01)
"""The weights of symbols n+2 down to n-7 in sample n."""
CURVE_DB = (12.0, 16.0, 20.0, 24.0, 28.0, 32.0)


def channel(seed: int, train: int = 5000, test: int = 10_000, *, snr_db: float = 24.0) -> Problem:
    """Recover symbol n-2 from the received samples up to n.

    After the test part, the stream goes on for half its length at each level of `CURVE_DB`. The
    same readout is scored there, which gives the symbol error rate against SNR.
    """
    if not -20 <= snr_db <= 200:
        raise BadInput(f"The signal-to-noise ratio must be from -20 to 200 dB, not {snr_db:g}.")
    rng = np.random.default_rng(seed)
    main, each = WASHOUT + train + GAP + test, GAP + max(1, test // 2)
    level_db = np.repeat([snr_db, *CURVE_DB], [main] + [each] * len(CURVE_DB))
    sent = rng.choice(SYMBOLS, len(level_db) + len(ECHOES) - 1)
    mixed = np.convolve(sent, ECHOES, "valid")
    clean = mixed + 0.036 * mixed**2 - 0.011 * mixed**3
    received = clean + clean.std() * 10 ** (-level_db / 20) * rng.standard_normal(len(clean))
    return Problem(
        received[:, None],
        sent[5:-4, None],  # Sample 0 is centred on symbol 7.
        Split.in_turn(WASHOUT, train, GAP, test),
        classes=Classes(tuple(f"{symbol:+g}" for symbol in SYMBOLS), SYMBOLS[:, None]),
        input_names=("received",),
        output_names=("symbol",),
        conditions={db: main + i * each + np.arange(GAP, each) for i, db in enumerate(CURVE_DB)},
        notes=(f"Trained and scored at a signal-to-noise ratio of {snr_db:g} dB.",),
    )


CHANNEL = Task(channel, presets("channel"))
