"""Systems that come from elsewhere: pretrained, embeddings, scores and packed."""

import json
import shutil

import cv2
import numpy as np
import pytest
from conftest import PEOPLE, SHOTS, Study, sessvar, write_lists
from PIL import Image
from scipy.ndimage import gaussian_filter

import sessvar_cli
from sessvar_cli.systems.conventions import ARCFACE_EYES, CONVENTIONS
from sessvar_cli.systems.pretrained import PretrainedOptions

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

EYES = "[0.3, 0.4, 0.7, 0.4]"
PLAIN = PretrainedOptions(mirror=False)


def write_network(path, shape, seed=0):
    """A random projection: of a face's local means, or of a recording's mean squares over time."""
    rng, node = np.random.default_rng(seed), onnx.helper.make_node
    if len(shape) == 4:
        size = 3 * (shape[2] // 8) ** 2
        nodes = [node("AveragePool", ["x"], ["a"], kernel_shape=[8, 8], strides=[8, 8]), node("Flatten", ["a"], ["b"])]
    else:
        size = shape[-1] if len(shape) == 3 else 1
        nodes = [node("Mul", ["x", "x"], ["a"]), node("ReduceMean", ["a"], ["b"], axes=[1], keepdims=size == 1)]
    weights = rng.normal(size=(size, 64)).astype(np.float32)
    weights -= weights.mean(0) * (size > 1)
    graph = onnx.helper.make_graph(
        [*nodes, node("MatMul", ["b", "w"], ["y"])],
        "tiny",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [shape[0], 64])],
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def extend(study, text):
    study.config.write_text(study.config.read_text() + text)
    return study


def scores(study, system, norm="none", group="dev", **keys):
    overrides = {key.replace("__", "."): value for key, value in keys.items()} | {"systems": [system]}
    return sessvar_cli.run(study.config, overrides, jobs=1).scores(group, system, norm)


@pytest.fixture
def networked(finished):
    write_network(finished.root / "net.onnx", [1, 3, 112, 112])
    return extend(
        finished,
        f"pretrained: {{model: net.onnx, input: arcface, eyes: {EYES}}}\n"
        "systems: [net]\nfusion: {systems: [net, isv]}\n"
        "variants: {net: {system: pretrained, norm: none}, back: {system: pretrained, backend: {scoring: plda}}}\n",
    )


def test_the_sface_input_is_opencvs(tmp_path, rng):
    recogniser = cv2.FaceRecognizerSF.create(str(write_network(tmp_path / "n.onnx", [1, 3, 112, 112])), "")
    photo = gaussian_filter(rng.uniform(0, 255, (200, 180, 3)), (2, 2, 0))
    photo = ((photo - photo.min()) / np.ptp(photo) * 255).astype(np.uint8)
    template = np.array([*ARCFACE_EYES, 56.0252, 71.7366, 41.5493, 92.3655, 70.7299, 92.2041]).view(complex)
    points = (template * 1.2 * np.exp(0.1j) + (25 + 20j)).view(float)
    aligned = recogniser.alignCrop(photo[..., ::-1].copy(), np.array([[0, 0, 1, 1, *points, 1]], np.float32))
    (ours,) = CONVENTIONS["sface"].views(Image.fromarray(photo), tuple(points[:4]), PLAIN)
    np.testing.assert_allclose(ours, aligned[..., ::-1].transpose(2, 0, 1), atol=1.5)

    from sessvar_cli.formats.onnx_network import OnnxNetwork

    theirs, embedding = recogniser.feature(aligned)[0], OnnxNetwork((tmp_path / "n.onnx").read_bytes())(ours)
    assert np.linalg.norm(embedding - theirs) < 0.01 * np.linalg.norm(theirs)
    (arcface,) = CONVENTIONS["arcface"].views(Image.fromarray(photo), tuple(points[:4]), PLAIN)
    blob = cv2.dnn.blobFromImage(aligned, 1 / 127.5, (112, 112), (127.5,) * 3, swapRB=True)  # as InsightFace does
    np.testing.assert_allclose(arcface, blob[0], atol=0.012)


