"""Build each public data set's folder from the sources in `data/sources.json`."""

import io
import json
import os
import re
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from joblib import Parallel, delayed
from PIL import Image

from medeval_utils.errors import OfflineError, UserError
from medeval_utils.loaders.archives import content_digest, members
from medeval_utils.loaders.downloads import download, require_online
from medeval_utils.loaders.images import read_image
from medeval_utils.loaders.ownership import file_digest
from medeval_utils.loaders.paths import cache_folder, cache_root
from medeval_utils.loaders.progress import progress, tell
from medeval_utils.papers import RESOURCES

SOURCES: dict[str, Any] = json.loads((RESOURCES / "data" / "sources.json").read_text())
ARCHIVES = ".archives"
TILES_AT_ONCE = 4  # downloads
X_RAY_SIDE = 128  # in the sample


@cache
def _scratch_folder() -> TemporaryDirectory[str]:
    """Lasts until the process ends."""
    return TemporaryDirectory(prefix="medeval-")


def cached_table(data_set: str, file_names: Sequence[str]) -> Path:
    """An official table from the cache, downloaded if it is absent or damaged there."""
    tables = SOURCES[data_set]["tables"]
    table = next(table for table in tables if table["name"] in file_names)

    def is_intact(path: Path) -> bool:
        return os.path.isfile(path) and file_digest(path) == table["sha256"]

    path = cache_root() / "tables" / data_set / table["name"]
    if is_intact(path):
        return path
    try:
        folder = cache_folder("tables")
    except UserError:  # a read-only home must not stop scoring
        folder = Path(_scratch_folder().name)
    path = folder / data_set / table["name"]
    try:
        with FileLock(folder / f"{data_set}.lock"):
            if not is_intact(path):
                path.unlink(missing_ok=True)
            return download(table["url"], path, table["sha256"])
    except OfflineError as error:
        raise OfflineError(
            f"{error} Point MEDEVAL_DATA at the data, or give your own labels."
        ) from error


def _write_whole(path: Path, content: bytes) -> None:
    """The next try takes every file that it finds for whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".part")
    partial.write_bytes(content)
    partial.replace(path)


def _tile_paths(folder: Path) -> dict[str, str]:
    """Where each tile lies in TCIA's package, by file name."""
    listing = (folder / "Osteosarcoma-UT.sums").read_text()
    paths = re.findall(r"Osteosarcoma-UT/[\w-]+/\w+/[\w-]+\.jpg", listing)
    return {PurePosixPath(path).name: path for path in paths}


def _store_tile(folder: Path, name: str, content: bytes) -> None:
    """The mirror names a tile `<class>___<TCIA's stem>_<n>.jpg`."""
    official_name = re.sub(r".*___(.*)_\d+", r"\1", name)
    _write_whole(folder / _tile_paths(folder)[official_name], content)


def _store_x_ray(folder: Path, name: str, content: bytes) -> None:
    """The first mirror wins. The second has JPEGs, and gives only images with a box."""
    target = (folder / "images" / name).with_suffix(".png")
    if target.exists():
        return
    if name.endswith(".jpg") and target.name not in (folder / "BBox_List_2017.csv").read_text():
        return
    image = Image.open(io.BytesIO(content)).convert("L")
    if max(image.size) > X_RAY_SIDE:
        image = image.resize((X_RAY_SIDE, X_RAY_SIDE), Image.Resampling.BICUBIC)
    saved = io.BytesIO()
    image.save(saved, "PNG")
    _write_whole(target, saved.getvalue())


def _store_crop(folder: Path, name: str, content: bytes) -> None:
    _write_whole(folder / "crops" / name, content)


def _store_scan(folder: Path, name: str, content: bytes) -> None:
    _write_whole(folder / "BrEaST-Lesions_USG-images_and_masks" / name, content)


def _build_sample(data_set: str, folder: Path) -> None:
    for source in SOURCES[data_set]["archives"]:
        url = source["url"]
        archive = download(url, folder / ARCHIVES / PurePosixPath(url).name, source.get("sha256"))
        is_mirror = "content_sha256" in source
        files = dict(members(archive, source["members"], top_folder=is_mirror))
        if is_mirror and content_digest(files) != source["content_sha256"]:
            archive.unlink()
            raise UserError(
                f"The files in {url} do not match their checksum and were discarded. Run again."
            )
        for path in progress(sorted(files), f"Unpacking {data_set}"):
            STORE_IN_SAMPLE[data_set](folder, PurePosixPath(path).name, files[path])


