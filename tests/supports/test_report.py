import re

import pytest

import pointwright as pw
from pointwright.supports.sheet import Sheet, read_settings
from tests.report.browser import new_tab

NAME = '=1+1</title></script><img src="nothing.png" onerror="document.title=1">{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def survey(faulty, tmp_path_factory):
    sheet = read_settings(faulty.sheet, Sheet).model_copy(update={"name": NAME})
    cloud = pw.PointCloud(faulty.cloud.xyz, {"label": faulty.cloud.labels}, name="<b>east.laz")
    return pw.measure(cloud, sheet, tmp_path_factory.mktemp("report"), use_labels=True, expect=14)


@pytest.fixture(scope="module")
def tab(survey):
    with new_tab() as tab:
        tab.open(survey.files["report"])
        yield tab


def test_the_table_holds_no_text_of_the_users(survey):
    assert re.fullmatch(r"[a-z0-9_.,\- \r\n]+", survey.files["table"].read_text())


def test_the_page_needs_nothing_else_and_names_stay_text(tab):
    page = tab.page
    assert tab.is_quiet
    assert f"<b>east.laz · {NAME}" in page.inner_text("header")
    assert page.locator("img").count() == 0


def test_the_verdict_and_faults_come_first(tab, faulty):
    page = tab.page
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


def test_it_prints_on_a_few_pages_with_the_3d_view(tab):
    printed = tab.page.pdf(format="A4")
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", printed)) <= 3
    assert re.search(rb"/Subtype\s*/Image", printed)
