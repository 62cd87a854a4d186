"""Which results of a folder are done, so that an unfinished run goes on where it stopped."""

import hashlib
import json
import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointwright.errors import PointwrightError
from pointwright.fields import to_label_ids
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.formats import open_scan
from pointwright.io.paths import stamp_input

FOLDER_NAME = ".pointwright-done"


@dataclass
class ResumeLog:
    """A small file for each result, written by whichever worker made it.

    Attributes:
        has_ended: whether the run came to its end, with some scans failed. Its results may be in
            use, so a run with other settings does not replace them.
        settings: all that the results depend on, apart from their inputs.
    """

    folder: Path
    has_ended: bool
    settings: str = ""

    @classmethod
    def of_folder(cls, out: Path) -> "ResumeLog":
        """Return the ledger for the results in `out`, which may not exist yet."""
        has_ended = _beside(out).exists()
        return cls(_beside(out) if has_ended else out / FOLDER_NAME, has_ended)

    def recall(self, source: Path, result: Path) -> dict[str, Any] | None:
        """Return the facts noted of a result, if neither file nor any setting has changed."""
        entry = self._own_entry(source, result)
        is_current = entry and entry["settings"] == self.settings
        return entry["facts"] if is_current and entry["source"] == _stamp(source) else None

    def may_replace(self, source: Path, result: Path) -> bool:
        """Return whether the unfinished run wrote this result, and nothing has changed it since."""
        entry = self._own_entry(source, result)
        return bool(entry) and (not self.has_ended or entry["settings"] == self.settings)

    def note_start(
        self, source: Path, result: Path, facts: dict[str, Any], scan: ChunkedCloud
    ) -> None:
        """Note how to recognise a result, in case the run is killed just after writing it."""
        entry = self._new_entry(source, facts) | {"labels": _checksum(scan)}
        _write_entry(self._path(source, result, "started"), entry)

    def note_end(self, source: Path, result: Path, facts: dict[str, Any]) -> None:
        """Note that the result has been written."""
        self._finish(source, result, self._new_entry(source, facts))

    def close(self, out: Path, is_complete: bool) -> None:
        """Leave only results in `out`. If scans failed, keep the ledger beside it for a rerun."""
        if is_complete:
            shutil.rmtree(self.folder, ignore_errors=True)
            return
        with suppress(OSError):  # It serves as well where it is.
            self.folder.rename(_beside(out))

    def _own_entry(self, source: Path, result: Path) -> dict[str, Any]:
        """Return the entry that describes the file now at `result`, or an empty one."""
        if not result.exists():
            return {}
        entry = _read_entry(self._path(source, result, "done"))
        if entry.get("result") == _stamp(result):
            return entry
        entry = _read_entry(self._path(source, result, "started"))
        with suppress(PointwrightError):
            if entry and entry["labels"] == _checksum_of_file(result):
                self._finish(source, result, entry)
                return entry
        return {}

    def _new_entry(self, source: Path, facts: dict[str, Any]) -> dict[str, Any]:
        return {"settings": self.settings, "source": _stamp(source), "facts": facts}

    def _finish(self, source: Path, result: Path, entry: dict[str, Any]) -> None:
        _write_entry(self._path(source, result, "done"), entry | {"result": _stamp(result)})
        self._path(source, result, "started").unlink(missing_ok=True)

    def _path(self, source: Path, result: Path, state: str) -> Path:
        digest = hashlib.sha256(ascii([source.resolve(), result.resolve()]).encode()).hexdigest()
        return self.folder / f"{digest[:32]}-{state}"


def _beside(out: Path) -> Path:
    folder = out.resolve()
    return folder.parent / f"{FOLDER_NAME}-{folder.name}"


def _stamp(path: Path) -> str:
    return repr(stamp_input(path))


def _read_entry(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}


def _write_entry(path: Path, entry: dict[str, Any]) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(entry), "utf-8")


def _checksum(scan: ChunkedCloud) -> int | None:
    """Return the CRC-32 of the scan's label ids, which is the same in any format."""
    if (name := scan.outline.label_name) is None:
        return None
    checksum = 0
    for labels in scan.field(name):
        checksum = zlib.crc32(to_label_ids(labels).data, checksum)
    return checksum


def _checksum_of_file(path: Path) -> int | None:
    with open_scan(path, None, None, path.parent) as scan:
        return _checksum(scan)
