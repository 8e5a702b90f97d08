import json
import os
import shutil
import signal
import sys
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import numpy as np
import pytest

from mgrc_hw import open_bench
from mgrc_hw.bench import locate

pytest_plugins = ["tests.speed"]
pytest.register_assert_rewrite("mgrc_hw.drivers.contract")
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# An inherited bench could be a real rig.
os.environ.pop("MGRC_BENCH", None)
os.environ.pop("MGRC_CALIBRATION", None)
# A background job ignores Ctrl-C and passes that on, but some tests send it to their children.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--bench", help="also run the Device contract on the rig in this bench file")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """Keep runs and calibrations out of the checkout and the user's own data."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MGRC_HOME", str(tmp_path / "mgrc-home"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))


@pytest.fixture
def sim():
    with open_bench("sim") as device:
        yield device


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def edited_bench():
    """Save a copy of a bench file in which each old text is replaced by its new one."""

    def save(edits, bench="sim-12bit", name="rig.toml"):
        text, path = locate(str(bench)).read_text(), Path(name)
        for old, new in edits.items():
            assert old in text
            text = text.replace(old, new)
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return save


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Lay a one-module package out as pip would: `install("toy", code, backends="toy = toy:C")`."""
    modules = []

    def install(name, code, **groups):
        info = tmp_path / f"site-{name}" / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        points = (f"[mgrc_hw.{group}]\n{lines}\n" for group, lines in groups.items())
        (info / "entry_points.txt").write_text("".join(points))
        (info.parent / f"{name}.py").write_text(code, encoding="utf-8")
        monkeypatch.syspath_prepend(info.parent)
        modules.append(name)

    yield install
    for name in modules:
        sys.modules.pop(name, None)


@pytest.fixture
def write_table():
    def write(name, **columns):
        rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("\n".join([",".join(columns), *rows]) + "\n", encoding="utf-8")
        return name

    return write


@pytest.fixture
def peak_bytes():
    """The most memory that a call holds at once."""

    def measure(function, *arguments):
        tracemalloc.start()
        try:
            function(*arguments)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure


@pytest.fixture(scope="session")
def lab_data():
    """The folder of third-party measurements, which the project does not ship."""
    if not os.environ.get("MGRC_LAB_DATA"):
        pytest.skip("set MGRC_LAB_DATA to the folder of third-party measurements")
    return Path(os.environ["MGRC_LAB_DATA"])


@pytest.fixture(scope="session")
def require_tool():
    def require(program):
        if shutil.which(program) is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return require


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture
def mgrc(capsys):
    """Run a command line in this process: `mgrc("run", "narma10", "--json").json`."""
    from mgrc_hw.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Outcome(exit_.value.code or 0, *capsys.readouterr())

    return run