def _require_space(folder: Path, download_bytes: int, scratch_bytes: int = 0) -> None:
    free = shutil.disk_usage(folder).free
    needed = download_bytes + scratch_bytes
    tell(f"{download_bytes / 1e9:.1f} GB to download; {free / 1e9:.1f} GB free.")
    if free < needed:
        raise UserError(
            f"{folder.parent} needs {needed / 1e9:.1f} GB free. "
            "Make room, or point MEDEVAL_DATA at a larger disk."
        )


def _build_all_x_rays(folder: Path, retry: bool) -> None:
    """One archive at a time, so that the disk never holds all of them twice."""
    by_folder = {source["name"].split(".")[0]: source for source in SOURCES["nih"]["full"]}
    waiting = {name: source for name, source in by_folder.items() if not (folder / name).exists()}
    sizes = [source["size"] for source in waiting.values()]
    begun = sum(path.stat().st_size for path in folder.glob(f"{ARCHIVES}/*.gz*"))
    _require_space(folder, sum(sizes) - begun, scratch_bytes=max(sizes, default=0))
    for name, source in waiting.items():
        archive = folder / ARCHIVES / source["name"]
        download(source["url"], archive, source["md5"], "md5", retry)
        unpacked = folder / ARCHIVES / name
        unpacked.mkdir(exist_ok=True)
        images = members(archive, r"(.*/)?\d{8}_\d{3}\.png")
        for path, content in progress(images, f"Unpacking {archive.name}"):
            (unpacked / PurePosixPath(path).name).write_bytes(content)
        unpacked.rename(folder / name)
        archive.unlink()


def _download_tile(url: str, target: Path, retry: bool) -> None:
    download(url, target, retry=retry)
    try:
        read_image(target, 8, 3)  # TCIA publishes no checksums for the TIFFs
    except UserError:
        target.unlink()
        raise


def _build_all_tiles(folder: Path, retry: bool) -> None:
    source = SOURCES["osteosarcoma"]["full"]
    _require_space(folder, source["size"])
    tiffs = [path.removesuffix(".jpg") + ".tiff" for path in sorted(_tile_paths(folder).values())]
    jobs = [
        delayed(_download_tile)(source["base_url"] + tiff, folder / tiff, retry) for tiff in tiffs
    ]
    pool = Parallel(TILES_AT_ONCE, backend="threading", return_as="generator")
    for _ in progress(pool(jobs), "Downloading tiles", total=len(jobs)):
        pass


STORE_IN_SAMPLE = {
    "nih": _store_x_ray,
    "osteosarcoma": _store_tile,
    "cbis-ddsm": _store_crop,
    "breast-usg": _store_scan,
}
BUILD_FULL_SET = {"nih": _build_all_x_rays, "osteosarcoma": _build_all_tiles}


def _build(data_set: str, folder: Path, full: bool, retry: bool) -> None:
    """In a hidden folder, which becomes `folder` on success and stays for the next try if not."""
    tell(f"Downloading {folder.name} to {folder}")
    staging = folder.with_name(f".{folder.name}.partial")
    for table in SOURCES[data_set]["tables"]:
        download(table["url"], staging / table["name"], table["sha256"], retry=retry)
    if full:
        BUILD_FULL_SET[data_set](staging, retry)
    else:
        _build_sample(data_set, staging)
    shutil.rmtree(staging / ARCHIVES, ignore_errors=True)
    staging.rename(folder)


def get(data_set: str, root: Path, full: bool = False, retry: bool = True) -> Path:
    """The folder of a data set under `root`, downloaded if it is absent.

    Without `retry`, the download of a full set stops at its first failure.
    """
    folder = root / (f"{data_set}-full" if full else data_set)
    if folder.exists():
        return folder
    require_online(folder)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f".{folder.name}.lock"):
            if not folder.exists():  # another process may just have built it
                _build(data_set, folder, full, retry)
    except OSError as error:
        raise UserError(
            f"Cannot write {folder}: {error.strerror}. Free space, or choose another folder."
        ) from error
    return folder
