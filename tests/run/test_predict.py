import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw import make_task
from mgrc_hw.bench import locate

SMALL = ("--set", "nodes=50", "--out", "trained", "--json")


def table(result):
    with Path(result["predictions"]).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def forecaster(mgrc, write_table, henon):
    def train(*arguments):
        write_table("new.csv", x=henon[1500:])
        data = write_table("old.csv", x=henon[:1500])
        return mgrc("run", "forecast", "--data", data, "--no-report", *SMALL, *arguments).json

    return train


@pytest.mark.parametrize("bench", ["sim", "sim-12bit"])
def test_a_forecast_carries_over_to_new_data_from_the_model_alone(mgrc, forecaster, henon, bench):
    trained = forecaster("--bench", bench)
    model = shutil.move("trained/model.npz", "moved.npz")
    shutil.rmtree("trained")
    result = mgrc("predict", model, "--data", "new.csv", "--bench", bench, "--json").json
    column = [row["x at +1"] for row in table(result)]
    assert (len(column), set(column[:100])) == (500, {""})
    error = np.std(np.array(column[100:-1], float) - henon[1601:]) / henon.std()
    assert error < 2 * trained["metrics"]["nrmse"]
    assert result["metrics"]["nrmse"] == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--set eta=0.123", "eta is 0.123, not"),
        ("--set nodes=60", "nodes is 60, not 50"),
        ("--bench sim-12bit", "12-bit readings"),
        ("--bench drifted.toml", "does not answer as sim did"),
        ("--data short.csv", "washout"),
    ],
)
def test_another_bench_or_setting_is_refused(mgrc, forecaster, write_table, arguments, cause):
    forecaster()
    write_table("short.csv", x=np.sin(range(50)))
    Path("drifted.toml").write_text(locate("sim").read_text() + "[errors]\neta_factor = 1.05\n")
    data = [] if "--data" in arguments else ["--data", "new.csv"]
    outcome = mgrc("predict", "trained", *data, *arguments.split())
    assert outcome.status == 2
    assert cause in outcome.stderr
    assert not list(Path().glob("runs/*/predictions.csv"))


def test_a_trend_is_forecast_by_its_changes_beside_the_baselines(mgrc, write_table, henon):
    series = np.cumsum(henon)
    trained = mgrc(
        "run", "forecast", "--data", write_table("old.csv", x=series[:1500]), *SMALL
    ).json
    result = mgrc(
        "predict", "trained", "--data", write_table("new.csv", x=series[1500:]), "--json"
    ).json
    for scores in (trained, result):
        assert scores["metrics"]["nrmse"] < scores["baselines"]["linear"]["nrmse"] / 3
        assert scores["baselines"]["linear"]["nrmse"] < scores["baselines"]["persistence"]["nrmse"]
    forecasts = [float(row["x at +1"]) for row in table(result)[100:-1]]
    assert forecasts == pytest.approx(series[1601:], abs=0.5)


def test_columns_units_and_interval_must_be_those_of_the_training(mgrc, write_table, henon):
    time, b = np.arange(2000) * 1e-3, henon[::-1]
    columns = {"time (s)": time, "a (V)": henon, "b": b, "y": henon + b / 3}
    roles = ("--input", "a", "--input", "b", "--target", "y")
    assert mgrc("run", "regress", "--data", write_table("old.csv", **columns), *roles, *SMALL).json
    blank = [*columns["y"][:1500], *[""] * 500]
    shuffled = write_table("new.csv", **{"time (s)": time, "y": blank, "b": b, "a (V)": henon})
    result = mgrc("predict", "trained", "--data", shuffled, "--json").json
    assert float(table(result)[-1]["y"]) == pytest.approx(columns["y"][-1], abs=0.1)
    assert float(table(result)[-1]["time_s"]) == pytest.approx(time[-1])
    for wrong, cause in (
        ({"b": b, "y": henon}, "trained on 2 column"),
        (columns | {"time (s)": 2 * time}, "one every 0.002 s"),
        ({"c (mV)": henon, "d": b}, "is in mV"),
    ):
        assert cause in mgrc("predict", "trained", "--data", write_table("new.csv", **wrong)).stderr