def test_the_dlib_input_is_dlibs_chip(shared):
    dlib = pytest.importorskip("dlib")
    from sessvar_cli.modalities.face import detector

    photo = Image.open(shared / "data/lfw/Aaron_Peirsol/Aaron_Peirsol_0003.jpg").convert("RGB")
    eyes = detector.detect(photo).eyes
    points = [dlib.point(*map(round, point)) for point in detector.landmarks(photo, eyes)]
    theirs = dlib.get_face_chip(np.asarray(photo), dlib.full_object_detection(dlib.rectangle(0, 0, 9, 9), points))
    (ours,) = CONVENTIONS["dlib"].views(photo, eyes, PretrainedOptions(mirror=False, align="landmarks"))
    assert np.abs(ours.transpose(1, 2, 0) - theirs).mean() < 4


def test_the_wespeaker_input_is_kaldis(rng):
    kaldi = pytest.importorskip("kaldi_native_fbank")
    wave, options = rng.uniform(-0.3, 0.3, 8000).astype(np.float32), kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, "hamming", 80
    online = kaldi.OnlineFbank(options)
    online.accept_waveform(16000, (32768 * wave).tolist())
    theirs = np.array([online.get_frame(i) for i in range(online.num_frames_ready)])
    np.testing.assert_allclose(CONVENTIONS["wespeaker"].views(wave, None, PLAIN)[0], theirs - theirs.mean(0), atol=2e-3)


def test_a_network_is_keyed_by_its_content_and_needs_no_training_set(networked):
    for shard in ("1/2", "0/2"):
        networked("embed", "--shard", shard)
    assert "embed (test)" not in networked.built("--system", "net", "--system", "back")
    first = scores(networked, "net").score
    shutil.copy(networked.root / "net.onnx", networked.root / "same.onnx")
    assert not networked.built(pretrained__model=networked.root / "same.onnx")
    shutil.rmtree(networked.protocol / "train")
    np.testing.assert_array_equal(scores(networked, "net").score, first)
    assert "no training set" in networked.error("run", "--system", "back")
    assert not np.allclose(scores(networked, "net", pretrained__mirror=False).score, first)
    write_network(networked.root / "net.onnx", [1, 3, 112, 112], seed=1)
    assert not np.allclose(scores(networked, "net").score, first)


def test_a_packed_fusion_holds_the_network_and_can_be_evaluated_without_its_training_set(networked):
    networked("pack", "--system", "fusion", "-o", networked.root / "model.h5")
    (row,) = [row for row in networked.rows("--system", "fusion") if row["selected"]]
    expected = scores(networked, "fusion", row["norm"])
    assert str(networked.root).encode() not in (networked.root / "model.h5").read_bytes()
    for folder in (networked.work, networked.protocol / "train"):
        shutil.rmtree(folder)
    (networked.root / "net.onnx").unlink()
    found = scores(networked, "packed", packed=networked.root / "model.h5")
    np.testing.assert_allclose(found.score, expected.score, atol=2e-3)

    networked(
        "pack", "--system", "packed", "-o", networked.root / "again.h5", packed=networked.root / "model.h5", norm="none"
    )
    model = sessvar_cli.load(networked.root / "again.h5")
    person = model.enroll(*(networked.data / found.model[0] / f"{shot}.png" for shot in (0, 1)))
    assert model.verify(person, networked.data / found.probe[0]).score == pytest.approx(found.score[0], abs=2e-3)
    keys = {"packed": networked.root / "model.h5", "modality": "features"}
    over_itself = ("pack", "--system", "packed", "-o", keys["packed"])
    assert "would be lost" in networked.error(*over_itself, packed=keys["packed"], norm="none")
    assert "modality=face" in networked.error("run", "--system", "packed", **keys)


