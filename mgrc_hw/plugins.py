"""Backends, tasks, models, nodes and saved classes, by name. Built-in ones are found as any other.

A package offers one through an entry point in the group `mgrc_hw.backends`, `mgrc_hw.tasks` and
so on. Nothing is imported until it is asked for, so a broken plug-in stops only its own users.
"""

import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from mgrc_hw.errors import BadInput, unknown


def names(group: str) -> list[str]:
    """What is installed in a group, such as "backends"."""
    return sorted({point.name for point in _points(group, *sys.path)})


def load(group: str, name: str) -> Any:
    """The object that is registered under `name`."""
    kind = group.removesuffix("s")
    points = [point for point in _points(group, *sys.path) if point.name == name]
    if not names(group):
        raise BadInput(f"No {kind} is registered. Install mgrc_hw again, with pip.")
    if not points:
        raise unknown(kind, name, names(group))
    owners = " and ".join(sorted(point.dist.name for point in points if point.dist))
    if len({point.value for point in points}) > 1:
        raise BadInput(f"{owners} each have a {kind} called {name}. Uninstall or rename one.")
    try:
        return points[0].load()
    except Exception as error:
        raise BadInput(
            f"The {kind} {name} could not be imported ({type(error).__name__}: {error}). "
            f"Repair or reinstall {owners}."
        ) from error


def name_of(group: str, kind: type) -> str | None:
    """The name under which exactly this class is registered, if it is."""
    for point in _points(group, *sys.path):
        if point.attr == kind.__qualname__ and load(group, point.name) is kind:
            return point.name
    return None


@cache
def _points(group: str, *search_path: str) -> tuple[EntryPoint, ...]:
    """A scan reads every installed package's metadata, so there is one for each search path."""
    return tuple(entry_points(group=f"mgrc_hw.{group}"))
