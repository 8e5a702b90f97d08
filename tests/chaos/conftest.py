import numpy as np
import pytest

from mgrc_hw.physics.double_well import Beam, BeamState, drive_tone

DRIVES = {
    "in-well": (17.739, 0.143),
    "cross-well": (12.832, 0.404),
    "period 3": (21.194, 0.265),
    "chaotic": (18.711, 0.303),
}


@pytest.fixture(scope="session")
def beam_record():
    """A settled record of one of `DRIVES`, at 30 dB."""

    def record(regime, sensor="velocity", rate_hz=2000, seconds=4.0):
        start = BeamState(1.5 if regime == "period 3" else 1.0)  # the beam is multistable
        state = drive_tone(Beam(), start, *DRIVES[regime], 3000, 0.01).state
        motion = drive_tone(Beam(), state, *DRIVES[regime], round(seconds * rate_hz), 1 / rate_hz)
        assert (motion.lyapunov_per_s > 0) == (regime == "chaotic")
        clean = getattr(motion, sensor)
        return clean + np.random.default_rng(0).normal(0, 0.03 * clean.std(), len(clean))

    return record


@pytest.fixture(scope="session", params=["classical", "cnn"])
def judge(request):
    """`judge_record` by each method."""
    from mgrc_hw.analysis.chaos.verdict import judge_record
    from mgrc_hw.chaos.files import window_judge

    method = window_judge(request.param)
    return lambda record, interval_s=None: judge_record(record, interval_s, method)
