"""The reference pages list every key, setting, option and fault, and no others."""

import importlib
import inspect
import re
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from mgrc_hw import plugins
from mgrc_hw.drivers.backend import BenchConfig, LoopConfig
from mgrc_hw.drivers.backends.sim import KNOBS
from mgrc_hw.drivers.rigs.kinds import BurstRigTable
from mgrc_hw.storage.calibrations import Calibration
from sim.__main__ import BENCHES

REFERENCE = Path(__file__).parents[2] / "docs/reference"
BACKENDS = {name: plugins.load("backends", name) for name in plugins.names("backends")}
RIGS = get_args(get_args(BurstRigTable)[0])


def section(page, start):
    text = (REFERENCE / page).read_text("utf-8")
    (found,) = (part for part in text.split("\n## ") if re.match(start, part))
    return found


def rows(text, heading):
    """Of the first table with this heading: each name in its first column, and the other cells."""
    table = re.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n?)+)", text, re.MULTILINE)[1]
    lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {name: cells for first, *cells in lines for name in re.findall("`(.+?)`", first)}


def keys(model, prefix="", inherited=()):
    found = {}
    for name, field in model.model_fields.items():
        kinds = get_args(field.annotation) or [field.annotation]
        tables = [kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, BaseModel)]
        if name not in inherited:
            found |= keys(tables[0], f"{name}.") if len(tables) == 1 else {prefix + name: field}
    return found


TABLES = {
    "Every bench file": keys(BenchConfig),
    "Every delay loop": keys(LoopConfig, inherited=BenchConfig.model_fields),
    **{
        f"Backend `{name}`": keys(config, inherited=LoopConfig.model_fields)
        for name, config in BACKENDS.items()
        if config.__module__.startswith("mgrc_hw.")
    },
    **{f"Rig `{get_args(r.model_fields['kind'].annotation)[0]}`": keys(r, "rig.") for r in RIGS},
}


@pytest.mark.parametrize("heading", TABLES)
def test_every_key_of_a_bench_file_is_listed_with_its_default(heading):
    listed = rows(section("bench-files.md", heading), "Key")
    # The file is read into the two lists, and so is not a field.
    assert listed.keys() - {"node.file"} == TABLES[heading].keys()
    for key, field in TABLES[heading].items():
        default = listed[key][0]
        assert default.startswith("required") == field.is_required(), key
        if default.startswith("`"):
            assert tomllib.loads(f"value = {default.strip('`')}")["value"] == field.default, key
        else:
            assert field.is_required() or field.default in (None, ()), key


def test_the_simulators_settings_are_listed_with_their_ranges():
    listed = rows(section("bench-files.md", "Settings"), "Setting")
    ranges = {name: cells[1] for name, cells in listed.items()}
    assert ranges == {knob.name: f"{knob.low:,g} to {knob.high:,g}" for knob in KNOBS}


def test_every_key_of_a_calibration_is_listed():
    listed = rows(section("bench-files.md", "Calibration records"), "Key")
    assert listed.keys() == Calibration.model_fields.keys()


@pytest.mark.parametrize("bench", BENCHES)
def test_every_option_and_fault_of_a_virtual_bench_is_listed(bench):
    serve = importlib.import_module(f"sim.{bench}").serve
    own = section("virtual-benches.md", f".*\n\n`python -m sim {bench}`")
    shared = section("virtual-benches.md", "The node and the converters")
    options = rows(own, "Option") | rows(shared, "Option")
    assert options.keys() == inspect.signature(serve).parameters.keys() - {"folder"}
    if "fault" in options:
        assert rows(own, "Fault").keys() == set(inspect.getmodule(serve).FAULTS)
