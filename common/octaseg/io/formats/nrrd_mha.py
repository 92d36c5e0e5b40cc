"""Single-slice NRRD and MetaImage files."""

import itertools
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .raster import LPS_TO_RAS, NotSinglePlaneError, Raster, find_orientation, move_slice_axis_last, validate_shape

SUFFIXES = (".nrrd", ".mha")

_NRRD_DOMAIN_KINDS = ("domain", "space", "time", "???", "none")
# Signs that convert each anatomical space of NRRD to LPS.
_NRRD_SPACE_SIGNS = {
    "ras": (-1, -1),
    "right-anterior-superior": (-1, -1),
    "las": (1, -1),
    "left-anterior-superior": (1, -1),
}
_MHA_DTYPES = {
    **{"MET_CHAR": "i1", "MET_SHORT": "i2", "MET_INT": "i4", "MET_LONG": "i4", "MET_LONG_LONG": "i8"},
    **{"MET_UCHAR": "u1", "MET_USHORT": "u2", "MET_UINT": "u4", "MET_ULONG": "u4", "MET_ULONG_LONG": "u8"},
    **{"MET_FLOAT": "f4", "MET_DOUBLE": "f8"},
}
_MAX_MHA_HEADER_LINES = 1000


@dataclass
class ItkGeometry:
    """Size, spacing, origin and direction matrix in LPS, as ITK defines them."""

    suffix: str
    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: np.ndarray
    nrrd_space: str = ""  # the source's space if it is not LPS

    @property
    def affine(self) -> np.ndarray:
        affine, vectors = np.eye(4), (self.direction * self.spacing)[:3, :3]
        affine[: len(vectors), : vectors.shape[1]], affine[: len(vectors), 3] = vectors, self.origin[:3]
        return LPS_TO_RAS @ move_slice_axis_last(affine, self.size)

    def write_array(self, values: np.ndarray, path: Path) -> None:
        (self._write_nrrd if self.suffix == ".nrrd" else self._write_mha)(values.reshape(self.size[::-1]), path)

    def _write_nrrd(self, values: np.ndarray, path: Path) -> None:
        import nrrd

        signs = _get_space_signs(self.nrrd_space, len(self.origin))
        space = (
            {"space": self.nrrd_space or "left-posterior-superior"}
            if len(signs) == 3
            else {"space dimension": len(signs)}
        )
        header = {"space directions": signs * (self.direction * self.spacing).T, "space origin": signs * self.origin}
        with path.open("wb") as file:
            nrrd.write(file, values, header | space | {"kinds": ["domain"] * values.ndim}, index_order="C")
        # pynrrd writes the current time in a comment, which would make equal masks differ in their digest.
        text, separator, data = path.read_bytes().partition(b"\n\n")
        path.write_bytes(b"\n".join(line for line in text.split(b"\n") if not line.startswith(b"#")) + separator + data)

    def _write_mha(self, values: np.ndarray, path: Path) -> None:
        data = zlib.compress(values.astype(values.dtype.newbyteorder("<")).tobytes())
        header = {
            **{"ObjectType": "Image", "NDims": values.ndim, "BinaryData": True, "BinaryDataByteOrderMSB": False},
            **{"CompressedData": True, "CompressedDataSize": len(data), "TransformMatrix": self.direction.T},
            **{"Offset": self.origin, "ElementSpacing": self.spacing, "DimSize": self.size},
            "ElementType": next(name for name, code in _MHA_DTYPES.items() if code == values.dtype.str[1:]),
            "ElementDataFile": "LOCAL",
        }
        lines = (f"{key} = {' '.join(map(str, np.ravel(np.asarray(value))))}\n" for key, value in header.items())
        path.write_bytes("".join(lines).encode() + data)


