#!/usr/bin/env bash
# Install the oldest version of each library that pyproject.toml names, and run pytest on them.
#   oldest.sh PYTHON [PYTEST ARGUMENTS]
# It needs uv on PATH, and Python 3.11, since old libraries have no wheels for newer ones.
set -euo pipefail
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

# Each bound is asked for exactly. A resolver would pass over one that cannot be installed.
# PyTorch is left out, because its oldest wheel comes with gigabytes of CUDA.
"$1" - >"$scratch/oldest.txt" <<'END'
import pathlib, tomllib
project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
extras = [project["optional-dependencies"][name] for name in ("ni", "visa", "dask", "netcdf")]
for requirement in sum(extras, project["dependencies"]):
    assert ">=" in requirement, f"{requirement} has no lower bound"
    print(requirement.replace(">=", "=="))
END
uv venv -q --python "$1" "$scratch/venv"
uv pip install -q --python "$scratch/venv" -r "$scratch/oldest.txt" -e . \
    hypothesis pytest pytest-timeout pytest-xdist
# Old libraries warn about each other, which does users no harm.
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_CACHE_DIR=$scratch/numba \
    "$scratch/venv/bin/pytest" -q -o filterwarnings= "${@:2}"
