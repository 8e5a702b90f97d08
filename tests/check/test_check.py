"""`mgrc check` passes sound benches, and names the fault that was built into the others."""

import json

import numpy as np
import pytest

import sim.daq
import sim.visa
from mgrc_hw import acquire, make_mask, open_bench
from sim.mcu.board import EXAMPLE_BENCH, RIG, virtual_board
from sim.mcu.build import build_firmware

EVERY_BENCH_STEPS = {"identity", "plant loopback", "latency", "noise floor", "parking"}


@pytest.fixture
def check(mgrc):
    """The steps by name, once `ok`, the exit status and the remedies are seen to agree."""

    def run(bench):
        outcome = mgrc("check", "--bench", bench, "--json")
        result = json.loads(outcome.stdout)
        steps = {step["step"]: step for step in result["steps"]}
        assert steps.keys() >= EVERY_BENCH_STEPS
        assert result["ok"] == (not failures(steps))
        assert outcome.status == (0 if result["ok"] else 3)
        assert all(steps[name]["remedy"] for name in failures(steps))
        return steps

    return run


def failures(steps):
    return [name for name, step in steps.items() if step["ok"] is False]


@pytest.mark.parametrize(("bench", "lag"), [("sim", 0), ("sim-12bit", 1)])
def test_built_in_loops_pass_with_their_true_latency(check, bench, lag):
    steps = check(bench)
    assert all(step["ok"] for step in steps.values())
    assert f"by {lag} slot" in steps["latency"]["detail"]


@pytest.mark.parametrize(
    ("old", "new", "step", "said"),
    [
        ("eta_factor = 1.03", "eta_factor = 1.6", "plant loopback", "times the stated gain"),
        ("gamma_factor = 0.95", "gamma_factor = 1e-5", "plant loopback", "does not follow"),
        ("adc_range_v = 1.5", "adc_range_v = 0.3", "plant loopback", "clipped"),
        ("latency_slots = 1", "latency_slots = 9", "latency", "by 9 slot"),
        ("noise_v = 0.0002", "noise_v = 0.01", "noise floor", "rms"),
        ("offset_v = 0.012", "offset_v = 0.15", "noise floor", "x is 0.03"),
    ],
)
def test_a_planted_error_fails_its_own_step(check, edited_bench, old, new, step, said):
    steps = check(edited_bench({old: new}))
    assert failures(steps) == [step]
    assert said in steps[step]["detail"]


def test_the_test_drive_bends_to_tight_limits(check, edited_bench):
    limits = "max_drive_v = 1.0\nmax_slew_v_per_s = 3000"
    assert not failures(check(edited_bench({"max_drive_v = 5.0": limits})))


def test_the_simulated_shaker_passes(check):
    steps = check("sim-shaker")
    assert not failures(steps)
    assert steps["plant loopback"]["ok"]


@pytest.mark.parametrize("theta", [0.2, 3])
def test_a_session_tells_of_the_bench_that_made_it(check, theta):
    with open_bench("sim-12bit") as device:
        device.configure(theta=theta, delay=31)
        acquire(device, np.random.default_rng(0).uniform(-1, 1, 80), make_mask(20), session="a.db")
    steps = check("a.db")
    assert not failures(steps)
    assert "by 1 slot" in steps["latency"]["detail"]
    assert steps["noise floor"]["ok"] is None


def test_a_session_that_is_too_short_cannot_tell(check, sim):
    acquire(sim, np.ones(3), make_mask(20), session="a.db")
    assert check("a.db")["plant loopback"]["ok"] is None


@pytest.mark.parametrize(
    ("options", "failed", "said"),
    [
        ({"noise_codes": 1}, [], "goes from"),
        ({"offset_codes": 80, "nonlinearity": 0}, [], "A drive of 0 V gives 80."),
        ({"node_gain": 0}, ["plant loopback"], "does not follow"),
        ({"node_gain": -1}, ["plant loopback"], "upside down"),
        ({"time_constant_s": 100e-6}, ["plant loopback"], "0.30 times the stated time constant"),
        ({"fault": "drop-states@500"}, ["test run"], "A frame of states was lost"),
        ({"adc_missing": 1}, ["converter"], "Not tried"),
    ],
    ids=str,
)
def test_wiring_faults_of_the_board(check, require_tool, tmp_path, options, failed, said):
    require_tool("avr-gcc")
    with virtual_board(tmp_path, **options) as board:
        steps = check(board.bench)
    assert failures(steps) == failed
    assert said in str(steps)


def test_a_board_that_idles_away_from_0_v_fails_parking(check, require_tool, tmp_path):
    require_tool("avr-gcc")
    firmware = build_firmware(tmp_path / "build", "-DSAFE_CODE=2068u")
    with virtual_board(tmp_path, firmware=firmware) as board:
        assert failures(check(board.bench)) == ["parking"]


def test_a_bench_that_does_not_open_fails_identity(check, edited_bench):
    steps = check(edited_bench({RIG["port"]: "no-such-port"}, EXAMPLE_BENCH))
    assert failures(steps) == ["identity"]


@pytest.mark.parametrize("instruments", [sim.daq, sim.visa], ids=["daq", "visa"])
def test_the_other_virtual_benches_pass(check, tmp_path, instruments):
    with instruments.serve(tmp_path) as bench:
        steps = check(bench)
    assert not failures(steps)
    assert steps["plant loopback"]["ok"]


def test_the_table_gives_plain_verdicts(mgrc, edited_bench):
    outcome = mgrc("check", "--bench", edited_bench({"latency_slots = 1": "latency_slots = 9"}))
    assert "FAILED" in outcome.stdout
    assert outcome.stderr.startswith("The bench failed its check at latency")


@pytest.mark.parametrize("bench", ["sim", "sim-12bit"])
def test_a_fresh_calibration_passes(check, mgrc, bench):
    assert "calibration" not in check(bench)
    assert mgrc("calibrate", "--bench", bench).status == 0
    assert check(bench)["calibration"]["ok"]
