"""Time and peak memory of `read_signal` as a file grows, beside `pandas.read_csv`.

python -m benchmarks.reading [--rows 10000000]
"""

import argparse
import multiprocessing
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from mgrc_hw.datafiles import read_signal
from mgrc_hw.datafiles.table import MAX_FILE_BYTES
from mgrc_hw.errors import BadInput

BLOCK = 10_000
STYLES = {
    "plain": "Time (s),CH1 (V),CH2 (V)\n",
    "decimal commas, blanks": "Zeit;Kanal A;Kanal B\n(µs);(V);(V)\n",
    "dates": "When,CH1,CH2\n",
}


def write(path: Path, style: str, rows: int) -> None:
    values = np.random.default_rng(0).normal(size=(BLOCK, 2))
    cells = [f"{a:.6f},{b:.6f}\n" for a, b in values]
    with path.open("w", encoding="cp1252") as file:
        file.write(STYLES[style])
        for start in range(0, rows, BLOCK):
            ticks = np.arange(start, start + BLOCK)
            if style == "dates":
                stamps = (np.datetime64("2024-01-01T00:00:00") + ticks).astype(str).tolist()
            else:
                stamps = [f"{tick / 1000:.3f}" for tick in ticks.tolist()]
            text = "".join(map("{},{}".format, stamps, cells))
            if style == "decimal commas, blanks":
                text = re.sub(r"-?\d\.\d{4}00\n", "\n", text).replace(",", ";").replace(".", ",")
            file.write(text)


def ours(path: Path) -> int:
    with suppress(BadInput):
        return len(read_signal(path).values)
    return 0


def read_csv(path: Path) -> int:
    import pandas as pd

    return len(pd.read_csv(path))


def _peak_bytes() -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found, "Peak memory is measured on Linux only."
    return int(found[1]) * 1024


def _measure(read: Callable[[Path], int], path: Path) -> tuple[int, float, int]:
    before, start = _peak_bytes(), os.times().user
    return read(path), os.times().user - start, _peak_bytes() - before


def measure(read: Callable[[Path], int], path: Path) -> tuple[int, float, int]:
    """Rows read, user seconds and added peak bytes, in a fresh process.

    The time includes importing pandas, where that is used. System time is left out: on a virtual
    machine it is mostly the host supplying fresh pages.
    """
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (read, path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="a multiple of a million")
    largest = parser.parse_args().rows
    print("| File | Rows | MB | User seconds | µs a row | Peak memory / file | Time / read_csv |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        for style in STYLES:
            most = largest if style == "plain" else largest // 10
            for rows in (most // 10, most):
                write(path, style, rows)
                size = path.stat().st_size
                found, seconds, peak = measure(ours, path)
                assert found == rows
                ratio = f"{seconds / measure(read_csv, path)[1]:.1f}" if style == "plain" else ""
                print(
                    f"| {style} | {rows:,} | {size / 1e6:.0f} | {seconds:.1f} "
                    f"| {seconds / rows * 1e6:.2f} | {peak / size:.1f} | {ratio} |",
                    flush=True,
                )
        with path.open("wb") as file:
            file.truncate(MAX_FILE_BYTES + 1)
        found, seconds, _ = measure(ours, path)
        assert not found
        print(f"A file past the limit is refused in {seconds:.2f} s.")


if __name__ == "__main__":
    main()
