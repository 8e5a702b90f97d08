"""What keeps the suite quick: it marks the tests that use an emulator, draws few figures, and
makes no long search twice."""

import copy
import gc
import inspect
from functools import partial

import joblib
import pytest

from mgrc_hw.analysis.identification import fit
from mgrc_hw.models.nvar import NVAR
from mgrc_hw.reports import page

EMULATED_FOLDERS = {"daq", "mcu", "pico", "visa", "windows"}
DRAWN, ANSWERS = set(), {}


def pytest_addoption(parser):
    parser.addoption(
        "--figures",
        choices=("marked", "each-kind", "all"),
        default="marked",
        help="which of the reports' figures to draw: those of tests marked `figures`, "
        "also the first of each kind, or all",
    )


def reaches_into_sim(thing, seen):
    """Whether this is from sim/, or is a function of the tests that names such a thing."""
    thing = thing.__func__ if inspect.ismethod(thing) else thing
    package = getattr(inspect.getmodule(thing), "__name__", "").partition(".")[0]
    if package != "tests" or not inspect.isfunction(thing) or thing in seen:
        return package == "sim"
    seen.add(thing)
    codes = [(thing := inspect.unwrap(thing)).__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    named = (thing.__globals__.get(name) for code in codes for name in code.co_names)
    return any(reaches_into_sim(each, seen) for each in named)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = [found[-1].func for found in item._fixtureinfo.name2fixturedefs.values()]
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        used = [inspect.unwrap(item.function), *fixtures, *values]
        if (
            item.path.parent.name in EMULATED_FOLDERS
            or "require_tool" in item.fixturenames
            or any(reaches_into_sim(thing, set()) for thing in used)
        ):
            item.add_marker("emulator")
        if "lab_data" in item.fixturenames:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Or every search for cycles would go through all that the libraries have loaded.


def picture(draw, wanted, plot):
    """A report's figures take longer than most runs, so those that no test looks at stay blank."""
    kind = plot.draw.func  # One for each function under @plot.
    if wanted == "all" or (wanted == "each-kind" and kind not in DRAWN):
        DRAWN.add(kind)
        return draw(plot)
    return {"png": "", "caption": "", "width": 0}


def remembered(function):
    """For a pure function. Many tests calibrate one simulator, or size one task's baselines."""

    def once(*arguments):
        key = function, joblib.hash(arguments)
        if key not in ANSWERS:
            ANSWERS[key] = copy.deepcopy(function(*arguments))
        return copy.deepcopy(ANSWERS[key])

    return once


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    wanted = "all" if item.get_closest_marker("figures") else item.config.getoption("figures")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "_picture", partial(picture, page._picture, wanted))
        if "peak_bytes" not in item.fixturenames:
            patch.setattr(fit, "_solve", remembered(fit._solve))
            patch.setattr(NVAR, "_best", remembered(NVAR._best))
        return (yield)
