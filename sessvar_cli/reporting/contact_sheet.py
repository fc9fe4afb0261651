"""A picture of crops beside their normalised faces, to show wrong eye positions at a glance."""

from pathlib import Path

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from sessvar_cli.config.loading import resolve_system
from sessvar_cli.errors import UserError
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.frontends import Faces

COLUMNS, ZOOM, GAP, CAPTION = 6, 2, 8, 16


def draw(experiment: Experiment, count: int, pattern: str = "") -> Image.Image:
    """Samples spread evenly over those whose id holds the pattern. Red ticks point at where the eyes belong."""
    config = experiment.config
    if config.modality != "face":
        raise UserError(f"There are no faces to show: this config's modality is {config.modality}.")
    samples = sorted(sample for sample in experiment.data.protocol.origins if pattern in sample.id)
    if not samples:
        raise UserError(f"No sample's path holds '{pattern}'. Check --match.")
    samples = [samples[i] for i in np.unique(np.linspace(0, len(samples) - 1, count).round().astype(int))]
    first = config.fusion.systems[0] if config.systems[0] == "fusion" and config.fusion.systems else config.systems[0]
    front = Faces(resolve_system(config, first)[1])
    width, height = 2 * ZOOM * front.config.face.width + GAP, ZOOM * front.config.face.height + CAPTION + GAP
    sheet = Image.new(
        "RGB", (min(len(samples), COLUMNS) * width + GAP, -(-len(samples) // COLUMNS) * height + GAP), "white"
    )
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 11)
    for index, sample in enumerate(samples):
        sheet.paste(
            _cell(front, sample, (width - GAP, height - GAP), font),
            (GAP + index % COLUMNS * width, GAP + index // COLUMNS * height),
        )
    return sheet


def _cell(front: Faces, sample: Sample, size: tuple[int, int], font: ImageFont.FreeTypeFont) -> Image.Image:
    cell, face, data = Image.new("RGB", size, "white"), front.config.face, Path(sample.file).read_bytes()
    pen = ImageDraw.Draw(cell)
    pen.text((0, size[1] - CAPTION + 2), sample.id[-size[0] // 7 :], "black", font)
    try:
        crop, normalised = front.crop(image := front.decode(data), sample), front.normalise(image, sample)
    except ValueError:
        pen.text((4, size[1] // 2), "cannot be acquired", "red", font)
        return cell
    stretched = 128 + 48 * (normalised - normalised.mean()) / (normalised.std() or 1)
    pair = Image.fromarray(np.hstack([crop, stretched]).clip(0, 255).astype(np.uint8))
    cell.paste(pair.resize((size[0], size[1] - CAPTION), Image.Resampling.NEAREST))
    for side in (-1, 1) if front.config.needs_eyes else ():
        x, y = ZOOM * (face.width + side * face.eye_distance) / 2, ZOOM * (face.eye_row + 0.5)
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            pen.line([(x + 5 * dx, y + 5 * dy), (x + 11 * dx, y + 11 * dy)], "red")
    return cell
