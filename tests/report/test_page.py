import re

import numpy as np
import pytest

import pointwright as pw
from pointwright.report import palette
from tests.report.browser import new_tab
from tests.report.scans import EAST, completed, field, has

NAME = '</script><img src="nothing.png" onerror="document.title=1">{{ 7 * 7 }} 煤'
WEST_COLOUR, EAST_COLOUR = palette.COLOURS[:2]
MIDDLE = 210, 240


@pytest.fixture(scope="module")
def shared_tab():
    with new_tab(viewport={"width": 720, "height": 440}, has_touch=True) as tab:
        yield tab


@pytest.fixture
def tab(shared_tab):
    yield shared_tab
    assert shared_tab.is_quiet, (shared_tab.requests, shared_tab.complaints)


@pytest.fixture
def show(tab, tmp_path):
    def open_page(cloud, **options):
        return tab.open(pw.view(cloud, tmp_path / "a.html", overwrite=True, **options))

    return open_page


def test_each_colouring_has_its_legend_and_hidden_classes_stay_hidden(tab, show):
    page = show(field(), look_from=(-90, 90))
    west, east = (np.nonzero(has(tab.picture(), c))[1] for c in (WEST_COLOUR, EAST_COLOUR))
    assert np.quantile(west, 0.9) < np.quantile(east, 0.1)
    keys = page.eval_on_selector_all(".colourings input", "all => all.map(one => one.value)")
    assert keys == ["label", "truth", "error", "confidence", "rgb", "height", "intensity"]
    pictures = {}
    for key in keys:
        page.locator(f"[value={key}]").evaluate("radio => radio.click()")
        pictures[key] = tab.picture()
        assert page.is_visible(f"#key-{key}")
    assert len({picture.tobytes() for picture in pictures.values()}) == len(keys)
    right, wrong = (has(pictures["error"], c).sum() for c in (palette.SKY, palette.RED))
    assert wrong / (right + wrong) == pytest.approx(0.25, abs=0.04)
    page.check("[value=rgb]")
    page.locator("#key-label input").first.uncheck()
    before, after = (has(image, "#C81EA0").sum() for image in (pictures["rgb"], tab.picture()))
    assert after / before == pytest.approx(0.5, abs=0.05)


def test_the_mouse_the_keys_and_fingers_turn_move_and_zoom(tab, show):
    page = show(field())
    start, first, touches = tab.camera(), tab.picture(), page.context.new_cdp_session(page)

    def drag(button):
        page.mouse.move(*MIDDLE)
        page.mouse.down(button=button)
        page.mouse.move(MIDDLE[0] + 40, MIDDLE[1])
        page.mouse.up(button=button)

    def swipe(*moves):
        for kind, xs in zip(("touchStart", "touchMove", "touchEnd"), (*moves, ()), strict=True):
            points = [{"x": x, "y": MIDDLE[1], "id": index} for index, x in enumerate(xs)]
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    for act, changed in (
        (lambda: drag("left"), {"azimuth"}),
        (lambda: drag("right"), {"target"}),
        (lambda: page.mouse.wheel(0, -200), {"distance", "target"}),
        (lambda: page.keyboard.press("ArrowUp"), {"elevation"}),
        (lambda: page.keyboard.press("Shift+ArrowLeft"), {"target"}),
        (lambda: page.keyboard.press("+"), {"distance"}),
        (lambda: swipe([200], [260]), {"azimuth"}),
        (lambda: swipe([180, 240], [140, 280]), {"distance", "target"}),
    ):
        before = tab.camera()
        act()
        after = tab.camera()
        assert {key for key in after if after[key] != before[key]} == changed
        assert after["distance"] <= before["distance"]
    assert not np.array_equal(tab.picture(), first)
    page.keyboard.press("0")
    assert tab.camera() == start


def test_a_click_reads_a_point_as_its_file_has_it_in_spite_of_strays(tab, show):
    cloud = field()
    cloud.crs = "EPSG:2263"  # In feet.
    cloud.xyz[:3] = [[np.nan, 0, 0], [1e300, 0, 0], EAST + 5000]
    page = show(cloud)
    assert has(tab.picture(), WEST_COLOUR).mean() > 0.08
    assert "without a position: 1. Out of view, far from the rest: 2" in page.inner_text("#notes")
    assert "Height (us-ft)" in page.inner_text(".colourings")
    page.mouse.click(*MIDDLE)
    text = page.inner_text("output")
    place = np.array(re.findall(r"[xyz] ([\d.]+)", text), float)
    (row,) = np.flatnonzero(np.abs(cloud.xyz - place).max(axis=1) < 1e-6)
    assert f"Label: {cloud.labels[row]}\n" in text
    confidence = float(re.search(r"Confidence: (\S+)", text)[1])
    assert confidence == pytest.approx(cloud.confidence[row], abs=0.007)


