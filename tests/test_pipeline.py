"""The stages and their artifacts, through the command line."""

import json
import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from conftest import face, sessvar
from PIL import Image

from sessvar_cli.cli import main
from sessvar_cli.modalities.face import images
from sessvar_cli.workspace import files

STAGES = [
    "preprocess",
    "extract",
    "train-ubm",
    "stats",
    "train-isv",
    "train-jfa",
    "enroll",
    "score",
    "znorm",
    "evaluate",
]


def scores(study, system, **keys):
    with h5py.File(study.paths("znorm", "--system", system, **keys)[0] / "dev.h5") as file:
        return file["scores"][()]


def test_stage_by_stage_equals_run_for_any_jobs(study, reference):
    for stage in STAGES:
        result = study(stage, "--jobs", 3)
    assert "eval HTER" in result.stdout
    assert "32 genuine and 96 impostor trials" in result.stdout
    assert study.digests() == reference.digests()
    assert not study.built()


def test_json_has_one_row_for_each_system_and_norm(reference):
    rows = reference.rows()
    assert [(row["system"], row["norm"]) for row in rows] == [
        (s, n) for s in ("gmm", "mrh", "isv", "jfa") for n in ("none", "zt")
    ]
    (chosen,) = [row for row in rows if row["selected"]]
    assert chosen["dev_eer"] == min(row["dev_eer"] for row in rows) < 20
    assert json.loads(reference("evaluate", "--json").stdout) == rows


def test_a_changed_setting_redoes_only_what_follows(finished):
    assert "to do: isv.n_x 4 -> 6" in finished("status", isv__n_x=6).stdout
    assert finished.built(isv__n_x=6) == {
        f"{stage} (isv)" for stage in ("train-isv", "enroll", "score", "znorm", "evaluate")
    }
    assert "isv.n_x=6" in finished("evaluate", isv__n_x=6).stdout
    assert not finished.built()
    table = sessvar("results", "--work", finished.work).stdout
    assert table.split()[:3] == ["system", "norm", "isv.n_x"]
    assert len(table.splitlines()) == 11


@pytest.mark.parametrize(
    "change",
    [
        "seed=1",
        "face.tan_triggs=false",
        "face.width=26",
        "features.block_size=5",
        "features.n_dct=9",
        "features.step=2",
        "features.position=2",
        "ubm.components=7",
        "ubm.vectors=5000",
        "ubm.iterations=3",
        "ubm.variance_floor=0.5",
        "relevance=8",
        "isv.iterations=2",
        "isv.passes=2",
        "train.people=6",
        "scoring=exact",
        "scoring=exact-shared",
        "norm=s",
    ],
)
def test_every_setting_reaches_the_scores(finished, change):
    key, value = change.split("=")
    finished("run", "--system", "isv", **{key: value})
    assert not np.allclose(scores(finished, "isv", **{key: value}), scores(finished, "isv"))


def test_a_replaced_image_is_noticed_even_with_its_old_time_and_redoes_one_shard(finished):
    path = finished.data / "p09/5.png"
    finished("status")
    before = path.stat()
    Image.fromarray(face(99, 0)).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "the test samples changed" in finished("status").stdout
    log = finished("run").stderr
    assert "train" not in log
    assert len({path.stat().st_ino for path in finished.work.glob("stats/*/*.h5")}) == 5


def test_moving_the_data_or_reordering_rows_changes_nothing(finished, tmp_path):
    moved = shutil.move(finished.data, tmp_path / "elsewhere")
    header, *rows = (path := finished.protocol / "dev/for_probing.csv").read_text().splitlines()
    path.write_text("\n".join([header, *reversed(rows)]))
    assert not finished.built("--data", moved)


def test_changed_probes_do_not_retrain(finished):
    path = finished.protocol / "dev/for_probing.csv"
    path.write_text("\n".join(path.read_text().splitlines()[:-1]))
    assert not [name for name in finished.built() if "train" in name]


def test_a_stage_without_its_input_runs_nothing_and_names_the_command(study):
    message = study.error("stats", isv__n_x=5)
    assert f"Run first: sessvar preprocess {study.config} --set isv.n_x=5" in message
    assert not list(study.work.glob("*/*/*.h5"))


