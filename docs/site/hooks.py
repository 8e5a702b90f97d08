"""Turns the manual, which is plain Markdown and notebooks, into the pages of the site.

Warnings logged here fail the build, as those of MkDocs do.
"""

import html
import importlib
import json
import posixpath
import re
from pathlib import Path
from typing import Any

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import mgrc_hw
from mgrc_hw import api
from mgrc_hw.cli import application

DOCS = Path(__file__).resolve().parents[1]
LINK = re.compile(r"\[([^]\n]+)\]\((?!\w+:)([^)#\s]+)(#[^)\s]*)?\)")
# The sections of the API reference, each with the modules whose public names it takes.
SECTIONS = {
    "Commands": ("api",),
    "Results": ("results",),
    "Benches and recordings": ("acquisition", "bench", "masks", "storage.session"),
    "Estimators": ("models", "storage.model_file"),
    "Reading data": ("datafiles",),
    "Tasks and plug-ins": ("tasks", "learning"),
}
RETURNED = (
    "results.Prediction",
    "results.Answers",
    "storage.recording.Recording",
    "datafiles.signal.Signal",
    *(f"device.{name}" for name in ("Device", "DeviceInfo", "Settings", "Chunk")),
)
ERRORS = ("MgrcError", "BadInput", "StorageError", "InstrumentFault", "UnsafeDrive")
# Members that only the package itself calls.
PLUMBING = (
    *("view", "write", "failing", "trained", "make", "shortened", "probe_rows"),
    *("draw", "features", "case_features", "outputs", "size", "fit_targets"),
)
SEARCH_WEIGHTS = {"guide/concepts.md": 3, "reference/api.md": 0.05, "source/CHANGELOG.md": 0.2}
log = get_plugin_logger("manual")
sources: dict[str, Path] = {}
"""For each page that the site makes, the file in the repository that it stands for."""


def on_config(config: MkDocsConfig) -> None:
    """Each heading of the index is a section, and each link below it a page."""
    config.nav = [{"Contents": "README.md"}]
    sources.clear()
    for section in re.split(r"^## ", (DOCS / "README.md").read_text("utf-8"), flags=re.M)[1:]:
        pages = []
        for title, target, _ in LINK.findall(section):
            name = re.sub(r"\.ipynb$", ".md", target.replace("../", "source/"))
            if name != target:
                sources[name] = (DOCS / target).resolve()
            pages.append({title: name})
        config.nav.append({section.partition("\n")[0]: pages})
    for notebook in {*DOCS.glob("tutorials/*.ipynb")} - {*sources.values()}:
        log.warning(f"README.md does not list {notebook.name}.")


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name, path in sources.items():
        text = path.read_text("utf-8")
        if path.suffix == ".ipynb":
            text = notebook_page(json.loads(text), path.name)
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown: str, page: Page, files: Files, **_: Any) -> str:
    name = page.file.src_uri
    page.meta["search"] = {"boost": SEARCH_WEIGHTS.get(name, 1)}
    source = sources.get(name, DOCS / name)
    made = {path: other for other, path in sources.items() if other != name}

    def relinked(link: re.Match[str]) -> str:
        text, path = link[1], (source.parent / link[2]).resolve()
        if not path.exists():
            log.warning(f"{name} links to {link[2]}, which does not exist.")
        if path in made or path.is_relative_to(DOCS):
            target = made.get(path) or path.relative_to(DOCS).as_posix()
            return f"[{text}]({posixpath.relpath(target, posixpath.dirname(name))}{link[3] or ''})"
        place = path.relative_to(DOCS.parent).as_posix()  # The site holds no source code.
        return f"`{place}`" if place.endswith(text.strip("`/")) else f"{text} (`{place}`)"

    parts = re.split(r"(^```.*?^```)", markdown, flags=re.M | re.S)
    parts[::2] = [LINK.sub(relinked, prose) for prose in parts[::2]]
    generated = {"reference/api.md": api_reference, "reference/commands.md": command_reference}
    return "\n\n".join(["".join(parts), *generated.get(name, list)()])


def notebook_page(notebook: dict[str, Any], name: str) -> str:
    """The cells with their stored outputs. The tests execute them, and the site does not."""
    parts = []
    for cell in notebook["cells"]:
        text = "".join(cell["source"])
        parts.append(f"```python\n{text}\n```" if cell["cell_type"] == "code" else text)
        for output in cell.get("outputs", ()):
            data = output.get("data", {"text/plain": output.get("text", "")})
            if "image/png" in data:
                picture = "".join(data["image/png"]).strip()
                parts.append(f'<img alt="Figure" src="data:image/png;base64,{picture}">')
            else:
                parts.append(f"```text\n{''.join(data['text/plain']).rstrip()}\n```")
    title, _, rest = "\n\n".join(parts).partition("\n")
    return f"{title}\n\n[Download this notebook]({name}) to run it yourself.\n{rest}"


def api_reference() -> list[str]:
    """Every public name, and the types that those return."""
    sections: dict[str, list[str]] = {title: [] for title in [*SECTIONS, "Other"]}
    for name in mgrc_hw.__all__:
        module = getattr(mgrc_hw, name).__module__
        inside = module.removeprefix("mgrc_hw.")
        title = next((t for t, modules in SECTIONS.items() if inside.startswith(modules)), "Other")
        sections[title].append(f"{module}.{name}")
    sections["Types that are returned"] = [f"mgrc_hw.{path}" for path in RETURNED]
    sections["Exceptions"] = [f"mgrc_hw.errors.{name}" for name in ERRORS]
    parts = []
    for title, paths in sections.items():
        parts += [f"## {title}"] * bool(paths)
        if title == "Commands":
            parts.append(str(api.__doc__))
        for path in paths:
            module, _, name = path.rpartition(".")
            documented = getattr(importlib.import_module(module), name)
            if not documented.__doc__:
                log.warning(f"{path} has no docstring.")
            parts.append(f"::: {path}\n    options: {json.dumps(_options(documented))}")
    return parts


def _options(documented: Any) -> dict[str, Any]:
    """Which members of a class are shown. Those of a public base class stand there, once."""
    name = documented.__name__
    if name == "Reservoir":
        return {"members": ["defaults", "usual", "fit", "states"], "merge_init_into_class": False}
    bases = {base.__name__ for base in getattr(documented, "__bases__", ())}
    return {
        "inherited_members": bases.isdisjoint(mgrc_hw.__all__),
        "merge_init_into_class": name in mgrc_hw.__all__ and name not in ("Result", "Run"),
        "filters": ["!^_", f"!^({'|'.join(PLUMBING)})$"],
    }


def command_reference() -> list[str]:
    """What `mgrc COMMAND --help` says, for each command."""
    group: Any = typer.main.get_command(application())
    parts = []
    for name, command in sorted(group.commands.items()):
        context = typer.Context(command, info_name=name)
        usage = " ".join(["mgrc", name, *command.collect_usage_pieces(context)])
        rows = ["| Argument or option | Meaning |", "|---|---|"]
        for parameter in command.params:
            spelled, meaning = parameter.get_help_record(context)
            rows.append(f"| <code>{_as_text(spelled)}</code> | {_as_text(meaning)} |")
        parts += [f"## mgrc {name}", f"```sh\n{usage}\n```", command.help, "\n".join(rows)]
    return parts


def _as_text(text: str) -> str:
    return re.sub(r"[|*_[]", lambda mark: f"&#{ord(mark[0])};", html.escape(text, quote=False))
