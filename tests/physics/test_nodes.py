import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import lambertw

import mgrc_hw as mg
from mgrc_hw.bench import locate, open_config, read_bench
from mgrc_hw.device import Limits
from mgrc_hw.drivers.backends.sim import Config
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.errors import BadInput, BadReadings, UnsafeDrive
from mgrc_hw.physics.loop import Loop, LoopParameters
from mgrc_hw.physics.lyapunov import lyapunov_exponent
from mgrc_hw.physics.nonlinearity import Nonlinearity, named, table
from sim import daq
from sim.mcu.board import virtual_board
from sim.plants import SCALE_V, TIME_CONSTANT_S, AnalogLoop, Node

U = np.linspace(-2.5, 2.5, 501)
CURVES = {
    "mackey-glass": lambda u: u / (1 + u**8),
    "sin2": lambda u: np.sin(u) ** 2,
    "tanh": np.tanh,
    "linear": lambda u: u,
    "table": lambda u: 0.2 + 0.5 * np.sin(2 * np.clip(u, -2.5, 2.5)),
}
INPUTS, MASK = np.random.default_rng(0).uniform(-1, 1, 60), mg.make_mask(20, "uniform")


def simulator(kind, **keys):
    points = {"input_v": U, "output_v": CURVES[kind](U)} if kind == "table" else {}
    keys = {"limits": {"max_drive_v": 20}, "node": {"kind": kind, **points}} | keys
    return open_config(Config(version=1, backend="sim", **keys), kind)


def with_node(lines, bench="sim"):
    Path("lab").mkdir(exist_ok=True)
    Path("lab/rig.toml").write_text(f"{locate(str(bench)).read_text()}\n[node]\n{lines}\n")
    return "lab/rig.toml"


def with_table(text, bench="sim"):
    path = with_node('kind = "table"\nfile = "curve.csv"', bench)
    Path("lab/curve.csv").write_text(text)
    return path


def csv(inputs_v, outputs_v):
    return "input_v,output_v\n" + "".join(map("{},{}\n".format, inputs_v, outputs_v))


def euler(curve, drive, eta, theta, delay, fine=400):
    """Exponential midpoint steps, a delay at a time."""
    decay, levels = math.exp(-theta / fine), np.repeat(drive, fine).reshape(-1, delay * fine)
    x, states = np.zeros(delay * fine + 1), []
    for level in levels:
        target = eta * curve((x[1:] + x[:-1]) / 2 + level)
        x = np.r_[x[-1], lfilter([1 - decay], [1, -decay], target, zi=[decay * x[-1]])[0]]
        states.append(x[fine::fine])
    return np.concatenate(states)


@pytest.mark.parametrize("theta", [0.2, 1.5, 6])
@pytest.mark.parametrize("kind", CURVES)
def test_every_node_is_within_1e_3_of_an_independent_integration(kind, theta):
    with simulator(kind) as device:
        assert ("p" in device.configure(eta=0.9, gamma=3, bias=0.4, theta=theta)) == (
            kind == "mackey-glass"
        )
        states = mg.acquire(device, INPUTS, MASK).states.ravel()
    expected = euler(CURVES[kind], 3 * np.outer(INPUTS, MASK).ravel() + 0.4, 0.9, theta, 20)
    assert np.abs(states - expected).max() < 1e-3


@pytest.mark.parametrize("kind", CURVES)
def test_slope_and_bounds_are_those_of_the_formula(kind):
    with simulator(kind) as device:
        node, u = pickle.loads(pickle.dumps(device.node())), np.linspace(-12, 12, 240_000)
    f = CURVES[kind](u)
    slope = np.gradient(f, u)
    assert np.abs(node(u) - f).max() < 3e-5
    assert np.quantile(np.abs(node.slope(u) - slope), 0.99) < 1e-3
    assert node.steepest == pytest.approx(np.abs(slope).max(), rel=1e-3)
    assert node.peak == pytest.approx(math.inf if kind == "linear" else np.abs(f).max(), rel=1e-4)
    assert node.secant == pytest.approx(np.abs((f - CURVES[kind](0.0)) / u).max(), rel=1e-3)


