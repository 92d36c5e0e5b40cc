"""A real browser against the real server, at 1280 × 720."""

import numpy as np
import pytest
from playwright.sync_api import expect

from octaseg.results import ResultFolder

MARKUP = "<img src=x onerror=alert(1)></script>"
expect.set_options(timeout=30_000)


@pytest.fixture
def open_tab(browser):
    """Any script error, alert or request to another address fails the test."""
    errors, context = [], browser.new_context(viewport={"width": 1280, "height": 720})

    def open_url(server, grader=None):
        page, origin = context.new_page(), "http://127.0.0.1:"
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on(
            "dialog",
            lambda dialog: dialog.accept() if dialog.type == "beforeunload" else errors.append(dialog.dismiss()),
        )
        page.on("request", lambda request: request.url.startswith((origin, "data:", "blob:")) or errors.append(request))
        page.goto(server.access.url)
        if grader:
            page.fill("#grader-name", grader)
            page.keyboard.press("Enter")
        expect(page.locator("#detail-name")).not_to_be_empty()
        return page

    yield open_url
    context.close()
    assert not errors


def press_keys(page, *keys, then_name=None):
    for key in keys:
        page.keyboard.press(key)
    if then_name:
        expect(page.locator("#detail-name")).to_have_text(then_name)


def wait_until_saved(page):
    expect(page.locator("#save-status")).to_have_text("All saved")


def open_scan(page, name):
    page.locator(".row", has_text=name).click()
    expect(page.locator("#detail-name")).to_have_text(name)


def convert_to_screen(page, points):
    """`points` are (row, column) at pixel edges of a scan of 64 × 64 pixels."""
    box = page.locator("#detail-image").bounding_box()
    return [(box["x"] + column / 64 * box["width"], box["y"] + row / 64 * box["height"]) for row, column in points]


def drag_pointer(page, points):
    start, *others = convert_to_screen(page, points)
    page.mouse.move(*start)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point)
    page.mouse.up()


def draw_square(page, start, end):
    drag_pointer(page, [(start, start), (start, end), (end, end), (end, start)])


def locate_value(page, name):
    return page.locator(f"#detail-values [data-measurement={name}] .number")


def count_layer_pixels(page, name):
    return page.locator(f"[data-layer={name}]").evaluate(
        "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter((v, i) => i % 4 == 3 && v).length"
    )


def test_decisions_by_keyboard_survive_reload_and_back(study, start_server, open_tab):
    study.rows[0]["note"] = MARKUP
    page = open_tab(start_server(), grader=MARKUP)
    page.select_option("#sort", "name")
    expect(page.locator("#detail-name")).to_have_text("a.png")
    press_keys(page, "a", then_name="b.png")
    press_keys(page, "1", then_name="c.png")
    press_keys(page, "r")
    page.keyboard.type(f"a {MARKUP}")
    press_keys(page, "Enter")
    expect(page.locator("#progress-text")).to_have_text("3 of 3 decided")
    wait_until_saved(page)
    assert study.read_column("review_reason") == ["", "motion artefact", f"a {MARKUP}"]
    page.reload()
    expect(page.locator("#decision-status")).to_contain_text(f"by you: a {MARKUP}")
    expect(page.locator("#detail-position")).to_have_text("3 of 3")
    page.go_back()
    expect(page.locator("#detail-name")).to_have_text("b.png")
    press_keys(page, "Control+z", then_name="c.png")
    wait_until_saved(page)
    assert study.read_column("review_status") == ["accepted", "rejected", ""]
    page.click("#show-summary")
    expect(page.locator("#audit-trail tbody tr")).to_have_count(4)
    expect(page.locator("#histograms .plot").first).to_contain_text("n\u00a0=\u00a02")
    page.select_option("#split", "group")
    page.reload()
    expect(page.locator("#histograms [data-measurement=faz_area_mm2] b")).to_have_text(["control: ", "diabetic: "])
    with page.expect_download() as download:
        page.click("[data-file='audit_trail.csv']")
    assert MARKUP in download.value.path().read_text()
    assert page.locator("img[src=x]").count() == 0


