"""The figures of `octaseg disentangle` and `octaseg translate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.nn import functional

from ..core.arrays import Pixels
from ..core.atomic import write_atomically
from ..core.record import Record
from ..core.targets import get_label_values
from ..inference.segmenter import Segmenter
from ..networks import Cvae
from ..networks.drst import Drst

Panels = dict[str, tuple[np.ndarray, dict[str, Any]]]  # title: image and `imshow` options


@dataclass(frozen=True)
class Disentanglement:
    """Each list has one item per scan. The scans need not be registered or show the same eye."""

    scans: list[Pixels]
    conditionings: list[Pixels]  # the first principal component, if there are several channels
    label_maps: list[np.ndarray]
    reconstructions: list[list[Pixels]]  # indexed [scan of the conditioning][scan of the latent]


@torch.inference_mode()
def disentangle_scans(segmenter: Segmenter, cvae: Cvae, records: Sequence[Record]) -> Disentanglement:
    samples = [segmenter({"image": record.image, "record": record}) for record in records]
    size = [side - side % cvae.stride for side in samples[0]["image"].shape[1:]]
    images = torch.cat([functional.interpolate(s["image"].as_tensor()[None], size, mode="bicubic") for s in samples])
    conditionings = segmenter.network.compute_conditioning(images, *segmenter.get_routing_arguments(samples))  # type: ignore[operator]
    latents = cvae.encode(images)[0]
    pixels = conditionings.movedim(1, -1).flatten(0, 2)
    component = (pixels @ torch.linalg.eigh(torch.atleast_2d(pixels.T.cov())).eigenvectors[:, -1]).view_as(images)
    component *= (component * (images - images.mean())).mean().sign()  # makes vessels bright
    return Disentanglement(
        scans=list(images[:, 0].numpy()),
        conditionings=list(component[:, 0].numpy()),
        label_maps=[sample["pred"][0, :, :, 0].T.numpy() for sample in samples],
        reconstructions=[list(cvae.decode(latents, c.expand_as(conditionings))[:, 0].numpy()) for c in conditionings],
    )


def plot_disentanglement(result: Disentanglement, path: Path) -> None:
    gray = {"cmap": "gray", "vmin": np.min(result.scans), "vmax": np.max(result.scans)}  # shared, to show contrast
    max_label = max(*get_label_values().values(), *(int(labels.max()) for labels in result.label_maps))
    rows: list[Panels] = [
        {
            f"Scan {name}": (result.scans[index], gray),
            f"Conditioning of {name}": (result.conditionings[index], {"cmap": "gray"}),
            f"Masks of {name}": (result.label_maps[index], {"cmap": "magma", "vmax": max_label}),
            f"Conditioning of {name}, latent of {name}": (result.reconstructions[index][index], gray),
            f"Conditioning of {name}, latent of {other_name}": (result.reconstructions[index][1 - index], gray),
        }
        for index, (name, other_name) in enumerate([("A", "B"), ("B", "A")])
    ]
    _save_figure(rows, path, size_inches=(15, 6.4), dpi=110)


@torch.inference_mode()
def translate_scans(drst: Drst, scans: Sequence[Pixels]) -> list[list[Pixels]]:
    """For the source and the target scan, both on the network's grid: the scan, its translation and its cycle."""
    images = []
    for pixels in scans:
        height, width = (side - side % drst.multiple for side in pixels.shape)
        images.append(torch.from_numpy(pixels[:height, :width])[None, None])
    fakes = drst.eval()(images)
    return [[image[0, 0].numpy() for image in row] for row in zip(images, fakes[::-1], drst(fakes), strict=True)]


def plot_translations(images: list[list[Pixels]], path: Path) -> None:
    low, high = np.quantile(np.concatenate([row[0].ravel() for row in images]), [0.001, 0.999])
    gray, titles = {"cmap": "gray", "vmin": low, "vmax": high}, ("scan", "translated", "translated back")
    rows = [
        {f"{domain}, {title}": (image, gray) for title, image in zip(titles, row, strict=True)}
        for domain, row in zip(("Source", "Target"), images, strict=True)
    ]
    _save_figure(rows, path, size_inches=(13, 9), dpi=100)


def _save_figure(rows: Sequence[Panels], path: Path, *, size_inches: tuple[float, float], dpi: int) -> None:
    figure = Figure(figsize=size_inches, layout="constrained")
    for panels, axes in zip(rows, figure.subplots(len(rows), len(rows[0])), strict=True):
        for (title, (image, options)), axis in zip(panels.items(), axes, strict=True):
            axis.imshow(image, **options)
            axis.set(title=title, xticks=[], yticks=[])
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=dpi)
