"""The chosen point of a sweep or a search, as the terminal and the report show it."""

from mgrc_hw.errors import quoted
from mgrc_hw.experiments.search.best import Best
from mgrc_hw.report.page import write_page
from mgrc_hw.report.run import scores, sections, title
from mgrc_hw.report.table import Table


def describe_best(best: Best) -> list[str | Table]:
    """Also writes the report of its run."""
    write_page(best.folder, title(best.run), sections(best.run))
    line = " ".join(f"--set {name}={value}" for name, value in best.settings.items())
    return [
        f"The best validation NRMSE is {best.validation_nrmse:.4g}. Only that point met the test "
        "part, where it scores:",
        scores(best.run),
        *best.run.notes,
        f"To run with it: --settings {quoted(best.settings_file)}",
        f"or: {line}",
        f"The trained run, for mgrc predict: {quoted(best.folder)}",
    ]
