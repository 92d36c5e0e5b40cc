"""The thumbnail and the overlay that the report loads when a scan becomes visible."""

import base64
import json

import cv2
import numpy as np

from ...core.arrays import Mask, Masks, Pixels
from ...core.targets import FAZ, VESSEL
from ..scan_state import pack_mask

MAX_IMAGE_SIZE = 768


def encode_thumbnail(pixels: Pixels, valid: Mask | None) -> bytes:
    """A JPEG that is black outside `valid`, because an exporter may print the patient's name in the frame."""
    image = cv2.convertScaleAbs(_downsample(pixels if valid is None else pixels * valid, cv2.INTER_AREA), alpha=255)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def redact_excluded_text(masks: Masks, valid: Mask | None) -> tuple[Masks, Mask | None]:
    """Merge neighbouring excluded pixels into blocks, because coloured text is excluded letter by letter."""
    if valid is None:
        return masks, None
    kernel = np.ones((max(valid.shape) // 20 * 2 + 1,) * 2, np.uint8)
    valid = cv2.morphologyEx(valid.astype(np.uint8), cv2.MORPH_OPEN, kernel).view(bool)
    return {target: mask & valid for target, mask in masks.items()}, valid


def encode_mask_thumbnail(masks: Masks, valid: Mask | None) -> bytes:
    """A JPEG without any pixel of the scan."""
    layers = [mask * np.float32({FAZ: 0.2, VESSEL: 0.6}.get(target, 1)) for target, mask in masks.items()]
    return encode_thumbnail(np.max(layers, axis=0), valid)


def encode_overlay(masks: Masks, valid: Mask | None) -> bytes:
    """The masks as a script, because a `file:` page can neither fetch a file nor read the pixels of an image."""
    layers = masks if valid is None else {**masks, "excluded": ~valid}
    # Nearest-neighbour sampling preserves the density; a majority vote would remove thin vessels.
    images = {name: _downsample(mask.view(np.uint8), cv2.INTER_NEAREST_EXACT) for name, mask in layers.items()}
    return f"document.currentScript.overlay = {json.dumps(pack_layers(images))};\n".encode()


def pack_layers(layers: Masks) -> dict[str, object]:
    """The argument of `decodeOverlay` in layers.js."""
    height, width = next(iter(layers.values())).shape
    packed_layers = {name: base64.b64encode(pack_mask(mask)).decode() for name, mask in layers.items()}
    return {"height": height, "width": width, "layers": packed_layers}


def _downsample(image: np.ndarray, interpolation: int) -> np.ndarray:
    if (scale := MAX_IMAGE_SIZE / max(image.shape)) >= 1:
        return image
    height, width = (max(1, round(side * scale)) for side in image.shape)
    return cv2.resize(image, (width, height), interpolation=interpolation)
