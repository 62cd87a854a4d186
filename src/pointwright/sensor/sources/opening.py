"""Opening a recording of any kind."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pointwright.extras import require
from pointwright.sensor.sources.kinds import CAPTURE, METADATA, is_recording
from pointwright.sensor.sources.recording import Recording, reading


@contextmanager
def open_recording(path: Path, metadata: Path | None = None) -> Iterator[Recording]:
    """`metadata` is an Ouster's JSON file, or a Velodyne's calibration."""
    # After an error a reader may still hold an unpacked file, which Windows then cannot delete.
    with tempfile.TemporaryDirectory(prefix="pointwright-", ignore_cleanup_errors=True) as scratch:
        with reading(path):
            for file in filter(None, [path, metadata]):
                file.stat()
            recording = _open(path, Path(scratch), metadata)
        yield recording


def _open(path: Path, scratch: Path, metadata: Path | None) -> Recording:
    if not is_recording(path):
        from pointwright.sensor.sources.scans import Scans

        return Scans(path)
    if CAPTURE.search(path.name):
        from pointwright.sensor.sources.captures import open_capture

        return open_capture(path, metadata)
    require("recordings")
    from pointwright.sensor.sources.bag import Bag

    return Bag(path.parent if path.name == METADATA else path, scratch, metadata)
