"""DICOM's greyscale pipeline (PS3.3 C.11), and the JPEG transfer syntaxes."""

from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from medeval_utils.loaders.dicom import render_image
from medeval_utils.loaders.images import read_image, read_pixels

RAMP = np.arange(0, 4096, 16, dtype="u2").reshape(16, 16)
FULL_RANGE = np.linspace(0, 4095, 256).reshape(16, 16).astype("u2")
LEVELS = np.arange(256).reshape(16, 16)
PYDICOM_FILES = Path(pydicom.__file__).with_name("data") / "test_files"


def make_dataset(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


def make_image(stored, bits=12, interpretation="MONOCHROME2", **fields):
    image = make_dataset(SOPClassUID=uid.SecondaryCaptureImageStorage, **fields)
    image.set_pixel_data(stored, interpretation, bits)
    return image


def make_lut(descriptor, entries, data_vr="OW"):
    lut = Dataset()
    lut.add_new("LUTDescriptor", "SS" if descriptor[1] < 0 else "US", descriptor)
    words = entries.view("<u2")
    lut.add_new("LUTData", data_vr, words.tobytes() if data_vr == "OW" else words.tolist())
    return lut


@pytest.fixture
def save_and_read(tmp_path):
    def round_trip_image(image):
        image.save_as(tmp_path / "image.dcm", enforce_file_format=True)
        return read_image(tmp_path / "image.dcm", image.Rows)[0].astype(int)

    return round_trip_image


@pytest.mark.parametrize(
    ("interpretation", "tags", "inverted"),
    [
        ("MONOCHROME1", {"RescaleSlope": 2, "RescaleIntercept": -9}, True),
        ("MONOCHROME2", {"PresentationLUTShape": "INVERSE"}, True),
        ("MONOCHROME1", {"PresentationLUTShape": "INVERSE"}, True),
        ("MONOCHROME2", {"RescaleSlope": None, "RescaleIntercept": None}, False),
        ("MONOCHROME2", {"RescaleSlope": 0, "RescaleIntercept": 0}, False),
        ("MONOCHROME2", {"WindowCenter": None, "WindowWidth": None}, False),
        ("MONOCHROME2", {"WindowCenter": 0, "WindowWidth": 0}, False),
        (
            "MONOCHROME2",
            {"WindowCenter": [2048, 9], "WindowWidth": [4096, 9], "VOILUTFunction": None},
            False,
        ),
    ],
)
def test_inversion_and_empty_fields_preserve_a_ramp(save_and_read, interpretation, tags, inverted):
    assert np.array_equal(
        save_and_read(
            make_image(4095 - FULL_RANGE if inverted else FULL_RANGE, 12, interpretation, **tags)
        ),
        LEVELS,
    )


def test_a_window_clips(save_and_read):
    assert (
        save_and_read(make_image(FULL_RANGE, WindowCenter=1024, WindowWidth=2048))[8:].min() == 255
    )


@pytest.mark.parametrize(
    "tags",
    [{}, {"RescaleSlope": 1, "RescaleIntercept": 0}, {"WindowCenter": 128, "WindowWidth": 256}],
)
def test_fields_that_change_nothing_do_not_stretch_8_bits(save_and_read, tags):
    pale = (100 + LEVELS // 4).astype("u1")
    assert np.array_equal(save_and_read(make_image(pale, bits=8, **tags)), pale)


@pytest.mark.parametrize("tags", [{}, {"RescaleSlope": 1, "RescaleIntercept": 0}])
def test_8_bit_voi_lut_on_12_bit_data(save_and_read, tags):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    table.add_new("LUTData", "US", (np.arange(4096) // 16).tolist())
    assert np.array_equal(
        save_and_read(make_image(FULL_RANGE, VOILUTSequence=[table], **tags)), LEVELS
    )


@pytest.mark.parametrize("interpretation", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("dtype", "padding", "declared"), [("u2", 65535, 65535), ("i2", -30000, -30000)]
)
def test_padding_is_black_and_outside_the_range(
    save_and_read, interpretation, dtype, padding, declared
):
    tissue = 4095 - FULL_RANGE if interpretation == "MONOCHROME1" else FULL_RANGE
    header = make_image(
        np.pad(tissue.astype(dtype), 2, constant_values=padding), 16, interpretation
    )
    header.add_new("PixelPaddingValue", "US" if dtype == "u2" else "SS", declared)
    assert np.array_equal(save_and_read(header), np.pad(LEVELS, 2))


@pytest.mark.parametrize("implicit", [False, True])
def test_dicom_without_a_preamble(tmp_path, implicit):
    header = make_image(FULL_RANGE)
    del header.file_meta
    header.save_as(tmp_path / "bare", implicit_vr=implicit, little_endian=True)
    assert np.array_equal(read_pixels(tmp_path / "bare"), FULL_RANGE)


def test_compressed_colour_dicom(tmp_path):
    colour = np.random.default_rng(0).integers(0, 256, (64, 64, 3), "u1")
    header = make_image(colour, 8, "RGB")
    header.compress(uid.JPEG2000Lossless)
    header.save_as(tmp_path / "c.dcm", enforce_file_format=True)
    assert np.array_equal(read_pixels(tmp_path / "c.dcm"), colour)


@given(
    slope=st.sampled_from([1, 2, -1, -0.5]),
    intercept=st.sampled_from([0, -1024, 4095]),
    center=st.integers(-1000, 5000),
    width=st.integers(2, 9000),
)
def test_window_follows_the_standards_formula(slope, intercept, center, width):
    """PS3.3 C.11.2.1.2.1, with an output range of 0 to 255."""
    rescale = dict(RescaleSlope=slope, RescaleIntercept=intercept)
    image = make_image(RAMP, WindowCenter=center, WindowWidth=width, **rescale)
    values = slope * RAMP.astype(float) + intercept
    expected = 255 * np.clip((values - (center - 0.5)) / (width - 1) + 0.5, 0, 1)
    assert np.abs(render_image(image) - expected).max() <= 0.501


@pytest.mark.parametrize("interpretation", ["MONOCHROME1", "MONOCHROME2"])
def test_windowed_image_is_not_stretched_again(save_and_read, interpretation):
    pale = 96 + LEVELS // 4
    window = dict(WindowCenter=2048, WindowWidth=4096)
    actual = save_and_read(make_image(16 * pale.astype("u2"), 12, interpretation, **window))
    expected = 255 - pale if interpretation == "MONOCHROME1" else pale
    assert np.abs(actual - expected).max() <= 1


@pytest.mark.parametrize(
    "keyword", ["SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"]
)
def test_functional_groups_give_the_rescale_and_the_window(save_and_read, keyword):
    rescale = dict(RescaleSlope=2, RescaleIntercept=-1024)
    window = dict(WindowCenter=[1500, 9], WindowWidth=[1200, 9])
    group = make_dataset(
        PixelValueTransformationSequence=[make_dataset(**rescale)],
        FrameVOILUTSequence=[make_dataset(**window)],
    )
    actual = save_and_read(make_image(RAMP, **{keyword: [group]}))
    assert np.array_equal(actual, save_and_read(make_image(RAMP, **rescale, **window)))
    assert not actual[:3].any() and actual[7:].min() >= 230


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_voi_lut_may_start_below_zero(save_and_read, syntax):
    lut = make_lut([4096, -1024, 16], 16 * np.arange(4096, dtype="u2"))
    image = make_image(RAMP, RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=[lut])
    image.file_meta.TransferSyntaxUID = syntax
    assert np.abs(save_and_read(image) - LEVELS).max() <= 1


@pytest.mark.parametrize("keyword", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize("data_vr", ["OW", "US"])
def test_lut_may_have_one_byte_per_entry(save_and_read, keyword, data_vr):
    lut = make_lut([4096, 0, 8], (255 - np.arange(4096) // 16).astype("u1"), data_vr)
    assert np.array_equal(save_and_read(make_image(RAMP, **{keyword: [lut]})), 255 - LEVELS)


@pytest.mark.parametrize("declared_bits", [12, 16])
def test_voi_lut_output_is_not_stretched_again(save_and_read, declared_bits):
    lut = make_lut([4096, 0, declared_bits], np.arange(4096, dtype="u2"))
    actual = save_and_read(make_image(1024 + RAMP // 4, VOILUTSequence=[lut]))
    assert np.abs(actual - (64 + LEVELS / 4)).max() <= 1


@pytest.mark.parametrize(
    ("compressed", "reference"),
    [
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
        ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"),
    ],
    ids=["JPEG-LS", "lossless JPEG"],
)
def test_lossless_files_of_other_encoders_decode_exactly(compressed, reference):
    actual = pydicom.dcmread(PYDICOM_FILES / compressed)
    actual.pixel_array_options(decoding_plugin="imagecodecs")
    assert np.array_equal(actual.pixel_array, pydicom.pixels.pixel_array(PYDICOM_FILES / reference))


@pytest.mark.parametrize(("dtype", "bits", "offset"), [("u2", 12, 0), ("i2", 16, -2000)])
def test_deep_lossless_jpeg_decodes_exactly(tmp_path, dtype, bits, offset):
    stored = (RAMP.astype(int) + offset).astype(dtype)
    image = make_image(stored, bits)
    frame = imagecodecs.jpeg8_encode(stored.view("u2"), lossless=True, bitspersample=bits)
    image.PixelData = encapsulate([bytes(frame)])
    image.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    image.save_as(tmp_path / "image.dcm", enforce_file_format=True)
    assert np.array_equal(read_pixels(tmp_path / "image.dcm"), stored)
