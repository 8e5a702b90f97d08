import importlib
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw import RidgeReadout, load_model, open_bench, plugins, save_model, sweep, tune
from mgrc_hw.errors import BadInput, import_extra

WITHOUT_A_KNOB = """
from dataclasses import replace
from mgrc_hw.drivers.backends import sim

class Config(sim.Config):
    def open(self):
        device = super().open()
        configure = device.configure
        knobs = tuple(knob for knob in device.info.knobs if knob.name != {0!r})
        device.info = replace(device.info, knobs=knobs)

        def without(**values):
            settings = configure(**values)
            return replace(settings, details={{k.name: settings.details[k.name] for k in knobs}})

        device.configure = without
        return device
"""
PLAIN_MODEL = """
from mgrc_hw.learning.reservoir import Reservoir

class Plain(Reservoir):
    defaults = {"gain": 1.0}
"""
SAVABLE = """
from dataclasses import dataclass
from sklearn.base import BaseEstimator

class Mean(BaseEstimator):
    def fit(self, X):
        self.mean_ = X.mean(axis=0)
        return self

@dataclass(frozen=True, slots=True)
class Bundle:
    names: tuple
    parts: dict
"""


def bench_file(backend):
    text = f'version = 1\nbackend = "{backend}"\n[limits]\nmax_drive_v = 10\n'
    Path("rig.toml").write_text(text)
    return "rig.toml"


def test_all_that_the_project_registers_is_installed_and_loads():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for group, points in project["entry-points"].items():
        for name, target in points.items():
            module, attribute = target.split(":")
            expected = getattr(importlib.import_module(module), attribute)
            assert plugins.load(group.removeprefix("mgrc_hw."), name) is expected


def test_a_bad_plugin_is_named_and_stops_only_its_own_users(install_plugin):
    install_plugin("broken", "import no_vendor", backends="bad = broken:C\nmcu = broken:C")
    install_plugin("odd", "C = 3", backends="odd = odd:C")
    assert {"bad", "odd", "sim"} <= set(plugins.names("backends"))
    for backend, cause in {
        "bad": "No module named 'no_vendor'.*reinstall broken",
        "mcu": "broken and mgrc.hw each have a backend called mcu",
        "odd": "must name a BenchConfig",
    }.items():
        with pytest.raises(BadInput, match=cause):
            open_bench(bench_file(backend))
    with pytest.raises(BadInput, match=r"Unknown backend 'smi'. Did you mean sim"):
        plugins.load("backends", "smi")
    open_bench("sim").close()


@pytest.mark.parametrize("knob", ["eta", "gamma", "bias", "p", "theta", "delay"])
def test_a_missing_knob_gets_a_sentence(install_plugin, mgrc, knob):
    install_plugin("lacking", WITHOUT_A_KNOB.format(knob), backends="lacking = lacking:Config")
    with open_bench(bench_file("lacking")) as device:
        settings = device.configure()
    assert (knob in settings, settings.get(knob), settings.details.get(knob)) == (False, None, None)
    for mapping in (settings, settings.details):
        with pytest.raises(BadInput, match=f"^This needs the knob {knob}"):
            mapping[knob]
    for command in ("run henon --train 200 --test 50 --set nodes=10", "check", "calibrate"):
        outcome = mgrc(*command.split(), "--bench", "rig.toml")
        assert outcome.status == 0 or f"knob {knob}" in outcome.stdout + outcome.stderr, command


def test_a_sweep_names_a_missing_knob_before_it_starts(install_plugin):
    install_plugin("lacking", WITHOUT_A_KNOB.format("bias"), backends="lacking = lacking:Config")
    with pytest.raises(BadInput, match=r"^This needs the knob bias"):
        sweep(bench=bench_file("lacking"), out="map")
    assert not Path("map").exists()


@pytest.mark.parametrize("search", [sweep, tune])
def test_a_model_without_usual_ranges_asks_for_one(install_plugin, search):
    install_plugin("plain", PLAIN_MODEL, models="plain = plain:Plain")
    with pytest.raises(BadInput, match=r"without usual ranges. Add over=.*any of: gain\.$"):
        search("narma10", model="plain")


def test_a_plugins_estimator_and_frozen_dataclass_come_back(install_plugin, monkeypatch, rng):
    install_plugin("mine", SAVABLE, estimators="mean = mine:Mean\nbundle = mine:Bundle")
    mine, states = importlib.import_module("mine"), rng.normal(size=(30, 2))
    save_model("m.npz", mine.Bundle(("a", None), {"mean": mine.Mean().fit(states)}))
    loaded = load_model("m.npz")
    assert (type(loaded), loaded.names) == (mine.Bundle, ("a", None))
    assert np.array_equal(loaded.parts["mean"].mean_, states.mean(axis=0))
    with pytest.raises(BadInput, match="cannot be saved"):
        save_model("other.npz", type("RidgeReadout", (RidgeReadout,), {})())
    monkeypatch.setattr("sys.path", sys.path[1:])
    with pytest.raises(BadInput, match=r"needs mean.*Install the plug-in"):
        load_model("m.npz")


def test_a_missing_extra_can_be_installed_without_a_checkout():
    with pytest.raises(BadInput, match=r'pip install "mgrc_hw\[cnn\]"'):
        import_extra("no_such_library", "cnn")
