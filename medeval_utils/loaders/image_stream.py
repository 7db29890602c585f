"""Images in batches and in constant memory, once all of them have proved readable."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from medeval_utils.errors import UserError
from medeval_utils.loaders.image_files import read_pixels
from medeval_utils.loaders.images import as_square, each_file, refuse_unreadable
from medeval_utils.loaders.progress import progress

SPOOL_BYTES = 2**30  # of decoded pixels that wait in a temporary file; the rest are decoded again
ROWS_AT_ONCE = 128

Row = list[tuple[str, str]]
"""For each modality, its image and its mask or ""."""
Readings = Sequence[tuple[int, int, float]]
"""The size, the channels and the margin of each version that is wanted."""


def _decode(row: Row, readings: Readings) -> bytes:
    """By modality, and then by reading. Each file is decoded once."""
    versions = []
    problems = []
    for path, mask in row:
        try:
            values = read_pixels(path)
            for size, channels, margin in readings:
                versions.append(as_square(values, path, size, channels, mask, margin).tobytes())
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError("\n  ".join(problems))
    return b"".join(versions)


def _decoded(rows: Sequence[Row], readings: Readings) -> Iterator[bytes | UserError]:
    """The threads never run far ahead of whoever takes the results."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        some = rows[start : start + ROWS_AT_ONCE]
        yield from list(each_file(partial(_decode, readings=readings), some, None))


def _check(rows: Sequence[Row], readings: Readings, spool: IO[bytes]) -> int:
    """Returns how many rows, from the first on, are now in `spool`."""
    problems = []
    spooled = 0
    for result in progress(_decoded(rows, readings), "Checking images", total=len(rows)):
        if isinstance(result, UserError):
            problems.append(str(result))
        elif spool.tell() < SPOOL_BYTES:
            spool.write(result)
            spooled += 1
    refuse_unreadable(problems)
    return spooled


def in_batches(
    rows: Sequence[Row], readings: Readings, counts: Sequence[int]
) -> Iterator[list[np.ndarray]]:
    """For each of `counts`, that many rows: by reading, uint8 (image, channels, size, size)."""
    lengths = [channels * size**2 for size, channels, _ in readings]
    row_bytes = sum(lengths) * len(rows[0])
    with TemporaryFile() as spool:
        spooled = _check(rows, readings, spool)
        spool.seek(0)
        waiting = (spool.read(row_bytes) for _ in range(spooled))
        contents = chain(waiting, _decoded(rows[spooled:], readings))
        for count in counts:
            content = bytearray()
            for result in islice(contents, count):
                if isinstance(result, UserError):  # the file has changed since it was checked
                    raise result
                content += result
            images = np.frombuffer(content, np.uint8).reshape(-1, sum(lengths))
            parts = np.split(images, np.cumsum(lengths)[:-1], axis=1)
            yield [
                part.reshape(-1, channels, size, size)
                for part, (size, channels, _) in zip(parts, readings, strict=True)
            ]
