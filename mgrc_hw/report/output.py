"""What a command hands over: a summary for programs, lines for a reader, and their files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mgrc_hw import __version__
from mgrc_hw.report.page import Section, write_page
from mgrc_hw.report.table import Table
from mgrc_hw.storage.outputs import RESULT, write_json

RESULT_VERSION = 1


@dataclass(frozen=True)
class Output:
    summary: Mapping[str, object]
    shown: Sequence[str | Table]

    @property
    def result(self) -> dict[str, object]:
        """What `--json` prints, and result.json holds."""
        return {"version": RESULT_VERSION, "package_version": __version__, **self.summary}

    def saved(self, folder: Path) -> "Output":
        write_json(folder / RESULT, self.result)
        return self

    def reported(self, folder: Path, title: str, sections: Sequence[Section]) -> "Output":
        """Write the report, and save an output that also says where that is."""
        path = write_page(folder, title, sections)
        output = Output({**self.summary, "report": path}, [*self.shown, f"Report: {path}"])
        return output.saved(folder)
