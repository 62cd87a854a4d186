import re
import shutil

import pytest

import pointwright as pw
from pointwright.supports.sheet import Sheet, read_settings

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NAME = '=1+1</title></script><img src="nothing.png" onerror="document.title=1">{{ 7 * 7 }}'
PICTURE = "document.querySelector('canvas').toDataURL()"


@pytest.fixture(scope="module")
def survey(faulty, tmp_path_factory):
    sheet = read_settings(faulty.sheet, Sheet).model_copy(update={"name": NAME})
    cloud = pw.PointCloud(faulty.cloud.xyz, {"label": faulty.cloud.labels}, name="<b>east.laz")
    return pw.measure(cloud, sheet, tmp_path_factory.mktemp("report"), use_labels=True, expect=14)


@pytest.fixture(scope="module")
def opened(survey):
    """The page in Chromium, with what it asked for and what it complained of."""
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page, requests, complaints = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(survey.files["report"].as_uri())
        yield page, requests, complaints
        browser.close()


def test_the_table_holds_no_text_of_the_users(survey):
    assert re.fullmatch(r"[a-z0-9_.,\- \r\n]+", survey.files["table"].read_text())


def test_the_page_needs_nothing_else_and_names_stay_text(opened, survey):
    page, requests, complaints = opened
    assert (requests, complaints) == ([survey.files["report"].as_uri()], [])
    assert f"<b>east.laz · {NAME}" in page.inner_text("header")
    assert page.locator("img").count() == 0


def test_the_verdict_and_faults_come_first(opened, faulty):
    page = opened[0]
    assert page.inner_text("h1") == "4 of 14 supports need attention"
    order = page.eval_on_selector_all("section", "all => all.map(section => section.id)")
    assert [name for name in order if name not in ("close", "gaps")][:4] == [
        "faults",
        "plan",
        "plots",
        "view",
    ]
    listed = [row.split()[:2] for row in page.locator("#faults tbody tr").all_inner_texts()]
    assert listed == [[row["support"], row["faults"]] for row in faulty.truth if row["faults"]]
    assert page.locator("#plan .fail").count() == page.locator("#plots .dot.fail").count() == 4
    assert page.locator("#plan .unseen").count() == 1


def test_the_3d_view_answers_the_mouse_the_switches_and_a_faults_number(opened):
    page, _, complaints = opened

    def drag():
        page.hover("canvas")
        page.mouse.down()
        page.mouse.move(300, 300)
        page.mouse.up()

    for act in (
        drag,
        page.get_by_label("canopy", exact=True).click,
        page.locator("#faults a").last.click,
    ):
        before = page.evaluate(PICTURE)
        act()
        page.evaluate("new Promise(done => requestAnimationFrame(done))")
        assert page.evaluate(PICTURE) != before
    assert not complaints


def test_it_prints_on_a_few_pages_with_the_3d_view(opened):
    printed = opened[0].pdf(format="A4")
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", printed)) <= 3
    assert re.search(rb"/Subtype\s*/Image", printed)
