"""A teaching session: a user's classes and marks, and what has been learnt from them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.fields import LAS_LABEL
from pointwright.geometry.sampling import random_subsample
from pointwright.io import write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.formats import StrPath
from pointwright.io.options import ReadOptions
from pointwright.io.units import record_units
from pointwright.learn.model_file import write_model
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes import IGNORED, Classes
from pointwright.segment.marks import (
    AddClass,
    MarksLog,
    RemoveClass,
    RenameClass,
    RowMarks,
    ScanIdentity,
    SessionStart,
    Stroke,
    Undo,
    changed_scan_error,
    digest_positions,
    pack_rows,
)
from pointwright.segment.prediction import (
    KeptClasses,
    store_predictions,
)
from pointwright.teaching.backbone import Backbone
from pointwright.teaching.class_ids import check_class_name, choose_class_id
from pointwright.teaching.distillation import build_spec, distil_weights
from pointwright.teaching.features import ScanFeatures, compute_features
from pointwright.teaching.las_classes import LasClasses
from pointwright.teaching.learner import Learner, fit_learner
from pointwright.teaching.outputs import check_saved_paths, plan_labelled_paths, record_output
from pointwright.teaching.unsure import choose_unsure
from pointwright.teaching.views import draw_views
from pointwright.valid import has_position

log = logging.getLogger("pointwright")

_JUDGED_STROKES = 20
_MIN_JUDGED_STROKES = 10
_JUDGED_ROWS_PER_STROKE = 256
_UNSURE_CANDIDATES = 50_000


class ShownClasses(NamedTuple):
    """The present prediction for N rows."""

    indices: np.ndarray
    """(N,) int16 positions in `class_ids`. It is -1 for a row that gets no class."""
    confidence: np.ndarray
    """(N,) float32, from 0 to 1. A marked row has 1."""


class Place(NamedTuple):
    """A point at which the prediction is unsure."""

    scan: int
    row: int
    confidence: float


class Quality(NamedTuple):
    """How many of the latest strokes had been predicted before they were learnt.

    Marks mostly fall on errors, so the share of a whole scan that is right is usually higher.
    """

    checked: int
    correct: int
    accuracy: float | None
    """`correct / checked`, or None while too few strokes have been checked."""


@dataclass(frozen=True)
class SavedFiles:
    """The files that `TeachSession.save` wrote."""

    model: Path
    scans: list[Path]


class TeachSession:
    """Learns classes from marked points. `pointwright.teach` makes one.

    An edit is stored at once, and is learnt when the next prediction is asked for. Use a session
    from one thread at a time.

    Attributes:
        scans: the clouds. A method's `scan` is a position in this list.
        paths: the file of each cloud, or None if it was given in memory.
        coordinates: what the user has said about the scans' units and axes.
        backbone: the name of the network whose features are used.
        voxel: the voxel size in metres.
        marks_path: the marks file, if there is one.
    """

    def __init__(
        self,
        scans: Sequence[PointCloud],
        paths: Sequence[Path | None],
        backbone: Backbone,
        marks_log: MarksLog,
        reading: ReadOptions,
        relabel_all: bool,
    ) -> None:
        self.scans, self.paths = list(scans), list(paths)
        self.coordinates = reading.coordinates
        self.backbone, self.voxel = backbone.name, backbone.spec.voxel
        self.marks_path = marks_log.path
        self._backbone, self._log, self._state = backbone, marks_log, marks_log.state
        self._relabel_all = relabel_all
        self._identities = [self._identify_scan(number) for number in range(len(scans))]
        self._check_earlier_marks()
        marks_log.begin(
            SessionStart(
                model=backbone.origin if backbone.is_start else None,
                classes=backbone.spec.classes if backbone.is_start else None,
                backbone=None if backbone.is_start else backbone.name,
                voxel=self.voxel,
                reading=reading.get_values() | {"columns": reading.column_names},
            )
        )
        self._features: list[ScanFeatures] | None = None
        self._las_classes = LasClasses(self.scans, backbone.start, self.coordinates)
        self._marks: tuple[int, list[RowMarks]] | None = None
        self._learnt: tuple[int, list[int], Learner] | None = None

    def __repr__(self) -> str:
        return f"TeachSession(scans={len(self.scans)}, marks={self.count_marks()})"

    @property
    def class_ids(self) -> dict[str, int]:
        """The id that results give each class, by its name."""
        return {entry.name: entry.ids[0] for entry in self._state.classes}

    @property
    def model_classes(self) -> tuple[str, ...]:
        """The names of the classes that came from the starting model."""
        count = self._backbone.kept_classes
        return tuple(entry.name for entry in self._state.classes if entry.key < count)

    @property
    def revision(self) -> int:
        """A number that grows with each edit."""
        return self._state.revision

    @property
    def can_undo(self) -> bool:
        """Whether there is an edit to take back."""
        return bool(self._state.edits)

    @guard_kernels
    def prepare(self) -> None:
        """Run the network over the scans, once. Another thread may make edits meanwhile."""
        if self._features is None:
            self._features = compute_features(self.scans, self._backbone, self.coordinates)

    def count_marks(self) -> dict[str, int]:
        """Return the number of marked points of each class."""
        indices = np.concatenate([marks.indices for marks in self._get_all_marks()])
        counts = np.bincount(indices, minlength=len(self.class_ids))
        return dict(zip(self.class_ids, counts.tolist(), strict=True))

    def get_marks(self, scan: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return a scan's marked rows in order, and their classes' positions in `class_ids`."""
        marks = self._get_all_marks()[self._check_scan_number(scan)]
        return marks.rows.copy(), marks.indices.copy()

    def add_class(self, name: str, id: int | None = None) -> int:  # noqa: A002
        """Add a class, and return its label id. Without `id`, a free one is chosen."""
        with self._log.append() as entries:
            label = self._choose_id(name, id)
            entries.append(AddClass(name=name, id=label))
        return label

    def rename_class(self, old: str, new: str) -> None:
        """Give a class another name. It keeps its id and its marks."""
        with self._log.append() as entries:
            self._state.find_class(old)
            if new != old:
                check_class_name(new, self._state.classes)
                entries.append(RenameClass(old=old, new=new))

    def remove_class(self, name: str) -> None:
        """Remove a class and its marks."""
        with self._log.append() as entries:
            self._state.find_class(name)
            entries.append(RemoveClass(name=name))

    @guard_kernels
    def mark(self, rows: ArrayLike, name: str, scan: int = 0) -> None:
        """Give these rows a class, as one stroke. A new name adds a class.

        `rows` is a row number, several of them, or a mask. Rows without a position are passed over.
        """
        if not len(rows := self._parse_rows(rows, scan)):
            return
        if not len(rows := rows[has_position(self.scans[scan].xyz[rows])]):
            raise DataError(f"{self.scans[scan].name}: a row without a position cannot be marked")
        with self._log.append() as entries:
            is_known = isinstance(name, str) and name in self.class_ids
            new_id = None if is_known else self._choose_id(name, None)
            stroke = Stroke(
                scan=self._identities[scan],
                name=name,
                new_id=new_id,
                was_predicted=self._judge_stroke(rows, name, scan) if is_known else None,
                packed_rows=pack_rows(rows),
            )
            entries.append(stroke)

    def unmark(self, rows: ArrayLike, scan: int = 0) -> None:
        """Take the marks off these rows."""
        rows = self._parse_rows(rows, scan)
        with self._log.append() as entries:
            if len(rows := np.intersect1d(rows, self._get_all_marks()[scan].rows, True)):
                identity = self._identities[scan]
                entries.append(Stroke(scan=identity, name=None, packed_rows=pack_rows(rows)))

    def undo(self) -> bool:
        """Take back the last edit, and return whether there was one."""
        if not self.can_undo:
            return False
        with self._log.append() as entries:
            entries.append(Undo())
        return True

    @guard_kernels
    def classify(self, rows: ArrayLike | None = None, scan: int = 0) -> ShownClasses:
        """Return the present class and confidence of these rows, in their order, or of all rows."""
        chosen = None if rows is None else self._check_rows(rows, scan)
        shown = self._predict_rows(self._learn(), chosen, self._check_scan_number(scan))
        is_kept = self._find_kept_rows(scan)
        at = np.flatnonzero(is_kept if chosen is None else is_kept.take(chosen))
        shown.indices[at], shown.confidence[at] = IGNORED, 0
        marks = self._get_all_marks()[scan]
        index_of_row = np.full(len(self.scans[scan]), IGNORED, np.int16)
        index_of_row[marks.rows] = marks.indices
        marked = index_of_row if chosen is None else index_of_row.take(chosen)
        at = np.flatnonzero(marked != IGNORED)
        shown.indices[at], shown.confidence[at] = marked[at], 1
        return shown

    @guard_kernels
    def find_unsure(self, count: int = 5) -> list[Place]:
        """Return up to `count` unmarked points that are far apart, with the least sure first."""
        learner, places = self._learn(), list[Place]()
        if len(learner.classes) < 2:
            return []
        for scan, features in enumerate(self._get_features()):
            is_open = features.is_usable & ~self._find_kept_rows(scan)
            is_open[self._get_all_marks()[scan].rows] = False
            rows = random_subsample(
                np.flatnonzero(is_open), _UNSURE_CANDIDATES // len(self.scans) + 1
            )
            cells = features.cell_of_row[rows]
            confidence = learner.classify(features, scan, cells)[1]
            positions = features.positions[features.voxel_of_cell[cells]]
            found = choose_unsure(positions, confidence, count)
            places += map(Place, repeat(scan), rows[found].tolist(), confidence[found].tolist())
        return sorted(places, key=lambda place: place.confidence)[:count]

    def estimate_quality(self) -> Quality:
        """Return how many of the latest strokes were predicted before they had been learnt."""
        strokes = (edit for edit in self._state.edits if isinstance(edit, Stroke))
        results = [one.was_predicted for one in strokes if one.was_predicted is not None]
        checked, correct = len(results[-_JUDGED_STROKES:]), sum(results[-_JUDGED_STROKES:])
        accuracy = correct / checked if checked >= _MIN_JUDGED_STROKES else None
        return Quality(checked, correct, accuracy)

    @guard_kernels
    def predict(self, scan: int = 0) -> PointCloud:
        """Return a copy of a scan with a label and a confidence for each row.

        Raises:
            DataError: if nothing has been marked, and there is no starting model.
        """
        return self._label_scan(scan).copy()

    def check_outputs(
        self, model_path: StrPath, *, labelled: StrPath | None = None, overwrite: bool = False
    ) -> None:
        """Raise the error that `save` would raise about these files."""
        scans = plan_labelled_paths(self.scans, self.paths, labelled)
        inputs = [*self.paths, self._backbone.source.path]
        check_saved_paths(Path(model_path), scans, inputs, self._log, overwrite)

    @guard_kernels
    def save(
        self, model_path: StrPath, *, labelled: StrPath | None = None, overwrite: bool = False
    ) -> SavedFiles:
        """Write an ordinary model that has learnt the present labels. This takes some seconds.

        Args:
            model_path: the model's file.
            labelled: a file, or a folder, for the labelled scans. By default they are not written.
            overwrite: replace files that exist. Those of an earlier `save` with the same marks are
                replaced without it, unless they have been changed since.
        """
        self.check_outputs(model_path, labelled=labelled, overwrite=overwrite)
        learner = self._learn()
        if len(learner.classes) < 2:
            raise DataError("a model needs two classes at least; mark a point of each")
        marks, backbone = self._get_all_marks(), self._backbone
        features = self._get_features()
        views = draw_views(self.scans, features, marks, backbone, self.coordinates)
        weights = distil_weights(views, features, backbone, learner)
        entries = [self._state.classes[index] for index in learner.classes]
        classes = Classes.from_id_lists({entry.name: entry.ids for entry in entries})
        if left_out := [name for name in self.class_ids if name not in classes.names]:
            log.warning(
                "These classes have no marks, so the model lacks them: %s.", ", ".join(left_out)
            )
        spec = build_spec(backbone, weights, classes, self.count_marks())
        saved = SavedFiles(Path(model_path), plan_labelled_paths(self.scans, self.paths, labelled))
        # Another program may have put a file there meanwhile.
        self.check_outputs(model_path, labelled=labelled, overwrite=overwrite)
        for scan, path in enumerate(saved.scans):
            cloud = self._label_scan(scan)
            record_units(cloud, self.coordinates)
            with record_output(path, self._log):
                write(cloud, path)
        with record_output(saved.model, self._log):
            write_model(saved.model, weights, spec.model_dump())
        return saved

    def _identify_scan(self, number: int) -> ScanIdentity:
        cloud, path = self.scans[number], self.paths[number]
        return ScanIdentity(
            name=cloud.name if path is None else path.name,
            path=None if path is None else self._log.relate(path),
            points=len(cloud),
            digest=digest_positions(cloud),
        )

    def _check_earlier_marks(self) -> None:
        """Refuse a marks file that was made for other scans or with another model."""
        given = {identity.digest for identity in self._identities}
        if len(given) < len(self.scans):
            raise UsageError("two of the scans have the same points; give each scan once")
        for digest, scan in self._state.scans.items():
            if digest in given or not len(self._state.resolve_marks(digest).rows):
                continue
            if any(identity.name == scan.name for identity in self._identities):
                raise changed_scan_error(scan.name)
            raise DataError(
                f"{self.marks_path} holds marks for {scan.name}, which is not among these scans "
                "or has changed; give it too, or start again with another marks file"
            )
        start, backbone = self._state.start, self._backbone
        if start and start.classes != (backbone.spec.classes if backbone.is_start else None):
            began = f'`model="{start.model}"`' if start.model else "no `model=`"
            raise DataError(
                f"the marks in {self.marks_path} were begun with {began}; go on in the same way, "
                "or start again with another marks file"
            )

    def _check_scan_number(self, scan: int) -> int:
        if not hasattr(scan, "__index__") or not 0 <= scan < len(self.scans):
            raise UsageError(f"`scan=` is a number from 0 to {len(self.scans) - 1}, not {scan!r}")
        return scan

    def _check_rows(self, rows: ArrayLike, scan: int) -> np.ndarray:
        """Return (N,) int64 row numbers for a number, several numbers or a mask."""
        cloud = self.scans[self._check_scan_number(scan)]
        given = np.atleast_1d(np.asarray(rows))
        if given.dtype == bool and given.shape == (len(cloud),):
            return np.flatnonzero(given)
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise UsageError(
                f"rows are whole numbers, or a mask of {len(cloud):,} booleans, "
                f"not {given.dtype} of shape {given.shape}"
            )
        if given.size and (given.min() < 0 or given.max() >= len(cloud)):
            wrong = given.min() if given.min() < 0 else given.max()
            raise UsageError(f"{cloud.name} has the rows 0 to {len(cloud) - 1}, and not {wrong}")
        return given.astype(np.int64, copy=False)

    def _parse_rows(self, rows: ArrayLike, scan: int) -> np.ndarray:
        ordered = np.sort(self._check_rows(rows, scan))
        return ordered[np.diff(ordered, prepend=-1) > 0]

    def _choose_id(self, name: str, requested: int | None) -> int:
        usual = self._backbone.usual_classes
        return choose_class_id(name, requested, self._state.classes, usual, self._las_classes.ids)

    def _get_all_marks(self) -> list[RowMarks]:
        if self._marks is None or self._marks[0] != self.revision:
            marks = [self._state.resolve_marks(identity.digest) for identity in self._identities]
            self._marks = self.revision, marks
        return self._marks[1]

    def _get_features(self) -> list[ScanFeatures]:
        self.prepare()
        assert self._features is not None
        return self._features

    def _learn(self) -> Learner:
        """Return the learner for the present marks, and fit it first if they have changed."""
        if self._learnt is None or self._learnt[0] != self.revision:
            keys = [entry.key for entry in self._state.classes]
            columns = [key if key < self._backbone.kept_classes else IGNORED for key in keys]
            learner = fit_learner(
                self._get_features(), self._get_all_marks(), np.array(columns, int)
            )
            self._learnt = self.revision, keys, learner
        return self._learnt[2]

    def _predict_rows(self, learner: Learner, rows: np.ndarray | None, scan: int) -> ShownClasses:
        """Return the learner's own classes for these rows, or for all. Each cell is done once."""
        features = self._get_features()[scan]
        cell_of_row = features.cell_of_row if rows is None else features.cell_of_row.take(rows)
        # The last entry is for the rows that have no cell, whose index is -1.
        is_needed = np.zeros(len(features.heights) + 1, bool)
        is_needed[cell_of_row] = True
        indices = np.full(len(is_needed), IGNORED, np.int16)
        confidence = np.zeros(len(is_needed), np.float32)
        if len(learner.classes):
            cells = np.flatnonzero(is_needed[:-1])
            indices[cells], confidence[cells] = learner.classify(features, scan, cells)
        return ShownClasses(indices.take(cell_of_row), confidence.take(cell_of_row))

    def _judge_stroke(self, rows: np.ndarray, name: str, scan: int) -> bool | None:
        """Return whether the last prediction gave most of the unmarked rows this class.

        The result is None if there is nothing to judge: no prediction could choose this class, or
        the rows had marks, from which it may have learnt.
        """
        if self._learnt is None:
            return None
        _, keys, learner = self._learnt
        key = self._state.classes[self._state.find_class(name)].key
        index = keys.index(key) if key in keys else IGNORED
        rows = random_subsample(rows, _JUDGED_ROWS_PER_STROKE)
        rows = rows[~np.isin(rows, learner.marked_rows[scan])]
        if len(learner.classes) < 2 or index not in learner.classes or not len(rows):
            return None
        return bool(np.mean(self._predict_rows(learner, rows, scan).indices == index) > 0.5)

    def _find_kept_rows(self, scan: int) -> np.ndarray:
        if self._relabel_all:
            return np.zeros(len(self.scans[scan]), bool)
        new_ids = [entry.ids[0] for entry in self._state.classes[len(self.model_classes) :]]
        return self._las_classes.find_kept(scan, self._get_all_marks(), new_ids)

    def _label_scan(self, scan: int) -> PointCloud:
        """Return a scan with the present labels. It shares its other arrays with the session's."""
        if not len(self._learn().classes):
            raise DataError("there is nothing to predict from; mark a point of each class first")
        shown, cloud = self.classify(None, scan), self.scans[scan]
        rows = np.flatnonzero(self._find_kept_rows(scan) & (shown.indices == IGNORED))
        kept = [KeptClasses(rows, cloud.fields[LAS_LABEL][rows])] if len(rows) else []
        classes = self._state.to_classes()
        return store_predictions(ChunkedCloud(cloud), [shown], classes, kept)[0].summary
