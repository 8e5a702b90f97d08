import numpy as np
import pytest
from scipy.io import savemat

from mgrc_hw.datafiles import read_cases
from mgrc_hw.errors import BadInput

RNG = np.random.default_rng(0)
CASES = [RNG.normal(size=(steps, 2)).round(3) for steps in (8, 6, 7, 8)]
LABELS = ["walk", "run fast", "1A", "walk"]


def long_rows(pattern="{case},{label},{a},{b}"):
    return [
        pattern.format(case=n, label=label, step=step, t=step / 10, a=a, b=b)
        for n, (case, label) in enumerate(zip(CASES, LABELS, strict=True))
        for step, (a, b) in enumerate(case)
    ]


def ts(labelled=True):
    lines = [":".join(",".join(map(str, channel)) for channel in case.T) for case in CASES]
    if labelled:
        lines = [f"{line}:{n % 2}" for n, line in enumerate(lines)]
    tag = "true 0 1" if labelled else "false"
    return f"# A remark\n@problemName x\n@classLabel {tag}\n@data\n" + "\n".join(lines)


def assert_cases(found, cases):
    assert [case.tolist() for case in found.cases] == [case.tolist() for case in cases]


@pytest.mark.parametrize("labelled", [True, False])
def test_ts_files(saved, labelled):
    found = read_cases(saved(ts(labelled), "a.ts"))
    assert_cases(found, CASES)
    assert found.labels == (["0", "1", "0", "1"] if labelled else None)


@pytest.mark.parametrize(
    ("new", "message"),
    [("?,", "Row 6, column 'channel 1'"), ("", "row 6 the channels' lengths"), ("x,", "Row 6")],
)
def test_a_spoilt_ts_case_is_refused_with_its_row(saved, new, message):
    with pytest.raises(BadInput, match=message):
        read_cases(saved(ts().replace(f"\n{CASES[1][0, 0]},", f"\n{new}"), "a.ts"))


@pytest.mark.parametrize(
    ("heading", "pattern", "options"),
    [
        ("Case ID,Label,a,b", "{case},{label},{a},{b}", {}),
        ("a;b;time;cycle;activity", "{a};{b};{t};c{case};{label}", {}),
        ("id,t,a,b,class", "{case},{t},{a},{b},{label}", {}),
        ("", "{case},{step},{a},{b},{label}", {}),
        (
            "who,what,b,z,a",
            "{case},{label},{b},0,{a}",
            {"case": "who", "label": "2", "columns": ["A", "b"]},
        ),
    ],
)
def test_long_tables(saved, heading, pattern, options):
    found = read_cases(saved("\n".join([heading, *long_rows(pattern)])), **options)
    assert_cases(found, CASES)
    assert found.labels == LABELS


def test_steps_are_put_in_order_of_time_and_must_all_be_there(saved):
    rows = long_rows("{case},{t},{a},{b}")
    assert_cases(read_cases(saved("\n".join(["case,time,a,b", *rows[::-1]]))), CASES[::-1])
    with pytest.raises(BadInput, match=r"Case 0.*gap.*row 5"):
        read_cases(saved("\n".join(["case,time,a,b", *rows[:3], *rows[4:]])))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0,walk,,1", "Row 4, column 'a'"),
        ("0,run,1,1", "Row 4 labels case 0 'run'"),
        (",walk,1,1", "Row 4 has nothing in 'case'"),
    ],
)
def test_a_spoilt_long_table_is_refused_with_its_row(saved, row, message):
    rows = long_rows()
    rows[2] = row
    with pytest.raises(BadInput, match=message):
        read_cases(saved("\n".join(["case,label,a,b", *rows])))


