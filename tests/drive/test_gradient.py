"""The adjoint's gradient, against finite differences and against PyTorch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw import DelayReservoir, RidgeReadout, make_task
from mgrc_hw.analysis.metrics import nrmse
from mgrc_hw.models import drive
from mgrc_hw.models.drive import Drive, Lesson, Model, Plant
from mgrc_hw.physics.loop import Loop, LoopParameters
from mgrc_hw.physics.nonlinearity import mackey_glass, named

NODES = 6


def example(seed, channels=1, case_steps=1, steps=240):
    rng = np.random.default_rng(seed)
    starts = np.arange(20, steps - case_steps, case_steps + (case_steps > 1))
    spans = starts[:, None] + [0, case_steps]
    lesson = Lesson(
        rng.uniform(-1, 1, (steps, channels)), spans, rng.normal(size=(len(spans), 2)), 20
    )
    return lesson, Drive(rng.uniform(-0.5, 0.5, (channels, NODES)), rng.uniform(0, 1, NODES), 0.6)


def loss_and_gradient(plant, lesson, point, lingering=0.0):
    model = Model(plant, lesson, np.random.default_rng(0))
    model.steps = model.steps._replace(lingering=lingering)
    return model.loss_and_gradient(point, [slice(None)])


@given(
    seed=st.integers(0, 1000),
    hold=st.booleans(),
    delay=st.floats(3, 15),
    theta=st.floats(0.5, 4),
    latency=st.integers(0, 3),
    channels=st.integers(1, 3),
    case_steps=st.sampled_from([1, 4]),
    kind=st.sampled_from(["mackey-glass", "tanh"]),
    limit=st.sampled_from([np.inf, 0.6]),
)
def test_the_gradient_is_the_slope_of_the_loss(
    seed, hold, delay, theta, latency, channels, case_steps, kind, limit
):
    lesson, point = example(seed, channels, case_steps)
    loop = LoopParameters(0.6, 1, 0, named(kind, 8), theta, delay, hold)
    plant = Plant(loop, latency=latency, noise=1e-3, reading_limit=limit)
    way, gradient = example(seed + 1, channels)[1], loss_and_gradient(plant, lesson, point, 0.05)[1]
    ahead, behind = (
        loss_and_gradient(
            plant, lesson, Drive(*(a + h * b for a, b in zip(point, way, strict=True))), 0.05
        )
        for h in (1e-7, -1e-7)
    )
    slope = sum(np.sum(a * b) for a, b in zip(gradient, way, strict=True))
    assert slope == pytest.approx((ahead[0] - behind[0]) / 2e-7, rel=1e-3, abs=1e-4)


def test_pytorch_finds_the_same_gradient(monkeypatch):
    import torch

    from benchmarks.torch_drive import loss

    monkeypatch.setattr(drive, "LEAST_NOISE", 0.0)
    lesson, point = example(0, channels=2)
    loop = LoopParameters(0.6, 1, 0, mackey_glass(8), 1.5, NODES + 1, hold=True)
    tensors = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in point]
    (theirs := loss(*tensors, loop, lesson, 0.0)).backward()
    ours, gradient = loss_and_gradient(Plant(loop), lesson, point)
    assert ours == pytest.approx(theirs.item(), abs=1e-5)
    for own, tensor in zip(gradient, tensors, strict=True):
        assert own == pytest.approx(tensor.grad.numpy(), abs=0.01 * np.abs(gradient.mask).max())


@pytest.mark.parametrize(("hold", "most"), [(True, 1e-5), (False, 5e-3)])
def test_the_model_of_training_gives_the_simulators_states(hold, most):
    lesson, point = example(0)
    loop = LoopParameters(0.6, 1, 0, mackey_glass(8), 2, NODES + 1, hold)
    readings = Model(Plant(loop), lesson, np.random.default_rng(0)).readings(
        point, lesson.inputs, noisy=False
    )
    states = Loop(loop).play((lesson.inputs @ point.mask + point.node_bias).ravel())
    assert np.std(0.6 * readings.ravel() - states) < most


def test_a_long_stream_trains_in_the_memory_of_a_short_one(peak_bytes, monkeypatch):
    monkeypatch.setattr(drive, "STEPS_AT_ONCE", 200_000)
    plant = Plant(LoopParameters(0.6, 1, 0, mackey_glass(8), 2, 101, hold=True))
    start = Drive(np.full((1, 100), 0.1), np.zeros(100), 0.6)

    def peak(steps):
        model = Model(plant, example(0, steps=steps)[0], np.random.default_rng(0))
        return peak_bytes(drive.train, model, start, 2)

    peak(300)
    assert peak(50_000) < 1.3 * peak(5_000)


def test_the_estimator_trains_its_drive_in_fit():
    problem = make_task("narma10", seed=1, train=1200, test=400)
    u, y, errors = problem.inputs, problem.targets, {}
    for mask in ("uniform", "trained"):
        reservoir = DelayReservoir(nodes=40, theta=3, hold=True, mask=mask, iterations=150)
        states = reservoir.fit(u[:1400], y[:1400]).transform(u)
        outputs = RidgeReadout().fit(states[200:1400], y[200:1400]).predict(states[1400:])
        errors[mask] = nrmse(y[1400:], outputs)
    assert errors["trained"] < min(0.3, errors["uniform"] / 2)
