"""Finding the scans to work on, and keeping outputs away from them."""

import logging
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pointwright.errors import FileError, UsageError
from pointwright.io.columns import parse_column_names
from pointwright.io.formats import READ_SUFFIXES, Columns, StrPath, find_format, list_folder_files
from pointwright.io.kitti import list_label_paths
from pointwright.io.s3dis import list_object_files
from pointwright.io.text.detection import SHARED_SUFFIXES, find_reason_to_skip, has_columns

log = logging.getLogger("pointwright")

_MOST_NAMED = 30
_SETTINGS_SUFFIXES = (".yaml", ".yml")
"""Classes files and sheets belong beside the scans, and need no notice."""


def find_scans(
    path: StrPath,
    columns: Columns = None,
    left_out: dict[Path, str] | None = None,
    *,
    companions: Iterable[Path] = (),
) -> list[Path]:
    """Return the file itself, or the sorted scans in a folder and below it, without hidden ones.

    A room of S3DIS or a scene folder is one scan. Every other file is named on the log.

    Args:
        columns: the user's `--columns`, which makes a scan of a matching table of any suffix.
        left_out: a dictionary that receives each of those other files, with the reason.
        companions: files that the caller reads for another purpose, such as a table of times.
    """
    path, names = Path(path), parse_column_names(columns)
    if os.path.isfile(path):
        return [path]
    used = set(map(os.path.abspath, companions))
    files = (file for file in _candidates(path) if os.path.abspath(file) not in used)
    reasons = {file: _reason_to_leave_out(file, names) for file in files}
    scans = sorted(file for file, reason in reasons.items() if reason is None)
    others = {file: reason for file, reason in sorted(reasons.items()) if reason is not None}
    if any(file.suffix == ".label" for file in others):
        labels = {os.path.abspath(file) for scan in scans for file in list_scan_files(scan)}
        others = {file: why for file, why in others.items() if os.path.abspath(file) not in labels}
    _report_left_out(others, path)
    if left_out is not None:
        left_out.update(others)
    if not scans:
        raise FileError(f"{path} holds no scans ({READ_SUFFIXES})")
    return scans


def _candidates(path: Path) -> Iterator[Path]:
    """Yield each folder that is one scan, and each file that is neither hidden nor part of one."""
    visited = set()
    for name, folders, names in os.walk(path, onerror=_refuse_folder, followlinks=True):
        # Data sets are often put together from links, and a link may lead back up.
        folder = Path(name)
        identity = _identity(folder)
        if identity in visited:
            folders.clear()
            continue
        visited.add(identity)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = [folder / name for name in names if not name.startswith(".")]
        if list_object_files(folder):
            # The text beside a room's objects is the same points again, without their labels.
            folders.clear()
            files = [folder, *(file for file in files if file.suffix.lower() != ".txt")]
        elif arrays := list_folder_files(folder):
            files = [folder, *set(files).difference(arrays)]
        yield from files


def _reason_to_leave_out(path: Path, columns: Sequence[str] | None) -> str | None:
    if path.is_dir():
        others = (f for f in path.glob("[!.]*") if f.suffix.lower() != ".txt" and find_format(f))
        has_own_scan = list_object_files(path) and any(others)
        return "a room whose folder holds a scan already" if has_own_scan else None
    if path.suffix.lower() in SHARED_SUFFIXES:
        return find_reason_to_skip(path, columns)
    if find_format(path) or (columns and path.is_file() and has_columns(path, columns)):
        return None
    return "not in a format of scans"


def _report_left_out(reasons: dict[Path, str], folder: Path) -> None:
    """Log one line for each reason, with the files that it applies to."""
    names_by_reason = defaultdict(list)
    for file, reason in reasons.items():
        if file.suffix.lower() not in _SETTINGS_SUFFIXES:
            names_by_reason[reason].append(str(file.relative_to(folder)))
    for reason, names in names_by_reason.items():
        more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
        log.warning(
            "Left out of %s (%s): %s%s", folder, reason, ", ".join(names[:_MOST_NAMED]), more
        )


def filter_by_name(scans: Iterable[Path], name: str, folder: Path) -> list[Path]:
    """The scans whose path below `folder` has this name in it: Area_1 is not in Area_10."""
    pattern = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.IGNORECASE)
    chosen = [scan for scan in scans if pattern.search(os.path.relpath(scan, folder))]
    if not chosen:
        raise UsageError(f"no scan in {folder} has '{name}' in its name or in that of a folder")
    return chosen


def exclude_paths(files: Iterable[Path], others: Iterable[Path]) -> list[Path]:
    """Those of the files that are none of the others, under any name."""
    excluded = {file.resolve() for file in others}
    return [file for file in files if file.resolve() not in excluded]


def refuse_overwrite(outputs: Iterable[StrPath], inputs: Iterable[StrPath]) -> None:
    """Stop if an output is an input under any name, or if two outputs are one file."""
    protected = {_identity(file): file for scan in inputs for file in list_scan_files(Path(scan))}
    claimed = set()
    for output in outputs:
        for file in list_scan_files(Path(output))[:2]:
            identity = _identity(file)
            if identity in protected:
                raise UsageError(
                    f"writing {output} would overwrite the input {protected[identity]}; "
                    "choose another output"
                )
            if identity in claimed:
                raise UsageError(f"two results would be written to {file}")
            claimed.add(identity)


def list_scan_files(scan: Path) -> list[Path]:
    """The scan, then the label file that is written with it, then others that may be read."""
    return [
        scan,
        *(list_label_paths(scan) if scan.suffix.lower() == ".bin" else list_folder_files(scan)),
    ]


def stamp_input(scan: Path) -> list[tuple[int, int]]:
    """Changes whenever one of the scan's files does."""
    states = [path.stat() for path in list_scan_files(scan) if path.exists()]
    return [(state.st_size, state.st_mtime_ns) for state in states]


def _identity(path: Path) -> tuple[int, int] | str:
    # Resolved first: "new/../scan.laz" cannot be opened until the writer has made "new".
    real = os.path.realpath(path)
    try:
        status = Path(real).stat()
    except OSError:
        return _as_compared(real)
    # Some of Windows' network and cloud drives number no file.
    return (status.st_dev, status.st_ino) if status.st_ino else _as_compared(real)


def _as_compared(path: str) -> str:
    """Windows and macOS take names that differ only in letter case for one."""
    return path.lower() if sys.platform in ("win32", "darwin") else path


def _refuse_folder(error: OSError) -> None:
    raise FileError(f"cannot read {error.filename}: {error.strerror}") from error
