"""TODO: describe.

TODO merged: How the other commands take a recording.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError, UsageError
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.atomic import refuse_existing
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath, check_output_path
from pointwright.io.paths import list_scan_files
from pointwright.sensor.paths import is_recording
from pointwright.sensor.pipeline import PrepareOptions, SweepPipeline, open_pipeline
from pointwright.sensor.readers.scans import find_sequence
from pointwright.sensor.recording import translate_read_errors

_SWEEP_NAME = re.compile(r"\d{6,}\.ply")


class PreparedCloud(NamedTuple):
    cloud: PointCloud
    file: Path
    sensor: np.ndarray
    """(3,) in the cloud's frame."""


def is_map_output(out: Path, recording: StrPath) -> bool:
    """Whether `out` is one scan rather than a folder. One that cannot be written is refused."""
    if not out.is_dir() and re.fullmatch(r"\.[a-z][a-z\d]{1,3}", out.suffix.lower()):
        check_writable(out)
        return True
    if out.is_file():
        raise UsageError(f"--out must be a folder or end in one of {', '.join(MODULE_OF_SUFFIX)}")
    check_output_path(out / "000000.ply")
    if out.resolve().is_relative_to(Path(recording).resolve()):
        raise UsageError(f"--out must lie outside {recording}, or results would mix with it")
    return False


def refuse_earlier_results(
    recording: StrPath, out: Path, overwrite: bool, others: Sequence[Path] = ()
) -> None:
    """Raise an error if the map `out`, a sweep in the folder `out` or one of `others` exists.

    With `overwrite`, only a result that is also the input is refused.
    """
    is_map = is_map_output(out, recording)
    results = list_scan_files(out)[:2] if is_map else _find_sweep_files(out)
    if existing := [file for file in (*results, *others) if os.path.lexists(file)]:
        is_run = os.path.isdir(recording) and not is_recording(recording)
        inputs = find_sequence(Path(recording)) if is_run else [Path(recording)]
        refuse_overwrite([out, *others] if is_map else existing, inputs)
        refuse_existing(existing, overwrite)


def _find_sweep_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.ply") if _SWEEP_NAME.fullmatch(file.name))


def assign_output_files(preparer: SweepPipeline, out: Path) -> Iterator[PreparedCloud]:
    """Yield each cloud that is to be written, and where."""
    if preparer.one_map:
        refuse_overwrite([out], preparer.recording.inputs)
        yield PreparedCloud(preparer.whole_map(), out, preparer.sensor)
        return
    earlier = set(_find_sweep_files(out))
    refuse_overwrite(earlier, preparer.recording.inputs)
    for number, cloud in preparer.clouds():
        earlier.discard(file := out / f"{number:06}.ply")
        yield PreparedCloud(cloud, file, preparer.sensor)
    if earlier:
        preparer.recording.note(f"{out} also holds {len(earlier)} sweeps of an earlier run.")


def iter_upright_clouds(
    recording: StrPath,
    out: StrPath,
    reading: Any = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    *,
    overwrite: bool = False,
    notices: list[str] | None = None,
) -> Iterator[PreparedCloud]:
    """Yield what `prepare` would write and where, but with z up, as models need.

    Earlier results are refused without `overwrite`. At the end, `notices` gains a sentence for
    each thing that was passed over or assumed, and a damaged recording raises `FileError`.
    """
    refuse_earlier_results(recording, Path(out), overwrite)
    options = PrepareOptions(**_either(reading, poses, frame))
    with open_pipeline(
        recording, options, is_map_output(Path(out), recording), upright=True
    ) as preparer:
        yield from assign_output_files(preparer, Path(out))
    if notices is not None:
        notices += preparer.recording.notices
    if preparer.recording.damage:
        raise FileError(f"{recording} is damaged, so {out} lacks a part of it; copy it again")


def read_map(
    recording: StrPath,
    reading: Any = None,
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
    options = PrepareOptions(**_either(reading or topic, poses, frame), voxel=voxel)
    with open_pipeline(recording, options, one_map=True, upright=True) as preparer:
        cloud = preparer.whole_map()
    if notices is not None:
        notices += preparer.recording.notices
    return cloud


def cache_sweeps(recording: StrPath, cache: Path, reading: Any = None) -> list[Path]:
    """The sweeps as files under `cache`, which are written once for each state of a recording."""
    path, topic = Path(recording).resolve(), getattr(reading, "topic", reading)
    with translate_read_errors(path):
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        state = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    folder = cache / f"{path.stem}-{hashlib.sha256(repr([state, topic]).encode()).hexdigest()[:16]}"
    if not folder.is_dir():
        partial = folder.with_name(f".partial-{folder.name}")
        shutil.rmtree(partial, ignore_errors=True)
        with open_pipeline(recording, PrepareOptions(topic=topic), upright=True) as preparer:
            for cloud, file, _ in assign_output_files(preparer, partial):
                write(cloud, file)
        partial.rename(folder)
    return sorted(folder.glob("*.ply"))


def _either(reading: Any, poses: Any, frame: Any) -> dict[str, Any]:
    if hasattr(reading, "topic"):
        return {"topic": reading.topic, "poses": reading.poses, "frame": reading.frame}
    return {"topic": reading, "poses": poses, "frame": frame}
