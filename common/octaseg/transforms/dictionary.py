"""MONAI dictionary transforms: thin adapters over the NumPy steps that both backends share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.data.utils import to_affine_nd
from monai.transforms import MapTransform

from ..core.orientation import restore_pixel_order
from ..core.record import Record, parse_fov
from ..core.scan import Scan
from ..io.formats.raster import LPS_TO_RAS, move_slice_axis_last
from ..io.reader import build_scan_from_array, read_scan
from .grid import ModelGrid
from .masks import ToMasks, merge_label_map


class ReadScand(MapTransform):
    """Takes a path, a `Scan` or an array in MONAI's (W, H) order, and adds the `scan` that later steps use.

    The image becomes a (1, W, H) tensor with the metadata that MONAI Label and Deploy need to write a result.
    A path or an array takes its field size from `fov_mm` in the dictionary, where Label puts a request's options.
    The class name must not contain "LoadImage", or those hosts would drop this step.
    """

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        image, fov_mm = data[self.keys[0]], data.get("fov_mm")
        if isinstance(image, Scan):
            scan = image
        elif isinstance(image, str | Path):
            default_record = Record(image=Path(image), name=str(image), output_stem="", fov_mm=parse_fov(fov_mm))
            scan = read_scan(data.get("record", default_record))
        else:
            values = np.asarray(image.cpu() if isinstance(image, torch.Tensor) else image)
            scan = build_scan_from_array(np.squeeze(values).T, fov_mm=fov_mm, spacing_mm=_get_spacing(image))
        affine = torch.tensor(scan.geometry.affine if scan.geometry else LPS_TO_RAS, dtype=torch.float64)
        pixels = _to_source_tensor(scan.pixels, scan)
        meta = {"affine": affine, "original_affine": affine.numpy(), "spatial_shape": (*pixels.shape, 1)}
        tensor = MetaTensor(pixels[None], meta=meta)
        # By default Label loads the weights file with the shortest name, cvae.pt, and segments with random weights.
        return {**data, "scan": scan, self.keys[0]: tensor, "model_filename": "model.pt"}


def _to_source_tensor(values: np.ndarray, scan: Scan) -> torch.Tensor:
    """A (W, H) tensor in the pixel order of the scan's file, to which the affine applies."""
    return torch.from_numpy(np.ascontiguousarray(restore_pixel_order(values, scan.orientation)).T)


def _get_spacing(image: Any) -> tuple[float, float] | None:
    """Row and column spacing, from the metadata that MONAI's readers or Deploy's operators attach to a tensor."""
    if not isinstance(image, MetaTensor):
        return None
    if "row_pixel_spacing" in image.meta:  # in DICOM order, which Deploy keeps although it swaps the axes
        return float(image.meta["row_pixel_spacing"]), float(image.meta["col_pixel_spacing"])
    if "spacing" in image.meta:
        column_spacing, row_spacing = image.meta["spacing"][:2]
    else:
        affine = move_slice_axis_last(to_affine_nd(3, image.affine.numpy()), image.shape[1:] if image.ndim == 4 else ())
        column_spacing, row_spacing = np.linalg.norm(affine[:3, :2], axis=0)
    return float(row_spacing), float(column_spacing)


class ToModelGridd(MapTransform):
    """Replaces the image by the network's (1, rows, columns) input."""

    def __init__(self, keys: str, *, grid: ModelGrid) -> None:
        super().__init__(keys)
        self.grid = grid

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        pixels = torch.from_numpy(self.grid.resample(data["scan"]))[None]
        return {**data, self.keys[0]: MetaTensor(pixels, meta=data[self.keys[0]].meta)}


class ToMasksd(MapTransform):
    """Adds `masks` and `logits`, by target, for the `scan` that `ReadScand` added."""

    def __init__(self, keys: str, *, to_masks: ToMasks) -> None:
        super().__init__(keys)
        self.to_masks = to_masks

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        return self.to_masks.apply(data, torch.as_tensor(data[self.keys[0]]).detach().float().cpu().numpy())


class LabelMapd(MapTransform):
    """Merges the masks into one uint8 tensor of shape (1, W, H, 1), which MONAI Label and Deploy write correctly."""

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**data, self.keys[0]: _to_source_tensor(merge_label_map(data["masks"]), data["scan"])[None, :, :, None]}
