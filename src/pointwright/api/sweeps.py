"""How the other commands take a recording."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from pointwright.api.prepare import (
    Prepared,
    clouds_and_files,
    names_map,
    preparing,
    refuse_earlier_results,
)
from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.io import write
from pointwright.io.formats import StrPath
from pointwright.sensor.preparation import Options
from pointwright.sensor.sources.recording import reading


def clouds_to_write(
    recording: StrPath,
    out: StrPath,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    *,
    overwrite: bool = False,
    notices: list[str] | None = None,
) -> Iterator[Prepared]:
    """Yield what `prepare` would write and where, but with z up, as models need.

    Earlier results are refused without `overwrite`. At the end, `notices` gains a sentence for
    each thing that was passed over or assumed, and a damaged recording raises `FileError`.
    """
    refuse_earlier_results(recording, Path(out), overwrite)
    options = Options(topic=topic, poses=poses, frame=frame)
    with preparing(recording, options, names_map(Path(out), recording), upright=True) as preparer:
        yield from clouds_and_files(preparer, Path(out))
    if notices is not None:
        notices += preparer.recording.notices
    if preparer.recording.damage:
        raise FileError(f"{recording} is damaged, so {out} lacks a part of it; copy it again")


def read_map(
    recording: StrPath,
    *,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    voxel: float | None = 0.02,
    notices: list[str] | None = None,
) -> PointCloud:
    """Return all the sweeps as one cloud in the world's frame, with z up and a point a voxel.

    `notices` gains a sentence for each thing that was passed over or assumed.
    """
    options = Options(topic=topic, poses=poses, frame=frame, voxel=voxel)
    with preparing(recording, options, one_map=True, upright=True) as preparer:
        cloud = preparer.whole_map()
    if notices is not None:
        notices += preparer.recording.notices
    return cloud


def sweep_files(recording: StrPath, cache: Path, topic: str | None = None) -> list[Path]:
    """The sweeps as files under `cache`, which are written once for each state of a recording."""
    path = Path(recording).resolve()
    with reading(path):
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        state = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    folder = cache / f"{path.stem}-{hashlib.sha256(repr([state, topic]).encode()).hexdigest()[:16]}"
    if not folder.is_dir():
        partial = folder.with_name(f".partial-{folder.name}")
        shutil.rmtree(partial, ignore_errors=True)
        with preparing(recording, Options(topic=topic), upright=True) as preparer:
            for cloud, file, _ in clouds_and_files(preparer, partial):
                write(cloud, file)
        partial.rename(folder)
    return sorted(folder.glob("*.ply"))