def test_packed_members_that_differ_only_in_norm_score_as_in_the_pipeline(finished):
    extend(finished, "systems: [fusion]\nfusion: {systems: [isv, gmm, raw]}\nvariants: {raw: {system: isv, norm: z}}\n")
    finished("pack", "-o", finished.root / "model.h5")
    (row,) = [row for row in finished.rows() if row["selected"]]
    found = scores(finished, "packed", packed=finished.root / "model.h5")
    np.testing.assert_allclose(found.score, scores(finished, "fusion", row["norm"]).score, atol=2e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"input": "dlib"}, "its input 'x' has the shape (1, 3, 112, 112), and pretrained.input=dlib gives (N, 3, 150"),
        ({"input": "null"}, "choose from: sface, arcface, dlib"),
        ({"input": "wespeaker"}, "choose from: sface, arcface, dlib"),
        ({"model": "sfcae"}, "Did you mean 'sface'"),
        ({"model": "SFace"}, "has its own input"),
        ({"model": "sface", "input": "null"}, "save it as face_recognition_sface_2021dec.onnx"),
        ({"model": "null"}, "Set pretrained.model"),
        ({"model": __file__}, "not an ONNX network"),
        ({"eyes": "[0.7, 0.4, 0.3, 0.4]"}, "right eye comes first"),
        ({"output": "z"}, "it gives y [1, 64]. Name the embedding"),
        ({"eyes": "null"}, "Cannot tell where the eyes lie"),
    ],
)
def test_a_network_that_cannot_be_used_is_refused_by_name(networked, monkeypatch, keys, message):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(networked.root / "hub"))
    assert message in networked.error(**{f"pretrained__{key}": value for key, value in keys.items()})


def test_one_of_several_outputs_must_be_named(networked):
    expected = scores(networked, "net").score
    network = onnx.load(networked.root / "net.onnx")
    network.graph.output.insert(0, onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [1, 588]))
    onnx.save(network, networked.root / "net.onnx")
    assert "it gives b [1, 588] and y [1, 64]" in networked.error()
    np.testing.assert_array_equal(scores(networked, "net", pretrained__output="y").score, expected)


def test_weights_in_a_second_file_are_refused(networked, monkeypatch):
    monkeypatch.chdir(networked.root)
    onnx.save(onnx.load("net.onnx"), "net.onnx", save_as_external_data=True, location="weights")
    assert "weights in the one file" in networked.error()


@pytest.mark.parametrize(("input", "shape"), [("wespeaker", ["N", "T", 80]), ("waveform", [1, "samples"])])
def test_speech_networks_hear_degraded_probes(tmp_path, rng, input, shape):
    soundfile, study = pytest.importorskip("soundfile"), Study(tmp_path)
    for person in (*PEOPLE["dev"], *PEOPLE["eval"]):
        (study.data / f"p{person:02}").mkdir(parents=True)
        for shot in range(SHOTS):
            soundfile.write(study.data / f"p{person:02}/{shot}.wav", rng.uniform(-0.1, 0.1, 3000), 16000)
    write_lists(study.protocol, ".wav")
    shutil.rmtree(study.protocol / "train")
    write_network(tmp_path / "net.onnx", shape)
    study.config.write_text(
        "{data: data, protocol: protocol, work: work, modality: speech, systems: pretrained, norm: none,"
        f" pretrained: {{model: net.onnx, input: {input}}}}}"
    )
    study("embed")
    study("embed", degrade__snr=0)
    assert study.digests("embed") != study.digests("embed", degrade__snr=0)


@pytest.fixture
def vectors(study, rng):
    """No images, and a table whose ids are spelt as another tool might."""
    centres = rng.normal(size=(16, 20))
    study.table = {
        f"p{person:02}/{shot}.png": centres[person] + rng.normal(size=20)
        for person in range(16)
        for shot in range(SHOTS)
    }
    shutil.rmtree(study.data)
    study.config.write_text(
        "{protocol: protocol, work: work, cohort: {from_other_group: true}, systems: [theirs],"
        " variants: {theirs: {system: embeddings, embeddings: table.npz}}}"
    )
    study.save = lambda: np.savez(
        study.root / "table.npz", **{id.upper().removesuffix(".PNG"): vector for id, vector in study.table.items()}
    )
    study.save()
    return study


