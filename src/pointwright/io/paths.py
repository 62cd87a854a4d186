"""Finding the scans to work on, and keeping outputs away from them."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from pointwright.errors import FileError, UsageError
from pointwright.io.formats import MODULE_OF_SUFFIX, SUFFIXES, StrPath
from pointwright.io.kitti import label_paths
from pointwright.io.s3dis import object_files
from pointwright.io.text.folders import SHARED_SUFFIXES, is_scan


def find_scans(path: StrPath) -> list[Path]:
    """The file itself, or the scans in a folder and below it, sorted, without hidden ones.

    A room of S3DIS is one scan. Text that is no scan, such as poses or notes, is passed over.
    """
    path = Path(path)
    if os.path.isfile(path):
        return [path]
    found = list(_candidates(path))
    scans = [file for file in found if file.suffix.lower() not in SHARED_SUFFIXES]
    texts = (file for file in found if file.suffix.lower() in SHARED_SUFFIXES)
    scans += [file for file in texts if is_scan(file, among_others=bool(scans))]
    if not scans:
        raise FileError(f"{path} holds no scans ({SUFFIXES})")
    return sorted(scans)


def _candidates(path: Path) -> Iterator[Path]:
    visited = set()
    for folder, folders, files in os.walk(path, onerror=_refuse_folder, followlinks=True):
        # Data sets are often put together from links, and a link may lead back up.
        identity = _identity(Path(folder))
        if identity in visited:
            folders.clear()
            continue
        visited.add(identity)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names = [name for name in files if Path(name).suffix.lower() in MODULE_OF_SUFFIX]
        scans = [Path(folder, name) for name in names if not name.startswith(".")]
        # The text beside a room's objects is the same points again, without their labels.
        if object_files(Path(folder)):
            folders.clear()
            scans = [scan for scan in scans if scan.suffix.lower() != ".txt"] or [Path(folder)]
        yield from scans


def named(scans: Iterable[Path], name: str, folder: Path) -> list[Path]:
    """The scans whose path below `folder` has this name in it: Area_1 is not in Area_10."""
    pattern = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.IGNORECASE)
    chosen = [scan for scan in scans if pattern.search(os.path.relpath(scan, folder))]
    if not chosen:
        raise UsageError(f"no scan in {folder} has '{name}' in its name or in that of a folder")
    return chosen


def without(files: Iterable[Path], others: Iterable[Path]) -> list[Path]:
    """Those of the files that are none of the others, under any name."""
    excluded = {file.resolve() for file in others}
    return [file for file in files if file.resolve() not in excluded]


def refuse_overwrite(outputs: Iterable[StrPath], inputs: Iterable[StrPath]) -> None:
    """Stop if an output is an input under any name, or if two outputs are one file."""
    protected = {_identity(file): file for scan in inputs for file in files_of(Path(scan))}
    claimed = set()
    for output in outputs:
        for file in files_of(Path(output))[:2]:
            identity = _identity(file)
            if identity in protected:
                raise UsageError(
                    f"writing {output} would overwrite the input {protected[identity]}; "
                    "choose another output"
                )
            if identity in claimed:
                raise UsageError(f"two results would be written to {file}")
            claimed.add(identity)


def files_of(scan: Path) -> list[Path]:
    """The scan, then the label file that is written with it, then others that may be read."""
    return [scan, *(label_paths(scan) if scan.suffix.lower() == ".bin" else object_files(scan))]


def stamp_of(scan: Path) -> list[tuple[int, int]]:
    """Changes whenever one of the scan's files does."""
    states = [path.stat() for path in files_of(scan) if path.exists()]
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
