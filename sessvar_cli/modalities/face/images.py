"""Decoding images."""

import io

import numpy as np
from PIL import Image, ImageOps

from sessvar_cli.frontend.crop import Eyes

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "TIFF", "GIF")


def decode(data: bytes) -> Image.Image:
    """The upright image, in mode L, RGB or F, on a scale of 0 to 255. ValueError says why not."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        ImageOps.exif_transpose(image, in_place=True)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels, the limit") from None
    except Image.UnidentifiedImageError:
        raise ValueError("it is not a JPEG, PNG, PGM, PPM, BMP, TIFF or GIF image") from None
    except (OSError, SyntaxError, EOFError, ValueError) as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error
    if image.mode.startswith("I"):
        return Image.fromarray(np.asarray(image).clip(0, 65535).astype(np.float32) / np.float32(257))
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers of unknown range")
    if image.has_transparency_data:  # what is transparent is outside the picture, and so black
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def check_eyes(eyes: Eyes, size: tuple[int, int] | None = None) -> None:
    """ValueError unless the eyes are in order and, where the image's size is known, inside it."""
    if eyes[0] >= eyes[2]:
        raise ValueError("its eyes are swapped: reye is the person's right eye, which has the smaller x")
    width, height = size or (np.inf, np.inf)
    if min(eyes) < 0 or eyes[2] >= width or max(eyes[1], eyes[3]) >= height:
        raise ValueError(f"its eyes {eyes} lie outside the image")
