"""`mgrc reproduce` as each paper's page gives it, at its quick sizes."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.package.reader import ROOT, Reader

pytestmark = [pytest.mark.slow, pytest.mark.figures]


def reproduced(mgrc, paper):
    Reader(mgrc).follow(ROOT / f"docs/papers/{paper}.md")
    (folder,) = Path("runs").iterdir()
    result = json.loads((folder / "result.json").read_text(encoding="utf-8"))
    return result["papers"][paper], Path(result["report"]).read_text(encoding="utf-8")


def test_bao_is_reproduced_with_all_five_of_its_result_figures(mgrc):
    result, page = reproduced(mgrc, "bao")
    scores = {name: np.median(score["test_nrmse"]) for name, score in result["scores"].items()}
    assert scores["three_at_best"] < scores["three"] < 0.25
    # A sine and a triangle start alike, so no decision at every sample can get near the paper's.
    assert scores["three_every_sample"] > 0.25
    decisions = np.round(result["traces"]["filtered"][15::16])
    assert np.mean(decisions == result["traces"]["target"]) > 0.8
    assert page.count("data:image/png") == 5


def test_tang_is_reproduced_with_both_splits(mgrc):
    result, page = reproduced(mgrc, "tang")
    signals, shaker = result["signals"], result["shaker"]
    assert min(signals[split]["test_accuracy"] for split in ("paper_split", "leak_free")) > 0.8
    assert shaker["paper_split"]["test_accuracy"] > 0.8
    assert shaker["other_regions"]["classical"] >= 0.9
    assert page.count("data:image/png") == 4


def test_lus_kent_share_needs_a_larger_input_scale_than_the_papers(mgrc):
    result, page = reproduced(mgrc, "lu")
    kent, lorenz = (result["series"][name] for name in ("logistic-kent", "lorenz"))
    gentle, hard = kent["share_against_input_scale"]["mean"]
    assert gentle < hard
    assert lorenz["variants"]["defaults"]["share_within"]["min"] == 1
    assert "99.2% does not hold" in page


def test_wangs_unstretched_symlets_lose_the_echo_state_property(mgrc):
    result, page = reproduced(mgrc, "wang")
    narma, told = (result["experiments"][name] for name in ("narma10", "narma10_true_output"))
    assert narma["inconsistency"]["CESN"]["min"][-1] > 0.5
    assert narma["inconsistency"]["ESN"]["max"][0] < 1e-9
    assert told["at_best_size"]["ESN"]["mean"] < narma["at_best_size"]["ESN"]["mean"]
    assert result["experiments"]["co2"]["baselines"]["persistence"]["mean"] < 0.1
    assert "Mauna Loa" in page


def test_lis_four_centres_do_worse_than_ninety(mgrc):
    result, page = reproduced(mgrc, "li")
    few, many = result["by_centres"]["an output a class"]["mean"]
    assert few < many
    assert result["walsh_error"]["mean"] == sorted(result["walsh_error"]["mean"], reverse=True)
    assert "synthetic" in page
