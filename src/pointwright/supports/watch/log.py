"""The log of a watch: JSON Lines that are only ever appended."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pointwright.errors import FileError
from pointwright.io.formats import check_output_path
from pointwright.supports.watch.state import WatchedSupport, WatchEvent, WatchSurvey

_LINE_START = b'{"utc": '
_DECIMALS = 4


class WatchLog:
    """Appends records to a file, and has them on the disk before it returns.

    The file is opened for each write, so it may be renamed or removed at any time, as logrotate
    does. A line that a crash cut short is ended, so that it spoils no later line.
    """

    def __init__(self, path: Path) -> None:
        """Raise `FileError` if the file cannot be written, or is something else than such a log."""
        self.path = path
        check_output_path(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            is_log = not path.exists() or (path.is_file() and _starts_as_log(path))
        except OSError as error:
            raise FileError(f"cannot write {path}: {error.strerror}") from error
        if not is_log:
            raise FileError(f"{path} is not a log of supports; give `log=` another name")

    def append(self, records: Iterable[dict[str, Any]]) -> None:
        """Write each record as a line, with the computer's time. Raise `FileError` if it fails."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        text = "".join(json.dumps({"utc": now} | record) + "\n" for record in records)
        try:
            with self.path.open("a+b") as stream:
                if stream.seek(0, os.SEEK_END):
                    stream.seek(-1, os.SEEK_END)
                    text = text if stream.read(1) == b"\n" else "\n" + text
                stream.write(text.encode())
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise FileError(f"cannot write {self.path}: {error.strerror}") from error


def _starts_as_log(path: Path) -> bool:
    with path.open("rb") as stream:
        # A power cut can leave zeros in place of what was written.
        return _LINE_START.startswith(stream.read(len(_LINE_START)).rstrip(b"\0").split(b"\n")[0])


def record_event(event: WatchEvent, survey: WatchSurvey) -> dict[str, Any]:
    """Return the record of an event. That of a fault or an advance has the support's figures."""
    record = {name: value for name, value in asdict(event).items() if value is not None}
    for support in survey.supports if event.kind != "status" else ():
        if support.number == event.support:
            record["figures"] = _record_figures(support)
    return record


def record_survey(kind: str, survey: WatchSurvey) -> dict[str, Any]:
    """Return the record of a survey. Of stale supports without a fault, it has only the numbers."""
    shown = [one for one in survey.supports if one.status != "stale" or one.faults]
    return {
        "time": survey.time,
        "kind": kind,
        "verdict": survey.verdict,
        "notes": survey.notes,
        "supports": [record_support(support) for support in shown],
        "stale": survey.numbers("stale"),
    }


def record_support(support: WatchedSupport) -> dict[str, Any]:
    """Return a support as plain values."""
    return {
        "support": support.number,
        "status": support.status,
        "faults": support.faults,
        "unknown": support.unknown,
        "not_checked": support.not_checked,
        "time": support.time,
        "figures": _record_figures(support),
    }


def _record_figures(support: WatchedSupport) -> dict[str, list[float]]:
    """Return the value and the deviation of each figure that is not empty."""
    return {
        name: [round(figure.value, _DECIMALS), round(figure.sd, _DECIMALS)]
        for name, figure in support.figures.items()
        if figure
    }
