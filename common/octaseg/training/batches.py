"""The batch source that samples crops from a cohort."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import ignite.distributed as idist
import numpy as np
from torch.utils.data import default_collate

from ..core.errors import UserError
from ..core.targets import FAZ
from ..registration import register_repeats
from ..transforms.appearance import Appearance
from ..transforms.crops import Cropper
from ..transforms.grid import ModelGrid
from .cohort import Example
from .crop_sampler import CropSampler, ExamplePair, Item
from .methods import Batch


class Batches:
    """A batch depends only on `seed` and the step, so a resumed run gets the same batches as an uninterrupted one.

    Its keys are `labelled`; `pairs`, from registered repeats; `wide`, for the FAZ; and `unlabelled`, from scans with
    labels on less than half of their pixels. A key is absent if it has no crops. Except for wide crops, manifests are
    sampled uniformly or by `manifest_weights`, regardless of their sizes. `pair_looks` is the probability that the
    conditioning image of a pair takes the histogram and the scanner name of a labelled scan.
    """

    def __init__(
        self,
        data: Sequence[Example],
        *,
        targets: Sequence[str],
        grid: ModelGrid,
        cropper: Cropper,
        appearance: Appearance,
        crop_size: int,
        labelled_crops: int,
        unlabelled_crops: int = 0,
        pair_crops: int = 0,
        pair_looks: float = 0.0,
        wide_crop_size: int = 0,
        wide_crops: int = 0,
        capillary_loss: float = 0.0,
        faz_enlargement: float = 0.0,
        manifest_weights: Sequence[float] | None = None,
        pair_cache: Path | None = None,
        seed: int = 0,
    ) -> None:
        if crop_size % 16 or wide_crop_size % 2:
            raise UserError("crop_size must be a multiple of 16, and wide_crop_size a multiple of 2")
        self.manifest_weights = map_manifest_weights(data, manifest_weights)
        self.examples, self.targets, self.grid, self.seed = data, list(targets), grid, seed
        self.crop_size, self.wide_crop_size, self.style_probability = crop_size, wide_crop_size, pair_looks
        self.crop_sampler = CropSampler(grid, cropper, appearance, capillary_loss, faz_enlargement)
        self.pairs = register_examples(data, pair_cache) if pair_crops else []
        self.counts = {"labelled": labelled_crops, "pairs": pair_crops, "wide": wide_crops if FAZ in targets else 0}
        self.index_examples()
        self.counts["unlabelled"] = unlabelled_crops if self.unlabelled_sampler.weights.any() else 0

    def index_examples(self) -> None:
        """Group the examples by their labels. Call it again after `Example.reveal_labels`."""
        labelled = [example for example in self.examples if example.has_labels]
        self.faz_examples = [example for example in labelled if FAZ in example.labels]
        if self.counts["wide"]:  # scans with only a FAZ label then supply only wide crops
            labelled = [example for example in labelled if example.labels.keys() - {FAZ}] or labelled
        unlabelled = [example for example in self.examples if not example.labels or example.labelled_mask.mean() < 0.5]
        self.labelled_sampler = WeightedSampler(labelled, self.manifest_weights)
        self.unlabelled_sampler = WeightedSampler(unlabelled, self.manifest_weights)

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        samplers = {"labelled": self._sample_labelled, "pairs": self._sample_pair}
        samplers |= {"wide": self._sample_wide, "unlabelled": self._sample_unlabelled}
        items = {key: [samplers[key](rng) for _ in range(count)] for key, count in self.counts.items() if count}
        return {key: default_collate(value) for key, value in items.items()}

    def _sample_labelled(self, rng: np.random.Generator) -> Item:
        example = self.labelled_sampler.sample(rng)
        mask = example.labelled_mask
        return self.crop_sampler.sample_labelled(example, self.crop_size, rng, targets=self.targets, anchor_mask=mask)

    def _sample_wide(self, rng: np.random.Generator) -> Item:
        example = self.faz_examples[rng.integers(len(self.faz_examples))]
        mask = (example.labels[FAZ] > 127) & example.labelled_mask if rng.random() < 0.75 else example.labelled_mask
        return self.crop_sampler.sample_labelled(example, self.wide_crop_size, rng, targets=[FAZ], anchor_mask=mask)

    def _sample_unlabelled(self, rng: np.random.Generator) -> Item:
        return self.crop_sampler.sample_unlabelled(self.unlabelled_sampler.sample(rng), self.crop_size, rng)

    def _sample_pair(self, rng: np.random.Generator) -> Item:
        def sample_style() -> Example | None:
            is_restyled = self.style_probability and rng.random() < self.style_probability
            return self.labelled_sampler.sample(rng) if is_restyled else None

        candidates = self.pairs[rng.integers(len(self.pairs))]
        pair = candidates[rng.integers(len(candidates))]
        return self.crop_sampler.sample_pair(pair, self.crop_size, rng, sample_style=sample_style)


def map_manifest_weights(examples: Sequence[Example], weights: Sequence[float] | None) -> dict[str, float]:
    manifests = list(dict.fromkeys(example.record.manifest for example in examples))
    if weights and len(weights) != len(manifests):
        raise UserError(f"manifest_weights needs {len(manifests)} numbers, one per manifest with training scans")
    return dict(zip(manifests, weights or [1.0] * len(manifests), strict=True))


class WeightedSampler:
    def __init__(self, examples: Sequence[Example], manifest_weights: dict[str, float]) -> None:
        self.examples, counts = examples, Counter(example.record.manifest for example in examples)
        self.weights = np.array([manifest_weights[e.record.manifest] / counts[e.record.manifest] for e in examples])

    def sample(self, rng: np.random.Generator) -> Example:
        return self.examples[rng.choice(len(self.examples), p=self.weights / self.weights.sum())]


def register_examples(examples: Sequence[Example], cache_dir: Path | None) -> list[list[ExamplePair]]:
    """For each scan with usable repeats, the pairs in which it is the `anatomy`."""
    with idist.one_rank_first():  # the other processes then read the cache
        repeats = register_repeats([example.record for example in examples], cache_dir=cache_dir)
    if not repeats.pairs:
        raise UserError(
            "ACRROSS needs repeats: two different training scans with the same eye_id, visit, slab and field of view "
            f"({repeats.summary().rstrip('.')})"
        )
    print(repeats.summary(), file=sys.stderr)
    examples_by_stem, pairs = {example.record.output_stem: example for example in examples}, defaultdict(list)
    for pair in repeats.pairs:
        fixed, moving = examples_by_stem[pair.fixed.output_stem], examples_by_stem[pair.moving.output_stem]
        pairs[pair.fixed.output_stem].append(ExamplePair(fixed, moving, pair.registration))
        pairs[pair.moving.output_stem].append(ExamplePair(moving, fixed, pair.registration.inverse()))
    return list(pairs.values())
