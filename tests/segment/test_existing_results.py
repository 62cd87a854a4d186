"""`segment` replaces only what its own unfinished run wrote, unless it is told to."""

import pytest

import pointwright as pw
from pointwright.segment import files


@pytest.fixture(scope="module")
def aerial():
    return pw.load_model("aerial")


@pytest.fixture
def folders(yard, tmp_path):
    for name in "abc":
        pw.write(yard(ord(name), side=8.0, density=2), tmp_path / f"in/{name}.ply")
    return tmp_path / "in", tmp_path / "out"


@pytest.fixture
def written(monkeypatch):
    """The names written so far. The run is stopped just after it first writes b.ply."""
    names = []

    def write(scan, path):
        pw.write(scan, path)
        names.append(path.stem)
        if names == ["a", "b"]:
            raise KeyboardInterrupt

    monkeypatch.setattr(files, "write", write)
    return names


@pytest.mark.parametrize(
    ("scan", "taken"), [("c.ply", "c.ply"), ("d.bin", "d.bin"), ("d.bin", "d.label")]
)
def test_an_existing_file_is_refused_before_any_work(aerial, folders, scan, taken):
    scans, out = folders
    pw.write(pw.read(scans / "a.ply"), scans / scan)
    out.mkdir()
    (out / taken).write_text("mine")
    with pytest.raises(pw.FileError, match="`overwrite=True`"):
        pw.segment_files(scans, "no such model", out)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
    pw.segment_files(scans, aerial, out, overwrite=True)
    assert pw.read(out / scan).is_labelled


def test_a_run_killed_before_noting_a_result_goes_on(aerial, folders, written):
    with pytest.raises(KeyboardInterrupt):
        pw.segment_files(folders[0], aerial, folders[1])
    assert len(pw.segment_files(folders[0], aerial, folders[1]).files) == 3
    assert written == ["a", "b", "c"]
    with pytest.raises(pw.FileError, match="`overwrite=True`"):
        pw.segment_files(folders[0], aerial, folders[1])


@pytest.mark.parametrize("name", ["a.ply", "b.ply", "c.ply"])
def test_going_on_never_replaces_a_file_that_the_run_did_not_write(aerial, folders, written, name):
    scans, out = folders
    with pytest.raises(KeyboardInterrupt):
        pw.segment_files(scans, aerial, out)
    (out / name).write_bytes(mine := (scans / "a.ply").read_bytes())
    with pytest.raises(pw.FileError, match=name):
        pw.segment_files(scans, aerial, out)
    assert (out / name).read_bytes() == mine


def test_a_rerun_does_only_the_scans_that_failed(aerial, folders, tmp_path):
    scans, out = folders
    (scans / "d.ply").touch()
    assert list(pw.segment_files(scans, aerial, out).failed) == [scans / "d.ply"]
    before = (out / "a.ply").stat().st_mtime_ns
    with pytest.raises(pw.FileError, match="`overwrite=True`"):
        pw.segment_files(scans, aerial, out, units="ft")
    (scans / "d.ply").write_bytes((scans / "a.ply").read_bytes())
    assert len(pw.segment_files(scans, aerial, out).files) == 4
    assert (out / "a.ply").stat().st_mtime_ns == before
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("option", ["--topic", "--poses", "--frame"])
def test_options_for_recordings_are_refused_on_scans(run, folders, option):
    done = run("segment", folders[0], "--model", "aerial", "--out", folders[1], option, "map")
    assert (done.code, done.stderr.count("\n")) == (2, 1)
    assert option in done.stderr