def test_embeddings_score_by_cosine_or_through_the_back_end(vectors):
    def unit(vector):
        return vector / np.linalg.norm(vector)

    found = scores(vectors, "theirs")
    for model, probe, score in zip(found.model, found.probe, found.score, strict=True):
        enrolled = unit(sum(unit(vectors.table[f"{model}/{shot}.png"]) for shot in (0, 1)))
        assert score == pytest.approx(enrolled @ unit(vectors.table[probe]), abs=1e-5)
    rows = json.loads(vectors("sweep", "--grid", "backend.scoring=plain,cosine,plda", "--json").stdout)
    assert len({row["threshold"] for row in rows}) == 3
    assert max(row["dev_eer"] for row in rows) < 25
    assert "cannot encode a new sample" in vectors.error("pack", "-o", vectors.root / "model.h5")


def test_a_missing_or_copied_vector_is_named(vectors):
    kept = vectors.table.pop("p09/4.png")
    vectors.save()
    for command in ("check", "run"):
        assert "no vector for 'p09/4.png'" in vectors.error(command)
    assert vectors.rows(skip_unreadable="true")[0]["dev_not_acquired"] == 4
    vectors.table |= {"p09/4.png": kept, "p09/0.png": kept}
    vectors.save()
    assert "p09/4.png" in vectors.error()


@pytest.mark.parametrize("spelling", ["/mnt/faces/{}", "C:\\faces\\{}", "./{}"])
def test_vectors_are_found_by_longer_paths(vectors, spelling):
    expected = scores(vectors, "theirs").score
    np.savez(vectors.root / "table.npz", ids=list(map(spelling.format, vectors.table)), x=list(vectors.table.values()))
    np.testing.assert_array_equal(scores(vectors, "theirs").score, expected)


def test_init_takes_vectors_named_after_their_images(vectors):
    for id, vector in vectors.table.items():
        (path := vectors.root / "saved" / id).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, vector)
    sessvar("init", vectors.root / "saved", "-o", vectors.root / "new")
    assert Study(vectors.root / "new").rows()[0]["dev_eer"] < 25


def test_the_number_of_training_people_is_a_setting_of_whatever_they_train(vectors):
    for people in (4, 6):
        assert "changes nothing" not in vectors("run", backend__scoring="cosine", train__people=people).stderr
    rows = json.loads(vectors("results", "--json").stdout)
    assert {row["settings"]["train.people"] for row in rows} == {4, 6}


@pytest.fixture
def rival(finished):
    forms = [word for form in ("bob", "4col", "kaldi") for word in ("--format", form)]
    finished("export", "--system", "gmm", *forms, "-o", finished.root / "out")
    return finished


def with_files(study, suffix, more=""):
    files = ", ".join(f"{group}: out/gmm-none/scores-{group}.{suffix}" for group in ("dev", "eval"))
    return extend(study, f"variants: {{rival: {{system: scores, scores: {{{files}}}{more}}}}}\n")


@pytest.mark.parametrize("suffix", ["csv", "4col", "kaldi"])
def test_score_files_join_by_id_and_are_fused_and_compared(rival, suffix):
    with_files(rival, suffix)
    header, *lines = (path := rival.root / f"out/gmm-none/scores-dev.{suffix}").read_text().splitlines()
    path.write_text("\n".join([header, *reversed(lines)]))
    np.testing.assert_allclose(scores(rival, "rival").score, scores(rival, "gmm").score, rtol=1e-6)
    ours, theirs = (scores(rival, "fusion", fusion__systems=[name, "isv"]).score for name in ("gmm", "rival"))
    np.testing.assert_allclose(theirs, ours, atol=1e-4)
    rows = rival.rows("--system", "rival", "--system", "gmm")
    assert [row["norm"] for row in rows] == ["none", "none", "zt"]
    arguments = ("--system", "rival", "--system", "gmm", "--compare", "rival", "gmm", "--json")
    assert json.loads(rival("evaluate", *arguments).stdout)[0]["comparisons"][0]["difference"] == pytest.approx(
        rows[0]["eval_hter"] - rows[2]["eval_hter"]
    )


