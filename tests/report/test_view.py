import html
import json
import re
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import pointwright as pw
from pointwright.io.units import Coordinates
from pointwright.report import palette
from pointwright.report.framing import box_without_strays, estimate_metres_per_unit
from pointwright.report.sample import sample_scan
from tests.report.scans import EAST, completed, field, has


@pytest.fixture
def legends(tmp_path):
    """Writes a page, and gives the text of each colouring's legend."""

    def of(scan, **options):
        page = pw.view(scan, tmp_path / "a.html", overwrite=True, **options).read_text("utf-8")
        found = re.findall(r'id="key-(\w+)" hidden>(.*?)</fieldset>', page, re.DOTALL)
        return {
            key: " ".join(html.unescape(re.sub("<.*?>", " ", text)).split()) for key, text in found
        }

    return of


def scan_with(**fields):
    count = len(next(iter(fields.values())))
    return pw.PointCloud(np.random.default_rng(0).random((count, 3)) + 1, fields)


def test_errors_mind_classes_with_several_ids_and_ids_that_are_ignored(legends, tmp_path):
    cloud = scan_with(
        label=[2, 2, 5, 5, 5, 2, 5, 9],
        original_label=[2, 2, 5, 3, 4, 5, 64, 9],
        confidence=[0.9] * 7 + [0],
    )
    known = legends(cloud, model="aerial")
    assert "right 62.5% wrong 12.5% not scored 25.0% 83.3% of those scored" in known["error"]
    assert "vegetation (3, 4, 5) 50.0%" in known["truth"]
    (tmp_path / "own.yaml").write_text("ground: [2]\nvegetation: [5, 3, 4]\n")
    assert legends(cloud, classes=tmp_path / "own.yaml")["error"] == known["error"]
    unknown = legends(cloud)["error"]
    assert "right 37.5% wrong 12.5% true id never predicted 37.5% not scored 12.5%" in unknown
    assert "of those scored" not in unknown


def test_a_truth_file_may_have_ids_of_its_own_and_is_thinned_with_the_scan(legends, tmp_path):
    cloud = field()
    pw.write(pw.PointCloud(cloud.xyz, {"kind": 10 * cloud.labels}), tmp_path / "truth.ply")
    (tmp_path / "own.yaml").write_text("a: [20]\nb: [50]\n")
    options = {"truth": tmp_path / "truth.ply", "truth_field": "kind", "points": 500}
    found = legends(cloud, names={2: "a", 5: "b"}, classes=tmp_path / "own.yaml", **options)
    assert "right 100.0%" in found["error"]


@pytest.mark.parametrize(
    ("rows", "words"), [(slice(5), "has 5 points"), (slice(None, None, -1), "in the same order")]
)
def test_a_truth_of_other_points_is_refused(legends, rows, words):
    with pytest.raises(pw.DataError, match=words):
        legends(field(), truth=field().take(rows))


def test_only_what_a_scan_supports_is_offered(legends, tmp_path):
    pw.write(pw.PointCloud(np.eye(3)), tmp_path / "raw.las")  # Its classes and intensity are 0.
    assert list(legends(tmp_path / "raw.las")) == ["height"]
    assert list(legends(scan_with(label=[2, 5], original_label=[1, 1]))) == ["label", "height"]
    with pytest.raises(pw.DataError, match=r"needs labels.* allows height"):
        legends(tmp_path / "raw.las", colour="label")


def test_asprs_names_are_not_given_to_a_scheme_of_the_users_own(legends):
    assert "building (6)" in legends(scan_with(classification=[1, 2, 6]))["label"]
    assert "ground" not in legends(scan_with(classification=[0, 1, 2, 3]))["label"]


def test_thousands_of_ids_give_a_legend_of_the_commonest(legends):
    text = legends(scan_with(label=np.r_[np.arange(3000), [7777] * 1000]))["label"]
    assert text.endswith("7777 25.0% rarer ids 68.8%")


def test_two_scans_share_their_legends(legends):
    whole = completed()
    part = pw.PointCloud(whole.xyz[whole.fields["seen"]][:1000])
    share = whole.fields["seen"].mean()
    assert f"seen 100.0% {share:.1%} filled in 0.0%" in legends(part, beside=whole)["seen"]
    with pytest.raises(pw.DataError, match="apart"):
        legends(part, beside=field())


