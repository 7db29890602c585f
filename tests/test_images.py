"""Images and masks as devices and drawing tools save them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from medeval_utils import UserError
from medeval_utils.loaders import pairs
from medeval_utils.loaders.images import read_image, read_pixels

RAMP = np.linspace(0, 4095, 256).reshape(16, 16).astype("u2")
GREYS = np.arange(256).reshape(16, 16)
LESION = np.pad(np.ones((8, 8), bool), ((4, 36), (44, 12)))
LABELS = LESION * (1 + (np.arange(64) > 48))
SCAN = (np.random.default_rng(0).integers(20, 60, LESION.shape) + 150 * LESION).astype("u1")


@pytest.fixture
def saved(tmp_path):
    def save(image, name, **options):
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
            tmp_path / name, **options
        )
        return tmp_path / name

    return save


def test_deep_png_and_white_is_zero_tiff(saved):
    inverted = saved(4095 - RAMP, "deep.tif", tiffinfo={262: 0})
    # Pillow inverts this one as it saves.
    shallow = saved(GREYS.astype("u1"), "shallow.tif", tiffinfo={262: 0})
    for path in (saved(RAMP, "deep.png"), inverted, shallow):
        assert np.array_equal(read_image(path, 16)[0], GREYS)


def test_16_bit_colour_is_read_unless_it_would_be_dark(tmp_path):
    def write(values):
        rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in values)
        chunks = [
            b"IHDR" + struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(rows),
            b"IEND",
        ]
        framed = [
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in chunks
        ]
        (tmp_path / "c.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
        return tmp_path / "c.png"

    assert np.array_equal(read_image(write(RAMP * 16), 16)[0], GREYS)
    with pytest.raises(UserError, match="16-bit colour"):
        read_image(write(RAMP), 16)


def test_a_stack_is_refused_and_a_pyramid_is_one_picture(saved):
    page = Image.fromarray(SCAN)
    pyramid = saved(
        page, "slide.tif", save_all=True, append_images=[page.reduce(2), page.resize((9, 20))]
    )
    assert np.array_equal(read_pixels(pyramid), SCAN)
    for name, second in (
        ("stack.tif", page),
        ("views.tif", page.crop((0, 0, 20, 48))),
        ("film.png", page.rotate(9)),
    ):
        with pytest.raises(UserError, match="2 frames"):
            read_pixels(saved(page, name, save_all=True, append_images=[second]))


@pytest.mark.parametrize("name", ["turned.png", "turned.tif", "turned.jpg"])
def test_exif_orientation_is_applied(saved, name):
    exif = Image.Exif()
    exif[274] = 6  # turn clockwise to view
    turned = saved(
        np.rot90(SCAN), name, exif=exif, **({"quality": 100} if name.endswith("jpg") else {})
    )
    mask = saved(LESION, "mask.png")
    expected = read_image(saved(SCAN, "scan.png"), 11, mask=mask)
    assert np.abs(read_image(turned, 11, mask=mask).astype(int) - expected).max() <= 2


def drawn(lesion, background):
    return Image.fromarray(np.where(LESION[..., None], lesion, background).astype("u1"))


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype("u1"))
    image.putpalette(colours)
    return image


MASKS = {
    "ones": LESION.astype("u1"),
    "labels": LABELS.astype("u1"),
    "grey and white": np.choose(LABELS, [0, 127, 255]).astype("u1"),
    "blue and red in a palette": with_palette(LABELS, [0, 0, 0, 0, 0, 99, 255, 0, 0]),
    "opaque": drawn([255, 255, 255, 255], [0, 0, 0, 255]),
    "red on clear red": drawn([255, 0, 0, 255], [255, 0, 0, 0]),
    "black on clear white": drawn([0, 0, 0, 128], [255, 255, 255, 0]),
    "red on a white palette": with_palette(LESION, [255, 255, 255, 255, 0, 0]),
    "white first in the palette": with_palette(~LESION, [255, 255, 255, 0, 0, 0]),
}


@pytest.mark.parametrize("name", MASKS)
def test_every_way_to_draw_a_mask_gives_one_crop(saved, name):
    crop = read_image(saved(SCAN, "scan.png"), 11, mask=saved(MASKS[name], "mask.png"))[0]
    assert np.array_equal(crop, SCAN[2:13, 42:53])


@pytest.mark.parametrize(
    "mask",
    [~LESION, ~np.roll(LESION, -4, axis=0), LESION | True, LESION & False],
    ids=["inverted", "inverted at the edge", "full", "empty"],
)
def test_a_mask_that_marks_no_lesion_is_refused(saved, mask):
    with pytest.raises(UserError, match="empty, or covers"):
        read_image(saved(SCAN, "scan.png"), 11, mask=saved(mask, "mask.png"))


@pytest.mark.parametrize(
    ("name", "mask"), [("m.png", MASKS["red on clear red"]), ("m.jpg", 255 * MASKS["ones"])]
)
def test_masks_are_not_a_modality(saved, tmp_path, capsys, name, mask):
    saved(SCAN, "scan.png")
    saved(mask, name)
    (tmp_path / "p.csv").write_text(f"lesion,label,us,roi\na,1,scan.png,{name}\n")
    with pytest.raises(UserError, match="'roi' holds masks"):
        pairs.load(tmp_path / "p.csv")
    (tmp_path / "p.csv").write_text(f"lesion,label,us,roi mask,site\na,1,scan.png,{name},x\n")
    assert pairs.modalities(pairs.load(tmp_path / "p.csv")) == ["us"]
    said = capsys.readouterr().out
    assert "modalities from us; masks from roi mask" in said and "not used: site" in said