def test_an_outlier_in_new_input_is_named_before_anything_is_sent(mgrc, forecaster, write_table):
    forecaster()
    data = write_table("new.csv", x=np.where(np.arange(500) == 299, 9999, np.sin(range(500))))
    outcome = mgrc("predict", "trained", "--data", data)
    assert (outcome.status, "Sample 300 after" in outcome.stderr) == (3, True)


def test_new_cases_get_their_labels_as_text(mgrc, write_cases):
    labels = ("=1+1", "fast")
    assert mgrc("run", "classify", "--data", write_cases("old.csv", 0, labels), *SMALL).status == 0
    result = mgrc("predict", "trained", "--data", write_cases("new.csv", 1, labels), "--json").json
    assert [row["decision"] for row in table(result)] == ["'=1+1"] * 30 + ["fast"] * 30
    assert result["metrics"]["accuracy"] == 1


def test_new_waveforms_are_recognised(mgrc, write_table):
    assert mgrc("run", "waveforms3", "--train", 300, *SMALL).status == 0
    new = make_task("waveforms3", 99, train=20, test=20)
    data = write_table("new.csv", volts=new.inputs[:, 0])
    decided = [
        row["decision"] for row in table(mgrc("predict", "trained", "--data", data, "--json").json)
    ]
    assert decided == [{1: "sine", 0: "square", -1: "triangle"}[t] for t in new.targets[:, 0]]


def test_a_readout_of_measured_states_needs_no_bench(mgrc, write_table, henon):
    write_table("d.csv", u=henon, y=henon**2, a=henon**2 + henon, b=3 * henon)
    columns = ("--input", "u", "--target", "y", "--states", "a", "--states", "b")
    assert mgrc("run", "regress", "--data", "d.csv", *columns, "--out", "trained").status == 0
    result = mgrc("predict", "trained", "--data", "d.csv", "--json").json
    assert result["metrics"]["nrmse"] < 1e-6


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_predictions_call_each_case_what_its_file_does(mgrc, layout):
    rng = np.random.default_rng(0)
    ids = [str(n) for n in rng.permutation(30)]
    lines = ["trial,label," + ("x" if layout == "long" else ",".join(f"x{n}" for n in range(20)))]
    for name in ids:
        odd = int(name) % 2
        head, values = f"{name},{'ab'[odd]},", (odd + rng.normal(0, 0.05, 20)).astype(str)
        lines += [head + v for v in values] if layout == "long" else [head + ",".join(values)]
    Path("cases.csv").write_text("\n".join(lines) + "\n")
    trained = mgrc("run", "classify", "--data", "cases.csv", "--set", "nodes=10", "--out", "run")
    assert trained.status == 0, trained.stderr
    table = Path(mgrc("predict", "run", "--data", "cases.csv", "--json").json["predictions"])
    rows = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert [(r["case"], r["decision"]) for r in rows] == [(n, "ab"[int(n) % 2]) for n in ids]


def test_predictions_number_the_cases_of_a_ts_file(mgrc):
    steps = np.arange(12)
    cases = [f"{','.join(map(str, np.sin((1 + n % 2) * steps + n)))}:{n % 2}" for n in range(10)]
    Path("cases.ts").write_text("\n".join(["@classLabel true 0 1", "@data", *cases]))
    mgrc("run", "classify", "--data", "cases.ts", "--set", "nodes=10", "--out", "run")
    table = Path(mgrc("predict", "run", "--data", "cases.ts", "--json").json["predictions"])
    numbers = [line.partition(",")[0] for line in table.read_text().splitlines()[1:]]
    assert numbers == [str(n) for n in range(1, 11)]
