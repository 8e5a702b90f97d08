"""What the public functions return. A result can show, draw, save and load itself."""

import importlib
import json
import os
import shutil
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mgrc_hw import __version__
from mgrc_hw.errors import BadInput, MgrcError, option, unknown
from mgrc_hw.reports.page import View, as_html, as_text
from mgrc_hw.storage import results
from mgrc_hw.storage.misnamed import lacking, not_kept
from mgrc_hw.storage.outputs import REPORT, RESULT, output_folder, to_json, write_json, write_text
from mgrc_hw.storage.results import Findings, Record, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from mgrc_hw.learning.live import Answer
    from mgrc_hw.learning.trained import Trained
    from mgrc_hw.storage.recording import Recording
    from mgrc_hw.tasks.problem import Layout

_VIEWS = {
    "run": "reports.run",
    "repeat": "reports.repeats",
    "sweep": "reports.search",
    "tune": "reports.search",
    "characterize": "reports.characterize",
    "calibrate": "reports.calibration",
    "shake": "reports.shake",
    "chaos": "reports.chaos",
    "reproduce": "papers",
}


class Result(Mapping[str, Any]):
    """What a command returns: a mapping of what `--json` prints. Each key is also an attribute.

    It prints as the command's table, and in Jupyter it shows as the report. `provenance` holds the
    date, the call, the package's version, the data's digests, the calibration and the seeds.
    """

    def __init__(self, summary: Mapping[str, Any], details: Mapping[str, Any]) -> None:
        self.details: Record = plain(details)
        """The arrays that the figures are drawn from."""
        self.folder: Path | None = None
        """Where it is saved, if it is."""
        self.failure: MgrcError | None = None
        """What the command line exits with, such as a step of a check that failed."""
        self._summary, self._found = summary, Findings("", {})
        self._settle(summary)

    def __getitem__(self, key: str) -> Any:
        return self._json[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._json)

    def __len__(self) -> int:
        return len(self._json)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_json", Record()), name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._json]

    def __repr__(self) -> str:
        return as_text(self.view().shown)

    def _repr_html_(self) -> str:
        return as_html(self.view(), whole_page=False)

    def view(self) -> View:
        """The lines and sections of its report. No figure is drawn yet."""
        name = _VIEWS.get(self.get("command", "")) if self.details else None
        module = importlib.import_module(f"mgrc_hw.{name or 'reports.brief'}")
        view: View = module.view(self._json, self.details)
        return view

    def figures(self) -> dict[str, "Figure"]:
        """Each figure of its report, drawn anew as a Matplotlib figure."""
        return {name: plot.draw()[0] for name, plot in self.view().plots().items()}

    def to_frame(self) -> "DataFrame":
        """Its points, trials, records, summary or runs, or else the first table that it shows."""
        import pandas as pd

        for key in ("points", "trials", "records", "summary", "runs"):
            if key in self:
                return pd.DataFrame(self[key])
        for item in self.view().shown:
            if not isinstance(item, str):
                return pd.DataFrame(item.rows, columns=item.header)
        return pd.json_normalize(dict(self))

    def save(self, folder: str | os.PathLike[str], report: bool = True) -> Self:
        """Write all of it to a new folder, as the command would have. `load_result` reads it."""
        with output_folder(Path(folder), "") as place:
            assert place
            if self.folder is None:
                return self.write(place, report)
            if place.resolve().is_relative_to(self.folder):
                raise BadInput(f"{folder} is inside the result's own folder. Choose another.")
            skipped = shutil.ignore_patterns(RESULT, "*.part")
            top = str(self.folder)
            shutil.copytree(
                top,
                place,
                ignore=lambda at, names: skipped(at, names) if at == top else (),
                dirs_exist_ok=True,
            )
            summary, self.folder = results.moved(self._json, top, place.resolve()), place.resolve()
            self._close(summary, report and not (place / REPORT).exists())
            return self

    def write(self, folder: Path, report: bool) -> Self:
        """Add its files to the folder in which its command has been recording."""
        self.folder = folder.resolve()
        for file in self._found.files:
            file.path = self.folder / file.name
            if isinstance(file.content, Findings):
                result_of(file.content, self.provenance).write(file.path, report)
            else:
                file.content(file.path)
        results.write_details(self.folder, self.details)
        self._close({**self._summary, "folder": self.folder}, report)
        return self

    def failing(self, require: Callable[[], object]) -> Self:
        try:
            require()
        except MgrcError as failure:
            self.failure = failure
        return self

    @property
    def best_run(self) -> "Run":
        """Of a sweep or a search: the run at the best settings."""
        if self.folder:
            return load_run(self.folder / "best")
        for file in self._found.files:
            if isinstance(file.content, Findings):
                return result_of(file.content, self.provenance)
        raise BadInput("Only a sweep of a task, or a search, has a best run.")

    def _settle(self, summary: Mapping[str, Any]) -> None:
        self._json: Record = plain(json.loads(to_json(plain(summary))))

    def _close(self, summary: Mapping[str, Any], report: bool) -> None:
        """The summary is written last, and so marks the work as finished."""
        assert self.folder
        self._settle(summary)
        if report and (view := self.view()).sections:
            write_text(self.folder / REPORT, as_html(view))
            self._json["report"] = str(self.folder / REPORT)
        write_json(self.folder / RESULT, self._json)


