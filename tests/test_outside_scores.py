"""evaluate and report on several systems' score files."""

import csv
import json
import re
import shutil
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from conftest import sessvar
from scipy import stats

HEADER = "probe_template_id,probe_subject_id,probe_sex,bio_ref_template_id,bio_ref_subject_id,score\n"
BOTH = ("--dev", "a=a-dev.csv", "--dev", "b=b-dev.csv", "--eval", "b=b-eval.csv", "--eval", "a=a-eval.csv")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch, rng):
    """Two systems with errors of their own, and each file in an order of its own."""
    monkeypatch.chdir(tmp_path)
    for name in ("a-dev", "a-eval", "b-dev", "b-eval"):
        lines = [
            f"s{person}_{shot},p{person},{'fm'[person % 2]},m{model},p{model},{rng.normal(10 + 2 * own)}\n"
            for person in range(24)
            for shot in range(8)
            for model, own in enumerate(np.arange(20) == person)
        ]
        (tmp_path / f"{name}.csv").write_text("".join([HEADER, *rng.permutation(lines)]))


def rows(*arguments):
    return {row["system"]: row for row in json.loads(sessvar("evaluate", "--json", *arguments).stdout)}


def test_several_systems_are_fused_and_compared():
    found = rows(*BOTH, "--fuse", "--compare", "fusion", "a", "--by", "sex")
    alone = rows("--dev", "b-dev.csv", "--eval", "b-eval.csv")["b-dev.csv"]
    assert (found["b"]["eval_hter"], found["b"]["threshold"]) == (alone["eval_hter"], alone["threshold"])
    fusion = found["fusion"]
    assert fusion["selected"]
    assert fusion["eval_hter"] == pytest.approx(100 * stats.norm.sf(2**0.5), abs=2.5)
    assert fusion["comparisons"][0]["p"] < 0.05
    assert [(line["side"], line["impostor"]) for line in fusion["conditions"]] == [("same", 880)] * 2


def test_fused_scores_are_saved_and_no_input_is_replaced():
    fusion = rows(*BOTH, "--fuse", "-o", "out")["fusion"]
    saved = ("--dev", "fusion=out/fusion-dev.csv", "--eval", "out/fusion-eval.csv")
    again = rows(*saved, "--llr", "--by", "sex")["fusion"]
    assert (again["eval_hter"], again["eval_cllr"]) == pytest.approx((fusion["eval_hter"], fusion["eval_cllr"]))
    assert "one of the inputs" in sessvar("evaluate", *saved, "-o", "out", fails=True).stderr


def test_calibration_is_honoured():
    assert rows(*BOTH)["a"]["eval_cllr"] is None
    assert rows(*BOTH, "--llr")["a"]["eval_cllr"] > 5
    row = rows(*BOTH, "--set", "calibrate=true", "--set", "evaluation.prior=0.3")["a"]
    assert row["eval_min_cllr"] < row["eval_cllr"] < row["eval_min_cllr"] + 0.1
    (cost,) = row["eval_costs"]
    assert cost["min_dcf"] <= cost["actual_dcf"] < cost["min_dcf"] + 0.1


def test_a_fusion_is_tested_on_its_cross_validated_scores_when_there_is_no_eval():
    found = rows("--dev", "a-dev.csv", "--dev", "b-dev.csv", "--fuse", "--compare", "fusion", "a-dev.csv")
    fusion = found["fusion"]
    assert (fusion["dev_far"] + fusion["dev_frr"]) / 2 == pytest.approx(fusion["dev_eer"])
    assert fusion["comparisons"][0]["difference"] == fusion["dev_eer"] - found["a-dev.csv"]["dev_eer"]


def test_scores_with_only_labels_are_fused_compared_and_reported(tmp_path, rng):
    genuine = np.arange(3000) < 1000
    scores = {name: rng.normal(size=3000) + gap * genuine for name, gap in (("x", 2), ("y", 1.8))}
    for name, own in scores.items():
        np.savetxt(name, np.column_stack([2 * genuine - 1, own]), fmt=["%d", "%.17g"])
    found = rows("--dev", "x", "--dev", "y", "--fuse", "--compare", "x", "y")
    assert found["fusion"]["dev_eer"] < found["x"]["dev_eer"] - 3
    x, y = (((own >= found[name]["threshold"]) != genuine).astype(int) for name, own in scores.items())
    expected = stats.ttest_ind((x - y)[genuine], (y - x)[~genuine], equal_var=False)
    assert found["x"]["comparisons"][0]["p"] == pytest.approx(expected.pvalue, abs=0.002)
    sessvar("report", "--dev", "x", "--dev", "y", "-o", "r.html")
    assert "taken as independent" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--set", "norm=zt"), "--set norm does not apply"),
        (("--system", "isv"), "--system does not apply"),
        (("--work", "w"), "--work does not apply"),
        (("--force",), "--force does not apply"),
        (("--fuse",), "needs two systems"),
        (("--dev", "a-dev.csv"), "one system twice"),
        (("--dev", "b-dev.csv", "--eval", "a-eval.csv"), "one --eval for each"),
        (("--eval", "a-eval.csv", "--eval", "b-eval.csv"), "one --eval for each"),
        (("--compare", "a-dev.csv", "b"), "no system 'b'"),
        (("--set", "evaluation.miss_cost=[1,2,3]"), "one for each prior"),
    ],
)
def test_no_option_is_ignored(arguments, message):
    assert message in sessvar("evaluate", "--dev", "a-dev.csv", *arguments, fails=True).stderr


