"""A teaching session: a user's classes and marks, and what has been learnt from them."""

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.batch.outputs import plan_output_paths
from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.fields import LAS_LABEL, LAS_NOISE_IDS
from pointwright.geometry.sampling import random_subsample
from pointwright.io import check_writable, write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.formats import StrPath
from pointwright.io.options import ReadOptions
from pointwright.io.outputs import check_outputs, is_scan_output, refuse_existing_scans
from pointwright.io.paths import stamp_input
from pointwright.io.units import record_units
from pointwright.learn.model_file import ONNX_SUFFIX, write_model
from pointwright.runtime.guards import guard_kernels
from pointwright.runtime.signals import defer_stop_signals
from pointwright.segment.classes import IGNORED, Classes
from pointwright.segment.keeping import select_points
from pointwright.segment.marks import (
    AddClass,
    FilesSaved,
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
    has_las_classes,
    keeps_class,
    store_predictions,
)
from pointwright.teaching.backbone import Backbone
from pointwright.teaching.class_ids import check_class_name, choose_class_id
from pointwright.teaching.distillation import build_spec, distil_weights
from pointwright.teaching.features import ScanFeatures, compute_features
from pointwright.teaching.learner import Learner, fit_learner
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
        self._kept_rows: dict[int, tuple[set[int], np.ndarray]] = {}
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
        if Path(model_path).suffix.lower() == ONNX_SUFFIX:
            raise UsageError("save the model as .safetensors, and then run `pointwright export`")
        outputs = [Path(model_path), *self._plan_labelled_paths(labelled)]
        for path in outputs[1:]:
            check_writable(path)
        inputs = [*self.paths, self.marks_path, self._backbone.source.path]
        check_outputs(outputs, inputs, overwrite=True)
        foreign = [p for p in outputs if self._state.saved.get(self._relate(p)) != stamp_input(p)]
        refuse_existing_scans(foreign, overwrite)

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
            log.warning("These classes have no marks, so the model lacks them: %s.", left_out)
        spec = build_spec(backbone, weights, classes, self.count_marks())
        saved = SavedFiles(Path(model_path), self._plan_labelled_paths(labelled))
        # Another program may have put a file there meanwhile.
        self.check_outputs(model_path, labelled=labelled, overwrite=overwrite)
        for scan, path in enumerate(saved.scans):
            cloud = self._label_scan(scan)
            record_units(cloud, self.coordinates)
            with self._record_output(path):
                write(cloud, path)
        with self._record_output(saved.model):
            write_model(saved.model, weights, spec.model_dump())
        return saved

    def _identify_scan(self, number: int) -> ScanIdentity:
        cloud, path = self.scans[number], self.paths[number]
        return ScanIdentity(
            name=cloud.name if path is None else path.name,
            path=None if path is None else self._relate(path),
            points=len(cloud),
            digest=digest_positions(cloud),
        )

    def _relate(self, path: Path) -> str:
        """Return a path as seen from the marks file, so that a folder can be moved as a whole."""
        path = path.resolve()
        if self.marks_path is None or self.marks_path.resolve().anchor != path.anchor:
            return path.as_posix()
        return Path(os.path.relpath(path, self.marks_path.resolve().parent)).as_posix()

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

    @cached_property
    def _las_ids(self) -> set[int] | None:
        """The classes that the LAS scans hold, or None if no scan is LAS."""
        columns = [cloud.fields.get(LAS_LABEL, []) for cloud in self.scans if cloud.is_las]
        return {int(label) for one in columns for label in np.unique(one)} if columns else None

    def _choose_id(self, name: str, requested: int | None) -> int:
        usual = self._backbone.usual_classes
        return choose_class_id(name, requested, self._state.classes, usual, self._las_ids)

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
        """Return (N,) whether each row keeps its LAS class unless it is marked.

        Withheld points and noise do. With a starting model, so do the classes that `segment` would
        keep, until a point of such a class is marked or a new class takes its id.
        """
        cloud, start = self.scans[scan], self._backbone.spec if self._backbone.is_start else None
        if self._relabel_all or not has_las_classes(cloud):
            return np.zeros(len(cloud), bool)
        known = set(self._las_ids or ()).difference(LAS_NOISE_IDS)
        if start is not None:
            new = self._state.classes[len(self.model_classes) :]
            released = {entry.ids[0] for entry in new}
            for other, marks in zip(self.scans, self._get_all_marks(), strict=True):
                if has_las_classes(other):
                    released.update(np.unique(other.fields[LAS_LABEL][marks.rows]).tolist())
            known &= released
        if scan not in self._kept_rows or self._kept_rows[scan][0] != known:
            own_ids: Collection[int] = ()
            if start is not None:
                seen, selection = select_points(ChunkedCloud(cloud), start, self.coordinates)
                cloud, own_ids = seen.summary, selection.known_ids
            self._kept_rows[scan] = known, keeps_class(cloud, known.union(own_ids))
        return self._kept_rows[scan][1]

    def _label_scan(self, scan: int) -> PointCloud:
        """Return a scan with the present labels. It shares its other arrays with the session's."""
        if not len(self._learn().classes):
            raise DataError("there is nothing to predict from; mark a point of each class first")
        shown, cloud = self.classify(None, scan), self.scans[scan]
        rows = np.flatnonzero(self._find_kept_rows(scan) & (shown.indices == IGNORED))
        kept = [KeptClasses(rows, cloud.fields[LAS_LABEL][rows])] if len(rows) else []
        classes = self._state.to_classes()
        return store_predictions(ChunkedCloud(cloud), [shown], classes, kept)[0].summary

    def _plan_labelled_paths(self, labelled: StrPath | None) -> list[Path]:
        """Return the file for each labelled scan."""
        if labelled is None:
            return []
        out = Path(labelled)
        if is_scan_output(out):
            if len(self.scans) > 1:
                raise UsageError(f"`labelled=` must name a folder for several scans, not {out}")
            return [out]
        planned = []
        for number, (cloud, path) in enumerate(zip(self.scans, self.paths, strict=True), 1):
            if path is None:
                planned.append(out / f"scan_{number}{'.laz' if cloud.is_las else '.ply'}")
            else:  # Given twice, one scan is planned into a folder, whatever its name is like.
                planned.append(plan_output_paths([path, path], out)[0][path])
        if len(set(planned)) < len(planned):
            return [out / str(n) / path.name for n, path in enumerate(planned, 1)]
        return planned

    @contextmanager
    def _record_output(self, path: Path) -> Iterator[None]:
        """Record the file that the block writes, so that a later save may replace it."""
        before = stamp_input(path)
        try:
            yield
        finally:  # Ctrl-C may come just after the file has taken its place.
            with defer_stop_signals():
                if (after := stamp_input(path)) != before:
                    with self._log.append() as entries:
                        entries.append(FilesSaved(stamps={self._relate(path): after}))
