"""Tables, sweeps and the report of a protocol with folds."""

import json
import shutil

import numpy as np
import pytest
from conftest import SHOTS, Study
from scipy import stats

FOLDS = 3


@pytest.fixture(scope="module")
def folded(reference, tmp_path_factory):
    """Each fold tests four people of its own, with the next four as dev."""
    study = Study(shutil.copytree(reference.root, tmp_path_factory.mktemp("folded") / "study"))
    shutil.rmtree(study.protocol)
    shutil.rmtree(study.work)
    for fold in range(FOLDS):
        test, dev, train = np.split(np.roll(np.arange(16), -4 * fold), [4, 8])
        lists = {"train/for_background_model": (train, range(SHOTS))}
        for group, people in (("dev", dev), ("eval", test)):
            lists |= {f"{group}/for_enrolling": (people, [0]), f"{group}/for_probing": (people, range(1, SHOTS))}
        for name, (people, shots) in lists.items():
            rows = [f"p{p:02}/{shot}.png,p{p:02},{'fm'[p % 2]}\n" for p in people for shot in shots]
            (path := study.protocol / f"fold-0{fold + 1}/{name}.csv").parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(["path,subject_id,sex\n", *rows]))
    study.config.write_text(study.config.read_text() + "systems: [gmm, isv]\n")
    study("run", "--jobs", 1, "--until", "znorm")
    study("evaluate", "--jobs", 1)
    return study


def test_rows_are_the_means_of_the_single_folds(folded):
    mean = folded.rows()[-1]
    singles = [folded.rows(fold=number + 1)[-1] for number in range(FOLDS)]
    for key in ("dev_eer", "eval_hter", "accuracy"):
        values = [row[key] for row in singles]
        assert [fold[key] for fold in mean["folds"]] == values
        assert (mean[key], mean[f"{key}_standard_error"]) == pytest.approx((np.mean(values), stats.sem(values)))
    assert all(text in folded("run").stdout for text in ("s.e.", "fold-03"))
    assert len(json.loads(folded("results", "--json").stdout)) == 4


def test_groups_and_paired_tests_span_the_folds(folded):
    _, gmm, _, isv = json.loads(folded("evaluate", "--by", "sex", "--compare", "isv", "gmm", "--json").stdout)
    assert np.mean([line["frr"] for line in isv["conditions"]]) == pytest.approx(isv["eval_frr"])
    expected = stats.ttest_rel(*([fold["eval_hter"] for fold in row["folds"]] for row in (isv, gmm)))
    assert isv["comparisons"][0]["p"] == pytest.approx(expected.pvalue)


def test_a_sweep_chooses_over_all_folds_and_never_a_fold(folded):
    def chosen(*grid):
        rows = json.loads(folded("sweep", "--system", "isv", "--grid", "norm=none,zt", *grid, "--json").stdout)
        return [row["point"] for row in rows if row["selected"]]

    (best,) = chosen()
    assert chosen("--grid", "fold=1,2,3") == [best | {"fold": number + 1} for number in range(FOLDS)]


def test_the_report_has_each_fold(folded, tmp_path):
    folded("report", "--faces", "-o", tmp_path / "r.html")
    assert len(next(tmp_path.glob("r-parts/*each-fold.csv")).read_text().splitlines()) > 2 * FOLDS
    assert "fold-03 eval" in next(tmp_path.glob("r-parts/*protocol.csv")).read_text()
    assert str(folded.data / "p") in next(tmp_path.glob("r-parts/*worst-errors.csv")).read_text()
    assert list(tmp_path.glob("r-parts/*worst-false-accepts*.png"))
