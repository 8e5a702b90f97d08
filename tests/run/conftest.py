import numpy as np
import pytest


@pytest.fixture
def henon():
    x = [0.1, 0.2]
    while len(x) < 2100:
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x[100:])


@pytest.fixture
def write_cases(write_table):
    """Slow and fast tones of random phase and length, sorted by label."""

    def write(name, seed, labels=("slow", "fast")):
        rng = np.random.default_rng(seed)
        rows = []
        for case in range(60):
            angle = (0.3, 1.2)[case // 30] * np.arange(rng.integers(20, 40)) + rng.uniform(0, 7)
            rows += [(case, labels[case // 30], np.sin(a), np.cos(a)) for a in angle]
        columns = zip(("case", "label", "x", "y"), zip(*rows, strict=True), strict=True)
        return write_table(name, **dict(columns))

    return write
