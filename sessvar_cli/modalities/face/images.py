"""Decoding images. A decoded image is upright, in Pillow's mode L, RGB or F, on a scale of 0 to 255."""

import io
import struct
from contextlib import suppress

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence, TiffImagePlugin

from sessvar_cli.arrays import Array
from sessvar_cli.frontend.crop import Eyes

MAX_PIXELS = 80_000_000
# Pillow's readers of photos, with their suffixes. Some of its others, such as EPS, start another program.
FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".pjpeg", ".mpo"),
    "PNG": (".png", ".apng"),
    "PPM": (".pgm", ".ppm", ".pnm", ".pbm", ".pfm"),
    "BMP": (".bmp", ".dib"),
    "TIFF": (".tif", ".tiff"),
    "GIF": (".gif",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "JPEG2000": (".jp2", ".j2k", ".jpf", ".jpx"),
    "QOI": (".qoi",),
    "SUN": (".ras",),
    "SGI": (".sgi",),
    "PCX": (".pcx",),
    "TGA": (".tga",),  # last, since it has no signature
}
SUFFIXES = tuple(suffix for suffixes in FORMATS.values() for suffix in suffixes)
UPRIGHT = {  # what undoes each EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 16, 20, 24, 28, 31, 32))
OVERSHOOT = 0.2  # of white: interpolation leaves floating-point pixels a little outside their range
DAMAGE = (OSError, SyntaxError, EOFError, ValueError, LookupError, TypeError, RuntimeError, struct.error)  # Pillow's


def decode(data: bytes) -> Image.Image:
    """The image in a file's content. ValueError says why not."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=tuple(FORMATS))
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        frames = _frames(image)
        image.load()
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels, the limit") from None
    except Image.UnidentifiedImageError:
        raise ValueError("it is not a JPEG, PNG, TIFF, WebP or other known kind of image") from None
    except DAMAGE as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error
    if frames > 1:
        raise ValueError(f"it holds {frames} frames or pages, and a sample is one image; save each as its own file")

    turn = _turn(image)
    if (pixels := _deep_pixels(image, data)) is not None:
        image = from_array(pixels)
    return _opaque(image if turn is None else image.transpose(turn))


def from_array(pixels: Array) -> Image.Image:
    """The image with these pixels: grey (H, W), RGB (H, W, 3) or RGBA (H, W, 4). ValueError says why not."""
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise ValueError(f"its shape is {pixels.shape}, not (height, width) for grey or (height, width, 3) for RGB")
    if pixels.dtype.kind not in "fiu" or not np.isfinite(pixels).all():
        raise ValueError("its pixels are not all finite numbers")
    if pixels.dtype != np.uint8:
        levels = (pixels.astype(np.float32) / np.float32(_white(pixels) / 255)).clip(0, 255)
        pixels = levels if levels.ndim == 2 else levels.round().astype(np.uint8)
    return _opaque(Image.fromarray(pixels))


def may_be_deep_or_paged(file: str) -> bool:
    """Whether a file may have more than 8 bits, or several frames. Only its header is read."""
    if not file.lower().endswith(FORMATS["PNG"] + FORMATS["PPM"]):
        return file.lower().endswith(FORMATS["TIFF"] + FORMATS["GIF"])
    with suppress(*DAMAGE, Image.DecompressionBombError), Image.open(file, formats=("PNG", "PPM")) as image:
        layout = image.tile[0].args  # a raw mode such as RGB;16B or, of Netpbm, a mode and the largest value
        largest = layout[-1] if isinstance(layout, tuple) else 0
        return image.mode.startswith("I") or ";16" in str(layout) or largest > 255
    return False


def check_eyes(eyes: Eyes, size: tuple[int, int] | None = None) -> None:
    """ValueError unless the eyes are in order, apart and, where the image's size is known, inside it."""
    right_x, right_y, left_x, left_y = eyes
    if right_x >= left_x:
        raise ValueError("its eyes are swapped: reye is the person's right eye, which has the smaller x")
    if np.hypot(left_x - right_x, left_y - right_y) < 1:
        raise ValueError(f"its eyes {eyes} are less than a pixel apart; give them in pixels, not as shares")
    width, height = size or (np.inf, np.inf)
    if min(eyes) < 0 or left_x >= width or max(right_y, left_y) >= height:
        raise ValueError(f"its eyes {eyes} lie outside the image")


def _frames(image: Image.Image) -> int:
    """How many pictures a file holds. Previews, masks and depth maps of the first do not count."""
    if image.format == "MPO":
        return 1
    count = getattr(image, "n_frames", 1)
    if count > 1 and image.format == "TIFF":
        size = image.size
        count = 1 + sum(not _is_preview(page, size) for page in ImageSequence.Iterator(image) if page.tell())
        image.seek(0)
    return count


def _is_preview(page: Image.Image, full_size: tuple[int, int]) -> bool:
    """Whether a TIFF's page says that it is reduced or a mask, or is a small page of the first one's shape."""
    width, height = full_size
    reduced_or_mask = page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 0b101
    same_shape = abs(page.width * height - page.height * width) <= max(full_size)
    return bool(reduced_or_mask) or (same_shape and 2 * page.width <= width + 1)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What makes an image upright. Only the orientation is read, since cameras mistype other tags."""
    with suppress(*DAMAGE):
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return UPRIGHT.get(orientation[0] if isinstance(orientation, bytes) else int(orientation))
    return None


def _deep_pixels(image: Image.Image, data: bytes) -> Array | None:
    """The pixels, where they have more than 8 bits and Pillow's own scale will not do."""
    if image.mode == "F" or image.mode.startswith("I"):
        pixels = np.asarray(image)
        is_tiff = isinstance(image, TiffImagePlugin.TiffImageFile)
        unsigned = is_tiff and image.getexif().get(ExifTags.Base.SampleFormat, 1) == 1  # Pillow's mode I is signed
        return pixels.view(np.uint32) if unsigned and image.mode == "I" else pixels
    # Of 16-bit colour Pillow keeps the high byte, which is nearly empty when the values have 12 bits or fewer.
    if image.format in ("PNG", "TIFF", "PPM") and image.mode == "RGB" and np.max(image.getextrema()) <= 16:
        as_pillow = 0 if image.format == "TIFF" else cv2.IMREAD_IGNORE_ORIENTATION  # both turn a TIFF as they read it
        deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB | as_pillow)
        if deep is not None and deep.dtype == np.uint16:
            return deep
    return None


def _white(pixels: Array) -> int:
    """The value of white, which files do not state: the top of the smallest usual range that holds the pixels."""
    if pixels.dtype.kind == "f":
        whites, slack = (1, *WHITES), OVERSHOOT
    elif pixels.dtype.itemsize > 1 and pixels.max() < 2**16 and not (pixels % 257).any():
        whites, slack = (2**16 - 1,), 0.0  # 8 bits stretched to 16, however dark the picture
    else:
        whites, slack = WHITES, 0.0
    darkest, brightest = float(pixels.min()), float(pixels.max())
    for white in whites:
        if brightest <= white * (1 + slack):
            if darkest < -white * slack:
                break
            return white
    raise ValueError(f"its pixels run from {darkest:g} to {brightest:g}, which is no known range; scale them to 0-255")


def _opaque(image: Image.Image) -> Image.Image:
    """What is transparent is outside the picture, and so black."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB", "F") else image.convert("RGB")
