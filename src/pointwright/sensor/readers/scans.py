"""A folder of scans, such as a KITTI sequence, as a `Recording` with a sweep for each scan."""

import re
from collections.abc import Iterator
from pathlib import Path

from pointwright.errors import DataError
from pointwright.io import find_scans, read
from pointwright.sensor.motion.pose_files import read_numbers
from pointwright.sensor.paths import is_recording, sort_by_number
from pointwright.sensor.recording import Recording, TopicStats
from pointwright.sensor.sweep import Sweep

_TOPIC = "scans"
_USUAL_PERIOD = 0.1
_TIME_AS_NAME = re.compile(r"(\d{10})\.?(\d*)")


def find_sequence(path: Path, left_out: dict[Path, str] | None = None) -> list[Path]:
    """Return the scans of a run in their order. `left_out` receives the other files."""
    companions = [path / name for name in ("times.txt", "poses.txt", "calib.txt")]
    return sort_by_number(find_scans(path, left_out=left_out, companions=companions))


class ScanSequence(Recording):
    """Scans in the order of their names.

    Their stamps come from a times.txt. Without one they are guessed, from names that are Unix
    times, or else from the scans' numbers at 10 Hz.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "Scans")
        if path.is_dir() and (inside := sorted(filter(is_recording, path.iterdir()))):
            raise DataError(f"{path} is not one recording; name one in it, such as {inside[0]}")
        left_out: dict[Path, str] = {}
        self._scans = find_sequence(path, left_out)
        folders = sorted({scan.parent for scan in self._scans})
        if len(folders) > 1:
            raise DataError(f"{path} holds several runs; name one, such as {folders[0]}")
        self.inputs = list(self._scans)
        # `find_scans` has logged them.
        self.notices += [f"Left out {file}: {reason}." for file, reason in left_out.items()]
        self._stamps = self._read_times(folders[0]) if path.is_dir() else None
        self.has_times = bool(self._stamps or _TIME_AS_NAME.fullmatch(self._scans[0].stem))
        self.cloud_topics = [_TOPIC]
        self.topics = {_TOPIC: TopicStats(_TOPIC, "scans", len(self._scans))}

    def _read_times(self, folder: Path) -> list[float] | None:
        """Return the times of a times.txt beside the scans, or above KITTI's folder `velodyne`."""
        places = [folder, folder.parent] if folder.name == "velodyne" else [folder]
        for place in places:
            if (file := place / "times.txt").is_file():
                times = read_numbers(file)[:, 0]
                if len(times) != len(self._scans):
                    raise DataError(f"{file} has {len(times)} times for {len(self._scans)} scans")
                self.inputs.append(file)
                return times.tolist()
        return None

    def _decode_sweeps(self, topic: str) -> Iterator[Sweep]:
        for number, scan in enumerate(self._scans):
            if self._stamps:
                yield Sweep(read(scan), "lidar", self._stamps[number])
            else:
                timed = _TIME_AS_NAME.fullmatch(scan.stem)
                guess = float(f"{timed[1]}.{timed[2]}") if timed else number * _USUAL_PERIOD
                yield Sweep(read(scan), "lidar", guess, has_stamp=False)
