"""Finding eyes with dlib: a HOG face detector, then its five-point landmark model."""

import threading
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from sessvar_cli.errors import require
from sessvar_cli.frontend.crop import Eyes
from sessvar_cli.modalities.face import images

SEARCH_SIDES = (256, 640, 1600)  # the longer side at which to look, in turn; faces need about 70 pixels
MARGIN = -0.3  # on the detector's threshold, so that turned and dim faces are found too
PUPIL_RISE = 0.024  # of the eye distance, above the eye's corners: the median over MUCT's training people
MODEL = "face_recognition_models/models/shape_predictor_5_face_landmarks.dat"

_lock = threading.Lock()  # dlib's detector keeps state while it scans


class Detection(NamedTuple):
    eyes: Eyes
    faces: int  # how many were seen, the chosen one included


def detect(image: Image.Image) -> Detection | None:
    eyes = find_eyes(image)
    return Detection(eyes, 1) if eyes else None


def detect_in_file(path: Path) -> Detection | str:
    """The detection, or why there is none."""
    try:
        return detect(images.decode(path.read_bytes())) or "no face was found"
    except ValueError as error:
        return str(error)


def require_detector() -> None:
    require("dlib", "eyes")
    require("face_recognition_models", "eyes")


def find_eyes(image: Image.Image) -> Eyes | None:
    """Of the clearest face at the coarsest scale that shows one, which favours the largest."""
    require_detector()
    import dlib

    detector, landmarks = _models()
    grey, best = image.convert("L"), None
    for side in SEARCH_SIDES:
        scale = min(side / max(grey.size), 4)
        size = max(1, round(grey.width * scale)), max(1, round(grey.height * scale))
        with _lock:
            boxes, scores, _ = detector.run(np.asarray(grey.resize(size, Image.Resampling.BILINEAR)), 0, MARGIN)
        if boxes and (best is None or scores[0] > best[0]):
            edges = boxes[0].left(), boxes[0].top(), boxes[0].right(), boxes[0].bottom()
            best = scores[0], dlib.rectangle(*(round(edge / scale) for edge in edges))
        if best and best[0] > 0:
            break
    if best is None:
        return None
    corners = np.array([complex(point.x, point.y) for point in landmarks(np.asarray(grey), best[1]).parts()])
    left, right = corners[:4].reshape(2, 2).mean(1)
    pupils = np.array([right, left]) - 1j * PUPIL_RISE * (left - right)
    x0, y0, x1, y1 = pupils.view(np.float64).round(2).tolist()
    try:
        images.check_eyes((x0, y0, x1, y1), image.size)
    except ValueError:
        return None
    return x0, y0, x1, y1


def find_in_file(path: Path) -> Eyes | str:
    """The eyes, or why there are none."""
    try:
        return find_eyes(images.decode(path.read_bytes())) or "no face was found"
    except ValueError as error:
        return str(error)


@cache
def _models() -> tuple[Any, Any]:
    import dlib

    path = distribution("face_recognition_models").locate_file(MODEL)
    return dlib.get_frontal_face_detector(), dlib.shape_predictor(str(path))
