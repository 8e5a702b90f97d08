#!/usr/bin/env bash
# Install the package without extras into a clean environment outside the checkout, make
# the package read-only, and use it from an empty folder.
#   check_install.sh wheel|git [PYTHON]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH MGRC_BENCH
export MGRC_HOME=$scratch/home XDG_CACHE_HOME=$scratch/cache

"${2:-python3}" -m venv venv
if [ "$1" = wheel ]; then
    venv/bin/pip wheel -q --no-deps -w dist "$checkout"
    venv/bin/pip install -q --no-compile dist/*.whl
else
    venv/bin/pip install -q --no-compile "git+file://$checkout"
fi
package=$(echo venv/lib/python*/site-packages/mgrc_hw)
test -s "$package/chaos/weights.safetensors"
chmod -R a-w "$package"
# Root would write there all the same, unless it gives up that right.
as_user=()
[ "$(id -u)" != 0 ] || as_user=(setpriv --bounding-set -dac_override --inh-caps -dac_override)

mkdir empty
cd empty
"${as_user[@]}" ../venv/bin/python - <<'END'
import json, os, subprocess
import numpy as np
import mgrc_hw

assert not os.access(mgrc_hw.__path__[0], os.W_OK)

def mgrc(*arguments):
    return subprocess.run(["../venv/bin/mgrc", *arguments], stdout=subprocess.PIPE, text=True)

def result(*arguments):
    return json.loads(mgrc(*arguments, "--json").stdout)

assert result("run", "waveforms3")["metrics"]["nrmse"] < 0.05
assert abs(result("calibrate", "--bench", "sim-12bit")["parameters"]["p"]["value"] - 8) < 0.1
np.savetxt("tone.csv", np.sin(0.2 * np.arange(3000)))
assert result("chaos", "tone.csv")["records"][0]["verdict"] == "periodic"
assert mgrc("chaos", "tone.csv", "--method", "cnn").returncode == 2
print("A plain install runs a task, a calibration and a chaos verdict.")
END
