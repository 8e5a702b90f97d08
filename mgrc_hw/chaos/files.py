"""Judge the vibration records in data files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.analysis.chaos.classical import judge_classically
from mgrc_hw.analysis.chaos.screening import MOST_CLIPPED, clipped_share
from mgrc_hw.analysis.chaos.verdict import Verdict, WindowJudge, judge_record
from mgrc_hw.datafiles import Signal, read_signal
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.progress import progress

METHODS = ("classical", "cnn")
DRAWN_FILES = 40
_MOST_CHANNELS = 32


@dataclass(frozen=True)
class JudgedFile:
    path: Path
    verdicts: dict[str, Verdict]
    """One for each channel that was judged."""
    channel: str
    """The channel that speaks for the file."""
    sample_interval_s: float | None
    notes: list[str]
    samples: Floats | None
    """That channel's, kept for the first `DRAWN_FILES` files only."""

    @property
    def verdict(self) -> Verdict:
        return self.verdicts[self.channel]

    def summary(self) -> dict[str, Any]:
        def described(channel: str) -> dict[str, Any]:
            verdict, interval_s = self.verdicts[channel], self.sample_interval_s
            return {
                "verdict": verdict.verdict,
                "channel": channel,
                "reason": verdict.reason,
                "transient": verdict.transient,
                "steady_from_sample": verdict.steady_from_sample,
                "steady_from_s": interval_s and interval_s * verdict.steady_from_sample,
                "evidence": verdict.evidence,
            }

        return {
            "file": self.path,
            **described(self.channel),
            "channels": [described(channel) for channel in self.verdicts if channel],
            "notes": self.notes,
        }


def chosen_method(method: str | None, weights: Path | None) -> str:
    """The method that the options ask for. Weights imply the network."""
    if method is not None and method not in METHODS:
        raise unknown("method", method, METHODS)
    if weights and method == "classical":
        raise BadInput(
            f"Weights belong to {option('method', 'cnn')}. "
            f"Leave out {option('weights')} or {option('method')}."
        )
    return method or ("cnn" if weights else "classical")


def window_judge(method: str | None = None, weights: Path | None = None) -> WindowJudge:
    if chosen_method(method, weights) == "classical":
        return judge_classically
    from mgrc_hw.chaos.network import SHIPPED_WEIGHTS, cnn_judge, load_network

    return cnn_judge(load_network(weights or SHIPPED_WEIGHTS))


def judge_files(
    files: Sequence[Path | Signal],
    columns: Sequence[str],
    reading: Mapping[str, str],
    judge: WindowJudge,
) -> list[JudgedFile]:
    """Judge the named columns of each file, or else all of its channels.

    A file that cannot be read keeps its place, with the verdict `unreadable` and the reason.
    """
    judged: list[JudgedFile] = []
    with progress("Judging", len(files)) as advance:
        for file in files:
            path = Path(file.name) if isinstance(file, Signal) else file
            try:
                signal = file if isinstance(file, Signal) else read_signal(file, **reading)
                channels, interval_s = _channels(signal, columns), signal.sample_interval_s
            except BadInput as error:
                refusal = Verdict("unreadable", str(error))
                judged.append(JudgedFile(path, {"": refusal}, "", None, [], None))
            else:
                found = {name: judge_record(x, interval_s, judge) for name, x in channels.items()}
                name = max(channels, key=lambda name: _weight(found[name], channels[name]))
                kept = channels[name].copy() if len(judged) < DRAWN_FILES else None
                judged.append(JudgedFile(path, found, name, interval_s, signal.notes, kept))
            advance(1)
    return judged


def require_readable(files: Sequence[JudgedFile]) -> None:
    """Refuse the unreadable files among these, once the others' verdicts have been shown."""
    if reasons := [f.verdict.reason for f in files if f.verdict.verdict == "unreadable"]:
        raise BadInput("\n".join(reasons))


def _channels(signal: Signal, columns: Sequence[str]) -> dict[str, Floats]:
    used = np.compress(~np.isnan(signal.values).all(axis=0), signal.numbers).tolist()
    if not columns and len(used) > _MOST_CHANNELS:
        raise BadInput(
            f"{signal.name} has {len(used):,} channels. Choose some with {option('column')}."
        )
    chosen: Sequence[str | int] = columns or used or signal.numbers
    channels: dict[str, Floats] = {}
    for column, samples in zip(chosen, signal.select(chosen).T, strict=True):
        index = signal.index(column)
        name = signal.channels[index]
        twin = signal.channels.count(name) > 1
        channels[f"{name} (column {signal.numbers[index]})" if twin else name] = samples
    return channels


def _weight(verdict: Verdict, samples: Floats) -> tuple[int, int, float]:
    """How much a channel says about the rig.

    Files often hold the drive beside the response. The drive is periodic whatever the rig does,
    so it must not speak for a response that is irregular, dying away or clipped.
    """
    ranking = ("undecided", "noise", "periodic", "quasiperiodic", "spoilt", "chaotic")
    spoilt = verdict.verdict == "undecided" and (
        verdict.transient or bool(verdict.evidence) or clipped_share(samples) > MOST_CLIPPED
    )
    rank = ranking.index("spoilt" if spoilt else verdict.verdict)
    return rank, verdict.steady_from_sample, verdict.evidence.get("mismatch", 0.0)