def test_corrections_reach_the_masks_and_the_numbers(study, start_server, open_tab):
    page = open_tab(start_server(grader="A"))
    open_scan(page, "a.png")
    press_keys(page, "+")
    expect(page.locator("#fit")).to_have_text("1.8×")
    press_keys(page, "Shift+ArrowLeft", "f")
    page.evaluate("new Promise(requestAnimationFrame)")
    draw_square(page, 20, 40)
    expect(locate_value(page, "faz_area_mm2")).to_have_text("0.160")
    assert study.read_mask(0, "faz")[20:40, 20:40].all()
    press_keys(page, "0", "Control+z")
    expect(locate_value(page, "faz_area_mm2")).to_have_text("0.102")
    press_keys(page, "Control+Shift+z")
    expect(locate_value(page, "faz_area_mm2")).to_have_text("0.160")
    press_keys(page, "u", "l")
    for point in convert_to_screen(page, [(1, 1), (1, 63), (9, 63), (9, 1)]):
        page.mouse.click(*point)
    press_keys(page, "Enter", "b", "l", "e", "]")
    drag_pointer(page, [(50, 2), (50, 62)])
    press_keys(page, "c")
    page.mouse.click(*convert_to_screen(page, [(30.5, 33.5)])[0])
    press_keys(page, "ArrowRight", "Escape")
    page.select_option("#laterality", "OS")
    wait_until_saved(page)
    row = study.read_table()[0]
    assert (row["laterality"], (~study.read_mask(0, "gradable")).sum()) == ("OS", 8 * 62)
    assert [float(row["fovea_y"]), float(row["fovea_x"])] == pytest.approx([30, 34], abs=0.15)
    assert np.flatnonzero(~study.read_mask(0, "vessel")[:, 2:62].any(axis=1)).tolist() == [48, 49, 50, 51]
    page.reload()
    expect(locate_value(page, "vessel_area_density")).to_have_text(f"{float(row['vessel_area_density']):.3f}")
    assert count_layer_pixels(page, "faz") == 400
    press_keys(page, "f")
    page.click("#reset")
    expect(locate_value(page, "faz_area_mm2")).to_have_text("0.102")
    for selector in ("#detail-image", "#decisions", "#key-values", "#redo", "#fit", "#show-help"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)


def test_unknown_scale_and_missing_faz_come_first_and_can_be_corrected(study, start_server, open_tab):
    study.add_scan("no_scale.png", fov_mm="", group="control")
    study.add_scan("no_faz.png", faz="none", group="diabetic")
    page = open_tab(start_server(grader="A"))
    expect(page.locator(".row", has_text="no_faz.png")).to_contain_text("no FAZ was found")
    page.select_option("#filter", "flag:no_faz")
    expect(page.locator("#detail-name")).to_have_text("no_faz.png")
    expect(locate_value(page, "faz_area_mm2")).to_have_text("–")
    press_keys(page, "f")
    draw_square(page, 20, 40)
    expect(locate_value(page, "faz_area_mm2")).to_have_text("0.160")
    page.select_option("#filter", "")
    page.select_option("#column", "group")
    page.select_option("#value", "control")
    page.reload()
    expect(page.locator(".row")).to_have_count(3)
    open_scan(page, "no_scale.png")
    expect(page.locator("#details")).to_contain_text("the scale is unknown")
    page.fill("#field-size", "300")
    press_keys(page, "Enter")
    expect(page.locator("#toast")).to_contain_text("Not saved (field size)")
    page.fill("#field-size", "2")
    press_keys(page, "Enter")
    expect(locate_value(page, "faz_area_mm2")).to_have_text("0.250")
    press_keys(page, "a")
    wait_until_saved(page)
    assert [study.read_column(name)[3] for name in ("fov_mm", "review_status")] == ["2", "accepted"]