def test_a_class_hidden_under_truth_stays_hidden_until_reset_restores_everything(tab, show):
    page = show(field(), look_from=(-90, 90))
    read_controls = "all => all.map(one => [one.checked, one.disabled || one.value])"
    first, controls = tab.picture(), page.eval_on_selector_all("input", read_controls)
    page.check("[value=rgb]")
    whole = has(tab.picture(), "#C81EA0").sum()
    page.check("[value=truth]")
    page.locator("#key-truth input").first.uncheck()
    page.check("[value=rgb]")
    assert has(tab.picture(), "#C81EA0").sum() / whole == pytest.approx(0.5, abs=0.05)
    assert page.is_visible("#key-truth")  # Or nothing would show why points are missing.
    page.mouse.click(MIDDLE[0] + 60, MIDDLE[1])
    assert page.inner_text("output")
    page.check("[value=level]")
    page.fill("[name=dots]", "1")
    page.click("[name=above]")
    page.click("[name=reset]")
    assert np.array_equal(tab.picture(), first)
    assert page.eval_on_selector_all("input", read_controls) == controls
    assert not page.inner_text("output")


def test_a_scan_with_y_up_is_drawn_upright_and_read_in_its_own_coordinates(tab, show):
    cloud = field()
    show(cloud)
    upright = tab.picture()
    cloud.xyz[:] = cloud.xyz[:, [0, 2, 1]] * [1, 1, -1]
    page = show(cloud, up="y")
    assert np.array_equal(tab.picture()[:, 110:], upright[:, 110:])  # Without the axes' names.
    page.mouse.click(*MIDDLE)
    place = np.array(re.findall(r"[xyz] (-?[\d.]+)", page.inner_text("output")), float)
    assert np.abs(cloud.xyz - place).max(axis=1).min() < 1e-6


def test_what_was_seen_stands_beside_the_whole_under_one_camera(tab, show):
    page = show(completed())
    assert page.locator("figcaption").all_inner_texts() == ["Seen", "Completed"]
    page.keyboard.press("ArrowLeft")
    assert [has(tab.picture(panel), palette.SKY).mean() > 0.05 for panel in (0, 1)] == [False, True]
    page.locator("#key-seen input").last.uncheck()
    assert np.array_equal(tab.picture(0), tab.picture(1))


def test_a_slab_shows_a_cross_section_through_the_clicked_point(tab, show):
    page = show(field(), look_from=(-90, 90))

    def find_dots():
        return np.nonzero(has(tab.picture(), WEST_COLOUR) | has(tab.picture(), EAST_COLOUR))

    whole, _ = find_dots()
    page.mouse.click(MIDDLE[0], MIDDLE[1] - 100)
    page.check("[value=upright]")
    lines, columns = find_dots()
    assert np.ptp(np.quantile(lines, [0.05, 0.95])) < 0.1 * np.ptp(whole) < 0.2 * np.ptp(columns)
    assert np.median(lines) < np.quantile(whole, 0.35)
    page.click("[name=face]")
    assert (tab.camera()["azimuth"], tab.camera()["elevation"]) == pytest.approx((-90, 0))
    page.check("[value=off]")


def test_names_stay_text_and_a_thinned_page_says_so(show):
    cloud = field()
    cloud.name = "<b>east\udcff.laz"
    page = show(cloud, names={2: NAME, 5: "b"}, points=1000)
    assert page.inner_text("h1") == "<b>east?.laz"
    assert f"{NAME} (2)" in page.inner_text("#key-label")
    assert "1,000 of 6,000 points" in page.inner_text("#notes")
    assert page.locator("img, b").count() == 0


def test_a_single_point_is_in_view(tab, show):
    show(pw.PointCloud([EAST], {"label": [3]}))
    assert has(tab.picture(), WEST_COLOUR).sum() > 4
