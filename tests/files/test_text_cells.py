"""From CSV to CSV, a file differs from its source only where the cloud does."""

import laspy
import numpy as np
import plyfile
import pytest

import pointwright as pw
from pointwright.errors import DataError
from pointwright.io import reading
from pointwright.io.text import parsing, writing
from pointwright.io.text import reading as text_reading
from pointwright.io.units import Coordinates

TABLES = {
    "digits": "x,y,z,time,t\n1.50,2,3e0,1700000000.123456789,+4\n4.000,5,-0.0,1700000000.5,1.10\n",
    "order": "Id,Northing,Easting,Elev,label\nA1,1.10,2.20,3.30,01\nA2,4.0,5.0,6.0,12\n",
    "semicolons": "Nr;x;y;z;Notiz;w\n007;1,50;2;3;a, b. c;\n8;4,25;5,0;6;B\udcf6schung;1,20\n",
    "colour": "R,G,B,X,Y,Z\n1.0,2,3,4,5,6\n",
    "gaps": "x,y,z,w\n1.0,2,3,n/a\n4,5,6,\n7,8,9,0.50\n1,1,1,NaN\n",
    "numbered": "#,x,y,z\n#12,1.5,2,3\n#13,4,5,6\n14,7,8,9\n#A5,7,8,9.0\n",
    "all numbered": "peg;x;y;z\n#1;1,5;2;3\n#2;4;5;6\n",
}


def write_text(path, text):
    path.write_bytes(text.encode(errors="surrogateescape"))
    return path


@pytest.fixture(params=["whole", "streamed", "forked"])
def each_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(reading, "WHOLE_POINTS", 1)
        monkeypatch.setattr(text_reading, "BLOCK_BYTES", 8)
    for module in (parsing, text_reading, writing) if request.param == "forked" else ():
        monkeypatch.setattr(module, "is_forked", lambda: True)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("kind", TABLES)
def test_csv_to_csv_gives_the_same_bytes(tmp_path, kind):
    source = write_text(tmp_path / "in.csv", TABLES[kind])
    pw.convert(source, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == source.read_bytes()


@pytest.mark.usefixtures("each_way")
def test_edits_are_written_and_other_cells_stay(tmp_path):
    cloud = pw.read(write_text(tmp_path / "in.csv", "t;x;y;z\n1,10;1,50;2;3\n2,20;4,00;5;6\n"))
    cloud.xyz[:, 0] += 0.25
    cloud.fields["new"] = np.array([0.5, 1.5])
    pw.write(cloud, tmp_path / "in.csv")
    assert (
        tmp_path / "in.csv"
    ).read_text() == "t;x;y;z;new\n1,10;1,75;2;3;0,5\n2,20;4,25;5;6;1,5\n"


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("chosen", [[1], [1, 0], [0, 1, 0], []])
@pytest.mark.parametrize("is_gone", [False, True])
def test_chosen_rows_keep_their_values_with_or_without_the_source(tmp_path, chosen, is_gone):
    source = write_text(tmp_path / "in.csv", TABLES["digits"])
    cloud = pw.read(source).take(np.array(chosen, int))
    if is_gone:
        source.unlink()
    pw.write(cloud, tmp_path / "out.csv")
    back = pw.read(tmp_path / "out.csv")
    assert back.xyz.tolist() == cloud.xyz.tolist()
    assert back.fields["time"].tolist() == cloud.fields["time"].tolist()


@pytest.mark.usefixtures("each_way")
def test_text_between_blanks_keeps_digits_with_decimal_points(tmp_path):
    text = "t;x;y;z\n1700000000,123456789;1,50;2;3\nt;x;y;z\n;4;5;6\n"
    pw.convert(write_text(tmp_path / "in.csv", text), tmp_path / "out.xyz")
    assert (tmp_path / "out.xyz").read_text() == (
        "# x y z t\n1.50 2 3 1700000000.123456789\n4 5 6 NaN\n"
    )


def test_numbered_rows_are_points_only_where_the_first_column_is_a_name(tmp_path):
    path = write_text(tmp_path / "a.txt", "#1 1.5 2 3\n#2 4 5 6\n")
    assert pw.read(path, columns="id,x,y,z").fields["id"].tolist() == ["#1", "#2"]
    with pytest.raises(DataError, match="`columns="):
        pw.read(path)
    assert len(pw.read(write_text(path, "x y z i\n1.5 2 3 4\n#1 4 5 6\n"))) == 1


@pytest.mark.usefixtures("each_way")
def test_codes_of_digits_go_into_las_and_ply_as_numbers(tmp_path):
    text = "x,y,z,code,gap,word\n1,2,3,007,01,01\n4,5,6,010,,02\n5,5,6,010,2,a\n7,8,9,0300,03,03\n"
    source = write_text(tmp_path / "in.csv", text)
    for name in ("out.las", "out.ply"):
        pw.convert(source, tmp_path / name)
    points = laspy.read(tmp_path / "out.las").points.array
    for table in (points, plyfile.PlyData.read(tmp_path / "out.ply")["vertex"].data):
        assert table["code"].tolist() == [7, 10, 10, 300]
        np.testing.assert_array_equal(table["gap"], [1, np.nan, 2, 3])
        assert "word" not in table.dtype.names


def test_padded_labels_and_intensities_are_numbers_also_after_empty_cells(tmp_path):
    text = "x,y,z,label,intensity\n" + "1,2,3,,\n" * 300 + "1,2,3,02,007\n"
    cloud = pw.read(write_text(tmp_path / "in.csv", text))
    assert (cloud.labels[-1], cloud.intensity[-1]) == (2, 7)


@pytest.mark.parametrize(("header", "assumed"), [("x (m),y (m),z (m)", False), ("x,y,z", True)])
def test_metres_in_headings_are_stated_units(tmp_path, header, assumed):
    cloud = pw.read(write_text(tmp_path / "in.csv", f"{header}\n1,2,3\n"))
    assert Coordinates().assumes_metres(cloud) == assumed


def test_a_labelled_bin_keeps_the_floats_that_it_came_with(tmp_path, predicted):
    floats = np.random.default_rng(0).random((20, 5), np.float32)
    floats.tofile(tmp_path / "in.bin")
    cloud = pw.read(tmp_path / "in.bin", columns="time,x,y,z,intensity")
    pw.write(predicted(cloud, 3), tmp_path / "out.bin")
    assert (tmp_path / "out.bin").read_bytes() == floats.tobytes()


@pytest.mark.parametrize("names", [("A", "B"), ("1", "2")])
def test_a_spreadsheets_totals_are_not_taken_for_a_point(tmp_path, names):
    rows = [f"{name},1.5,2.5,3.5\n" for name in names]
    (tmp_path / "a.csv").write_text("".join(["id,x,y,z\n", *rows, "Total,3,5,7\n"]), "utf-8")
    with pytest.raises(pw.FileError, match="'Total', which looks like totals"):
        pw.read(tmp_path / "a.csv")
