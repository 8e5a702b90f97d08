"""The examples in the README and the manual.

Each page's Python blocks and `mgrc` lines run in order. A virtual bench stands in for a rig, and
lines that would take minutes get options that make them smaller.
"""

import importlib
import re
import shlex
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.bench import locate
from mgrc_hw.drivers import contract
from mgrc_hw.drivers.backends.visa.scope_models import DS1000Z
from mgrc_hw.physics.double_well import Beam, BeamState, drive_tone

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("*/[RP]*.md")]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
SMALLER = {
    r"mgrc (sweep|tune) \w": "--train 200 --test 50 --jobs 1",
    r"mgrc (sweep|tune) \w(?!.*nodes=)": "--set nodes=20",
    r"mgrc sweep --over": "--set refine=0.1 --set theta=2 --set delay=10",
    r"mgrc tune": "--trials 9 --confirm 1",
    r"mgrc reproduce (?!.*--quick)": "--quick",
    r"mgrc train-cnn": "--images 40 --epochs 1",
    r"(mgrc run .*(nano|bench)\.toml|-- mgrc run)": "--train 60 --test 20 --set nodes=20",
    r"mgrc run narma10 --bench rig": "--train 200 --test 50 --set nodes=20",
    r"mgrc run narma10 .*--(seeds|folds|controls)": "--train 200 --test 50",
    r"mgrc run .*--(seeds|folds)": "--jobs 1",
    r"mgrc run waveforms3-hard .*--seeds": "--train 60 --test 20",
    r"mgrc run .*mask=trained": "--train 400 --test 100 --set nodes=20 --set iterations=30",
    r"--watch --set": "--readings 1",
}
RIGS = {
    "microcontroller.md": ("sim.mcu", "nano.toml"),
    "ni-daq.md": ("sim.daq", "bench.toml"),
    "visa.md": ("sim.visa", "bench.toml"),
}
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write(name, columns, separator=",", mark="."):
    rows = (separator.join(map(str, row)) for row in zip(*columns.values(), strict=True))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join([separator.join(columns), *rows]).replace(".", mark))


@pytest.fixture
def a_readers_things(page):
    """The files and variables that the examples take the reader to have."""
    rng, text = np.random.default_rng(0), page.read_text("utf-8")
    shutil.copy(locate("sim-12bit"), "rig.toml")
    velocity = drive_tone(Beam(), BeamState(), 18.711, 0.303, 8000, 1e-3).velocity
    if "beam.csv" in text:
        write("beam.csv", {"time_s": np.arange(8000) / 1000, "velocity": velocity})
    if "my-records" in text:
        tone = drive_tone(Beam(), BeamState(), 8, 0.3, 12_000, 1e-3).velocity[4000:]
        for label, record in (("chaotic", velocity), ("periodic", tone)):
            write(f"my-records/{label}/1.csv", {"velocity": record})
        write("new.csv", {"velocity": velocity})
        Path("sweep").mkdir()
        savemat("sweep/1.mat", {"velocity": tone})
    if "runs/NAME" in text:
        with open_bench("sim") as device:
            acquire(device, np.zeros(9), make_mask(5), session="runs/NAME/session.db")
    if "scope.csv" in text:
        drive = np.repeat(rng.uniform(-2, 2, 400), 5)
        with open_bench("sim") as device:
            device.configure(delay=100)
            node = acquire(device, drive, make_mask(1) ** 2).states[:, 0]
        columns = {"time_s": np.arange(2000) * 2e-5, "CH1": drive, "CH2": node}
        write("scope.csv", columns, ";", ",")
    for name in ("cycles.csv", "new.csv") if "cycles.csv" in text else ():
        case, phase = np.divmod(np.arange(1200), 30)
        load = np.sin((1 + case % 2) * phase / 5) + rng.normal(0, 0.1, 1200)
        write(name, {"case": case, "label": case % 2, "load": load})
    if "--data sounds" in text:
        Path("sounds").mkdir()
        for digit, speaker, take in product((1, 2), ("ann", "bob"), range(2, 9)):
            sound = np.sin(np.arange(2000) * digit / 2) / 2 + rng.normal(0, 0.1, 2000)
            soundfile.write(f"sounds/{digit}_{speaker}_{take}.wav", sound, 8000)
    inputs = rng.uniform(-1, 1, (4500, 1))
    return {
        "DS1000Z": DS1000Z,
        "samples": velocity,
        "sample_interval_s": 1e-3,
        "inputs": inputs,
        "targets": np.roll(inputs, 1),
        "series": np.sin(np.arange(1000) / 5),
    }


@pytest.fixture
def a_readers_rig(page, require_tool, tmp_path_factory):
    if page.name not in RIGS:
        yield
        return
    module, name = RIGS[page.name]
    if module == "sim.mcu":
        require_tool("avr-gcc")
    with importlib.import_module(module).serve(tmp_path_factory.mktemp("rig")) as bench:
        shutil.copy(bench, name)
        yield


def run(line, mgrc):
    """The line's exit status, and what it wrote to stderr."""
    words = shlex.split(line, comments=True)
    matches = (Path().glob(word) if "*" in word else () for word in words)
    words = [str(p) for word, found in zip(words, matches, strict=True) for p in [*found] or [word]]
    line = shlex.join(words)
    for pattern, options in SMALLER.items():
        words += options.split() if re.search(pattern, line) else []
    if words[0] == "mgrc":
        outcome = mgrc(*words[1:])
        return outcome.status, outcome.stderr
    process = subprocess.run([sys.executable, *words[1:]], capture_output=True, text=True)
    return process.returncode, process.stderr


@each_page
def test_examples_work(page, a_readers_things, a_readers_rig, mgrc, require_tool):
    for language, block in blocks(page):
        if language == "python":
            if "sim.spice" in block:
                require_tool("ngspice")
            exec(block, a_readers_things)
        elif language == "toml" and 'backend = "sim"' in block:
            Path("example.toml").write_text(block)
            open_bench("example.toml").close()
        for line in re.findall(r"^(?:python -m sim .* -- )?mgrc .*", block, re.MULTILINE):
            status, errors = run(line, mgrc)
            assert status == (3 if "fault=" in line else 0), f"{line}\n{errors}"


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


class TestTheToyBackend(contract.DeviceContract):
    @pytest.fixture
    def bench(self, install_plugin):
        example = dict(blocks(ROOT / "docs/guide/plug-ins.md"))
        install_plugin("toy", example["python"], backends="toy = toy:Config")
        Path("toy.toml").write_text(example["toml"])
        return "toy.toml"

    def test_runs_a_task_and_is_told_from_a_loop(self, bench, mgrc):
        assert mgrc("run", "henon", "--bench", bench, "--train", 200, "--test", 50).status == 0
        assert "at plant loopback" in mgrc("check", "--bench", bench).stderr
