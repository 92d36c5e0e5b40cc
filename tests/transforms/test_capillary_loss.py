import numpy as np
import pytest

from octaseg.io.manifest import read_manifests
from octaseg.training import Batches, Cohort
from octaseg.transforms import Appearance, Cropper, ModelGrid
from octaseg.transforms.capillary_loss import enlarge_faz, extract_avascular_texture, remove_flow


def test_texture_comes_only_from_the_avascular_mask():
    avascular_mask = np.hypot(*np.indices((80, 80)) - 30) < 20
    texture = extract_avascular_texture(avascular_mask.astype(np.float32), avascular_mask)
    assert len(texture) > 20
    assert texture.all()
    assert extract_avascular_texture(np.ones((80, 80), np.float32), np.eye(80, dtype=bool)) is None


def test_capillary_loss_changes_image_and_label_consistently(cohort):
    grid = ModelGrid(standardise=False)
    training_cohort = Cohort(read_manifests(cohort), grid=grid)
    appearance = Appearance(tone=0, sharpness=0, noise=0, shadow=0, motion_lines=0)
    settings = {"targets": training_cohort.targets, "grid": grid, "cropper": Cropper(), "appearance": appearance}
    settings |= {"crop_size": 96, "labelled_crops": 1}
    healthy, diseased = (Batches(training_cohort.train, capillary_loss=p, **settings) for p in (0, 1))
    before, after = (
        {key: np.stack([batches[step]["labelled"][key][0] for step in range(12)]) for key in ("image", "label")}
        for batches in (healthy, diseased)
    )
    removed_mask = before["label"][:, 0] - after["label"][:, 0] > 0.9
    assert removed_mask.mean() > 0.02
    assert after["image"][:, 0][removed_mask].mean() < 0.5 * before["image"][:, 0][removed_mask].mean()
    assert np.array_equal(before["label"][:, 2], after["label"][:, 2])  # the FAZ


@pytest.mark.parametrize("zoom", [0.5, 1, 1.9])
def test_large_patch_has_the_noise_level_of_a_small_texture_throughout(zoom):
    rng = np.random.default_rng(0)
    texture, ones = rng.random((15, 15), np.float32), np.ones((96, 96), np.float32)
    filled = remove_flow(ones, ones, texture, zoom=zoom, rng=rng)
    assert filled.reshape(4, 24, 4, 24).std(axis=(1, 3)).min() > 0.5 * texture.std()


def test_enlarged_faz_is_a_local_dilation():
    faz = (np.hypot(*np.indices((192, 192)) - 96) < 20).astype(np.float32)
    enlarged_masks = np.array([enlarge_faz(faz, np.random.default_rng(seed)) > 0.5 for seed in range(10)])
    assert enlarged_masks.mean() > 2 * faz.mean()
    assert not enlarged_masks[:, :15].any()
