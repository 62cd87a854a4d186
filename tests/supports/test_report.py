import re
from dataclasses import replace
from pathlib import Path

import pytest

import pointwright as pw
from pointwright.report.face_text import summarise_survey
from pointwright.supports.measurement import Measurement
from pointwright.supports.quality import ScanDefect
from pointwright.supports.sheet import Sheet, read_settings
from pointwright.supports.survey import Support
from tests.report.browser import new_tab
from tests.report.scans import field, has
from tests.report.webdriver import open_firefox, open_webkit

NAME = '=1+1</title></script><img src="nothing.png" onerror="document.title=1">{{ 7 * 7 }}'
AUDIT = Path(__file__).with_name("audit_page.js").read_text("utf-8")


@pytest.fixture(scope="module")
def survey(faulty, tmp_path_factory):
    sheet = read_settings(faulty.sheet, Sheet).model_copy(update={"name": NAME})
    cloud = pw.PointCloud(faulty.cloud.xyz, {"label": faulty.cloud.labels}, name="<b>east.laz")
    folder = tmp_path_factory.mktemp("surveys")
    first = pw.measure(cloud, sheet, folder / "a", use_labels=True, date="2026-03-13")
    (folder / "2026-03-12 <i>.csv").write_text(
        re.sub(",given", ",", first.files["table"].read_text("utf-8")), "utf-8"
    )
    options = {"expect": 14, "since": folder, "date": "2026-03-14T06:30"}
    return pw.measure(cloud, sheet, folder / "b", use_labels=True, **options)


@pytest.fixture(scope="module")
def tab(survey):
    with new_tab() as tab:
        tab.open(survey.files["report"])
        yield tab


def test_the_table_holds_no_text_of_the_users(survey):
    assert re.fullmatch(r"[a-z0-9_.,\- \r\n]+", survey.files["table"].read_text())


def test_what_a_bad_scan_leaves_unknown_is_put_down_to_the_scan_and_is_no_close_call(survey):
    figures = {"pitch_deg": Measurement(0.5, 9), "step_mm": Measurement(0, 300)}
    supports = [Support(n, "unknown", [], ["pitch", "step"], None, figures) for n in (1, 2, 3)]
    supports.append(Support(4, "fail", ["missing"], [], None, {}, reasons={"missing": "a gap"}))
    defect = ScanDefect("doubled", 1, 2, 0, 3, 170, "Doubled.")
    lines = summarise_survey(
        replace(survey, supports=supports, scan_defects=[defect], comparison=None)
    )
    assert lines[-4:] == [
        "Fault: support 4, missing: a gap",
        "Too close to call: support 3, pitch: 0.5° ± 18.0° tip up (limit 7.0°)",
        "Unknown: pitch, step of 1, 2 (the scan is doubled there)",
        "Unknown: step of 3 (the scan is doubled there)",
    ]


def test_the_plan_keeps_a_place_for_a_support_that_is_left_out(faulty, tmp_path):
    page = faulty.measure(out=tmp_path, skip="7", reverse=True).files["report"].read_text("utf-8")
    cells = re.findall(r'<a class="(\w+)[^>]* title="Support (\d+)', page)
    assert [int(number) for _, number in cells] == list(range(1, 14))
    assert cells[6][0] == "skipped"
    assert 'class="plan reversed"' in page


def test_the_page_needs_nothing_else_and_names_stay_text(tab):
    page = tab.page
    assert tab.is_quiet
    assert f"<b>east.laz · {NAME}" in page.inner_text("header")
    assert page.locator("img, #trends i").count() == 0


def test_the_verdict_and_faults_come_first(tab, faulty):
    page = tab.page
    assert page.inner_text("h1") == "4 of 14 supports need attention"
    order = page.eval_on_selector_all("section", "all => all.map(section => section.id)")
    assert [name for name in order if name not in ("close", "gaps", "trends")][:4] == [
        "faults",
        "plan",
        "plots",
        "view",
    ]
    listed = [row.split()[:2] for row in page.locator("#faults tbody tr").all_inner_texts()]
    assert listed == [[row["support"], row["faults"]] for row in faulty.truth if row["faults"]]
    assert page.locator("#plan .fail").count() == page.locator("#plots .dot.fail").count() == 4
    assert page.locator("#plan .unseen").count() == 1
    for number, check in listed:
        row = page.inner_text(f"#supports tr[data-support='{number}']")
        assert re.search(rf"fail · {check}: [\d.]+.* \(limit ", row)
    labels = page.locator("#plots .label.wide").all_text_contents()
    assert sorted(labels) == sorted(number for number, _ in listed)


