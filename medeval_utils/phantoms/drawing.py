"""Brushes for the phantoms. Positions are fractions of the image, and brightness is from 0 to 1."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter


def grid(size: int) -> np.ndarray:
    """x and y of every pixel's centre."""
    centres = (np.arange(size) + 0.5) / size
    return np.array(np.meshgrid(centres, centres))


def texture(
    random: np.random.Generator, size: int, grain: float | tuple[float, float]
) -> np.ndarray:
    """Smooth noise with unit spread. `grain` is in pixels."""
    noise = gaussian_filter(random.normal(size=(size, size)), grain)
    return noise / noise.std()


def soft_step(depth: np.ndarray, edge: float) -> np.ndarray:
    """1 where `depth` is well above 0, and 0 where it is well below."""
    return 0.5 + 0.5 * np.tanh(depth / edge)


def ellipse(
    size: int, x: float, y: float, width: float, height: float, edge: float = 0.1
) -> np.ndarray:
    """1 inside and 0 outside, with a soft edge. (x, y) is the centre."""
    across, down = grid(size)
    radius = 2 * np.hypot((across - x) / width, (down - y) / height)
    return soft_step(1 - radius, edge)


def save(picture: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.rint(picture.clip(0, 1) * 255).astype(np.uint8)
    Image.fromarray(pixels).save(path, quality=92)
