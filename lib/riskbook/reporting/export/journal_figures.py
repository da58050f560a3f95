"""Convert a figure to a TIFF within the limits that PLOS and BMC set."""

import io
import math
from pathlib import Path

from PIL import Image, ImageOps

MIN_DPI, MAX_DPI = 300, 600
MIN_WIDTH, MAX_WIDTH, MAX_HEIGHT = 6.7 / 2.54, 19 / 2.54, 22.2 / 2.54  # inches
MAX_FILE_SIZE = 10_000_000  # bytes


def encode_tiff(path: Path) -> bytes:
    """Return the image at `path`, drawn at MIN_DPI, as an LZW-compressed RGB TIFF.

    An oversized image gets a higher resolution, and is resampled only beyond MAX_DPI or MAX_FILE_SIZE. A narrow one is
    padded with white.
    """
    with Image.open(path) as source:
        image = source.convert("RGB")
    max_dpi = MAX_DPI
    while True:
        image.thumbnail((int(MAX_WIDTH * max_dpi), int(MAX_HEIGHT * max_dpi)))
        dpi = max(MIN_DPI, math.ceil(image.width / MAX_WIDTH), math.ceil(image.height / MAX_HEIGHT))
        padding = max(0, math.ceil((MIN_WIDTH * dpi - image.width) / 2))
        padded = ImageOps.expand(image, (padding, 0), "white") if padding else image
        padded.save(buffer := io.BytesIO(), "tiff", compression="tiff_lzw", dpi=(dpi, dpi))
        if len(buffer.getvalue()) < MAX_FILE_SIZE or dpi == MIN_DPI:
            return buffer.getvalue()
        max_dpi = max(MIN_DPI, int(0.75 * dpi))
