#!/usr/bin/env bash
# Install the package without extras into a clean environment outside the checkout, make
# the package read-only, and use it from an empty folder. Then add the example plug-in.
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
flashed = result("firmware")
assert open(flashed["file"], "rb").read(4) == b"UF2\n"
assert "Raspberry Pi (Trading)" in open(flashed["notices"]).read()
print("A plain install runs a task, a calibration and a chaos verdict, and writes the firmware.")

run = mgrc_hw.run("narma10", bench="sim-12bit", seed=3, settings={"nodes": 50})
problem = mgrc_hw.make_task("narma10", seed=3)
assert np.array_equal(run.targets, problem.targets[problem.split.test])
error = np.sqrt(np.mean((run.predictions - run.targets) ** 2)) / run.targets.std()
assert np.isclose(run.metrics["nrmse"], error) and error < 1
assert 0 < run.baselines["linear"]["nrmse"] < 1
run.save("narma")
assert mgrc_hw.load_run("narma").metrics == run.metrics
u = np.random.default_rng(0).uniform(-1, 1, 1900)
y = np.tanh(2 * u) + np.roll(u, 1) * u
mgrc_hw.run("regress", inputs=u[:1500], targets=y[:1500]).save("mine")
answer = mgrc_hw.load_run("mine").predict(u[1500:])
assert answer.shape == (400,) and np.isnan(answer[:100]).all()
assert np.std(answer[100:] - y[1600:]) < 0.5 * y.std()
print("Its Python functions run, save, load and predict.")
END

cp -r "$checkout/examples/plugin" ../plugin
../venv/bin/pip install -q ../plugin pytest
# The tests must find the installed module, not the one beside them.
rm ../plugin/mgrc_example.py
"${as_user[@]}" ../venv/bin/pytest -q ../plugin
"${as_user[@]}" ../venv/bin/mgrc run products --model ring --option lag=2
echo "A plug-in adds a backend, a task and a model."
