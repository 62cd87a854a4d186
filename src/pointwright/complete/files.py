"""Completing one file or one recording, and writing the results."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from pointwright.cloud import PointCloud, with_label_field
from pointwright.complete.mesh_files import is_mesh_path
from pointwright.complete.model import CompleteModel, complete_objects, read_scene
from pointwright.complete.options import CompleteOptions
from pointwright.complete.result import CompletedObject, Completion, SupportPlane
from pointwright.complete.templates import Templates
from pointwright.errors import DataError
from pointwright.io import check_writable, write
from pointwright.io.options import ReadOptions
from pointwright.io.units import Coordinates


@dataclass(frozen=True, repr=False)
class CompletedFile:
    """One file that was written.

    Attributes:
        input: the scan or recording.
        output: the file with its completed objects.
        seconds: the time that it took.
        objects: the box and the reliability of each object.
        objects_left_out: how many more objects were found than `max_objects` allows.
        unused_points: how many of the scan's rows had `no_position`, or were `withheld_or_noise`.
        metres_assumed: whether neither a CRS nor `units` gave the scan's unit.
        is_scene: False if the scan was taken as one object.
        table: the table or floor that the scan was levelled by, if one was found.
        points_in_no_object: how many usable points were of the table or the background.
    """

    input: Path
    output: Path
    seconds: float
    objects: list[CompletedObject]
    objects_left_out: int
    unused_points: dict[str, int]
    metres_assumed: bool
    is_scene: bool = False
    table: SupportPlane | None = None
    points_in_no_object: int = 0

    def __repr__(self) -> str:
        return f"CompletedFile(output={str(self.output)!r}, objects={len(self.objects)})"


class ObjectSelection(Protocol):
    """Chooses the points of a scene that belong to objects, such as those of one class."""

    @property
    def known_ids(self) -> Collection[int]:
        """The class ids that must not be taken for LAS noise."""

    def compute_mask(self, cloud: PointCloud, coordinates: Coordinates) -> np.ndarray:
        """Return an (N,) mask of the chosen points."""


@dataclass(frozen=True, kw_only=True)
class FileCompleter:
    """Completes files and recordings with the same model and options."""

    model: CompleteModel
    options: CompleteOptions
    reading: ReadOptions
    instances: str | None
    selection: ObjectSelection | None
    previous: list[PointCloud]
    templates: Templates | None
    overwrite: bool
    notices: list[str] = field(default_factory=list)
    """Collects what was skipped or assumed in recordings."""

    def complete_file(self, source: Path, target: Path) -> CompletedFile:
        """Complete a scan into the file `target`. Raise `DataError` if it holds no object."""
        started = time.perf_counter()
        if not is_mesh_path(target):
            check_writable(target)
        result = self._complete_cloud(self.reading.read(source), self.options)
        if not result.objects:
            raise DataError(f"no object was found in {source}")
        return _write_result(result, source, target, started)

    def complete_recording(self, source: Path, out: Path) -> list[CompletedFile]:
        """Complete each sweep into the folder `out`, or the joined sweeps into the file `out`."""
        from pointwright.sensor.outputs import iter_upright_clouds  # It is slow to load.

        files, given = [], self.options
        scene = given.scene or not (given.crop or given.one_object)
        clouds = iter_upright_clouds(
            source, out, self.reading, overwrite=self.overwrite, notices=self.notices
        )
        for cloud, target, position in clouds:
            started = time.perf_counter()
            sensor = given.sensor or tuple(position.tolist())
            cloud = with_label_field(cloud, self.reading.label_field)
            result = self._complete_cloud(
                cloud, given.model_copy(update={"sensor": sensor, "scene": scene})
            )
            result.metres_assumed = False  # A sensor's driver gives metres.
            files.append(_write_result(result, source, target, started))
        return files

    def _complete_cloud(self, cloud: PointCloud, options: CompleteOptions) -> Completion:
        selection, coordinates = self.selection, self.reading.coordinates
        scene = read_scene(
            [*self.previous, cloud],
            options,
            coordinates,
            selection.compute_mask(cloud, coordinates) if selection else None,
            selection.known_ids if selection else (),
            self.instances,
        )
        return complete_objects(self.model, scene, options, self.templates)


def _write_result(result: Completion, source: Path, target: Path, started: float) -> CompletedFile:
    if is_mesh_path(target):
        result.write_meshes(target)
    else:
        write(result, target)
    return CompletedFile(
        input=source,
        output=target,
        seconds=time.perf_counter() - started,
        objects=result.objects,
        objects_left_out=result.objects_left_out,
        unused_points=result.unused_points,
        metres_assumed=result.metres_assumed,
        is_scene=result.is_scene,
        table=result.table,
        points_in_no_object=int(np.sum(result.object_ids == 0))
        - sum(result.unused_points.values()),
    )
