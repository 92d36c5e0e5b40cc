"""Recovery of a greyscale scan from a palette or from a false-colour image."""

from functools import cache

import cv2
import numpy as np

# Piecewise-linear colour maps, as (positions, values) for red, green and blue. OpenCV supplies the other common maps.
_Channel = tuple[tuple[float, ...], tuple[float, ...]]
_RAMP_BOUNDS = {
    "hot (MATLAB)": ((-1 / 255, 95 / 255), (95 / 255, 191 / 255), (191 / 255, 1)),
    "hot (in thirds)": ((0, 1 / 3), (1 / 3, 2 / 3), (2 / 3, 1)),
    "hot iron (DICOM)": ((0, 0.5), (128 / 255, 255.5 / 255), (191 / 255, 254.75 / 255)),
    "afmhot": ((0, 0.5), (0.25, 0.75), (0.5, 1)),
    "gist_heat": ((0, 2 / 3), (0.5, 1), (0.75, 1)),
}
_PIECEWISE_MAPS: dict[str, tuple[_Channel, ...]] = {
    **{name: tuple((bounds, (0, 1)) for bounds in channels) for name, channels in _RAMP_BOUNDS.items()},
    "hot (Matplotlib)": (((0, 0.365079), (0.0416, 1)), ((0.365079, 0.746032), (0, 1)), ((0.746032, 1), (0, 1))),
    "copper": (((0, 0.809524), (0, 1)), ((0, 1), (0, 0.7812)), ((0, 1), (0, 0.4975))),
    "bone (Matplotlib)": (
        ((0, 0.746032, 1), (0, 0.652778, 1)),
        ((0, 0.365079, 0.746032, 1), (0, 0.319444, 0.777778, 1)),
        ((0, 0.365079, 1), (0, 0.444444, 1)),
    ),
    "jet (Matplotlib)": (
        ((0.35, 0.66, 0.89, 1), (0, 1, 1, 0.5)),
        ((0.125, 0.375, 0.64, 0.91), (0, 1, 1, 0)),
        ((0, 0.11, 0.34, 0.65), (0.5, 1, 1, 0)),
    ),
}
_OPENCV_MAP_NAMES = (
    *("AUTUMN", "BONE", "CIVIDIS", "COOL", "DEEPGREEN", "HOT", "INFERNO", "JET", "MAGMA", "OCEAN", "PARULA", "PINK"),
    *("PLASMA", "RAINBOW", "SPRING", "SUMMER", "TURBO", "VIRIDIS", "WINTER"),
)
_MAX_COLOUR_COUNT = 512
_MIN_MATCH_FRACTION = 0.95  # of the pixels in colour; the others may be an overlay
_MAX_PALETTE_STEP = 0.1  # between adjacent entries of a colour map, as a fraction of the maximum
_TINT_TOLERANCE = 0.04  # the deviation from a constant hue, as a fraction of the maximum
_MAX_PHOTOGRAPH_TEXTURE = 0.07  # the median detail over the standard deviation; angiograms have over 0.12