@given(st.lists(st.tuples(st.floats(0.01, 2), st.floats(-5, 5)), min_size=4, max_size=12))
@pytest.mark.slow
def test_a_table_meets_its_points_and_never_passes_them(points):
    steps, outputs = np.array(points).T
    inputs = np.cumsum(steps) - 3
    node, drive = table(inputs, outputs), np.linspace(-30, 30, 4001)
    assert node(inputs) == pytest.approx(outputs, abs=1e-9)
    assert node.peak == pytest.approx(np.abs(outputs).max())
    opened = LoopParameters(1, 1, 0, node, 100, 1, hold=True, feedback=0)
    assert Loop(opened).play(drive.copy()) == pytest.approx(node(drive), abs=1e-4)


def test_an_open_loop_is_a_low_pass_of_the_node():
    with simulator("tanh", feedback=0) as device:
        assert device.configure(eta=2, gamma=1, theta=0.5).drive.feedback_v == 0
        states = mg.acquire(device, INPUTS, MASK).states.ravel()
    decay, target = math.exp(-0.5), 2 * np.tanh(np.outer(INPUTS, MASK).ravel())
    assert states == pytest.approx(lfilter([1 - decay], [1, -decay], target), abs=1e-5)


def test_a_linear_node_is_simulated_only_while_it_is_stable():
    with simulator("linear") as device:
        with pytest.raises(UnsafeDrive, match="max_drive_v"):
            mg.acquire(device, 100 * INPUTS, MASK)
        device.configure(eta=1.1)
        with pytest.raises(BadInput, match=r"without bound.*Lower eta to 1 "):
            mg.acquire(device, INPUTS, MASK)
    real = Path(__file__).parents[2] / "calibration/benches/mcu.toml"
    with pytest.raises(BadInput, match="can only be simulated"):
        read_bench(Path(with_node('kind = "linear"', real)))


@pytest.mark.parametrize(("kind", "bias"), [("tanh", 0.3), ("sin2", 0.2), ("table", 0.1)])
def test_a_fixed_point_of_any_node_has_the_exponent_of_its_slope(kind, bias):
    curve, x = CURVES[kind], 0.0
    for _ in range(500):
        x = 0.8 * curve(x + bias)
    slope = 0.8 * (curve(x + bias + 1e-6) - curve(x + bias)) / 1e-6
    with simulator(kind) as device:
        loop = LoopParameters(0.8, 0, bias, device.node(), 0.2, 50)
    root = lambertw(slope * 10 * np.exp(10)).real / 10 - 1
    assert lyapunov_exponent(loop, np.full(20_000, bias)).value == pytest.approx(root, rel=0.01)


@given(
    kind=st.sampled_from(["sin2", "tanh", "table"]),
    knobs=st.fixed_dictionaries(
        {
            "eta": st.floats(0, 3),
            "gamma": st.floats(1e-4, 6),
            "bias": st.sampled_from([0, 0.7]),
            "theta": st.floats(0.02, 5),
        }
    ),
)
def test_the_guard_never_admits_a_peak_or_a_slew_that_the_output_passes(kind, knobs):
    with simulator(kind) as device:
        drive = device.configure(**knobs, delay=7, hold=1).drive
        states = mg.acquire(device, INPUTS, MASK).states.ravel()
    volts = np.r_[np.zeros(7), states[:-7]] + knobs["gamma"] * np.outer(INPUTS, MASK).ravel()
    volts = np.r_[0, volts + knobs["bias"]]
    slew = np.abs(np.diff(volts)).max() / drive.slot_s
    for limits in (Limits(0.999 * np.abs(volts).max()), Limits(20, 0.999 * slew)):
        with pytest.raises(UnsafeDrive):
            DriveCheck(limits, drive, MASK[None], kind, live=True).admit(INPUTS[:, None])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (csv([0, 1, 3, 2, 4], range(5)), "Row 5 .* input 2, after 3"),
        (csv([0, 1, 1, 2, 4], range(5)), "Row 4 .* each input once"),
        (csv(range(5), [0, 1, "nan", 2, 3]), "Row 4, column 'output_v'"),
        (csv(range(5), [0, "inf", 1, 2, 3]), "Row 3, column 'output_v' is infinite"),
        (csv(range(3), range(3)), "ends at row 4, with 3 point"),
        ("in,out\n0,1\n1,2\n2,3\n3,3\n", "input_v"),
    ],
)
def test_a_bad_table_is_refused_with_its_row(text, message):
    with pytest.raises(BadInput, match=f"curve.csv.*{message}"):
        mg.open_bench(with_table(text))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('kind = "tan"', "tanh"),
        ('kind = "table"', "takes either a file"),
        ('file = "curve.csv"', "no other kind does"),
        ('kind = "table"\nfile = "gone.csv"', "gone.csv"),
        ('kind = "table"\ninput_v = [0, 1, 2, 3]\noutput_v = [0, 1, nan, 3]', "Row 3"),
        ('kind = "table"\ninput_v = [0, 1, 2, 3]\noutput_v = [0, 1]', "not 2 for 4"),
    ],
)
def test_a_bad_node_is_refused(lines, message):
    with pytest.raises(BadInput, match=message):
        mg.open_bench(with_node(lines))


