import numpy as np
import pytest

from octaseg.core.scan import Scan
from octaseg.metrics.scores import compute_dice
from octaseg.simulation import simulate_eye
from octaseg.transforms import ToMasks
from octaseg.transforms.masks import merge_label_map, split_label_map

ROWS, COLUMNS = np.indices((304, 304))
SCAN = Scan(pixels=np.zeros((304, 304), np.float32))


def make_disc(row, column, radius):
    return np.hypot(ROWS - row, COLUMNS - column) < radius


def make_logits(*masks):
    return np.where(masks, 3, -3).astype(np.float32)


@pytest.mark.parametrize(("peak", "expected_radius"), [(8, 40), (1, 20), (-1, 20), (-3, 0)])
def test_faz_margin_widens_only_a_weak_faz(peak, expected_radius):
    logits = (peak - np.hypot(ROWS - 150, COLUMNS - 150) / 5).astype(np.float32)[None]
    masks, _ = ToMasks(targets=["faz"], faz_margin=4)(logits, SCAN)
    assert masks["faz"].sum() == pytest.approx(np.pi * expected_radius**2, rel=0.03)


def test_faz_margin_creates_no_distant_component_in_resampling():
    logits = np.where(make_disc(150, 150, 25), 4, -20).astype(np.float32)
    logits[20:60, 20:60] = -0.1
    masks, _ = ToMasks(targets=["faz"], faz_margin=4)(logits[None, ::2, ::2], SCAN)
    assert masks["faz"].any() and not masks["faz"][:100, :100].any()


def test_the_faz_rule_finds_the_faz_in_a_vessel_mask():
    labels = simulate_eye(3).labels(304)
    masks, _ = ToMasks(targets=["vessel"])(make_logits(labels["vessel"]), SCAN)
    assert compute_dice(masks["faz"], labels["faz"]) > 0.95


@pytest.mark.parametrize("target", ["vessel", "faz"])
def test_larger_non_perfusion_is_selected_only_under_the_published_rule(target):
    faz, non_perfusion = make_disc(150, 155, 25), make_disc(70, 220, 55)
    logits = make_logits(faz | non_perfusion) * (1 if target == "faz" else -1)
    assert compute_dice(ToMasks(targets=[target])(logits, SCAN)[0]["faz"], faz) > 0.98
    assert compute_dice(ToMasks(targets=[target], faz_reach=None)(logits, SCAN)[0]["faz"], non_perfusion) > 0.98
    assert compute_dice(ToMasks(targets=[target])(logits, SCAN, fovea=(70, 220))[0]["faz"], non_perfusion) > 0.98


def test_masks_agree_with_each_other_at_any_export_size():
    logits = np.random.default_rng(0).normal(0, 3, (3, 304, 304)).astype(np.float32)
    logits[2] = make_logits(make_disc(150, 150, 30) & ~make_disc(150, 150, 5))[0]
    masks, _ = ToMasks(targets=["vessel", "large_vessel", "faz"])(logits, Scan(pixels=np.zeros((500, 700), np.float32)))
    assert masks["faz"][246, 346]
    assert not (masks["large_vessel"] & ~masks["vessel"]).any()
    assert not (masks["vessel"] & masks["faz"]).any()


def test_a_tiny_region_is_not_a_faz():
    assert not ToMasks(targets=["faz"])(make_logits(make_disc(150, 150, 2)), SCAN)[0]["faz"].any()


def test_masks_exclude_frames_and_logos():
    valid = np.zeros((344, 324), bool)
    valid[30:334, 10:314] = True
    valid[300:, :50] = False
    scan = Scan(pixels=np.zeros(valid.shape, np.float32), field=np.s_[30:334, 10:314], valid=valid)
    masks, _ = ToMasks(targets=["large_vessel"])(make_logits(ROWS >= 0), scan)
    assert np.array_equal(masks["large_vessel"], valid)


def test_a_small_large_vessel_component_becomes_a_capillary():
    line, small_component = (abs(ROWS - 50) < 2) | make_disc(303, 100, 4), make_disc(200, 200, 3)
    to_masks = ToMasks(targets=["vessel", "large_vessel"], large_vessel_min_area=80)
    masks, _ = to_masks(make_logits(~make_disc(150, 150, 20), line | small_component), SCAN)
    assert np.array_equal(masks["large_vessel"], line)
    assert masks["vessel"][small_component].all()


@pytest.mark.parametrize("target", ["faz", "large_vessel"])
def test_a_dropped_region_leaves_no_ring_in_an_enlarged_export(target):
    kept, dropped = (radius - np.hypot(ROWS - centre, COLUMNS - centre) for centre, radius in ((150, 30), (40, 4)))
    logits = 0.3 * np.maximum(kept, dropped)[None].astype(np.float32)
    enlarged_scan = Scan(pixels=np.zeros((1024, 1024), np.float32))
    mask = ToMasks(targets=[target], large_vessel_min_area=80)(logits, enlarged_scan)[0][target]
    assert mask[512, 512]
    assert not mask[:300].any()


def test_custom_targets_overlap_each_other_and_the_faz():
    faz, artery, vein = make_disc(150, 150, 30), abs(ROWS - 150) < 3, abs(COLUMNS - 50) < 3
    masks, _ = ToMasks(targets=["artery", "vein", "faz"])(make_logits(artery, vein, faz), SCAN)
    np.testing.assert_equal(masks, {"artery": artery, "vein": vein, "faz": faz})
    label_map = merge_label_map(masks)
    assert (label_map[130, 150], label_map[150, 250], label_map[10, 50]) == (3, 4, 5)
    assert np.array_equal(split_label_map(label_map, masks)["vein"], vein)
