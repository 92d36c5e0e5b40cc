import numpy as np
import pytest

from octaseg.review.strokes import Stroke

EMPTY = np.zeros((100, 120), bool)


def trace_circle(radius, turns=1.0, centre=(50.3, 60.1)):
    angles = np.linspace(0, 2 * np.pi * turns, 400, endpoint=False)
    return (np.stack([np.sin(angles), np.cos(angles)], axis=1) * radius + centre).tolist()


@pytest.mark.parametrize("turns", [1, -1, 1.3, 2])
def test_outline_has_its_geometric_area_even_if_it_overshoots(turns):
    region = Stroke(points=trace_circle(30, turns), mode="replace").apply(~EMPTY)
    assert region.sum() == pytest.approx(np.pi * 30**2, rel=0.005)
    assert np.argwhere(region).mean(axis=0) == pytest.approx((50.3, 60.1), abs=0.1)


def test_outline_is_clipped_to_the_scan():
    region = Stroke(points=trace_circle(30, centre=(-0.5, 119.5)), mode="add").apply(EMPTY)
    assert region.sum() == pytest.approx(np.pi * 30**2 / 4, rel=0.01)


def test_brush_covers_its_path_and_erases():
    stroke = {"points": [(20.5, -50), (20.5, 50), (20.5, 500)], "radius": 2}
    assert np.array_equal(np.flatnonzero(Stroke(**stroke, mode="add").apply(EMPTY).all(axis=1)), [19, 20, 21, 22])
    assert Stroke(**stroke, mode="erase").apply(~EMPTY).sum() == EMPTY.size - 4 * 120


def test_click_with_the_smallest_brush_covers_one_pixel():
    assert np.argwhere(Stroke(points=[(3.45, 7.55)], radius=0.5, mode="add").apply(EMPTY)).tolist() == [[3, 8]]