@pytest.mark.parametrize(
    ("heading", "pattern", "labels"),
    [
        ("", "{number}.0\t{steps}", ["1", "2", "1", "2"]),
        ("", "{steps}\t{label}", LABELS),
        ("", "{steps}", None),
        ("label\t1\t2\t3\t4\t5\t6\t7\t8", "{number}\t{steps}", ["1", "2", "1", "2"]),
        ("id\tclass\t" + "\t".join(f"x{n}" for n in range(8)), "c{n}\t{label}\t{steps}", LABELS),
    ],
)
def test_wide_tables_padded_as_the_ucr_archive_pads_them(saved, heading, pattern, labels):
    steps = ["\t".join([*map(str, c[:, 0]), *["NaN"] * (8 - len(c))]) for c in CASES]
    rows = [
        pattern.format(n=n, number=n % 2 + 1, label=LABELS[n], steps=steps[n]) for n in range(4)
    ]
    found = read_cases(saved("\n".join([heading, *rows]).lstrip(), "a.tsv"))
    assert_cases(found, [case[:, :1] for case in CASES])
    assert found.labels == labels


def test_steps_follow_their_headings_and_a_class_has_one_spelling(saved):
    rows = [f"{label},4.5,3.5,2.5,1.5\n" for label in ("OK", "ok", "ok", "ok.", "a", "A")]
    found = read_cases(saved("label,x4,x3,x2,x1\n" + "".join(rows) + ",,,,\n\n"))
    assert found.cases[0].ravel().tolist() == [1.5, 2.5, 3.5, 4.5]
    assert found.labels == ["ok", "ok", "ok", "ok", "a", "A"]
    assert "The label 'OK' is taken as 'ok'." in found.notes


def test_a_hole_in_a_wide_row_is_refused(saved):
    with pytest.raises(BadInput, match="Column 3 is blank"):
        read_cases(saved("a,0.5,,1.5,2.5,3.5\nb,0.5,,2.5,3.5,1\n"))
    with pytest.raises(BadInput, match=r"Row 2 .* at step 2"):
        read_cases(saved("a,0.5,1.5,2.5,3.5\nb,0.5,,2.5,3.5\n"))


def test_a_plain_series_is_not_taken_for_cases(saved):
    with pytest.raises(BadInput, match="--case"):
        read_cases(saved("\n".join(["a,b", *long_rows("{a},{b}")])))


@pytest.mark.parametrize(
    "save", [lambda **v: np.savez("a.npz", **v), lambda **v: savemat("a.mat", v)]
)
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
@pytest.mark.parametrize("y", [LABELS, [1.0, 2.0, 1.0, 3.0]])
def test_arrays_x_and_y(tmp_path, save, axes, y):
    x = np.stack([case[:6] for case in CASES])
    save(X=x.transpose(axes), y=y)
    found = read_cases(next(tmp_path.glob("a.*")))
    assert_cases(found, x)
    assert found.labels == (LABELS if y is LABELS else ["1", "2", "1", "3"])


def test_matlab_cell_arrays_of_unequal_cases():
    x = np.fromiter((case.T for case in CASES), dtype=object)
    savemat("a.mat", {"X": x, "Y": np.array(LABELS, dtype=object)})
    found = read_cases("a.mat")
    assert_cases(found, CASES)
    assert found.labels == LABELS


def test_arrays_must_have_a_label_for_each_case():
    np.savez("a.npz", X=np.ones((4, 9)), y=[1, 2, 3])
    with pytest.raises(BadInput, match=r"4 cases, but y is \(3,\)"):
        read_cases("a.npz")
    assert read_cases("a.npz", label="none").labels is None


def test_measured_cases(lab_data):
    vowels = read_cases(lab_data / "cycles/JapaneseVowels_TRAIN.ts")
    assert np.unique(vowels.labels, return_counts=True)[1].tolist() == [30] * 9
    assert vowels.cases[0][0, 0] == 1.860936
    cards = read_cases(lab_data / "dynacards/cards.csv")
    assert [case.shape for case in cards.cases] == [(100, 2), (275, 2)] * 4
    assert (cards.labels, cards.cases[0][0].tolist()) == (None, [6.6174, 1])


def test_a_label_may_be_spelt_in_two_ways_within_a_case(saved):
    text = "case,label,v\n1,OK.,4\n1,ok,2\n1,ok,7\n2,bad,1\n2,Bad,5\n2,bad,3\n"
    assert read_cases(saved(text)).labels == ["ok", "bad"]
