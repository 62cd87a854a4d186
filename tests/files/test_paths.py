import errno

import pytest

import pointwright as pw
from pointwright.batch.outputs import plan_output_paths
from pointwright.io import check_writable, find_scans, refuse_overwrite
from pointwright.io.atomic import atomic_write
from pointwright.io.paths import stamp_input


def test_a_folder_gives_its_scans_sorted_without_hidden_ones(tmp_path):
    for name in ["b.LAZ", "a/c.ply", "a/._c.ply", ".cache/d.npy", "notes.txt", "a/c.label"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/up").symlink_to(tmp_path)
    assert find_scans(tmp_path) == [tmp_path / "a/c.ply", tmp_path / "b.LAZ"]
    assert find_scans(tmp_path / "b.LAZ") == [tmp_path / "b.LAZ"]


def test_a_folder_without_scans_or_a_missing_one_is_refused(tmp_path):
    with pytest.raises(pw.FileError, match="holds no scans"):
        find_scans(tmp_path)
    with pytest.raises(pw.FileError, match="No such file"):
        find_scans(tmp_path / "missing")


@pytest.mark.parametrize("name", ["a.ply", "soft.ply", "hard.ply", "new/../a.ply"])
def test_an_input_is_protected_under_any_name(tmp_path, name):
    (tmp_path / "a.ply").touch()
    (tmp_path / "soft.ply").symlink_to(tmp_path / "a.ply")
    (tmp_path / "hard.ply").hardlink_to(tmp_path / "a.ply")
    with pytest.raises(pw.UsageError, match="overwrite the input"):
        refuse_overwrite([tmp_path / "b.ply", tmp_path / name], [tmp_path / "a.ply"])


def test_two_results_cannot_share_a_file(tmp_path):
    with pytest.raises(pw.UsageError, match="two results"):
        refuse_overwrite([tmp_path / "a.ply"] * 2, [])


def test_an_output_is_checked_before_work_starts(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(pw.UsageError, match=r"\.laz"):
        check_writable(tmp_path / "a.doc")
    with pytest.raises(pw.FileError, match="not a folder"):
        check_writable(tmp_path / "file/new/a.ply")


def test_a_written_file_has_the_usual_permissions_and_its_folders(tmp_path):
    (tmp_path / "usual").touch()
    with atomic_write(tmp_path / "new/a.txt") as temporary:
        temporary.write_text("whole")
    assert [path.read_text() for path in (tmp_path / "new").iterdir()] == ["whole"]
    assert (tmp_path / "new/a.txt").stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space"), pw.FileError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, fault, raised):
    def write_half():
        with atomic_write(tmp_path / "a.txt") as temporary:
            temporary.write_text("half")
            raise fault

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(raised):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


POINTS = "".join(f"{n}.5 {n % 7}.25 1.5\n" for n in range(300))
COMPANIONS = {
    "README.txt": "Scanned in 2024\nby 3 people\n",
    "poses.txt": "1 0 0 0.5 0 1 0 0.5 0 0 1 0.5\n" * 300,
    "calib.txt": "P0: 1 0 0 0.5 0 1 0\nTr: 1 0 0 0.5 0 1 0\n",
    "times.txt": "0.1\n0.2\n",
    "truth.csv": "support,x,y,z\n1,2.5,3.5,4.5\n",
    "flight.csv": "t,x,y,z,roll,pitch\n" + "1,2.5,3.5,4.5,0,0\n" * 300,
    "ground.asc": "ncols 3\nnrows 300\ncellsize 1\n" + POINTS,
    "run.txt": "".join(f"{n}.5 1 2 3 0 0 0.6 0.8\n" for n in range(9)),
    "classes.yaml": "ground: [2]",
}


@pytest.mark.parametrize("scans", [["a.laz"], ["a.txt", "b.csv"], ["a.laz", "b.txt", "c.xyz"]])
def test_each_file_that_is_no_scan_is_left_out_by_name(tmp_path, caplog, scans):
    for name, text in (COMPANIONS | dict.fromkeys(scans, POINTS)).items():
        (tmp_path / name).write_text(text)
    left_out = {}
    assert [scan.name for scan in find_scans(tmp_path, left_out=left_out)] == scans
    assert {file.name for file in left_out} == set(COMPANIONS)
    assert all(name in caplog.text for name in COMPANIONS if name != "classes.yaml")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("times_square.csv", "x,y,z\n1,2,3\n"),
        ("truth.txt", POINTS),
        ("van.csv", "x,y,z,heading\n1,2,3,90\n"),
        ("wide.txt", "1.5 2.5 3.5 9 9 9 0 0 1\n"),
        ("ambiguous.txt", "no,a,b,c\n1,2,3,4\n"),
        ("empty.csv", ""),
        ("damaged.csv", "\0" * 99),
    ],
)
def test_a_table_of_points_reaches_the_reader_whatever_its_name_or_state(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / "a.laz").touch()
    assert tmp_path / name in find_scans(tmp_path)


def test_a_scans_own_labels_are_not_called_left_out(tmp_path):
    for name in ["velodyne/0.bin", "labels/0.label", "labels/1.label"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    left_out = {}
    find_scans(tmp_path, left_out=left_out)
    assert list(left_out) == [tmp_path / "labels/1.label"]


def test_results_get_distinct_names_of_formats_that_are_written(tmp_path):
    results = {
        "a.copc.laz": "a.laz",
        "b.copc.laz": "b_copc.laz",
        "b.laz": "b.laz",
        "c.ptx": "c.ply",
        "d.dat": "d.csv",
    }
    (tmp_path / "in").mkdir()
    for name in results:
        (tmp_path / "in" / name).write_text(POINTS)
    files, _ = plan_output_paths(tmp_path / "in", tmp_path / "out", "x,y,z")
    assert {scan.name: result.name for scan, result in files.items()} == results
    with pytest.raises(pw.UsageError, match=r"call it a\.laz"):
        check_writable(tmp_path / "a.copc.laz")


@pytest.mark.parametrize(
    ("given", "changed"), [("a.ply", "a.ply"), ("a.bin", "a.label"), ("bag", "bag/0.mcap")]
)
def test_a_stamp_changes_with_each_file_that_is_read_and_with_no_other(tmp_path, given, changed):
    (tmp_path / "bag").mkdir()
    for name in ("a.ply", "a.bin", "a.label", "bag/0.mcap"):
        (tmp_path / name).write_text("old")
    before = stamp_input(tmp_path / given)
    (tmp_path / "b.ply").write_text("other")
    assert stamp_input(tmp_path / given) == before
    (tmp_path / changed).write_text("longer")
    assert stamp_input(tmp_path / given) != before