def read_nrrd(path: Path) -> Raster:
    import nrrd

    with path.open("rb") as file:
        header = nrrd.read_header(file)
        sizes = np.array(header["sizes"])
        is_spatial = np.isin(header.get("kinds", ["domain"] * len(sizes)), _NRRD_DOMAIN_KINDS)
        _validate_header(tuple(sizes[is_spatial]), math.prod(sizes[~is_spatial]))
        values = nrrd.read_data(header, file, str(path)).transpose(*np.argsort(is_spatial, kind="stable")).T
    if "space directions" in header:
        rows = itertools.compress(header["space directions"], is_spatial)
        vectors = np.array([row if row is not None else np.full(3, np.nan) for row in rows], float).T
    else:
        vectors = np.diag(np.array(header.get("spacings", np.ones(len(sizes))))[is_spatial])
    vectors = np.where(np.isfinite(vectors), vectors, np.eye(*vectors.shape))
    space = header["space"] if header.get("space", "").lower() in _NRRD_SPACE_SIGNS else ""
    signs = _get_space_signs(space, len(vectors))
    spacing, origin = np.linalg.norm(vectors, axis=0), signs * header.get("space origin", 0.0)
    direction = signs[:, None] * vectors / spacing
    geometry = ItkGeometry(".nrrd", tuple(sizes[is_spatial]), tuple(spacing), tuple(origin), direction, space)
    return _build_raster(values, geometry, is_ras=bool((signs[:2] < 0).all()))


def read_mha(path: Path) -> Raster:
    """The format is `key = value` lines up to ElementDataFile, followed by raw or zlib-compressed samples."""
    header: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in header and len(header) < _MAX_MHA_HEADER_LINES:
            key, value = file.readline(4096).decode("latin-1").split("=", 1)
            header[key.strip()] = value.strip()

        def get_numbers(*keys: str, default: np.ndarray) -> np.ndarray:
            return next((np.array(header[key].split(), float) for key in keys if key in header), default)

        def is_set(*keys: str) -> bool:
            return any(header.get(key, "").upper().startswith(("T", "1")) for key in keys)

        size = tuple(map(int, header["DimSize"].split()))
        channel_count = int(header.get("ElementNumberOfChannels", 1))
        _validate_header(size, channel_count)
        is_local = header["ElementDataFile"].upper() == "LOCAL"
        data = file.read() if is_local else (path.parent / header["ElementDataFile"]).read_bytes()
    byte_order = ">" if is_set("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
    dtype = np.dtype(byte_order + _MHA_DTYPES[header["ElementType"].removesuffix("_ARRAY")])
    sample_count = math.prod(size) * channel_count
    if is_set("CompressedData"):
        data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, sample_count * dtype.itemsize)
    is_text = "BinaryData" in header and not is_set("BinaryData")
    values = np.array(data.split(), float) if is_text else np.frombuffer(data, dtype, sample_count)
    spacing = get_numbers("ElementSpacing", "ElementSize", default=np.ones(len(size)))
    origin = get_numbers("Offset", "Position", "Origin", default=np.zeros(len(size)))
    direction = get_numbers("TransformMatrix", "Orientation", "Rotation", default=np.eye(len(size)))
    geometry = ItkGeometry(".mha", size, tuple(spacing), tuple(origin), direction.reshape(len(size), -1).T)
    return _build_raster(values.reshape(*size[::-1], channel_count), geometry)


def _get_space_signs(nrrd_space: str, dimension: int) -> np.ndarray:
    return np.array([*_NRRD_SPACE_SIGNS.get(nrrd_space.lower(), (1, 1)), *[1] * (dimension - 2)])


def _validate_header(size: tuple[int, ...], channel_count: int) -> None:
    validate_shape(size)
    if channel_count not in (1, 3, 4):
        raise NotSinglePlaneError(f"the file has {channel_count} channels")


def _build_raster(values: np.ndarray, geometry: ItkGeometry, *, is_ras: bool = False) -> Raster:
    values = values.squeeze()
    steps = [abs(float(step)) for step, length in zip(geometry.spacing, geometry.size, strict=True) if length > 1]
    return Raster(
        values=values if values.ndim == 2 else values[..., :3],
        spacing_mm=(steps[1], steps[0]),
        orientation=find_orientation(geometry.affine, geometry.size, accepts_ras=is_ras, prefers_ras=is_ras),
        geometry=geometry,
    )
