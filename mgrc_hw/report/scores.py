"""The table of scores."""

from collections.abc import Mapping

from mgrc_hw.report.table import Table
from mgrc_hw.tasks.chaotic import TOLERANCE

Scores = Mapping[str, Mapping[str, float | None]]
_COLUMNS = {
    "nrmse": "NRMSE",
    "rmse": "RMSE",
    "accuracy": "Accuracy",
    "error_rate": "Error rate",
    "share_within": f"Within {TOLERANCE:g}",
    "free_nrmse": "Free-run NRMSE",
    "valid_steps": "Valid steps",
}


def score_table(models: Scores, baselines: Scores) -> Table:
    """A row for each, and a column for each metric that some of them has."""
    scores = {**models, **{f"{name} baseline": each for name, each in baselines.items()}}
    keys = [key for key in _COLUMNS if any(m.get(key) is not None for m in scores.values())]
    rows = [[name, *(_shown(key, m.get(key)) for key in keys)] for name, m in scores.items()]
    return Table(["", *(_COLUMNS[key] for key in keys)], rows)


def _shown(key: str, value: float | None) -> object:
    return f"{value:.2%}" if key in ("accuracy", "share_within") and value is not None else value
