"""Small copies of a user's images, to embed in a page."""

import io
import os
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd
from PIL import Image

from medeval_utils.errors import UserError
from medeval_utils.loaders.ids import match_ids, normalize_id
from medeval_utils.loaders.images import read_image
from medeval_utils.loaders.locate import image_paths

SIZE = 224


def encode_thumbnails(names: Iterable[str], directory: Path) -> dict[str, str]:
    """Return a data URL for each of `names` that matches one readable image below `directory`."""
    paths = {
        normalize_id(os.path.relpath(path, directory), "image"): path
        for path in image_paths(directory)
    }
    ids = pd.Series({name: normalize_id(name, "image") for name in names}, dtype=object)
    path_ids = pd.Series(list(paths), dtype=object)
    urls = {}
    for name, index in zip(ids.index, match_ids(ids, path_ids, "image"), strict=True):
        if index >= 0:
            with suppress(UserError):
                pixels = read_image(paths[path_ids[index]], SIZE, channels=3)
                content = io.BytesIO()
                Image.fromarray(pixels.transpose(1, 2, 0)).save(content, "jpeg", quality=85)
                urls[name] = f"data:image/jpeg;base64,{b64encode(content.getvalue()).decode()}"
    return urls
