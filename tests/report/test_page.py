"""The report as a browser shows it, opened from disk."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from octaseg.core.record import Record
from octaseg.core.scan import Scan
from octaseg.results import ResultFolder, ScanResult, Summary
from octaseg.results.repeatability import RepeatabilityTable
from octaseg.results.report.page import render_report
from octaseg.results.scan_state import ScanInputs, ScanState
from octaseg.results.table import ResultTable

MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(1)><!--"
NAMES = [MARKUP, "=1+1", "left eye", "no scale"]
SHAPE = (90, 124)  # not square, and a row is not a whole index of bytes


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """Vessels fill the right of each image only, and the FAZ is off centre, at row 40 and column 60."""
    root = tmp_path_factory.mktemp("report")
    records = []
    for index, name in enumerate([*NAMES, f"failed {MARKUP}"]):
        (root / f"{index}.png").write_text(name)
        extra = {MARKUP: MARKUP, "group": "AB"[index % 2]}
        record = Record(image=root / f"{index}.png", name=name, output_stem=str(index), extra=extra)
        records.append(replace(record, eye_id="e") if index < 2 else record)
    run = {"model": MARKUP, "citation": MARKUP, "simulated": True, "modality": "any"}
    results = ResultFolder(root / "out #1", records, targets=["vessel", "faz", "artery"], run=run)
    rows, columns = np.indices(SHAPE)
    for index, record in enumerate(records[:4]):
        masks = {"vessel": (columns > 80) & (rows % 2 == 0), "faz": np.hypot(rows - 40, columns - 60) < 9 - index}
        masks["artery"] = rows < 9
        scan = Scan(
            pixels=np.random.default_rng(index).random(SHAPE, np.float32),
            spacing_mm=None if record.name == "no scale" else (0.03, 0.03),
            laterality="OS" if record.name == "left eye" else "OD",
            flags=("logo",) if record.name == "=1+1" else (),
        )
        results.add(record, scan, masks)
    results.fail(records[4], MARKUP)
    results.finish()
    return results.root


@pytest.fixture(scope="module")
def browser_tab(browser):
    return browser.new_page(viewport={"width": 1280, "height": 720})


@pytest.fixture
def open_page(browser_tab):
    """Any script error, alert or network request fails the test."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "dialog": lambda dialog: (errors.append(dialog), dialog.dismiss()),
        "request": lambda request: request.url.startswith(("file:", "data:")) or errors.append(request),
    }
    for event, listener in listeners.items():
        browser_tab.on(event, listener)

    def open_file(path):
        browser_tab.emulate_media(media="screen")
        browser_tab.goto("data:,")  # otherwise only the fragment would change
        browser_tab.goto(path.as_uri())
        return browser_tab

    yield open_file
    for event, listener in listeners.items():
        browser_tab.remove_listener(event, listener)
    assert not errors


@pytest.fixture
def page(open_page, output_directory):
    return open_page(output_directory / "report.html")


def get_card_names(page):
    return page.locator(".card .name").all_text_contents()


def open_scan(page, name):
    page.locator(".card").nth(get_card_names(page).index(name)).click()
    page.wait_for_selector("#density canvas")


def read_table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_canvas(page, selector):
    data = page.locator(selector).evaluate("c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.join()")
    return np.array(data.split(","), int).reshape(*SHAPE, 4)


def test_names_are_not_parsed_as_markup(page):
    assert sorted(get_card_names(page)) == sorted(NAMES)
    assert page.locator("#failed td").all_text_contents() == [f"failed {MARKUP}", MARKUP]
    open_scan(page, MARKUP)
    expect(page.locator("#detail-name")).to_have_text(MARKUP)
    expect(page.locator("#detail-metadata")).to_contain_text(f"{MARKUP}: {MARKUP}")
    assert page.locator("img[src=x]").count() == 0


def test_page_marks_simulated_data_and_makes_no_diagnosis(page, output_directory):
    expect(page.locator("#simulated")).to_be_visible()
    assert not re.search(
        r"\b(ab)?normal\b", (output_directory / "report.html").read_text(encoding="utf-8"), re.IGNORECASE
    )


