"""What the page of `teach` shows of a session, and the changes that it may make to it.

The page knows only a sample of each scan. A "point" here is a position in that sample, and a
"row" is a position in the scan.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.io.options import ReadOptions
from pointwright.report import palette
from pointwright.report.labels import ClassNames
from pointwright.report.options import ViewOptions
from pointwright.report.page import EncodedScene, encode_scene, render_page
from pointwright.report.sample import sample_scan
from pointwright.report.scan_scene import read_scan_scene
from pointwright.report.scene import ColourBar, Scene
from pointwright.teaching.session import SavedFiles, TeachSession

_NO_CLASS = 255
_CONFIDENCE_STEPS = 256
_CHUNK_ROWS = 1_000_000
_UNSURE_PLACES = 8


@dataclass(frozen=True)
class TeachOutputs:
    """Where the page's Save button writes."""

    model: Path
    labelled: Path
    overwrite: bool


class _Display(NamedTuple):
    """A scan's sample, as the page has it."""

    scene: Scene
    encoded: EncodedScene
    rows: np.ndarray
    """(N,) the row of each point."""


class TeachView:
    """Answers the page's requests. Like its session, it is used from one thread at a time.

    Attributes:
        is_prepared: whether the network has run. Until then, nothing can be predicted.
        is_saving: whether a save is running.
        saved: the files of the last save, if there was one.
    """

    def __init__(
        self,
        session: TeachSession,
        outputs: TeachOutputs,
        reading: ReadOptions,
        options: ViewOptions,
    ) -> None:
        self.session, self.most_points = session, options.points
        self.is_prepared = self.is_saving = False
        self.saved: SavedFiles | None = None
        self._outputs, self._reading, self._options = outputs, reading, options
        self._saved_revision: int | None = None
        self._displays: dict[int, _Display] = {}
        self._colours: dict[int, str] = {}

    @property
    def is_saved(self) -> bool:
        """Whether the last save had all the present marks."""
        return self._saved_revision == self.session.revision

    def render(self, scan: int) -> str:
        """Return the page for one of the scans, as HTML."""
        display = self.get_display(scan)
        ramp = palette.CONFIDENCE_RAMP
        data = {
            "scan": scan,
            "marksFile": str(self.session.marks_path),
            "grey": palette.GREY,
            "confidenceTable": palette.interpolate_ramp(ramp, _CONFIDENCE_STEPS).tolist(),
        }
        return render_page(
            "teach.html",
            scene=display.scene,
            data=display.encoded.settings | data,
            names=[Path(cloud.name).name for cloud in self.session.scans],
            confidence_bar=ColourBar(ramp, ["unsure", "sure"]),
            is_served=True,
        )

    def get_display(self, scan: int) -> _Display:
        """Return a scan's sample, which is taken on first use."""
        if not 0 <= scan < len(self.session.scans):
            raise UsageError(f"there is no scan {scan}")
        if scan not in self._displays:
            cloud = self.session.scans[scan]
            self._displays[scan] = _build_display(cloud, self._reading, self._options)
        return self._displays[scan]

    def pack_points(self, scan: int) -> bytes:
        """Return a packet with the compressed points."""
        return _pack({}, self.get_display(scan).encoded.packed)

    def pack_state(self, scan: int, known_revision: int | None = None) -> bytes:
        """Return a packet with the classes, and each point's mark unless the page has them."""
        session, rows = self.session, self.get_display(scan).rows
        counts, colours = session.count_marks(), self._choose_colours()
        known = {name for name, count in counts.items() if count} | set(session.model_classes)
        header = {
            "revision": session.revision,
            "classes": [
                {
                    "name": name,
                    "id": label,
                    "colour": colours[label],
                    "marks": counts[name],
                    "isKnown": name in known,
                }
                for name, label in session.class_ids.items()
            ],
            "hasLearnt": len(known) >= 2,
            "canUndo": session.can_undo,
            "isPrepared": self.is_prepared,
            "isSaved": self.is_saved,
            "quality": session.estimate_quality()._asdict(),
        }
        if known_revision == session.revision:
            return _pack(header)
        marked_rows, indices = session.get_marks(scan)
        mark_of_row = np.full(len(session.scans[scan]), _NO_CLASS, np.uint8)
        mark_of_row[marked_rows] = indices
        return _pack(header, mark_of_row.take(rows).tobytes())

    def pack_labels(self, scan: int) -> bytes:
        """Return a packet with each point's predicted class, and then each point's confidence."""
        indices, confidence = self.session.classify(self.get_display(scan).rows, scan)
        header = {"revision": self.session.revision, "ids": list(self.session.class_ids.values())}
        steps = confidence * (_CONFIDENCE_STEPS - 1)
        # The index -1 becomes `_NO_CLASS`.
        return _pack(header, indices.astype(np.uint8).tobytes(), steps.astype(np.uint8).tobytes())

    def pack_unsure(self) -> bytes:
        """Return a packet with the least sure places of all scans, each as its nearest point."""
        places = [
            {"scan": place.scan, "point": self._find_nearest_point(place.scan, place.row)}
            for place in self.session.find_unsure(_UNSURE_PLACES)
        ]
        return _pack({"places": places})

    def mark(self, scan: int, points: bytes, name: str | None) -> None:
        """Store a stroke over these little-endian uint32 points. Without a name, it erases."""
        rows = self.get_display(scan).rows
        chosen = np.frombuffer(points, "<u4", len(points) // 4)
        if len(points) % 4 or (chosen >= len(rows)).any():
            raise UsageError("the stroke has points that the page does not show; reload the page")
        if name is None:
            self.session.unmark(rows[chosen], scan)
        elif name in self.session.class_ids:
            self.session.mark(rows[chosen], name, scan)
        else:  # The session would add the class again.
            raise UsageError(f"the class {name!r} has been renamed or removed; choose another")

    def save(self) -> bytes:
        """Write the model and the labelled scans, and return a packet that says where they are."""
        outputs, self.is_saving = self._outputs, True
        try:
            self.saved = self.session.save(
                outputs.model, labelled=outputs.labelled, overwrite=outputs.overwrite
            )
        finally:
            self.is_saving = False
        self._saved_revision = self.session.revision
        # The user allowed it for the files that were there at the start. The rest are our own.
        self._outputs = replace(outputs, overwrite=False)
        scans = [str(path.absolute()) for path in self.saved.scans]
        return _pack({"model": str(self.saved.model.absolute()), "scans": scans})

    def _find_nearest_point(self, scan: int, row: int) -> int:
        rows, xyz = self.get_display(scan).rows, self.session.scans[scan].xyz
        if len(same := np.flatnonzero(rows == row)):
            return int(same[0])
        return int(np.linalg.norm(xyz.take(rows, axis=0) - xyz[row], axis=1).argmin())

    def _choose_colours(self) -> dict[int, str]:
        """Return each class's colour by its id. A class keeps it while others come and go."""
        ids = self.session.class_ids
        colours = {label: self._colours[label] for label in ids.values() if label in self._colours}
        for label, usual in zip(ids.values(), palette.assign_colours(list(ids)), strict=True):
            if label not in colours:
                used = list(colours.values())
                # Grey is for the points that have no class, so colours repeat after the last.
                wanted = [] if usual == palette.GREY else [usual]
                colours[label] = min([*wanted, *palette.COLOURS], key=used.count)
        self._colours = colours
        return colours


def _build_display(cloud: PointCloud, reading: ReadOptions, options: ViewOptions) -> _Display:
    """Return a sample of a scan, coloured by height, intensity and own colour."""
    names = [name for name in (cloud.intensity_name, *cloud.colour_names) if name is not None]
    plain = cloud.with_arrays(cloud.xyz, {name: cloud.fields[name] for name in names})
    plain.label_field = None
    starts = range(0, max(len(plain), 1), _CHUNK_ROWS)
    sample = sample_scan((plain.view(slice(at, at + _CHUNK_ROWS)) for at in starts), options.points)
    scene = read_scan_scene([sample.cloud], None, ClassNames(None, None), options, reading)
    encoded = encode_scene(scene)
    if len(encoded.rows) < sample.valid:
        note = f"Showing {len(encoded.rows):,} of {sample.valid:,} points; saving labels them all."
        scene = replace(scene, notes=[note])
    return _Display(scene, encoded, sample.rows[encoded.rows])


def _pack(header: dict[str, object], *arrays: bytes) -> bytes:
    """Return what `connection.js` reads: JSON, a zero byte, and then binary data."""
    return b"".join([json.dumps(header).encode(), b"\0", *arrays])