def test_a_sample_is_fair_and_the_same_however_the_scan_is_cut():
    cloud = field(20_000)
    cloud.xyz[::4] = np.nan
    whole = sample_scan([cloud], 900)
    cut = sample_scan((cloud.take(slice(at, at + 700)) for at in range(0, len(cloud), 700)), 900)
    assert (len(whole.rows), cut.valid, cut.total) == (900, 15_000, 20_000)
    assert np.array_equal(whole.rows, cut.rows)
    assert np.array_equal(cut.cloud.xyz, cloud.xyz[cut.rows])
    assert np.bincount(cut.rows // 5000) == pytest.approx([225] * 4, rel=0.2)


@pytest.mark.parametrize("part", [700, 40_000])
def test_thinning_keeps_a_rare_class(part):
    cloud = field(40_000)
    cloud.fields["label"][[5, 39_000]] = 14
    parts = (cloud.take(slice(at, at + part)) for at in range(0, len(cloud), part))
    sample = sample_scan(parts, 4000)
    assert len(sample.rows) == 4000
    assert sample.rows[sample.cloud.labels == 14].tolist() == [5, 39_000]


def page_data(cloud, tmp_path, **options):
    """The numbers that a page holds: its points, bounds, origin and camera."""
    page = pw.view(cloud, tmp_path / "a.html", overwrite=True, **options).read_text("utf-8")
    return json.loads(re.search(r'getElementById\("viewer"\), (.*)\);', page)[1])


def test_a_page_with_a_hidden_class_holds_what_a_page_of_the_rest_holds(tmp_path):
    cloud = field()
    rest = cloud.take((cloud.labels == 2) & (cloud.fields["original_label"] == 2))
    del rest.fields["original_label"]
    hidden, alone = page_data(cloud, tmp_path, hide=5), page_data(rest, tmp_path)
    for key in ("count", "box", "coordinates", "camera", "spacing"):
        assert hidden[key] == alone[key]


def test_a_hidden_class_is_also_left_out_of_an_unlabelled_copy_beside_it(tmp_path):
    cloud = pw.PointCloud(field().xyz, {"label": field().labels})
    raw = pw.PointCloud(cloud.xyz)
    data = page_data(cloud, tmp_path, hide=5, beside=raw)
    assert data["count"] == 2 * np.count_nonzero(cloud.labels == 2)
    with pytest.raises(pw.DataError, match="would still show"):
        page_data(cloud, tmp_path, hide=5, beside=raw.take(slice(100)))
    with pytest.raises(pw.DataError, match="leaves no point"):
        page_data(cloud, tmp_path, hide=[2, 5])


def test_a_class_of_very_many_ids_is_hidden_whole(tmp_path):
    cloud = scan_with(label=np.r_[np.arange(1, 400), [0] * 10])
    names = dict.fromkeys(range(1, 400), "person") | {0: "floor"}
    assert page_data(cloud, tmp_path, names=names, hide="person")["count"] == 10


def test_a_page_names_no_folder_and_replaces_no_file_unasked(run, tmp_path):
    scans = [tmp_path / folder / "a.ply" for folder in ("private-1", "private-2")]
    for scan in scans:
        pw.write(field(50), scan)
    command = "view", scans[0], "--beside", scans[1], "--out", tmp_path / "a.html"
    assert [run(*command).code, run(*command).code, run(*command, "--overwrite").code] == [0, 1, 0]
    assert "private-" not in (tmp_path / "a.html").read_text("utf-8")


def test_a_loaded_model_names_the_classes(legends):
    assert "ground (2)" in legends(field(50), model=pw.load_model("aerial"))["label"]


def test_sampling_takes_no_more_memory_for_more_points():
    def peak(parts):
        tracemalloc.start()
        sample_scan([part] * parts, 5000)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    part = field(5000)
    assert peak(100) < 1.2 * peak(10)


def test_a_tenth_of_the_points_at_a_no_data_value_do_not_widen_the_frame():
    xyz = field().xyz
    xyz[::10, 2] = -9999
    assert np.ptp(box_without_strays(xyz), axis=0) == pytest.approx([20, 20, 2], abs=0.1)


@pytest.mark.parametrize("crs", ["EPSG:4326", None])
def test_degrees_are_drawn_in_metres(crs):
    metres = np.array([55_800, 111_400, 1])  # At 60 degrees north.
    cloud = pw.PointCloud((field().xyz - EAST) / metres + [10, 60, 0], crs=crs)
    assert estimate_metres_per_unit(cloud, Coordinates())[0] == pytest.approx(metres, rel=0.01)
    assert estimate_metres_per_unit(completed(), Coordinates())[0].tolist() == [1, 1, 1]


def picture_of(cloud, tmp_path, **options):
    picture = pw.view(cloud, tmp_path / "a.png", overwrite=True, **options)
    return np.asarray(Image.open(picture))[::4, ::4]


def test_a_picture_shows_the_chosen_colouring_at_size_without_what_is_hidden(tmp_path):
    cloud = field()
    cloud.xyz[:2] += [[1e6, 0, 0], [0, 0, 1e4]]
    cloud.name = "$a_$ 煤\udcff"
    image = picture_of(cloud, tmp_path, colour="error", hide=["Right"])
    assert has(image, palette.RED).mean() > 0.05
    assert has(image, palette.SKY).mean() < 0.001


def test_a_picture_of_a_completion_has_what_was_seen_on_its_left(tmp_path):
    left, right = np.hsplit(picture_of(completed(), tmp_path)[:-20], 2)
    assert has(left, palette.AMBER).mean() > 0.05
    assert has(left, palette.SKY).mean() < 0.001 < 0.05 < has(right, palette.SKY).mean()


def test_identical_points_can_be_drawn(tmp_path):
    assert picture_of(pw.PointCloud(np.ones((15, 3))), tmp_path).std() > 0


@pytest.mark.parametrize(
    ("arguments", "code", "line"),
    [
        ("--out a.doc", 2, "must end in .html or .png"),
        ("--colour taste", 2, "--colour must be one of"),
        ("--hide teapot", 2, "they list 2, 5, right, wrong"),
        ("--points 0", 2, "--points must be from"),
        ("--look-from 0 91", 2, "elevation from -90 to 90"),
        ("--truth-field kind", 1, "has no field 'kind'"),
        ("--label-field kind", 1, "its fields are"),
        ("--beside b.ply", 1, "cannot read b.ply"),
    ],
)
def test_wrong_requests_get_one_line(run, tmp_path, monkeypatch, arguments, code, line):
    monkeypatch.chdir(tmp_path)
    pw.write(field(50), "a.npz")
    done = run("view", "a.npz", "--out", "a.html", *arguments.split())
    assert (done.code, done.stderr.count("\n"), line in done.stderr) == (code, 1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]
