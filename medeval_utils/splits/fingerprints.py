"""Tell images apart by their pixels, whatever their names and formats."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.image_files import read_pixels
from medeval_utils.loaders.images import each_file
from medeval_utils.loaders.locate import image_paths
from medeval_utils.loaders.osteosarcoma import tile_name
from medeval_utils.splits import near_copies

Ending = tuple[str, ...]


class Prints(NamedTuple):
    """By an image's name."""

    pixels: dict[str, str]  # equal for identical images
    pictures: dict[str, str]  # equal for near copies too; empty if those were not looked for


def _fingerprint(pixels: np.ndarray) -> str:
    return hashlib.sha256(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()


def of_arrays(names: Iterable[str], images: Iterable[np.ndarray]) -> dict[str, str]:
    """The fingerprint of each decoded image, by its name."""
    return {name: _fingerprint(pixels) for name, pixels in zip(names, images, strict=True)}


def _of_source(pixels: np.ndarray) -> str:
    is_grey_saved_as_colour = pixels.ndim == 3 and (pixels == pixels[..., :1]).all()
    return _fingerprint(pixels[..., 0] if is_grey_saved_as_colour else pixels)


def _each_image[Result](
    describe: Callable[[np.ndarray], Result], paths: Iterable[str]
) -> Iterator[tuple[str, Result]]:
    distinct = list(dict.fromkeys(paths))
    results = each_file(lambda path: describe(read_pixels(path)), distinct, "Comparing images")
    errors = []
    for path, result in zip(distinct, results, strict=True):
        if isinstance(result, UserError):
            errors.append(result)
        else:
            yield path, result
    if errors:
        raise UserError(
            f"Cannot read {format_list(errors)}. Repair these images or remove their rows."
        )


def of_files(paths: Iterable[str]) -> dict[str, str]:
    """The fingerprint of each whole source image, by its path."""
    return dict(_each_image(_of_source, paths))


def compare(paths: Iterable[str]) -> Prints:
    """Those fingerprints, and which of the images are near copies of each other."""

    def describe(pixels: np.ndarray) -> tuple[str, np.ndarray]:
        return _of_source(pixels), near_copies.thumbnail(pixels)

    listed = list(paths)
    thumbnails = np.empty((len(set(listed)), near_copies.SIDE, near_copies.SIDE), np.uint8)
    row_of: dict[str, int] = {}
    pixels = {}
    for path, (fingerprint, thumbnail) in _each_image(describe, listed):
        pixels[path] = fingerprint
        thumbnails[row_of.setdefault(fingerprint, len(row_of))] = thumbnail
    if not pixels:
        return Prints({}, {})
    firsts = near_copies.components(len(row_of), near_copies.near_pairs(thumbnails[: len(row_of)]))
    return Prints(pixels, {path: str(firsts[row_of[own]]) for path, own in pixels.items()})


def _endings(path: str) -> Iterator[Ending]:
    """The ways to name a file, most exact first: with ever fewer folders, and with no extension."""
    *folders, file = path.replace("\\", "/").split("/")
    stem = tile_name(file)
    for start in range(len(folders) + 1):
        yield (*folders[start:], file)
        yield (*folders[start:], stem)


def of_names(names: Iterable[str], folder: Path, search: bool) -> Prints:
    """The fingerprints of the `names` that are paths from `folder`, or with `search` end one."""
    paths_by_ending: dict[Ending, list[str]] = defaultdict(list)
    if search:
        for path in image_paths(folder):
            for ending in _endings(os.path.relpath(path, folder)):
                paths_by_ending[ending].append(path)

    candidates: dict[str, list[str]] = {}
    for name in names:
        path = str(folder / name.replace("\\", "/"))
        if os.path.isfile(path):
            candidates[name] = [path]
        elif search:
            known = [ending for ending in _endings(name) if ending in paths_by_ending]
            if known:
                candidates[name] = paths_by_ending[known[0]]

    # Many names may share one long list, which is then gone through only once.
    distinct_lists = {id(paths): (name, paths) for name, paths in candidates.items()}.values()
    prints = compare(path for _, paths in distinct_lists for path in paths)
    for name, paths in distinct_lists:
        if len({prints.pixels[path] for path in paths}) > 1:
            raise UserError(
                f"{name} could be any of {format_list(paths)}. Add its directory in the table."
            )
    return Prints(*({name: own[paths[0]] for name, paths in candidates.items()} for own in prints))
