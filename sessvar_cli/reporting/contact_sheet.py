"""A picture of crops beside their normalised faces, to show wrong eye positions at a glance."""

import io
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from sessvar_cli.config.loading import resolve_system
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import UserError
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.modalities.face import images
from sessvar_cli.modalities.face.crops import BlockDct, FaceCrop
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.reporting.outputs import MARK

KIND = "faces"
ZOOM = 2
GAP = 8
CAPTION = 16


def require_faces(config: Config) -> None:
    if config.modality != "face":
        raise UserError(f"There are no faces to show: this config's modality is {config.modality}.")


def spread(experiment: Experiment, count: int, pattern: str = "") -> list[Sample]:
    """Samples spread evenly over those whose id holds the pattern."""
    samples = sorted(sample for sample in experiment.data.origins() if pattern in sample.id)
    if not samples:
        raise UserError(f"No sample's path holds '{pattern}'. Check --match.")
    return [samples[i] for i in np.unique(np.linspace(0, len(samples) - 1, count).round().astype(int))]


def draw(config: Config, samples: Sequence[Sample], columns: int = 6) -> Image.Image:
    """As the config's first system sees them. Red ticks point at where the eyes belong."""
    _, seen = resolve_system(config, next(iter(config.in_use()), config.systems[0]))
    front = BlockDct.of("dct", seen, int)
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 11)
    cells = [_cell(front, sample, font) for sample in samples]
    width = cells[0].width + GAP
    height = cells[0].height + GAP
    rows = -(-len(cells) // columns)
    sheet = Image.new("RGB", (min(len(cells), columns) * width + GAP, rows * height + GAP), "white")
    for index, cell in enumerate(cells):
        row, column = divmod(index, columns)
        sheet.paste(cell, (GAP + column * width, GAP + row * height))
    return sheet


def encoded(sheet: Image.Image, suffix: str = ".png") -> bytes:
    """As PNG or JPEG, marked so that a later sheet may replace it."""
    content = io.BytesIO()
    if suffix == ".png":
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text("Creator", MARK + KIND)
        sheet.save(content, "png", pnginfo=metadata)
    else:
        sheet.save(content, "jpeg", comment=MARK + KIND)
    return content.getvalue()


def _cell(front: FaceCrop, sample: Sample, font: ImageFont.FreeTypeFont) -> Image.Image:
    face = front.face
    width = 2 * ZOOM * face.width
    height = ZOOM * face.height
    cell = Image.new("RGB", (width, height + CAPTION), "white")
    pen = ImageDraw.Draw(cell)
    pen.text((0, height + 2), sample.id[-width // 7 :].encode(errors="replace").decode(), "black", font)
    try:
        image = images.decode(Path(sample.file).read_bytes())
        crop = front.crop(image, sample.marks)
        normalised = front.normalise(image, sample.marks)
    except (ValueError, OSError):
        pen.text((4, height // 2), "cannot be acquired", "red", font)
        return cell
    stretched = 128 + 48 * (normalised - normalised.mean()) / (normalised.std() or 1)
    pair = np.hstack([crop, stretched]).clip(0, 255).astype(np.uint8)
    cell.paste(Image.fromarray(cv2.resize(pair, (width, height), interpolation=cv2.INTER_NEAREST)))
    for side in () if front.cropped else (-1, 1):
        x = ZOOM * (face.width + side * face.eye_distance) / 2
        y = ZOOM * (face.eye_row + 0.5)
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            pen.line([(x + 5 * dx, y + 5 * dy), (x + 11 * dx, y + 11 * dy)], "red")
    return cell
