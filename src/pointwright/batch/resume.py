"""The record of finished results, with which an interrupted run over a folder resumes."""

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
from pointwright.io.options import ReadOptions
from pointwright.io.paths import stamp_input

FOLDER_NAME = ".pointwright-done"


@dataclass
class ResumeLog:
    """A hidden folder with a small JSON file for each result, written by the worker that made it.

    Call `mark_started` before writing a result and `mark_done` after it. `facts` is whatever the
    caller needs in order to report the result again without doing the work. `context` stands for
    the other files that one result depends on, such as a tile's neighbours.

    Attributes:
        folder: where the JSON files are.
        has_ended: whether the run came to its end, with some scans failed. Its results may be in
            use, so a run with other settings does not replace them.
        settings: all that the results depend on, apart from their inputs.
    """

    folder: Path
    has_ended: bool
    settings: str = ""

    @classmethod
    def for_folder(cls, out: Path) -> "ResumeLog":
        """Return the log of the results in `out`, which need not exist yet."""
        ended = _get_ended_folder(out)
        return cls(ended, True) if ended.exists() else cls(out / FOLDER_NAME, False)

    def get_facts(self, source: Path, result: Path, context: str = "") -> dict[str, Any] | None:
        """Return the facts of a finished result, or None if a file or a setting has changed."""
        entry = self._find_entry(source, result)
        is_current = entry.get("context") == context and entry["settings"] == self.settings
        return entry["facts"] if is_current and entry["source"] == _format_stamp(source) else None

    def may_replace(self, source: Path, result: Path) -> bool:
        """Return whether the unfinished run wrote this result, and nothing has changed it since."""
        entry = self._find_entry(source, result)
        return bool(entry) and (not self.has_ended or entry["settings"] == self.settings)

    def mark_started(
        self,
        source: Path,
        result: Path,
        facts: dict[str, Any],
        scan: ChunkedCloud,
        context: str = "",
    ) -> None:
        """Record the checksum of the labels, in case the run is killed just after writing them."""
        entry = self._make_entry(source, facts, context) | {"labels": _checksum_labels(scan)}
        _write_entry(self._get_entry_path(source, result, "started"), entry)

    def mark_done(
        self, source: Path, result: Path, facts: dict[str, Any], context: str = ""
    ) -> None:
        """Record that the result has been written."""
        self._write_done_entry(source, result, self._make_entry(source, facts, context))

    def close(self, out: Path, is_complete: bool) -> None:
        """Remove the log from `out`. If scans failed, keep it beside `out` for the next run."""
        if is_complete:
            shutil.rmtree(self.folder, ignore_errors=True)
            return
        with suppress(OSError):  # The next run also finds it where it is.
            self.folder.rename(_get_ended_folder(out))

    def _find_entry(self, source: Path, result: Path) -> dict[str, Any]:
        """Return the entry that describes the file now at `result`, or an empty one."""
        if not result.exists():
            return {}
        entry = _read_entry(self._get_entry_path(source, result, "done"))
        if entry.get("result") == _format_stamp(result):
            return entry
        entry = _read_entry(self._get_entry_path(source, result, "started"))
        with suppress(PointwrightError):
            if entry and entry["labels"] == _checksum_file(result):
                self._write_done_entry(source, result, entry)
                return entry
        return {}

    def _make_entry(self, source: Path, facts: dict[str, Any], context: str) -> dict[str, Any]:
        stamp = _format_stamp(source)
        return {"settings": self.settings, "source": stamp, "context": context, "facts": facts}

    def _write_done_entry(self, source: Path, result: Path, entry: dict[str, Any]) -> None:
        done = entry | {"result": _format_stamp(result)}
        _write_entry(self._get_entry_path(source, result, "done"), done)
        self._get_entry_path(source, result, "started").unlink(missing_ok=True)

    def _get_entry_path(self, source: Path, result: Path, state: str) -> Path:
        digest = hashlib.sha256(ascii([source.resolve(), result.resolve()]).encode()).hexdigest()
        return self.folder / f"{digest[:32]}-{state}"


def _get_ended_folder(out: Path) -> Path:
    """Return where the log of a run that ended with failures is kept: beside `out`."""
    folder = out.resolve()
    return folder.parent / f"{FOLDER_NAME}-{folder.name}"


def _format_stamp(path: Path) -> str:
    return repr(stamp_input(path))


def _read_entry(path: Path) -> dict[str, Any]:
    """Return the entry in this file, or an empty one if the file is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}


def _write_entry(path: Path, entry: dict[str, Any]) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(entry), "utf-8")


def _checksum_labels(scan: ChunkedCloud) -> int | None:
    """Return the CRC-32 of the scan's label ids, which is the same in any format."""
    if (name := scan.summary.label_name) is None:
        return None
    checksum = 0
    for labels in scan.iter_field(name):
        checksum = zlib.crc32(to_label_ids(labels).data, checksum)
    return checksum


def _checksum_file(path: Path) -> int | None:
    with ReadOptions().open(path, scratch=path.parent) as scan:
        return _checksum_labels(scan)
