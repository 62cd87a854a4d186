"""Finding the scans in a folder, listing a scan's files, and telling whether they have changed."""

import hashlib
import logging
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pointwright.errors import FileError, UsageError
from pointwright.io.columns import parse_column_names
from pointwright.io.formats import (
    Columns,
    StrPath,
    describe_suffixes,
    find_format,
    list_folder_files,
)
from pointwright.io.kitti import list_label_paths
from pointwright.io.s3dis import list_object_files
from pointwright.io.text.detection import SHARED_SUFFIXES, find_reason_to_skip, has_columns

log = logging.getLogger("pointwright")

_MOST_NAMES_LOGGED = 30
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
        columns: the user's names for columns. A table that has them is a scan, whatever its suffix.
        left_out: a dictionary that receives each of those other files, with the reason.
        companions: files that the caller reads for another purpose, such as a table of times.

    Raises:
        FileError: if a folder cannot be read, or holds no scans.
    """
    path, names = Path(path), parse_column_names(columns)
    if os.path.isfile(path):
        return [path]
    used = set(map(os.path.abspath, companions))
    files = (file for file in _walk_candidates(path) if os.path.abspath(file) not in used)
    reasons = {file: _find_reason_to_leave_out(file, names) for file in files}
    scans = sorted(file for file, reason in reasons.items() if reason is None)
    others = {file: reason for file, reason in sorted(reasons.items()) if reason is not None}
    if any(file.suffix == ".label" for file in others):
        labels = {os.path.abspath(file) for scan in scans for file in list_scan_files(scan)}
        others = {file: why for file, why in others.items() if os.path.abspath(file) not in labels}
    _report_left_out(others, path)
    if left_out is not None:
        left_out.update(others)
    if not scans:
        raise FileError(f"{path} holds no scans ({describe_suffixes()})")
    return scans


def _walk_candidates(path: Path) -> Iterator[Path]:
    """Yield each folder that is one scan, and each file that is neither hidden nor part of one."""
    visited = set()
    for name, folders, names in os.walk(path, onerror=_raise_folder_error, followlinks=True):
        # Data sets are often put together from links, and a link may lead back up.
        folder = Path(name)
        identity = _identify_file(folder)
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


def _find_reason_to_leave_out(path: Path, columns: Sequence[str] | None) -> str | None:
    """Return why a file or folder is not taken as a scan, or None if it is."""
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
        more = (
            f" and {len(names) - _MOST_NAMES_LOGGED:,} more" if names[_MOST_NAMES_LOGGED:] else ""
        )
        log.warning(
            "Left out of %s (%s): %s%s", folder, reason, ", ".join(names[:_MOST_NAMES_LOGGED]), more
        )


def filter_by_name(scans: Iterable[Path], name: str, folder: Path) -> list[Path]:
    """Return the scans whose path below `folder` has `name` as a word: Area_1 is not in Area_10.

    Raises:
        UsageError: if there is none.
    """
    pattern = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.IGNORECASE)
    chosen = [scan for scan in scans if pattern.search(os.path.relpath(scan, folder))]
    if not chosen:
        raise UsageError(f"no scan in {folder} has '{name}' in its name or in that of a folder")
    return chosen


def exclude_paths(files: Iterable[Path], others: Iterable[Path]) -> list[Path]:
    """Return the files that are not among `others`, with symbolic links resolved."""
    excluded = {file.resolve() for file in others}
    return [file for file in files if file.resolve() not in excluded]


def refuse_overwrite(outputs: Iterable[StrPath], inputs: Iterable[StrPath]) -> None:
    """Raise `UsageError` if an output is an input under any name, or two outputs are one file."""
    protected = {
        _identify_file(file): file for scan in inputs for file in list_scan_files(Path(scan))
    }
    claimed = set()
    for output in outputs:
        for file in list_scan_files(Path(output))[:2]:
            identity = _identify_file(file)
            if identity in protected:
                raise UsageError(
                    f"writing {output} would overwrite the input {protected[identity]}; "
                    "choose another output"
                )
            if identity in claimed:
                raise UsageError(f"two results would be written to {file}")
            claimed.add(identity)


def list_scan_files(scan: Path) -> list[Path]:
    """Return the scan and its companions, which need not exist.

    For a `.bin` these are its label files, of which the first is the one that is written. For a
    folder that is one scan they are the files that it is read from.
    """
    return [
        scan,
        *(list_label_paths(scan) if scan.suffix.lower() == ".bin" else list_folder_files(scan)),
    ]


def stamp_input(path: Path) -> list[tuple[int, int]]:
    """Return a value that changes whenever a file, a scan or a folder does.

    It lists the size in bytes and the modification time in nanoseconds: first of the path itself,
    then of the files that are read with it. Those are a scan's companions or, for a folder that is
    no scan, such as a recording, everything directly in it. Missing files are left out.
    Checkpoints store hashes of these values, so their form must not change.
    """
    files = list_scan_files(path)
    if len(files) == 1 and path.is_dir():
        files += sorted(path.iterdir())
    states = [file.stat() for file in files if file.exists()]
    return [(state.st_size, state.st_mtime_ns) for state in states]


def digest_values(*values: object) -> str:
    """Return the SHA-256 hash of the `repr` of plain values, such as stamps and options."""
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _identify_file(path: Path) -> tuple[int, int] | str:
    """Return a key that is equal for all names of one file: its inode, or else its real path."""
    # Resolved first: "new/../scan.laz" cannot be opened until the writer has made "new".
    real = os.path.realpath(path)
    try:
        status = Path(real).stat()
    except OSError:
        return _fold_case(real)
    # Some of Windows' network and cloud drives number no file.
    return (status.st_dev, status.st_ino) if status.st_ino else _fold_case(real)


def _fold_case(path: str) -> str:
    """Return the path in lower case on Windows and macOS, whose file names ignore case."""
    return path.lower() if sys.platform in ("win32", "darwin") else path


def _raise_folder_error(error: OSError) -> None:
    raise FileError(f"cannot read {error.filename}: {error.strerror}") from error
