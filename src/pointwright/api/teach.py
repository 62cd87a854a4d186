"""The public function that starts a teaching session."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from pointwright.cloud import PointCloud, with_label_field
from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import ReadOptions
from pointwright.io.outputs import check_outputs
from pointwright.learn.model_file import list_shipped_models
from pointwright.learn.task import Model, ModelSource
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.marks import SUFFIX, MarksLog, is_marks_file
from pointwright.segment.spec import SegmentSpec
from pointwright.sensor.paths import refuse_recording
from pointwright.tasks import read_model_source
from pointwright.teaching.choice import choose_backbone, use_starting_model
from pointwright.teaching.session import TeachSession

Scans = PointCloud | StrPath | Sequence[PointCloud | StrPath]


@guard_kernels
def teach(
    scans: Scans,
    model: StrPath | Model | None = None,
    *,
    marks: StrPath | None = None,
    label_field: str | None = None,
    columns: Columns = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    relabel_all: bool = False,
    device: str = "auto",
) -> TeachSession:
    """Return a session that learns classes from a few marked points of these scans.

    The network runs over the scans once, at the first prediction.

    Args:
        scans: a cloud, a file, a folder, or several of these. They are held in memory.
        model: a model to start from, whose classes are kept. By default there are no classes yet.
        marks: a `.marks` file in which each edit is stored at once. If it exists, the session goes
            on from it. By default the marks are only in memory.
        label_field, columns: as for `read`.
        units, up, crs: as for `SegmentModel.segment`.
        relabel_all: also label the LAS points that would keep their class.
        device: as for `load_model`.

    Raises:
        DataError: if the marks are for other scans, for a scan that has changed, or for another
            starting model.
    """
    require_extra("torch")
    reading = ReadOptions(label_field=label_field, columns=columns, units=units, up=up, crs=crs)
    if marks is not None and not is_marks_file(marks):
        raise UsageError(f"`marks=` must name a {SUFFIX} file, not {marks}")
    log = MarksLog(None if marks is None else Path(marks).absolute())
    inputs = _list_scans(scans, reading, log)
    check_outputs([] if marks is None else [marks], inputs, overwrite=True)
    source = None if model is None else read_model_source(model, "segment")
    paths = [item.absolute() if isinstance(item, Path) else None for item in inputs]
    clouds = [
        reading.read(item) if isinstance(item, Path) else with_label_field(item, label_field)
        for item in inputs
    ]
    if source is None:
        backbone = choose_backbone(_read_shipped, clouds, reading.coordinates, device)
    else:
        backbone = use_starting_model(source, clouds, reading.coordinates, device)
    return TeachSession(clouds, paths, backbone, log, reading, relabel_all)


def _list_scans(scans: Scans, reading: ReadOptions, log: MarksLog) -> list[PointCloud | Path]:
    """Return each cloud and file, with the scans of a folder in its place.

    The labelled scans that these marks have saved into such a folder are left out.
    """
    found: list[PointCloud | Path] = []
    for item in scans if isinstance(scans, list | tuple) else [scans]:
        if isinstance(item, PointCloud):
            found.append(item)
        elif isinstance(item, str | PathLike):
            refuse_recording(item)
            paths = reading.find_scans(item)
            found += [p for p in paths if p == Path(item) or log.relate(p) not in log.state.saved]
        else:
            raise UsageError(
                f"a scan is a path or a PointCloud, not {type(item).__name__}: get one from "
                "pointwright.read(path) or pointwright.PointCloud(xyz)"
            )
    if not found:
        raise UsageError("give a scan to teach on")
    return found


def _read_shipped(name: str) -> ModelSource[SegmentSpec]:
    # A file of the same name in the working folder must not be taken for it.
    return read_model_source(list_shipped_models().get(name, name), "segment")
