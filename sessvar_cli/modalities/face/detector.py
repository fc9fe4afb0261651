"""Finding eyes with dlib: a HOG face detector, then its five-point landmark model.

Inside this module a point is the complex number x + iy.
"""

import threading
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from sessvar_cli.arrays import Array
from sessvar_cli.errors import require
from sessvar_cli.frontend.crop import Eyes
from sessvar_cli.modalities.face import images
from sessvar_cli.workspace import downloads

SEARCH_SIDES = (192, 384, 768, 1536)  # the image is searched at the area of each of these squares, in turn
MAX_ENLARGEMENT = 4
SMALLEST_FACE = 56  # pixels: the detector's window is 80, and it sees little below this
MARGIN = -0.3  # on the detector's threshold, so that turned and dim faces are found too
HALVING_DISTANCE = 0.25  # of the longer side: a face this far from the centre counts half
DOUBT = 0.25  # what a face counts that passes only by the margin
BOX_SHARES = (1, 0.9)  # the detector's boxes come in coarse steps, so landmarks are averaged over two sizes

# In eye distances, as medians over MUCT's training people.
PUPIL_RISE = 0.024  # above the eye's corners
BOX_WIDTH = 2.45  # of the detector's box
BOX_DROP = 0.5  # from the eyes to the centre of that box

CROP_SIDE = 96  # pixels along a crop's longer side while it is searched
CROP_BORDER = 32  # pixels around it, since the detector needs more of the head than a tight crop shows
MIN_CROPS = 3

_lock = threading.Lock()  # dlib's detector keeps state while it scans


class Detection(NamedTuple):
    eyes: Eyes
    faces: int  # how many were seen, the chosen one included


class Face(NamedTuple):
    centre: complex
    width: float
    score: float  # positive where the detector is sure

    def prominence(self, grey: Array) -> float:
        """Its width, less the further it is from the image's centre."""
        height, width = grey.shape
        distance = abs(self.centre - complex(width, height) / 2) / max(width, height)
        return self.width / (1 + (distance / HALVING_DISTANCE) ** 2) * (1 if self.score > 0 else DOUBT)

    def overlaps(self, other: "Face") -> bool:
        return abs(self.centre - other.centre) < max(self.width, other.width) / 2


def require_detector() -> None:
    """Stop, saying what to install or fetch, unless dlib and its landmark model are at hand."""
    _predictor()


def detect(image: Image.Image) -> Detection | None:
    """The eyes of the most prominent face. None if there is no face, or its eyes lie outside the image."""
    grey = _grey(image)
    faces = _search(grey)
    if not faces:
        return None
    chosen = max(faces, key=lambda face: face.prominence(grey))
    eyes = tuple(_as_rows(_pupils(_fit_face(grey, chosen))).round(2).ravel().tolist())
    try:
        images.check_eyes(eyes, image.size)
    except ValueError:
        return None
    # A doubtful face counts if it won, or lost only by the doubt.
    counted = [face for face in faces if face.score > 0 or face.prominence(grey) >= DOUBT * chosen.prominence(grey)]
    return Detection(eyes, len(counted))


def detect_in_file(path: Path) -> Detection | str:
    """The detection, or why there is none."""
    try:
        return detect(images.decode(path.read_bytes())) or "no face was found"
    except ValueError as error:
        return str(error)


def landmarks(image: Image.Image, eyes: Eyes) -> Array:
    """x and y (5, 2) of the outer and inner corner of the person's left eye, the same of the right, and the nose."""
    right, left = complex(*eyes[:2]), complex(*eyes[2:])
    centre = (right + left) / 2 + 1j * BOX_DROP * (left - right)
    return _as_rows(_fit(_grey(image), centre, BOX_WIDTH * abs(left - right)))


def eyes_of_crops(crops: Iterable[Image.Image]) -> Array:
    """x and y (2, 2) of the right and the left eye, as shares of the width and the height.

    It is the median over the crops that clearly show a face. ValueError if too few do.
    """
    eyes = []
    for crop in crops:
        small = _resized(_grey(crop), CROP_SIDE / max(crop.size))
        padded = np.pad(small, CROP_BORDER, "edge")
        faces = [face for face in _scan(padded, 1) if face.score > 0]
        if faces:
            face = max(faces, key=lambda face: face.prominence(padded))
            pupils = _as_rows(_pupils(_fit_face(padded, face)))
            eyes.append((pupils - CROP_BORDER + 0.5) / small.shape[::-1])
    if len(eyes) < MIN_CROPS:
        raise ValueError(f"a face was found in {len(eyes)} of them, and at least {MIN_CROPS} are needed")
    return np.median(eyes, axis=0)


def _search(grey: Array) -> list[Face]:
    """Look at ever finer scales, until a face that is too small to have been seen could not be the most prominent."""
    faces: list[Face] = []
    for scale in sorted({min(side / grey.size**0.5, MAX_ENLARGEMENT) for side in SEARCH_SIDES}):
        faces = _distinct([*faces, *_scan(grey, scale)])
        if any(face.prominence(grey) > SMALLEST_FACE / scale for face in faces):
            break
    return faces


def _scan(grey: Array, scale: float) -> list[Face]:
    resized = _resized(grey, scale)
    with _lock:
        boxes, scores, _ = _hog().run(resized, 0, MARGIN)
    centres = (complex(box.left() + box.right(), box.top() + box.bottom()) / 2 for box in boxes)
    return [
        Face(centre / scale, (box.width() - 1) / scale, score)
        for centre, box, score in zip(centres, boxes, scores, strict=True)
    ]


def _distinct(faces: Sequence[Face]) -> list[Face]:
    """The clearest sighting of each."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if not any(face.overlaps(other) for other in kept):
            kept.append(face)
    return kept


def _fit(grey: Array, centre: complex, width: float) -> Array:
    """The five landmarks of the face in a square box."""
    predictor = _predictor()
    import dlib

    start, end = centre - width * (0.5 + 0.5j), centre + width * (0.5 + 0.5j)
    box = dlib.rectangle(round(start.real), round(start.imag), round(end.real), round(end.imag))
    return np.array([complex(point.x, point.y) for point in predictor(grey, box).parts()])


def _fit_face(grey: Array, face: Face) -> Array:
    return np.mean([_fit(grey, face.centre, share * face.width) for share in BOX_SHARES], axis=0)


def _pupils(points: Array) -> Array:
    """The right and the left one, from the five landmarks."""
    left, right = points[:4].reshape(2, 2).mean(1)
    return np.array([right, left]) - 1j * PUPIL_RISE * (left - right)


def _as_rows(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])


def _grey(image: Image.Image) -> Array:
    pixels = np.asarray(image)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else cv2.convertScaleAbs(pixels)


def _resized(grey: Array, scale: float) -> Array:
    height, width = (max(1, round(side * scale)) for side in grey.shape)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


@cache
def _hog() -> Any:
    require("dlib", "eyes")
    import dlib

    return dlib.get_frontal_face_detector()


@cache
def _predictor() -> Any:
    require("dlib", "eyes")
    import dlib

    return dlib.shape_predictor(str(downloads.LANDMARKS.path()))
