"""The examples in the README and the manual."""

import re
import shutil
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
from tests.package.reader import (
    ROOT,
    Reader,
    examples,
    needs_emulator,
    shows,
    with_options,
)

PAGES = [*ROOT.glob("[RC][EO]*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("[!.]*/[RP]*.md")]
PAGES = {page.relative_to(ROOT).as_posix(): page for page in sorted(PAGES)}


def with_examples():
    """The papers' pages are followed in test_reproduce.py, which also checks their results."""
    for name, page in PAGES.items():
        if examples(page) and page.parent.name != "papers":
            yield pytest.param(page, id=name, marks=[pytest.mark.emulator] * needs_emulator(page))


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


@pytest.mark.slow
@pytest.mark.parametrize("page", list(with_examples()))
def test_examples_print_what_the_page_shows(page, a_readers_things, mgrc):
    Reader(mgrc, a_readers_things).follow(page)


@pytest.mark.parametrize(
    ("shown", "exact", "loose"),
    [
        ("NRMSE 0.2139 of 1,800 steps in 9 s. Report: /home/me/first/report.html", True, True),
        ("NRMSE 0.21 ... .../report.html", True, True),
        ("... of 1,800 steps ...", True, True),
        ("NRMSE 0.23 ...", False, True),
        ("NRMSE -0.2139 ...", False, True),
        ("... of 1,801 steps ...", False, True),
        ("RMSE 0.2139 ...", False, False),
        ("NRMSE 0.2139", False, False),
        ("... steps ... NRMSE ...", False, False),
    ],
)
def test_shown_output_must_have_the_words_and_at_full_size_the_numbers(shown, exact, loose):
    printed = "NRMSE   0.2141\n ─────\nof 1,800 steps in 2.5 s.\nReport: /tmp/a/first/report.html\n"
    assert (shows(shown, printed, True), shows(shown, printed, False)) == (exact, loose)


def test_smaller_options_replace_their_namesakes_inside_a_pipe():
    line = 'cat "a b" | mgrc run x --set nodes=9 --set eta=1 --train 5 --json | head'
    assert with_options(line, "--set nodes=2 --train 3") == (
        'cat "a b" | mgrc run x --set eta=1 --json --set nodes=2 --train 3 | head'
    )


def test_a_page_that_shows_other_output_fails(mgrc):
    page = Path("page.md")
    text = "<!-- test file: a.csv -->\n```csv\n1.5\n2.5\n```\n"
    text += "```sh\ncat a.csv | tail -n 1 # last\n```\n"
    page.write_text(text + "\n```text\n2.5\n```\n")
    Reader(mgrc).follow(page)
    page.write_text(text + "\n```text\n1.5\n```\n")
    with pytest.raises(AssertionError, match="but the page shows"):
        Reader(mgrc).follow(page)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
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
        example = {each.language: each.code for each in examples(ROOT / "docs/guide/plug-ins.md")}
        install_plugin("toy", example["python"], backends="toy = toy:Config")
        Path("toy.toml").write_text(example["toml"])
        return "toy.toml"

    def test_runs_a_task_and_is_told_from_a_loop(self, bench, mgrc):
        assert mgrc("run", "henon", "--bench", bench, "--train", 200, "--test", 50).status == 0
        assert "at plant loopback" in mgrc("check", "--bench", bench).stderr
