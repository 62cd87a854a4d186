import numpy as np
import pytest

import pointwright as pw
from pointwright.io import reading as limits
from pointwright.io.text import parsing, reading, writing
from pointwright.io.units import Coordinates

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


@pytest.fixture(autouse=True, params=["with polars", "as after a fork"])
def engine(request, monkeypatch):
    for module in (parsing, reading, writing):
        monkeypatch.setattr(module, "is_forked", lambda: request.param != "with polars")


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
    assert (
        Coordinates().metres_per_unit(read_text("X [mm],Y [mm],Z [mm]\n1,2,3\n")).tolist()
        == [0.001] * 3
    )
    with pytest.raises(pw.DataError, match="degrees"):
        Coordinates().metres_per_unit(read_text("lat,lon,alt\n48.1,11.5,520\n"))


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
    assert ("`columns=`" in caplog.text) == (name != "a.pts")


@pytest.mark.parametrize("header", ["", "no,a,b,c\n"])
def test_ambiguous_columns_are_refused_until_they_are_named(read_text, run, tmp_path, header):
    with pytest.raises(pw.DataError, match="`columns=`"):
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


CELLS = {
    "leading zeros": [b"12", b"007", b"0"],
    "exponents": [b"12", b"1E5", b"2e3"],
    "long serials": [b"12", b"12345678901234567891", b"12345678901234567893"],
    "serials with a gap": [b"1700000000123456789", b"", b"1700000000123456781"],
    "serials after a gap": [b"", b"1700000000123456789", b"5"],
    "counts with a gap": [b"4", b"", b"12"],
    "a late word": [b"12", b"CP1", b"13"],
    "a late remark": [b"", b"kerb", b"n/a"],
    "Windows": [b"B\xf6schung", b"Stra\xdfe\xa0", b"\x85"],
    "Chinese": ["测点".encode("gbk"), "路".encode(), b"a"],
    "signs": [b"a", b"=1+2", b"-", b" b ", b'"6"" pipe, bent"', b'"two\nlines"'],
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", CELLS)
def test_each_cell_comes_back_as_it_was(tmp_path, monkeypatch, kind, streamed):
    if streamed:
        monkeypatch.setattr(reading, "BLOCK_BYTES", 1000)
        monkeypatch.setattr(limits, "WHOLE_POINTS", 100)
    first, *others = CELLS[kind]
    lines = [b"1.5,2.5,3.5," + cell + b",7\n" for cell in [first] * 300 + others]
    content = b"x,y,z,Gr\xf6\xdfe,label\n" + b"".join(lines)
    (tmp_path / "a.csv").write_bytes(content)
    pw.convert(tmp_path / "a.csv", tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_bytes() == content


def test_words_between_blanks_come_back(read_text, tmp_path):
    pw.write(read_text('x,y,z,note\n1,2,3,"kerb, top"\n4,5,6,\n7,8,9,007\n'), tmp_path / "b.txt")
    assert pw.read(tmp_path / "b.txt").fields["note"].tolist() == ["kerb, top", "", "007"]


@pytest.mark.parametrize("suffix", [".las", ".npz", ".ply"])
def test_a_heading_that_is_not_utf8_does_not_stop_other_formats(read_text, tmp_path, suffix):
    pw.write(read_text("x,y,z,Größe\n1,2,3,4\n", encoding="cp1252"), tmp_path / f"b{suffix}")
    assert pw.read(tmp_path / f"b{suffix}").fields["Gr__e"].tolist() == [4]


def test_a_column_that_starts_empty_stays_numeric(read_text):
    depth = read_text("x,y,z,depth\n" + "1,2,3,\n" * 250 + "1,2,3,0.5\n").fields["depth"]
    assert np.array_equal(depth[-2:], [np.nan, 0.5], equal_nan=True)


def test_labels_with_leading_zeros_are_numbers(read_text):
    assert read_text("x,y,z,label\n1,2,3,02\n").labels.tolist() == [2]
    assert read_text("x,y,z,kind\n1,2,3,02\n", label_field="kind").labels.tolist() == [2]


@pytest.mark.parametrize("suffix", [".csv", ".xyz", ".pts"])
@pytest.mark.parametrize(
    ("header", "metres"),
    [
        ("Easting (US ft),Northing (US ft),Elevation (US ft)", [1200 / 3937] * 3),
        ("x,y,z\nmm,mm,mm", [0.001] * 3),
        ("x,y,z\n[m],[m],[ft]", [1, 1, 0.3048]),
        ("X_ft,Y_ft,Z_m", [0.3048, 0.3048, 1]),
        ("x in cm,y in cm,z in cm", [0.01] * 3),
        ("E (UTM 33),N (UTM 33),Height (m AHD)", [1] * 3),
    ],
)
def test_each_axis_has_its_own_unit_also_when_written(read_text, tmp_path, header, metres, suffix):
    cloud = read_text(f"{header}\n1.5,2.5,3.5\n")
    pw.write(cloud, tmp_path / f"b{suffix}")
    for each in (cloud, pw.read(tmp_path / f"b{suffix}")):
        assert Coordinates().metres_per_unit(each) == pytest.approx(metres, rel=1e-9)


def test_headings_with_units_are_kept_until_the_crs_changes(read_text, tmp_path):
    cloud = read_text("E (ft),N (ft),Z (ft)\n1,2,3\n")
    pw.write(cloud, tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text().startswith("E (ft),N (ft),Z (ft)\n")
    cloud.crs = None
    pw.write(cloud, tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text().startswith("x,y,z\n")


def test_point_numbers_in_any_order_are_not_taken_for_x(read_text):
    with pytest.raises(pw.DataError, match="`columns=`"):
        read_text("1001,7550.1,500.2,21.5\n1005,7551.1,501.2,21.6\n1003,7552.1,503.2,21.7\n")
    grid = "".join(f"{x} {y}.5 1.5 9\n" for x in range(3) for y in range(4))
    assert len(read_text(grid)) == 12


@pytest.mark.parametrize(("numbers", "height"), [((1, 2, 3), "21"), ((1005, 1001, 2001), "21.5")])
def test_point_numbers_beside_whole_map_coordinates_are_not_taken_for_x(read_text, numbers, height):
    with pytest.raises(pw.DataError, match="`columns=`"):
        read_text("".join(f"{n},{6277550 + n},{770500 - n},{height}\n" for n in numbers))


@pytest.mark.parametrize(
    "row", ["{x} 250000 120000 0.5", "77000{i} 6277550 21 9", "{i} {i} {i} 2.5"]
)
def test_whole_coordinates_without_point_numbers_are_read(read_text, row):
    lines = [row.format(i=i, x=x) for i, x in enumerate([5200, 1700, 9100], 1)]
    assert read_text("\n".join(lines)).xyz.tolist() == [
        [float(cell) for cell in line.split()[:3]] for line in lines
    ]


@pytest.mark.parametrize("name", ["a.dat", "a", "a.ply", "a.las", "a.npy", "a.ptx"])
def test_columns_make_a_file_of_any_suffix_text(read_text, name):
    assert read_text("2 1 3\n5 4 6\n", name, columns="y,x,z").xyz[:, 0].tolist() == [1, 4]


@pytest.mark.parametrize("suffix", [".ply", ".las", ".pcd", ".npz", ".npy"])
def test_a_file_that_names_its_fields_says_that_columns_are_not_used(tmp_path, caplog, suffix):
    pw.write(pw.PointCloud([[1, 2, 3]], {"ring": [4]}), tmp_path / f"a{suffix}")
    assert pw.read(tmp_path / f"a{suffix}", columns="y,x,z").xyz.tolist() == [[1, 2, 3]]
    assert "`columns=` is not used" in caplog.text


def test_points_whose_names_start_like_a_comment_are_reported(read_text, caplog):
    assert len(read_text("name,x,y,z\n#B,1,2,3\nA,4,5,6\n#C,7,8,9\n")) == 1
    assert ("'#B'" in caplog.text, "'#C'" in caplog.text) == (True, True)
