"""A pretrained face network: from JPEG to embedding against dlib, and the `embed` command against ONNX Runtime."""

from importlib.metadata import distribution
from importlib.util import find_spec

import numpy as np

from bench.harness import fastest, row, sessvar, table
from sessvar_cli import registry
from sessvar_cli.formats.onnx_network import OnnxNetwork
from sessvar_cli.systems.conventions import CONVENTIONS
from sessvar_cli.systems.pretrained import PretrainedOptions

PHOTOS = 100


def from_jpeg(bench):
    table("From JPEG to embedding with dlib's ResNet, on one core", "Toolkit", "ms per photo", "Times ours", "Cosine")
    if not (bench.network and bench.lfw and find_spec("dlib") and find_spec("face_recognition_models")):
        row("skipped: needs --network, --lfw, the pretrained extra and face-recognition-models", "", "", "")
        return
    import dlib

    paths = sorted(bench.lfw.glob("*/*.jpg"))[::50][:PHOTOS]
    faces, network = registry.modality("face"), OnnxNetwork(bench.network.read_bytes())
    models = distribution("face_recognition_models").locate_file("face_recognition_models/models")
    detector = dlib.get_frontal_face_detector()
    predictor = dlib.shape_predictor(str(models / "shape_predictor_5_face_landmarks.dat"))
    resnet = dlib.face_recognition_model_v1(str(models / "dlib_face_recognition_resnet_model_v1.dat"))

    def ours(path, mirror):
        image = faces.decode(path.read_bytes())
        options = PretrainedOptions(align="landmarks", mirror=mirror)
        return np.mean(
            [network(view) for view in CONVENTIONS["dlib"].views(image, faces.find_marks(image), options)], 0
        )

    def theirs(path, upsample):
        image = dlib.load_rgb_image(str(path))
        box = max(detector(image, upsample), key=lambda box: box.area(), default=dlib.rectangle(75, 75, 175, 175))
        return np.array(resnet.compute_face_descriptor(image, predictor(image, box)))

    ours(paths[0], False)
    reference, unit = fastest(lambda: np.array([ours(path, False) for path in paths]), 2)
    row("sessvar, one pass of the network", 1e3 * unit / len(paths), 1.0, "")
    for name, embed, option in (
        ("sessvar, with the mirror image too", ours, True),
        ("dlib, enlarging once to search, as its example does", theirs, 1),
        ("dlib, without enlarging", theirs, 0),
    ):
        found, seconds = fastest(lambda e=embed, o=option: np.array([e(path, o) for path in paths]), 1)
        cosines = np.vecdot(found, reference) / np.linalg.norm(found, axis=1) / np.linalg.norm(reference, axis=1)
        row(name, 1e3 * seconds / len(paths), seconds / unit, float(np.median(cosines)))


def embed_command(bench):
    table("`embed` on MUCT, with dlib's ResNet", "Program", "Seconds", "Times the loop")
    if not (bench.network and find_spec("onnxruntime")):
        row("skipped: needs --network and the pretrained extra", "", "")
        return
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(bench.network), options)
    feed = {session.get_inputs()[0].name: np.random.default_rng(0).uniform(0, 255, (1, 3, 150, 150)).astype(np.float32)}
    protocol = bench.experiment("preprocess").data.protocol
    passes = 2 * len(
        {
            sample
            for group in protocol.groups.values()
            for one in (*group.models, *group.probes)
            for sample in one.samples
        }
    )
    _, loop = fastest(lambda: list(bench.executor.map(lambda _: session.run(None, feed), range(passes))), 1)
    row(f"A bare ONNX Runtime loop on all cores, {passes:,} passes", loop, 1.0)
    for align in ("eyes", "landmarks"):
        keys = [f"pretrained.model={bench.network}", "pretrained.input=dlib", f"pretrained.align={align}"]
        sets = [word for key in keys for word in ("--set", key)]
        seconds = sessvar("embed", *bench.arguments, "--system", "pretrained", *sets).seconds
        row(f"`sessvar embed`, from JPEGs, aligned by the {align}", seconds, seconds / loop)
