"""Descriptions of the measurements: the data dictionary and the methods paragraph."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from ..core.targets import FAZ, LARGE_VESSEL, VESSEL, get_custom_targets, sort_targets
from .sectors import SECTORS
from .settings import BOX_SIZES_UM, CELL_SIZE_UM, DEFAULT_SETTINGS, FD300_BAND_WIDTH_UM, MeasureSettings

RING_EXTENTS = {"central": "the 1 mm disc", "inner": "1 to 3 mm across", "outer": "3 to 6 mm across"}
BOX_SIZE_RANGE = f"{BOX_SIZES_UM[0]:g} to {BOX_SIZES_UM[-1]:g} µm"


@dataclass(frozen=True)
class MeasurementColumn:
    name: str
    unit: str  # empty if dimensionless
    definition: str
    label: str  # a short title for a plot or a table
    base_name: str  # `name` without the sector suffix
    sector: str = ""  # one of SECTORS; empty for the whole scan
    is_primary: bool = False  # whether this is a whole-scan biomarker, as opposed to a sector or coverage column


def describe_columns(targets: Iterable[str], settings: MeasureSettings = DEFAULT_SETTINGS) -> list[MeasurementColumn]:
    """The columns that are measured for `targets`: those of the whole scan, then those of the sectors."""
    return list(_build_columns(tuple(sort_targets(targets)), settings))


@cache
def _build_columns(targets: tuple[str, ...], settings: MeasureSettings) -> tuple[MeasurementColumn, ...]:
    columns, sector_columns = [], []
    for name, label, unit, required_targets, has_sectors, definition in _list_measurements(targets, settings):
        if required_targets.issubset(targets):
            columns.append(MeasurementColumn(name, unit, definition, label, base_name=name, is_primary=True))
            if has_sectors:
                sector_columns.append(columns[-1])
    definition = "Area of gradable retina in the scan, without frames, logos and overlays."
    columns.append(MeasurementColumn("measured_area_mm2", "mm²", definition, "Measured area", "measured_area_mm2"))
    if sector_columns:
        definition = f"Fraction of the sector that is gradable. Below {settings.min_in_frame:g} it is not measured."
        sector_columns.append(MeasurementColumn("in_frame", "fraction", definition, "In frame", "in_frame"))
    return (*columns, *(_build_sector_column(column, sector) for column in sector_columns for sector in SECTORS))


def _build_sector_column(column: MeasurementColumn, sector: str) -> MeasurementColumn:
    title = sector.replace("_", " ")
    name, label = f"{column.name}_{sector}", f"{column.label}, {title}"
    definition = f"{column.definition} ETDRS sector: {title} ({RING_EXTENTS[title.split()[0]]})."
    return replace(column, name=name, label=label, definition=definition, sector=sector, is_primary=False)


def _list_measurements(
    targets: Iterable[str], settings: MeasureSettings
) -> list[tuple[str, str, str, set[str], bool, str]]:
    """The name, label, unit, required targets, availability by sector and definition of each measurement."""
    length = f"Centreline length over measured area, with spurs under {settings.min_spur_um:g} µm pruned."
    diameter = "Vessel area over centreline length."
    tortuosity = (
        f"Summed arc over summed chord of the branches of {settings.min_tortuosity_branch_um:g} µm or more, "
        "loops left out. 1 is straight."
    )
    suffix = " Large vessels alone."
    return [
        ("vessel_area_density", "Vessel area density", "fraction", {VESSEL}, True,
         "Area of all vessels over measured area."),
        ("capillary_area_density", "Capillary area density", "fraction", {VESSEL, LARGE_VESSEL}, True,
         "Area of the vessels that are not large vessels over measured area."),
        ("large_vessel_area_density", "Large-vessel area density", "fraction", {LARGE_VESSEL}, True,
         "Area of the large vessels over measured area."),
        ("vessel_length_density_per_mm", "Vessel length density", "1/mm", {VESSEL}, True, length),
        ("vessel_diameter_um", "Vessel diameter", "µm", {VESSEL}, True, diameter),
        ("branch_density_per_mm", "Branch density", "1/mm", {VESSEL}, True,
         f"Junctions over centreline length. Junctions under {settings.junction_merge_um:g} µm apart count as one."),
        ("tortuosity", "Tortuosity", "", {VESSEL}, True, tortuosity),
        ("fractal_dimension", "Fractal dimension", "", {VESSEL}, True,
         f"Box-counting dimension of the centrelines, for boxes of {BOX_SIZE_RANGE}."),
        ("large_vessel_length_density_per_mm", "Large-vessel length density", "1/mm", {LARGE_VESSEL}, False,
         length + suffix),
        ("large_vessel_diameter_um", "Large-vessel diameter", "µm", {LARGE_VESSEL}, False, diameter + suffix),
        ("large_vessel_tortuosity", "Large-vessel tortuosity", "", {LARGE_VESSEL}, False, tortuosity + suffix),
        ("faz_area_mm2", "FAZ area", "mm²", {FAZ}, False,
         "Area of the foveal avascular zone: the largest patch of its mask, with holes filled."),
        ("faz_perimeter_mm", "FAZ perimeter", "mm", {FAZ}, False,
         f"Length of the FAZ outline after Gaussian smoothing (σ = {settings.faz_smoothing_um:g} µm)."),
        ("faz_circularity", "FAZ circularity", "", {FAZ}, False, "4π × area / perimeter². 1 for a disc, else less."),
        ("faz_acircularity", "FAZ acircularity", "", {FAZ}, False,
         "Perimeter over that of a disc of the same area. 1 for a disc, else more."),
        ("fd300", "FD-300", "fraction", {VESSEL, FAZ}, False,
         f"Vessel area density in the band up to {FD300_BAND_WIDTH_UM:g} µm outside the FAZ."),
        ("nonperfusion_area_mm2", "Non-perfusion area", "mm²", {VESSEL, FAZ}, True,
         f"Area outside the FAZ that is over {settings.nonperfusion_distance_um:g} µm from any vessel."),
        ("nonperfusion_fraction", "Non-perfusion fraction", "fraction", {VESSEL, FAZ}, True,
         "Non-perfusion area over the measured area outside the FAZ."),
        ("mean_intercapillary_area_mm2", "Mean intercapillary area", "mm²", {VESSEL, FAZ}, True,
         "Area outside vessels and the FAZ over the number of gaps. A gap is a connected patch over "
         f"{settings.gap_distance_um:g} µm from any vessel."),
        *((f"{target}_area_density", f"{target.replace('_', ' ').capitalize()} area density", "fraction", {target},
           True, f"Area of the {target} mask over measured area.") for target in get_custom_targets(targets)),
    ]  # fmt: skip


def format_methods_text(targets: Iterable[str], settings: MeasureSettings = DEFAULT_SETTINGS) -> str:
    """The description of the measurements for the methods section of a paper."""
    targets = sort_targets(targets)
    text = (
        f"Masks were measured in physical units on a {CELL_SIZE_UM:g} µm grid, leaving out frames, overlays and "
        "ungradable regions. "
        "Where axial length (AL) was given, the scale was first multiplied by "
        f"(AL − 1.82) / ({settings.reference_axial_length_mm:g} − 1.82). "
    )
    if VESSEL in targets or LARGE_VESSEL in targets:
        text += (
            "Area density is vessel area over measured area. Centrelines were found by Guo-Hall thinning, pruned of "
            f"spurs under {settings.min_spur_um:g} µm and smoothed. Length density is their length over measured "
            "area, diameter is vessel area over their length, and tortuosity is summed arc over summed chord for "
            f"branches of at least {settings.min_tortuosity_branch_um:g} µm. "
        )
    if VESSEL in targets and LARGE_VESSEL in targets:
        text += "Capillaries are the vessels outside the large-vessel mask. "
    if VESSEL in targets:
        text += (
            f"Branch density is junctions per millimetre of centreline, with those under {settings.junction_merge_um:g}"
            f" µm apart merged. Fractal dimension was found by box counting on the centrelines ({BOX_SIZE_RANGE}). "
            f"Capillaries were not measured in scans with pixels over {settings.max_capillary_pixel_um:g} µm. "
        )
    if FAZ in targets:
        text += (
            "The foveal avascular zone (FAZ) was the largest patch of its mask, and was not measured if the frame cut "
            f"it. Its perimeter P was taken after Gaussian smoothing (σ = {settings.faz_smoothing_um:g} µm); with "
            "area A, circularity is 4πA/P² and acircularity is P/√(4πA). "
        )
    if VESSEL in targets and FAZ in targets:
        text += (
            f"FD-300 is area density within {FD300_BAND_WIDTH_UM:g} µm outside the FAZ. Non-perfusion is tissue "
            f"outside the FAZ over {settings.nonperfusion_distance_um:g} µm from any vessel. Mean intercapillary area "
            "is the area outside vessels and the FAZ over the number of patches over "
            f"{settings.gap_distance_um:g} µm from any vessel. "
        )
    if custom_targets := get_custom_targets(targets):
        text += f"For {', '.join(custom_targets)}, area density is the area of the target's mask over measured area. "
    if set(targets) - {FAZ}:
        centre = "(the FAZ centroid, unless set by hand)" if FAZ in targets else "where it was set by hand"
        text += (
            f"ETDRS sectors (1, 3 and 6 mm circles) were centred on the fovea {centre} and left out if under "
            f"{settings.min_in_frame:.0%} of a sector was in the scan and gradable."
        )
    return text.rstrip()
