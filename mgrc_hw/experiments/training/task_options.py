"""The options that define a task's problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

from mgrc_hw.errors import BadInput

FORECAST_OPTIONS = ("embed", "free_run")


@dataclass(frozen=True)
class TaskOptions:
    """Each field is the command-line option of the same name. Unset, it takes its default."""

    data: Path | None = None
    test_data: Path | None = None
    column: Sequence[str] = ()
    input: Sequence[str] = ()
    target: Sequence[str] = ()
    states: Sequence[str] = ()
    label: str | None = None
    case: str | None = None
    horizon: int | None = None
    washout: int | None = None
    gaps: str | None = None
    embed: str | None = None
    free_run: int | None = None
    train: int | None = None
    test: int | None = None
    snr_db: float | None = None
    decision: str | None = None
    read: Mapping[str, str] = field(default_factory=dict)

    def given(self) -> dict[str, object]:
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        return {name: value for name, value in values.items() if value or value == 0}

    def only(self, allowed: Sequence[str], subject: str) -> None:
        """Refuse options that would otherwise be ignored in silence."""
        for name in self.given().keys() - set(allowed):
            usable = ", ".join(_flag(option) for option in allowed)
            raise BadInput(f"{_flag(name)} does not apply to {subject}, which takes {usable}.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