def test_a_table_is_in_volts_and_is_kept_by_value():
    text = csv(2 * U, 2 * np.tanh(U)).replace(",", ";").replace(".", ",")
    with mg.open_bench(with_table(text, "sim-12bit")) as device:
        mg.acquire(device, INPUTS, MASK, session="session.db")
        first = device.rig
    with mg.open_bench(with_table(csv(U, np.sin(U)), "sim-12bit")) as device:
        assert device.rig.plant != first.plant
    with mg.open_bench("session.db") as replay:
        assert replay.node()(U) == pytest.approx(np.tanh(U))


def test_naming_the_usual_node_keeps_a_calibration():
    with mg.open_bench("sim") as plain, mg.open_bench(with_node('kind = "mackey-glass"')) as same:
        assert plain.rig.plant == same.rig.plant


def test_a_plug_in_gives_only_a_function(install_plugin):
    code = "import numpy as np\ndef soft(u):\n    return u / np.sqrt(1 + u * u)\n"
    install_plugin("soft_node", code, nodes="soft = soft_node:soft")
    with mg.open_bench(with_node('kind = "soft"')) as device:
        device.configure(eta=0.9, gamma=0.8, bias=0.1)
        states = mg.acquire(device, INPUTS, MASK).states
    drive = 0.8 * np.outer(INPUTS, MASK).ravel() + 0.1
    assert np.abs(states.ravel() - euler(named("soft").function, drive, 0.9, 0.2, 20)).max() < 1e-3
    with pytest.raises(BadInput, match="not finite at u = -10"):
        Nonlinearity(np.sqrt).slope(1)


@pytest.mark.parametrize("node", ["tanh", np.tanh, (2 * U, np.tanh(2 * U))])
def test_the_estimator_takes_a_name_a_function_or_a_table(node):
    model = mg.DelayReservoir(20, node=node, mask="uniform").fit(INPUTS[:, None])
    if not callable(node):
        mg.save_model("model.npz", model)
        model = mg.load_model("model.npz")
    expected = euler(np.tanh, 0.8 * np.outer(INPUTS, MASK).ravel() + 0.1, 0.9, 0.2, 20)
    assert np.abs(model.transform(INPUTS[:, None]).ravel() - expected).max() < 1e-3


@pytest.mark.parametrize("bench", ["sim", "sim-12bit"])
@pytest.mark.parametrize("kind", ["sin2", "tanh", "table"])
def test_check_passes_on_any_node_and_on_its_session(mgrc, kind, bench):
    table = csv(2 * U, 2 * CURVES["table"](U))
    path = with_table(table, bench) if kind == "table" else with_node(f'kind = "{kind}"', bench)
    assert mgrc("check", "--bench", path).status == 0
    with mg.open_bench(path) as device:
        device.configure(eta=0.5, gamma=0.5, bias=0.2)
        mg.acquire(device, INPUTS, MASK, session="session.db")
    assert mgrc("check", "--bench", "session.db").status == 0


class Ikeda(Node):
    tables = Node.tables.replace("p = 8.0\n", "") + '[node]\nkind = "sin2"\n'

    def respond(self, volts, interval_s):
        decay = math.exp(-interval_s / TIME_CONSTANT_S)
        target = self.GAIN * SCALE_V * np.sin(volts / SCALE_V) ** 2
        answer = lfilter([1 - decay], [1, -decay], target, zi=[decay * self._volts])[0]
        self._volts = answer[-1] if len(answer) else self._volts
        return answer