def test_force_redoes_the_named_stage_and_an_equal_outcome_keeps_what_follows(finished):
    assert "train-ubm" in finished("train-ubm", "--force").stderr
    assert finished.built("--until", "stats", "--force") == {"stats (train)", "stats (test)"}
    assert not finished.built()


def test_the_settings_line_holds_only_what_differs_from_the_recipe(study):
    study.config.write_text("extends: faces\ndata: data\nprotocol: protocol\nwork: work\ncropped: true\nnorm: none")
    output = study("run", ubm__components=4, features__step=8).stdout
    assert output.splitlines()[-2:] == [
        "Settings: the recipe faces, with features.step=8, ubm.components=4, norm=none, cropped=true.",
        "Automatic sizes: isv.n_x=25.",
    ]


def test_a_config_that_is_edited_during_a_run_does_not_cost_its_table(study, monkeypatch):
    decode = images.decode
    monkeypatch.setattr(images, "decode", lambda data: study.config.write_text("ubm: [") and decode(data))
    assert "Settings: the defaults, with" in study("run", "--system", "gmm").stdout


def test_thinning_shows_wherever_a_setting_does(finished):
    assert "ubm.thinning true -> false" in finished("status", ubm__thinning=False).stdout
    assert "changes nothing" not in finished("run", "--system", "gmm", ubm__thinning=False).stderr
    assert "ubm.thinning" in finished("results").stdout


def test_status_compares_a_system_with_its_own_last_run_and_not_a_variants(study):
    study.config.write_text(study.config.read_text() + "variants: {big: {system: gmm, ubm: {components: 9}}}")
    systems = ["--system", "gmm", "--system", "big"]
    study("run", *systems)
    said = study("status", *systems, ubm__components=5).stdout
    assert ("8 -> 5" in said, "9 -> 5" in said) == (True, False)


