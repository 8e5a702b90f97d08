"""The firmware's readout, compiled for this computer, against floating point."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mgrc_hw as mg
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.drivers.backends.mcu.tables import quantised
from mgrc_hw.drivers.backends.mcu.wire import Message
from mgrc_hw.drivers.readout import CannotCompute, Readout, Samples
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive
from tests.mcu.test_wide import BENCH, CODE, opened, plugged_in


@pytest.fixture(scope="module")
def wide(native, tmp_path_factory):
    port = tmp_path_factory.mktemp("wide") / "port"
    with plugged_in(native("board", True), port) as cable, opened(port) as device:
        yield device, cable


def played(device, inputs, mask, readout, **options):
    with device.stream(inputs, mask, readout=readout, **options) as stream:
        chunks = list(stream)
    return np.vstack([c.states for c in chunks]), np.vstack([c.answers for c in chunks])


def in_floats(states, readout):
    window, rest = readout.window, readout.rest
    starts = range(len(states)) if rest is None else range(rest, len(states), rest + window)
    means = [states[k : k + window].mean(axis=0) for k in starts if k + window <= len(states)]
    return np.reshape(means, (-1, states.shape[1])) @ readout.weights.T + readout.intercept


@settings(max_examples=60)
@given(
    nodes=st.integers(1, 70),
    outputs=st.integers(1, 16),
    window=st.integers(1, 12),
    rest=st.none() | st.integers(0, 5),
    size=st.integers(-12, 12),
    extreme=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_the_board_answers_as_floats_do(wide, nodes, outputs, window, rest, size, extreme, seed):
    (device, cable), rng, sent = wide, np.random.default_rng(seed), []
    weights = rng.normal(size=(outputs, nodes)) * 10.0 ** (size + rng.integers(-3, 3, (outputs, 1)))
    mask, inputs = rng.uniform(-1, 1, (1, nodes)), rng.uniform(-1, 1, (40, 1))
    if extreme:  # The largest products, all of one sign.
        weights, mask, inputs = 0 * weights + weights[:, :1], 1 + 0 * mask, np.sign(inputs)
    readout = Readout(weights, rng.normal(size=outputs) * 10.0**size, window, rest)
    device.configure(eta=0.001, gamma=0.99, bias=0, theta=8, delay=50)
    cable.damage = lambda frame: sent.append(frame) if frame.kind == Message.ANSWERS else None
    states, answers = played(device, [inputs], mask, readout)

    assert b"".join(frame.payload for frame in sent) == answers.tobytes()
    # Each weight is off by at most half of 1/32,767 of the largest, and in a mean by far less.
    most = np.abs(weights).max(axis=1) / 65_534 * np.abs(states).sum(axis=1).max()
    most /= 250 if window > 1 else 1
    assert (np.abs(answers - in_floats(states, readout)) <= most + 1e-14 * 10.0**size).all()


@pytest.mark.slow
def test_a_trained_drives_large_weights_survive():
    changes = {"mask": "trained", "nodes": 40, "iterations": 60}
    run = mg.run("narma10", bench="sim-12bit", settings=changes, train=800, test=200)
    weights, states = run.trained().model.readout.coef_, run.recording.states[100:]
    spread = (states @ weights.T).std()
    assert np.abs(weights) @ states.std(axis=0) > 5 * spread  # They do cancel.
    whole, units = quantised(weights)
    assert np.abs(states @ (whole * units - weights).T).max() < 0.02 * run.metrics["rmse"]


@pytest.mark.parametrize("rest", [None, 2])
def test_a_long_run_with_lost_frames_gives_the_same_answers(wide, rng, rest):
    """It is longer than the delay line, whose end falls inside a block of the readout."""
    (device, cable), frames = wide, iter(range(10**9))
    device.configure(eta=0.5, gamma=0.2, bias=0.05, theta=0.2, delay=401)
    readout = Readout(rng.normal(size=(10, 397)), np.arange(10), 7, rest)
    arguments = device, [rng.uniform(-1, 1, (600, 1))], rng.uniform(-1, 1, (1, 397)), readout
    cable.damage = lambda frame: None
    states, answers = played(*arguments)
    cable.damage = lambda frame: frame.kind > 0x83 and next(frames) % 11 == 10 and "corrupt"
    again = played(*arguments)[1]
    cable.damage = lambda frame: None
    assert cable.damaged[Message.ANSWERS] > 3
    assert again == pytest.approx(answers, abs=1e-9)
    assert answers == pytest.approx(in_floats(states, readout), abs=2e-6)


def feeding_back(rng, steps, reach=1.0):
    history, embedding = rng.uniform(-1, 1, (30, 2)), Embedding(3, 4)
    ends, scale, shift = np.full(2, reach), rng.uniform(0.1, 0.2, 6), rng.uniform(-0.1, 0.1, 6)
    samples = Samples(-ends, ends, scale, shift, embedding, history)
    mask = rng.uniform(-1, 1, (6, 20))
    weights = np.array([[0, 35], [-35, 0]]) @ (mask[:2] - mask[:2].mean(axis=1, keepdims=True))
    readout = Readout(weights, np.zeros(2), free_steps=steps, samples=samples)  # It goes round.
    return [embedding.apply(history) * scale + shift], mask, readout


def test_answers_that_are_fed_back_drive_the_loop_as_inputs_would(wide, rng):
    device, (inputs, mask, readout) = wide[0], feeding_back(rng, 200)
    device.configure(eta=0.5, gamma=0.2, bias=0.05, theta=1, delay=21)
    states, answers = played(device, inputs, mask, readout)
    samples, fed = readout.samples, answers[29:-1]
    assert 0.02 < np.mean(np.abs(fed) > 1) < 0.9  # Some are held at the edge.
    series = np.vstack([samples.history, np.clip(fed, -1, 1)])
    with device.stream(samples.embedding.apply(series) * samples.scale + samples.shift, mask) as s:
        assert np.abs(np.vstack([chunk.states for chunk in s]) - states).max() <= CODE


def test_a_fed_back_drive_stops_at_the_limit(wide, rng):
    device, (inputs, mask, readout) = wide[0], feeding_back(rng, 200, reach=15)
    device.configure(eta=0.5, gamma=0.2, bias=0.05, theta=1, delay=21)
    runaway = Readout(**vars(readout) | {"intercept": np.full(2, 1e3)})
    with pytest.raises(InstrumentFault, match=r"above max_drive_v at step 3\d. The output is park"):
        played(device, inputs, np.abs(mask), runaway)


def test_a_free_run_counts_against_the_longest_drive(native, tmp_path, rng):
    port, bench = tmp_path / "port", tmp_path / "brief.toml"
    bench.write_text(BENCH.format(port=port, timeout_s=20) + "limits.max_duration_s = 1")
    with plugged_in(native("board", True), port), mg.open_bench(bench) as device:
        device.configure(eta=0.5, gamma=0.2)
        assert len(played(device, *feeding_back(rng, 10))[1]) == 40
        with pytest.raises(UnsafeDrive, match=r"max_duration_s.*Nothing was sent"):
            played(device, *feeding_back(rng, 10_000))


def test_what_may_be_fed_back_counts_against_the_slew_limit(native, tmp_path):
    """An input of 1 swings the drive from 0.8 to -0.8 V in 6.67 us, which is 240,000 V/s."""
    port, bench, one = tmp_path / "port", tmp_path / "slow.toml", np.ones(1)
    bench.write_text(BENCH.format(port=port, timeout_s=20) + "limits.max_slew_v_per_s = 2e5")
    quiet, mask = np.zeros((5, 1)), np.tile([1.0, -1.0], (1, 10))

    def run_free(reach):
        samples = Samples(-reach * one, reach * one, one, 0 * one, Embedding(1, 1), quiet)
        return played(device, [quiet], mask, Readout(0 * mask, one, free_steps=5, samples=samples))

    with plugged_in(native("board", True), port), mg.open_bench(bench) as device:
        device.configure(eta=0.01, gamma=0.2)
        assert len(run_free(0.75)[1]) == 10
        with pytest.raises(UnsafeDrive, match=r"max_slew_v_per_s.*Nothing was sent"):
            run_free(1)


def test_a_readout_that_cannot_be_computed_is_refused(wide, sim):
    inputs, mask = [np.zeros((5, 1))], np.ones((1, 4))
    with pytest.raises(CannotCompute, match="at most 16 outputs, and this has 17"):
        Readout(np.ones((17, 4)), np.zeros(17))
    with pytest.raises(CannotCompute, match="Pico can"):
        played(sim, inputs, mask, Readout(np.ones(4), 0))
    with pytest.raises(CannotCompute, match="window of 90,000"):
        played(wide[0], inputs, mask, Readout(np.ones(4), 0, 90_000))
    with pytest.raises(BadInput, match="weights for 5 nodes, and the mask 4"):
        played(wide[0], inputs, mask, Readout(np.ones(5), 0))
