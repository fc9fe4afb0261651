import csv
import json
import shutil

import pytest
from conftest import SHOTS, sessvar

import sessvar_cli
from sessvar_cli.systems.background import OnStatistics
from sessvar_cli.workspace import files

FUSION = {"variants": "{fine: {system: jfa, features: {block_size: 4, position: 2}}}", "fusion__systems": "[fine, isv]"}


def packed(study, system, **keys):
    """The model's file, its row of the results, and the pipeline's dev scores."""
    study("pack", "--system", system, "-o", study.root / "model.h5", **keys)
    (row,) = [row for row in study.rows("--system", system, **keys) if row["selected"]]
    study("export", "--system", system, "-o", study.root, **keys)
    with (study.root / f"{system}-{row['norm']}/scores-dev.csv").open() as file:
        scores = {
            (line["bio_ref_subject_id"], line["probe_template_id"]): float(line["score"])
            for line in csv.DictReader(file)
        }
    return study.root / "model.h5", row, scores


@pytest.mark.parametrize("norm", ["none", "z", "t", "zt", "s", "as"])
@pytest.mark.parametrize(
    ("system", "keys"), [("gmm", {}), ("mrh", {}), ("isv", {"calibrate": "true"}), ("plda", {}), ("fusion", FUSION)]
)
def test_scores_equal_the_pipelines(finished, monkeypatch, system, keys, norm):
    monkeypatch.setattr(
        "sessvar_cli.experiments.graph.select", lambda rows: [row | {"selected": row is rows[-1]} for row in rows]
    )
    path, _, scores = packed(finished, system, norm=norm, **keys)
    model = sessvar_cli.load(path)
    person = model.enroll(finished.data / "p09/0.png", finished.data / "p09/1.png")
    for probe in ("p09/4.png", "p10/7.png"):
        decision = model.verify(person, finished.data / probe)
        assert decision.score == pytest.approx(scores["p09", probe], rel=1e-3, abs=1e-3)
        assert decision.accepted == (scores["p09", probe] >= model.threshold)


def test_verify_and_identify_need_only_the_file_and_the_eyes(study):
    rows = [f"p{p:02}/{shot}.png,10,12,26,12" for p in range(16) for shot in range(SHOTS)]
    (eyes := study.root / "eyes.csv").write_text("\n".join(["path,reye_x,reye_y,leye_x,leye_y", *rows]))
    path, _, scores = packed(study, "isv", cropped="false", annotations=eyes, face__eye_distance=16, face__eye_row=10)
    assert str(study.root).encode() not in path.read_bytes()
    shutil.rmtree(study.work)
    probe = ("--probe", study.data / "p09/4.png", "--annotations", eyes)
    enrol = ("--enroll", study.data / "p09/0.png", "--enroll", study.data / "p09/1.png")
    verdict = json.loads(sessvar("verify", path, *enrol, *probe, "--json").stdout)
    assert verdict["score"] == pytest.approx(scores["p09", "p09/4.png"], abs=1e-3)
    assert "likelihood ratio" in sessvar("verify", path, *enrol, *probe).stdout
    people = ["p08", "p09", "p10", "p11"]
    (gallery := study.data / "gallery.csv").write_text(
        "path,person\n" + "".join(f"{p}/{i}.png,{p}\n" for p in people for i in (0, 1))
    )
    ranking = json.loads(sessvar("identify", path, "--gallery", gallery, *probe, "--top", 3, "--json").stdout)
    assert [row["person"] for row in ranking] == sorted(people, key=lambda p: -scores[p, "p09/4.png"])[:3]
    *table, _, answer = sessvar("identify", path, "--gallery", study.data, *probe).stdout.splitlines()
    assert len(table) == 11
    assert answer.startswith("Identified: ")


def test_other_files_and_exact_scoring_are_refused(finished):
    image = finished.data / "p09/4.png"
    for model, message in (
        (image, "not written by sessvar"),
        (finished.paths("train-ubm")[0] / "model.h5", "sessvar pack"),
    ):
        assert message in sessvar("verify", model, "--enroll", image, "--probe", image, fails=True).stderr
    for precious in (finished.data, finished.config, image):
        assert str(precious) in finished.error("pack", "-o", precious)
    for _ in range(2):
        finished("pack", "-o", finished.root / "again.h5")
    assert "scoring=linear" in finished.error("pack", "--system", "gmm", "-o", finished.root / "m.h5", scoring="exact")


def test_members_share_their_models_and_encode_a_sample_once(finished, monkeypatch):
    path, _, scores = packed(finished, "fusion", fusion__systems="[gmm, isv, jfa]")
    assert [name for name in files.shapes(path) if name.endswith("ubm/means")] == ["0/ubm/means"]
    model = sessvar_cli.load(path)
    person = model.enroll(finished.data / "p09/0.png", finished.data / "p09/1.png")
    calls = []
    encode = OnStatistics.encode
    monkeypatch.setattr(OnStatistics, "encode", lambda *arguments: calls.append(1) or encode(*arguments))
    assert model.verify(person, finished.data / "p09/4.png").score == pytest.approx(
        scores["p09", "p09/4.png"], abs=2e-3
    )
    assert len(calls) == 1
