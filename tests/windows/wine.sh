#!/usr/bin/env bash
# Install the wheel into a Windows Python under Wine, and run pytest there.
#   wine.sh [PYTEST ARGUMENTS]
# It needs uv and micromamba on PATH. With WINE_FOLDER set, that folder is kept for the next run.
set -euo pipefail
command -v micromamba >/dev/null || {
    echo "The Windows tests need micromamba on PATH, to fetch a Windows Python from conda-forge." >&2
    exit 1
}
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=${WINE_FOLDER:-$(mktemp -d)}
# The code page is 1252, which has the ü but not the other two words.
lab="$scratch/Jürgen's lab η 实验"
python="$lab/python"

unset PYTHONPATH MGRC_BENCH MGRC_HOME DISPLAY WAYLAND_DISPLAY
export LC_ALL=C.UTF-8 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
export WINEPREFIX=$scratch/wine WINEARCH=win64 WINEDEBUG=-all
# No .NET, browser, menu entries or crash dialog. NumPy needs Microsoft's own C runtime.
export WINEDLLOVERRIDES="mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=d;ucrtbase=n,b"
trap 'wineserver -k -w || true; [ -n "${WINE_FOLDER:-}" ] || rm -rf "$scratch"' EXIT

# Python does not start under Wine unless its three standard streams are pipes.
windows() { : | wine "$@" 2>&1 | cat; }

# Libraries written in Rust, such as pydantic, need a DLL that Wine 8 lacks. Its one function
# is forwarded to an older one that does the same.
add_random_numbers() (
    cd "$scratch"
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >prng.def
    as -o empty.o </dev/null
    objcopy -O pe-x86-64 empty.o empty.obj
    ld -m i386pep --shared -e 0 -o "$python/bcryptprimitives.dll" empty.obj prng.def
)

mkdir -p "$lab"
if [ ! -d "$python" ]; then
    micromamba create -qy -p "$scratch/python" --platform win-64 --override-channels \
        -c conda-forge python=3.11
    # Windows would take the folder that micromamba makes for pip to be Python's own Lib.
    rm -rf "$scratch/python/lib"
    mv "$scratch/python" "$python"
    add_random_numbers
    windows winecfg -v win10
fi

rm -rf "$scratch/dist"
uv build -q --wheel -o "$scratch/dist" "$checkout"
wheel=$(echo "$scratch"/dist/*.whl)
# Linux fetches the libraries. Windows installs the wheel, so that there is a real mgrc.exe.
echo "mgrc_hw[ni,visa,netcdf] @ file://$wheel" |
    uv pip compile -q - --python-platform windows --python-version 3.11 --only-binary :all: \
        --no-emit-package mgrc_hw >"$scratch/libraries.txt"
uv pip install -q --target "$python/Lib/site-packages" --python-platform windows \
    --python-version 3.11 --only-binary :all: -r "$scratch/libraries.txt" \
    pip hypothesis pytest pytest-timeout pytest-xdist
windows "$python/python.exe" -m pip install -q --no-index --no-deps --force-reinstall \
    --no-warn-script-location "Z:$wheel"

# The tests and the emulators come without the package's source, so they meet the installed one.
rm -rf "$lab/checkout"
mkdir -p "$lab/checkout" "$lab/temp"
tar -cC "$checkout" --exclude={__pycache__,build,node_modules} pyproject.toml sim tests |
    tar -xC "$lab/checkout"
cd "$lab/checkout"
export WINEPATH="Z:$python;Z:$python/Library/bin;Z:$python/Scripts"
windows "$python/python.exe" -m pytest -q --basetemp "Z:$lab/temp" "$@"