def test_gallery_sorts_and_filters(page):
    page.select_option("#sort", label="FAZ area")
    assert get_card_names(page) == ["left eye", "=1+1", MARKUP, "no scale"]
    page.select_option("#order", label="Highest first")
    assert get_card_names(page) == NAMES
    page.fill("#search", "LEFT")
    assert get_card_names(page) == ["left eye"]
    page.fill("#search", "")
    page.select_option("#filter", label="Flag: logo (1)")
    assert get_card_names(page) == ["=1+1"]


def test_overlays_align_with_scan_and_toggle(page):
    open_scan(page, "=1+1")
    page.wait_for_function("document.querySelector('#detail-image img').naturalWidth == 124")
    rows, columns = np.indices(SHAPE)
    assert np.array_equal(
        read_canvas(page, "#detail [data-layer=vessel]")[..., 3] > 0, (columns > 80) & (rows % 2 == 0)
    )

    image, ring = (page.locator(f"#detail-image {selector}").first.bounding_box() for selector in ("img", "circle"))
    scale = image["width"] / SHAPE[1]
    assert (ring["x"] + ring["width"] / 2 - image["x"]) / scale == pytest.approx(60.5, abs=0.3)
    assert (ring["y"] + ring["height"] / 2 - image["y"]) / scale == pytest.approx(40.5, abs=0.3)
    assert ring["width"] / scale == pytest.approx(1 / 0.03, abs=1)

    for layer in ("vessel", "grid"):
        expect(page.locator(f"#detail [data-layer={layer}]")).to_be_visible()
        page.uncheck(f"#layers input[value={layer}]")
        expect(page.locator(f"#detail [data-layer={layer}]")).to_be_hidden()


def test_density_map_matches_vessel_mask(page):
    open_scan(page, "=1+1")
    colours = read_canvas(page, "#density canvas")[..., :3]
    assert colours[45, 20].tolist() == [68, 1, 84]  # viridis at 0, and at 0.5 / 0.7
    assert colours[45, 110] == pytest.approx([85, 193, 104], abs=6)


@pytest.mark.parametrize(
    ("name", "row_index", "dense_sector"), [("=1+1", 1, "inner_nasal"), ("left eye", 2, "inner_temporal")]
)
def test_sector_shows_table_value_on_correct_side(page, output_directory, name, row_index, dense_sector):
    open_scan(page, name)
    sector, centre = (page.locator(f"[data-sector={selector}] .value") for selector in (dense_sector, "central"))
    value = float(read_table(output_directory / "results.csv")[row_index][f"vessel_area_density_{dense_sector}"])
    assert float(sector.text_content()) == pytest.approx(value, abs=0.001)
    assert value > 0.3
    assert sector.bounding_box()["x"] > centre.bounding_box()["x"] + 20


def test_grid_is_omitted_without_scale(page):
    open_scan(page, "no scale")
    assert page.locator("[data-layer=grid] circle, [data-sector]").count() == 0


def test_repeatability_plot_matches_table(page, output_directory):
    (row,) = (row for row in read_table(output_directory / "repeatability.csv") if row["measurement"] == "faz_area_mm2")
    plot = page.locator("#agreement .plot", has_text="FAZ area")
    expect(plot).to_contain_text(f"CoV {float(row['cov_percent']):.1f}%")
    assert plot.locator(".points").get_attribute("d").count("M") == 1
    assert plot.locator(".limit").count() == 2


def test_custom_target_has_mask_columns_and_overlay(page, output_directory):
    row = read_table(output_directory / "results.csv")[1]
    assert (output_directory / row["artery_mask"]).is_file()
    assert float(row["artery_area_density"]) == pytest.approx(0.1, abs=0.005)
    open_scan(page, "=1+1")
    expect(page.locator("#layers")).to_contain_text("artery")
    assert np.array_equal(read_canvas(page, "#detail [data-layer=artery]")[..., 3] > 0, np.indices(SHAPE)[0] < 9)


