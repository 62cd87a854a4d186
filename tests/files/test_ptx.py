import numpy as np
import pytest

import pointwright as pw

AXES = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n"
FIRST = f"2\n1\n{AXES}1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 2 3 0.25\n0 0 0 0.5\n"
# A quarter turn to the left, at (100, 50, 2).
SECOND = f"1\n2\n{AXES}0 1 0 0\n-1 0 0 0\n0 0 1 0\n100 50 2 1\n0 0 0 0.5 0 0 0\n1 2 3 0.75 9 8 7\n"


@pytest.mark.parametrize("line_end", ["\n", " \r\n"])
def test_stations_are_posed_and_empty_cells_are_no_points(tmp_path, line_end):
    (tmp_path / "a.ptx").write_bytes((FIRST + SECOND).replace("\n", line_end).encode())
    cloud = pw.read(tmp_path / "a.ptx")
    assert cloud.xyz.tolist() == [[1, 2, 3], [98, 51, 5]]
    assert np.array_equal(cloud.colour, [[0, 0, 0], [9, 8, 7]])
    assert (cloud.intensity.tolist(), cloud.fields["scan_index"].tolist()) == ([0.25, 0.75], [0, 1])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FIRST.removesuffix("0 0 0 0.5\n"), "has 2 cells, and holds 1"),
        (FIRST + "4 5 6 0.5\n", "line 13: expected the ten lines"),
        (FIRST + SECOND.replace("1 2 3", "1 oops 3"), "line 24: 'oops'"),
        (FIRST.replace("1 0 0 0", "1 0 0 5"), "line 7: the matrix"),
    ],
    ids=range(4),
)
def test_a_damaged_ptx_is_refused(tmp_path, text, words):
    (tmp_path / "a.ptx").write_text(text)
    with pytest.raises(pw.FileError, match=words):
        pw.read(tmp_path / "a.ptx")