def test_a_missing_trial_and_distances_are_errors(rival):
    with_files(rival, "kaldi")
    expected = scores(rival, "rival").score
    paths = sorted(rival.root.glob("out/gmm-none/scores-*.kaldi"))
    for path in paths:
        rows = map(str.split, path.read_text().splitlines())
        path.write_text("".join(f"{model} {probe} {-float(score)}\n" for model, probe, score in rows))
    assert "distances: true" in rival.error("run", "--system", "rival")
    np.testing.assert_array_equal(scores(rival, "rival", scores__distances=True).score, expected)
    paths[0].write_text(paths[0].read_text().partition("\n")[2])
    for command in ("check", "run"):
        assert "no score for 1 of 128 trials, such as 'p08 p08/2.png'" in rival.error(command, "--system", "rival")


@pytest.mark.parametrize("calibrate", [False, True])
def test_scores_that_float32_cannot_tell_apart_keep_their_order(rival, calibrate):
    with_files(rival, "kaldi")
    (expected,) = rival.rows("--system", "rival")
    for path in rival.root.glob("out/gmm-none/scores-*.kaldi"):
        rows = map(str.split, path.read_text().splitlines())
        path.write_text("".join(f"{model} {probe} {1 + 1e-9 * float(score)!r}\n" for model, probe, score in rows))
    (found,) = rival.rows("--system", "rival", calibrate=calibrate)
    assert (found["dev_eer"], found["eval_hter"]) == (expected["dev_eer"], expected["eval_hter"])
    rival("export", "--system", "rival", "--format", "4col", "-o", rival.root / "again")
    lines = (rival.root / "again/rival-none/scores-dev.4col").read_text().splitlines()
    assert len({line.split()[-1] for line in lines}) == len(lines)
    assert "norm changes nothing" in rival("run", "--system", "rival", norm="s").stderr


def test_score_files_that_hold_the_cohorts_trials_are_normalised(rival, rng):
    with_files(rival, "kaldi", ", norm: z")
    assert "includes the cohort's" in rival.error("run", "--system", "rival")
    cohorts = {}
    for group, other in (("dev", "eval"), ("eval", "dev")):
        with (rival.root / f"out/gmm-none/scores-{group}.kaldi").open("a") as file:
            for model in PEOPLE[group]:
                probes = [f"p{person:02}/{shot}.png" for person in PEOPLE[other] for shot in range(2, SHOTS)]
                cohorts[f"p{model:02}"] = values = rng.normal(size=len(probes))
                file.writelines(f"p{model:02} {probe} {value}\n" for probe, value in zip(probes, values, strict=True))
    raw, normalised = scores(rival, "rival"), scores(rival, "rival", "z")
    cohort = np.array([cohorts[model] for model in raw.model])
    np.testing.assert_allclose(normalised.score, (raw.score - cohort.mean(1)) / cohort.std(1, ddof=1), atol=1e-4)


def test_a_batch_script_is_written_for_each_stage_of_a_network(networked):
    folder = networked("submit", "--dry-run", "--system", "back").stdout.strip()
    scripts = sorted(path.stem.partition("-")[2] for path in networked.work.joinpath(folder).glob("*.sbatch"))
    assert scripts == ["embed", "enroll", "evaluate", "score", "znorm"]
    assert sessvar("check", networked.config).stdout.endswith("No problems found.\n")
