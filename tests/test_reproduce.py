from pathlib import Path


def reproduced(mgrc, paper):
    result = mgrc("reproduce", paper, "--quick", "--json").json
    return result["papers"][paper], Path(result["report"]).read_text(encoding="utf-8")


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
