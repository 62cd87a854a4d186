"""Completing one file or one recording, and writing the results."""

import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from pointwright.cloud import PointCloud, with_label_field
from pointwright.complete.model import CompleteModel, CompleteOptions
from pointwright.complete.result import CompletedObject, Completion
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
    """

    input: Path
    output: Path
    seconds: float
    objects: list[CompletedObject]
    objects_left_out: int
    unused_points: dict[str, int]
    metres_assumed: bool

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
    sensor_is_given: bool
    """If it is not, a recording's poses give the sensor's position."""
    scene: bool
    selection: ObjectSelection | None
    previous: list[PointCloud]
    templates: Templates | None
    overwrite: bool
    notices: list[str] = field(default_factory=list)
    """Collects what was skipped or assumed in recordings."""

    def complete_file(self, source: Path, target: Path) -> CompletedFile:
        """Complete a scan into the file `target`. Raise `DataError` if it holds no object."""
        started = time.perf_counter()
        check_writable(target)
        result = self._complete_cloud(self.reading.read(source), self.options.sensor, self.scene)
        if not result.objects:
            raise DataError(f"no object was found in {source}")
        return _write_result(result, source, target, started)

    def complete_recording(self, source: Path, out: Path) -> list[CompletedFile]:
        """Complete each sweep into the folder `out`, or the joined sweeps into the file `out`."""
        from pointwright.sensor.outputs import iter_upright_clouds  # It is slow to load.

        files, scene = [], self.scene or self.options.crop is None
        clouds = iter_upright_clouds(
            source, out, self.reading, overwrite=self.overwrite, notices=self.notices
        )
        for cloud, target, position in clouds:
            started = time.perf_counter()
            sensor = self.options.sensor if self.sensor_is_given else position.tolist()
            cloud = with_label_field(cloud, self.reading.label_field)
            result = self._complete_cloud(cloud, sensor, scene)
            result.metres_assumed = False  # A sensor's driver gives metres.
            files.append(_write_result(result, source, target, started))
        return files

    def _complete_cloud(
        self, cloud: PointCloud, sensor: Sequence[float], scene: bool
    ) -> Completion:
        options, selection, coordinates = self.options, self.selection, self.reading.coordinates
        complete = self.model.complete
        if scene or selection:
            complete = partial(
                self.model.complete_scene,
                gap=options.gap,
                max_objects=options.max_objects,
                mask=selection.compute_mask(cloud, coordinates) if selection else None,
                known_ids=selection.known_ids if selection else (),
            )
        return complete(
            cloud,
            sensor=sensor,
            previous=self.previous,
            crop=options.crop,
            templates=self.templates,
            max_error=options.max_error,
            **asdict(coordinates),
        )


def _write_result(result: Completion, source: Path, target: Path, started: float) -> CompletedFile:
    write(result, target)
    return CompletedFile(
        input=source,
        output=target,
        seconds=time.perf_counter() - started,
        objects=result.objects,
        objects_left_out=result.objects_left_out,
        unused_points=result.unused_points,
        metres_assumed=result.metres_assumed,
    )
