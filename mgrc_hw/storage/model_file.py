"""Saved models: an .npz of plain arrays, with a JSON manifest that says how they fit together.

Loading runs no code from the file. It builds only classes that an installed package has registered
in the entry-point group `mgrc_hw.estimators`, and the file names each by its key there.
"""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw import __version__, plugins
from mgrc_hw.errors import BadInput
from mgrc_hw.storage.outputs import new_file

FORMAT = "mgrc_hw model"
VERSION = 2
_VERSION_1_NAMES = {
    "esn.network:CESN": "cesn",
    "delay_reservoir:DelayReservoir": "delay-reservoir",
    "esn.network:EchoStateNetwork": "esn",
    "process_network.networks:PlainProcessNetwork": "pnn",
    "process_network.networks:ProcessNetwork": "process-network",
    "process_network.networks:GaussianProcessNetwork": "rbf-pnn",
    "ridge:RidgeReadout": "ridge",
    "ridge:RidgeReadoutClassifier": "ridge-classifier",
    "rls:RLSReadout": "rls",
    "esn.network:SESN": "s-esn",
    "esn.network:SHESN": "shesn",
}


def save_model(path: str | os.PathLike[str], model: object) -> None:
    """Save one of the package's estimators, without pickle.

    Args:
        path: A new .npz file.
        model: A registered estimator or frozen dataclass, or lists and mappings of them. A
            scikit-learn `Pipeline` is not one.
    """
    arrays: dict[str, Any] = {}
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "package_version": __version__,
        "model": _encode(model, arrays),
    }
    with new_file(Path(path)) as target, target.open("wb") as file:
        np.savez(file, manifest=json.dumps(manifest), **arrays)


def load_model(path: str | os.PathLike[str]) -> Any:
    """Load what `save_model` was given. For a run's folder, use `load_run`.

    Args:
        path: The .npz file. No code in it is run.
    """
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            manifest = json.loads(str(arrays["manifest"]))
            if manifest["format"] != FORMAT or manifest["version"] not in (1, VERSION):
                raise BadInput(
                    f"{path} is a version {manifest['version']} model, and this release reads "
                    f"up to version {VERSION}. Upgrade mgrc_hw."
                )
            return _decode(manifest["model"], arrays)
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(f"Could not read the model {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} is not a saved mgrc_hw model, or is damaged.") from error


def _encode(value: object, arrays: dict[str, Any]) -> object:
    match value:
        case np.ndarray() if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        case np.ndarray() | np.generic():
            arrays[name := f"array{len(arrays)}"] = value
            return {"array": name}
        case None | int() | float() | str():
            return value
        case _ if key := plugins.name_of("estimators", type(value)):
            return {"estimator": key, "state": _encode(_state(value), arrays)}
        case Mapping() if all(isinstance(key, str) for key in value):
            return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
        case tuple():
            return {"tuple": _encode(list(value), arrays)}
        case list():
            return [_encode(item, arrays) for item in value]
    raise BadInput(
        f"A {type(value).__name__} cannot be saved. Only mgrc_hw's own models can, and classes "
        "that a package registers in the entry-point group mgrc_hw.estimators."
    )


def _decode(value: Any, arrays: Mapping[str, Any]) -> Any:
    match value:
        case {"array": name}:
            return arrays[name][()]
        case {"objects": items}:
            return np.array(_decode(items, arrays), dtype=object)
        case {"estimator": name, "state": state}:
            return _build(_VERSION_1_NAMES.get(name, name), _decode(state, arrays))
        case {"mapping": items}:
            return {key: _decode(item, arrays) for key, item in items.items()}
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case list():
            return [_decode(item, arrays) for item in value]
    return value


def _is_frozen(kind: type) -> bool:
    return getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)


def _state(value: Any) -> dict[str, object]:
    """A frozen dataclass is the arguments that make it. Anything else is its attributes."""
    if _is_frozen(type(value)):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    return vars(value)


def _build(key: str, state: dict[str, object]) -> object:
    if key not in plugins.names("estimators"):
        raise BadInput(
            f"The model needs {key}, which this installation does not have. Install the plug-in "
            "that it was saved with, or upgrade mgrc_hw."
        )
    kind = plugins.load("estimators", key)
    if _is_frozen(kind):
        return kind(**state)
    built = object.__new__(kind)
    vars(built).update(state)
    return built
