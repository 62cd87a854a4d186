"""A recording as the commands need it: clouds with their output files, a map, or cached scans.

Of `ReadOptions`, these functions use the topic, the poses and the frame.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.io import refuse_overwrite, write
from pointwright.io.atomic import refuse_existing
from pointwright.io.formats import StrPath, check_output_path
from pointwright.io.options import ReadOptions
from pointwright.io.outputs import check_output_folder, is_scan_output
from pointwright.io.paths import list_scan_files, stamp_input
from pointwright.sensor.paths import is_recording
from pointwright.sensor.pipeline import PrepareOptions, SweepPipeline, open_pipeline
from pointwright.sensor.readers.scans import find_sequence
from pointwright.sensor.recording import translate_read_errors

_SWEEP_NAME = re.compile(r"\d{6,}\.ply")


class PreparedCloud(NamedTuple):
    """A sweep or a map, and the file to which it belongs."""

    cloud: PointCloud
    file: Path
    sensor: np.ndarray
    """The (3,) position of the sensor, in the cloud's frame."""


def iter_upright_clouds(
    recording: StrPath,
    out: StrPath,
    reading: ReadOptions,
    *,
    overwrite: bool = False,
    notices: list[str] | None = None,
) -> Iterator[PreparedCloud]:
    """Yield the clouds that `prepare` would write to `out`, but with z up, as models need.

    At the end, `notices` gains a sentence for each thing that was left out or assumed.

    Raises:
        FileError: at the start, if there are earlier results and `overwrite` is not set; at the
            end, if the recording is damaged.
    """
    out = Path(out)
    refuse_earlier_results(recording, out, overwrite)
    one_map = is_map_output(out, recording)
    with open_pipeline(
        recording, reading, PrepareOptions(), one_map=one_map, upright=True
    ) as pipeline:
        yield from assign_output_files(pipeline, out)
    if notices is not None:
        notices += pipeline.recording.notices
    if pipeline.recording.damage:
        raise FileError(f"{recording} is damaged, so {out} lacks a part of it; copy it again")


def read_map(
    recording: StrPath,
    reading: ReadOptions,
    *,
    voxel: float | None = 0.02,
    notices: list[str] | None = None,
) -> PointCloud:
    """Return the sweeps of a face as one cloud with z up, and a point a cube of `voxel` metres.

    `notices` gains a sentence for each thing that was left out or assumed.
    """
    options = PrepareOptions(voxel=voxel)
    with open_pipeline(
        recording, reading, options, one_map=True, upright=True, on_face=True
    ) as pipeline:
        cloud = pipeline.build_map()
    if notices is not None:
        notices += pipeline.recording.notices
    return cloud


def cache_sweeps(recording: StrPath, cache: Path, reading: ReadOptions) -> list[Path]:
    """Return the sweeps of `reading.topic` as scans under `cache`, in the sensor's frame, z up.

    They are written only if the cache does not have them for this state of the recording.
    """
    path = Path(recording).resolve()
    with translate_read_errors(path):
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        state = [(file, *stamp) for file in files for stamp in stamp_input(file)[:1]]
    # Keep this key as it is. With another, the sweeps would be written again, and an interrupted
    # training run would refuse to resume on files with new times.
    key = hashlib.sha256(repr([state, reading.topic]).encode()).hexdigest()[:16]
    folder = cache / f"{path.stem}-{key}"
    if not folder.is_dir():
        partial = folder.with_name(f".partial-{folder.name}")
        shutil.rmtree(partial, ignore_errors=True)
        only_topic = ReadOptions(topic=reading.topic)
        with open_pipeline(recording, only_topic, PrepareOptions(), upright=True) as pipeline:
            for cloud, file, _ in assign_output_files(pipeline, partial):
                write(cloud, file)
        partial.rename(folder)
    return sorted(folder.glob("*.ply"))


def assign_output_files(pipeline: SweepPipeline, out: Path) -> Iterator[PreparedCloud]:
    """Yield the pipeline's map with the file `out`, or each sweep with a file in that folder."""
    recording = pipeline.recording
    if pipeline.one_map:
        refuse_overwrite([out], recording.inputs)
        yield PreparedCloud(pipeline.build_map(), out, pipeline.sensor_position)
        return
    earlier = set(_find_sweep_files(out))
    refuse_overwrite(earlier, recording.inputs)
    for number, cloud in pipeline.iter_clouds():
        earlier.discard(file := _get_sweep_file(out, number))
        yield PreparedCloud(cloud, file, pipeline.sensor_position)
    if earlier:
        recording.add_notice(f"{out} also holds {len(earlier)} sweeps of an earlier run.")


def is_map_output(out: Path, recording: StrPath) -> bool:
    """Return whether `out` is the file of one map, rather than a folder for the sweeps.

    Raises:
        PointwrightError: it cannot be written, or it is a folder inside the recording.
    """
    if is_scan_output(out):
        return True
    check_output_folder(out, [recording])
    check_output_path(_get_sweep_file(out, 0))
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
        is_sequence = os.path.isdir(recording) and not is_recording(recording)
        inputs = find_sequence(Path(recording)) if is_sequence else [Path(recording)]
        refuse_overwrite([out, *others] if is_map else existing, inputs)
        refuse_existing(existing, overwrite)


def _get_sweep_file(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.ply"


def _find_sweep_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.ply") if _SWEEP_NAME.fullmatch(file.name))