class Run(Result):
    """A `Result` that holds a trained and tested reservoir.

    `metrics` has its scores, and `baselines` those of each baseline. If the run compared several
    models, these attributes are those of the first.
    """

    @property
    def targets(self) -> np.ndarray:
        """The test part's targets: (rows, outputs), or (rows,) if they were given so."""
        return _shaped(self._stored("targets"), self.details.layout)

    @property
    def predictions(self) -> np.ndarray:
        """The readout's outputs for the test part, shaped like `targets`."""
        return _shaped(self._stored("models")[self.model_name].predictions, self.details.layout)

    @property
    def decisions(self) -> np.ndarray:
        """For a task with classes, the class that each prediction stands for."""
        return _decided(self._stored("models")[self.model_name].decided, self.details.layout)

    @property
    def recording(self) -> "Recording":
        """The bench's states, with the drive and the settings that gave them."""
        from mgrc_hw.storage.session import open_session

        if self.folder is None and self._found.recording:
            return self._found.recording
        if not self.session:
            raise BadInput("This run drove no bench, so it has no session.")
        return open_session(self.session)

    def predict(self, inputs: Any, **options: Any) -> Any:
        """Answer new input.

        Args:
            inputs: (steps,) or (steps, channels), or a list of such series or cases.
            **options: Those of `mgrc_hw.predict`.

        Returns:
            A row for each step, with NaN in the washout, and a list of those for a list of series.
                For a task with classes, the labels.
        """
        from mgrc_hw.api import predict
        from mgrc_hw.tasks.series import sequences

        options = self._as_trained(options)
        layout = self.trained(options["model"]).layout
        if layout.rest is None and (parts := sequences(inputs))[0] is not inputs:
            return [self.predict(part, **options) for part in parts]
        keyword = "data" if hasattr(inputs, "columns") and layout.rest is not None else "inputs"
        result = predict(self, **options | {keyword: inputs})
        return result.decisions if layout.classes else result.predictions

    def stream(self, inputs: Iterable[Any], **options: Any) -> "Answers":
        """Yield the rows of `predict` one by one, each as soon as its input has come.

        Args:
            inputs: Yields the inputs, as the `source` of `mgrc_hw.stream` does.
            **options: Those of `mgrc_hw.stream`.
        """
        from mgrc_hw.api import stream

        return stream(self, inputs, **self._as_trained(options))

    def trained(self, model: str | None = None) -> "Trained":
        from mgrc_hw.learning.trained import load_trained

        if self.folder:
            return load_trained(self.folder, model)
        models = self._found.trained
        if model is None and len(models) > 1:
            raise BadInput(f"This run compares {', '.join(models)}. Choose with {option('model')}.")
        if model and model not in models:
            raise unknown("model in this run:", model, models)
        return models[model or self.model_name]

    def _as_trained(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The first model, and for the bench the device that the caller keeps open."""
        model = options.get("model") or self.model_name
        return {
            "bench": self._found.device if model == "bench" else None,
            **options,
            "model": model,
        }

    def _stored(self, key: str) -> Any:
        if key not in self.details:
            raise BadInput(f"Runs of mgrc_hw {self.package_version} did not keep their test part.")
        return self.details[key]


class Prediction(Result):
    """A trained run's answers. `result["predictions"]` is the path of their table, once saved."""

    @property
    def predictions(self) -> np.ndarray:
        """The readout's outputs, a row for each step or case. The washout's rows are NaN."""
        return _shaped(self.details.predictions, self.details.layout)

    @property
    def decisions(self) -> np.ndarray:
        """For a task with classes, the class that each prediction stands for."""
        return _decided(self.details.get("decided"), self.details.layout)


class Answers(Iterator[Any]):
    """A live stream's answers. Closing it, or dropping it, parks the bench and lets go of it."""

    def __init__(self, folder_then_answers: Generator[Any, None, None], layout: "Layout") -> None:
        self.folder: Path | None = next(folder_then_answers)
        """Where the session is being recorded, if it is."""
        self.layout, self._answers = plain(layout), folder_then_answers
        # At exit too, while the session's thread still runs.
        self.close = weakref.finalize(self, folder_then_answers.close)

    def in_full(self) -> Iterator["Answer"]:
        """The same answers, each with its `label`, all its `outputs` and the class `decided`."""
        yield from self._answers

    def __next__(self) -> Any:
        answer = next(self._answers)
        if answer.decided is None:
            return _shaped(answer.outputs[None], self.layout)[0]
        return _decided(np.array([answer.decided]), self.layout)[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def result_of(found: Findings, provenance: Mapping[str, Any]) -> Any:
    head = {"version": results.VERSION, "package_version": __version__, "command": found.command}
    summary = {**head, **found.summary, "provenance": provenance, "folder": None, "report": None}
    result = _kind(summary)(summary, found.details)
    result._found = found
    return result


def load_result(folder: str | os.PathLike[str]) -> Result:
    """Open the result of any command.

    Args:
        folder: What the command, or `Result.save`, left. It may have been moved since.
    """
    summary = results.read_summary(Path(folder))
    result = _kind(summary)(summary, results.read_details(Path(folder)))
    result.folder = Path(folder).resolve()
    return result


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open a saved run, ready to predict.

    Args:
        folder: That of a run, or of a sweep or a search, whose best run is then opened.
    """
    folder = Path(folder)
    if (folder / "best").is_dir():
        folder /= "best"
    if (folder / "model.npz").exists() and not (folder / RESULT).exists():
        result: Result = Run(results.summary_of_best(folder), {})
        result.folder = folder.resolve()
    elif not isinstance(result := load_result(folder), Run):
        raise BadInput(f"{lacking(folder, 'trained model')} Or open it with load_result.")
    return result  # type: ignore[return-value]


def trained_in(run: object, model: str | None) -> tuple["Trained", Path | None]:
    """The model of a run, of a search's best run or of the folder of either, and that folder."""
    from mgrc_hw.learning.trained import load_trained

    if isinstance(run, str | os.PathLike):
        return load_trained(Path(run), model), Path(run).resolve()
    if isinstance(run, Result) and not isinstance(run, Run) and run.get("best"):
        run = run.best_run
    if not isinstance(run, Run):
        raise _without(run, "trained model")
    return run.trained(model), run.folder


def recorded_in(source: Any) -> Any:
    """A result's session. Anything else stands for itself."""
    if isinstance(source, Run) or not isinstance(source, Result):
        return getattr(source, "recording", source)
    if not source.folder:
        raise _without(source, "session")
    return source.folder


def _without(given: object, wanted: str) -> BadInput:
    if isinstance(given, Result):
        return not_kept("This", given.get("command", "an early release"), wanted)
    return BadInput(f"Give a run or its folder, not a {type(given).__name__}.")


def _kind(summary: Mapping[str, Any]) -> type[Result]:
    return Run if "readout" in summary else Prediction if "predictions" in summary else Result


def _shaped(values: np.ndarray, layout: Record) -> np.ndarray:
    return values[:, 0] if layout.flat_dtype and not layout.classes else values


def _decided(decided: Any, layout: Record) -> np.ndarray:
    if not layout.classes:
        raise BadInput(f"{layout.task} has no classes to decide between.")
    names = np.array(layout.classes.names)
    if (kind := np.dtype(layout.flat_dtype or "O")).kind in "biuf":
        names = names == "True" if kind.kind == "b" else names.astype(kind)
    return np.where(decided < 0, "", names[decided]) if (decided < 0).any() else names[decided]
