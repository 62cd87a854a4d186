import numpy as np
import pytest

import pointwright as pw
from pointwright.io.text import reading
from pointwright.io.units import metres_per_unit

HEADER = "x,y,z,intensity,label\n"
ROWS = "665187.522,5648349.895,-1.5,0.25,4\n665188.404,5648350.776,2.75,0.5,12\n1.5,2.5,3.5,1.5,4\n"
XYZ = [[665187.522, 5648349.895, -1.5], [665188.404, 5648350.776, 2.75], [1.5, 2.5, 3.5]]

AS_SAVED = {
    "as it is": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces": lambda text: text.replace(",", " "),
    "padded": lambda text: "  " + text.replace(",", " \t  ").replace("\n", " \n   "),
    "spaces after commas": lambda text: text.replace(",", " , "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": lambda text: text.replace(",", " ").replace(".", ","),
    "quoted decimal commas": lambda text: "\n".join(
        '"' + line.replace(",", '","').replace(".", ",") + '"' for line in text.split()
    ),
    "thousands": lambda text: text.replace(",", ";").replace("5648349.", "5,648,349."),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,\n \n"),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "empty first column": lambda text: "," + text.replace("\n", "\n,"),
    "title": lambda text: "Scan 12 of 2024\norigin,1.0,2.0,3.0\n\n" + text,
    "count above": lambda text: "3\n" + text,
    "count below": lambda text: "//" + text.replace("label\n", "label\n3\n"),
    "comments": lambda text: "# frame 0\n# " + text + "# end\n",
    "units row": lambda text: text.replace("label\n", "label\nm,m,m,,\n"),
    "capitals": str.upper,
    "units in headings": lambda text: text.replace("x,y,z", "X (m),Y (m),Z (m)"),
    "surveyors' headings": lambda text: text.replace("x,y,z", "Easting,Northing,Elevation"),
    "whole numbers with a point": lambda text: text.replace("12\n", "12.000\n"),
    "minus sign": lambda text: text.replace("-", "\u2212"),
}


@pytest.fixture
def read_text(tmp_path):
    def read(text, name="a.csv", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return pw.read(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("block_bytes", [1 << 20, 20], ids=["one block", "a block a line"])
@pytest.mark.parametrize("change", AS_SAVED)
def test_text_as_people_save_it_gives_the_same_cloud(read_text, monkeypatch, change, block_bytes):
    monkeypatch.setattr(reading, "BLOCK_BYTES", block_bytes)
    cloud = read_text(AS_SAVED[change](HEADER + ROWS))
    assert cloud.xyz.tolist() == XYZ
    assert (cloud.intensity.tolist(), cloud.labels.tolist()) == ([0.25, 0.5, 1.5], [4, 12, 4])
    assert len(cloud.fields) == 2


def test_excels_unicode_text_is_read(read_text):
    assert read_text((HEADER + ROWS).replace(",", "\t"), encoding="utf-16").xyz.tolist() == XYZ


def test_columns_are_found_by_name_and_keep_their_values(read_text):
    cloud = read_text(
        'Point,N,E,Z,ns,Note\nA1,2,1,3,1700000000123456789,"kerb, top"\nA2,5,4,6,7,\n'
    )
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert {name: values.tolist() for name, values in cloud.fields.items()} == {
        "Point": ["A1", "A2"],
        "ns": [1700000000123456789, 7],
        "Note": ["kerb, top", ""],
    }


def test_missing_values_are_nan_and_their_rows_stay(read_text):
    cloud = read_text(HEADER + ROWS + "1,2,3,,4\nn/a,2,3,1,NaN\n")
    assert np.isnan([cloud.intensity[3], cloud.xyz[4, 0]]).all()
    assert cloud.labels.tolist() == [4, 12, 4, 4, -1]


def test_the_first_rows_may_lack_decimals_and_labels(read_text):
    cloud = read_text("x;y;z;label\n" + "0;0;0;\n" * 300 + "1,5;2;3;7\n")
    assert (cloud.xyz[-1, 0], cloud.labels[-2:].tolist()) == (1.5, [-1, 7])


def test_the_unit_in_a_heading_counts(read_text):
    assert metres_per_unit(read_text("X [mm],Y [mm],Z [mm]\n1,2,3\n")).tolist() == [0.001] * 3
    with pytest.raises(pw.DataError, match="degrees"):
        metres_per_unit(read_text("lat,lon,alt\n48.1,11.5,520\n"))


@pytest.mark.parametrize(
    ("name", "row", "fields"),
    [
        ("a.xyz", "0.5", ["intensity"]),
        ("a.xyz", "10 20 30", ["red", "green", "blue"]),
        ("a.xyz", "0.6 0 0.8", ["column_3", "column_4", "column_5"]),
        ("a.pts", "-900 10 20 30", ["intensity", "red", "green", "blue"]),
    ],
)
def test_columns_without_a_header_get_their_usual_meaning(read_text, caplog, name, row, fields):
    assert list(read_text(f"1.5 2.5 3.5 {row}\n", name).fields) == fields
    assert ("--columns" in caplog.text) == (name != "a.pts")


@pytest.mark.parametrize("header", ["", "no,a,b,c\n"])
def test_ambiguous_columns_are_refused_until_they_are_named(read_text, run, tmp_path, header):
    with pytest.raises(pw.DataError, match="--columns"):
        read_text(header + "1,2.5,1.5,3.5\n2,5.5,4.5,6.5\n3,8.5,7.5,9.5\n")
    command = ["convert", tmp_path / "a.csv", tmp_path / "a.npy", "--columns"]
    assert [run(*command, names).code for names in ("y,x", "y,x,z", "_,Y,X,Z")] == [2, 1, 0]
    assert np.load(tmp_path / "a.npy").ravel().tolist() == np.arange(1.5, 10).tolist()


def test_pts_may_hold_several_scans(read_text):
    assert read_text("2\n1 2 3\n4 5 6\n1\n7 8 9\n", "a.pts").xyz[:, 0].tolist() == [1, 4, 7]


@pytest.mark.parametrize("block_bytes", [1 << 20, 20])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER + ROWS + "\n1,2,3,4 m,5\n", "line 6: '4 m' in the column 'intensity'"),
        (HEADER + "1,oops,3,4,5\n" + ROWS, "line 2: 'oops'"),
        ("1,oops,3,4,5\n" + ROWS, "line 1: 'oops'"),
        (HEADER + ROWS + "#REF!,2,3,4,5\n", "line 5: '#REF!'"),
        (HEADER + ROWS + "1,2,3", "line 5: expected 5 cells, and found 3"),
        (HEADER + ROWS + "1,2,3,4,5,6\n", "line 5: expected 5 cells, and found 6"),
        (ROWS.replace(",", ";") + "1,234;2;3;4;5\n", "line 4: '1,234' .* decimal mark"),
        ("4\n" + ROWS, "has 4 points, and holds 3"),
        ("999999999999\n" + ROWS, "claims more"),
        ("a shopping list\n", "not a scan"),
        ("1 " * 5000, "limit is 4,096"),
        ("1" * 300_000, "limit of 131,072 bytes"),
    ],
    ids=range(12),
)
def test_a_fault_is_named_with_its_line(read_text, monkeypatch, text, words, block_bytes):
    monkeypatch.setattr(reading, "BLOCK_BYTES", block_bytes)
    with pytest.raises(pw.FileError, match=words):
        read_text(text)


def test_written_text_opens_in_numpy_and_holds_no_formula(tmp_path):
    pw.write(pw.PointCloud(XYZ, {"label": [4, 12, 4]}), tmp_path / "a.xyz")
    assert np.loadtxt(tmp_path / "a.xyz")[:, :3].tolist() == XYZ
    pw.write(pw.PointCloud([[1, 2, -3]], {"=a": ["@b,c"]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "x,y,z,'=a\n1.0,2.0,-3.0,\"'@b,c\"\n"


def test_pts_without_labels_is_plain_and_names_what_it_lacks(tmp_path, caplog):
    fields = {"ring": [1], "rgb": np.uint16([[0, 257, 65535]]), "intensity": [-9]}
    pw.write(pw.PointCloud([[1, 2, 3]], fields), tmp_path / "a.pts")
    assert (tmp_path / "a.pts").read_text() == "1\n1.0 2.0 3.0 -9 0 1 255\n"
    assert "ring" in caplog.text
