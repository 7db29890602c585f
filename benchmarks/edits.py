"""The ways in which a grey picture becomes a near copy."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageOps


def _recompressed(image: Image.Image) -> Image.Image:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=50)
    return Image.open(content)


def _annotated(image: Image.Image) -> Image.Image:
    width, height = image.size
    marked = image.copy()
    pen = ImageDraw.Draw(marked)
    pen.line((0.3 * width, 0.3 * height, 0.7 * width, 0.6 * height), 255, 1)
    pen.text((0.2 * width, 0.75 * height), "3.2 cm", 255, font_size=height // 16)
    return marked


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "resized": lambda image: image.resize((image.width // 2, image.height // 2)),
    "recompressed": _recompressed,
    "mirrored": ImageOps.mirror,
    "shifted": lambda image: image.rotate(0, translate=(image.width // 20, -image.height // 40)),
    "annotated": _annotated,
    "deeper": lambda image: Image.fromarray(np.asarray(image).astype(np.uint16) * 16),
}
