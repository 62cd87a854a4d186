import numpy as np
import plyfile
import pytest

import pointwright as pw

TEXT = """ply
format ascii 1.0
comment Made by hand
element vertex 2
property float x
property float y
property float z
property uchar class
end_header
1.5 2 3 4
4 5 6.25 12
"""


def read_text(tmp_path, text):
    (tmp_path / "a.ply").write_bytes(text.encode())
    return pw.read(tmp_path / "a.ply")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", " \n\n"),
        (" ", "\t"),
        ("ply", "\ufeffply"),
        ("by hand", "by Zoë"),
        ("12\n", "12"),
        ("12", "1.2e1"),
        ("float x", "float X"),
    ],
)
def test_text_as_editors_save_it_gives_the_same_cloud(tmp_path, old, new):
    cloud = read_text(tmp_path, TEXT.replace(old, new))
    assert cloud.xyz.tolist() == [[1.5, 2, 3], [4, 5, 6.25]]
    assert cloud.labels.tolist() == [4, 12]


def test_a_field_may_be_named_in_any_script(tmp_path):
    assert list(read_text(tmp_path, TEXT.replace("class", "höhe#2%")).fields) == ["höhe#2%"]


def test_text_keeps_values_that_its_declared_types_would_change(tmp_path):
    cloud = read_text(tmp_path, TEXT.replace("1.5", "5648298.096").replace("12", "300"))
    assert (cloud.xyz[0, 0], cloud.labels[1]) == (5648298.096, 300)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("vertex 2", "vertex 1"),
        ("vertex 2", "vertex 3"),
        ("vertex 2", "vertex 99999999999"),
        ("1.5", "1,5"),
        (" 12", ""),
    ],
)
def test_text_that_disagrees_with_its_header_is_refused(tmp_path, old, new):
    with pytest.raises(pw.FileError, match=r"a\.ply"):
        read_text(tmp_path, TEXT.replace(old, new))


@pytest.mark.parametrize("encoding", [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}])
@pytest.mark.parametrize("order", [1, -1], ids=["vertices first", "faces first"])
def test_a_mesh_gives_its_vertices_and_names_its_faces(tmp_path, caplog, encoding, order):
    vertices = np.array([(1, 2, 3, 300)] * 3, [(name, "f8") for name in "xyz"] + [("label", "u2")])
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", (3,))])
    elements = [plyfile.PlyElement.describe(*e) for e in [(vertices, "vertex"), (faces, "face")]]
    plyfile.PlyData(elements[::order], **encoding).write(tmp_path / "a.ply")
    cloud = pw.read(tmp_path / "a.ply")
    assert cloud.xyz.tolist() == [[1, 2, 3]] * 3
    assert cloud.fields["label"].dtype == np.uint16
    assert cloud.labels.tolist() == [300] * 3
    assert "faces" in caplog.text


def test_a_choice_between_label_fields_is_announced(tmp_path, caplog):
    pw.write(pw.PointCloud(np.eye(3), {"class": [2, 3, 4], "label": [5, 6, 7]}), tmp_path / "a.ply")
    assert pw.read(tmp_path / "a.ply", label_field="CLASS").labels.tolist() == [2, 3, 4]
    assert not caplog.text
    assert pw.read(tmp_path / "a.ply").labels.tolist() == [5, 6, 7]
    assert "`label_field=`" in caplog.text


def test_comments_and_obj_info_come_back_byte_for_byte(tmp_path, predicted):
    lines = (
        b"comment caf\xe9  au lait\ncomment crs unknown\nobj_info num_cols 2\nobj_info num_rows 1\n"
    )
    (tmp_path / "a.ply").write_bytes(TEXT.encode().replace(b"comment Made by hand\n", lines))
    cloud = pw.read(tmp_path / "a.ply")
    pw.write(predicted(cloud, 3), tmp_path / "b.ply")
    assert b"1.0\n" + lines + b"element" in (tmp_path / "b.ply").read_bytes()
    pw.write(cloud.take(slice(1)), tmp_path / "c.ply")
    assert b"num_cols" not in (tmp_path / "c.ply").read_bytes()


def test_a_changed_crs_replaces_the_one_in_the_comments(tmp_path):
    pw.write(pw.PointCloud(np.eye(3), crs="EPSG:2154"), tmp_path / "a.ply")
    cloud = pw.read(tmp_path / "a.ply")
    cloud.crs = "EPSG:32633"
    pw.write(cloud, tmp_path / "b.ply")
    assert plyfile.PlyData.read(tmp_path / "b.ply").comments == ['crs "EPSG:32633"']


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("corners", [3, 4])
def test_a_mesh_that_counts_too_few_vertices_is_refused(tmp_path, text, corners):
    xyz = np.random.default_rng(0).normal(size=(19, 3)).astype("f4")
    vertices = xyz.view([(name, "f4") for name in "xyz"]).ravel()
    faces = np.array([(range(corners),)] * 20, [("vertex_indices", "i4", (corners,))])
    elements = [plyfile.PlyElement.describe(*e) for e in [(vertices, "vertex"), (faces, "face")]]
    path = tmp_path / "a.ply"
    plyfile.PlyData(elements, text=text).write(path)
    assert len(pw.read(path)) == 19
    path.write_bytes(path.read_bytes().replace(b"vertex 19", b"vertex 3"))
    with pytest.raises(pw.FileError, match="says 3 points, and it holds " + "19" * (corners == 3)):
        pw.read(path)