def apply_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The image of `indices` into an [entry, RGB] `palette`. For a colour map, the index is the signal."""
    colours = palette.astype(np.float32)
    is_grey = not np.ptp(colours, axis=1).any()
    if is_grey or len(palette) < 256 or np.abs(np.diff(colours, axis=0)).max() > _MAX_PALETTE_STEP * colours.max():
        return palette[indices, 0] if is_grey else palette[indices]
    if len(np.unique(palette, axis=0)) < 128:  # a short palette that is padded with black
        return palette[indices]
    is_reversed = colours[-1].max() < 0.1 * colours[0].max()
    return (len(palette) - 1 - indices.astype(np.int32)).astype(indices.dtype) if is_reversed else indices


def recover_greyscale(rgb: np.ndarray) -> np.ndarray:
    """Invert a known colour map or a constant tint. Other pixels, such as those of an overlay, keep their colour.

    The result has two axes if no colour remains.
    """
    red, green, blue = np.moveaxis(rgb, 2, 0)
    if np.array_equal(red, green) and np.array_equal(green, blue):
        return green
    rows = rgb[:: max(1, len(rgb) // 32)]
    textured = rows[:, 1:][(rows[:, 1:] != rows[:, :-1]).any(axis=2)]  # without frames and other uniform regions
    sample = textured[(textured != textured[:, :1]).any(axis=1)]
    if 2 * len(sample) <= len(textured):  # a grey scan with an overlay
        return rgb
    tint, tint_error = _fit_tint(sample)
    if tint_error > 1 and rgb.dtype == np.uint8 and (table := _match_colour_map(sample)) is not None:
        colours, inverse = _find_unique_colours(rgb)
        indices, distances = _find_nearest_entries(colours, table)
        grey, is_matched = indices.astype(np.uint8)[inverse], (distances < 1)[inverse]
    elif tint.min() < 0.95 and tint_error <= _TINT_TOLERANCE * sample.max() and not is_photograph(rgb):
        grey = rgb[..., tint.argmax()]
        is_matched = np.abs(rgb - grey[..., None] * tint).max(axis=2) <= 3 * _TINT_TOLERANCE * sample.max()
    else:
        return rgb
    return grey if is_matched.all() else np.where(is_matched[..., None], grey[..., None], rgb)


def is_photograph(rgb: np.ndarray) -> bool:
    """Whether `rgb` has more colours than a colour map and, like a fundus photograph, no capillary texture."""
    step = max(1, min(rgb.shape[:2]) // 400)
    if len(np.unique(rgb[:: 2 * step, :: 2 * step] @ np.array([2.0**32, 2.0**16, 1]))) <= 256:
        return False
    pixels = cv2.resize(rgb[::step, ::step].astype(np.float32), (256, 256), interpolation=cv2.INTER_AREA).sum(axis=2)
    detail = np.abs(pixels - cv2.GaussianBlur(pixels, (0, 0), 1.5))
    detail = detail[detail > 1e-4 * pixels.max()]
    return bool(detail.size and np.median(detail) < _MAX_PHOTOGRAPH_TEXTURE * pixels.std())


def _match_colour_map(sample: np.ndarray) -> np.ndarray | None:
    """The table that contains the colours of `sample`, within rounding.

    A near match is not enough: the variants of `hot` have the same colours at different positions.
    """
    colours, inverse = _find_unique_colours(sample)
    if not 16 <= len(colours) <= _MAX_COLOUR_COUNT:
        return None
    errors = [_find_nearest_entries(colours, table)[1][inverse] for table in _build_tables()]
    best_index = int(np.argmin([np.minimum(error, 2).mean() + 10 * (error >= 1).mean() for error in errors]))
    match_fraction, near_fraction = ((errors[best_index] < limit).mean() for limit in (1, 4))
    is_match = match_fraction >= max(_MIN_MATCH_FRACTION, near_fraction - 0.002)
    return _build_tables()[best_index] if is_match else None


def _fit_tint(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """The channels' ratios to the strongest channel, and a robust maximum of the deviation from them."""
    totals = sample.sum(axis=0, dtype=np.float64)
    tint = (totals / totals.max()).astype(np.float32)
    return tint, float(np.quantile(np.abs(sample - sample[:, [tint.argmax()]] * tint).max(axis=1), 0.998))


def _find_unique_colours(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, inverse = np.unique(rgb @ np.array([1 << 16, 1 << 8, 1], np.int32), return_inverse=True)
    return codes[:, None] >> np.array([16, 8, 0]) & 255, inverse.reshape(rgb.shape[:-1])


def _find_nearest_entries(colours: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each colour, the index of the nearest entry of `table` and the largest difference in a channel."""
    from scipy.spatial import KDTree

    distances, indices = KDTree(table).query(colours, p=np.inf)
    return indices, distances


@cache
def _build_tables() -> list[np.ndarray]:
    """[256, RGB] tables, lowered by a fraction of a level so that both rounded and truncated colours match."""
    positions = np.linspace(0, 1, 256)
    tables = [
        255 * np.stack([np.interp(positions, *channel) for channel in channels], axis=1)
        for channels in _PIECEWISE_MAPS.values()
    ]
    for name in _OPENCV_MAP_NAMES:
        bgr = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], getattr(cv2, f"COLORMAP_{name}"))
        tables.append(bgr[:, 0, ::-1].astype(float))
    return [table - 0.25 for table in tables]
