"""Find pictures that are one picture resized, recompressed, mirrored, shifted or written on.

Two chests look alike, but their textures do not. The sizes of a texture's Fourier waves survive a
shift, and propose pairs. Correlating the waves' phases at the best shift then decides. A picture
too smooth to have a texture is known by its shading, which must then be all but identical.
"""

from collections.abc import Callable, Iterator

import numpy as np
from joblib import Parallel, delayed
from PIL import Image
from scipy import fft, ndimage, sparse

SIDE = 128  # of a thumbnail
BORDER = 10  # which is cut off its texture, because scanners write there
LARGEST_SHIFT = 10
CANDIDATES = 4  # for each picture, among those before it
BLOCK = 128  # pictures, or pairs, at once

# The least correlations. Other patients' X-rays reach 0.58 in coarse waves, and 0.17 in fine ones.
TEXTURE_PROPOSES = 0.25
COARSE_ALONE = 0.65
COARSE_WITH_FINE = 0.5
FINE = 0.3
SAME_SHADING = 0.9997

_INNER = SIDE - 2 * BORDER
_TAPER = np.sqrt(np.outer(np.hanning(_INNER), np.hanning(_INNER))).astype(np.float32)
_CYCLES_A_PIXEL = np.hypot(fft.fftfreq(_INNER)[:, None], fft.rfftfreq(_INNER))
_COARSE_WAVES = (_CYCLES_A_PIXEL > 0.05) & (_CYCLES_A_PIXEL <= 0.25)
_FINE_WAVES = (_CYCLES_A_PIXEL > 0.25) & (_CYCLES_A_PIXEL < 0.45)


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """uint8 (SIDE, SIDE) from (height, width) or (height, width, 3), at any depth."""
    if pixels.dtype == np.uint8:
        picture = Image.fromarray(pixels).convert("L")
    else:
        values = np.atleast_3d(pixels).mean(2, dtype=np.float32)
        picture = Image.fromarray((values - values.min()) * (255 / (np.ptp(values) or 1)))
    small = picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.rint(np.asarray(small, np.float32)).astype(np.uint8)


def _unit(arrays: np.ndarray) -> np.ndarray:
    flat = arrays.reshape(len(arrays), -1)
    return flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-9)


def _mirrorings(pictures: np.ndarray) -> list[np.ndarray]:
    return [pictures, pictures[:, :, ::-1], pictures[:, ::-1]]


def _textures(thumbnails: np.ndarray) -> np.ndarray:
    """Dividing by the local contrast keeps a bright edge or a label from outweighing the tissue."""
    grey = thumbnails.astype(np.float32)
    detail = grey - ndimage.uniform_filter(grey, (1, 5, 5))
    contrast = ndimage.uniform_filter(np.abs(detail), (1, 7, 7)) + 0.3
    return (detail / contrast)[:, BORDER:-BORDER, BORDER:-BORDER].clip(-2, 2) * _TAPER


def _texture_signatures(thumbnails: np.ndarray, waves: int = 24) -> np.ndarray:
    sizes = np.log(np.abs(fft.rfft2(_textures(thumbnails))[:, :, 1 : waves + 1]) + 3)
    mirrored_or_not = sizes[:, 1 : waves + 1] + sizes[:, : -waves - 1 : -1]
    return _unit(mirrored_or_not - ndimage.uniform_filter(mirrored_or_not, (1, 3, 3)))


def _phases(textures: np.ndarray) -> np.ndarray:
    """Every wave counts alike, so that the strong ones of a shared anatomy cannot make a match."""
    waves = fft.rfft2(textures)
    return waves / (np.abs(waves) + 1e-3)


def _at_best_shift(agreement: np.ndarray, band: np.ndarray) -> np.ndarray:
    shifts = np.arange(-LARGEST_SHIFT, LARGEST_SHIFT + 1)
    by_shift = fft.irfft2(agreement * band)[:, shifts][:, :, shifts]
    return by_shift.max((1, 2)) / fft.irfft2(band).max()


def _share_a_texture(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    fixed = _phases(_textures(ones)).conj()
    matches = []
    for moved in _mirrorings(_textures(others)):
        agreement = fixed * _phases(moved)
        coarse = _at_best_shift(agreement, _COARSE_WAVES)
        fine = _at_best_shift(agreement, _FINE_WAVES)
        matches.append((coarse > COARSE_ALONE) | ((coarse > COARSE_WITH_FINE) & (fine > FINE)))
    return np.any(matches, axis=0)


def _shadings(thumbnails: np.ndarray) -> np.ndarray:
    """At a quarter of the side, about their means."""
    rows = thumbnails.reshape(-1, SIDE // 4, 4, SIDE).sum(2, dtype=np.float32)
    small = rows.reshape(-1, SIDE // 4, SIDE // 4, 4) @ np.ones(4, np.float32)
    return small - small.mean((1, 2), keepdims=True)


def _shading_signatures(thumbnails: np.ndarray) -> np.ndarray:
    """Mirroring changes only the signs of a cosine transform."""
    return _unit(np.abs(fft.dctn(_shadings(thumbnails), axes=(1, 2), norm="ortho")[:, :10, :10]))


def _share_a_shading(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    fixed = _unit(_shadings(ones))
    likeness = [(fixed * _unit(moved)).sum(1) for moved in _mirrorings(_shadings(others))]
    return np.max(likeness, axis=0) > SAME_SHADING


def _proposals(signatures: np.ndarray, least: float) -> Iterator[np.ndarray]:
    for start in range(0, len(signatures), BLOCK):
        own = signatures[start : start + BLOCK]
        likeness = own @ signatures[: start + len(own)].T
        likeness[:, start:] = np.tril(likeness[:, start:], -1)
        rows = np.arange(len(own))
        for _ in range(CANDIDATES):
            best = likeness.argmax(1)
            yield np.c_[start + rows, best][likeness[rows, best] > least]
            likeness[rows, best] = 0


def _in_blocks(work: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    jobs = (delayed(work)(rows[start : start + BLOCK]) for start in range(0, len(rows), BLOCK))
    return np.concatenate(Parallel(-1, backend="threading")(jobs))


def _confirmed(
    thumbnails: np.ndarray,
    sign: Callable[[np.ndarray], np.ndarray],
    least: float,
    confirm: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    signatures = _in_blocks(sign, thumbnails)
    proposed = np.vstack(list(_proposals(signatures, least)))
    if not len(proposed):
        return proposed
    return proposed[_in_blocks(lambda pairs: confirm(*thumbnails[pairs.T]), proposed)]


def near_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """Pairs of row numbers. Many copies of one picture are linked, but not each with each."""
    by_texture = _confirmed(thumbnails, _texture_signatures, TEXTURE_PROPOSES, _share_a_texture)
    by_shading = _confirmed(thumbnails, _shading_signatures, SAME_SHADING, _share_a_shading)
    return np.vstack([by_texture, by_shading])


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first row that a chain of `pairs` leads to."""
    links = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    _, labels = sparse.csgraph.connected_components(links, directed=False)
    _, first_rows = np.unique(labels, return_index=True)
    return first_rows[labels]
