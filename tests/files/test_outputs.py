import pytest

import pointwright as pw
from pointwright.io.outputs import check_output_folder, check_outputs, is_scan_output


def test_an_input_is_refused_even_with_overwrite(tmp_path):
    (scan := tmp_path / "a.ply").touch()
    with pytest.raises(pw.UsageError, match="would overwrite the input"):
        check_outputs([scan], [None, pw.PointCloud([[0, 0, 0]]), str(scan)], overwrite=True)


def test_an_output_below_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(pw.FileError, match="cannot write"):
        check_outputs([tmp_path / "file/a.ply"], overwrite=True)


@pytest.mark.parametrize(("existing", "out"), [("a.png", "a.png"), ("a.label", "a.bin")])
def test_an_existing_result_needs_overwrite(tmp_path, existing, out):
    (tmp_path / existing).touch()
    with pytest.raises(pw.FileError, match=f"{existing} exists"):
        check_outputs([tmp_path / out], overwrite=False)
    check_outputs([tmp_path / out], overwrite=True)


def test_the_suffix_tells_a_scan_from_a_folder(tmp_path):
    (tmp_path / "old.ply").mkdir()
    names = ["a.LAZ", "sweeps", "run.2024", "old.ply"]
    assert [is_scan_output(tmp_path / name) for name in names] == [True, False, False, False]
    with pytest.raises(pw.UsageError, match="must end in"):
        is_scan_output(tmp_path / "a.lz")
    with pytest.raises(pw.UsageError, match="must end in"):
        is_scan_output(tmp_path / "run.2024", any_suffix=True)


def test_an_output_folder_is_no_file_and_lies_outside_its_sources(tmp_path):
    (tmp_path / "file").touch()
    check_output_folder(tmp_path / "out", [tmp_path / "in"])
    with pytest.raises(pw.UsageError, match="not the file"):
        check_output_folder(tmp_path / "file")
    with pytest.raises(pw.UsageError, match="outside"):
        check_output_folder(tmp_path / "in/out", [tmp_path / "in"])
