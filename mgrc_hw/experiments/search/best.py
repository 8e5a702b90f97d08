"""The chosen point, which alone meets the test part."""

from dataclasses import dataclass
from pathlib import Path

from mgrc_hw.experiments.run.result import Run
from mgrc_hw.experiments.search.axes import Point
from mgrc_hw.experiments.search.subject import Outcome, Subject
from mgrc_hw.storage.journal import Journal
from mgrc_hw.storage.outputs import output_folder
from mgrc_hw.storage.settings_file import write_settings


@dataclass(frozen=True, eq=False)
class Best:
    settings: Point
    validation_nrmse: float | None
    run: Run
    folder: Path
    """Holds the run, as `mgrc run` would leave it."""
    settings_file: Path

    def summary(self) -> dict[str, object]:
        run = self.run.summary()
        return {
            "settings": self.settings,
            "validation_nrmse": self.validation_nrmse,
            **{key: run[key] for key in ("metrics", "baselines", "notes", "session")},
            "run": self.folder,
            "settings_file": self.settings_file,
        }


def conclude(subject: Subject, chosen: Outcome, journal: Journal) -> Best:
    """Write the settings, then train and test with them."""
    assert subject.run
    settings = {k: v if isinstance(v, str) or v % 1 else int(v) for k, v in chosen.settings.items()}
    origin = f"Chosen on {subject.name}, at a validation NRMSE of {chosen.validation_nrmse:.4g}."
    path = write_settings(journal.fresh("settings.toml"), settings, origin)
    with output_folder(journal.fresh("best"), "best") as folder:
        run = subject.run(chosen.settings, folder)
    return Best(settings, chosen.validation_nrmse, run, folder.resolve(), path)
