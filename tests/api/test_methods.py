"""A methods paragraph may be pasted into a paper, so it never passes an emulator off as a rig."""

import importlib
from pathlib import Path

import pytest

import mgrc_hw as mg
from mgrc_hw.bench import read_bench
from mgrc_hw.reports.methods import methods
from sim.__main__ import BENCHES
from sim.daq.bench import serve

SMALL = {"train": 100, "test": 30, "settings": {"nodes": 10}, "report": False}
EMULATED = "not physical hardware, but a software emulation of the rig NI PCIe-6363"


def paragraph(result):
    stored = mg.load_result(result.folder)
    return methods(stored, stored.details)


@pytest.mark.parametrize("name", BENCHES)
def test_every_virtual_bench_says_in_its_file_that_it_is_emulated(name, require_tool, tmp_path):
    for tool in {"mcu": ["avr-gcc"], "pico": ["npm"]}.get(name, []):
        require_tool(tool)
    with importlib.import_module(f"sim.{name}").serve(tmp_path) as bench:
        assert read_bench(bench).emulated


def test_a_run_its_replay_and_a_comparison_say_that_the_rig_was_emulated(tmp_path):
    with serve(tmp_path, eta="0.7") as bench:
        run = mg.run("narma10", bench=bench, **SMALL)
        compared = mg.run("narma10", bench=bench, seeds="0-1", **SMALL)
        Path("real.toml").write_text(bench.read_text().replace("emulated = true", ""))
        unmarked = mg.run("narma10", bench="real.toml", **SMALL)
    replayed = mg.run("narma10", bench=run.folder, out=True, **SMALL)
    for each in (run, compared, replayed):
        assert EMULATED in paragraph(each)
    assert "The reservoir was the rig NI PCIe-6363" in paragraph(unmarked)