def test_the_first_screen_names_both_surveys_and_each_support_has_a_trend(tab):
    page = tab.page
    box, text = page.locator("#since").bounding_box(), page.inner_text("#since")
    assert box["y"] + box["height"] < page.viewport_size["height"]
    for words in ("b (<b>east.laz), 14 Mar 2026, 06:30", "a, 13 Mar 2026", "New faults\nnone"):
        assert words in text
    assert "Moved\nnone, of those compared" in text
    paths = page.locator("#trends figure").first.locator("path")
    steps = [path.get_attribute("d").count("h0") for path in paths.all()]
    assert sorted(steps) == [0] + [3] * 13  # The fourteenth was never seen.


def test_the_3d_view_answers_the_mouse_the_switches_and_a_faults_number(tab):
    page = tab.page

    def drag():
        page.hover("canvas")
        page.mouse.down()
        page.mouse.move(300, 300)
        page.mouse.up()

    for act in (
        drag,
        page.get_by_label("canopy").last.click,
        page.get_by_label("fitted: fail").click,
        page.locator("#faults a").last.click,
    ):
        before = tab.picture()
        act()
        assert (tab.picture() != before).any()
    assert tab.is_quiet


def test_a_chosen_support_is_marked_everywhere_and_the_3d_view_takes_wheel_and_keys(tab):
    page = tab.page
    page.click("#plan [data-support='3']")
    for section in ("plan", "plots", "trends", "supports"):
        marked = page.locator(f"#{section} .chosen[data-support]")
        assert set(marked.evaluate_all("all => all.map(one => one.dataset.support)")) == {"3"}
    assert has(tab.picture(), "#1A3FD0").sum() > 500
    page.mouse.move(640, 360)
    for act in (lambda: page.keyboard.press("+"), lambda: page.mouse.wheel(0, -100)):
        before = tab.camera()["distance"]
        act()
        page.wait_for_function("limit => ready.then(v => v.camera.distance < limit)", arg=before)
        assert tab.camera()["distance"] < before
    page.click("[name=reset]")
    assert page.locator(".chosen").count() == 0
    assert not has(tab.picture(), "#1A3FD0").any()


def test_it_prints_on_a_few_pages_with_every_fault_in_3d_wherever_the_camera_was(tab, survey):
    page = tab.page
    page.click("#plan [data-support='1']")
    page.evaluate("""ready.then(({ stage, marks }) => {
        const settle = stage.settle, { clientWidth } = stage.renderers[0].canvas;
        window.drawn = [];
        stage.settle = () => {
            settle();
            const isInside = ({ pixel }) => pixel && pixel[0] > 0 && pixel[0] < clientWidth;
            if (marks.some((one) => one.isChosen)) return;
            drawn.push(...marks.filter(isInside).map((one) => Number(one.text)));
        };
    })""")
    printed = page.pdf(format="A4")
    assert set(page.evaluate("drawn")) >= set(survey.numbers("fail"))
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", printed)) <= 5
    assert re.search(rb"/Subtype\s*/Image", printed)


def assert_legible(audit):
    assert audit["texts"] > 300
    assert audit["least_text_px"] >= 11
    assert audit["least_text_contrast"] >= 4.5
    assert audit["least_mark_contrast"] >= 3
    assert audit["page_overflow_px"] <= 0
    assert audit["table_scrolled_px"] > 100
    assert audit["number_shift_px"] == pytest.approx(0, abs=1)


def test_it_is_legible_on_a_phone(tab):
    tab.page.set_viewport_size({"width": 390, "height": 800})
    assert_legible(tab.page.evaluate(f"() => {{ {AUDIT} }}"))


@pytest.mark.parametrize("open_browser", [open_firefox, open_webkit])
def test_the_report_and_the_viewer_work_in_other_browsers(open_browser, survey, tmp_path):
    distance = "return (await window.ready).camera.distance;"
    with open_browser(tmp_path) as tab:
        tab.send("SetWindowRect", {"width": 500, "height": 900})  # Their windows are no narrower.
        tab.open(survey.files["report"])
        assert_legible(tab.run(AUDIT))
        tab.click("#faults a")
        marked = (
            "return [...document.querySelectorAll('a.chosen')].map(one => one.innerText.trim())"
        )
        assert tab.run(marked) == [str(survey.numbers("fail")[0])] * 3
        before = tab.run(distance)
        tab.press("+")
        assert tab.run(distance) == pytest.approx(0.8 * before)
        assert tab.run("return window.errors;") == []

        tab.open(pw.view(field(), tmp_path / "scan.html", look_from=(-90, 90)))
        readout = "return document.querySelector('output').value;"
        tab.click("canvas")
        assert re.search(r"Confidence: 0\.[45]\d", tab.run(readout))
        tab.click("[name=reset]")
        assert tab.run(readout) == ""
        assert tab.run("return window.errors;") == []
