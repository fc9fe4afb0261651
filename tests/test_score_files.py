import json
import tarfile

import pytest
from conftest import sessvar


def evaluated(*arguments):
    (row,) = json.loads(sessvar("evaluate", *arguments, "--json").stdout)
    return row


@pytest.mark.parametrize(("form", "suffix"), [("bob", "csv"), ("4col", "4col"), ("5col", "5col"), ("kaldi", "kaldi")])
def test_exported_scores_give_the_same_figures(finished, form, suffix):
    for path in finished.protocol.glob("*/*.csv"):
        path.write_text(path.read_text().replace(",p08,", ",=Ann #1,"))
    expected = finished.rows("--system", "isv")[-1]
    finished("export", "--system", "isv", "--format", form, "-o", finished.root)
    folder = finished.root / "isv-zt"
    keys = [word for path in folder.glob("trials-*") for word in ("--trials", path)]
    row = evaluated("--dev", folder / f"scores-dev.{suffix}", "--eval", folder / f"scores-eval.{suffix}", *keys)
    for key in ("dev_eer", "eval_hter", "threshold", "eval_min_cllr", "eval_genuine", "eval_impostor"):
        assert row[key] == pytest.approx(expected[key], rel=1e-6)
    assert row["eval_rank_1"] == (None if form == "kaldi" else expected["eval_rank_1"])
    assert form != "bob" or ",=" not in (folder / "scores-dev.csv").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "1 2.5\n1 0.5\n-1 1.5\n-1 -1\n-1 nan",
        "2.5 target\n0.5 target\n1.5 nontarget\n-1 nontarget\nnan nontarget",
        "007 007 a 2.5\n7 7 b 0.5\n007 7 b 1.5\n7 007 a -1\n7 NA c NaN",
        "\ufeffScores\r\nSCORE;probe_reference_id;bio_ref_reference_id\r\n2,5;a;a\r\n\r\n0,5;b;b\r\n1,5;b;a\r\n-1;a;b\r\n;c;b",
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_formats_of_other_tools(tmp_path, text, packed):
    (path := tmp_path / "scores").write_bytes(text.encode())
    if packed:
        with tarfile.open(path := tmp_path / "scores.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "scores", "scores")
    row = evaluated("--dev", path)
    assert (row["dev_eer"], row["threshold"], row["eval_hter"], row["dev_not_acquired"]) == (50, 1, None, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a a p 1\na b p", "scores:2: expected 4 columns"),
        ("a a p 1\na b p high", "scores:2: 'high' is not a number"),
        ("a a p 1\na b p inf", "not a finite number"),
        ("a a p 1", "both genuine and impostor"),
        ("ann Ann p 1\nann ben q 0", "the same person as"),
        ("a p 1", "--trials"),
        ("1 2\n1 1.5\n-1 0.5\n2 0.5", "scores:4: '2' is no known label"),
        ("", "not a score file"),
    ],
)
def test_bad_score_files(tmp_path, text, message):
    (tmp_path / "scores").write_text(text)
    assert message in sessvar("evaluate", "--dev", tmp_path / "scores", fails=True).stderr
