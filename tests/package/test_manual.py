"""The tutorials run, and what the manual says of the Python API is true.

`make docs` checks the links, and that each argument that a docstring describes exists.
"""

import ast
import inspect
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import mgrc_hw

ROOT = Path(__file__).parents[2]
PUBLIC = {name: getattr(mgrc_hw, name) for name in mgrc_hw.__all__}
NOTEBOOKS = sorted(ROOT.glob("docs/tutorials/*.ipynb"))


def marked(path):
    emulated = re.search(r"\bsim[. ](mcu|pico|daq|visa|spice)\b", path.read_text("utf-8"))
    return pytest.param(path, id=path.stem, marks=[pytest.mark.emulator] * bool(emulated))


@pytest.mark.slow
@pytest.mark.parametrize("path", [*map(marked, NOTEBOOKS)])
def test_a_tutorial_runs_in_an_empty_folder(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    stored, fresh = nbformat.read(path, 4), nbformat.read(path, 4)
    NotebookClient(fresh, resources={"metadata": {"path": tmp_path}}).execute()
    for shown, ran in zip(stored.cells, fresh.cells, strict=True):
        assert kinds(ran) == kinds(shown), shown.source


def kinds(cell):
    """Whether it prints and whether it draws. Progress goes to stderr, and only if it is slow."""
    outputs = [each for each in cell.get("outputs", ()) if each.get("name") != "stderr"]
    return {"image/png" in each.get("data", ()) for each in outputs}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_tutorial_shows_no_error_and_no_path_of_its_authors(path):
    for cell in nbformat.read(path, 4).cells:
        for output in cell.get("outputs", ()):
            assert output.output_type != "error"
            text = output.get("text") or output.get("data", {}).get("text/plain", "")
            assert not re.search(r"(?<!\S)(/(?!dev/)\w+/|[A-Z]:\\)", text), text


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isfunction(PUBLIC[name])])
def test_every_argument_of_a_public_function_is_described(name):
    function = PUBLIC[name]
    described = re.findall(r"^    \**(\w+): ", inspect.getdoc(function), re.MULTILINE)
    shared = re.findall(r"`(\w+)`", inspect.getmodule(function).__doc__)
    assert set(inspect.signature(function).parameters) <= {*described, *shared}


def check_call(text):
    """A call in prose must fit the function. One that spells out defaults is its signature."""
    call = ast.parse(text.replace("*, ", ""), mode="eval").body
    signature = inspect.signature(PUBLIC[ast.unparse(call.func).rpartition(".")[2]])
    given = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords if keyword.arg}
    placed = call.args
    signature.bind_partial(*placed, **given)
    defaults = {name: repr(each.default) for name, each in signature.parameters.items()}
    if len(given) > 1 and given.items() <= defaults.items() and "*, " not in text:
        assert list(signature.bind_partial(*placed, *given).arguments)[len(placed) :] == [*given]


def test_calls_and_signatures_in_the_manuals_prose_fit_the_code():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    text = "".join(page.read_text("utf-8") for page in pages if page.name != "CHANGELOG.md")
    calls = re.findall(rf"`((?:mg\.|mgrc_hw\.)?(?:{'|'.join(PUBLIC)})\([^`]*\))`", text)
    assert calls
    for call in calls:
        check_call(call)


@pytest.mark.parametrize("false", ['make_mask(nodes, kind="binary", seed=0)', "make_mask(size=3)"])
def test_a_false_signature_is_caught(false):
    with pytest.raises(TypeError):
        check_call(false)
