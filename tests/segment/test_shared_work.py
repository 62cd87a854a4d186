"""Real processes, which are slow to start: these tests are few and small."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pointwright as pw
from tests.segment.test_joined_tiles import assert_same_confidence, put_on_map, write_tiles

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")  # It comes with Dask.


def find_listening_hosts(process):
    """Return the addresses on which a process and those below it listen."""
    hosts = set()
    try:
        for member in [process, *process.children(recursive=True)]:
            hosts |= {c.laddr.ip for c in member.connections() if c.status == psutil.CONN_LISTEN}
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        pass
    return hosts


def assert_same_labels(one, other):
    np.testing.assert_array_equal(pw.read(one).labels, pw.read(other).labels)


def test_jobs_share_a_folder_and_report_its_bad_file(
    run, model_path, model, yard, tmp_path, monkeypatch
):
    monkeypatch.setattr("pointwright.segment.joining.fit_executor", lambda executor, *_: executor)
    pw.write(yard(10), tmp_path / "in/a.ply")
    (tmp_path / "in/b.ply").touch()
    tiles = write_tiles(put_on_map(yard(12)), tmp_path / "in", 2, suffix=".ply")
    done = run(
        "segment", tmp_path / "in", "--model", model_path, "--out", tmp_path / "out", "--jobs", 2
    )
    assert (done.code, done.stderr) == (1, f"Error: {tmp_path / 'in/b.ply'} is empty\n")
    assert np.array_equal(pw.read(tmp_path / "out/a.ply").labels, model.segment(yard(10)).labels)
    uncut = model.segment(put_on_map(yard(12)))
    assert_same_confidence(uncut, tmp_path / "out", tiles)


def test_a_cluster_shares_tiles_and_files_and_outlasts_a_kill(model, yard, tmp_path, monkeypatch):
    pw.write(yard(11, side=80.0, density=8), tmp_path / "in/a.ply")
    pw.write(yard(10), tmp_path / "in/b.ply")
    write_tiles(put_on_map(yard(12)), tmp_path / "in", 2, suffix=".ply")
    pw.segment_files(tmp_path / "in", model, tmp_path / "here", tile_voxels=10_000)
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path / "dask",
        ) as cluster,
        distributed.Client(cluster) as client,
        ThreadPoolExecutor(1) as watcher,
    ):
        (first,) = client.run(os.getpid).values()

        def kill_when_busy():
            for _ in range(3000):
                if any("run_item" in key for keys in client.processing().values() for key in keys):
                    return os.kill(first, signal.SIGKILL)
            return None

        watcher.submit(kill_when_busy)
        monkeypatch.chdir(tmp_path)
        options = {"scheduler": cluster.scheduler_address, "tile_voxels": 10_000}
        pw.segment_files("in/a.ply", model, "tiles.ply", **options)
        pw.segment_files("in", model, "files", **options)
        scored = pw.evaluate_segment("in", model, scheduler=cluster.scheduler_address)
        assert first not in client.run(os.getpid).values()
        assert find_listening_hosts(psutil.Process()) == {"127.0.0.1"}
    assert_same_labels("tiles.ply", "here/a.ply")
    assert_same_labels("files/a.ply", "here/a.ply")
    assert_same_labels("files/1.ply", "here/1.ply")
    assert np.array_equal(scored.files[Path("in/b.ply")].confusion, model.score(yard(10)).confusion)


def test_torchrun_trains_on_two_processes_over_loopback(yards, yard, tmp_path):
    command = [
        sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2,
        "--rdzv-backend", "c10d", "--rdzv-conf", "store_type=file", "--local-addr", "127.0.0.1",
        "-m", "pointwright", "train", "segment", yards, "--classes", yards / "classes.yaml",
        "--out", tmp_path / "m", "--epochs", 4, "--batch", 2,
    ]  # fmt: skip
    settings = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "OMP_NUM_THREADS": "1"}
    environment = os.environ | settings | {"TMPDIR": str(tmp_path)}
    hosts = set()
    with psutil.Popen(list(map(str, command)), env=environment, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            hosts |= find_listening_hosts(process)
            psutil.wait_procs(process.children(), timeout=0.2)
        assert (process.returncode, process.stdout.read().count(b"Wrote")) == (0, 1)
    assert hosts == {"127.0.0.1"}
    assert pw.load_model(tmp_path / "m").score(yard(10)).oa > 85
