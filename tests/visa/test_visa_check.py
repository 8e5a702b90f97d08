from pathlib import Path

import pytest

from mgrc_hw import open_bench


def findings(bench, timeout_s=60, **tables):
    top = f"timeout_s = {timeout_s}\nshots.longest_s = 0.1"
    with open_bench(bench.write(Path("bench.toml"), top=top, **tables)) as device:
        found = {finding.step: finding for finding in device.self_check()}
        assert bench.wiring.generator.parked
    return found


def failed(found):
    return [step for step, finding in found.items() if not finding.ok]


def test_a_sound_bench_passes_and_its_clocks_are_measured(virtual, scope):
    bench = virtual("analog-loop", scope, drift_ppm=-80, latency_s=3e-6)
    found = findings(bench)
    assert failed(found) == []
    words = found["trigger and clocks"].detail.split()
    assert float(words[words.index("us") - 1]) == pytest.approx(3, abs=0.1)
    assert float(words[words.index("ppm") - 1]) == pytest.approx(-80, abs=2)
    assert abs(bench.wiring.last_drive_v).max() <= 0.25


def test_a_load_that_takes_a_little_of_the_drive(virtual):
    found = findings(virtual(load_ohms=600))
    assert failed(found) == ["drive loopback"]
    assert float(found["drive loopback"].detail.split()[3]) == pytest.approx(0.923, abs=0.01)


def test_a_missing_cable_is_a_finding_with_its_remedy(virtual):
    found = findings(virtual(trigger=False), timeout_s=1)
    assert failed(found) == ["test shot"]
    assert found["test shot"].remedy.startswith("Connect Ext Trig")


def test_a_range_that_is_too_narrow(virtual):
    assert failed(findings(virtual(), scope="range_v = 0.05")) == ["reading range"]


def test_a_generator_that_does_not_rest_at_zero(virtual, monkeypatch):
    bench = virtual()
    monkeypatch.setattr(bench.wiring.generator, "idle_v", lambda channel: 0.1)
    assert failed(findings(bench)) == ["idle level", "parking"]
