import base64
import json
import zlib

import cv2
import numpy as np
import pytest

from octaseg.results.report.images import MAX_IMAGE_SIZE, encode_overlay, encode_thumbnail


def decode_jpeg(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)


def test_thumbnail_is_black_outside_valid_region():
    valid = np.indices((64, 64))[0] >= 16
    thumbnail = decode_jpeg(encode_thumbnail(np.ones((64, 64), np.float32), valid))
    assert (thumbnail[:16].max(), thumbnail[16:].min()) == (0, 255)


def test_downsampling_preserves_thin_vessels():
    vessel = np.random.default_rng(0).random((1000, 2000)) < 0.2
    overlay = json.loads(encode_overlay({"vessel": vessel}, None).split(b"=", 1)[1].rstrip(b";\n"))
    thumbnail = decode_jpeg(encode_thumbnail(vessel.astype(np.float32), None))
    assert thumbnail.shape == (overlay["height"], overlay["width"]) == (MAX_IMAGE_SIZE // 2, MAX_IMAGE_SIZE)
    bits = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(overlay["layers"]["vessel"])), np.uint8))
    assert bits.mean() == pytest.approx(0.2, abs=0.01)