def write_large_report(path, scan_count, excluded=(), get_state_fields=lambda index: {}):
    """A report without image files, in which the quality score decreases with the scan's index."""
    counts = dict.fromkeys(("reused", "flagged", "corrected", "no_scale", "unlisted"), 0)
    summary = Summary(output_dir=path.parent, ok=scan_count, failures=[], has_report=True, simulated=False, **counts)
    inputs = ScanInputs(scan_digest="", cells={})
    state = ScanState.model_construct(masks={}, shape=SHAPE, spacing_mm=None, inputs=inputs, model_digest="")
    records = [Record(image=path, name=str(i), output_stem=str(i), exclude=i in excluded) for i in range(scan_count)]
    results = (
        ScanResult(record, state.model_copy(update={"quality_score": scan_count - index, **get_state_fields(index)}))
        for index, record in enumerate(records)
    )
    chunks = render_report(
        "model", summary, ResultTable(records, [], []), RepeatabilityTable([], None, []), [], results
    )
    path.write_text("".join(chunks), encoding="utf-8")
    return path


def test_large_study_is_paginated_in_ascending_quality(open_page, tmp_path):
    page = open_page(write_large_report(tmp_path / "report.html", 2000))
    assert get_card_names(page) == [str(index) for index in range(1999, 1951, -1)]
    assert page.locator("*").count() < 1000
    assert page.locator("#simulated").count() == 0
    expect(page.locator("#histograms")).to_contain_text("(501 to 1500)")
    page.click("#next-page")
    assert get_card_names(page)[0] == "1951"
    page.locator(".card").first.click()  # its image files are missing
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#detail-name")).to_have_text("1952")


def test_excluded_scans_are_in_gallery_but_not_in_histograms(open_page, tmp_path):
    page = open_page(write_large_report(tmp_path / "report.html", 5, excluded=(0, 1)))
    expect(page.locator("#histograms")).to_contain_text("2.00 (1.500 to 2.50)")
    page.select_option("#filter", label="Excluded (2)")
    assert get_card_names(page) == ["1", "0"]


def test_page_renders_without_successful_scans(open_page, tmp_path):
    expect(open_page(write_large_report(tmp_path / "report.html", 0)).locator("#page-status")).to_have_text("No scans")


def test_controls_and_data_agree_after_back(page):
    page.select_option("#repeat-region", "inner_nasal")
    page.select_option("#filter", "flag:logo")
    page.goto("data:,")
    page.go_back()
    expect(page.locator("#repeat-region")).to_have_value("inner_nasal")
    expect(page.locator("#agreement h3").first).to_contain_text("inner nasal")
    expect(page.locator("#filter")).to_have_value("flag:logo")
    assert get_card_names(page) == ["=1+1"]


def test_open_scan_has_a_url(page):
    open_scan(page, "left eye")
    page.select_option("#sector-measurement", "tortuosity")
    page.reload()
    expect(page.locator("#detail-name")).to_have_text("left eye")
    expect(page.locator("#sector-measurement")).to_have_value("tortuosity")
    page.click("#close-detail")
    expect(page.locator("#detail")).to_be_hidden()
    page.go_back()
    expect(page.locator("#detail-name")).to_have_text("left eye")
    expect(page.locator("#detail")).to_be_visible()


def test_flagged_scans_come_first_and_the_others_rank_within_their_field_size(open_page, tmp_path):
    def get_state_fields(index):
        flags = {"quality_flags": ["motion"], "quality_reasons": ["a motion line"]} if index == 5 else {}
        return {"spacing_mm": (0.05, 0.05) if index < 20 else (0.025, 0.025), **flags}

    page = open_page(write_large_report(tmp_path / "report.html", 40, get_state_fields=get_state_fields))
    assert get_card_names(page)[:5] == ["5", "19", "39", "18", "38"]
    assert page.locator(".card .concern").all_text_contents()[:3] == [
        "a motion line",
        "among the lowest 10% in quality (6.2×4.5 mm)",
        "among the lowest 10% in quality (3.1×2.2 mm)",
    ]