def test_second_tab_shows_the_conflict_and_keeps_both_edits(study, start_server, open_tab):
    server = start_server()
    first, second = open_tab(server, grader="A"), open_tab(server, grader="B")
    second.route("**/api/changes*", lambda route: None)  # the edit must not arrive by polling
    for page in (first, second):
        open_scan(page, "a.png")
        press_keys(page, "f")
    draw_square(first, 20, 40)
    wait_until_saved(first)
    draw_square(second, 16, 48)
    expect(second.locator("#conflict-text")).to_contain_text("A, in another tab, changed the FAZ")
    assert (count_layer_pixels(second, "faz"), study.read_column("faz_area_mm2")[0]) == (400, "0.16")
    second.click("text=Apply my change")
    expect(locate_value(first, "faz_area_mm2")).to_have_text("0.410")
    expect(first.locator("#history li")).to_have_count(2)
    second.unroute_all(behavior="ignoreErrors")


def test_changes_wait_through_a_reload_while_a_command_has_the_study(study, start_server, open_tab):
    page = open_tab(start_server(grader="A"))
    open_scan(page, "a.png")
    with ResultFolder.reopen(study.output_directory) as results:
        press_keys(page, "f")
        draw_square(page, 20, 40)
        press_keys(page, "a")
        expect(page.locator("#connection")).to_contain_text("in use by another octaseg command")
        page.reload()
        results.finish()
    wait_until_saved(page)
    assert [study.read_column(name)[0] for name in ("faz_area_mm2", "review_status")] == ["0.16", "accepted"]


def test_study_id_hides_scans_until_requested_and_a_missing_source_is_explained(study, start_server, open_tab):
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}"
    server = start_server(grader="A")
    (study.directory / "b.png").unlink()
    page = open_tab(server)
    open_scan(page, "S0")
    page.click("#show-images")
    expect(page.locator("#image-notice")).to_be_hidden()
    page.fill("#brightness", "150")
    expect(page.locator("#detail-image img")).to_have_css("filter", "brightness(1.5) contrast(1)")
    open_scan(page, "S1")
    expect(page.locator("#image-notice")).to_contain_text("not reachable")
    assert count_layer_pixels(page, "faz") == 256
    assert ".png" not in page.locator("body").inner_text() + page.url


def test_masked_page_shows_no_identity_or_measurement(study, start_server, open_tab):
    page = open_tab(start_server(is_masked=True), grader="A")
    press_keys(page, "f")
    draw_square(page, 20, 40)
    press_keys(page, "2", then_name="Scan 2")
    wait_until_saved(page)
    text = page.locator("body").inner_text() + page.url
    assert [secret for secret in (".png", "control", "diabetic", "0.102", "density", "Summary") if secret in text] == []
    assert [(row["review_reason"], row["faz_area_mm2"]) for row in study.read_table() if row["review_status"]] == [
        ("weak signal", "0.16")
    ]


def test_change_made_while_the_server_is_stopped_reaches_the_next_launch(study, open_tab):
    study.analyze()
    with study.serve(grader="A") as server:
        page = open_tab(server)
        open_scan(page, "a.png")
    press_keys(page, "f")
    draw_square(page, 20, 40)
    expect(page.locator("#connection")).to_contain_text("The server is not running")
    page.close()
    with study.serve(server.access.port, grader="A") as server:
        wait_until_saved(open_tab(server))
    assert study.read_column("faz_area_mm2")[0] == "0.16"


def test_disagreement_is_resolved_and_a_check_is_restored(study, start_server, connect, open_tab):
    server = start_server()
    connect(server, "A").decide(1, "accepted")
    connect(server, "B").decide(1, "rejected", "blur")
    connect(server, "B").set_value(1, "override_checks", "scale")
    page = open_tab(server, grader="C")
    page.select_option("#filter", "disputed")
    expect(page.locator("#decision-status")).to_contain_text("by B: blur")
    page.get_by_label("The field size is right").click()
    page.click("text=Resolve: accept")
    expect(page.locator("#decision-status")).to_contain_text("by adjudication")
    assert [study.read_column(name)[1] for name in ("review_status", "override_checks")] == ["accepted", ""]
    page.click("#show-summary")
    expect(page.locator("#agreement td")).to_have_text(["A and B", "1", "0", "1", "0.0%", "0.00"])
