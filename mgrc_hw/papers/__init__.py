"""One module a paper, named after its first author.

Each exports `reproduce(*, quick: bool, seed: int) -> dict`, a JSON-ready result; `TITLE`;
`comparison(result) -> Table`, with the paper's figures beside ours; and `sections(result)`.
"""

import importlib

from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.reports.page import Section, Table, View
from mgrc_hw.storage.results import Findings, Record

PAPERS = ("bao", "li", "lu", "tang", "wang")
QUICK = "This is a quick run, with smaller sizes and fewer seeds. Do not quote it."


def reproduce(paper: str | None, quick: bool, seed: int) -> Findings:
    """The results of one paper or of all, with notes on any that had to be left out."""
    if paper is not None and paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    results, left_out = {}, []
    for name in [paper] if paper else PAPERS:
        try:
            module = importlib.import_module(f"{__name__}.{name}")
        except BadInput as missing_extra:
            if paper:
                raise
            left_out.append(f"{name} is left out. {missing_extra}")
        else:
            results[name] = module.reproduce(quick=quick, seed=seed)
    summary = {"quick": quick, "seed": seed, "papers": results, "notes": left_out}
    return Findings("reproduce", summary, {"papers": list(results)})


def view(result: Record, details: Record) -> View:
    """The terminal shows each paper's title and comparison."""
    caveat = [QUICK] if result.quick else []
    sections: list[Section] = []
    headlines: list[str | Table] = []
    for name, found in result.papers.items():
        paper = importlib.import_module(f"{__name__}.{name}")
        comparison = paper.comparison(found)
        sections += [Section(paper.TITLE, [*caveat, comparison]), *paper.sections(found)]
        headlines += [paper.TITLE, comparison]
    return View("Published results beside ours", [*headlines, *caveat, *result.notes], sections)