def test_a_card_closes_the_loop_round_a_sin2_node():
    with daq.bench.running(plant := Ikeda()) as server:
        Path("rig.toml").write_text(daq.bench.bench_text(server, plant, timeout_s=60))
        with mg.open_bench("rig.toml") as device:
            settings = device.configure(eta=0.8, gamma=0.5, bias=0.4, theta=1)
            states = mg.acquire(device, INPUTS[:15], MASK).states.ravel()
    assert "p" not in settings
    assert settings.drive.feedback_v == pytest.approx(0.8 * SCALE_V)
    drive = 0.5 * np.outer(INPUTS[:15], MASK).ravel() + 0.4
    assert np.abs(states - euler(CURVES["sin2"], drive, 0.8, 1, 20)).max() < 0.01


def test_check_notices_that_a_rig_has_another_node_than_its_file_says(mgrc):
    with daq.bench.running(plant := AnalogLoop(0.7)) as server:
        text = daq.bench.bench_text(server, plant, timeout_s=60)
        Path("wrong.toml").write_text(text + '[node]\nkind = "sin2"\n')
        Path("no-p.toml").write_text(text.replace("p = 8.0\n", ""))
        assert mgrc("check", "--bench", "wrong.toml").status == 3
        assert "p is missing" in mgrc("check", "--bench", "no-p.toml").stderr


def test_beyond_its_table_a_real_node_may_give_all_that_the_board_can_read(require_tool, tmp_path):
    require_tool("avr-gcc")
    short = np.linspace(-0.6, 0.6, 9)
    with virtual_board(tmp_path) as board:
        path = with_table(csv(short, short), board.bench)
        with mg.open_bench(path) as device:
            settings = device.configure(eta=0.8, gamma=1, theta=2, delay=40)
            mg.acquire(device, INPUTS, MASK, session="session.db")
    recording = mg.open_session("session.db")
    assert recording.settings.drive == settings.drive
    assert 0.8 * short[-1] < SCALE_V * np.abs(recording.states).max() <= settings.drive.feedback_v


@pytest.mark.parametrize("kind", ["sin2", "tanh"])
def test_defaults_keep_a_tall_node_within_the_adc(kind):
    bench = with_node(f'kind = "{kind}"', "sim-12bit")
    run = mg.run("waveforms3", bench=bench, train=90, test=30)
    assert run.metrics["accuracy"] > 0.95
    assert any("ADC's range" in note for note in run["notes"])
    with pytest.raises(BadReadings, match="clipped"):
        mg.run("waveforms3", bench=bench, train=90, test=30, settings={"gamma": 1})


def test_a_bench_without_p_is_swept_tuned_and_predicted_on(rng):
    inputs, bench = rng.uniform(0, 1, 800), with_node('kind = "tanh"')
    targets = inputs * np.roll(inputs, 1)
    task = {"inputs": inputs, "targets": targets, "bench": bench, "settings": {"nodes": 30}}
    assert len(mg.sweep("regress", over={"eta": [0.3, 0.6]}, jobs=1, **task)["points"]) == 2
    assert "p" not in mg.tune("regress", trials=4, jobs=1, **task)["best"]["settings"]
    mg.run("regress", **task).save("trained")
    error = mg.load_run("trained").predict(inputs).ravel() - targets
    assert np.nanstd(error) < 0.3 * targets.std()
    with pytest.raises(BadInput, match="does not answer as"):
        mg.predict("trained", inputs=inputs, bench=with_node('kind = "sin2"'))
    with pytest.raises(BadInput, match=r"setting '?p"):
        mg.run("regress", **task | {"settings": {"p": 4}})


def test_a_replay_has_the_node_that_calibration_found(edited_bench):
    wide = edited_bench({"adc_range_v = 1.5": "adc_range_v = 2.5"})
    with mg.open_bench(with_node('kind = "tanh"', wide)) as device:
        mg.calibrate(bench=device)
        device.configure(eta=0.5, gamma=0.3)
        mg.acquire(device, INPUTS, MASK, session="session.db")
        found = device.node()
    with mg.open_bench("session.db") as replay:
        assert np.array_equal(replay.node()(U), found(U))
