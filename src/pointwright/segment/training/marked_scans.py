"""The marks of a `teach` session as data to train on."""

from dataclasses import dataclass, fields
from pathlib import Path

from pointwright.cloud import PointCloud, with_label_field
from pointwright.errors import DataError, UsageError
from pointwright.io.formats import StrPath
from pointwright.io.options import ReadOptions
from pointwright.io.paths import digest_values
from pointwright.learn.task import DataRequest
from pointwright.segment.classes import Classes, LabelMap
from pointwright.segment.marks import MarkedScan, MarksLog, read_marks
from pointwright.segment.prediction import list_replaceable_ids

_FIELD = "marked_class"


@dataclass(frozen=True, kw_only=True)
class _MarkedReadOptions(ReadOptions):
    """Reads a scan with the class indices of its marks in place of its own labels."""

    marked: MarkedScan

    def read(self, path: StrPath) -> PointCloud:
        cloud = super().read(path)
        self.marked.check(cloud)
        columns = {**cloud.fields, _FIELD: self.marked.to_indices()}
        return with_label_field(cloud.with_arrays(cloud.xyz, columns), _FIELD)


class MarkedScans:
    """The scans of a marks file, and the way to read each with its marks as labels.

    Attributes:
        marks: the content of the file.
        scans: the marks of each scan's file.
        label_map: the meaning of the labels that `make_reading` gives.
        known_ids: the LAS classes that the session did not take for noise.
        digest: a hash that changes when the marks do.
    """

    def __init__(self, request: DataRequest) -> None:
        if request.classes is not None:
            raise UsageError(f"{request.data} names its own classes; leave out `classes=`")
        if request.reading != ReadOptions() and request.val is None and request.test is None:
            raise UsageError(f"{request.data} says how its scans are read; leave out those options")
        self._path, self.marks = Path(request.data), read_marks(request.data)
        self.scans: dict[Path, MarkedScan] = {}
        for scan in self.marks.scans:
            if scan.path is None:
                raise DataError(
                    f"{request.data} has marks on a cloud that was not read from a file; "
                    "write the cloud, and teach on its path"
                )
            self.scans[scan.path] = scan
        classes = self.marks.classes
        self.label_map = LabelMap(classes.names, {i: i for i in range(len(classes))}, ())
        self.known_ids = list_replaceable_ids(classes)
        self.digest = digest_values(
            *((one.digest, one.rows.tobytes(), one.indices.tobytes()) for one in self.marks.scans)
        )

    def make_reading(self, file: Path) -> ReadOptions:
        """Return the options with which the session read a scan. They also put in its marks."""
        reading = self.marks.reading
        values = {one.name: getattr(reading, one.name) for one in fields(reading) if one.init}
        return _MarkedReadOptions(**values, marked=self.scans[file])

    def rename_classes(self, classes: Classes) -> Classes:
        """Return the classes of the session's starting model, under their names in the session."""
        state = MarksLog(self._path).state
        if state.start is None or state.start.classes != classes:
            return classes
        names = {entry.key: entry.name for entry in state.classes}
        renamed = (names.get(key, f"{name} (removed)") for key, name in enumerate(classes.names))
        return Classes(names=tuple(renamed), ids=classes.ids)
