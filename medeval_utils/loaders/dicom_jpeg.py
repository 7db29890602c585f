"""A pydicom decoder plugin for lossless JPEG, 12-bit JPEG and JPEG-LS, backed by imagecodecs.

pydicom's own plugins for these are GPL-3 (pylibjpeg-libjpeg), or have no build for Python 3.15.
"""

from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner
lazy import imagecodecs

TRANSFER_SYNTAXES = [
    uid.JPEGExtended12Bit,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEGLSNearLossless,
]


def is_available(transfer_syntax: str) -> bool:
    """Part of pydicom's plugin interface."""
    return transfer_syntax in TRANSFER_SYNTAXES


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame without colour conversion, which pydicom does afterwards."""
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        frame = imagecodecs.jpegls_decode(encoded)
    else:
        color_space = "RGB" if runner.samples_per_pixel == 3 else None
        frame = imagecodecs.jpeg_decode(encoded, colorspace=color_space, outcolorspace=color_space)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    runner.set_option("planar_configuration", 0)
    return frame.tobytes()


def register_plugin() -> None:
    for transfer_syntax in TRANSFER_SYNTAXES:
        decoder = get_decoder(transfer_syntax)
        if "imagecodecs" not in decoder.available_plugins:
            decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
