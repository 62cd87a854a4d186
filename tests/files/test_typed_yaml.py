import pytest

import pointwright as pw
from pointwright.io.typed_yaml import read_yaml_nodes


@pytest.mark.parametrize(
    "content", [b"legs: 2\t# or 4\n", b"legs:\t2\t\n", b"legs: 2 # au\xdfen\n"]
)
def test_tabs_and_comments_in_any_encoding_are_read(tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content)
    ((key, value),) = read_yaml_nodes(tmp_path / "a.yaml").value
    assert (key.value, value.value) == ("legs", "2")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"b: [2", "list must be closed"),
        (b"b:2", "space after the colon"),
        (b'b: "x', "quote is not closed"),
        (b"b: Stra\xdfe", "save the file as UTF-8"),
    ],
)
def test_a_fault_is_told_with_its_line_and_cause(tmp_path, line, cause):
    (tmp_path / "a.yaml").write_bytes(b"a: 1\n" + line + b"\nc: 3\n")
    with pytest.raises(pw.FileError, match=f"line 2.*{cause}"):
        read_yaml_nodes(tmp_path / "a.yaml")