def test_keys_work_after_a_toggle_and_focus_returns_to_the_scan(page):
    names = get_card_names(page)
    open_scan(page, names[0])
    page.uncheck("#layers input[value=vessel]")
    for position in (2, 3):
        page.keyboard.press("ArrowRight")
        expect(page.locator("#detail-position")).to_have_text(f"{position} of 4")
    page.keyboard.press("Escape")
    expect(page.locator(".card").nth(2)).to_be_focused()
    expect(page.locator(".card").nth(2)).to_be_in_viewport()


def test_scan_view_fits_the_window(page):
    open_scan(page, "left eye")
    for selector in ("#detail-image", "#bullseye", "#density", "#detail-values", "#fit"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)


def test_small_values_fit_their_sectors(page):
    widths = page.evaluate("""async () => {
        const { createBullseye } = await import("octaseg/etdrs.js");
        const container = Object.assign(document.body.appendChild(document.createElement("div")), { id: "bullseye" });
        return [0.0000123, 0.00123, 0.0123, 0.123, 12345].map((value) => {
            container.replaceChildren(createBullseye("OD", () => value, () => 1));
            return container.querySelector(".value").getBBox().width;
        });
    }""")
    assert 0 < min(widths) <= max(widths) < 47  # the width of a ring


def test_print_has_the_region_and_all_values_of_an_open_scan(page):
    page.select_option("#repeat-region", "central")
    open_scan(page, "left eye")
    page.emulate_media(media="print")
    expect(page.locator("#gallery")).to_be_hidden()
    expect(page.locator("#sector-measurement")).to_be_visible()
    assert page.evaluate("""[...document.querySelectorAll("#detail, .detail-body > div:not(.viewer)")]
        .every((element) => element.scrollHeight <= element.clientHeight + 1)""")
    page.keyboard.press("Escape")
    expect(page.locator("#agreement h3").first).to_contain_text("central")


def test_search_finds_a_failed_scan(page):
    page.fill("#search", "failed")
    assert get_card_names(page) == [f"failed {MARKUP}"]
    page.click(".card")
    expect(page.locator("#detail-reasons")).to_have_text(MARKUP)


def test_point_of_a_bland_altman_plot_opens_its_pair(page):
    points = page.locator("#agreement [data-measurement=faz_area_mm2] .points")
    points.scroll_into_view_if_needed()
    page.mouse.click(*points.evaluate("path => ((box) => [box.x, box.y])(path.getBoundingClientRect())"))
    expect(page.locator("#detail-name")).to_have_text(MARKUP)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#detail-name")).to_have_text("=1+1")
    expect(page.locator("#detail-position")).to_have_text("Pair of repeats: 2 of 2")


def test_partly_imaged_sector_is_marked(page, output_directory):
    fraction = float(read_table(output_directory / "results.csv")[1]["in_frame_inner_superior"])
    open_scan(page, "=1+1")
    expect(page.locator("[data-sector=inner_superior].partial .coverage")).to_have_text(f"{int(100 * fraction)}%")
    expect(page.locator("[data-sector=central]")).not_to_have_class("partial")


def test_distributions_split_by_group_and_field_size(page):
    labels = page.locator("#histograms [data-measurement=vessel_area_density] b")
    page.select_option("#split", "group")
    expect(labels).to_have_text(["A · 3.7×2.7 mm: ", "B · 3.7×2.7 mm: ", "B · unknown size: "])
    page.uncheck("#by-protocol")
    page.reload()
    expect(labels).to_have_text(["A: ", "B: "])
    expect(page.locator("#distributions .notice")).to_be_visible()


def test_gallery_filters_by_any_manifest_column(page):
    page.select_option("#column", "group")
    page.select_option("#value", "B")
    page.reload()
    assert sorted(get_card_names(page)) == ["=1+1", "no scale"]
