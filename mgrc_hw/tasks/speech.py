"""Cases from a folder of sound recordings, through a mel front end."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mgrc_hw.datafiles import Cases, naming
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option
from mgrc_hw.progress import progress

SUFFIXES = (".wav", ".flac", ".ogg", ".aiff", ".aif")
MAX_RECORDINGS, LONGEST_S = 100_000, 60.0
HIGHEST_RATE_HZ = 16_000
SILENT = 1e-4
"""Of full scale: three codes of a 16-bit converter."""


@dataclass(frozen=True)
class FrontEnd:
    """From sound to a row of log mel powers a frame, over the recording's own peak."""

    rate_hz: int = 8000
    bands: int = 16
    low_hz: float = 100.0
    high_share: float = 0.95
    """Of half the rate."""
    frame_s: float = 0.032
    hop_s: float = 0.02
    floor: float = 1e-4
    """Added to the power, so that the logarithm does not follow the noise."""
    quiet: float = 1e-3
    """Frames at either end with less of the loudest frame's power are cut off."""

    @cache  # noqa: B019
    def _filters(self) -> Floats:
        from librosa.filters import mel

        top_hz, size = self.high_share * self.rate_hz / 2, round(self.frame_s * self.rate_hz)
        bank = mel(
            sr=self.rate_hz, n_fft=size, n_mels=self.bands, fmin=self.low_hz, fmax=top_hz, norm=None
        )
        return np.asarray(bank.T, float)

    @property
    def names(self) -> list[str]:
        return [f"mel band {band + 1}" for band in range(self.bands)]

    def __call__(self, samples: Floats, rate_hz: float) -> Floats:
        """(frames, bands) for (samples, channels), which are mixed to one."""
        import soxr

        if rate_hz < self.rate_hz:
            raise BadInput(
                f"It has {rate_hz:,.0f} samples a second, so it lacks the upper bands of training "
                f"sound at {self.rate_hz:,}. Record it again, or train on such recordings."
            )
        sound = samples.reshape(len(samples), -1).mean(axis=1) if len(samples) else np.zeros(1)
        if not np.isfinite(sound).all() or np.ptp(sound) < 2 * SILENT:
            raise BadInput("It is silent, its channels cancel, or it holds a NaN. Take it out.")
        sound = soxr.resample(sound - sound.mean(), rate_hz, self.rate_hz)
        size, hop = (round(seconds * self.rate_hz) for seconds in (self.frame_s, self.hop_s))
        frames = sliding_window_view(np.pad(sound, size // 2 + 1), size)[::hop] * np.hanning(size)
        power = np.abs(np.fft.rfft(frames)) ** 2 @ self._filters()
        loud = np.flatnonzero(power.sum(axis=1) >= self.quiet * power.sum(axis=1).max())
        return np.log10(power[loud[0] : loud[-1] + 1] / power.max() + self.floor)


def recordings_in(source: Path) -> list[Path]:
    """A recording itself, or those in a folder and its subfolders. Hidden ones are passed over."""
    if source.suffix.lower() in SUFFIXES and source.is_file():
        return [source]
    found = [
        path
        for path in sorted(source.rglob("*"), key=_natural)
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(source).parts)
    ]
    if not 0 < len(found) <= MAX_RECORDINGS:
        raise BadInput(
            f"{source} holds {len(found):,} recordings. Name a folder with 1 to {MAX_RECORDINGS:,} "
            f"files that end in {', '.join(SUFFIXES)}. An archive must be unpacked first."
        )
    return found


def front_end_for(paths: Iterable[Path]) -> FrontEnd:
    """It works at the lowest of the recordings' rates, so that none lacks a band."""
    rate_hz, path = min((_opened(path, "info").samplerate, path) for path in paths)
    if rate_hz < 4000:
        raise BadInput(f"{path} has {rate_hz:,} samples a second, and speech needs 4,000 or more.")
    return FrontEnd(min(rate_hz, HIGHEST_RATE_HZ))


def read_recordings(
    source: Path, front_end: FrontEnd, pattern: str | None, labelled: bool = True
) -> Cases:
    """The label is the subfolder, or the {label} of `pattern`. Its other fields are groups."""
    paths = recordings_in(source)
    names = [p.name if p == source else p.relative_to(source).as_posix() for p in paths]
    fields = [_fields(name, pattern) for name in names]
    lacking = [name for name, found in zip(names, fields, strict=True) if "label" not in found]
    if lacking and labelled:
        raise BadInput(
            f"The name {lacking[0]} does not fit the pattern {pattern}."
            if pattern and not fields[names.index(lacking[0])]
            else f"{lacking[0]} has no label. Put each class in a subfolder, or say where the "
            f"names hold it, as in {option('pattern', '{label}_{speaker}_*')}."
        )
    cases = []
    with progress("Reading recordings", len(paths)) as advance:
        for path in paths:
            samples, rate_hz = _opened(path, "read")
            with naming(path):
                cases.append(front_end(samples, rate_hz))
            advance(1)
    groups = {key: [found.get(key, "") for found in fields] for key in fields[0]}
    labels = groups.pop("label", None)
    return Cases(cases, None if lacking else labels, front_end.names, [], names, groups)


def _fields(name: str, pattern: str | None) -> dict[str, str]:
    path = Path(name)
    found = {"label": path.parts[-2]} if path.parts[1:] else {}
    if pattern is None:
        return found
    parts = re.split(r"(\{\w+\}|\*)", re.sub(r"\.(wav|flac|ogg|aiff?)$", "", pattern, flags=re.I))
    wanted = "".join(
        "([^/]+?)" if part[:1] == "{" else "[^/]*?" if part == "*" else re.escape(part)
        for part in parts
    )
    match = re.fullmatch(f"(?:.*/)?{wanted}", path.with_suffix("").as_posix())
    keys = [part[1:-1] for part in parts[1::2] if part != "*"]
    return found | dict(zip(keys, match.groups(), strict=False)) if match else {}


def _opened(path: Path, how: str) -> Any:
    import soundfile

    try:
        if (info := soundfile.info(path)).duration > LONGEST_S:
            raise BadInput(f"{path} lasts {info.duration:,.0f} s. A case may last {LONGEST_S:g} s.")
        return info if how == "info" else soundfile.read(path)
    except soundfile.SoundFileError as error:
        raise BadInput(f"{path} is damaged, or is not a recording. Take it out.") from error


def _natural(path: Path) -> list[str]:
    return [
        part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.as_posix())
    ]
