"""The page of `teach` in a real browser, from an empty session to a saved model."""

import numpy as np

import pointwright as pw
from pointwright.segment.marks import read_marks
from tests.report.browser import new_tab
from tests.report.teaching import GROUND_POINTS, carport, serve

NAME = '<img src=x onerror="document.title=1"> 煤&?'


def test_a_user_marks_what_is_in_view_and_saves_a_model(tmp_path):
    out = tmp_path / "mine.safetensors"

    def get_rows(index):
        page.wait_for_selector("#status:not(.busy)")
        (scan,) = read_marks(out.with_suffix(".marks")).scans
        return scan.rows[scan.indices == index]

    def locate(right, down):
        """The pixel that lies this far from the view's middle, in halves of its height."""
        box = page.locator("canvas").first.bounding_box()
        half = box["height"] / 2
        return box["x"] + box["width"] / 2 + right * half, box["y"] + half + down * half

    def drag_over_the_roof(tool):
        page.keyboard.press(tool)
        page.mouse.move(*locate(-0.6, -0.4))
        page.mouse.down()
        for corner in [(-0.2, -0.4), (-0.2, 0.4), (-0.6, 0.4)]:
            page.mouse.move(*locate(*corner))
        page.mouse.up()

    with new_tab(viewport={"width": 900, "height": 480}) as tab:
        page = tab.page
        page.context.set_offline(False)
        with serve(carport(), out) as client:
            page.goto(client.address)
            tab.settle()
            page.keyboard.type(f"{NAME}\n")
            page.click("text=+ ground")
            page.click("[name=above]")
            page.wait_for_selector("#classes li:nth-child(2)")

            # The ground shows through the roof's gaps, and must not be marked with it.
            drag_over_the_roof("l")
            roof = get_rows(0)
            assert len(roof) > 150
            assert roof.min() >= GROUND_POINTS
            page.keyboard.press("2")
            page.keyboard.press("c")
            page.mouse.click(*locate(0.5, 0))
            (clicked,) = get_rows(1)
            page.click("[value=level]")
            drag_over_the_roof("b")
            assert len(get_rows(1)) > 50
            assert get_rows(1).max() < GROUND_POINTS
            page.keyboard.press("Control+z")
            assert get_rows(1).tolist() == [clicked]

            page.reload()
            page.wait_for_selector("[value=classes]:checked")
            assert page.locator(".choose span").all_inner_texts() == [NAME, "ground"]
            page.click("#unsure")
            page.click("#question .answers button:nth-child(2)")
            assert len(get_rows(1)) == 2
            page.click("#save")
            page.wait_for_selector("dialog dl:visible", timeout=120_000)
            assert str(out) in page.inner_text("dialog")
            assert tab.complaints == []
            assert all(url.startswith(client.address) for url in tab.requests)
        page.wait_for_selector("#alert:has-text('not answering')")
        assert page.locator("img").count() == 0

    assert pw.load_model(out).classes.names == (NAME, "ground")
    labels = pw.read(client.result.scans[0]).labels
    assert np.all(labels[roof] != labels[clicked])
