"""The reports of `mgrc reproduce`: one module a paper, as `experiments.reproduce` describes."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mgrc_hw.report.output import Output
from mgrc_hw.report.page import Section
from mgrc_hw.report.table import Table

QUICK = "This is a quick run, with smaller sizes and fewer seeds. Do not quote it."


def report_papers(folder: Path, summary: Mapping[str, Any]) -> Output:
    """The terminal shows each paper's title and comparison."""
    caveat = [QUICK] if summary["quick"] else []
    sections: list[Section] = []
    headlines: list[str | Table] = []
    for name, result in summary["papers"].items():
        paper = importlib.import_module(f"{__name__}.{name}")
        comparison = paper.comparison(result)
        sections += [Section(paper.TITLE, [*caveat, comparison]), *paper.sections(result)]
        headlines += [paper.TITLE, comparison]
    output = Output(summary, [*headlines, *caveat, *summary["notes"]])
    return output.reported(folder, "Published results beside ours", sections)