def test_options_of_score_files_are_refused_with_a_config():
    assert "--fuse does not apply" in sessvar("evaluate", "paper", "--fuse", fails=True).stderr


def test_the_report_shows_failures_in_every_table_and_finds_a_wrong_label(tmp_path):
    path = tmp_path / "a-eval.csv"
    lines = [line.rpartition(",") for line in path.read_text().splitlines()]
    changed = {"s1_0": "nan", "s2_3,p2,f,m7,": "99"}
    path.write_text(
        "".join(
            f"{ids},{next((v for k, v in changed.items() if ids.startswith(k)), score)}\n" for ids, _, score in lines
        )
    )
    sessvar("report", *BOTH, "--fuse", "-o", "r.html")
    parts = tmp_path / "r-parts"
    *rates, errors = sorted(parts.glob("*.csv"))
    assert len(rates) == 6
    assert all("FRR with FTA" in one.with_suffix(suffix).read_text() for one in rates for suffix in (".csv", ".tex"))
    worst = next(row for row in csv.DictReader(errors.read_text().splitlines()) if row["group"] == "eval")
    assert (worst["error"], worst["model"], worst["probe"]) == ("false accept", "m7", "s2_3")
    assert worst["norm"] == "none"
    assert {path.stem[10:] for path in parts.glob("*.png")} == {
        "det",
        "epc",
        "cmc",
        "open-set",
        "scores",
        "tippett",
        "ece",
    }


def test_a_report_replaces_only_an_earlier_report(tmp_path):
    def report(output, *arguments, fails=False):
        return sessvar("report", "--dev", "x", *arguments, "-o", output, fails=fails).stderr

    (tmp_path / "x").write_text("1 3\n1 1\n-1 2\n-1 0\n")
    assert "exists already" in report("a-dev.csv", fails=True)
    assert "is a folder" in report(".", fails=True)
    (parts := tmp_path / "r-parts").mkdir()
    (parts / "figure-01-det.png").write_text("mine")
    assert "exists already" in report("r.html", fails=True)
    mine = (parts / "figure-01-det.png").rename(parts / "figure-09-mine.png")
    report("r.html", "--llr")
    assert list(parts.glob("*tippett*"))
    (stale := next(parts.glob("*ece.pdf"))).write_text("edited")
    (edited := next(parts.glob("table-01-*.tex"))).write_text("edited")
    copy = shutil.copy(parts / "figure-01-det.pdf", parts / "figure-01-det-old.pdf")
    assert f"{edited.name} exists already" in report("r.html", fails=True)
    assert edited.read_text() == "edited"
    edited.unlink()
    report("r.html")
    assert not list(parts.glob("*tippett*"))
    assert stale.read_text() == "edited"
    assert copy.exists()
    assert mine.read_text() == "mine"
    assert (tmp_path / "a-dev.csv").read_text().startswith(HEADER)


def test_plotting_leaves_matplotlibs_settings_alone():
    program = """
import matplotlib
before = matplotlib.rcParams.copy()
from sessvar_cli.reporting import plots
plots.rendered(plots.training([("$", "x", {"": [1, 2]})]), "png")
assert matplotlib.rcParams.copy() == before
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_the_order_of_the_systems_changes_nothing(tmp_path):
    trials = csv.reader((tmp_path / "b-dev.csv").read_text().splitlines()[1:])
    lines = [f"{model} {probe} {score} {true == claimed}\n" for probe, true, _, model, claimed, score in trials]
    (tmp_path / "bare").write_text("".join(lines))
    first, second = (
        rows("--dev", one, "--dev", other, "--by", "sex") for one, other in permutations(["bare", "a-dev.csv"])
    )
    assert first == second
    assert first["bare"]["dev_people"] == 24


def test_dev_is_not_accepted_as_eval(tmp_path):
    lines = (tmp_path / "a-dev.csv").read_text().splitlines(keepends=True)
    (tmp_path / "copy.csv").write_text("".join([HEADER, *sorted(lines[1:])]))
    for name in ("a-dev.csv", "copy.csv"):
        assert "the same scores" in sessvar("evaluate", "--dev", "a-dev.csv", "--eval", name, fails=True).stderr


def test_people_in_both_dev_and_eval_are_named(tmp_path):
    both = "evaluate", "--dev", "a-dev.csv", "--eval", "a-eval.csv"
    assert "share people: p0, p1" in sessvar(*both).stderr
    (path := tmp_path / "a-eval.csv").write_text(re.sub(r",p(?=\d)", ",q", path.read_text()))
    assert "share people" not in sessvar(*both).stderr


def test_groups_ignore_letter_case(tmp_path):
    expected = rows("--dev", "a-dev.csv", "--by", "sex")
    (path := tmp_path / "a-dev.csv").write_text(re.sub(r"(_0,p\d+),f,", r"\1,F,", path.read_text()))
    assert rows("--dev", "a-dev.csv", "--by", "sex") == expected


def test_a_p_value_at_its_floor_is_explained(tmp_path, rng):
    trials = [(model, person, shot) for model in range(5) for person in range(5) for shot in range(30)]
    for name, gap in (("x", 9), ("y", 1), ("z", 1)):
        (tmp_path / name).write_text(
            "".join(f"p{m} p{p} s{p}_{s} {rng.normal(gap * (m == p))}\n" for m, p, s in trials)
        )
    files = "evaluate", "--dev", "x", "--dev", "y", "--dev", "z"
    assert "p = 0.051 is the least" in sessvar(*files, "--compare", "x", "y").stdout
    assert "is the least" not in sessvar(*files, "--compare", "y", "z").stdout
