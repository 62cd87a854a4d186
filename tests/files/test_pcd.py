import numpy as np
import pypcd4
import pytest

import pointwright as pw
from pointwright.io import records

TEXT = """# .PCD v.5
VERSION .5
FIELDS x y z rgb
SIZE 4 4 4 4
TYPE F F F F
COUNT 1 1 1 1
WIDTH 1
HEIGHT 2
VIEWPOINT 1 2 3 1 0 0 0
POINTS 2
DATA ascii
1.5 2 3 4210752
nan nan nan 4294901760
"""


def read_text(tmp_path, text):
    (tmp_path / "a.pcd").write_bytes(text.encode())
    return pw.read(tmp_path / "a.pcd")


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_each_encoding_gives_what_pypcd4_was_given(tmp_path, encoding):
    rng = np.random.default_rng(0)
    xyz, colour = rng.integers(99, size=(300, 3)) / 4, rng.integers(256, size=(300, 3))
    words = (colour @ [1 << 16, 1 << 8, 1]).astype(np.uint32)
    saved = pypcd4.PointCloud.from_points(
        [*xyz.T, words, np.arange(300)], [*"xyz", "rgb", "label"], ["f4"] * 3 + ["u4", "u2"]
    )
    saved.save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    cloud = pw.read(tmp_path / "a.pcd")
    assert np.array_equal(cloud.xyz, xyz)
    assert np.array_equal(cloud.colour, colour)
    assert cloud.labels.tolist() == list(range(300))
    pw.write(cloud, tmp_path / "b.pcd")
    back = pypcd4.PointCloud.from_path(tmp_path / "b.pcd")
    assert np.array_equal(back.numpy(["x", "y", "z"]), xyz)
    assert np.array_equal(back.pc_data["rgb"].view(np.uint32), words)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        (" ", "\t"),
        ("COUNT 1 1 1 1\n", ""),
        ("POINTS 2\n", ""),
        ("FIELDS", "COLUMNS"),
    ],
)
def test_old_and_edited_headers_give_the_same_cloud(tmp_path, old, new):
    cloud = read_text(tmp_path, TEXT.replace(old, new))
    np.testing.assert_array_equal(cloud.xyz, [[1.5, 2, 3], [np.nan] * 3])
    assert cloud.colour.tolist() == [[128, 128, 128], [255, 0, 0]]


def test_an_organised_cloud_keeps_its_shape_and_viewpoint(tmp_path, predicted):
    pw.write(predicted(read_text(tmp_path, TEXT), 7), tmp_path / "b.pcd")
    header = pypcd4.PointCloud.from_path(tmp_path / "b.pcd").metadata
    assert (header.width, header.height, header.viewpoint[:3]) == (1, 2, (1, 2, 3))


def test_padding_is_no_field(tmp_path):
    header = (
        "FIELDS x y z _ i _\nSIZE 4 4 4 1 4 1\nTYPE F F F U F U\nCOUNT 1 1 1 4 1 12\nPOINTS 1\n"
    )
    content = f"{header}DATA binary\n".encode() + np.arange(8, dtype="<f4").tobytes()
    (tmp_path / "a.pcd").write_bytes(content)
    assert {n: v.tolist() for n, v in pw.read(tmp_path / "a.pcd").fields.items()} == {"i": [4]}


@pytest.mark.parametrize("data", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize(
    ("old", "new"), [("POINTS 2", "POINTS 99999999999"), ("1 1 1 1", "1 1 1 9999999")]
)
def test_a_header_that_claims_too_much_is_refused(tmp_path, data, old, new):
    with pytest.raises(pw.FileError, match=r"claims more|limit"):
        read_text(tmp_path, TEXT.replace(old, new).replace("ascii", data))


def test_a_long_text_body_gives_what_a_short_one_does(tmp_path, monkeypatch):
    text = (
        TEXT.replace("rgb", "rgb h").replace("4 4 4 4", "4 4 4 4 1").replace("F F F F", "F F F F U")
    )
    text = (
        text.replace("1 1 1 1", "1 1 1 1 2").replace("752", "752  7 8 ").replace("760", "760 9 300")
    )
    short = read_text(tmp_path, text)
    monkeypatch.setattr(records, "_MANY_ROWS", 1)
    long = read_text(tmp_path, text)
    np.testing.assert_equal((long.xyz, long.fields), (short.xyz, short.fields))
    assert (long.fields["h"].tolist(), long.single_precision) == ([[7, 8], [9, 300]], True)
    with pytest.raises(pw.FileError, match="says 1 points, and it holds 2"):
        read_text(tmp_path, text.replace("POINTS 2", "POINTS 1"))


def test_comments_are_kept_and_the_title_is_not_repeated(tmp_path):
    pw.write(read_text(tmp_path, TEXT.replace("VERSION", "# Süd 2\nVERSION")), tmp_path / "b.pcd")
    title, comment, version, *_ = (tmp_path / "b.pcd").read_bytes().split(b"\n")
    assert (title[:11], comment.decode(), version[:7]) == (b"# .PCD v0.7", "# Süd 2", b"VERSION")


@pytest.mark.parametrize(
    ("origin", "extent", "crs", "size"),
    [
        ([0, 0, 0], [90, 90, 9], None, 4),
        ([8000, 8000, 0], [90, 90, 9], None, 4),
        ([5e5, 6e6, 0], [90, 90, 9], None, 8),
        ([40_000, 0, 0], [90, 90, 9], None, 8),
        ([40_000, 0, 0], [90, 90, 9], "EPSG:2227", 4),
        ([14, 50, 0], [0.01, 0.01, 0], "EPSG:4326", 8),
        ([14, 50, 0], [0.01, 0.01, 9], None, 8),
    ],
)
def test_float32_is_written_unless_it_moves_a_point_by_1_mm(
    tmp_path, caplog, origin, extent, crs, size
):
    xyz = np.random.default_rng(0).random((200, 3)) * extent + origin
    pw.write(pw.PointCloud(xyz, crs=crs), tmp_path / "a.pcd")
    assert b"SIZE %d %d %d\n" % (size, size, size) in (tmp_path / "a.pcd").read_bytes()
    assert np.array_equal(pw.read(tmp_path / "a.pcd").xyz, xyz.astype(f"f{size}"))
    assert ("PCL" in caplog.text) == (size == 8)