def test_sparse_trials_are_a_subset_of_the_dense_ones(finished):
    dense = scores(finished, "isv")
    trials = [(model, probe) for probe in range(32) for model in {probe // 8, probe % 3}]
    rows = [f"p{8 + model:02},p{8 + probe // 8:02}/{2 + probe % 8}.png" for model, probe in trials]
    finished.append("dev/for_matching.csv", "enroll_template_id,probe_template_id", *rows)
    assert finished.rows()[0]["dev_impostor"] == len(trials) - 32
    expected = [dense[probe, model] for probe, model in sorted(trial[::-1] for trial in trials)]
    np.testing.assert_allclose(scores(finished, "isv"), expected, atol=1e-4)


@pytest.mark.parametrize("kept", [0, 1 << 30], ids=["models on disk", "models in memory"])
@pytest.mark.parametrize("norm", ["zt", "as"])
def test_few_listed_trials_are_scored_and_stored_alone(finished, monkeypatch, rng, kept, norm):
    dense = {name: scores(finished, name, norm=norm) for name in ("isv", "mrh") if finished("run", norm=norm)}
    trials = sorted({(probe, model) for probe in range(30) for model in (probe // 8, rng.integers(4))})
    rows = [f"p{8 + model:02},p{8 + probe // 8:02}/{2 + probe % 8}.png" for probe, model in trials]
    finished.append("dev/for_matching.csv", "enroll_template_id,probe_template_id", *rng.permutation(rows))
    for name, value in {"SPARSE": 1, "PIECE_BYTES": 1, "KEPT_BYTES": kept}.items():
        monkeypatch.setattr(f"sessvar_cli.stages.scoring.{name}", value)
    finished("run", norm=norm)
    for name, expected in dense.items():
        np.testing.assert_allclose(scores(finished, name, norm=norm), [expected[one] for one in trials], atol=1e-4)
    stored = [files.read(path)[1] for path in finished.paths("score", "--system", "isv")[0].glob("dev-probes-*")]
    assert sum(part["scores"].size for part in stored) == len(trials)


def test_variants_that_differ_in_tan_triggs_decode_once_and_store_the_same(study, reference, monkeypatch):
    decoded, decode = [], images.decode
    monkeypatch.setattr(images, "decode", lambda data: decoded.append(1) or decode(data))
    study.config.write_text(study.config.read_text() + "variants: {plain: {system: gmm, face: {tan_triggs: false}}}")
    study("preprocess", "--system", "gmm", "--system", "plain")
    assert len(decoded) == len(list(study.data.rglob("*.png")))
    assert study.digests("preprocess") == reference.digests("preprocess")


def test_a_groups_own_cohort_wins_over_that_of_train(finished):
    before = scores(finished, "gmm")
    for name, source in (("for_tnorm", "for_enrolling"), ("for_znorm", "for_probing")):
        shutil.copy(finished.protocol / "train/for_background_model.csv", finished.protocol / f"train/{name}.csv")
        shutil.copy(finished.protocol / f"eval/{source}.csv", finished.protocol / f"dev/{name}.csv")
    finished("run")
    np.testing.assert_array_equal(scores(finished, "gmm"), before)


def test_the_ubm_can_train_on_a_subset_and_ignores_the_rest(study):
    lines = (study.protocol / "train/for_background_model.csv").read_text().splitlines()
    study.append("train/part.csv", *lines[:41])
    study("run", ubm__subset="part")
    Image.fromarray(face(99, 0)).save(study.data / "p07/0.png")
    built = study.built(ubm__subset="part")
    assert "train-isv (isv)" in built
    assert "train-ubm (ubm)" not in built


def test_no_cap_streams_every_vector_and_a_small_memory_gives_the_same(study, reference, monkeypatch):
    monkeypatch.setattr("sessvar_cli.workspace.memo.BUDGET", 0)
    study("run", ubm__vectors="null")
    assert study.digests(ubm__vectors="null") == reference.digests()


def test_black_images_give_no_nan(study):
    for name in ("p00/0", "p08/0", "p09/4", "p13/5"):
        Image.new("L", (36, 40)).save(study.data / f"{name}.png")
    assert all(row["dev_not_acquired"] == row["eval_not_acquired"] == 0 for row in study.rows())


def test_without_eval_the_eer_stands_alone(study):
    shutil.rmtree(study.protocol / "eval")
    assert "HTER" not in study("run", norm="none").stdout
    assert study.rows(norm="none")[0]["eval_hter"] is None


def test_ivectors_variants_and_fusion(study):
    study.config.write_text(
        study.config.read_text()
        + "variants: {fine: {system: isv, features: {block_size: 4}}}\nfusion: {systems: [fine, gmm]}\n"
        + "systems: [ivector, plda, fine, fusion]\nivector: {dimensions: 12}\nbackend: {lda: 6}\nnorm: as\n"
    )
    rows = {(row["system"], row["norm"]): row for row in study.rows()}
    alone = study.rows("--system", "isv", features__block_size=4)[-1]
    assert rows["fine", "as"]["threshold"] == alone["threshold"]
    assert rows["ivector", "as"]["threshold"] != rows["plda", "as"]["threshold"]
    assert rows["fusion", "as"]["cross_validated"]
    assert rows["fusion", "as"]["dev_cllr"] < 1
    assert "variants.fine.features.block_size=4" in study("evaluate").stdout
    assert study.built(backend__lda=5) >= {"train-ivector (back end)"}
    assert "train-ivector (ivector)" not in study.built(backend__lda=4)


def test_files_explain_themselves(reference):
    (folder,) = reference.paths("train-isv")
    assert "isv.n_x: 4" in sessvar("inspect", folder).stdout
    assert "U: float32 (8, 10, 4)" in sessvar("inspect", folder / "model.h5").stdout
    with h5py.File(reference.paths("stats")[0] / "00000.h5") as file:
        assert (file.attrs["format_version"], file["ids"][0]) == (1, b"p00/0.png")
        assert file["counts"][0].sum() == pytest.approx(file["lengths"][0])
    assert "not an artifact" in sessvar("inspect", reference.data, fails=True).stderr


@pytest.mark.parametrize("command", main.commands)
def test_help_has_an_example(command):
    assert f"sessvar {command}" in sessvar(command, "--help").stdout.partition("Example:")[2]


def test_help_imports_nothing_heavy_and_a_run_imports_no_extra(study):
    def imported(*arguments):
        code = "import sys; from sessvar_cli.cli import main; main(standalone_mode=False); print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split())

    assert not imported("--help") & {"numpy", "pydantic", "h5py"}
    assert not imported("run", str(study.config)) & {"torch", "distributed", "dlib", "soundfile", "matplotlib"}
