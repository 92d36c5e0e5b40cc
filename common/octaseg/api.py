"""The Python interface: load a bundle, segment an array, measure masks. Arrays are indexed [row, column]."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Mask, Masks
from .core.errors import UserError, get_user_error_message, require_training_extra
from .core.orientation import Orientation, orient_array, orient_point, restore_pixel_order
from .core.record import Record, parse_check_names, parse_fov, parse_laterality
from .core.scan import Scan
from .core.targets import FAZ, GRADABLE
from .inference.backend import Backend
from .inference.description import read_modality
from .inference.runtime import RuntimeSegmenter
from .inference.specification import UnsupportedByRuntime, read_specification
from .io.bundle_files import find_bundle
from .io.reader import build_scan_from_array, read_scan
from .io.spacing import compute_pixel_spacing
from .measure import MeasureSettings
from .measure.masks import validate_masks
from .quality import CheckedMeasurements, Findings, ScanContext, inspect_scan, measure_scan

__all__ = ["MeasureSettings", "Model", "SegmentedMasks", "UserError", "load_model", "measure"]


class SegmentedMasks(dict[str, Mask]):
    """Masks by target that refer to their scan, so that `measure` can check it."""

    def __init__(self, masks: Masks, *, scan: Scan, modality: str, orientation: int = 0) -> None:
        """`masks` are in the standard view, and are stored in the pixel order that `orientation` maps to it."""
        super().__init__({name: restore_pixel_order(mask, orientation) for name, mask in masks.items()})
        self.scan, self.modality, self.orientation = scan, modality, orientation
        self._model_faz = masks[FAZ].copy() if FAZ in masks else None

    @cached_property
    def _inspection(self) -> tuple[Findings, Mask]:
        return inspect_scan(self.scan, {} if self._model_faz is None else {FAZ: self._model_faz})

    @property
    def findings(self) -> Findings:
        return self._inspection[0]

    @cached_property
    def gradable_mask(self) -> Mask:
        """In the pixel order of the masks. It may be edited or replaced."""
        return restore_pixel_order(self._inspection[1].copy(), self.orientation)

    def copy(self) -> "SegmentedMasks":
        return copy.copy(self)

    def find_replaced_masks(self, masks: Masks) -> Masks:
        """The original FAZ and gradable mask, where those in `masks` differ. Both are in the standard view."""
        originals = {FAZ: self._model_faz, GRADABLE: self._inspection[1]}
        return {
            name: mask
            for name, mask in originals.items()
            if mask is not None and not np.array_equal(mask, masks.get(name, mask))
        }


@dataclass(frozen=True)
class Model:
    """A loaded bundle. It produces the same masks as the command line."""

    segmenter: Backend
    modality: str = "OCTA"  # of the input that it expects

    def segment(self, image: ArrayLike | str | Path | Scan, *, fov_mm: float | str | None = None) -> SegmentedMasks:
        """Boolean masks by target, of the size of `image`: an array of any range, grey or RGB, or a file.

        The masks of a file have its pixel order; those of a `Scan` have the order of `Scan.pixels`.
        """
        if isinstance(image, str | Path):
            scan = read_scan(Record(image=Path(image), name=str(image), output_stem="", fov_mm=parse_fov(fov_mm)))
        else:
            scan = image if isinstance(image, Scan) else build_scan_from_array(np.asarray(image), fov_mm=fov_mm)
        masks, orientation = self.segmenter({"image": scan})["masks"], 0 if scan is image else scan.orientation
        return SegmentedMasks(masks, scan=scan, modality=self.modality, orientation=orientation)


def load_model(
    bundle: str | Path = "acrross",
    *,
    overlays: Sequence[str] = (),
    backend: Literal["auto", "runtime", "torch"] = "auto",
    **settings: Any,
) -> Model:
    """Load a shipped bundle by name, or a trained one by directory. `settings` override its `inference.json`.

    `backend="auto"` runs the exported model where the bundle and the settings permit, and PyTorch otherwise.
    """
    if backend not in ("auto", "runtime", "torch"):
        raise UserError(f"backend must be auto, runtime or torch, not {backend!r}")
    directory, feature = find_bundle(bundle), "backend torch"
    modality = read_modality(directory)
    if backend != "torch":
        try:
            return Model(RuntimeSegmenter(read_specification(directory, overlays=overlays, **settings)), modality)
        except UnsupportedByRuntime as error:
            feature = f"{bundle} cannot run on the exported model ({error}), so it"
            if backend == "runtime":
                raise UserError(f"{feature} requires backend torch") from None
    with require_training_extra(feature):
        from .bundle import open_workflow
    try:
        parser = open_workflow(directory, "inference", overlays=overlays, **settings).parser
        return Model(parser.get_parsed_content("segmenter"), modality)
    except RuntimeError as error:  # MONAI wraps every error of a component
        if message := get_user_error_message(error):
            raise UserError(message) from None
        raise


def measure(
    masks: Mapping[str, ArrayLike],
    *,
    fov_mm: float | str | None = None,
    laterality: str | None = None,
    axial_length_mm: float | None = None,
    fovea: tuple[float, float] | None = None,
    slab: str = "",
    override_checks: str | Iterable[str] = (),
    settings: MeasureSettings | None = None,
) -> CheckedMeasurements:
    """The columns of `results.csv` in `.values`, and in `.notes` why any is None. `fovea` is (row, column).

    The result of `Model.segment` is checked as on the command line, and `.check` has the outcome. Other masks have no
    scan to check, and must cover only the scanned field, without a frame.
    """
    arrays = {target: np.asarray(mask) for target, mask in masks.items()}
    settings, fov = settings or MeasureSettings(), parse_fov(fov_mm)
    context = ScanContext(
        laterality=parse_laterality(laterality),
        axial_length_mm=axial_length_mm,
        fovea=fovea,
        slab=slab,
        overrides=parse_check_names(override_checks),
    )
    if isinstance(masks, SegmentedMasks):
        return _measure_segmented_masks(masks, context, fov, settings)
    shape = next((array.shape for array in arrays.values() if array.ndim == 2), None)
    spacing_mm = compute_pixel_spacing(shape, fov_mm=fov, header_mm=None) if shape else None
    return measure_scan(arrays, None, replace(context, spacing_mm=spacing_mm), settings=settings)


def _measure_segmented_masks(
    masks: SegmentedMasks, context: ScanContext, fov_mm: tuple[float, float] | None, settings: MeasureSettings
) -> CheckedMeasurements:
    """Metadata that the caller omits is the scan's."""
    scan, orientation = masks.scan, masks.orientation
    arrays = {name: orient_array(np.asarray(mask), orientation) for name, mask in masks.items()}
    arrays = validate_masks(arrays, np.ones(scan.pixels.shape, bool))[0]
    arrays[GRADABLE] = orient_array(np.asarray(masks.gradable_mask, bool), orientation)
    if arrays[GRADABLE].shape != scan.pixels.shape:
        raise UserError(f"gradable_mask has the shape {np.shape(masks.gradable_mask)}; expected that of the masks")
    spacing_mm, axis_step = scan.spacing_mm, -1 if orientation & Orientation.TRANSPOSE else 1
    if fov_mm and (
        spacing := compute_pixel_spacing(masks.findings.field_shape[::axis_step], fov_mm=fov_mm, header_mm=None)
    ):
        spacing_mm = spacing if axis_step == 1 else (spacing[1], spacing[0])
    replaced_masks = masks.find_replaced_masks(arrays)
    context = replace(
        context,
        spacing_mm=spacing_mm,
        laterality=context.laterality or scan.laterality,
        axial_length_mm=context.axial_length_mm or scan.axial_length_mm,
        fovea=context.fovea and orient_point(context.fovea, scan.pixels.shape, orientation),
        slab=context.slab or scan.slab,
        modality=scan.modality,
        model_modality=masks.modality,
        corrected_masks=tuple(replaced_masks),
    )
    return measure_scan(
        arrays, masks.findings, context, valid=scan.valid, uncorrected_faz=replaced_masks.get(FAZ), settings=settings
    )
