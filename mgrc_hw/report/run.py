"""The report of `mgrc run`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mgrc_hw.experiments.run.comparison import summary
from mgrc_hw.experiments.run.result import Run
from mgrc_hw.experiments.training.baselines import TAPS, baseline_metrics
from mgrc_hw.models.process_network import ProcessNetwork
from mgrc_hw.report import run_figures
from mgrc_hw.report.output import Output
from mgrc_hw.report.page import Section
from mgrc_hw.report.scores import score_table
from mgrc_hw.report.table import Table


def title(*runs: Run) -> str:
    first = runs[0]
    joint = ":" if len(runs) > 1 else " with" if first.network else " on"
    return f"{first.problem.task}{joint} {', '.join(map(_subject, runs))}"


def scores(*runs: Run) -> Table:
    rows = {}
    for run in runs:
        free = run.free_run
        closed = {"free_nrmse": free.nrmse, "valid_steps": free.valid_steps} if free else {}
        rows[run.label] = run.evaluation.metrics | closed
    return score_table(rows, baseline_metrics(runs[0].problem, runs[0].linear))


def _notes(*runs: Run) -> list[str]:
    return list(dict.fromkeys(note for run in runs for note in run.notes))


def report_run(folder: Path, runs: Sequence[Run]) -> Output:
    """The runs share one problem."""
    output = Output(summary(runs), [title(*runs), scores(*runs), *_notes(*runs)])
    return output.reported(folder, title(*runs), sections(*runs))


def sections(*runs: Run) -> list[Section]:
    problem = runs[0].problem
    unit = "steps" if problem.cases is None else "cases"
    method = (
        f"Scored on {len(problem.test):,} test {unit}, after training on {len(problem.train):,}. "
        "NRMSE is the RMS error over the target's standard deviation. The linear baseline is the "
        f"same readout on up to {TAPS} raw input samples, with no reservoir."
    )
    together = [run_figures.error_rates(runs)] if problem.conditions else []
    together += [run_figures.free_runs(runs)] if problem.free_steps else []
    found = [Section("Result", [scores(*runs), *_notes(*runs), method, *together])]
    for run in runs:
        found += _sections(run, f": {_subject(run)}" if len(runs) > 1 else "")
    return found


def _subject(run: Run) -> str:
    return run.name if run.network else run.setup.bench if run.setup else "measured states"


def _sections(run: Run, suffix: str) -> Iterator[Section]:
    if run.shown_states is not None:
        yield Section(f"Input and state map{suffix}", [run_figures.input_and_states(run)])
    decisions = [run_figures.confusion_matrix(run)] if run.problem.classes else []
    yield Section(f"Output against target{suffix}", [run_figures.outputs(run), *decisions])
    yield Section(f"Settings{suffix}", _settings(run))


def _settings(run: Run) -> list[Table]:
    readout = run.evaluation.readout
    facts: dict[str, object] = {
        "seed": str(run.seed),
        "washout (steps)": run.problem.washout,
        "ridge penalty": readout.alpha_,
        "validation NRMSE": run.validation_nrmse,
    }
    tables = [Table(["Setting", ""], list(run.settings.items()))] if run.network else []
    if isinstance(network := run.network, ProcessNetwork):
        facts |= {
            "centres": len(network.centres_),
            "polynomial share": network.mix_,
            "polynomial degree": network.degree_,
            "Gaussian width": network.width_,
        }
    if run.setup and run.recording:
        header = run.recording.header
        details = header.settings.details.items()
        rows = [(name, s.requested, s.achieved, s.source) for name, s in details]
        tables.append(Table(["Setting", "Requested", "Achieved", "Known how"], rows))
        facts = {
            "device": header.info.identity,
            **run.setup.encoding.choices,
            "slot (s)": header.settings.drive.slot_s,
            "clipped readings": run.recording.clipped,
            "latched steps": run.recording.latched,
            **facts,
        }
    return [*tables, Table(["Run", ""], list(facts.items()))]
