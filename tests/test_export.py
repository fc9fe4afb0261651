import csv
import json
import shutil

import numpy as np
import pytest
from conftest import sessvar

from sessvar_cli.formats import bulk, vectors

GMM = ("--system", "gmm", "--jobs", 1)


def evaluated(*arguments):
    (row,) = json.loads(sessvar("evaluate", *arguments, "--json").stdout)
    return row


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".sessvar-exports"}


def test_exported_scores_give_the_same_figures_and_keep_ids_and_columns(finished):
    for path in finished.protocol.glob("*/*.csv"):
        path.write_text(path.read_text().replace(",p08,", ',"=Ann, ""A"" #1",').replace(",p09,", ",5%#b,"))
    expected = finished.rows("--system", "isv")[-1]
    forms = [word for form in ("bob", "4col", "5col", "kaldi") for word in ("--format", form)]
    finished("export", "--system", "isv", *forms, "-o", finished.root / "it's [here]")
    folder = finished.root / "it's [here]/isv-zt"
    for suffix in ("csv", "4col", "5col", "kaldi"):
        keys = [word for path in folder.glob(f"trials-*.{suffix}") for word in ("--trials", path)]
        row = evaluated("--dev", folder / f"scores-dev.{suffix}", "--eval", folder / f"scores-eval.{suffix}", *keys)
        for key in ("dev_eer", "eval_hter", "threshold", "eval_min_cllr", "eval_genuine", "eval_rank_1"):
            assert row[key] == pytest.approx(expected[key], rel=1e-6)
    assert "5%#b p09/2.png target\n" in (folder / "trials-dev.kaldi").read_text()
    rows = list(csv.DictReader((folder / "scores-dev.csv").read_text().splitlines()))
    assert {row["bio_ref_subject_id"] for row in rows} == {'\'=Ann, "A" #1', "5%#b", "p10", "p11"}
    assert {row["probe_camera"] for row in rows} == {"a", "b"}
    assert "bio_ref_camera" in rows[0]


@pytest.mark.parametrize("name", ["gmm-zt/scores-eval.csv", "ubm.hdf5"])
def test_export_replaces_only_its_own_files(finished, name):
    export = "export", *GMM, "--format", "bob", "--format", "ubm", "-o", (folder := finished.root / "out")
    finished(*export)
    first = contents(folder)
    finished(*export, ubm__iterations=1)
    assert all(content != first[path] for path, content in contents(folder).items())
    with (folder / name).open("ab") as file:
        file.write(b"mine")
    before = contents(folder)
    assert f"{name} exists already" in finished.error(*export)
    assert contents(folder) == before


def test_an_interrupted_export_changes_nothing(finished, monkeypatch):
    def interrupted(path, *arguments):
        write(path, *arguments)
        if "eval" in path.name:
            raise KeyboardInterrupt

    finished("export", *GMM, "-o", folder := finished.root / "out")
    before, write = contents(folder), bulk.write
    monkeypatch.setattr(bulk, "write", interrupted)
    assert "Stopped" in finished.error("export", *GMM, "--format", "bob", "--format", "4col", "-o", folder, relevance=9)
    assert contents(folder) == before


def test_exported_embeddings_give_the_same_figures(finished):
    keys = {"ivector__dimensions": 4, "ivector__iterations": 2}
    expected = finished.rows("--system", "ivector", "--jobs", 1, **keys)
    finished("export", "--system", "ivector", "--format", "embeddings", "--format", "ark", "-o", finished.root, **keys)
    npz, archive, index = (vectors.read(finished.root / f"embeddings-ivector.{end}") for end in ("npz", "ark", "scp"))
    assert len(npz.ids) == 160
    assert npz.ids == archive.ids == index.ids
    assert np.array_equal(npz.values, archive.values)
    assert np.array_equal(npz.values, index.values)
    rows = finished.rows(
        "--system", "embeddings", embeddings=finished.root / "embeddings-ivector.scp", backend__scoring="cosine"
    )
    assert [row["threshold"] for row in rows] == pytest.approx([row["threshold"] for row in expected], rel=1e-4)
    assert "has embeddings" in finished.error("export", *GMM, "--format", "ark", "-o", finished.root)


def test_each_fold_gets_a_folder(finished):
    lists = finished.protocol.rename(finished.root / "lists")
    for fold in ("fold-01", "fold-02"):
        shutil.copytree(lists, finished.protocol / fold)
    second = finished.protocol / "fold-02"
    (second / "dev").rename(second / "was-dev")
    (second / "eval").rename(second / "dev")
    (second / "was-dev").rename(second / "eval")
    finished("export", *GMM, "--format", "5col", "--format", "ubm", "-o", folder := finished.root / "out")
    assert (folder / "fold-01/gmm-zt/scores-dev.5col").read_text().startswith("p08 ")
    assert (folder / "fold-02/gmm-zt/scores-dev.5col").read_text().startswith("p12 ")
    assert (folder / "fold-02/ubm.hdf5").is_file()


def test_files_of_an_earlier_export_are_mentioned(finished):
    export = "export", *GMM, "-o", finished.root / "out"
    finished(*export)
    assert "earlier export" not in finished(*export).stderr
    assert "not replaced: gmm-zt/scores-dev.csv, gmm-zt/scores-eval.csv." in finished(*export, norm="none").stderr
