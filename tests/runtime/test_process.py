"""What pointwright does to the process that it runs in, and how that process ends."""

import multiprocessing
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
import torch

import pointwright as pw
from pointwright.geometry.neighbours import k_nearest
from pointwright.io.atomic import atomic_write, atomic_write_all
from pointwright.learn.model_file import check_output, locate_model, read_model, write_model
from pointwright.runtime import threads
from pointwright.runtime.guards import guard_pools
from tests.segment.conftest import make_yard

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and modes")
forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def read_folder(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}


@pytest.fixture
def pair(tmp_path):
    paths = [tmp_path / "table.csv", tmp_path / "report.html"]
    for path in paths:
        path.write_text("old", "utf-8")
    return paths


def write_new(paths):
    with atomic_write_all(paths) as temporaries:
        for temporary in temporaries:
            with atomic_write(temporary) as inner:
                inner.write_text("new", "utf-8")


@posix_only
def test_a_replaced_file_keeps_its_mode_and_is_never_more_open(pair, tmp_path):
    pair[0].chmod(0o640)
    (link := tmp_path / "link.csv").symlink_to(pair[0])
    for path in (link, pair[0]):
        with atomic_write_all([path]) as (outer,), atomic_write(outer) as inner:
            assert not (outer.stat().st_mode | inner.stat().st_mode) & 0o077
        assert stat.S_IMODE(path.lstat().st_mode) == 0o640


@pytest.mark.parametrize("failing", range(4))
def test_a_rename_that_fails_leaves_all_the_old_files(pair, tmp_path, monkeypatch, failing):
    rename, calls = Path.replace, []

    def refuse_one(source, target):
        calls.append(source)
        if len(calls) == failing + 1:
            raise PermissionError("it is open in another program")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", refuse_one)
    with pytest.raises(pw.FileError, match="open in another program"):
        write_new(pair)
    assert read_folder(tmp_path) == {"table.csv": "old", "report.html": "old"}


def test_ctrl_c_between_the_renames_of_a_set_waits_for_the_last(pair, tmp_path, monkeypatch):
    rename = Path.replace

    def interrupt(source, target):
        signal.raise_signal(signal.SIGINT)
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", interrupt)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_new(pair)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert read_folder(tmp_path) == {"table.csv": "new", "report.html": "new"}


STOPPED_COMMAND = """
import ctypes, signal, sys, time
from pathlib import Path
from pointwright.cli.stopping import run_until_stopped
from pointwright.io.atomic import atomic_write

def command():
    with atomic_write(Path("a.txt")):
        # A callback from compiled code drops the exception, as LLVM's do.
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(int(sys.argv[1])))()
        for _ in range(3000):
            time.sleep(0.01)
    return 0

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(run_until_stopped(command))
"""


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_command_with_one_line_and_no_partial_file(tmp_path, number):
    command = [sys.executable, "-c", STOPPED_COMMAND, str(number.value)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (128 + number, f"Stopped by {number.name}.\n")
    assert read_folder(tmp_path) == {}


def test_ctrl_c_inside_a_kernel_comes_out_as_itself():
    def interrupted_kernel():
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        guard_pools(interrupted_kernel)()


def test_only_tune_process_changes_the_environment():
    script = (
        "import os; before = dict(os.environ); import pointwright as pw\n"
        "assert os.environ == before\n"
        "pw.tune_process(); assert os.environ['NUMBA_NUM_THREADS'] == '3'"
    )
    clean = {name: value for name, value in os.environ.items() if "THREAD" not in name}
    subprocess.run([sys.executable, "-c", script], env=clean | {"OMP_NUM_THREADS": "3"}, check=True)


def test_a_hosts_distributed_job_is_joined_only_on_request(monkeypatch):
    for name, value in {"WORLD_SIZE": "4", "RANK": "2", "MASTER_PORT": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(threads, "_joins_torchrun", False)
    assert (threads.get_world_size(), threads.get_rank()) == (1, 0)
    pw.tune_process(join_torchrun=True)
    assert (threads.get_world_size(), threads.get_rank()) == (4, 2)


def test_loading_a_model_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    pw.load_model("aerial"), pw.load_model("objects")
    assert torch.equal(torch.get_rng_state(), before)


def run_forked(work):
    """What `work` returns in a forked process, or the message of its error."""

    def answer():
        try:
            sender.send(work())
        except pw.PointwrightError as error:
            sender.send(str(error))

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=answer)
    child.start()
    try:
        assert receiver.poll(60), "the forked process hangs or was killed"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@forks
def test_a_forked_worker_gets_openmp_pools_of_its_own():
    xyz = np.random.default_rng(0).random((5000, 3))

    def search():
        return k_nearest(xyz, xyz, 2)[1].tolist()

    nearest = search()
    assert run_forked(guard_pools(search)) == nearest


@forks
def test_a_model_in_a_forked_worker_works_or_names_the_remedy():
    model, yard = pw.load_model("aerial"), make_yard(0, side=20, density=8)
    labels = model.segment(yard).labels.tolist()
    answer = run_forked(lambda: model.segment(yard).labels.tolist())
    assert "spawn" in answer if numba.threading_layer() == "omp" else answer == labels


def test_threads_may_share_a_model():
    model, yards = pw.load_model("aerial"), [make_yard(n, side=20, density=8) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.segment, yards))
    for yard, result in zip(yards, results, strict=True):
        assert np.array_equal(result.labels, model.segment(yard).labels)


def test_a_model_with_nan_weights_is_refused(tmp_path):
    weights, metadata = read_model(locate_model("aerial"))
    weights["classifier.bias"][0] = np.nan
    write_model(tmp_path / "nan.safetensors", weights, metadata)
    with pytest.raises(pw.FileError, match=r"classifier\.bias hold NaN"):
        pw.load_model(tmp_path / "nan.safetensors")
    with pytest.raises(pw.DataError, match="gives NaN"):
        check_output(weights["classifier.bias"])


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("export aerial --out a.onnx --units ft", "--units describes the data"),
        ("export objects --out a.onnx --data . --label-field a", "--label-field is for labelled"),
        ("prune objects --out a.safetensors --data . --units ft", "--units is for labelled"),
        ("prune objects --out a.safetensors --data . --cache b", "--cache is for labelled"),
    ],
)
def test_an_option_without_effect_is_refused(run, tmp_path, monkeypatch, arguments, line):
    monkeypatch.chdir(tmp_path)
    done = run(*arguments.split())
    assert (done.code, line in done.stderr, read_folder(tmp_path)) == (2, True, {})
