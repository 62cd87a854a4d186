import numpy as np
import pytest

import pointwright as pw
from pointwright.segment.classes import read_classes


def parsed(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "classes.yaml"
    path.write_bytes(text.encode(encoding))
    return read_classes(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "no: [10]\nvégétation: [5, 3]",
        "# Mine\r\n\r\nno: 010\r\nvégétation: 5, 3  # trees\r\n",
        "no:\n  - '10'\nvégétation:\n  - 5\n  - 3\n",
        '{"no": 10, "végétation": [5, 3]}',
    ],
)
def test_classes_as_people_type_them(tmp_path, text, encoding):
    classes = parsed(tmp_path, text, encoding)
    assert classes.names == ("no", "végétation")
    assert classes.written_ids == [10, 5]
    assert classes.indices(np.array([3, 10, 5, 4, -1, 99])).tolist() == [1, 0, 1, -1, -1, -1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "a line for each class"),
        ("- ground", "a line for each class"),
        ("ground: [2", "not valid YAML"),
        ("a: [1]\nground: [two]", "line 2"),
        ("ground: []", "line 1"),
        ("a: [1]\na: [2]", "'a' is listed twice"),
        ("a: [1]\nb: [2, 1]", "id 1 is in both 'a' and 'b'"),
    ],
)
def test_a_wrong_classes_file_is_explained(tmp_path, text, reason):
    with pytest.raises(pw.FileError, match=reason):
        parsed(tmp_path, text)
