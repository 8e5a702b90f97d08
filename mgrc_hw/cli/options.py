"""How each keyword of the public functions is given on the command line."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Flag:
    help: str
    metavar: str | None = None
    kind: type = str
    """A bool is a switch, and a dict takes KEY=VALUE."""
    repeatable: bool = False


def _count(help: str) -> Flag:
    return Flag(help, "N", int)


def _switch(help: str) -> Flag:
    return Flag(help, kind=bool)


def _columns(help: str) -> Flag:
    return Flag(f"{help} Repeatable.", "COL", repeatable=True)


FLAGS = {
    "task": Flag(
        "waveforms3, waveforms9, their -hard variants, narma10, narma, parity, channel, "
        "logistic-kent, lorenz, mackey-glass, henon, dynacards or a plug-in's; with --data, "
        "forecast, regress, classify or digits.",
        "TASK",
    ),
    "bench": Flag(
        "sim, sim-12bit, sim-shaker, a bench file, or a session to replay. By default $MGRC_BENCH, "
        "else sim.",
        "NAME_OR_FILE",
    ),
    "model": Flag("bench, or a software model of mgrc run.", "NAME"),
    "set": Flag(
        "A setting of the bench or the model, nodes or mask. Repeatable.", "KEY=VALUE", dict
    ),
    "settings": Flag("Settings that mgrc tune wrote; --set wins.", "FILE", Path),
    "seed": _count("Seeds the data, the mask and the weights [0]."),
    "data_seed": _count("Seeds the data apart from the mask."),
    "mask_seed": _count("Seeds the mask and the weights apart from the data."),
    "out": Flag("A new folder. By default a dated one in ./runs.", "DIR", Path),
    "no_report": _switch("Draw no figures, and write no report.html."),
    "json": _switch("Print the result as one JSON object."),
    "read": Flag("Settles how an ambiguous file reads. Repeatable.", "KEY=VALUE", dict),
    "jobs": _count("The most cores to use. By default, all."),
    "scheduler": Flag("Use this Dask cluster, as tcp://HOST:PORT.", "ADDRESS"),
    # What defines a task's problem. A column is a name, or a number from 1.
    "data": Flag("Your own file. Repeat it for separate sequences.", "FILE", Path, True),
    "column": _columns("The series or channel to use."),
    "input": _columns("regress: an input."),
    "target": _columns("regress: a target."),
    "states": _columns("States measured elsewhere, in place of a bench; * matches any text."),
    "label": Flag("classify: the labels.", "COL"),
    "case": Flag("classify: which case a row belongs to.", "COL"),
    "gaps": Flag(
        "forecast: what to do about missing samples. By default hold, if the file has time stamps.",
        "hold|refuse",
    ),
    "free_run": _count("Forecasts: also run N steps with each one fed back."),
    "test_data": Flag(
        "The test part. By default the last 20%, or for classify X_TEST beside X_TRAIN.",
        "FILE",
        Path,
    ),
    "train": Flag("How many rows to train on, or of your own series, which.", "N|START:STOP"),
    "test": Flag("How many rows to test on, or of your own data, which.", "N|START:STOP|GROUP=A,B"),
    "group": Flag("classify: what a case belongs to, for --folds and --test.", "COL"),
    "pattern": Flag(
        "Where recordings' names hold the label and any groups.", "{label}_{speaker}_*"
    ),
    "rest": _count("classify: idle steps before each case [6]."),
    "order": _count("narma: its order [10]. parity: its bits [3]."),
    "delay": _count("parity: the age of the newest bit [1]."),
    "lyapunov": Flag("forecast: the series' largest exponent, a step.", "RATE", float),
    "horizon": _count("Forecasts: steps ahead [1]."),
    "embed": Flag("Give delayed inputs too, by the C-C method or as stated.", "cc|DIMENSION,LAG"),
    "washout": _count("forecast, regress: steps to drop at first [100]."),
    "snr_db": Flag("channel: signal-to-noise ratio [24].", "DB", float),
    "decision": Flag("waveforms: how often to decide [waveform].", "waveform|sample"),
    "option": Flag("An option of a plug-in's task. Repeatable.", "KEY=VALUE", dict),
    # Those of one command.
    "run.model": Flag(
        "bench, linear, nvar, esn, cesn, s-esn, shesn, process-network, rbf-pnn, pnn or a "
        "plug-in's. Repeat it to compare them.",
        "NAME",
        repeatable=True,
    ),
    "run.bench": Flag(
        "sim, sim-12bit, sim-shaker, a bench file, or a session to replay. By default $MGRC_BENCH, "
        "else sim. Repeat it to compare them.",
        "NAME_OR_FILE",
        repeatable=True,
    ),
    "run.controls": _switch("Also score the open loop and a linear node."),
    "run.seeds": Flag("Repeat the run with each of these seeds.", "0-9|A,B,C"),
    "run.folds": Flag("Test on each of so many blocks, or on each member of a group.", "N|GROUP"),
    "run.keep_states": _switch("Keep the session of each simulated repeat too."),
    "run.dry_run": _switch("Only give the rig time, the disk space and the peak drive."),
    "runs.folder": Flag("Where to look. By default ./runs.", "[FOLDER]", Path),
    "runs.task": Flag("Only this task; * matches any text.", "NAME"),
    "runs.bench": Flag("Only this bench.", "NAME"),
    "runs.model": Flag("Only this model.", "NAME"),
    "runs.since": Flag("Only from this date on.", "YYYY-MM-DD"),
    "report.run": Flag("The folder that a command left.", "RUN", Path),
    "report.figures": Flag("The figures' format [pdf].", "pdf|svg|png"),
    "report.width": Flag(
        "A column of 85 mm, two of 175, or as stated [single].", "single|double|MM"
    ),
    "report.out": Flag("A new folder. By default, manuscript inside RUN.", "DIR", Path),
    "run.live": _switch("Show the states and the running score in a window."),
    "predict.run": Flag("The folder that mgrc run left.", "RUN", Path),
    "predict.data": Flag(
        "The new input, or - to answer each line of the standard input.", "FILE", Path
    ),
    "predict.model": Flag("Which one, if the run compared several.", "NAME"),
    "predict.bench": Flag("By default $MGRC_BENCH, else the trained one.", "NAME_OR_FILE"),
    "refresh.run": Flag("The folder that mgrc run left.", "RUN", Path),
    "refresh.model": Flag("Which one, if the run compared several.", "NAME"),
    "refresh.bench": Flag("By default $MGRC_BENCH, else the trained one.", "NAME_OR_FILE"),
    "deploy.run": Flag("The folder that mgrc run left.", "RUN", Path),
    "deploy.model": Flag("Which one, if the run compared several.", "NAME"),
    "deploy.source": Flag(
        "Where the samples come from. By default pin, unless the run has separate cases or more "
        "than three inputs.",
        "pin|serial",
    ),
    "deploy.rate": Flag(
        "Samples a second on a pin. By default the training data's rate, else one a step.",
        "HZ",
        float,
    ),
    "deploy.pin_range": Flag(
        "The inputs that 0 V and 3.3 V stand for. By default the trained range, or volts as they "
        "are. Repeat it for each pin.",
        "LOW:HIGH",
        repeatable=True,
    ),
    "deploy.pwm_range": Flag(
        "The answers at 0% and 100% duty. By default the targets' range, and a tenth more each "
        "way.",
        "LOW:HIGH",
    ),
    "deploy.pwm_output": Flag("Which output the PWM pin gives [1].", "COL"),
    "deploy.window": _count("Answer with the mean over the last N samples."),
    "deploy.out": Flag("A new .uf2 file. By default, deployed.uf2 inside RUN.", "FILE", Path),
    "sweep.task": Flag("As for mgrc run. Without one, only the dynamics.", "[TASK]"),
    "sweep.over": Flag(
        "A setting to vary, once or twice: eta, eta=0.5:2.5:9, gamma=0.01:1:7:log or "
        "nodes=50,100,200. By default eta and gamma.",
        "NAME[=VALUES]",
        repeatable=True,
    ),
    "sweep.dynamics": _switch("Add Lyapunov exponents and a bifurcation diagram."),
    "tune.over": Flag(
        "Another range, or a further setting to search: p=1:8, gamma=0.01:1:log or "
        "mask=binary,uniform. Repeatable. --set takes a setting out of the search.",
        "NAME[=VALUES]",
        repeatable=True,
    ),
    "tune.trials": _count("Points to try."),
    "tune.confirm": _count("The twin's best points to try on the bench."),
    "tune.direct": _switch("Run every trial on the bench, and not on its twin."),
    "characterize.data": Flag("Measured input and states, in place of a bench.", "FILE", Path),
    "characterize.input": Flag("The file's input.", "COL"),
    "characterize.max_delay": _count("Longest memory [100]."),
    "characterize.max_degree": _count("Highest degree."),
    "characterize.steps": _count("On a bench: steps [10000]."),
    "calibrate.set": Flag(
        "A setting to measure at; with --watch, a target. Repeatable.", "KEY=VALUE", dict
    ),
    "calibrate.data": Flag("A record of time, drive and node voltage.", "FILE", Path),
    "calibrate.input": Flag("The file's drive.", "COL"),
    "calibrate.column": Flag("The file's node voltage.", "COL"),
    "calibrate.watch": _switch("Show eta and gamma live, while you turn them."),
    "calibrate.tolerance": Flag("--watch: on target within [0.005].", "SHARE", float),
    "calibrate.readings": _count("--watch: stop after this many."),
    "calibrate.history": _switch("List the rig's calibrations."),
    "shake.frequency": Flag("In hertz. A range makes a map.", "HZ|LOW:HIGH:N"),
    "shake.amplitude": Flag("In peak volts. A range makes a map.", "V|LOW:HIGH:N"),
    "shake.map": _switch("Map the regimes, by default over all that the limits allow."),
    "shake.duration": Flag("Of a record [200 cycles], or a hold [300].", "SECONDS", float),
    "shake.settle": Flag("Cycles before each record.", "CYCLES", int),
    "shake.watch": _switch("Print a running verdict."),
    "shake.hold": Flag("Steer the drive to find and keep chaos.", "chaos"),
    "chaos.data": Flag("Vibration records.", "FILE...", Path, True),
    "chaos.column": _columns("A channel to judge. By default all, and the least regular counts."),
    "chaos.method": Flag("cnn needs the cnn extra [classical].", "classical|cnn"),
    "chaos.weights": Flag("A network from mgrc train-cnn.", "FILE", Path),
    "chaos.out": Flag("A new folder for a report with figures.", "DIR", Path),
    "train-cnn.data": Flag(
        "Your records, in folders named chaotic, periodic, quasiperiodic or noise. Without it, "
        "the shipped weights are made again from simulation.",
        "[FOLDER]",
        Path,
    ),
    "train-cnn.images": _count("Simulated images [24000; 2000 with FOLDER]."),
    "train-cnn.epochs": _count("Passes over the images."),
    "inspect.data": Flag("A data file, a session or a run's folder.", "FILE", Path),
    "export.session": Flag("A session, or a run's folder.", "SESSION", Path),
    "export.out": Flag("A new .npz, .mat, .csv or .nc file.", "OUT", Path),
    "firmware.out": Flag("A new file. By default, mgrc-pico.uf2.", "FILE.uf2", Path),
    "reproduce.paper": Flag("bao, tang, lu, wang or li. By default, all.", "[PAPER]"),
    "reproduce.quick": _switch("Smaller sizes and fewer seeds."),
}
_NAMES = list(FLAGS)
DATA_FLAGS = ["read", *_NAMES[_NAMES.index("data") : _NAMES.index("free_run")]]
TASK_FLAGS = ["read", *_NAMES[_NAMES.index("data") : _NAMES.index("option") + 1]]
