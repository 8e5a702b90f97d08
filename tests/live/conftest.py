import io

import numpy as np
import pytest

import mgrc_hw as mg


def signals(seed, steps):
    u = np.random.default_rng(seed).uniform(-1, 1, (steps, 2))
    return u, np.convolve(np.tanh(u[:, 0]) * u[:, 1], 0.5 ** np.arange(8))[:steps]


@pytest.fixture
def train():
    """A small regression on one input or two, and new inputs for it."""

    def trained(channels=1, nodes=20, **options):
        u, y = signals(0, 600)
        options["settings"] = {"nodes": nodes} | options.get("settings", {})
        y = y + np.roll(u[:, 0], 1)
        run = mg.run("regress", inputs=u[:, :channels], targets=y, washout=20, **options)
        return run, 0.9 * signals(1, 60)[0][:, :channels]

    return trained


@pytest.fixture
def piped(mgrc, monkeypatch):
    """`mgrc predict RUN --data -` in this process, with this text on the standard input."""

    def predict(run, text, *arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return mgrc("predict", run, "--data", "-", *arguments)

    return predict
